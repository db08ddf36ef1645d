"""An image that repeats, with its mipmaps."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from orsa_gym._errors import OrsaError

MAX_SIDE = 512


class Texture:
    """Made from uint8 RGB (H, W, 3), whose first row is at v = 0. It is resampled to a square, 512 a side at most.

    Attributes:
        mean: Its average red, green and blue, from 0 to 1.
        side: Texels a side, a power of two.
        texels: Every mipmap level, largest first, as RGBX words in rows of `side + 1`. Each level is followed by a
            copy of its first row and column, so that the four texels round any point are neighbours in memory.
    """

    def __init__(self, image: ArrayLike) -> None:
        pixels = np.asarray(image)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise OrsaError(f"A texture must be uint8 of shape (H, W, 3): got {pixels.dtype} {pixels.shape}.")
        halvings = (min(max(pixels.shape[:2]), MAX_SIDE) - 1).bit_length()
        self.side = 1 << halvings
        largest = Image.fromarray(pixels).convert("RGBX").resize((self.side, self.side), Image.Resampling.BOX)
        rows, top = np.zeros((2 * self.side + halvings, self.side + 1), np.int32), 0
        for level in range(halvings + 1):
            side = self.side >> level
            rows[top : top + side, :side] = np.asarray(largest.reduce(1 << level)).view("<i4")[..., 0]
            rows[top + side] = rows[top]
            rows[top : top + side + 1, side] = rows[top : top + side + 1, 0]
            top += side + 1
        self.texels = rows.ravel()
        self.mean = tuple((int(rows[-1, 0]) >> shift & 255) / 255 for shift in (0, 8, 16))

    def image(self) -> NDArray[np.uint8]:
        """The largest level (side, side, 3)."""
        return self.texels.view(np.uint8).reshape(-1, self.side + 1, 4)[: self.side, : self.side, :3]
