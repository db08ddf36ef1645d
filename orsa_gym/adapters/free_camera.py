"""A camera that the user places in a MuJoCo scene."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera, as_poses


@dataclass(frozen=True)
class FreeCamera:
    """A level camera for `MujocoCameraObservation` that the model does not have. z is up.

    Attributes:
        position: Where it is at each reset.
        target: The point in the middle of its image.
        fovy_degrees: The vertical field of view.
        orbit_degrees: How far each step carries it round the vertical through `target`, anticlockwise from above.
    """

    position: tuple[float, float, float]
    target: tuple[float, float, float]
    fovy_degrees: float = 45.0
    orbit_degrees: float = 0.0

    def __post_init__(self) -> None:
        for name in ("position", "target"):
            object.__setattr__(self, name, tuple(_numbers(name, getattr(self, name), (3,), "3 finite numbers")))
        object.__setattr__(self, "orbit_degrees", _numbers("orbit_degrees", self.orbit_degrees, (), "a finite number"))
        object.__setattr__(self, "fovy_degrees", Camera(self.fovy_degrees).fovy_degrees)
        if self.position == self.target:
            raise OrsaError("A camera cannot stand on its target: move position or target.")


def orbit_coordinates(camera: FreeCamera, steps: int) -> tuple[float, float, float]:
    """The distance, and the azimuth and elevation of the gaze in degrees, as MuJoCo's free camera takes them."""
    x, y, z = np.subtract(camera.target, camera.position)
    azimuth = math.degrees(math.atan2(y, x)) if x or y else 90.0  # from straight above, y points up the image
    return math.hypot(x, y, z), azimuth + steps * camera.orbit_degrees, math.degrees(math.atan2(z, math.hypot(x, y)))


def pose_after(camera: FreeCamera, steps: int) -> NDArray[np.float32]:
    distance, *angles = orbit_coordinates(camera, steps)
    (cos_azimuth, cos_elevation), (sin_azimuth, sin_elevation) = np.cos(np.radians(angles)), np.sin(np.radians(angles))
    back = -np.array([cos_elevation * cos_azimuth, cos_elevation * sin_azimuth, sin_elevation])
    right = np.array([sin_azimuth, -cos_azimuth, 0])
    return as_poses(np.column_stack([right, np.cross(back, right), back, camera.target + distance * back]), ())


def _numbers(name: str, value: object, shape: tuple[int, ...], wanted: str) -> Any:
    array = np.asarray(value)
    if array.shape != shape or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise OrsaError(f"{name} must be {wanted}, not {value!r}.")
    return array.astype(float).tolist()
