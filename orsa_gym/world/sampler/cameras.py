"""How cameras move. Each is a generator of a position and an orientation, one a frame, for ever."""

import math
from collections.abc import Iterator
from itertools import repeat

from orsa_gym.world.rotations import about, add, compose, facing, heading, mix, rotate, scale
from orsa_gym.world.sampler.motions import Stage
from orsa_gym.world.sampler.robots import Arm
from orsa_gym.world.sampler.things import RADIUS, Thing
from orsa_gym.world.scene import ORIGIN, Quaternion, Vector

Pose = tuple[Vector, Quaternion]
Path = Iterator[Pose]

_GIRTH = 0.22  # of whoever carries a first-person camera
_TRIES = 25


def _bearing(start: Vector, end: Vector) -> float:
    return math.atan2(end[1] - start[1], end[0] - start[0])


def _target(stage: Stage) -> Vector:
    return stage.dice.pick(stage.things).position if stage.things else ORIGIN


class FirstPerson:
    """A camera among the objects. `half_view` is half its vertical field of view, in radians."""

    def __init__(self, stage: Stage, half_view: float) -> None:
        dice, self._stage = stage.dice, stage
        self._height = min(
            dice.log(0.3, 0.55) if dice.chance(0.12) else dice.log(0.55, 2.4), 0.85 * stage.place.ceiling
        )
        if dice.chance(0.8):
            self._height = min(self._height, dice.uniform(0.4, 0.8) * stage.place.wall_height)
        # Objects nearer than `_nearest` are under the picture, so a high camera with a narrow view must look down.
        least = max(0, math.atan2(self._height, 0.8 * max(stage.place.area)) - half_view)
        self._pitch = least + (0 if dice.chance(0.4) else dice.uniform(-0.08, 0.55))
        self._nearest = max(
            0.7 / math.tan(half_view), (self._height - RADIUS) / math.tan(min(self._pitch + half_view, 1.5))
        )
        self._aim = dice.pick((0.5, 0.5, 1.0))  # how far from the middle its target is, in half views
        self._reach = 5.5  # how much farther than that it may start
        if dice.chance(0.45):  # it comes so close that the picture's edge cuts objects off
            self._nearest, self._reach = self._nearest * dice.uniform(0.1, 0.7), dice.pick((1.2, 5.5))
        self._half_view, self._sway = half_view, dice.log(0.01, 0.12) * dice.chance(0.25)

    def _fits(self, eye: Vector) -> bool:
        return self._stage.place.is_free(eye[0], eye[1], _GIRTH) and all(
            math.dist(eye[:2], thing.position[:2]) > thing.footprint + _GIRTH for thing in self._stage.things
        )

    def _start(self) -> tuple[Vector, float]:
        """A free spot from which an object is in sight, and a heading that mostly has it in view."""
        stage, dice = self._stage, self._stage.dice
        for attempt in range(20 * _TRIES):
            target = _target(stage)
            x, y, _ = add(target, heading(dice.angle()), self._nearest + dice.log(0.3, self._reach))
            if attempt >= _TRIES:
                x, y = (dice.within(half) for half in stage.place.roaming)
            eye = (x, y, self._height)
            if self._fits(eye) and (attempt >= 2 * _TRIES or stage.place.in_sight(eye, target)):
                break
        if dice.chance(0.15):
            return self._astray(eye)
        return eye, _bearing(eye, target) + dice.near(self._aim * self._half_view)

    def _astray(self, eye: Vector) -> tuple[Vector, float]:
        """Walked on in any direction until it is close to whatever is in the way."""
        way, gap = self._stage.dice.angle(), self._stage.dice.log(0.1, 2)
        while self._fits(add(eye, heading(way), gap + _GIRTH)) and self._fits(ahead := add(eye, heading(way), _GIRTH)):
            eye = ahead
        return eye, way

    def _pose(self, eye: Vector, way: float) -> Pose:
        near, sway = self._stage.dice.near, self._sway
        return (eye[0], eye[1], eye[2] * (1 + near(sway))), facing(way, self._pitch + near(sway), near(sway / 2))

    def stand(self) -> Path:
        return repeat(self._pose(*self._start()))

    def scatter(self) -> Path:
        while True:
            yield self._pose(*self._start())

    def walk(self) -> Path:
        """It heads for one object after another, looks round, sidesteps and backs off, and may push what it meets."""
        stage, dice = self._stage, self._stage.dice
        (eye, way), stride, turn = self._start(), stage.pace * dice.log(0.8, 2), dice.log(0.1, 0.7)
        pushes, in_steps = dice.chance(0.3), dice.chance(0.5)
        yield self._pose(eye, way)
        while True:
            plan = dice.weighted({"approach": 5, "circle": 2, "look round": 2, "wander": 1.5, "back": 1, "rest": 0.3})
            side, target = dice.sign(), _target(stage)
            for _ in range(3):
                target = target if stage.place.in_sight(eye, target) else _target(stage)
            for _ in stage.wait(0.5):
                error = math.remainder(_bearing(eye, target) - way, math.tau)
                swing = {"look round": side * turn, "wander": dice.within(turn), "rest": 0}.get(plan, error)
                swing = max(-turn, min(turn, swing))
                if plan == "approach" and math.dist(eye[:2], target[:2]) < self._nearest and not pushes:
                    plan = dice.pick(("circle", "back"))
                course = {"approach": 0, "wander": 0, "circle": side * math.pi / 2, "back": math.pi}.get(plan)
                if in_steps and abs(swing) > turn / 2:
                    swing, course = math.copysign(turn, swing), None
                elif in_steps:
                    swing = 0
                way += swing
                if course is not None:
                    ahead = add(eye, heading(way + course), stride)
                    if pushes and stage.place.is_free(ahead[0], ahead[1], _GIRTH):
                        stage.shove((ahead[0], ahead[1], RADIUS), 2 * _GIRTH)
                    eye, plan = (ahead, plan) if self._fits(ahead) else (eye, "look round")
                yield self._pose(eye, way)


class Outside:
    """A camera that looks in at the objects."""

    def __init__(self, stage: Stage, half_view: float) -> None:
        dice, place, self._stage = stage.dice, stage.place, stage
        self._lowest = min(max(0.12, place.steepest_hidden), 1.2)
        self._elevation = (
            math.pi / 2 if dice.chance(0.08) else dice.uniform(self._lowest, dice.uniform(max(0.7, self._lowest), 1.7))
        )
        self.azimuth = dice.integer(0, 3) * math.pi / 2 if dice.chance(0.35) else dice.angle()
        half = math.sqrt(place.area[0] * place.area[1])
        self._distance = half * (dice.log(0.6, 1.5 if half > 2 else 2.8) / math.tan(half_view) + 0.35)
        middle = ORIGIN
        for thing in stage.things:
            middle = add(middle, thing.position, 1 / len(stage.things))
        self._aim = add(
            scale(middle, dice.random()), (dice.near(0.12 * half), dice.near(0.12 * half), dice.uniform(0.05, 0.4))
        )
        self._roll = dice.near(0.25) * dice.chance(0.1)

    def _pose(self, aim: Vector, azimuth: float, elevation: float, distance: float) -> Pose:
        elevation = max(self._lowest, min(elevation, math.pi / 2))
        eye = add(aim, heading(azimuth, elevation), distance)
        while any(math.dist(eye, thing.position) < 1.2 * math.hypot(*thing.half) for thing in self._stage.things):
            eye = add(eye, heading(azimuth, elevation), RADIUS)
        return eye, facing(azimuth + math.pi, elevation, self._roll)

    def stand(self) -> Path:
        return repeat(self._pose(self._aim, self.azimuth, self._elevation, self._distance))

    def scatter(self) -> Path:
        dice, spread = self._stage.dice, self._stage.dice.pick((0, 0.1, 0.25))
        while True:
            distance = self._distance * math.exp(dice.near(0.6 * spread))
            yield self._pose(self._aim, dice.angle(), self._elevation + dice.near(spread), distance)

    def orbit(self) -> Path:
        dice, azimuth, phase = self._stage.dice, self.azimuth, 0.0
        step, jitter, rate = dice.sign() * dice.log(0.03, 0.7), dice.pick((0, 0, 1)), dice.log(0.1, 0.6)
        rise, zoom = dice.within(0.35) * dice.chance(0.4), dice.within(0.35) * dice.chance(0.3)
        while True:
            wave = math.sin(phase)
            yield self._pose(self._aim, azimuth, self._elevation + rise * wave, self._distance * (1 + zoom * wave))
            azimuth, phase = azimuth + step * (1 + dice.near(jitter)), phase + rate

    def pan(self) -> Path:
        """It slides over the objects without turning."""
        stage, aim, distance = self._stage, self._aim, self._distance * self._stage.dice.uniform(0.6, 1)
        while True:
            start, end = aim, add(_target(stage), (stage.dice.near(0.5), stage.dice.near(0.5), 0.05))
            for aim in stage.path(start, end):
                yield self._pose(aim, self.azimuth, self._elevation, distance)

    def follow(self, thing: Thing) -> Path:
        dice, azimuth, last = self._stage.dice, self.azimuth, thing.position
        distance, turns = max(self._distance * dice.uniform(0.5, 0.9), 5 * thing.radius), dice.pick((0, 0.3))
        while True:
            if thing.position != last:
                azimuth += turns * math.remainder(_bearing(thing.position, last) - azimuth, math.tau)
            yield self._pose(add(mix(last, thing.position, 0.7), (0, 0, 0.05)), azimuth, self._elevation, distance)
            last = thing.position


def on_wrist(stage: Stage, arm: Arm) -> Path:
    dice = stage.dice
    offset = (0.0, arm.thickness * dice.uniform(1.1, 2.2), -arm.hand_length * dice.uniform(0.3, 0.6))
    tilt = about(0, -dice.uniform(0, 0.35))
    while True:
        hand = arm.hand
        yield add(hand.position, rotate(hand.orientation, offset)), compose(hand.orientation, tilt)
