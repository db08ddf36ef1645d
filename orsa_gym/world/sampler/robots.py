"""Robot arms that wander, push and carry."""

import math

from orsa_gym.world.rotations import about, add, facing, heading, mix, rotate, z_along
from orsa_gym.world.sampler.figures import solid
from orsa_gym.world.sampler.materials import any_color, finished
from orsa_gym.world.sampler.motions import Motion, Stage
from orsa_gym.world.sampler.things import RADIUS, Body, Thing, free_spot
from orsa_gym.world.scene import Material, Part, Shape, Vector

_ACROSS = about(0, math.pi / 2)


class Arm:
    """A base, two links and a hand, or a hand that hangs from above. The hand points along its -z, like a camera.

    Attributes:
        thickness: The radius of its wrist.
        hand_length: From the wrist to between the fingertips.
    """

    def __init__(self, stage: Stage, azimuth: float, hover: float) -> None:
        dice, reach = stage.dice, max(stage.place.area)
        self._stage, self._hover = stage, hover
        self._colors = [finished(dice, any_color(dice, vivid), 0.6) for vivid in (0.2, 0.6, 0.25)]
        self._patchy, self._hangs = dice.pick((0, 0.25, 0.6)), dice.chance(0.15)
        self.thickness = RADIUS * dice.log(0.45, 1.7) * max(1, reach / 2) ** 0.5
        self.hand_length = self.thickness * dice.uniform(3, 6)
        self._shoulder = add((0, 0, reach * dice.uniform(0.3, 1.1)), heading(azimuth), reach * dice.uniform(1.05, 1.6))
        self._link = math.hypot(*self._shoulder) * dice.uniform(0.75, 1) + 0.2 * reach
        self._yaw, self._pitch = azimuth + math.pi + dice.near(0.5), min(dice.uniform(0.7, 2.8), math.pi / 2)
        self._tip: Vector = (dice.within(0.6 * reach), dice.within(0.6 * reach), hover * dice.uniform(0.5, 1.5))
        self._opening = self._widest = self.thickness * dice.uniform(0.6, 1.3)
        self.hand, self._fingers = Body(self._palm()), self._make_fingers()
        self._upper, self._fore = Body(self._limb(dice.uniform(1.1, 1.6))), Body(self._limb(dice.uniform(0.9, 1.2)))
        self.bodies = [self.hand, *self._fingers, self._fore]
        self.bodies += [] if self._hangs else [self._upper, Body(self._base())]
        self._pose()

    def _paint(self) -> Material:
        dice = self._stage.dice
        return dice.pick(self._colors[1:]) if dice.chance(self._patchy) else self._colors[0]

    def _joint(self, radius: float, at: Vector) -> Part:
        shape = self._stage.dice.pick((Shape.ELLIPSOID, Shape.CYLINDER, Shape.CYLINDER))
        return Part(shape, (radius, radius, radius * 1.1), at, _ACROSS, self._paint())

    def _limb(self, scale: float) -> list[Part]:
        dice, radius, sections = self._stage.dice, self.thickness * scale, self._stage.dice.integer(1, 3)
        shape, half = dice.pick((Shape.CYLINDER, Shape.CYLINDER, Shape.CAPSULE, Shape.BOX)), self._link / sections / 2
        parts = [self._joint(radius * dice.uniform(1.05, 1.45), (0, 0, 0))]
        for k in range(sections):
            width = radius * dice.uniform(0.7, 1.1)
            size = (width, width, half + width * (shape == Shape.CAPSULE))
            at, taper = (
                (0, dice.near(0.2 * radius), (2 * k + 1) * half),
                dice.uniform(0, 0.3) * (shape == Shape.CYLINDER),
            )
            parts.append(Part(shape, size, at, material=self._paint(), taper=taper))
        return parts

    def _base(self) -> list[Part]:
        dice, (x, y, z) = self._stage.dice, self._shoulder
        radius, bottom = self.thickness * dice.uniform(1.3, 2.8), -max(self._stage.place.area)
        shape, level = dice.pick((Shape.CYLINDER, Shape.BOX)), z * dice.uniform(-0.3, 0.4)
        column = Part(shape, (radius, radius, (z - bottom) / 2), (x, y, (z + bottom) / 2), material=self._paint())
        size = (radius * dice.uniform(1.2, 2), radius * dice.uniform(1.2, 2), (level - bottom) / 2)
        parts = [column, Part(shape, size, (x, y, (level + bottom) / 2), material=self._paint())]
        if dice.chance(0.3):
            parts.append(solid(dice, (1.3 * radius, 1.6 * radius, radius), self._paint(), (x, y, z + 1.5 * radius)))
        return parts

    def _palm(self) -> list[Part]:
        dice, radius, length = self._stage.dice, self.thickness, self.hand_length
        size = (radius * dice.uniform(0.9, 1.7), radius * dice.uniform(0.5, 0.9), 0.12 * length)
        return [
            self._joint(radius, (0, 0, 0)),
            Part(
                Shape.CYLINDER,
                (0.75 * radius, 0.75 * radius, 0.2 * length),
                (0, 0, -0.2 * length),
                material=self._paint(),
            ),
            Part(
                dice.pick((Shape.BOX, Shape.BOX, Shape.CYLINDER)), size, (0, 0, -0.5 * length), material=self._paint()
            ),
        ]

    def _make_fingers(self) -> list[Body]:
        dice, material = self._stage.dice, self._stage.dice.pick(self._colors)
        width, shape = self.thickness * dice.uniform(0.12, 0.35), dice.pick((Shape.BOX, Shape.BOX, Shape.CAPSULE))
        size = (width, width * (dice.uniform(1, 2) if shape == Shape.BOX else 1), 0.25 * self.hand_length)
        finger = Part(shape, size, (0, 0, -0.8 * self.hand_length), material=material)
        return [Body([finger]) for _ in range(dice.pick((1, 2, 2, 2, 2, 3, 4)))]

    def _pose(self) -> None:
        turn = self.hand.orientation = facing(self._yaw, self._pitch)
        wrist = self.hand.position = add(self._tip, rotate(turn, (0, 0, self.hand_length)))
        for k, finger in enumerate(self._fingers):
            out = rotate(turn, heading(math.tau * k / len(self._fingers)))
            finger.position, finger.orientation = add(wrist, out, self._opening * (len(self._fingers) > 1)), turn
        x, y, z = add(wrist, self._shoulder, -1)
        bend = math.acos(min(math.hypot(x, y, z) / (2 * self._link), 1))
        elbow = add(wrist, heading(math.atan2(y, x), math.atan2(z, math.hypot(x, y)) - bend), -self._link)
        elbow = add(wrist, (0, 0, self._link)) if self._hangs else elbow
        self._fore.position, self._fore.orientation = elbow, z_along(add(wrist, elbow, -1))
        upper = self._upper.orientation = z_along(add(elbow, self._shoulder, -1))
        self._upper.position = add(elbow, rotate(upper, (0, 0, -self._link)))

    def _go(self, *stops: Vector, load: Thing | None = None) -> Motion:
        for stop in stops:
            turn = self._stage.dice.near(0.08)
            for tip in self._stage.path(self._tip, stop):
                self._tip, self._yaw = tip, self._yaw + turn
                self._pose()
                if load:
                    load.position = self._tip
                else:
                    self._stage.shove(self._tip, 0.6 * self.thickness)
                yield

    def _carry(self, thing: Thing) -> Motion:
        stage, lift = self._stage, (0, 0, self._hover)
        yield from self._go(add(thing.position, lift), thing.position)
        spot = free_spot(stage.dice, thing, stage.things, stage.place) or thing.position[:2]
        end, self._opening = (*spot, thing.half[2]), min(thing.half[0], 1.5 * self._widest)
        yield from self._go(add(mix(thing.position, end, 0.3), lift), end, load=thing)
        self._opening = self._widest
        yield from self._go(add(end, lift))

    def _push(self, thing: Thing) -> Motion:
        dice = self._stage.dice
        way = heading(math.atan2(-thing.position[1], -thing.position[0]) + dice.near(1))
        start = add(thing.position, way, -thing.footprint - self.thickness)
        yield from self._go(start)
        for _ in range(self._stage.duration(0.7)):
            yield from self._go(add(self._tip, way, min(self._stage.pace, 0.7 * thing.footprint)))

    def work(self) -> Motion:
        stage, dice = self._stage, self._stage.dice
        while True:
            task, idle = dice.random(), [thing for thing in stage.things if not thing.busy]
            if task < 0.35 and (thing := stage.claim()):
                yield from self._carry(thing)
                thing.busy = False
            elif task < 0.65 and idle:
                yield from self._push(dice.pick(idle))
            else:
                x, y = (dice.within(0.8 * half) for half in stage.place.area)
                yield from self._go((x, y, self._hover * dice.uniform(0.4, 1.8)))
