"""One room's simulation, as a task gets it."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.room.scene import Scene

if TYPE_CHECKING:
    from orsa_gym.room.rooms import Rooms


class RoomPhysics:
    """One room's simulation, which the methods of a `Task` are given. Lengths are in metres, and angles in radians."""

    def __init__(self, rooms: "Rooms", row: int) -> None:
        # The rooms hold this, and a cycle would keep their simulations until the collector runs.
        self._rooms: Rooms = weakref.proxy(rooms)
        self._row, self._rows = row, np.array([row])

    @property
    def scene(self) -> Scene:
        """With the objects where they are now. Do not change its arrays."""
        return self._rooms.scene(self._row)

    @property
    def stance(self) -> NDArray[np.float64]:
        """The agent's x, y and heading."""
        return self._rooms.physics.stances[self._row].copy()

    @property
    def object_positions(self) -> NDArray[np.float64]:
        """The centres (n, 3) of the scene's objects."""
        return self._rooms.physics.object_positions[self._row, : len(self._rooms.scenes[self._row].shapes)].copy()

    @property
    def target(self) -> int:
        """The index of the object that the episode is about."""
        return int(self._rooms.targets[self._row])

    @property
    def notes(self) -> dict[str, Any]:
        """For whatever the task must remember. It is empty when an episode begins, and is saved with a state."""
        return self._rooms.notes[self._row]

    def set_target(self, index: int) -> None:
        """Make another object the target, and show its cue. The change is no progress, and no loss of it."""
        self._rooms.retarget(self._row, index)

    def place_agent(self, x: float, y: float, heading: float) -> None:
        """Put the agent somewhere else. The move is no progress, and no loss of it."""
        west, south, east, north = self._rooms.scenes[self._row].bounds
        if not (west < x < east and south < y < north and math.isfinite(heading)):
            raise OrsaError(f"place_agent needs a place within the task's bounds and a heading, not {(x, y, heading)}.")
        self._rooms.physics.place(self._rows, np.array([[x, y, heading]], float))

    def drive(self, action: int) -> NDArray[np.bool_]:
        """Simulate 0 (forward), 1 (left) or 2 (right), with no reward, and say which objects (M,) were touched."""
        return self._rooms.drive_alone(self._rows, action)

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """When the block ends, the simulation, the target and the notes are again what they were at its start."""
        physics, target, notes = self._rooms.physics, self.target, deepcopy(self.notes)
        state = physics.batch.state[self._row].copy()
        try:
            yield
        finally:
            physics.batch.state[self._row] = state
            physics.place(self._rows, physics.stances[self._rows])
            self.notes.clear()
            self.notes.update(notes)
            self.set_target(target)
