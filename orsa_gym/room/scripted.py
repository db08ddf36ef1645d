"""Policies that read a room's ground truth: a walk for collecting data, and a solver that shows the task is fair."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.physics import STRIDE, TURN
from orsa_gym.room.rooms import COMMANDS, FORWARD, LEFT, RIGHT
from orsa_gym.room.scene import AGENT_RADIUS, ROOM_HALF_WIDTH, Scene

_MARGIN = 0.03  # metres
_LIMIT = ROOM_HALF_WIDTH - AGENT_RADIUS
_FORWARD_CHANCE, _REVERSAL_CHANCE = 0.5, 0.1
_HEADINGS = round(math.tau / TURN)
_SEARCH_CELL = 0.1  # metres; the solver treats stances within one cell as the same


def as_action(choice: int, continuous: bool) -> Any:
    return COMMANDS[choice].astype(np.float32) if continuous else choice


def _stride(scene: Scene, points: NDArray[Any], headings: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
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
            end, gaps = _stride(scene, agent[:2], np.arctan2(agent[3], agent[2]))
            if gaps.min() > _MARGIN and np.abs(end).max() < _LIMIT:
                return FORWARD
        if self._rng.random() < _REVERSAL_CHANCE:
            self._turn = LEFT + RIGHT - self._turn
        return self._turn


def solve(scene: Scene, target: int, agent: NDArray[np.float32], longest: int = 60) -> list[int]:
    """Actions that touch the target and nothing else, by breadth-first search; none if there is no way."""
    first_heading = math.atan2(agent[3], agent[2])
    frontier: list[tuple[float, float, int, list[int]]] = [(agent[0], agent[1], 0, [])]
    visited = set()
    while frontier and len(frontier[0][3]) < longest:
        stances = np.array([stance[:3] for stance in frontier])
        ends, gaps = _stride(scene, stances[:, :2], first_heading + TURN * stances[:, 2])
        clear = (np.delete(gaps, target, 1) > _MARGIN).all(1) & (np.abs(ends).max(1) < _LIMIT)
        following = []
        for (x, y, turns, plan), end, gap, is_clear in zip(frontier, ends, gaps[:, target], clear, strict=True):
            if is_clear and gap < -_MARGIN:
                return [*plan, FORWARD]
            options = [(x, y, turns + 1, LEFT), (x, y, turns - 1, RIGHT)]
            if is_clear and gap > _MARGIN:
                options.append((end[0], end[1], turns, FORWARD))
            for next_x, next_y, next_turns, action in options:
                cell = (next_x // _SEARCH_CELL, next_y // _SEARCH_CELL, next_turns % _HEADINGS)
                if cell not in visited:
                    visited.add(cell)
                    following.append((next_x, next_y, next_turns, [*plan, action]))
        frontier = following
    return []
