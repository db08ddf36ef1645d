"""Many rooms as one native Gymnasium vector environment."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._threads import side_by_side
from orsa_gym.room.group import Flags, GroupStep, RoomGroup, join
from orsa_gym.room.picture import draw_picture
from orsa_gym.room.renderers import Images, blank_images
from orsa_gym.room.rooms import METADATA, Arrays
from orsa_gym.room.settings import RoomSettings

# With fewer rooms a thread costs more than it saves. With more threads they would queue for the GIL.
_FEWEST_ROOMS_A_THREAD, _MOST_DEFAULT_THREADS = 16, 4


class RoomVectorEnv(VectorEnv[Arrays, Any, NDArray[Any]]):
    """Gives the same episodes as a `SyncVectorEnv` of single rooms with the same seed, on any number of threads."""

    def __init__(
        self,
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        num_threads: int | None = None,
        **arguments: Any,
    ) -> None:
        check_integer("num_envs", num_envs, 1)
        check_choice(
            "autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), [m.value for m in AutoresetMode]
        )
        step_limit = np.inf
        if max_episode_steps is not None and max_episode_steps != -1:  # -1 is Gymnasium's word for no limit
            check_integer("max_episode_steps", max_episode_steps, 1)
            step_limit = max_episode_steps
        self._mode, settings = AutoresetMode(autoreset_mode), RoomSettings.from_arguments(arguments)
        self.num_threads = _count_threads(num_threads, num_envs, settings)
        edges = [num_envs * n // self.num_threads for n in range(self.num_threads + 1)]
        self._groups = [RoomGroup(slice(*span), settings, self._mode, step_limit) for span in pairwise(edges)]
        self._ended = np.zeros(num_envs, bool)

        self._rooms = self._groups[0].rooms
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
        images = self._blank_images()
        observations, infos = zip(*(group.reset(mask, seeds, images) for group in self._groups), strict=True)
        self._ended &= ~mask
        return join(observations, image=images), _masked(join(infos), mask)

    def step(self, actions: Any) -> tuple[Arrays, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        self._check_started()
        commands, images = self._rooms.commands(actions, (self.num_envs,)), self._blank_images()
        if self._mode == AutoresetMode.DISABLED and self._ended.any():
            raise OrsaError(f"Rooms {np.flatnonzero(self._ended)} have ended: reset them with a reset_mask first.")

        def step_then_assist(group: RoomGroup) -> GroupStep:
            step = group.step(commands, self._ended, images)
            for other in self._groups:
                other.rooms.renderer.assist()
            return step

        steps = side_by_side(step_then_assist, self._groups)
        outcomes = join([step.outcomes for step in steps])
        ended, success = outcomes["terminated"] | outcomes["truncated"], {"is_success": outcomes["is_success"]}
        infos = _masked(join([step.infos for step in steps]), np.ones(self.num_envs, bool))
        if self._mode != AutoresetMode.SAME_STEP:
            infos |= _masked(success, ~self._ended)
            self._ended = ended
        else:
            infos |= _masked(success, ~ended)
            if finals := {row: final for step in steps for row, final in step.final_observations.items()}:
                infos["final_obs"] = np.array([finals.get(row) for row in range(self.num_envs)], object)
                infos["final_info"] = _masked(join([step.final_infos for step in steps]) | success, ended)
                infos["_final_obs"], infos["_final_info"] = ended, ended.copy()
        observations = join([step.observations for step in steps], image=images)
        return observations, outcomes["reward"], outcomes["terminated"], outcomes["truncated"], infos

    def render(self) -> tuple[NDArray[np.uint8], ...] | None:
        self._check_started()
        if not self.render_mode:
            return None
        return tuple(draw_picture(group.rooms, row) for group in self._groups for row in sorted(group.rooms.scenes))

    def close_extras(self, **kwargs: Any) -> None:
        for group in self._groups:
            group.rooms.renderer.close()

    def _check_started(self) -> None:
        if not self._rooms.scenes:
            raise gym.error.ResetNeeded("Call reset() on all the rooms first.")

    def _blank_images(self) -> Images:
        return blank_images(self.num_envs, self._rooms.settings.image_size)


def _count_threads(wanted: int | None, num_envs: int, settings: RoomSettings) -> int:
    if wanted is None:
        cores = numba.config.NUMBA_NUM_THREADS
        wanted = max(min(cores, _MOST_DEFAULT_THREADS, num_envs // _FEWEST_ROOMS_A_THREAD), 1)
    check_integer("num_threads", wanted, 1)
    # An OpenGL context belongs to the thread that made it.
    return min(wanted, num_envs) if settings.renderer == "raycast" else 1


def _masked(infos: Arrays, mask: Flags) -> dict[str, Any]:
    """Gymnasium's vector infos: `_key` says which rooms have `key`, and the others' entries are zero."""
    if not (count := np.count_nonzero(mask)):
        return {}
    if count < len(mask):
        infos = {key: (values.T * mask).T for key, values in infos.items()}
    return infos | {f"_{key}": mask.copy() for key in infos}
