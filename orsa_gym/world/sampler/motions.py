"""How objects move. A motion is a generator that changes its bodies once a frame, for ever."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

from orsa_gym.world.rotations import about, add, compose, heading, mix, rotate
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.sampler.places import Place
from orsa_gym.world.sampler.things import RADIUS, Thing, free_spot, is_clear
from orsa_gym.world.scene import UNTURNED, Quaternion, Shape, Vector

Motion = Iterator[None]

_LONGEST_WAIT = 30  # frames


@dataclass
class Stage:
    """What motions act on.

    Attributes:
        frames: The clip's length. Events come sooner in a short clip, so that it has some.
        pace: About how far anything moves in a frame.
        eye: Where the camera was last.
        gaze: Its orientation then.
    """

    dice: Dice
    place: Place
    things: list[Thing]
    frames: int
    pace: float
    eye: Vector = (0.0, 0.0, 1.0)
    gaze: Quaternion = UNTURNED

    def duration(self, share: float = 1.0) -> int:
        return self.dice.integer(1, max(1, round(share * min(self.frames - 1, _LONGEST_WAIT))))

    def wait(self, share: float = 1.0) -> Motion:
        return repeat(None, self.duration(share))

    def path(self, start: Vector, end: Vector) -> Iterator[Vector]:
        steps = max(1, min(round(math.dist(start, end) / self.pace), self.frames // 4))
        return (mix(start, end, (step + 1) / steps) for step in range(steps))

    def claim(self) -> Thing | None:
        """An object that nothing else moves."""
        idle = [thing for thing in self.things if not thing.busy]
        if not idle:
            return None
        thing = self.dice.pick(idle)
        thing.busy = True
        return thing

    def shove(self, centre: Vector, radius: float) -> bool:
        """Push idle objects out of a circle, and say whether it is now clear."""
        clear = True
        for thing in self.things:
            x, y, z = thing.position
            apart, needed = math.hypot(x - centre[0], y - centre[1]), radius + 0.9 * thing.footprint
            if 0 < apart < needed and thing.present and abs(z - centre[2]) < radius + thing.half[2]:
                x, y, _ = mix(centre, thing.position, needed / apart)
                if thing.busy or not is_clear(thing, x, y, [one for one in self.things if not one.busy], self.place):
                    clear = False
                else:
                    thing.position = (x, y, z)
                    thing.orientation = compose(about(2, self.dice.near((needed - apart) / needed)), thing.orientation)
        return clear


def roam(stage: Stage, thing: Thing) -> Motion:
    """It slides, drives or rolls, stops now and then, and pushes what it meets."""
    dice, way, bend = stage.dice, thing.yaw, stage.dice.near(0.2)
    speed, rests = stage.pace * dice.log(0.4, 1.5), dice.pick((0, 0.05, 0.3))
    rolls = thing.parts[0].shape == Shape.ELLIPSOID and max(thing.half) < 1.1 * min(thing.half)
    limit = [max(1.1 * half, abs(start)) for half, start in zip(stage.place.area, thing.position, strict=False)]
    while True:
        if dice.chance(rests):
            yield from stage.wait(0.5)
        before, turn = thing.position, bend + dice.near(0.1)
        x, y, _ = thing.position = add(before, heading(way), speed)
        within = abs(x) <= limit[0] and abs(y) <= limit[1] and stage.place.is_free(x, y, thing.footprint)
        if not (within and stage.shove(thing.position, 0.9 * thing.footprint)):
            thing.position, way = before, way + dice.uniform(2, 4.3)
        elif rolls:
            axis, half_turn = heading(way + math.pi / 2), speed / thing.radius / 2
            spin = (math.cos(half_turn), axis[0] * math.sin(half_turn), axis[1] * math.sin(half_turn), 0.0)
            thing.orientation = compose(spin, thing.orientation)
        else:
            thing.orientation = compose(about(2, turn), thing.orientation)
        way += turn
        yield


def _travel(stage: Stage, thing: Thing, *stops: Vector) -> Motion:
    for stop in stops:
        for position in stage.path(thing.position, stop):
            thing.position = position
            yield


def _spin(stage: Stage, thing: Thing) -> Motion:
    step, hop = about(2, stage.dice.near(0.4)), RADIUS * stage.dice.uniform(0.3, 3) * stage.dice.chance(0.5)
    rest, phase, rate = thing.position, 0.0, stage.dice.log(0.1, 0.8)
    while True:
        phase += rate
        thing.position, thing.orientation = (
            add(rest, (0, 0, hop * abs(math.sin(phase)))),
            compose(step, thing.orientation),
        )
        yield


def _fly(stage: Stage, thing: Thing) -> Motion:
    """It is lifted and set down elsewhere, by no visible hand."""
    while True:
        yield from stage.wait(0.4)
        if spot := free_spot(stage.dice, thing, stage.things, stage.place):
            end = (*spot, thing.half[2])
            over = add(mix(thing.position, end, 0.5), (0, 0, RADIUS * stage.dice.uniform(1, 4)))
            yield from _travel(stage, thing, over, end)


def _blink(stage: Stage, thing: Thing) -> Motion:
    """It vanishes or appears, and may come back elsewhere."""
    comes_back = stage.dice.chance(0.4)
    while True:
        yield from repeat(None, stage.duration() - 1)
        if not thing.present and (spot := free_spot(stage.dice, thing, stage.things, stage.place)):
            thing.position = (*spot, thing.half[2])
        thing.present = not thing.present
        yield from repeat(None, 1) if comes_back else repeat(None)


def _jump(stage: Stage, thing: Thing) -> Motion:
    while True:
        yield from repeat(None, stage.duration() - 1)
        if spot := free_spot(stage.dice, thing, stage.things, stage.place):
            thing.position = (*spot, thing.half[2])
        yield from repeat(None, _LONGEST_WAIT)


def _hide(stage: Stage, thing: Thing) -> Motion:
    """It goes behind a larger object or in front of a smaller one, stays a while, and goes back."""
    others, home = [one for one in stage.things if one is not thing], thing.position
    while True:
        yield from stage.wait(0.2)
        if others:
            other = max(others, key=lambda one: abs(math.log(one.radius / thing.radius)) * stage.dice.random())
            away = math.atan2(other.position[1] - stage.eye[1], other.position[0] - stage.eye[0])
            side = 1.02 if other.radius > thing.radius else -1.02
            x, y, _ = add(other.position, heading(away), side * (other.footprint + thing.footprint))
            if is_clear(thing, x, y, others, stage.place):
                yield from _travel(stage, thing, (x, y, thing.half[2]))
                yield from stage.wait()
                yield from _travel(stage, thing, home)


def _cover(stage: Stage, thing: Thing) -> Motion:
    """It comes down over a smaller object, like a cup, and is lifted off again."""
    home, room = thing.position, 0.8 * min(thing.half)
    smaller = [one for one in stage.things if max(one.half) < room and not one.busy]
    if len(thing.parts) > 1 or not smaller:
        yield from _hide(stage, thing)
    other = stage.dice.pick(smaller)
    other.busy = True
    while True:
        down = (*other.position[:2], max(thing.half[2], other.position[2]))
        over = add(down, (0, 0, 2.2 * other.half[2]))
        yield from _travel(stage, thing, over, down)
        yield from stage.wait()
        yield from _travel(stage, thing, over, home)
        yield from stage.wait()


def hold(stage: Stage, thing: Thing) -> Motion:
    """It is carried in front of the camera for a while, then put down."""
    dice = stage.dice
    ahead = thing.radius * dice.uniform(3, 6)
    offset = (dice.near(0.15 * ahead), -ahead * dice.uniform(0, 0.35), -ahead)
    while True:
        yield from stage.wait(0.5)
        for _ in stage.wait():
            x, y, z = add(stage.eye, rotate(stage.gaze, offset))
            thing.position = (x, y, max(z, thing.half[2]))
            yield
        thing.position = (*thing.position[:2], thing.half[2])


_MOTIONS = {roam: 5, _spin: 1, _fly: 1.2, _blink: 3, _jump: 0.7, _hide: 1.8, _cover: 1}


def sample_motions(stage: Stage) -> list[Motion]:
    dice, motions = stage.dice, []
    share, same = (
        dice.weighted({0.0: 4, 0.2: 3, 0.45: 2, 0.9: 1}),
        dice.weighted(_MOTIONS) if dice.chance(0.3) else None,
    )
    for _ in range(math.ceil(share * len(stage.things))):
        if thing := stage.claim():
            motion = same or dice.weighted(_MOTIONS)
            thing.present = not (motion is _blink and dice.chance(0.35))
            motions.append(motion(stage, thing))
    return motions
