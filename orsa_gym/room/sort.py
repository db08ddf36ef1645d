"""The task of OrsaRoom-Sort-v0."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.routes import plan_route
from orsa_gym.room.scene import ROOM, ROOM_HALF_WIDTH, Scene, Solid, scatter
from orsa_gym.room.tasks import State, Task

_CORNERS = ROOM_HALF_WIDTH * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
_SORTED_OBJECTS, _MOST_IN_THE_MIDDLE = 3, 5
# In metres:
_REACHED, _PAINT = 1.5, 0.008
_WALL_GAP, _SPACING, _AT_A_WALL = 1.2, 1.25, 0.45  # of the objects' centres
_BEHIND, _GAP, _LOOK_AHEAD = 0.6, 0.1, np.array([0.4, 0.8, 1.2])
_UNSORTED = 5.0  # what an object that is not yet in its corner adds to the way left

_PUSH_WEIGHT = 3.0
_DETOURS = np.radians([0, 20, -20, 40, -40, 60, -60, 80, -80])


class SortByColor(Task):
    """Push the first three objects each to the corner of its colour. Any others have no corner, and are in the way.

    The target is the object that the dense reward leads to, and any order succeeds.
    """

    fewest_objects, movable, destination = _SORTED_OBJECTS, True, None
    passing_score, most_marks = 1.0, _SORTED_OBJECTS

    def arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        colors, others = scene.colors.copy(), scene.colors[_SORTED_OBJECTS:]
        colors[_SORTED_OBJECTS:] = np.where(np.isin(others, colors[:_SORTED_OBJECTS]), others[:1], others)
        areas = [ROOM.grown(-_WALL_GAP if n < _MOST_IN_THE_MIDDLE else -_BEHIND) for n in range(len(colors))]
        positions = np.column_stack([scatter(rng, areas, _SPACING), scene.half_sizes])
        corners = zip(rng.permutation(_CORNERS)[:_SORTED_OBJECTS].tolist(), colors.tolist(), strict=False)
        marks = tuple(Solid("cylinder", (_REACHED, _REACHED, _PAINT), (x, y, 0), color) for (x, y), color in corners)
        return replace(scene.restyled(colors), positions=positions, marks=marks)

    def choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        return int(rng.integers(_SORTED_OBJECTS))

    def cue(self, scene: Scene, target: int) -> tuple[int | None, int | None]:
        return int(scene.colors[target]), None

    def begin(self, physics: RoomPhysics, rng: np.random.Generator) -> None:
        physics.notes["corners"] = np.array([mark.position[:2] for mark in physics.scene.marks])

    def after_step(self, physics: RoomPhysics, touched: NDArray[np.bool_]) -> float:
        if (unsorted := _unsorted(physics)) and physics.target not in unsorted:
            physics.set_target(unsorted[0])
        return 0.0

    def distance(self, state: State) -> NDArray[np.float64]:
        """The agent's way to behind the target, and every object's way to its corner."""
        ways = np.array([_ways(physics) for physics in state.physics])
        lengths, own = np.linalg.norm(ways, axis=-1), (np.arange(len(ways)), state.targets)
        behind = state.target_positions - _BEHIND * ways[own] / lengths[own][:, None]
        # Along the axes, a push at random gains as much as it loses. In a straight line it would teach not to push.
        pushes = (lengths > _REACHED) * (_UNSORTED + _PUSH_WEIGHT * (np.abs(ways).sum(-1) - _REACHED))
        return np.hypot(*(behind - state.agent_positions).T) + pushes.sum(1)

    def outcome(self, state: State) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """An object at a wall that does not lead to its corner is lost, since the agent cannot get behind it."""
        ways = np.array([_ways(physics) for physics in state.physics])
        lost = np.abs(ways) > 2 * ROOM_HALF_WIDTH - _AT_A_WALL
        return (np.linalg.norm(ways, axis=-1) <= _REACHED).all(1), lost.any((1, 2))

    def observation_spaces(self) -> dict[str, spaces.Box]:
        return {"corner": spaces.Box(-3 * ROOM_HALF_WIDTH, 3 * ROOM_HALF_WIDTH, (2,), np.float32)}

    def observe(self, physics: RoomPhysics) -> dict[str, Any]:
        """Where the target's corner is, ahead and to the left. Paint is no object, so slots would not show it."""
        (x, y, heading), (corner_x, corner_y) = physics.stance.tolist(), physics.notes["corners"][physics.target]
        east, north, cos, sin = corner_x - x, corner_y - y, math.cos(heading), math.sin(heading)
        return {"corner": (east * cos + north * sin, north * cos - east * sin)}

    def score(self, physics: RoomPhysics) -> float:
        return 1 - len(_unsorted(physics)) / _SORTED_OBJECTS

    def solve(self, physics: RoomPhysics) -> list[int]:
        """The way to one push of the target or, if none is possible, of another object."""
        scene, ways = physics.scene, _ways(physics)
        order = sorted(_unsorted(physics), key=lambda index: index != physics.target)
        plans = (plan_route(scene, index, physics.stance, _round_others(scene, index, ways[index])) for index in order)
        return next(filter(None, plans), [])


def _ways(physics: RoomPhysics) -> NDArray[np.float64]:
    """From each object that is to be sorted to its corner: (3, 2)."""
    return physics.notes["corners"] - physics.object_positions[:_SORTED_OBJECTS, :2]


def _unsorted(physics: RoomPhysics) -> list[int]:
    return [index for index, way in enumerate(_ways(physics).tolist()) if math.hypot(*way) > _REACHED]


def _round_others(scene: Scene, index: int, way: NDArray[np.float64]) -> NDArray[np.float64]:
    """The direction nearest to `way` in which an object meets no other, since it could shove that into a wall."""
    angles = np.arctan2(way[1], way[0]) + _DETOURS
    ways = np.stack([np.cos(angles), np.sin(angles)], -1)
    paths = scene.positions[index, :2] + np.multiply.outer(_LOOK_AHEAD, ways)
    gaps = np.delete(scene.clearance(paths), index, -1).min((0, 2))
    return ways[np.argmax(gaps > _GAP + scene.half_sizes[index])]
