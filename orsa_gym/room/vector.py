"""Many rooms as one native Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym.room.physics import Rows
from orsa_gym.room.picture import draw_picture
from orsa_gym.room.rooms import METADATA, Arrays, Rooms
from orsa_gym.room.settings import RoomSettings

Flags = NDArray[np.bool_]


class RoomVectorEnv(VectorEnv[Arrays, Any, NDArray[Any]]):
    """Gives the same episodes as a `SyncVectorEnv` of single rooms with the same seed."""

    def __init__(
        self,
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **arguments: Any,
    ) -> None:
        check_integer("num_envs", num_envs, 1)
        check_choice(
            "autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), [m.value for m in AutoresetMode]
        )
        self._step_limit = np.inf
        if max_episode_steps is not None and max_episode_steps != -1:  # -1 is Gymnasium's word for no limit
            check_integer("max_episode_steps", max_episode_steps, 1)
            self._step_limit = max_episode_steps
        self._rooms = Rooms(num_envs, RoomSettings.from_arguments(arguments))
        self._mode = AutoresetMode(autoreset_mode)
        self.num_envs, self.camera, self.render_mode = num_envs, self._rooms.camera, self._rooms.settings.render_mode
        self.metadata = {**METADATA, "renderer": self._rooms.settings.renderer, "autoreset_mode": self._mode}
        self.single_observation_space = self._rooms.observation_space()
        self.single_action_space = self._rooms.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        self._all = np.arange(num_envs)
        self._rngs = [np_random()[0] for _ in range(num_envs)]
        self._ages = np.zeros(num_envs, int)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        """An integer seeds room i with `seed + i`. `options={"reset_mask": mask}` resets only some rooms."""
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise OrsaError(f"reset_mask must be {self.num_envs} booleans, at least one of them true: got {mask}.")
        if not mask.all():
            self._check_started()
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if seed is not None:
            if len(seed) != self.num_envs:
                raise OrsaError(f"Give one seed, or a list of {self.num_envs}: got {len(seed)}.")
            for row in np.flatnonzero(mask).tolist():
                if (own_seed := seed[row]) is not None:
                    self._rngs[row] = np_random(int(own_seed))[0]
        self._restart(np.flatnonzero(mask))
        observations, infos = self._rooms.observe(self._all)
        return observations, _masked(infos, mask)

    def step(self, actions: Any) -> tuple[Arrays, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        self._check_started()
        commands = self._rooms.commands(actions, (self.num_envs,))
        if self._mode == AutoresetMode.DISABLED and self._ended.any():
            raise OrsaError(f"Rooms {np.flatnonzero(self._ended)} have ended: reset them with a reset_mask first.")

        stepped = ~self._ended
        rows = np.flatnonzero(stepped)
        self._restart(np.flatnonzero(self._ended))
        rewards = np.zeros(self.num_envs)
        terminated, succeeded = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        if len(rows):
            rewards[rows], terminated[rows], succeeded[rows] = self._rooms.step(rows, commands[rows])
        self._ages += stepped
        truncated = self._ages >= self._step_limit
        ended = terminated | truncated
        self._ended = ended.copy()

        observations, infos = self._rooms.observe(self._all)
        finals: dict[str, Any] = {}
        if self._mode == AutoresetMode.SAME_STEP and ended.any():
            finals = self._restart_at_once(ended, observations, infos, succeeded)
            stepped = ~ended
        infos = _masked(infos, np.ones(self.num_envs, bool)) | _masked({"is_success": succeeded}, stepped) | finals
        return observations, rewards, terminated, truncated, infos

    def render(self) -> tuple[NDArray[np.uint8], ...] | None:
        self._check_started()
        return tuple(draw_picture(self._rooms, row) for row in range(self.num_envs)) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self._rooms.renderer.close()

    def _check_started(self) -> None:
        if not self._rooms.scenes:
            raise gym.error.ResetNeeded("Call reset() on all the rooms first.")

    def _restart(self, rows: Rows) -> None:
        if len(rows):
            self._rooms.reset(rows, [self._rngs[row] for row in rows])
            self._ages[rows], self._ended[rows] = 0, False

    def _restart_at_once(self, ended: Flags, observations: Arrays, infos: Arrays, succeeded: Flags) -> dict[str, Any]:
        """Overwrite the ended rooms' entries with new episodes', and return the old ones as Gymnasium's finals."""
        rows = np.flatnonzero(ended)
        last_observations = np.full(self.num_envs, None)
        for row in rows:
            last_observations[row] = {key: values[row].copy() for key, values in observations.items()}
        last_infos = _masked({key: values.copy() for key, values in infos.items()} | {"is_success": succeeded}, ended)
        self._restart(rows)
        for arrays, fresh in zip((observations, infos), self._rooms.observe(rows), strict=True):
            for key, values in fresh.items():
                arrays[key][rows] = values
        return {"final_obs": last_observations, "_final_obs": ended, "final_info": last_infos, "_final_info": ended}


def _masked(infos: Arrays, mask: Flags) -> dict[str, Any]:
    """Gymnasium's vector infos: `_key` says which rooms have `key`, and the others' entries are zero."""
    if not mask.any():
        return {}
    if not mask.all():
        infos = {key: (values.T * mask).T for key, values in infos.items()}
    return infos | {f"_{key}": mask.copy() for key in infos}
