"""A world's objects: what they look like, and where they start."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from orsa_gym.world.rotations import about, add, heading, scale
from orsa_gym.world.sampler import figures
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.sampler.figures import Figure
from orsa_gym.world.sampler.materials import any_color, finished, mean_color, shade_of, textured
from orsa_gym.world.sampler.places import Place
from orsa_gym.world.scene import BLACK, ORIGIN, UNTURNED, Material, Part, Quaternion, Shape, Vector

RADIUS = 0.3
_TRIES = 12


@dataclass(eq=False)
class Body:
    """A rigid body, as it is in the current frame."""

    parts: list[Part]
    position: Vector = ORIGIN
    orientation: Quaternion = UNTURNED
    present: bool = True


@dataclass(eq=False, kw_only=True)
class Thing(Body):
    """An object. Its position is the centre of its box.

    Attributes:
        half: Half the sides of that box.
        look: Twins, which nothing but their place tells apart, share it.
        yaw: Its first turn about z.
        busy: Whether it bears another object or has a motion of its own, so that nothing else may move it.
    """

    half: Vector
    look: int
    yaw: float = 0.0
    busy: bool = False
    radius: float = field(init=False)
    footprint: float = field(init=False)

    def __post_init__(self) -> None:
        self.radius = sum(self.half) / 3
        self.footprint = max(self.half[:2]) * 0.6 + math.hypot(*self.half[:2]) * 0.4

    def mean_color(self) -> Vector:
        """Of its materials, weighted by their parts' areas."""
        total, color = 0.0, BLACK
        for part in self.parts:
            x, y, z = part.size
            area = x * y + y * z + z * x
            total, color = total + area, add(color, mean_color(part.material), area)
        return scale(color, 1 / total)


class Cast:
    """One world's taste in objects."""

    def __init__(self, dice: Dice, backdrop: list[Vector]) -> None:
        self._dice, self._backdrop = dice, backdrop
        self._radius, self._spread = RADIUS * dice.log(0.7, 1.4), dice.pick((1.05, 1.4, 1.4, 1.8, 2.4))
        self._compound, self._vivid = dice.pick((0, 0.25, 0.5, 0.5, 0.9)), dice.pick((0.1, 0.5, 0.5, 0.75, 1))
        self._textured, self._glossy = dice.pick((0, 0, 0.25, 0.5, 0.9)), dice.pick((0, 0.4, 0.6, 1))
        self._twins, self._same_shape = dice.pick((0, 0, 0, 0, 0.3, 0.8)), dice.pick((0, 0, 0, 0.5, 1))
        self._same_color = dice.pick((0, 0, 0, 0.2, 0.6))
        self._shapes: list[int] = []
        self._colors: list[Vector] = []
        self._made: list[Thing] = []

    def _material(self, color: Vector, radius: float) -> Material:
        dice = self._dice
        material = finished(dice, color, self._glossy)
        if dice.chance(self._textured):
            return textured(dice, material, radius * dice.log(1.5, 10), dice.uniform(0.3, 1), 0.55)
        return material

    def _paints(self, radius: float) -> Iterator[Material]:
        dice, color = self._dice, any_color(self._dice, self._vivid)
        if self._colors and dice.chance(self._same_color):
            color = dice.pick(self._colors)
        elif dice.chance(0.06):
            color = shade_of(dice, dice.pick(self._backdrop), dice.uniform(0.1, 0.4))
        self._colors.append(color)
        used, patchy = [self._material(color, radius)], dice.pick((0, 0, 0.5, 0.9))
        yield used[0]
        while True:
            if not dice.chance(patchy):
                yield used[0]
            elif len(used) < 4 and dice.chance(0.7):
                used.append(self._material(any_color(dice, 0.5), radius))
                yield used[-1]
            else:
                yield dice.pick(used)

    def _figure(self, radius: float) -> Figure:
        again = self._shapes and self._dice.chance(self._same_shape)
        self._shapes.append(self._dice.pick(self._shapes) if again else self._dice.integer(0, 2**48))
        dice = Dice(self._dice.split, "figure", self._shapes[-1])
        make = dice.weighted(figures.COMPOUND if dice.chance(self._compound) else figures.SIMPLE)
        figure, posture = make(dice, self._paints(radius).__next__), self._dice.random()
        if posture < 0.14:
            return figures.tipped(figure, about(1, math.pi / 2) if posture < 0.09 else self._dice.rotation())
        return figure

    def thing(self) -> Thing:
        dice = self._dice
        if self._made and dice.chance(self._twins):
            twin = dice.pick(self._made)
            return Thing(twin.parts, half=twin.half, look=twin.look)
        radius = self._radius * dice.log(1 / self._spread, self._spread) * dice.weighted({1.0: 22, 0.45: 2, 2.0: 1})
        self._made.append(fitted(self._figure(radius), radius, len(self._made)))
        return self._made[-1]


def fitted(figure: Figure, radius: float, look: int) -> Thing:
    """The figure, centred, and scaled so that the half sides of its box average `radius`, or less if it is long."""
    centre, half = figures.bounds(figure)
    factor = radius / max(sum(half) / 3, max(half) / 2)
    parts = [
        Part(part.shape, scale(part.size, factor), scale(add(part.position, centre, -1), factor), *part[3:])
        for part in figure
    ]
    return Thing(parts, half=scale(half, factor), look=look)


def is_clear(thing: Thing, x: float, y: float, others: list[Thing], place: Place) -> bool:
    for other in others:
        apart = math.hypot(x - other.position[0], y - other.position[1])
        if apart < thing.footprint + other.footprint and other is not thing and other.present:
            return False
    return place.is_free(x, y, thing.footprint)


def free_spot(dice: Dice, thing: Thing, others: list[Thing], place: Place) -> tuple[float, float] | None:
    for _ in range(_TRIES):
        x, y = dice.within(place.area[0] * 0.85), dice.within(place.area[1] * 0.85)
        if is_clear(thing, x, y, others, place):
            return x, y
    return None


def _stack(dice: Dice, thing: Thing, things: list[Thing]) -> bool:
    flat = (Shape.BOX, Shape.CYLINDER)
    bases = [one for one in things if not one.busy and one.parts[0].shape in flat and one.radius > 0.6 * thing.radius]
    if not bases:
        return False
    base = dice.pick(bases)
    offset = (dice.near(0.15 * base.half[0]), dice.near(0.15 * base.half[1]), base.half[2] + thing.half[2])
    base.busy, thing.position, thing.yaw = True, add(base.position, offset), base.yaw + dice.near(0.3)
    return True


def _touch(dice: Dice, thing: Thing, things: list[Thing], place: Place, gap: float) -> bool:
    other, quarter = dice.pick(things), dice.integer(0, 3)
    reach = other.half[quarter % 2] + thing.half[quarter % 2] + gap
    x, y, _ = add(other.position, heading(other.yaw + quarter * math.pi / 2), reach)
    if not is_clear(thing, x, y, [one for one in things if one is not other], place):
        return False
    thing.position, thing.yaw = (x, y, thing.half[2]), other.yaw
    return True


def sample_things(dice: Dice, place: Place, most: int) -> list[Thing]:
    """Standing apart, in rows, touching, stacked, half sunk or in the air."""
    cast, things = Cast(dice, place.decor.colors), list[Thing]()
    stacked, touching = dice.pick((0, 0, 0, 0.15, 0.5)), dice.pick((0, 0, 0.2, 0.2, 0.7))
    floating, sunk = dice.pick((0,) * 8 + (0.25, 0.9)), dice.pick((0,) * 8 + (0.25, 0.9))
    gap, square = dice.pick((0, 0, RADIUS * dice.random())), dice.chance(0.25)
    count = 0 if dice.chance(0.015) else max(dice.integer(1, most), dice.integer(1, (most + 1) // 2))
    for _ in range(count):
        thing = cast.thing()
        leaning = things and (
            (dice.chance(stacked) and _stack(dice, thing, things))
            or (dice.chance(touching) and _touch(dice, thing, things, place, gap))
        )
        if not leaning:
            spot = free_spot(dice, thing, things, place)
            if not spot:
                continue
            rise = dice.uniform(1.2, 4) if dice.chance(floating) else dice.uniform(0, 0.7) if dice.chance(sunk) else 1
            level = thing.half[2] * rise if rise <= 1 else thing.half[2] + RADIUS * (rise - 1)
            thing.position, thing.yaw = (*spot, level), 0.0 if square else dice.angle()
        thing.orientation = about(2, thing.yaw)
        things.append(thing)
    return things
