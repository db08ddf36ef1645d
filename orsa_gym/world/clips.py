"""From a seed to a clip of a random world, with exact labels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_EPISODE_FRAMES, MAX_SLOTS
from orsa_gym.camera import Camera, as_camera
from orsa_gym.world.raycaster import RayCaster, check_size
from orsa_gym.world.sampler.worlds import ROBOT, sample_world

SPLITS = ("train", "test")


class Clip(NamedTuple):
    """T frames of one world. Arrays over objects have N = `max_objects` entries, and unused ones are never present.

    Attributes:
        images: uint8 (T, H, W, 3).
        poses: (T, 7): the camera's position and quaternion w, x, y, z.
        camera: Its lens. z is up, and the floor is at 0.
        depths: (T, H, W): distances along the optical axis, and 0 for the sky.
        masks: uint8 (T, H, W): i + 1 where object i is seen, and 0 for the background and for a robot.
        robot_mask: bool (T, H, W): where a robot's body is seen.
        object_positions: (T, N, 3): the centres of the objects' bounding boxes, and 0 for one that is not present.
        object_radii: (T, N): the mean of half the sides of each box.
        object_colors: (T, N, 3): mean RGB of the surfaces from 0 to 1, before any light.
        object_present: bool (T, N): whether each exists, in view or not.
        object_looks: (N,): a number that twins share, and -1 for an unused entry.
        free_distances: (T, D): see `RayCaster.free_distances`.
        place: "room", "maze", "yard", "table" or "studio".
        view: "walk", "orbit", "fixed", "scatter", "pan", "follow" or "wrist".
    """

    images: NDArray[np.uint8]
    poses: NDArray[np.float32]
    camera: Camera
    depths: NDArray[np.float32]
    masks: NDArray[np.uint8]
    robot_mask: NDArray[np.bool_]
    object_positions: NDArray[np.float32]
    object_radii: NDArray[np.float32]
    object_colors: NDArray[np.float32]
    object_present: NDArray[np.bool_]
    object_looks: NDArray[np.int64]
    free_distances: NDArray[np.float32]
    place: str
    view: str


def as_lens(camera: Camera) -> Camera:
    """The caller's camera, with the worlds' floor."""
    lens = as_camera(camera)
    if not lens or (lens.axes, lens.up, lens.floor or 0) != ("opengl", "z", 0) or not 10 <= lens.fovy_degrees <= 140:
        raise OrsaError("A camera for random worlds must have OpenGL axes, z up, a floor of 0 and 10 to 140 degrees.")
    return replace(lens, floor=0.0)


def sample_clip(
    seed: int,
    split: str = "train",
    frames: int = 8,
    height: int = 64,
    width: int = 64,
    *,
    max_objects: int = 10,
    directions: int = 16,
    camera: Camera | None = None,
) -> Clip:
    """A clip of a random world. A larger image of the same aspect shows the same world.

    Args:
        seed: Any whole number from 0.
        split: "train" or "test". They share no world, texture or hull.
        frames: How many. Events come sooner in a short clip, so it is not the start of a longer one.
        height: In pixels.
        width: In pixels.
        max_objects: The most objects that a world may hold.
        directions: How many free distances each frame has.
        camera: A lens in place of the world's own random one.
    """
    check_integer("seed", seed, 0)
    check_choice("split", split, SPLITS)
    check_integer("frames", frames, 1, MAX_EPISODE_FRAMES)
    check_integer("max_objects", max_objects, 1, MAX_SLOTS)
    check_size(frames, height, width)
    world = sample_world(int(seed), split, int(frames), width / height, int(max_objects), camera and as_lens(camera))
    caster, count = RayCaster(world.scene), len(world.things)
    free = caster.free_distances(world.poses, world.camera, directions)
    views = caster.render(
        world.poses, world.camera, height, width, bodies=world.bodies, present=world.present, antialias=world.antialias
    )
    robot = views.masks == ROBOT
    views.masks[robot] = 0

    positions, colors = np.zeros((2, frames, max_objects, 3), np.float32)
    radii, present = np.zeros((frames, max_objects), np.float32), np.zeros((frames, max_objects), bool)
    looks = np.full(max_objects, -1)
    present[:, :count] = world.present[:, 1 : count + 1]
    positions[:, :count] = world.bodies[:, 1 : count + 1, :3] * present[:, :count, None]
    for index, thing in enumerate(world.things):
        radii[:, index], colors[:, index], looks[index] = thing.radius, thing.mean_color(), thing.look
    return Clip(
        views.images, world.poses, world.camera, views.depths, views.masks, robot,
        positions, radii, colors.clip(0, 1), present, looks, free, world.place, world.view,
    )  # fmt: skip
