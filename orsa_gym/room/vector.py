"""Many rooms as one native Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numba
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._state import Restorable
from orsa_gym.room.drawing import Drawing, Helpers
from orsa_gym.room.picture import draw_picture
from orsa_gym.room.rooms import METADATA, Arrays, Rooms, RoomsState
from orsa_gym.room.settings import RoomSettings
from orsa_gym.room.streams import StreamState, rewound

Flags = NDArray[np.bool_]

# With fewer rooms a thread costs more than it saves. With more threads they would wait for the physics.
_FEWEST_ROOMS_A_THREAD, _MOST_DEFAULT_THREADS = 16, 4


class _VectorState(NamedTuple):
    rooms: RoomsState
    streams: list[StreamState]  # each room's, and then the one that wrappers draw from
    seed: int | None
    ages: NDArray[np.int_]
    ended: Flags


class RoomVectorEnv(VectorEnv[Arrays, Any, NDArray[Any]], Restorable):
    """Gives the same episodes as a `SyncVectorEnv` of single rooms with the same seed, on any number of threads."""

    def __init__(
        self,
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
        num_threads: int | None = None,
        **arguments: Any,
    ) -> None:
        check_integer("num_envs", num_envs, 1)
        settings = RoomSettings.from_arguments(arguments | {"num_threads": num_threads})
        autoreset_mode = settings.default_autoreset_mode if autoreset_mode is None else autoreset_mode
        check_choice(
            "autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), [m.value for m in AutoresetMode]
        )
        self._step_limit = np.inf
        if max_episode_steps is not None and max_episode_steps != -1:  # -1 is Gymnasium's word for no limit
            check_integer("max_episode_steps", max_episode_steps, 1)
            self._step_limit = max_episode_steps
        self._mode = AutoresetMode(autoreset_mode)
        self.num_threads = _count_threads(num_envs, settings)
        self._helpers = Helpers(self.num_threads - 1) if self.num_threads > 1 else None
        self._rooms, self._rngs = Rooms(num_envs, settings), [np_random()[0] for _ in range(num_envs)]
        self._ages, self._ended = np.zeros(num_envs, int), np.zeros(num_envs, bool)

        self.num_envs, self.camera, self.render_mode = num_envs, self._rooms.camera, settings.render_mode
        self.metadata = {**METADATA, "renderer": settings.renderer, "autoreset_mode": self._mode}
        self.single_observation_space = self._rooms.observation_space()
        self.single_action_space = self._rooms.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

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
        seeds = [None] * self.num_envs if seed is None else list(seed)
        if len(seeds) != self.num_envs:
            raise OrsaError(f"Give one seed, or a list of {self.num_envs}: got {len(seeds)}.")
        for row in np.flatnonzero(mask):
            if (chosen := seeds[row]) is not None:
                self._rngs[row] = np_random(int(chosen))[0]
        drawing = self._rooms.start_drawing(self._helpers)
        drawing.add(self._rooms.all[~mask])
        self._restart(mask, drawing)
        self._ended &= ~mask
        observations, infos = self._rooms.observe(drawing)
        return observations, _masked(infos, mask)

    def step(self, actions: Any) -> tuple[Arrays, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        self._check_started()
        commands, count, going = self._rooms.commands(actions, (self.num_envs,)), self.num_envs, ~self._ended
        if self._mode == AutoresetMode.DISABLED and self._ended.any():
            raise OrsaError(f"Rooms {np.flatnonzero(self._ended)} have ended: reset them with a reset_mask first.")

        drawing = self._rooms.start_drawing(self._helpers)
        rewards, terminated, succeeded = np.zeros(count), np.zeros(count, bool), np.zeros(count, bool)
        if len(rows := self._rooms.all[going]):
            rewards[rows], terminated[rows], succeeded[rows] = self._rooms.step(rows, commands[rows], drawing.add)
        self._ages += going
        self._restart(self._ended, drawing)
        truncated = self._ages >= self._step_limit
        ended, finals = terminated | truncated, {}
        observations, infos = self._rooms.observe(drawing, succeeded)

        if self._mode != AutoresetMode.SAME_STEP:
            self._ended = ended
        elif ended.any():
            finals = _finals(observations, infos, ended)
            self._restart(ended, drawing)
            observations, infos = self._rooms.observe(drawing, succeeded & ~ended)
        return observations, rewards, terminated, truncated, _masked(infos, np.ones(count, bool)) | finals

    @property
    def state_settings(self) -> dict[str, Any]:
        own = {"num_envs": self.num_envs, "autoreset_mode": self._mode.value, "max_episode_steps": self._step_limit}
        return self._rooms.settings.episode_settings | own

    def get_own_state(self) -> _VectorState:
        streams = [rng.bit_generator.state for rng in (*self._rngs, self.np_random)]
        ages, ended = self._ages.copy(), self._ended.copy()
        return _VectorState(self._rooms.get_state(), streams, self.np_random_seed, ages, ended)

    def set_own_state(self, state: _VectorState) -> None:
        self._rooms.set_state(state.rooms)
        *self._rngs, self._np_random = map(rewound, (*self._rngs, self.np_random), state.streams)
        self._np_random_seed, self._ages, self._ended = state.seed, state.ages.copy(), state.ended.copy()

    def render(self) -> tuple[NDArray[np.uint8], ...] | None:
        self._check_started()
        return tuple(draw_picture(self._rooms, row) for row in range(self.num_envs)) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self._rooms.renderer.close()

    def _check_started(self) -> None:
        if not self._rooms.scenes:
            raise gym.error.ResetNeeded("Call reset() on all the rooms first.")

    def _restart(self, mask: Flags, drawing: Drawing) -> None:
        if len(rows := self._rooms.all[mask]):
            self._rooms.reset(rows, [self._rngs[row] for row in rows])
            self._ages[rows] = 0
            drawing.add(rows)


def _count_threads(num_envs: int, settings: RoomSettings) -> int:
    if (wanted := settings.num_threads) is None:
        cores = numba.config.NUMBA_NUM_THREADS
        wanted = max(min(cores, _MOST_DEFAULT_THREADS, num_envs // _FEWEST_ROOMS_A_THREAD), 1)
    # An OpenGL context belongs to the thread that made it, and true state needs no pictures.
    return min(wanted, num_envs) if (settings.renderer, settings.observation) == ("raycast", "image") else 1


def _finals(observations: Arrays, infos: Arrays, ended: Flags) -> dict[str, Any]:
    """The entries for episodes that end in this step. They are copies, since those rooms are drawn again."""
    final_obs = np.full(len(ended), None, object)
    for row in np.flatnonzero(ended):
        final_obs[row] = {key: values[row].copy() for key, values in observations.items()}
    final_info = _masked({key: values.copy() for key, values in infos.items()}, ended)
    return {"final_obs": final_obs, "_final_obs": ended, "final_info": final_info, "_final_info": ended.copy()}


def _masked(infos: Arrays, mask: Flags) -> dict[str, Any]:
    """Gymnasium's vector infos: `_key` says which rooms have `key`, and the others' entries are zero."""
    if not (count := np.count_nonzero(mask)):
        return {}
    if count < len(mask):
        infos = {key: (values.T * mask).T for key, values in infos.items()}
    return infos | {f"_{key}": mask.copy() for key in infos}
