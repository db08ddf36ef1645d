"""Poses, rays and axis conventions."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice

_OPENGL_AXES = {"opengl": (1, 1, 1), "opencv": (1, -1, -1)}
_TO_Z_UP = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-x": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
}
_QUATERNION_TOLERANCE = 0.1


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with square pixels, and the conventions that its poses follow.

    A pose is camera to world: a position, then a unit quaternion w, x, y, z.

    Attributes:
        fovy_degrees: The vertical field of view.
        axes: "opengl" (x right, y up, looking along -z, as in MuJoCo) or "opencv" (x right, y down, along +z).
        up: The world axis that points up: "x", "y" or "z", with a minus sign if need be.
    """

    fovy_degrees: float
    axes: str = "opengl"
    up: str = "z"

    def __post_init__(self) -> None:
        if not isinstance(self.fovy_degrees, Real) or not 0 < float(self.fovy_degrees) < 180:
            raise OrsaError(f"fovy_degrees must be a number between 0 and 180, not {self.fovy_degrees!r}.")
        check_choice("camera axes", self.axes, _OPENGL_AXES)
        check_choice("up axis", self.up, _TO_Z_UP)
        object.__setattr__(self, "fovy_degrees", float(self.fovy_degrees))


def half_extent(camera: Camera, height: int, width: int) -> tuple[float, float]:
    """Half the width and half the height of the picture, at a depth of 1."""
    half_height = math.tan(math.radians(camera.fovy_degrees) / 2)
    return half_height * width / height, half_height


def pixel_rays(camera: Camera, height: int, width: int) -> NDArray[np.float32]:
    """Rays (H * W, 3) through the pixels' centres, top row first, in OpenGL camera axes, with a depth of 1."""
    half_width, half_height = half_extent(camera, height, width)
    right = ((np.arange(width) + 0.5) / width * 2 - 1) * half_width
    up = (1 - (np.arange(height) + 0.5) / height * 2) * half_height
    return np.stack(np.broadcast_arrays(right, up[:, None], -1.0), -1).reshape(-1, 3).astype(np.float32)


def opengl_axis_signs(camera: Camera) -> NDArray[np.float32]:
    """Factors (3,) for the columns of a pose's rotation matrix that give it OpenGL camera axes."""
    return np.array(_OPENGL_AXES[camera.axes], np.float32)


def z_up_rotation(camera: Camera) -> NDArray[np.float32]:
    """The rotation (3, 3) that takes the camera's world to one where z is up."""
    return np.array(_TO_Z_UP[camera.up], np.float32)


def check_poses(poses: NDArray[np.floating]) -> None:
    """Refuse anything but finite poses (..., 7) whose quaternions have a length near 1."""
    if poses.shape[-1:] != (7,):
        raise OrsaError(f"A pose is 7 numbers (position, then quaternion w, x, y, z), but got shape {poses.shape}.")
    if not np.isfinite(poses).all():
        raise OrsaError("A pose is not finite: it holds NaN or infinity. Check the source of the poses.")
    if (np.abs(np.linalg.norm(poses[..., 3:], axis=-1) - 1) > _QUATERNION_TOLERANCE).any():
        raise OrsaError("A pose's last 4 numbers are not a unit quaternion: give position, then w, x, y, z.")
