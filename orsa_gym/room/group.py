"""The rooms of a vector environment that one thread looks after: their episodes, time limits and autoresets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from orsa_gym.room.renderers import Images, blank_images
from orsa_gym.room.rooms import Arrays, Rooms
from orsa_gym.room.settings import RoomSettings

Flags = NDArray[np.bool_]


class GroupStep(NamedTuple):
    """Every array has a row for each room. The last two are empty unless the autoreset is in the same step."""

    observations: Arrays
    infos: Arrays
    outcomes: Arrays  # reward, terminated, truncated and is_success
    final_infos: Arrays
    final_observations: dict[int, Arrays]  # by row of the whole vector


class RoomGroup:
    """Its methods take arrays of the whole vector, and use the rows in `span`."""

    def __init__(self, span: slice, settings: RoomSettings, mode: AutoresetMode, step_limit: float) -> None:
        count = span.stop - span.start
        self.span, self.rooms = span, Rooms(count, settings)
        self._mode, self._step_limit, self._all = mode, step_limit, np.arange(count)
        self._rngs = [np_random()[0] for _ in range(count)]
        self._ages = np.zeros(count, int)

    def reset(self, mask: Flags, seeds: list[Any], images: Images) -> tuple[Arrays, Arrays]:
        for row, (chosen, seed) in enumerate(zip(mask[self.span], seeds[self.span], strict=True)):
            if chosen and seed is not None:
                self._rngs[row] = np_random(int(seed))[0]
        self._restart(mask[self.span])
        return self.rooms.observe(self._all, images[self.span])

    def step(self, commands: NDArray[np.float64], ended: Flags, images: Images) -> GroupStep:
        """Rooms that have `ended` restart and take no step."""
        going, count = ~ended[self.span], len(self._all)
        rewards, terminated, succeeded = np.zeros(count), np.zeros(count, bool), np.zeros(count, bool)
        if len(rows := self._all[going]):
            rewards[rows], terminated[rows], succeeded[rows] = self.rooms.step(rows, commands[self.span][rows])
        self._ages += going
        # After the physics, which lets go of the GIL, so that the other threads need not wait to start.
        self._restart(ended[self.span])
        truncated = self._ages >= self._step_limit
        outcomes = {"reward": rewards, "terminated": terminated, "truncated": truncated, "is_success": succeeded}
        step = GroupStep(*self.rooms.observe(self._all, images[self.span]), outcomes, {}, {})
        if self._mode == AutoresetMode.SAME_STEP:
            self._restart_at_once(terminated | truncated, step)
        return step

    def _restart(self, mask: Flags) -> None:
        if len(rows := self._all[mask]):
            self.rooms.reset(rows, [self._rngs[row] for row in rows])
            self._ages[rows] = 0

    def _restart_at_once(self, ended: Flags, step: GroupStep) -> None:
        """Move the ended rooms' entries to the finals, and put their new episodes' in their place."""
        step.final_infos.update({key: values.copy() for key, values in step.infos.items()})
        if not len(rows := self._all[ended]):
            return
        for row in rows.tolist():
            final = {key: values[row].copy() for key, values in step.observations.items()}
            step.final_observations[self.span.start + row] = final
        self._restart(ended)
        fresh = self.rooms.observe(rows, blank_images(len(rows), self.rooms.settings.image_size))
        for arrays, news in zip((step.observations, step.infos), fresh, strict=True):
            for key, values in news.items():
                arrays[key][rows] = values


def join(parts: Sequence[Arrays], **whole: NDArray[Any]) -> Arrays:
    """The groups' arrays end to end, but for those that are given `whole`."""
    return {key: whole[key] if key in whole else np.concatenate([part[key] for part in parts]) for key in parts[0]}
