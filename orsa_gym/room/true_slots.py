"""The rooms' true state in the form of slots: what a perfect encoder that sees everything would give."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym.room.physics import Physics
from orsa_gym.room.route_kernels import measure_fan
from orsa_gym.room.scene import COLORS, MAX_OBJECTS, SHAPES, Scene
from orsa_gym.room.tasks import Task
from orsa_gym.spec import SlotSpace, SlotSpec

_POSITION, _COLOR, _SHAPE, _HALF_SIZE, _YAW, _SIZE = slice(0, 3), slice(3, 11), slice(11, 14), 14, slice(15, 17), 17
_PARTS = {"position": _POSITION, "color_class": _COLOR, "shape_class": _SHAPE, "size": slice(14, 15), "yaw": _YAW}
_PART_SIZE = len(COLORS) + len(SHAPES) + 6
_FAN_SIZE, _FAN_REACH = 12, 6.0  # directions, and metres


class TrueSlots:
    """There is a slot for each of the most objects that any room may have, so an agent can play with any count."""

    def __init__(self, physics: Physics, task: Task) -> None:
        self._physics, size = physics, _SIZE + task.most_parts * _PART_SIZE
        spec = SlotSpec(size, _PARTS | ({"parts": slice(_SIZE, size)} if task.most_parts else {}), bounded=True)
        self._lasting = np.zeros((len(physics.stances), MAX_OBJECTS, size), np.float32)
        self._walls: dict[int, NDArray[np.float64]] = {}
        self.spaces = {"presence": spaces.Box(0, 1, (MAX_OBJECTS,), np.float32), "slots": SlotSpace(spec, MAX_OBJECTS)}
        if task.most_walls:
            self.spaces["free_distance"] = spaces.Box(0, _FAN_REACH, (_FAN_SIZE,), np.float32)

    def load(self, row: int, scene: Scene) -> None:
        self._lasting[row] = 0
        slots = self._lasting[row, : len(scene.colors)]
        slots[:, _COLOR], slots[:, _SHAPE] = np.eye(len(COLORS))[scene.colors], np.eye(len(SHAPES))[scene.shapes]
        slots[:, _HALF_SIZE] = scene.half_sizes
        for slot, parts in zip(slots, scene.parts, strict=False):
            for numbers, part in zip(slot[_SIZE:].reshape(-1, _PART_SIZE), parts, strict=False):
                numbers[[part.color, len(COLORS) + SHAPES.index(part.shape)]] = 1
                numbers[-6:] = np.clip([*part.size, *part.position], -1, 1)
        if "free_distance" in self.spaces:
            self._walls[row] = scene.all_walls

    def read(self) -> dict[str, NDArray[Any]]:
        slots, yaws = self._lasting.copy(), 4 * self._physics.yaws()
        used = slots[:, : yaws.shape[1]]
        used[..., _POSITION] = self._physics.object_positions
        used[..., _YAW] = np.stack([np.cos(yaws), np.sin(yaws)], -1) * used[..., _SHAPE.start, None]  # cubes alone
        presence = (slots[..., 2] > 0).astype(np.float32)
        seen = {"presence": presence, "slots": slots * presence[..., None]}
        if self._walls:
            seen["free_distance"] = np.zeros((len(slots), _FAN_SIZE), np.float32)
            for row, walls in self._walls.items():
                measure_fan(walls, self._physics.stances[row], _FAN_REACH, seen["free_distance"][row])
        return seen
