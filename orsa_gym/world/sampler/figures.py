"""The shapes of objects, upright and at any scale. `paint` gives each piece its material, the main one first."""

import math
from collections.abc import Callable
from functools import cache

from orsa_gym.world.rotations import about, add, axes_of, compose, heading, mix, rotate, scale, z_along
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.scene import ORIGIN, UNTURNED, Material, Part, Quaternion, Shape, Vector, convex_hull

Paint = Callable[[], Material]
Figure = list[Part]

_HULLS = 256  # in a split
_BOX, _BALL, _CYLINDER, _CAPSULE = Shape.BOX, Shape.ELLIPSOID, Shape.CYLINDER, Shape.CAPSULE
_ON_SIDE = about(0, math.pi / 2)


@cache
def _stock_hull(split: str, number: int) -> Part:
    """A prism, pyramid, frustum, gem, wedge, bevelled box or rock."""
    dice = Dice(split, "hull", number)
    kind, sides = dice.random(), dice.pick((3, 4, 4, 5, 6, 6, 8))
    ring = [heading(math.tau * (k + 0.5) / sides) for k in range(sides)]
    if kind < 0.55:
        widths = dice.pick(((1, 1), (1, 1), (1, 0), (1, dice.uniform(0.3, 0.8)), (0, 1, 0), (0.6, 1, 0.6), (1, 1, 0)))
        return convex_hull([(x * width, y * width, z) for z, width in enumerate(widths) for x, y, _ in ring])
    corners = [(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
    if kind < 0.65:
        ridge = dice.pick((0, 1))
        return convex_hull([(x if z < 0 else ridge, y, z) for x, y, z in corners])
    if kind < 0.75:
        flat = dice.uniform(0.6, 0.85)
        shrinks = ((1, flat, flat), (flat, 1, flat), (flat, flat, 1))
        return convex_hull([(x * a, y * b, z * c) for x, y, z in corners for a, b, c in shrinks])
    return convex_hull([rotate(dice.rotation(), (dice.uniform(0.8, 1), 0, 0)) for _ in range(dice.integer(7, 14))])


def solid(dice: Dice, size: Vector, material: Material, at: Vector = ORIGIN, turn: Quaternion = UNTURNED) -> Part:
    """Any convex shape that fills a box."""
    shape = dice.weighted({_BOX: 3.2, _BALL: 2.8, _CYLINDER: 2.2, _CAPSULE: 0.7, Shape.HULL: 1.4})
    if shape == Shape.HULL:
        return Part(shape, size, at, turn, material, faces=_stock_hull(dice.split, dice.integer(0, _HULLS - 1)).faces)
    if shape == _CAPSULE:
        radius = min(*size[:2], 0.65 * size[2])
        return Part(shape, (radius, radius, size[2]), at, turn, material)
    taper = min(dice.uniform(0.15, 1.4), 1) if shape == _CYLINDER and dice.chance(0.3) else 0.0
    return Part(shape, size, at, turn, material, taper=taper)


def rod(shape: Shape, start: Vector, end: Vector, radius: float, material: Material) -> Part:
    half = math.dist(start, end) / 2 + (radius if shape == _CAPSULE else 0)
    return Part(shape, (radius, radius, half), mix(start, end, 0.5), z_along(add(end, start, -1)), material)


def regular(dice: Dice, paint: Paint) -> Figure:
    """As wide as it is tall: a cube, a ball, a can."""
    return [solid(dice, (1, 1, 1), paint())]


def stretched(dice: Dice, paint: Paint) -> Figure:
    width = dice.log(0.4, 1.3)
    return [solid(dice, (width, width if dice.chance(0.5) else dice.log(0.4, 1.3), dice.log(0.35, 1.5)), paint())]


def _thin(dice: Dice, paint: Paint) -> Figure:
    """A stick, a pole, a puck or a board."""
    thin = dice.log(0.07, 0.3)
    size = dice.pick(((thin, thin, 1), (1, 1, thin), (thin, dice.uniform(0.5, 1), 1)))
    return [solid(dice, size, paint(), turn=_ON_SIDE if size[1] == thin and dice.chance(0.5) else UNTURNED)]


def _banded(dice: Dice, paint: Paint) -> Figure:
    """A solid with belts, a lid or a label."""
    width, shape = dice.log(0.5, 1.2), dice.pick((_BOX, _CYLINDER, _CYLINDER, _BALL))
    figure = [Part(shape, (width, width, 1), material=paint())]
    for k in range(dice.integer(1, 3)):
        level, swell = 0 if shape == _BALL else dice.within(0.8), width * (1.02 + 0.01 * k)
        size = (swell, swell, dice.uniform(0.4, 0.85) if shape == _BALL else dice.uniform(0.1, 0.4))
        figure.append(Part(shape, size, (0, 0, level), material=paint()))
    return figure


def _faced(dice: Dice, paint: Paint) -> Figure:
    """A block with a panel on each face."""
    figure, share = [Part(_BOX, (1, 1, 1), material=paint())], min(dice.uniform(0.4, 1.2), 1)
    for way in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)):
        figure.append(Part(Shape.PLANE, (share, share, 0), scale(way, 1.01), z_along(way), paint(), casts_shadow=False))
    return figure


def _clump(dice: Dice, paint: Paint) -> Figure:
    figure = [solid(dice, (dice.log(0.5, 1.2), dice.log(0.5, 1.2), dice.log(0.5, 1.2)), paint())]
    for _ in range(dice.integer(1, 4)):
        parent, slim = dice.pick(figure), dice.pick((0.35, 1))
        offset = tuple(half * dice.within(0.85) for half in parent.size)
        size = (slim * dice.log(0.35, 1), slim * dice.log(0.35, 1), dice.log(0.4, 1.2))
        at = add(parent.position, rotate(parent.orientation, (offset[0], offset[1], offset[2])))
        figure.append(solid(dice, size, paint(), at, dice.rotation() if dice.chance(0.5) else UNTURNED))
    return figure


def _turned(dice: Dice, paint: Paint) -> Figure:
    """Round sections, one on another: a bottle, a pawn, a lamp, a tree, a traffic cone."""
    figure, top = [], 0.0
    for _ in range(dice.integer(2, 4)):
        radius, shape = dice.log(0.18, 1), dice.pick((_CYLINDER, _CYLINDER, _CYLINDER, _BALL, _BALL, _BOX))
        half = radius * dice.uniform(0.7, 1.2) if shape == _BALL else dice.log(0.1, 0.9)
        top -= 0.3 * half * (shape == _BALL)
        taper = dice.uniform(0.2, 0.9) * (shape == _CYLINDER and dice.chance(0.4))
        figure.append(Part(shape, (radius, radius, half), (0, 0, top + half), material=paint(), taper=taper))
        top += half * (1.75 if shape == _BALL else 2)
    return figure


def _furniture(dice: Dice, paint: Paint) -> Figure:
    """A stool, a table or a chair."""
    shape, depth, high, leg = (
        dice.pick((_BOX, _BOX, _CYLINDER)),
        dice.log(0.6, 1.4),
        dice.log(0.8, 2),
        dice.log(0.07, 0.2),
    )
    figure, legs = [Part(shape, (1, depth, dice.log(0.07, 0.3)), (0, 0, high), material=paint())], paint()
    spread = 0.85 if shape == _BOX else 0.6
    feet = [(x * spread, y * spread * depth) for x in (-1, 1) for y in (-1, 1)] if dice.chance(0.7) else [(0.0, 0.0)]
    figure += [Part(_BOX, (leg, leg, high / 2), (x, y, high / 2), material=legs) for x, y in feet]
    if len(feet) == 1:
        figure.append(Part(_CYLINDER, (0.7, 0.7, 0.08), material=legs))
    if dice.chance(0.5):
        back = dice.uniform(0.5, 1.1)
        figure.append(Part(_BOX, (0.12, depth * spread, back), (spread, 0, high + back), material=paint()))
    return figure


def _loop(dice: Dice, radius: float, thickness: float, material: Material, at: Vector, turn: Quaternion) -> Figure:
    sides = dice.pick((4, 6, 8))
    points = [add(at, rotate(turn, heading(math.tau * k / sides)), radius) for k in range(sides)]
    return [rod(_CAPSULE, points[k - 1], points[k], thickness, material) for k in range(sides)]


def _ring(dice: Dice, paint: Paint) -> Figure:
    """A ring, or with a shaft a key or a racket."""
    thickness, turn, material = dice.log(0.14, 0.45), dice.pick((UNTURNED, _ON_SIDE)), paint()
    figure = _loop(dice, 1, thickness, material, ORIGIN, turn)
    if dice.chance(0.45):
        end, bit = dice.uniform(2.2, 4.5), rotate(turn, (0, -dice.uniform(0.5, 1.1), 0))
        figure.append(rod(_BOX, (1, 0, 0), (end, 0, 0), thickness, paint()))
        for k in range(dice.integer(0, 2)):
            root = (end - 0.2 - 0.7 * k, 0, 0)
            figure.append(rod(_BOX, root, add(root, bit), thickness, material))
    return figure


def _vessel(dice: Dice, paint: Paint) -> Figure:
    """An open box, a cup or a bowl."""
    sides, high, flare = dice.pick((4, 4, 8)), dice.log(0.3, 1.3), dice.uniform(0, 0.6) * dice.chance(0.4)
    material, wall, middle = paint(), dice.log(0.05, 0.14), 1 + high * math.sin(flare)
    figure = [Part(_BOX if sides == 4 else _CYLINDER, (1, 1, wall), material=paint())]
    size = (wall, (middle + wall) * math.tan(math.pi / sides), high)
    for k in range(sides):
        at = add((0, 0, high * math.cos(flare)), heading(math.tau * k / sides), middle)
        figure.append(Part(_BOX, size, at, compose(about(2, math.tau * k / sides), about(1, flare)), material))
    if high > 0.7 and dice.chance(0.5):
        figure += _loop(dice, 0.55 * high, 0.12, paint(), (middle + 0.5 * high, 0, high), _ON_SIDE)
    return figure


def _tool(dice: Dice, paint: Paint) -> Figure:
    """A handle with a head at one end, or both."""
    size = (dice.log(0.12, 0.45), dice.log(0.2, 0.6), dice.log(0.12, 0.4))
    head = solid(dice, size, paint(), (1, 0, 0))
    handle = rod(dice.pick((_BOX, _CYLINDER, _CAPSULE)), (-1, 0, 0), (1, 0, 0), dice.log(0.06, 0.16), paint())
    return [head, handle, head._replace(position=(-1, 0, 0))] if dice.chance(0.3) else [head, handle]


def _blocks(dice: Dice, paint: Paint) -> Figure:
    """Bars at right angles: an L, a T, a cross, an arch, a stair."""
    figure, at, thick, axis = [], ORIGIN, dice.log(0.2, 0.5), dice.integer(0, 2)
    for k in range(dice.integer(2, 4)):
        way = scale((float(axis == 0), float(axis == 1), float(axis == 2)), dice.sign() * dice.uniform(1, 2))
        side = thick * (1 - 0.01 * k)  # faces that coincide would flicker
        size = (abs(way[0]) / 2 + side, abs(way[1]) / 2 + side, abs(way[2]) / 2 + side)
        figure.append(Part(_BOX, size, add(at, way, 0.5 if dice.chance(0.7) else 0), material=paint()))
        at, axis = add(figure[-1].position, way, dice.pick((0, 0.5, 0.5))), (axis + dice.integer(1, 2)) % 3
    return figure


def _vehicle(dice: Dice, paint: Paint) -> Figure:
    width, high, wheel = dice.uniform(0.45, 0.9), dice.uniform(0.15, 0.4), dice.uniform(0.2, 0.45)
    figure = [Part(dice.pick((_BOX, _BOX, _BALL, _CYLINDER)), (1, width, high), material=paint())]
    figure.append(solid(dice, (dice.uniform(0.2, 0.6), 0.8 * width, 0.3), paint(), (dice.within(0.4), 0, high + 0.15)))
    tyres = Material((0.06, 0.06, 0.06)) if dice.chance(0.5) else paint()
    hubs = [(x, y * width, -0.6 * high) for x in dice.pick(((-0.6, 0.6), (-0.6, 0.6), (-0.2,))) for y in (-1, 1)]
    return figure + [Part(_CYLINDER, (wheel, wheel, 0.12), hub, _ON_SIDE, tyres) for hub in hubs]


def _crawler(dice: Dice, paint: Paint) -> Figure:
    """A body on bent legs."""
    figure, legs, limbs = (
        [solid(dice, (dice.log(0.6, 1.3), 0.6, dice.log(0.35, 0.7)), paint())],
        dice.integer(3, 6),
        paint(),
    )
    thick, out, drop = dice.log(0.1, 0.25), dice.log(0.7, 1.6), dice.log(0.7, 1.5)
    for k in range(legs):
        way = heading(math.tau * (k + 0.5) / legs + dice.near(0.15))
        knee = add((0, 0, dice.within(0.3)), way, out)
        foot = add((0, 0, -drop), way, out * dice.uniform(0.9, 1.6))
        figure += [rod(_CAPSULE, ORIGIN, knee, thick, limbs), rod(_CAPSULE, knee, foot, thick, limbs)]
    return figure


def _animal(dice: Dice, paint: Paint) -> Figure:
    """A bird, a quadruped, or upright a doll."""
    upright, leg, thick = dice.chance(0.4), dice.log(0.3, 1.5), dice.log(0.12, 0.26)
    size = (0.4, 0.55, 0.85) if upright else (1.0, dice.uniform(0.4, 0.8), dice.uniform(0.4, 0.7))
    neck, head = (0.0, 0.0, 1.15) if upright else (0.85, 0.0, dice.uniform(0.4, 1)), dice.uniform(0.35, 0.55)
    figure = [Part(dice.pick((_BALL, _BALL, _BOX)), size, material=paint()), solid(dice, (head,) * 3, paint(), neck)]
    figure.append(solid(dice, (0.25, 0.18, 0.12), paint(), add(neck, (head, 0, -0.05))))
    limbs, hips = paint(), (0.0,) if upright else dice.pick(((), (0.0,), (-0.55, 0.55), (-0.55, 0.55)))
    for side in (-1, 1):
        for x in hips:
            foot = (x + dice.near(0.2), 0.33 * side, -size[2] - leg)
            figure.append(rod(_CAPSULE, (x, 0.27 * side, -0.5 * size[2]), foot, thick, limbs))
        if upright:
            hand = (dice.near(0.4), side * dice.uniform(0.7, 1.4), dice.uniform(-0.5, 1))
            figure.append(rod(_CAPSULE, (0, 0.45 * side, 0.55), hand, 0.8 * thick, limbs))
    return figure


def _chain(dice: Dice, paint: Paint) -> Figure:
    """A bent tube: a rope, a banana, a pipe."""
    figure, at, way, bend, thick = [], ORIGIN, 0.0, dice.within(0.9), dice.log(0.15, 0.55)
    for _ in range(dice.integer(2, 5)):
        end = add(at, heading(way))
        figure.append(rod(_CAPSULE, at, end, thick, paint()))
        at, way = end, way + bend + dice.near(0.3)
    return figure


Maker = Callable[[Dice, Paint], Figure]
SIMPLE: dict[Maker, float] = {regular: 6, stretched: 3.5, _thin: 0.8}
COMPOUND: dict[Maker, float] = {
    _banded: 2, _faced: 1, _clump: 2.5, _turned: 2.5, _furniture: 1.2, _ring: 1.3, _vessel: 1.2, _tool: 1.2,
    _blocks: 1.3, _vehicle: 0.9, _crawler: 0.6, _animal: 1.2, _chain: 0.7,
}  # fmt: skip


def tipped(figure: Figure, turn: Quaternion) -> Figure:
    return [
        part._replace(position=rotate(turn, part.position), orientation=compose(turn, part.orientation))
        for part in figure
    ]


def _half_extents(part: Part) -> Vector:
    """Of the box round a part along its body's axes. It is exact but for cones and hulls."""
    if part.orientation == UNTURNED:
        return part.size
    (a, b, c), shape = part.size, part.shape
    x, y, z = (
        math.hypot(a * u, b * v, c * w) if shape in (_BALL, Shape.HULL)
        else math.hypot(a * u, b * v) + abs(c * w) if shape == _CYLINDER
        else a + abs((c - a) * w) if shape == _CAPSULE
        else abs(a * u) + abs(b * v) + abs(c * w)
        for u, v, w in zip(*axes_of(part.orientation), strict=True)
    )  # fmt: skip
    return x, y, z


def bounds(figure: Figure) -> tuple[Vector, Vector]:
    """The centre and the half sides of the box round a figure."""
    halves = [_half_extents(part) for part in figure]
    corners = [add(part.position, half, sign) for part, half in zip(figure, halves, strict=True) for sign in (-1, 1)]
    x, y, z = zip(*corners, strict=True)
    low, high = (min(x), min(y), min(z)), (max(x), max(y), max(z))
    return mix(low, high, 0.5), scale(add(high, low, -1), 0.5)
