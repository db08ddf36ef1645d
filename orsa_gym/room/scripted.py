"""A walk for collecting data, which reads the room's ground truth to keep clear of things."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.physics import STRIDE
from orsa_gym.room.rooms import COMMANDS
from orsa_gym.room.scene import AGENT_RADIUS, ROOM_HALF_WIDTH, Scene
from orsa_gym.room.tasks import FORWARD, LEFT, RIGHT

MARGIN = 0.03  # metres
LIMIT = ROOM_HALF_WIDTH - AGENT_RADIUS
_FORWARD_CHANCE, _REVERSAL_CHANCE = 0.5, 0.1


def as_action(choice: int, continuous: bool) -> Any:
    return COMMANDS[choice].astype(np.float32) if continuous else choice


def stride(scene: Scene, points: NDArray[Any], headings: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where a forward step from points (..., 2) ends, and the body's least gap (..., n) to each object on the way."""
    step = STRIDE * np.stack([np.cos(headings), np.sin(headings)], -1)
    path = points + np.multiply.outer([0.25, 0.5, 0.75, 1.0], step)
    return path[-1], scene.clearance(path).min(0) - AGENT_RADIUS


class Explorer:
    """Walks at random, keeps its turning direction for a while, and touches neither objects nor walls."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._turn = int(rng.choice([LEFT, RIGHT]))

    def act(self, scene: Scene, agent: NDArray[np.float32]) -> int:
        if self._rng.random() < _FORWARD_CHANCE:
            end, gaps = stride(scene, agent[:2], np.arctan2(agent[3], agent[2]))
            if gaps.min() > MARGIN and scene.wall_clearance(end) > AGENT_RADIUS:
                return FORWARD
        if self._rng.random() < _REVERSAL_CHANCE:
            self._turn = LEFT + RIGHT - self._turn
        return self._turn
