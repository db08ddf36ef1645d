"""What a training run keeps as it goes: its learning curves, and the tensors that let it resume."""

import csv
import io
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, filter_excluded_keys
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from orsa_gym._files import write_atomically
from orsa_gym.training.board import Board
from orsa_gym.training.checkpoint import Checkpoint, optimizer_tensors, restore_optimizer

Row = tuple[int, float, float | None, float | None]

_RECENT_EPISODES = 500
_STEPS_PER_ROW = 1024


class Curve(BaseCallback):
    """Rows of steps, seconds, and the mean success and return of recent episodes.

    `between_updates` is called where the algorithm has learnt from every step so far, and says whether to go on.
    """

    def __init__(self, rows: list[Row], between_updates: Callable[[], bool]) -> None:
        super().__init__()
        self.rows, self._between_updates, self.going_on = rows, between_updates, True
        self._began = time.monotonic() - (rows[-1][1] if rows else 0)
        self._successes: deque[bool] = deque(maxlen=_RECENT_EPISODES)
        self._returns: deque[float] = deque(maxlen=_RECENT_EPISODES)

    def write(self, path: Path) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [("steps", "seconds", "success_rate", "mean_return"), *self.rows]
        )
        write_atomically(path, text.getvalue().encode())

    def _on_rollout_start(self) -> None:
        self.going_on = self._between_updates()

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "episode" in info:
                self._returns.append(float(info["episode"]["r"]))
                self._successes += [bool(info["is_success"])] if "is_success" in info else []
        if self.num_timesteps % _STEPS_PER_ROW < self.training_env.num_envs:
            self._add_row()
        return self.going_on

    def _on_training_end(self) -> None:
        if not self.rows or self.rows[-1][0] < self.num_timesteps:
            self._add_row()

    def _add_row(self) -> None:
        success, reward = (round(float(np.mean(x)), 3) if x else None for x in (self._successes, self._returns))
        self.rows.append((self.num_timesteps, round(time.monotonic() - self._began, 1), success, reward))


class BoardFormat(Board, KVWriter):
    """For SB3's logger."""

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        self.add(step, filter_excluded_keys(key_values, key_excluded, "tensorboard"))


def take_checkpoint(algorithm: BaseAlgorithm, notes: dict[str, Any]) -> Checkpoint:
    optimizers, variables = _learnt_parts(algorithm)
    return Checkpoint.of(
        notes | {"steps": algorithm.num_timesteps},
        policy=algorithm.policy.state_dict(),
        variables=variables,
        **{name: optimizer_tensors(optimizer) for name, optimizer in optimizers.items()},
    )


def restore_checkpoint(algorithm: BaseAlgorithm, checkpoint: Checkpoint) -> None:
    optimizers, variables = _learnt_parts(algorithm)
    algorithm.num_timesteps = checkpoint.notes["steps"]
    algorithm.policy.load_state_dict(checkpoint.group("policy"))
    for name, optimizer in optimizers.items():
        restore_optimizer(optimizer, checkpoint.group(name))
    for name, variable in variables.items():
        variable.data.copy_(checkpoint.group("variables")[name])
    if isinstance(algorithm, OffPolicyAlgorithm):  # its replay buffer starts empty again
        algorithm.learning_starts += algorithm.num_timesteps


def _learnt_parts(algorithm: BaseAlgorithm) -> tuple[dict[str, torch.optim.Optimizer], dict[str, torch.Tensor]]:
    """What SB3's own save would keep, apart from the policy."""
    stateful, variables = (
        {name: recursive_getattr(algorithm, name) for name in names} for names in algorithm._get_torch_save_params()
    )
    return {name: part for name, part in stateful.items() if isinstance(part, torch.optim.Optimizer)}, variables
