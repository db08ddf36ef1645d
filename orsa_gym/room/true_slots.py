"""The rooms' true state in the form of slots: what a perfect encoder that sees everything would give."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym.room.physics import Physics
from orsa_gym.room.scene import COLORS, MAX_OBJECTS, SHAPES, Scene
from orsa_gym.spec import SlotSpace, SlotSpec

_POSITION, _COLOR, _SHAPE, _HALF_SIZE, _YAW, _SIZE = slice(0, 3), slice(3, 11), slice(11, 14), 14, slice(15, 17), 17
_PARTS = {"position": _POSITION, "color_class": _COLOR, "shape_class": _SHAPE, "size": slice(14, 15), "yaw": _YAW}
_SPEC = SlotSpec(_SIZE, _PARTS, bounded=True)


class TrueSlots:
    """There is a slot for each of the most objects that any room may have, so an agent can play with any count."""

    def __init__(self, physics: Physics) -> None:
        self._physics = physics
        self._lasting = np.zeros((len(physics.stances), MAX_OBJECTS, _SIZE), np.float32)
        self.spaces = {"presence": spaces.Box(0, 1, (MAX_OBJECTS,), np.float32), "slots": SlotSpace(_SPEC, MAX_OBJECTS)}

    def load(self, row: int, scene: Scene) -> None:
        self._lasting[row] = 0
        slots = self._lasting[row, : len(scene.colors)]
        slots[:, _COLOR], slots[:, _SHAPE] = np.eye(len(COLORS))[scene.colors], np.eye(len(SHAPES))[scene.shapes]
        slots[:, _HALF_SIZE] = scene.half_sizes

    def read(self) -> dict[str, NDArray[Any]]:
        slots, yaws = self._lasting.copy(), 4 * self._physics.yaws()
        used = slots[:, : yaws.shape[1]]
        used[..., _POSITION] = self._physics.object_positions
        used[..., _YAW] = np.stack([np.cos(yaws), np.sin(yaws)], -1) * used[..., _SHAPE.start, None]  # cubes alone
        presence = (slots[..., 2] > 0).astype(np.float32)
        return {"presence": presence, "slots": slots * presence[..., None]}
