"""The geoms for what a task adds to the bare room: other bounds, inner walls, marks and the parts of objects."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.scene import INNER_WALL_HEIGHT, PALETTE, ROOM, ROOM_HALF_WIDTH, SHAPES, Rectangle, Scene, Solid

GEOM_TYPES = np.array([mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CYLINDER], int)
UNUSED_POSITION = (0.0, 0.0, -10.0)
SURFACES = 5  # the floor, then the outer walls, as the room's first geoms


class Capacity(NamedTuple):
    """What a model is compiled to hold. `parts` is for each object."""

    bounds: Rectangle = ROOM
    walls: int = 0
    marks: int = 0
    parts: int = 0


BARE = Capacity()


def furnish(spec: Any, capacity: Capacity) -> None:
    """Move the outer walls of the room's MjSpec, and add the geoms that stand in it."""
    (west, south, east, north), (x, y) = capacity.bounds, capacity.bounds.centre
    half_x, half_y = capacity.bounds.half_sizes
    spec.geom("floor").pos[:2], spec.geom("floor").size[:2] = (x, y), (half_x, half_y)
    for name, place in {"east": (east, y), "north": (x, north), "west": (west, y), "south": (x, south)}.items():
        spec.geom(name).pos[:2], spec.geom(name).size[0] = place, half_y if name in ("east", "west") else half_x
    spec.camera("above").pos[:2] = x, y
    spec.camera("above").fovy *= max(half_x, half_y) / ROOM_HALF_WIDTH
    for _ in range(capacity.walls):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.5] * 3, pos=UNUSED_POSITION)
    add_solids(spec.worldbody, capacity.marks)


def add_solids(body: Any, count: int) -> None:
    for _ in range(count):
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.5] * 3, pos=UNUSED_POSITION, contype=0, conaffinity=0, density=0
        )


class Furniture:
    """The inner walls' geoms follow the surfaces, and the marks' follow those. An object's parts follow its own."""

    def __init__(self, batch: Any, capacity: Capacity, first_object: int) -> None:
        self._field, self._capacity, self._first_object = batch.expand, capacity, first_object
        self._walls = slice(SURFACES, SURFACES + capacity.walls)
        self.scenery_end = self._walls.stop + capacity.marks

    def walls(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Live centres and half sizes (N, W, 3) of the inner walls. Unused ones lie below the floor."""
        return self._field("geom_pos")[:, self._walls], self._field("geom_size")[:, self._walls]

    def geoms(self, scene: Scene) -> list[int]:
        """Those of a scene's inner walls, and then of its `solids`."""
        first_mark, stride = self._walls.stop, 1 + self._capacity.parts
        geoms = [*range(SURFACES, SURFACES + len(scene.walls)), *range(first_mark, first_mark + len(scene.marks))]
        for index, parts in enumerate(scene.parts):
            first = self._first_object + index * stride + 1
            geoms += range(first, first + len(parts))
        return geoms

    def load(self, row: int, scene: Scene) -> None:
        """It follows the loading of the objects, and hides each one that has parts."""
        field, geoms, stride = self._field, self.geoms(scene), 1 + self._capacity.parts
        colors = field("geom_rgba")[row]
        spare = slice(SURFACES, self.scenery_end)
        colors[spare, 3], field("geom_pos")[row, spare] = 0, UNUSED_POSITION
        colors[[self._first_object + index * stride for index, parts in enumerate(scene.parts) if parts], 3] = 0
        if not geoms:
            return
        solids = [*map(_inner_wall, scene.walls), *scene.solids]
        shapes, sizes = np.array([SHAPES.index(one.shape) for one in solids]), np.array([one.size for one in solids])
        field("geom_type")[row, geoms], field("geom_rbound")[row, geoms] = GEOM_TYPES[shapes], np.hypot.reduce(sizes, 1)
        is_cylinder = shapes[:, None] == SHAPES.index("cylinder")
        field("geom_size")[row, geoms] = np.where(is_cylinder, sizes[:, [0, 2, 2]], sizes)
        field("geom_pos")[row, geoms] = [one.position for one in solids]
        albedos = PALETTE[[one.color for one in solids]]
        albedos[: len(scene.walls)] = scene.wall_brightness
        colors[geoms, :3], colors[geoms, 3] = albedos * scene.tint, 1


def _inner_wall(wall: Rectangle) -> Solid:
    return Solid("cube", (*wall.half_sizes, INNER_WALL_HEIGHT / 2), (*wall.centre, INNER_WALL_HEIGHT / 2), 0)
