"""The optional arrays that describe a frame's geometry, and resampling frames from their own camera to another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.data.shards import Layout

FORMS = {
    "depths": "floats of shape (T, H, W), in the poses' unit of length",
    "intrinsics": "fx, fy, cx, cy of shape (T, 4), or matrices (T, 3, 3), beside a camera",
}


def has_depths(layout: Layout) -> bool:
    depths = layout.get("depths")
    return bool(depths and depths["shape"] == layout["images"]["shape"][:2] and np.dtype(depths["dtype"]).kind == "f")


def has_intrinsics(layout: Layout) -> bool:
    return "intrinsics" in layout and layout["intrinsics"]["shape"] in ([4], [3, 3])


def as_intrinsics(values: NDArray[Any]) -> NDArray[np.float64]:
    """Checked fx, fy, cx, cy (T, 4), from those or from matrices (T, 3, 3)."""
    if values.ndim == 3:
        if not np.allclose(values[:, [0, 1, 2, 2, 2], [1, 0, 0, 1, 2]], (0, 0, 0, 0, 1), atol=1e-3):
            raise OrsaError("A matrix of intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]].")
        values = values[:, [0, 1, 0, 1], [0, 1, 2, 2]]
    if not np.isfinite(values).all() or (values[:, :2] <= 0).any():
        raise OrsaError("intrinsics must be finite, with positive focal lengths: fx, fy, cx, cy in pixels.")
    return values.astype(np.float64)


def known_depths(depths: NDArray[Any]) -> NDArray[np.float32]:
    """With 0 wherever a sensor marks a gap, as 0, a negative number, infinity or NaN."""
    return np.where(np.isfinite(depths) & (depths > 0), depths, 0).astype(np.float32)


def resample(frame: NDArray[Any], own: NDArray[Any], wanted: NDArray[Any], blend: bool) -> NDArray[Any]:
    """A frame (H, W, ...) with the intrinsics `own`, as a camera at the same pose with those `wanted` sees it.

    With `blend` it is bilinear, and the border continues past the frame. Labels and depths must not be blended: they
    take the nearest pixel, and are 0 past the frame.
    """
    if np.allclose(own, wanted, rtol=0, atol=1e-3):
        return frame
    result = frame
    for axis, (focal, centre) in enumerate(((1, 3), (0, 2))):
        size, along = frame.shape[axis], (-1, *(frame.ndim - axis - 1) * [1])
        source = (np.arange(size) + 0.5 - wanted[centre]) * own[focal] / wanted[focal] + own[centre]
        if blend:
            before, share = np.divmod(source.clip(0.5, size - 0.5) - 0.5, 1)
            first, second = (result.take(before.astype(int) + step, axis, mode="clip") for step in (0, 1))
            result = first * (1 - share).reshape(along) + second * share.reshape(along)
        else:
            inside = ((source >= 0) & (source < size)).reshape(along)
            result = np.where(inside, result.take(source.clip(0, size - 1).astype(int), axis), 0)
    return (result.round() if blend else result).astype(frame.dtype)
