"""Slots for a Gymnasium vector environment."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.models.loading import ModelSource
from orsa_gym.wrappers.encoder import Observation, SlotEncoder, SlotOptions
from orsa_gym.wrappers.inputs import autoreset_mode, find_cameras
from orsa_gym.wrappers.slotted import Slotted, with_pictures


class VectorSlotObservation(Slotted, VectorWrapper):
    """`SlotObservation` for many environments in one batched call, in any autoreset mode, with the same arguments."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], model: ModelSource = None, **options: Unpack[SlotOptions]
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise OrsaError(
                f"VectorSlotObservation wraps a Gymnasium vector env, not a {type(env).__name__}. For one env, use "
                "SlotObservation, and with Stable-Baselines3, orsa_gym.sb3.VecSlotObservation."
            )
        super().__init__(env)
        self._slot_encoder = SlotEncoder(
            env.single_observation_space, env.num_envs, find_cameras(env), model, **options
        )
        self.single_observation_space = self._slot_encoder.observation_space
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self._mode = autoreset_mode(env)
        if self._slot_encoder.gives_masks:
            self.metadata = with_pictures(env.metadata)

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return "rgb_array" if self._slot_encoder.gives_masks else self.env.render_mode

    def render(self) -> Any:
        if not self._slot_encoder.gives_masks:
            return self.env.render()
        return tuple(self._slot_encoder.render(row) for row in range(self.num_envs))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Observation, dict[str, Any]]:
        # Read first, because Gymnasium's vector envs take the mask out of the options.
        mask = (options or {}).get("reset_mask")
        mask = None if mask is None else _on_host(mask)
        observations, infos = self.env.reset(seed=seed, options=options)
        self._slot_encoder.forget(True if mask is None else mask)
        return self._slot_encoder.encode(observations, mask), infos

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = np.logical_or(_on_host(terminated), _on_host(truncated))
        if self._mode == AutoresetMode.SAME_STEP and ended.any():
            finals = {row: _final(infos, row) for row in np.flatnonzero(ended).tolist()}
            observations, finals = self._slot_encoder.encode_with_finals(observations, finals)
            infos = {**infos, "final_obs": np.array([finals.get(row) for row in range(self.num_envs)], object)}
        else:
            try:
                observations = self._slot_encoder.encode(observations)
            finally:
                self._slot_encoder.forget(ended & (self._mode == AutoresetMode.NEXT_STEP))
        return observations, rewards, terminated, truncated, infos


def _on_host(flags: Any) -> NDArray[np.bool_]:
    return flags.numpy(force=True) if isinstance(flags, torch.Tensor) else flags


def _final(infos: dict[str, Any], row: int) -> Observation:
    """Gymnasium keeps an observation for each environment, and a batched simulator one batch of them all."""
    if "final_obs" not in infos:
        raise OrsaError("An episode ended in the same-step autoreset mode, and infos have no 'final_obs'.")
    finals = infos["final_obs"]
    return {key: part[row] for key, part in finals.items()} if isinstance(finals, Mapping) else finals[row]
