"""What surrounds the objects: rooms, mazes, yards, table tops and studios. All of it has label 0."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from orsa_gym.world.rotations import about, add, compose, heading, z_along
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.sampler.figures import solid
from orsa_gym.world.sampler.materials import Decor
from orsa_gym.world.scene import Material, Part, Shape, Vector

_ENDLESS = 500.0
_COAT = 0.002  # the thickness of a layer of paint


class Block(NamedTuple):
    """The footprint of a wall or a pillar."""

    x: float
    y: float
    half_x: float
    half_y: float
    cos: float = 1.0
    sin: float = 0.0

    def local(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.x) * self.cos + (y - self.y) * self.sin, (y - self.y) * self.cos - (x - self.x) * self.sin

    def crosses(self, start: Vector, end: Vector) -> bool:
        (ax, ay), (bx, by) = self.local(*start[:2]), self.local(*end[:2])
        if abs(ax + bx) > 2 * self.half_x + abs(ax - bx) or abs(ay + by) > 2 * self.half_y + abs(ay - by):
            return False
        return abs(ax * by - ay * bx) <= self.half_x * abs(ay - by) + self.half_y * abs(ax - bx)


@dataclass
class Place:
    """A place as it is being built.

    Attributes:
        area: Half the sides of the rectangle, about the origin, in which objects stand.
        inside: Whether the camera is among the objects, and not looking in from outside.
        roaming: Half the sides of the rectangle in which a camera among them may be.
        marked: Whether its floor and walls bear many flat marks.
        steepest_hidden: The elevation under which walls would hide too much from a camera outside.
    """

    dice: Dice
    decor: Decor
    area: tuple[float, float]
    inside: bool
    roaming: tuple[float, float]
    marked: bool
    steepest_hidden: float = 0.0
    ceiling: float = math.inf
    wall_height: float = math.inf
    parts: list[Part] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    def is_free(self, x: float, y: float, margin: float) -> bool:
        for bx, by, half_x, half_y, cos, sin in self.blocks:
            dx, dy = x - bx, y - by
            if abs(dx * cos + dy * sin) < half_x + margin and abs(dy * cos - dx * sin) < half_y + margin:
                return False
        return abs(x) < self.roaming[0] - margin and abs(y) < self.roaming[1] - margin

    def in_sight(self, start: Vector, end: Vector) -> bool:
        return not any(block.crosses(start, end) for block in self.blocks)

    def add_block(self, size: Vector, x: float, y: float, material: Material, shadows: bool, yaw: float = 0.0) -> None:
        self.parts.append(Part(Shape.BOX, size, (x, y, size[2]), about(2, yaw), material, casts_shadow=shadows))
        self.blocks.append(Block(x, y, size[0], size[1], math.cos(yaw), math.sin(yaw)))


def _floor(place: Place, half_x: float, half_y: float, level: float = 0.0, shape: Shape = Shape.PLANE) -> None:
    dice, material = place.dice, place.decor.surface()
    if level == 0 and dice.chance(0.14):
        material = material._replace(reflectance=dice.uniform(0.06, 0.35))
    thick = 0.0 if shape == Shape.PLANE else dice.log(0.03, 0.5)
    yaw = dice.angle() if half_x == _ENDLESS and dice.chance(0.3) else 0.0
    size = (half_x, half_y, thick)
    place.parts.append(Part(shape, size, (0, 0, level - thick), about(2, yaw), material, casts_shadow=False))


def _upright(
    size: tuple[float, float], at: Vector, facing: float, material: Material, shape: Shape = Shape.PLANE
) -> Part:
    """A sheet that faces along an azimuth."""
    turn = compose(about(2, facing + math.pi / 2), about(0, math.pi / 2))
    return Part(shape, (*size, 0.0 if shape == Shape.PLANE else _COAT), at, turn, material, casts_shadow=False)


def _hang_on_wall(place: Place, foot: Vector, facing: float, half: float, high: float) -> None:
    """Pictures, doors, windows and signs."""
    dice = place.dice
    for layer in range(dice.integer(1, 4) + 2 * place.marked):
        width, tall = min(dice.log(0.2, 1.2), 0.8 * half), high * dice.uniform(0.08, 0.4)
        if place.marked and dice.chance(0.7):  # as large as an object
            tall = min(dice.log(0.12, 0.6), 0.4 * high)
            width = min(tall * dice.pick((1, dice.log(0.5, 2))), 0.8 * half)
        level = tall if dice.chance(0.3) else dice.uniform(tall, high - tall)
        at = add(
            add(foot, heading(facing), 4 * _COAT * (layer + 2)),
            heading(facing + math.pi / 2),
            dice.within(half - width),
        )
        shape = Shape.CYLINDER if place.inside and dice.chance(0.4) else Shape.PLANE
        place.parts.append(_upright((width, tall), add(at, (0, 0, level)), facing, place.decor.paint(), shape))


def _walls(place: Place, half_x: float, half_y: float, high: float, level: float = 0.0, sides: int = 4) -> None:
    """Seen only from within, so that a camera outside looks through the near ones."""
    dice, decor = place.dice, place.decor
    shared, own, pictures = decor.surface(), dice.pick((0, 0, 0.3, 1)), dice.pick((0, 0, 0.4, 0.9))
    band = (high * dice.log(0.02, 0.25), decor.surface(), dice.chance(0.3)) if dice.chance(0.3) else None
    for k in range(sides):
        outward = math.tau * k / sides
        distance, half = (half_y, half_x) if k % 2 else (half_x, half_y)
        half *= math.tan(math.pi / sides)
        foot, facing = add((0, 0, level), heading(outward), distance), outward + math.pi
        material = decor.surface() if dice.chance(own) else shared
        place.parts.append(_upright((half, high / 2), add(foot, (0, 0, high / 2)), facing, material))
        if sides != 4:
            place.blocks.append(Block(*add(foot, heading(outward))[:2], 1.0, 2 * half, *heading(outward)[:2]))
        if band:
            at = add(add(foot, heading(facing), 4 * _COAT), (0, 0, high / 2 if band[2] else band[0]))
            place.parts.append(_upright((half, band[0]), at, facing, band[1]))
        if dice.chance(pictures) or place.marked:
            _hang_on_wall(place, foot, facing, half, high)


def _rim(place: Place, half_x: float, half_y: float, high: float) -> None:
    """A low, thick border: a fence, a kerb, the sides of a tray."""
    dice, material = place.dice, place.decor.surface(0.5)
    thick, shadows, gaps = dice.log(0.02, 0.3), dice.chance(0.7), dice.pick((0, 0, 0.4))
    for sign in (-1, 1):
        if not dice.chance(gaps):
            place.add_block((thick, half_y + 2 * thick, high / 2), sign * (half_x + thick), 0, material, shadows)
        if not dice.chance(gaps):
            place.add_block((half_x, thick, high / 2), 0, sign * (half_y + thick), material, shadows)
    place.steepest_hidden = max(place.steepest_hidden, math.atan2(2 * high, min(half_x, half_y)))


def _ceiling(place: Place, half_x: float, half_y: float, high: float) -> None:
    material = place.decor.surface()._replace(emission=place.dice.uniform(0, 0.5))
    size = (half_x, half_y, 0.0)
    place.parts.append(Part(Shape.PLANE, size, (0, 0, high), z_along((0, 0, -1)), material, casts_shadow=False))
    place.ceiling = high


def _paint_floor(place: Place, half_x: float, half_y: float) -> None:
    """Lines, outlines, mats and patches, some the size and colour of objects."""
    dice, marks = place.dice, []
    material, width = place.decor.paint(), dice.log(0.012, 0.09)
    if dice.chance(0.45):
        for _ in range(dice.integer(1, 6)):
            x, y = dice.within(0.9 * half_x), dice.within(0.9 * half_y)
            size, at = ((half_x, width), (0.0, y)) if dice.chance(0.5) else ((width, half_y), (x, 0.0))
            marks.append((size, at, 0.0, material if dice.chance(0.7) else place.decor.paint(), True))
    if dice.chance(0.2):
        x, y = half_x * dice.uniform(0.3, 0.9), half_y * dice.uniform(0.3, 0.9)
        marks += [((x + width, width), (0.0, sign * y), 0.0, material, True) for sign in (-1, 1)]
        marks += [((width, y), (sign * x, 0.0), 0.0, material, True) for sign in (-1, 1)]
    if not marks or place.marked or dice.chance(0.6):
        for _ in range(dice.integer(1, dice.pick((4, 4, 12))) + 5 * place.marked):
            half = min(dice.log(0.2, dice.pick((0.6, 1.6))), 0.5 * min(half_x, half_y))
            size = (half, half * dice.pick((1, 1, dice.log(0.08, 1))))
            at = (dice.within(half_x - 1.4 * half), dice.within(half_y - 1.4 * half))
            material = material if dice.chance(0.3) else place.decor.paint()
            marks.append((size, at, dice.angle() * dice.chance(0.5), material, dice.chance(0.6)))
    for layer, (size, at, yaw, paint, square) in enumerate(marks):
        shape, level = Shape.PLANE if square else Shape.CYLINDER, _COAT * (1 + layer / 4)
        place.parts.append(Part(shape, (*size, _COAT / 8), (*at, level), about(2, yaw), paint, casts_shadow=False))


def _skyline(place: Place, nearest: float, level: float) -> None:
    """Far buildings and hills."""
    dice, material = place.dice, place.decor.surface(3)
    for _ in range(dice.integer(3, 10)):
        half = nearest * dice.log(0.4, 1.5)
        size = (half, half * dice.log(0.5, 1), half * dice.log(0.25, 1.5))
        at = add((0, 0, level), heading(dice.angle()), nearest * dice.uniform(1.5, 4) + 1.5 * half)
        material = material if dice.chance(0.6) else place.decor.surface(3)
        place.parts.append(solid(dice, size, material, at, about(2, dice.angle()))._replace(casts_shadow=False))


def room(place: Place) -> None:
    dice, sides = place.dice, place.dice.pick((4, 4, 4, 4, 4, 4, 6, 8, 12))
    spare = dice.log(1.05, 1.6)
    half_x, half_y = (spare * half for half in (place.area if sides == 4 else [max(place.area)] * 2))
    high, place.roaming = dice.log(1.2, 6), (half_x, half_y)
    wider = 1 / math.cos(math.pi / sides) if sides != 4 else 1
    _floor(place, half_x * wider, half_y * wider)
    _walls(place, half_x, half_y, high, sides=sides)
    place.wall_height = high
    if place.inside and high > 1.8 and dice.chance(0.5):
        _ceiling(place, half_x * wider, half_y * wider, high)
    if place.inside and min(half_x, half_y) > 2 and dice.chance(0.45):
        material, shadows = place.parts[1].material if dice.chance(0.6) else place.decor.surface(), dice.chance(0.4)
        for _ in range(dice.integer(1, 3)):
            thick, share, side = dice.log(0.04, 0.7), dice.uniform(0.2, 0.5), dice.sign()
            if high > 2.5 and dice.chance(0.25):
                place.add_block(
                    (0.3, 0.3, high / 2), dice.within(0.7 * half_x), dice.within(0.7 * half_y), material, shadows
                )
            elif dice.chance(0.5):
                size = (share * half_x, thick, high / 2)
                place.add_block(size, side * (1 - share) * half_x, dice.within(0.7 * half_y), material, shadows)
            else:
                size = (thick, share * half_y, high / 2)
                place.add_block(size, dice.within(0.7 * half_x), side * (1 - share) * half_y, material, shadows)
    if place.marked or dice.chance(0.25):
        _paint_floor(place, half_x, half_y)


def maze(place: Place) -> None:
    dice, decor = place.dice, place.decor
    cell = dice.log(1.2, 2.6)
    reach = max(2, min(4, round(1.3 * max(place.area) / cell)))
    half, high = (reach + 0.5) * cell, dice.log(0.7, 3.5) if place.inside else dice.log(0.2, 0.9)
    place.roaming = (half, half)
    place.area = (half, half) if not place.inside else (min(half, 1.2 * place.area[0]), min(half, 1.2 * place.area[1]))
    _floor(place, *((_ENDLESS, _ENDLESS) if dice.chance(0.5) else (half, half)))
    painted = dice.pick((0, 0, 0.3, 0.7, 1))
    looks = [
        decor.paint() if dice.chance(painted) else decor.surface(0.6) for _ in range(dice.pick((1, 1, 2, 4, 6, 9)))
    ]
    thick, shadows = cell / 2 if dice.chance(0.55) else dice.log(0.04, 0.25), dice.chance(0.35)
    for sign in (-1, 1):
        place.add_block((thick, half + 2 * thick, high / 2), sign * (half + thick), 0, dice.pick(looks), shadows)
        place.add_block((half, thick, high / 2), 0, sign * (half + thick), dice.pick(looks), shadows)
    for k in range(round((2 * reach + 1) ** 2 * dice.uniform(0.1, 0.2))):
        x, y, cells = dice.integer(-reach, reach), dice.integer(-reach, reach), dice.integer(thick < cell / 2, 2)
        along_x, side = dice.chance(0.5), thick * (1 - 0.002 * k)  # faces that coincide would flicker
        long, top = cells * cell / 2 + side, high / 2 * (1 - 0.001 * k)
        middle = (
            ((x - math.copysign(cells / 2, x)) * cell, y * cell)
            if along_x
            else (x * cell, (y - math.copysign(cells / 2, y)) * cell)
        )
        size = (long, side, top) if along_x else (side, long, top)
        if abs(middle[0]) > size[0] + 0.4 * cell or abs(middle[1]) > size[1] + 0.4 * cell:
            place.add_block(size, *middle, dice.pick(looks), shadows)
    for _ in range(dice.integer(2, 8) * dice.chance(0.35)):
        size, at = (
            (cell * dice.integer(1, 3) / 2, cell * dice.integer(1, 3) / 2, 0.0),
            dice.integer(1 - reach, reach - 1),
        )
        centre = (at * cell, dice.integer(1 - reach, reach - 1) * cell, _COAT * (1 + len(place.parts) / 16))
        place.parts.append(Part(Shape.PLANE, size, centre, material=decor.surface(0.6), casts_shadow=False))
    if place.marked:
        _paint_floor(place, half, half)
    if place.inside and high > 1.8 and dice.chance(0.3):
        _ceiling(place, half, half, 0.9 * high)
    place.steepest_hidden, place.wall_height = 0.85, high


def yard(place: Place) -> None:
    dice, spare = place.dice, place.dice.log(1.1, 2.5)
    half_x, half_y = place.roaming = (spare * place.area[0], spare * place.area[1])
    if dice.chance(0.65):
        _floor(place, _ENDLESS, _ENDLESS)
    else:
        _floor(place, half_x, half_y, shape=dice.pick((Shape.PLANE, Shape.BOX)))
        if dice.chance(0.5):
            _floor(place, _ENDLESS, _ENDLESS, -dice.log(0.02, 1))
    if dice.chance(0.45):
        _rim(place, half_x, half_y, dice.log(0.1, 1.2))
    if dice.chance(0.25):
        _skyline(place, 4 * max(half_x, half_y), 0)
    if place.marked or dice.chance(0.3):
        _paint_floor(place, half_x, half_y)


def table(place: Place) -> None:
    dice, decor, is_round = place.dice, place.decor, place.dice.chance(0.15)
    half_x, half_y = place.roaming = (place.area[0] * dice.log(1, 1.7), place.area[1] * dice.log(1, 1.7))
    drop = max(half_x, half_y) * dice.uniform(0.3, 1.6)
    if is_round:
        radius = math.hypot(half_x, half_y)
        _floor(place, radius, radius, shape=Shape.CYLINDER)
    else:
        _floor(place, half_x, half_y, shape=Shape.BOX)
    top = place.parts[0] = place.parts[0]._replace(casts_shadow=True)
    drop = max(drop, 1.1 * top.size[2])  # a small table with a thick top still needs legs
    material, tall = (
        top.material._replace(reflectance=0.0) if dice.chance(0.6) else decor.surface(),
        drop / 2 - top.size[2] / 2,
    )
    if dice.chance(0.4):
        size = (
            (0.999 * top.size[0], 0.999 * top.size[1], tall) if dice.chance(0.6) else (0.3 * half_x, 0.3 * half_y, tall)
        )
        place.parts.append(Part(top.shape, size, (0, 0, tall - drop), material=material))
    else:
        leg = dice.log(0.03, 0.1) * min(half_x, half_y)
        feet = [(0.88 * x * half_x, 0.88 * y * half_y, tall - drop) for x in (-1, 1) for y in (-1, 1)]
        place.parts += [Part(Shape.BOX, (leg, leg, tall), foot, material=material) for foot in feet]
    far = max(half_x, half_y) * dice.log(1.5, 5)
    if dice.chance(0.9):
        _floor(place, *((_ENDLESS, _ENDLESS) if dice.chance(0.6) else (far, far)), -drop)
    if dice.chance(0.45):
        _walls(place, far, far, drop + far * dice.log(0.3, 1.5), -drop)
    if not is_round and dice.chance(0.25):
        _rim(place, half_x * 0.95, half_y * 0.95, dice.log(0.08, 0.7))
    if place.marked or dice.chance(0.2):
        _paint_floor(place, half_x, half_y)


def studio(place: Place) -> None:
    """A bare, endless floor."""
    place.roaming = (2 * place.area[0], 2 * place.area[1])
    _floor(place, _ENDLESS, _ENDLESS)
    if place.dice.chance(0.6):
        place.parts[0] = place.parts[0]._replace(material=place.parts[0].material._replace(texture=None))


PLACES = {"room": room, "maze": maze, "yard": yard, "table": table, "studio": studio}


def sample_place(dice: Dice, kind: str, inside: bool) -> Place:
    half, shape = dice.log(1.7, 5) if inside else dice.log(0.95, 3.8), dice.log(0.75, 1.33)
    area = (half * shape, half / shape)
    place = Place(dice, Decor(dice), area, inside, area, dice.chance(0.35 if inside else 0.2))
    PLACES[kind](place)
    return place
