"""Resampling a frame from its own camera to another at the same pose."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PLANES = ("images", "masks", "depths", "alphas", "robot_mask")  # the arrays that have a value for each pixel


def resample(name: str, frame: NDArray[Any], own: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
    """A frame (H, W, ...) of one of `PLANES`, as a camera with the `wanted` lens sees it.

    A lens is `fx, fy, cx, cy` in shares of the frame's width and height. Images are bilinear, and their border goes on
    past the frame. The others take the nearest pixel, since a blend of labels or depths is neither, and are 0 past it.
    """
    if np.allclose(own, wanted, rtol=0, atol=1e-5):
        return frame
    result, blend = frame, name == "images"
    for axis, (focal, centre) in enumerate(((1, 3), (0, 2))):
        size, along = frame.shape[axis], (-1, *(frame.ndim - axis - 1) * [1])
        source = size * (((np.arange(size) + 0.5) / size - wanted[centre]) * own[focal] / wanted[focal] + own[centre])
        if blend:
            before, share = np.divmod(source.clip(0.5, size - 0.5) - 0.5, 1)
            first, second = (result.take(before.astype(int) + step, axis, mode="clip") for step in (0, 1))
            result = first * (1 - share).reshape(along) + second * share.reshape(along)
        else:
            inside = ((source >= 0) & (source < size)).reshape(along)
            result = np.where(inside, result.take(source.clip(0, size - 1).astype(int), axis), 0)
    return (result.round() if blend else result).astype(frame.dtype)
