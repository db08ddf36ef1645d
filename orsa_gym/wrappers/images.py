"""The layouts in which environments give images and depths."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from orsa_gym._errors import OrsaError

_SLACK = 0.01  # of the range, for the overshoot of a resampling filter


@dataclass(frozen=True)
class ImageFormat:
    """How to read the images of one space as uint8 (..., H, W, 3).

    Attributes:
        key: The observation's, for messages.
        size: The height and the width.
        channels_first: Whether they come as (3, H, W).
        levels: For floats, the values of black and white: the space's bounds, or 0 and 1 if it has none.
    """

    key: str
    size: tuple[int, int]
    channels_first: bool
    levels: tuple[float, float] | None

    @classmethod
    def of(cls, key: str, space: spaces.Space[Any]) -> Self:
        shape = space.shape or ()
        is_rgb = isinstance(space, spaces.Box) and len(shape) == 3 and 3 in (shape[0], shape[2])
        if not (is_rgb and (space.dtype == np.uint8 or np.issubdtype(space.dtype, np.floating))):
            raise OrsaError(
                f"{key!r} must be uint8 or floats of shape (H, W, 3) or (3, H, W), "
                f"not {space.dtype} of shape {space.shape}."
            )
        assert isinstance(space, spaces.Box)
        bounds = (float(space.low.min()), float(space.high.max())) if space.is_bounded() else (0.0, 1.0)
        first = shape[2] != 3
        return cls(key, (shape[first], shape[first + 1]), first, None if space.dtype == np.uint8 else bounds)

    def as_rgb(self, images: Any) -> Any:
        """An array stays an array, and a tensor stays on its device."""
        if self.channels_first:
            images = images.swapaxes(-3, -2).swapaxes(-2, -1)
        if self.levels is None:
            return images
        (black, white), is_array = self.levels, isinstance(images, np.ndarray)
        shares = (images - black) / (white - black)
        # On a GPU this check would make the host wait.
        if (is_array or images.is_cpu) and not (abs(shares - 0.5) <= 0.5 + _SLACK).all():
            raise OrsaError(
                f"{self.key!r} holds numbers outside {black:g} to {white:g}: make its space's bounds those of black "
                "and white."
            )
        levels = (255 * shares.clip(0, 1)).round()
        return levels.astype(np.uint8) if is_array else levels.byte()

    def check_depth(self, key: str, space: spaces.Space[Any]) -> None:
        if space.shape not in (self.size, (*self.size, 1), (1, *self.size)):
            raise OrsaError(
                f"{key!r} must have the image's height and width, {self.size}, not the shape {space.shape}."
            )
