"""The scene frame: a model's own coordinates, so that no world's units or axes are built into it.

It has z up and OpenGL camera axes. Its origin is where the training cameras look on average, and its unit is half
their horizontal spread.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from orsa_gym.camera import Camera, opengl_axis_signs, pixel_rays, z_up_rotation

_UNITS_PER_SPREAD = 2.0
_LOOK_DISTANCE = 3.2  # scene units
# The origin is also the first guess at the floor, which must lie below level cameras too.
_LEAST_CAMERA_HEIGHT = 0.8
_LEAST_MOVEMENT, _PLAY = 0.05, 1e-3  # as shares of a camera's height


class Viewpoints(NamedTuple):
    """N cameras in a model's own frame, which has z up and OpenGL's camera axes whatever the caller's world has.

    Attributes:
        positions: (N, 3).
        rotations: (N, 3, 3), from the camera's axes to the frame's.
        camera: Their intrinsics.
    """

    positions: Tensor
    rotations: Tensor
    camera: Camera

    @classmethod
    def unknown(cls, count: int, device: torch.device) -> "Viewpoints":
        """For a model that reads none: they hold no numbers."""
        return cls(torch.empty(count, 0, device=device), torch.empty(count, 0, 0, device=device), Camera(90))

    def select(self, rows: Tensor | slice) -> "Viewpoints":
        return Viewpoints(self.positions[rows], self.rotations[rows], self.camera)

    def vectors(self) -> Tensor:
        """Each viewpoint as 12 numbers of about unit size."""
        return torch.cat([self.rotations.flatten(1), self.positions / _UNITS_PER_SPREAD], 1)

    def rays(self, height: int, width: int, pixels: Tensor | None = None) -> Tensor:
        """Unit directions (N, R, 3) through every pixel, or through the flat indices `pixels` (N, R)."""
        rays = _unit_rays(self.camera, height, width, self.positions.device)
        return (rays if pixels is None else rays[pixels]) @ self.rotations.mT


@dataclass(frozen=True)
class SceneFrame:
    """`origin` is in the training world turned so that z is up; `scale` is world lengths per scene unit."""

    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    scale: float = 1.0

    def __post_init__(self) -> None:
        if np.shape(self.origin) != (3,) or not np.isfinite([*self.origin, self.scale]).all() or self.scale <= 0:
            raise ValueError("a frame needs a finite origin of 3 numbers and a positive scale")
        object.__setattr__(self, "origin", tuple(map(float, self.origin)))

    @classmethod
    def fit(cls, poses: NDArray[np.float32], camera: Camera) -> "SceneFrame":
        """From the training poses (N, 7). For cameras that stay in one place, the floor gives the scale."""
        upright = z_up_rotation(camera).T
        positions = poses[:, :3].astype(np.float64) @ upright
        axes = Rotation.from_quat(poses[:, 3:], scalar_first=True).apply([0, 0, -opengl_axis_signs(camera)[2]])
        scale = _spread(positions) / _UNITS_PER_SPREAD
        if camera.floor is not None:
            height, descent = positions[:, 2].mean() - camera.floor, -(axes @ upright)[:, 2].mean()
            if scale < _LEAST_MOVEMENT * height:
                scale = height / max(_LOOK_DISTANCE * descent, _LEAST_CAMERA_HEIGHT)
        x, y, z = (positions + _LOOK_DISTANCE * (scale or 1.0) * axes @ upright).mean(0)
        z = min(z, positions[:, 2].min() - _LEAST_CAMERA_HEIGHT * (scale or 1.0))
        return cls((x, y, z if camera.floor is None else camera.floor), float(scale or 1.0))

    def viewpoints(self, poses: Tensor, camera: Camera) -> Viewpoints:
        """From world poses (N, 7). The rotation is quadratic in the quaternion, so `q` and `-q` agree exactly."""
        quaternions = poses[:, 3:] / poses[:, 3:].norm(dim=1, keepdim=True)
        products = (quaternions[:, :, None] * quaternions[:, None]).flatten(1)
        rotations = (products @ _rotation_table(camera, poses.device)).unflatten(1, (3, 3))
        return Viewpoints(self.to_scene(poses[:, :3], camera), rotations, camera)

    def to_scene(self, points: Tensor, camera: Camera) -> Tensor:
        upright, origin = _placement(self, camera, points.device)
        return (points @ upright.T - origin) / self.scale

    def to_world(self, points: Tensor, camera: Camera) -> Tensor:
        upright, origin = _placement(self, camera, points.device)
        return (points * self.scale + origin) @ upright


def has_scale(poses: NDArray[np.float32], camera: Camera) -> bool:
    """Whether these poses (N, 7) say how large their world is."""
    return camera.floor is not None or _spread(poses[:, :3].astype(np.float64) @ z_up_rotation(camera).T) > 0


def _spread(positions: NDArray[np.float64]) -> float:
    """Horizontal, and zero where it is no more than a mount's play or rounding."""
    spread = float(np.sqrt(positions[:, :2].var(0).sum()))
    return spread if spread > _PLAY * max(np.abs(positions[:, 2]).max(), 1e-3 * np.abs(positions).max()) else 0.0


def _constant(values: object, device: torch.device) -> Tensor:
    # A cached tensor made under inference mode could not be used in training afterwards.
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


@lru_cache(maxsize=32)
def _placement(frame: SceneFrame, camera: Camera, device: torch.device) -> tuple[Tensor, Tensor]:
    return _constant(z_up_rotation(camera), device), _constant(frame.origin, device)


@lru_cache(maxsize=32)
def _unit_rays(camera: Camera, height: int, width: int, device: torch.device) -> Tensor:
    rays = pixel_rays(camera, height, width)
    return _constant(rays / np.linalg.norm(rays, axis=1, keepdims=True), device)


@lru_cache(maxsize=32)
def _rotation_table(camera: Camera, device: torch.device) -> Tensor:
    """The (16, 9) map from a unit quaternion's outer product to its rotation matrix in the scene frame."""
    units = np.eye(4)
    pairs = (units[:, None] + units).reshape(16, 4)
    # R(q) is a quadratic form, so its coefficients follow from its values on sums of two basis quaternions.
    values = (Rotation.from_quat(pairs, scalar_first=True).as_matrix().T * (pairs**2).sum(1)).T.reshape(4, 4, 3, 3)
    squares = values[range(4), range(4)] / 4
    table = (values - squares[:, None] - squares) / 2
    return _constant((z_up_rotation(camera) @ table * opengl_axis_signs(camera)).reshape(16, 9).round(), device)
