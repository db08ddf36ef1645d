"""The task of OrsaRoom-Tour-v0."""

import itertools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import floyd_warshall

from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.route_kernels import free_share, shortest_via
from orsa_gym.room.routes import plan_route
from orsa_gym.room.scene import Rectangle, Scene, scatter
from orsa_gym.room.tasks import LEFT, State, TouchColor

_Cell = tuple[int, int]

_COLUMNS, _ROWS, _ROOM_COUNTS = 3, 2, (3, 5)
_CELLS = list(itertools.product(range(_COLUMNS), range(_ROWS)))
# In metres:
_SIDE, _HALF_THICKNESS = 4.0, 0.1
_HALF_DOOR, _DOOR_SHIFT = 0.7, 0.6  # the second is the most by which a door is off the middle of its wall
_WALL_GAP, _SPACING = 1.15, 1.3  # of the objects' centres
_KEPT_OFF, _DOORSTEP = 0.15, 0.3  # how near a measured way comes to a wall, and how far past its ends it turns
_STEPS = 400


class TourRooms(TouchColor):
    """Touch one cued object after another, in rooms joined by doors. Other objects may be touched too."""

    fewest_objects, passing_score, most_walls = 2, 0.6, 13
    bounds = Rectangle(-_COLUMNS * _SIDE / 2, -_ROWS * _SIDE / 2, _COLUMNS * _SIDE / 2, _ROWS * _SIDE / 2)

    def arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        cells = _joined_cells(rng)
        walls = [wall for pair in itertools.combinations(_CELLS, 2) for wall in self._between(*pair, cells, rng)]
        rooms = [self._room(cell) for cell in cells]
        areas = [rooms[index % len(rooms)].grown(-_WALL_GAP) for index in rng.permutation(len(scene.shapes))]
        positions = np.column_stack([scatter(rng, areas, _SPACING), scene.half_sizes])
        starts = tuple(room.grown(-_HALF_THICKNESS) for room in rooms)
        return replace(scene, positions=positions, walls=tuple(walls), starts=starts)

    def begin(self, physics: RoomPhysics, rng: np.random.Generator) -> None:
        """The order of the cues is fixed now, so that the solver can be given the very same episode."""
        scene = physics.scene
        cueable = np.flatnonzero(np.bincount(scene.colors)[scene.colors] == 1)
        skips = rng.integers(1, len(cueable), _STEPS).cumsum()
        order = cueable[(cueable.searchsorted(physics.target) + skips) % len(cueable)]
        physics.notes.update(count=0, order=order, **_ways(scene))
        with physics.rehearsal():
            plan: list[int] = []
            for _ in range(_STEPS):
                plan = plan or self.solve(physics) or [LEFT]
                self.after_step(physics, physics.drive(plan.pop(0)))
            par = physics.notes["count"]
        physics.notes["par"] = max(par, 1)

    def after_step(self, physics: RoomPhysics, touched: NDArray[np.bool_]) -> float:
        if not touched[physics.target]:
            return 0.0
        notes = physics.notes
        physics.set_target(notes["order"][notes["count"] % _STEPS])
        notes["count"] += 1
        return 1.0

    def distance(self, state: State) -> NDArray[np.float64]:
        """The way to the target through the doors."""
        ways = [
            shortest_via(physics.notes["walls"], physics.notes["waypoints"], physics.notes["ways"][target], x, y)
            for physics, target, (x, y) in zip(state.physics, state.targets, state.agent_positions, strict=True)
        ]
        return np.maximum(ways, super().distance(state))

    def outcome(self, state: State) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        never = np.zeros(len(state.targets), bool)
        return never, never

    def score(self, physics: RoomPhysics) -> float:
        return physics.notes["count"] / physics.notes["par"]

    def solve(self, physics: RoomPhysics) -> list[int]:
        return plan_route(physics.scene, physics.target, physics.stance)

    def _room(self, cell: _Cell) -> Rectangle:
        west, south = self.bounds.west + _SIDE * cell[0], self.bounds.south + _SIDE * cell[1]
        return Rectangle(west, south, west + _SIDE, south + _SIDE)

    def _between(self, first: _Cell, second: _Cell, cells: list[_Cell], rng: np.random.Generator) -> list[Rectangle]:
        """The wall west or south of the second cell, with a door if both are rooms."""
        rooms = (first in cells) + (second in cells)
        if math.dist(first, second) != 1 or not rooms:
            return []
        (west, south, _, _), door = self._room(second), _SIDE / 2 + rng.uniform(-_DOOR_SHIFT, _DOOR_SHIFT)
        opening = _HALF_DOOR + _HALF_THICKNESS
        spans = [(0, door - opening), (door + opening, _SIDE)] if rooms == 2 else [(0, _SIDE)]
        if first[0] == second[0]:
            return [Rectangle(west + a, south, west + b, south).grown(_HALF_THICKNESS) for a, b in spans]
        return [Rectangle(west, south + a, west, south + b).grown(_HALF_THICKNESS) for a, b in spans]


def _joined_cells(rng: np.random.Generator) -> list[_Cell]:
    cells = [_CELLS[rng.integers(len(_CELLS))]]
    for _ in range(rng.integers(_ROOM_COUNTS[0], _ROOM_COUNTS[1] + 1) - 1):
        beside = [cell for cell in _CELLS if cell not in cells and any(math.dist(cell, one) == 1 for one in cells)]
        cells.append(beside[rng.integers(len(beside))])
    return cells


def _ways(scene: Scene) -> dict[str, NDArray[np.float64]]:
    """A graph of sight lines among the objects and the walls' corners, and each object's ways (n, P) to its points."""
    walls = np.array([wall.grown(_KEPT_OFF) for wall in scene.walls])
    turns = np.array([wall.grown(_DOORSTEP) for wall in scene.walls])[:, [0, 1, 0, 3, 2, 1, 2, 3]].reshape(-1, 2)
    # Only the corners at a door are on any shortest way. The others lie where the cells meet.
    offsets = np.abs((turns - scene.bounds[:2] + _SIDE / 2) % _SIDE - _SIDE / 2)
    waypoints = np.concatenate([scene.positions[:, :2], turns[offsets.max(1) > 2 * _DOORSTEP]])
    lengths = np.zeros((len(waypoints), len(waypoints)))
    for (first, (x, y)), (second, (to_x, to_y)) in itertools.combinations(enumerate(waypoints.tolist()), 2):
        if free_share(walls, x, y, to_x - x, to_y - y) == 1:
            lengths[first, second] = math.hypot(to_x - x, to_y - y)
    ways = floyd_warshall(lengths, directed=False)[: len(scene.shapes)]
    return {"walls": walls, "waypoints": waypoints, "ways": ways}
