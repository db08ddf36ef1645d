"""Poses, rays and axis conventions."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._limits import MAX_COORDINATE

_OPENGL_AXES = {"opengl": (1, 1, 1), "opencv": (1, -1, -1)}
_TO_Z_UP = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-x": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
}
_TOLERANCE = 0.1


@dataclass(frozen=True)
class Camera:
    """A pinhole camera, and the conventions that its poses follow. It holds for an image at any resolution.

    A pose is camera to world: a position, then a unit quaternion w, x, y, z; or a 3x4 or 4x4 matrix.

    Attributes:
        fovy_degrees: The vertical field of view, `2 * atan(height / (2 * fy))`.
        axes: "opengl" (x right, y up, looking along -z, as in MuJoCo) or "opencv" (x right, y down, along +z).
        up: The world axis that points up: "x", "y" or "z", with a minus sign if need be.
        floor: The height, along `up`, of what the objects stand on, if it is known.
        pixel_aspect: A pixel's width over its height, `fy / fx`.
        principal_point: Where the optical axis meets the image, as shares of its width and its height, from its top
            left corner.
    """

    fovy_degrees: float
    axes: str = "opengl"
    up: str = "z"
    _: KW_ONLY
    floor: float | None = None
    pixel_aspect: float = 1.0
    principal_point: tuple[float, float] = (0.5, 0.5)

    def __post_init__(self) -> None:
        if not _is_number(self.fovy_degrees) or not 0 < self.fovy_degrees < 180:
            raise OrsaError(f"fovy_degrees must be a number between 0 and 180, not {self.fovy_degrees!r}.")
        check_choice("camera axes", self.axes, _OPENGL_AXES)
        check_choice("up axis", self.up, _TO_Z_UP)
        if self.floor is not None and not _is_number(self.floor):
            raise OrsaError(f"floor must be a finite number or None, not {self.floor!r}.")
        if not _is_number(self.pixel_aspect) or self.pixel_aspect <= 0:
            raise OrsaError(f"pixel_aspect must be a positive number, not {self.pixel_aspect!r}.")
        point = self.principal_point
        if np.shape(point) != (2,) or not all(_is_number(share) and -1 <= share <= 2 for share in point):
            raise OrsaError(
                f"principal_point must be two shares of the image, such as (0.5, 0.5), not {point!r}. "
                "For pixels, use Camera.from_intrinsics."
            )
        object.__setattr__(self, "principal_point", tuple(map(float, point)))
        for name in ("fovy_degrees", "floor", "pixel_aspect"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, float(getattr(self, name)))

    @classmethod
    def from_intrinsics(
        cls,
        fx: float,
        fy: float,
        cx: float,
        cy: float,
        *,
        width: int,
        height: int,
        axes: str = "opengl",
        up: str = "z",
        floor: float | None = None,
    ) -> "Camera":
        """From focal lengths and a principal point, in pixels of an image of this width and height.

        `cx` and `cy` count from the image's top left corner, so its middle is `(width / 2, height / 2)`. OpenCV's
        calibration counts from the middle of the first pixel: add 0.5 to its `cx` and `cy`.
        """
        for name, value in {"fx": fx, "fy": fy, "width": width, "height": height}.items():
            if not _is_number(value) or value <= 0:
                raise OrsaError(f"{name} must be a positive number of pixels, not {value!r}.")
        fovy = 2 * math.degrees(math.atan(height / (2 * fy)))
        return cls(fovy, axes, up, floor=floor, pixel_aspect=fy / fx, principal_point=(cx / width, cy / height))

    def intrinsics(self, *, width: int, height: int) -> tuple[float, float, float, float]:
        """`fx, fy, cx, cy` for an image of this size, as `from_intrinsics` takes them."""
        half_width, half_height = half_extent(self, height, width)
        across, down = self.principal_point
        return width / (2 * half_width), height / (2 * half_height), across * width, down * height


def camera_entries(camera: Camera | None) -> dict[str, Any] | None:
    """A camera for a JSON file. Keyword-only fields are left out at their defaults, as format version 1 has none."""
    if camera is None:
        return None
    unset = {one.name for one in fields(camera) if one.kw_only and getattr(camera, one.name) == one.default}
    return {name: value for name, value in asdict(camera).items() if name not in unset}


def as_camera(value: Camera | Mapping[str, Any] | None) -> Camera | None:
    """A camera as a caller gives it, or as `camera_entries` stored it."""
    if value is None or isinstance(value, Camera):
        return value
    try:
        return Camera(**value)
    except TypeError as error:
        raise OrsaError(f"camera must be an orsa_gym.Camera, not {value!r}.") from error


def half_extent(camera: Camera, height: int, width: int) -> tuple[float, float]:
    """Half the width and half the height of the image, at a depth of 1."""
    half_height = math.tan(math.radians(camera.fovy_degrees) / 2)
    return half_height * width / height * camera.pixel_aspect, half_height


def pixel_rays(camera: Camera, height: int, width: int) -> NDArray[np.float32]:
    """Rays (H * W, 3) through the pixels' centres, top row first, in OpenGL camera axes, with a depth of 1."""
    (half_width, half_height), (across, down) = half_extent(camera, height, width), camera.principal_point
    right = 2 * ((np.arange(width) + 0.5) / width - across) * half_width
    up = 2 * (down - (np.arange(height) + 0.5) / height) * half_height
    return np.stack(np.broadcast_arrays(right, up[:, None], -1.0), -1).reshape(-1, 3).astype(np.float32)


def opengl_axis_signs(camera: Camera) -> NDArray[np.float32]:
    """Factors (3,) for the columns of a pose's rotation matrix that give it OpenGL camera axes."""
    return np.array(_OPENGL_AXES[camera.axes], np.float32)


def z_up_rotation(camera: Camera) -> NDArray[np.float32]:
    """The rotation (3, 3) that takes the camera's world to one where z is up."""
    return np.array(_TO_Z_UP[camera.up], np.float32)


def is_pose_shape(shape: tuple[int, ...] | None) -> bool:
    return shape in ((7,), (3, 4), (4, 4))


def as_poses(values: ArrayLike, leading: tuple[int, ...]) -> NDArray[np.float32]:
    """Checked poses (*leading, 7), from 7 numbers or a 3x4 or 4x4 matrix each."""
    poses = np.asarray(values, np.float32)
    if poses.shape[: len(leading)] != leading or not is_pose_shape(poses.shape[len(leading) :]):
        raise OrsaError(f"poses must have shape {(*leading, 7)}, or be 3x4 or 4x4 matrices: got {poses.shape}.")
    if not np.isfinite(poses).all():
        raise OrsaError("A pose is not finite: it holds NaN or infinity. Check the source of the poses.")
    if np.abs(poses).max(initial=0) > MAX_COORDINATE:
        raise OrsaError(f"A pose holds {np.abs(poses).max():.3g}, past the limit of {MAX_COORDINATE:g}.")
    if poses.shape[-1] == 4:
        return _from_matrices(poses.reshape(-1, *poses.shape[-2:])).reshape(*leading, 7)
    if (np.abs(np.linalg.norm(poses[..., 3:], axis=-1) - 1) > _TOLERANCE).any():
        raise OrsaError("A pose's last 4 numbers are not a unit quaternion: give position, then w, x, y, z.")
    return poses


def look_at(positions: ArrayLike, targets: ArrayLike, up: str = "z") -> NDArray[np.float32]:
    """Poses (..., 7) of level cameras with OpenGL axes, at positions (..., 3) and facing targets."""
    check_choice("up axis", up, _TO_Z_UP)
    eyes, aims = np.broadcast_arrays(np.asarray(positions, float), np.asarray(targets, float))
    right = np.cross(_TO_Z_UP[up][2], eyes - aims)
    if not np.linalg.norm(right, axis=-1).all():
        raise OrsaError("A camera looks straight up or down, or stands on its target: give its pose in full.")
    axes = np.stack([right, np.cross(eyes - aims, right), eyes - aims], -1)
    matrices = np.concatenate([axes / np.linalg.norm(axes, axis=-2, keepdims=True), eyes[..., None]], -1)
    return as_poses(matrices, eyes.shape[:-1])


def _from_matrices(matrices: NDArray[np.float32]) -> NDArray[np.float32]:
    from scipy.spatial.transform import Rotation  # too slow for `import orsa_gym`

    rotations = matrices[:, :3, :3].astype(np.float64)
    if not np.allclose(matrices[:, 3:], (0, 0, 0, 1), atol=1e-3):
        raise OrsaError("A pose matrix's last row is not 0, 0, 0, 1: if its position is there, transpose it.")
    if (
        not np.allclose(rotations.swapaxes(1, 2) @ rotations, np.eye(3), atol=_TOLERANCE)
        or (np.linalg.det(rotations) < 0).any()
    ):
        raise OrsaError("A pose matrix's first 3 columns are not a rotation: they scale, shear or mirror.")
    return np.hstack([matrices[:, :3, 3], Rotation.from_matrix(rotations).as_quat(scalar_first=True)], dtype=np.float32)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
