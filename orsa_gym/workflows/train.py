"""`train`: PPO on slots, from an environment id to a stored agent."""

import csv
import io
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from orsa_gym._errors import check_integer
from orsa_gym._files import PathLike, check_vacant, write_atomically
from orsa_gym._progress import progress_bar
from orsa_gym.models.devices import Device, resolve_device
from orsa_gym.models.loading import ModelSource
from orsa_gym.sb3.agents import write_agent
from orsa_gym.sb3.envs import make_slot_env
from orsa_gym.sb3.policy import PPO_KWARGS, SlotPolicy

_RECENT_EPISODES = 500
# Twice the envs that PPO_KWARGS is for, with half the steps: the encoder is faster on larger batches.
_ENVS = 64
_SETTINGS: dict[str, Any] = {**PPO_KWARGS, "n_steps": 16}


@dataclass(frozen=True)
class Training:
    steps: int
    seconds: float
    success_rate: float | None  # over the last 500 training episodes, if the environment reports success


class _Curve(BaseCallback):
    """One row after each rollout: steps, seconds, and the mean success and return of recent episodes."""

    def __init__(self, steps: int, report: Callable[[float, str], None]) -> None:
        super().__init__()
        self.rows: list[tuple[int, float, float | None, float | None]] = []
        self._steps, self._report, self._began = steps, report, time.monotonic()
        self._successes: deque[bool] = deque(maxlen=_RECENT_EPISODES)
        self._returns: deque[float] = deque(maxlen=_RECENT_EPISODES)

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "episode" in info:
                self._returns.append(float(info["episode"]["r"]))
                self._successes += [info["is_success"]] if "is_success" in info else []
        return True

    def _on_rollout_end(self) -> None:
        success, reward = (round(float(np.mean(x)), 3) if x else None for x in (self._successes, self._returns))
        self.rows.append((self.num_timesteps, round(time.monotonic() - self._began, 1), success, reward))
        self._report(self.num_timesteps / self._steps, f"{self.num_timesteps:,} steps, success {success}")

    def write(self, path: Path) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [("steps", "seconds", "success_rate", "mean_return"), *self.rows]
        )
        write_atomically(path, text.getvalue().encode())


def train(
    env_id: str,
    out: PathLike,
    *,
    model: ModelSource = None,
    steps: int,
    seed: int = 0,
    device: Device = "auto",
    progress: bool = True,
) -> Training:
    """Train for `steps`, rounded up to whole rollouts, and store the agent and `curve.csv` in the new folder `out`."""
    out = Path(out)
    check_integer("steps", steps, 1)
    check_integer("seed", seed, 0, 2**32 - 1)
    check_vacant(out)
    envs = make_slot_env(env_id, _ENVS, model=model, device=device)
    try:
        algorithm = PPO(SlotPolicy, envs, seed=seed, device=resolve_device(device), **_SETTINGS)
        with progress_bar("Training", progress) as report:
            curve = _Curve(steps, report)
            algorithm.learn(steps, curve)
        write_agent(algorithm, out)
        curve.write(out / "curve.csv")
    finally:
        envs.close()
    return Training(*curve.rows[-1][:3])
