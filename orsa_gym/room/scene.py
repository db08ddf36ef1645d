"""What a room holds, drawn from a scene seed. Lengths are in metres."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orsa_gym._errors import OrsaError, check_integer

COLORS = {
    "red": (0.9, 0.15, 0.15),
    "green": (0.15, 0.75, 0.2),
    "blue": (0.15, 0.3, 0.9),
    "yellow": (0.95, 0.85, 0.15),
    "purple": (0.75, 0.2, 0.85),
    "cyan": (0.15, 0.8, 0.85),
    "orange": (0.95, 0.5, 0.1),
    "pink": (0.95, 0.55, 0.7),
}
PALETTE = np.array(list(COLORS.values()))
SHAPES = ("cube", "sphere", "cylinder")
MAX_OBJECTS = 10
ROOM_HALF_WIDTH = 3.0
AGENT_RADIUS = 0.25
INNER_WALL_HEIGHT = 2.2
SCENE_SEEDS = {"train": range(2**30), "test": range(2**30, 2**31)}

# Every point of this disc is in view from every point of the Full camera's ring.
_OBJECT_AREA_RADIUS = 2.3
_OBJECT_SPACING = 1.25
_PLACEMENT_TRIES = 100
_START_INSET = 0.3  # from the edge of an area
_START_CLEARANCE = 0.5
_START_TRIES = 20_000
_LAMP_HEIGHT = 7.0
_LAYOUT_TRIES = 1_000


class Rectangle(NamedTuple):
    """A part of the floor, by the x of its west and east edges and the y of its south and north ones, in metres."""

    west: float
    south: float
    east: float
    north: float

    @property
    def centre(self) -> tuple[float, float]:
        """Its middle's x and y."""
        return (self.west + self.east) / 2, (self.south + self.north) / 2

    @property
    def half_sizes(self) -> tuple[float, float]:
        """Half its lengths along x and y."""
        return (self.east - self.west) / 2, (self.north - self.south) / 2

    def grown(self, margin: float) -> "Rectangle":
        """With each edge moved outwards, or for a negative margin inwards."""
        return Rectangle(self.west - margin, self.south - margin, self.east + margin, self.north + margin)


ROOM = Rectangle(-ROOM_HALF_WIDTH, -ROOM_HALF_WIDTH, ROOM_HALF_WIDTH, ROOM_HALF_WIDTH)


class Solid(NamedTuple):
    """A part of an object, or a mark in the room. It is seen, and nothing collides with it.

    Attributes:
        shape: "cube" for any box, "sphere", or "cylinder" for an upright one.
        size: Half its lengths along x, y and z, in metres. Those across a round shape must be equal.
        position: Its centre: a mark's in the room, and a part's from the centre of its object, with which it turns.
        color: An index into the rooms' eight colours.
    """

    shape: str
    size: tuple[float, float, float]
    position: tuple[float, float, float]
    color: int


@dataclass(frozen=True)
class Scene:
    """A room with n objects."""

    seed: int
    positions: NDArray[np.float64]  # (n, 3), centres
    half_sizes: NDArray[np.float64]  # (n,)
    yaws: NDArray[np.float64]  # (n,), radians
    colors: NDArray[np.int64]  # (n,), indices into COLORS
    shapes: NDArray[np.int64]  # (n,), indices into SHAPES
    lamp_position: tuple[float, float, float]
    lamp_strength: float
    ambient: float
    floor_brightness: float
    wall_brightness: float
    albedos: NDArray[np.float64]  # (n, 3)
    tint: NDArray[np.float64] | float = 1.0  # the colour of all the light
    bounds: Rectangle = ROOM  # the task's
    walls: tuple[Rectangle, ...] = ()  # within those bounds
    starts: tuple[Rectangle, ...] = ()  # where the agent may start; with none, anywhere
    marks: tuple[Solid, ...] = ()
    parts: tuple[tuple[Solid, ...], ...] = ()  # for each object, what is seen in place of its shape, if anything

    @property
    def solids(self) -> list[Solid]:
        """The marks, and then each object's parts."""
        return [*self.marks, *(part for parts in self.parts for part in parts)]

    @property
    def all_walls(self) -> NDArray[np.float64]:
        """As rectangles (W + 4, 4): the inner walls, and then a thick one outside each of the bounds."""
        (west, south, east, north), outer = self.bounds, self.bounds.grown(1.0)
        around = [
            outer._replace(**edge) for edge in ({"west": east}, {"south": north}, {"east": west}, {"north": south})
        ]
        return np.array([*self.walls, *around], float)

    @property
    def present(self) -> NDArray[np.bool_]:
        """(n,), false for an object that has been taken away."""
        return self.positions[:, 2] > 0

    def copy(self) -> "Scene":
        """The same room in arrays of its own."""
        return replace(
            self, **{name: copy(value) for name, value in vars(self).items() if not isinstance(value, tuple)}
        )

    def restyled(self, colors: ArrayLike | None = None, shapes: ArrayLike | None = None) -> "Scene":
        """The same room with other colour indices (n,) or shape indices (n,)."""
        for index in () if colors is None else np.ravel(colors).tolist():
            check_integer("A colour index", index, 0, len(COLORS) - 1)
        scene = self if shapes is None else replace(self, shapes=np.asarray(shapes))
        return (
            scene if colors is None else replace(scene, colors=np.asarray(colors), albedos=PALETTE[np.asarray(colors)])
        )

    def clearance(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Horizontal distances (..., n) from points (..., 2) to each object's footprint; 0 or less inside it."""
        offset = points[..., None, :] - self.positions[:, :2]
        local = (offset[..., 0] + 1j * offset[..., 1]) * np.exp(-1j * self.yaws)
        to_square = np.hypot(*(np.maximum(np.abs(axis) - self.half_sizes, 0) for axis in (local.real, local.imag)))
        return np.where(self.shapes == SHAPES.index("cube"), to_square, np.abs(local) - self.half_sizes)

    def wall_clearance(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Distances (...) from points (..., 2) to the nearest wall, inner or outer; 0 inside one."""
        walls, points = self.all_walls, points[..., None, :]
        return np.linalg.norm(points - points.clip(walls[:, :2], walls[:, 2:]), axis=-1).min(-1)


def sample_scene(
    seed: int,
    fewest: int,
    most: int,
    arrange: Callable[[Scene, np.random.Generator], Scene] | None = None,
    bounds: Rectangle = ROOM,
) -> Scene:
    rng = np.random.default_rng(seed)
    count = int(rng.integers(fewest, most + 1))
    half_sizes = 0.28 + (0.42 - 0.28) * rng.random(count)
    positions = np.array([(*point, z) for point, z in zip(_spread_out(rng, count), half_sizes, strict=True)])
    yaws = math.pi / 2 * rng.random(count)
    colors = rng.permutation(len(COLORS)).take(range(count), mode="wrap")
    scene = Scene(
        seed=seed,
        positions=positions,
        half_sizes=half_sizes,
        yaws=yaws,
        colors=colors,
        albedos=PALETTE[colors],
        shapes=rng.integers(len(SHAPES), size=count),
        lamp_position=(_uniform(rng, -2.8, 2.8), _uniform(rng, -2.8, 2.8), _LAMP_HEIGHT),
        lamp_strength=_uniform(rng, 0.45, 0.95),
        ambient=_uniform(rng, 0.22, 0.42),
        floor_brightness=_uniform(rng, 0.4, 0.8),
        wall_brightness=_uniform(rng, 0.5, 0.95),
        bounds=bounds,
    )
    return arrange(scene, rng) if arrange else scene


def sample_stance(scene: Scene, rng: np.random.Generator) -> tuple[float, float, float]:
    """An x, y and heading for the agent, clear of every object and wall."""
    objects = list(zip(scene.positions[:, :2].tolist(), scene.half_sizes.tolist(), strict=True))
    for _ in range(_START_TRIES):
        area = scene.starts[rng.integers(len(scene.starts))] if scene.starts else scene.bounds
        point = _point_in(area, rng, _START_INSET)
        if scene.walls and scene.wall_clearance(np.array(point)) < _START_INSET:
            continue
        # Circles within and around the footprints settle most points without the exact distance.
        gaps = [(math.dist(point, centre) - _START_CLEARANCE) / half_size for centre, half_size in objects]
        if min(gaps) > math.sqrt(2) or (min(gaps) > 1 and scene.clearance(np.array(point)).min() > _START_CLEARANCE):
            return point[0], point[1], _uniform(rng, -math.pi, math.pi)
    raise OrsaError(f"Scene {scene.seed} leaves the agent no place to start, {_START_CLEARANCE} m from every object.")


def scatter(rng: np.random.Generator, areas: Sequence[Rectangle], spacing: float) -> list[tuple[float, float]]:
    """A random point in each area, with no two nearer than `spacing`."""
    for _ in range(_LAYOUT_TRIES):
        points: list[tuple[float, float]] = []
        for _ in range(_PLACEMENT_TRIES):
            point = _point_in(areas[len(points)], rng)
            if all(math.dist(point, other) > spacing for other in points):
                points.append(point)
                if len(points) == len(areas):
                    return points
    raise OrsaError(f"This room has no space for {len(areas)} objects that are {spacing} m apart: lower objects.")


def _point_in(area: Rectangle, rng: np.random.Generator, inset: float = 0.0) -> tuple[float, float]:
    west, south, east, north = area
    return _uniform(rng, west + inset, east - inset), _uniform(rng, south + inset, north - inset)


def _uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Several times faster than `rng.uniform`."""
    return low + (high - low) * rng.random()


def _spread_out(rng: np.random.Generator, count: int) -> list[tuple[float, float]]:
    while True:
        points: list[tuple[float, float]] = []
        for _ in range(_PLACEMENT_TRIES):
            radius, angle = _OBJECT_AREA_RADIUS * math.sqrt(rng.random()), math.tau * rng.random()
            point = radius * math.cos(angle), radius * math.sin(angle)
            if all(math.dist(point, other) > _OBJECT_SPACING for other in points):
                points.append(point)
                if len(points) == count:
                    return points
