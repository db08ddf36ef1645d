"""A scripted agent that reads a room's ground truth, and so shows that its task can be done."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.env import RoomEnv
from orsa_gym.room.physics import STRIDE, TURN
from orsa_gym.room.routes import plan_route
from orsa_gym.room.scene import AGENT_RADIUS, ROOM, Scene
from orsa_gym.room.scripted import LIMIT, MARGIN, stride
from orsa_gym.room.task_checks import checked_plan
from orsa_gym.room.tasks import FORWARD, LEFT, RIGHT, PushToMiddle

Plan = list[int]

_HEADINGS = round(math.tau / TURN)
_SEARCH_CELL = 0.1  # metres; stances within one cell count as the same
_LONGEST_PLAN = 60
_ALIGNMENT_A_STEP = 0.03  # how much better aimed a push must be, as a cosine, to be worth one more step


class _Touch(NamedTuple):
    plan: Plan
    point: NDArray[np.float64]  # the agent's place before the plan's last step
    heading: float


class Solver:
    """Follows the task's own plans, or else touches the target alone, or pushes it to its place. Use one an episode."""

    def __init__(self, room: RoomEnv) -> None:
        self._room, self._plan = room, Plan()

    def act(self) -> int:
        room = self._room
        if not self._plan and not room.opening:
            if (plan := room.task.solve(room.physics)) is not None:
                self._plan = checked_plan(room.task, plan)
            elif isinstance(room.task, PushToMiddle):
                self._plan = plan_push(room.scene, room.target, room.stance, room.task.destination)
            elif room.task.bounds != ROOM or room.task.most_walls:
                self._plan = plan_route(room.scene, room.target, room.stance)
            else:
                self._plan = plan_touch(room.scene, room.target, room.stance)
        return self._plan.pop(0) if self._plan else LEFT


def plan_touch(scene: Scene, target: int, stance: NDArray[np.float64]) -> Plan:
    """The fewest actions that touch the target alone; none if there is no way."""
    return next((touch.plan for touch in _touches(scene, target, stance)), [])


def plan_push(scene: Scene, target: int, stance: NDArray[np.float64], destination: tuple[float, float]) -> Plan:
    """The way to one well-aimed push. Where it leaves the target is up to the physics, so the next is planned then."""
    best, best_worth = Plan(), -math.inf
    way = np.subtract(destination, scene.positions[target, :2])
    inwards = way / np.linalg.norm(way)
    for touch in _touches(scene, target, stance):
        cost = _ALIGNMENT_A_STEP * len(touch.plan)
        if 1 - cost < best_worth:
            break
        direction = _push_direction(scene, target, touch)
        squareness = direction @ (math.cos(touch.heading), math.sin(touch.heading))
        if (worth := squareness * (direction @ inwards) - cost) > best_worth:
            best, best_worth = touch.plan, worth
    return best


def _push_direction(scene: Scene, target: int, touch: _Touch) -> NDArray[Any]:
    """Contacts have no friction, so a push is along the normal of the surface that it meets."""
    path = touch.point + np.outer(np.linspace(0, STRIDE, 9), [math.cos(touch.heading), math.sin(touch.heading)])
    meeting = path[np.argmax(scene.clearance(path)[:, target] < AGENT_RADIUS)]
    slopes = scene.clearance(meeting - 1e-3 * np.eye(2))[:, target] - scene.clearance(meeting)[target]
    return slopes / 1e-3


def _touches(scene: Scene, target: int, stance: NDArray[np.float64]) -> Iterator[_Touch]:
    """By breadth-first search, the ways to walk into the target without touching anything else, shortest first."""
    frontier: list[tuple[float, float, int, Plan]] = [(stance[0], stance[1], 0, [])]
    visited = set()
    while frontier and len(frontier[0][3]) < _LONGEST_PLAN:
        stances = np.array([entry[:3] for entry in frontier])
        points, headings = stances[:, :2], stance[2] + TURN * stances[:, 2]
        ends, gaps = stride(scene, points, headings)
        # An agent that is already at an object may move away from it.
        avoided = gaps > np.minimum(MARGIN, scene.clearance(points) - AGENT_RADIUS)
        clear = np.delete(avoided, target, 1).all(1) & (np.abs(ends).max(1) < LIMIT)
        following = []
        for n, (x, y, turns, plan) in enumerate(frontier):
            options = [(x, y, turns + 1, LEFT), (x, y, turns - 1, RIGHT)]
            if clear[n] and avoided[n, target]:
                options.append((ends[n, 0], ends[n, 1], turns, FORWARD))
            elif clear[n] and gaps[n, target] < -MARGIN:
                yield _Touch([*plan, FORWARD], points[n], headings[n])
            for next_x, next_y, next_turns, action in options:
                cell = (next_x // _SEARCH_CELL, next_y // _SEARCH_CELL, next_turns % _HEADINGS)
                if cell not in visited:
                    visited.add(cell)
                    following.append((next_x, next_y, next_turns, [*plan, action]))
        frontier = following
