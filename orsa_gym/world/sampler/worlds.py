"""One random world: a scene, and where everything in it is in each frame."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orsa_gym._limits import MAX_LABEL
from orsa_gym.camera import Camera
from orsa_gym.world.sampler.cameras import FirstPerson, Outside, Path, on_wrist
from orsa_gym.world.sampler.daylight import lit
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.sampler.motions import Motion, Stage, hold, roam, sample_motions
from orsa_gym.world.sampler.places import sample_place
from orsa_gym.world.sampler.robots import Arm
from orsa_gym.world.sampler.things import Body, Thing, sample_things
from orsa_gym.world.scene import Part, Scene

ROBOT = MAX_LABEL

# The weight of each place, and the chance that its camera is among the objects.
_PLACES = {"room": (3.0, 0.75), "maze": (2.1, 0.85), "yard": (2.1, 0.4), "table": (2.8, 0.0), "studio": (0.9, 0.1)}
_ARMS = {"room": 0.15, "maze": 0.0, "yard": 0.2, "table": 0.75, "studio": 0.2}
_INSIDE_VIEWS = {"walk": 7.0, "scatter": 2.3, "fixed": 0.7}
_OUTSIDE_VIEWS = {"orbit": 3.3, "fixed": 3.0, "scatter": 1.7, "pan": 0.6, "follow": 0.9}
_WRIST = 0.2  # of the worlds with an arm


class World(NamedTuple):
    """Object i has label i + 1 and is on body i + 1. A robot's parts have the label ROBOT."""

    scene: Scene
    camera: Camera
    poses: NDArray[np.float32]  # (T, 7)
    bodies: NDArray[np.float32]  # (T, B, 7)
    present: NDArray[np.bool_]  # (T, B)
    things: list[Thing]
    antialias: bool
    place: str
    view: str


def _sample_camera(dice: Dice, wide: bool, aspect: float) -> Camera:
    """The field of view is drawn for the mean of the image's sides, so that any aspect shows about as much."""
    degrees = dice.uniform(45, 100) if wide else dice.log(25, 80)
    fovy = 2 * math.degrees(math.atan(math.tan(math.radians(degrees) / 2) / math.sqrt(aspect)))
    if dice.chance(0.06):
        centre = (0.5 + dice.near(0.05), 0.5 + dice.near(0.05))
        return Camera(fovy, floor=0.0, pixel_aspect=dice.log(0.7, 1.45), principal_point=centre)
    return Camera(fovy, floor=0.0)


def _inside(stage: Stage, view: str, half_view: float) -> tuple[Path, list[Motion], list[Body]]:
    rig = FirstPerson(stage, half_view)
    return {"walk": rig.walk, "scatter": rig.scatter, "fixed": rig.stand}[view](), [], []


def _outside(stage: Stage, view: str, half_view: float, has_arm: bool) -> tuple[Path, list[Motion], list[Body]]:
    dice, rig = stage.dice, Outside(stage, half_view)
    motions, bodies = [], []
    if has_arm:
        azimuth = rig.azimuth + math.pi + dice.pick((0, 0, 1, -1)) * math.pi / 2 + dice.near(0.3)
        arm = Arm(stage, azimuth, dice.uniform(1, 2.5) if view == "wrist" else dice.uniform(0.6, 1.5))
        motions, bodies = [arm.work()], arm.bodies
        if view == "wrist":
            return on_wrist(stage, arm), motions, bodies
    if view == "follow" and (thing := stage.claim()):
        return rig.follow(thing), [*motions, roam(stage, thing)], bodies
    return {"orbit": rig.orbit, "fixed": rig.stand, "scatter": rig.scatter}.get(view, rig.pan)(), motions, bodies


def _labelled(body: Body, number: int, label: int) -> Iterator[Part]:
    return (Part(*part[:5], number, label, *part[7:]) for part in body.parts)


def sample_world(
    seed: int, split: str, frames: int, aspect: float, max_objects: int, camera: Camera | None = None
) -> World:
    """`aspect` is the images' width over their height."""
    dice = Dice(split, "world", seed)
    kind = dice.weighted({name: weight for name, (weight, _) in _PLACES.items()})
    inside = dice.chance(_PLACES[kind][1])
    has_arm = not inside and dice.chance(_ARMS[kind])
    view = "wrist" if has_arm and dice.chance(_WRIST) else dice.weighted(_INSIDE_VIEWS if inside else _OUTSIDE_VIEWS)
    camera = camera or _sample_camera(dice, inside or view == "wrist", aspect)
    place = sample_place(dice, kind, inside)
    things = sample_things(dice, place, max_objects)
    light = lit(dice, Scene(()), max(place.area))
    antialias = dice.chance(0.65)

    stage = Stage(dice, place, things, frames, dice.log(0.05, 0.5))
    half_view = math.atan(math.tan(math.radians(camera.fovy_degrees) / 2) * min(1, math.sqrt(aspect)))
    path, motions, robot = _inside(stage, view, half_view) if inside else _outside(stage, view, half_view, has_arm)
    held = stage.claim() if view == "walk" and dice.chance(0.12) else None
    motions += sample_motions(stage)
    carrying = hold(stage, held) if held else None

    bodies, poses, states = [Body(place.parts), *things, *robot], [], []
    for frame in range(frames):
        for motion in motions if frame else ():
            next(motion)
        stage.eye, stage.gaze = next(path)
        if carrying:
            next(carrying)
        poses.append(stage.eye + stage.gaze)
        states += [(*body.position, *body.orientation, body.present) for body in bodies]
    table = np.fromiter(chain.from_iterable(states), np.float32).reshape(frames, len(bodies), 8)

    parts = list(place.parts)
    for number, body in enumerate(bodies[1:], 1):
        parts += _labelled(body, number, number if number <= len(things) else ROBOT)
    scene = replace(light, parts=tuple(parts), bodies=table[0, :, :7])
    return World(
        scene, camera, np.array(poses, np.float32), table[..., :7], table[..., 7] > 0, things, antialias, kind, view
    )
