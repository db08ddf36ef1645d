"""Images, masks and depths of a scene, with no OpenGL."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_EPISODE_BYTES, MAX_IMAGE_SIDE
from orsa_gym.camera import Camera, as_poses, half_extent, opengl_axis_signs
from orsa_gym.world.kernels.frames import draw_frames, measure_background
from orsa_gym.world.kernels.vectors import FAR
from orsa_gym.world.rotations import axes_of
from orsa_gym.world.scene import Scene
from orsa_gym.world.tables import pack

_BYTES_A_PIXEL = 12
# The fan is cast at this share of the camera's height: over paint, and under the top of a low wall.
_FAN_HEIGHT = 0.1


class Views(NamedTuple):
    """T views of a scene. All but the images are what is seen at each pixel's centre.

    Attributes:
        images: uint8 (T, H, W, 3).
        masks: uint8 (T, H, W): the label of the part that is seen, and 0 for the sky.
        depths: float32 (T, H, W): distances along the optical axis, and 0 for the sky.
        parts: int32 (T, H, W): indices into the scene's parts, and -1 for the sky.
    """

    images: NDArray[np.uint8]
    masks: NDArray[np.uint8]
    depths: NDArray[np.float32]
    parts: NDArray[np.int32]


class RayCaster:
    """Draws one scene. Give each thread its own.

    Its methods take camera `poses` (T, 7), or matrices. With `bodies` (T, B, 7) the scene's bodies move, and with
    `present` (T, B) they come and go.
    """

    def __init__(self, scene: Scene) -> None:
        self._bodies = as_poses(scene.bodies, (len(scene.bodies),))
        self._tables = pack(scene)
        self._labels = self._tables.parts["label"].astype(np.uint8)

    def render(
        self,
        poses: ArrayLike,
        camera: Camera,
        height: int = 64,
        width: int = 64,
        *,
        bodies: ArrayLike | None = None,
        present: ArrayLike | None = None,
        antialias: bool = True,
    ) -> Views:
        """One view from each pose. `antialias` smooths the edges in the images, with four samples a pixel."""
        eyes, axes = _viewpoints(poses, camera)
        check_size(len(eyes), height, width)
        shape = (len(eyes), height, width)
        images, hits, depths = np.empty((*shape, 3), np.uint8), np.empty(shape, np.int32), np.empty(shape, np.float32)
        motion = self._motion(len(eyes), bodies, present)
        draw_frames(
            self._tables, *motion, eyes, axes, lens(camera, height, width), bool(antialias), images, hits, depths
        )
        depths[hits < 0] = 0
        return Views(images, self._labels.take(hits + 1), depths, hits)

    def free_distances(
        self,
        poses: ArrayLike,
        camera: Camera,
        directions: int = 16,
        *,
        bodies: ArrayLike | None = None,
        present: ArrayLike | None = None,
    ) -> NDArray[np.float32]:
        """Level distances (T, directions) from under the camera to the parts with label 0, or infinity.

        The first direction is the camera's heading, and the rest go anticlockwise, seen from above. The heading of a
        camera that looks straight down is the top of its image. They are measured at a tenth of the camera's height
        over `camera.floor`.
        """
        check_integer("directions", directions, 1, 4096)
        if camera.floor is None or camera.up != "z":
            raise OrsaError("Free distances need a camera with a floor, and with z up.")
        eyes, axes = _viewpoints(poses, camera)
        heading = -axes[:, 2] + axes[:, 2, 2:] * axes[:, 1]
        angles = np.arctan2(heading[:, 1], heading[:, 0])[:, None] + np.arange(directions) * (2 * np.pi / directions)
        ways = np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], -1).astype(np.float32)
        eyes[:, 2] = camera.floor + _FAN_HEIGHT * (eyes[:, 2] - camera.floor)
        distances = np.empty(angles.shape, np.float32)
        measure_background(self._tables, *self._motion(len(eyes), bodies, present), eyes, ways, distances)
        distances[distances >= FAR] = np.inf
        return distances

    def _motion(
        self, frames: int, bodies: ArrayLike | None, present: ArrayLike | None
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        shape = (frames, len(self._bodies))
        poses = np.tile(self._bodies, (frames, 1, 1)) if bodies is None else as_poses(bodies, shape)
        there = np.ones(shape, bool) if present is None else np.array(present, bool, order="C")
        if there.shape != shape:
            raise OrsaError(f"present must have shape {shape}, for frames and bodies: got {there.shape}.")
        return np.array(poses, order="C"), there


def check_size(frames: int, height: int, width: int) -> None:
    check_integer("height", height, 1, MAX_IMAGE_SIDE)
    check_integer("width", width, 1, MAX_IMAGE_SIDE)
    check_integer(f"At {width}x{height}, frames", frames, 1, MAX_EPISODE_BYTES // (_BYTES_A_PIXEL * height * width))


def lens(camera: Camera, height: int, width: int) -> NDArray[np.float32]:
    """The image's left and top, and a pixel's width and height, at a depth of 1."""
    (half_width, half_height), (across, down) = half_extent(camera, height, width), camera.principal_point
    return 2 * np.array([-across * half_width, -down * half_height, half_width / width, half_height / height], "f")


def _viewpoints(poses: ArrayLike, camera: Camera) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    values = np.asarray(poses, np.float32)
    if values.ndim < 2:
        raise OrsaError(f"poses must have shape (T, 7), or be T matrices: got {values.shape}.")
    values = as_poses(values, (len(values),))
    axes = np.array([axes_of(quaternion) for quaternion in values[:, 3:].tolist()], np.float32).reshape(-1, 3, 3)
    return values[:, :3].copy(), axes * opengl_axis_signs(camera)[:, None]
