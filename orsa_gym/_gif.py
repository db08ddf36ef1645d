"""Writing a film."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from orsa_gym._files import write_atomically


def write_gif(path: Path, frames: Sequence[NDArray[np.uint8]], milliseconds: float | list[int]) -> None:
    first, *rest = map(_with_palette, frames)
    first.save(film := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    write_atomically(path, film.getvalue())


def _with_palette(frame: NDArray[np.uint8]) -> Image.Image:
    # The default palette goes by area, and takes the colour from a small object. Without k-means, greys are tinted.
    return Image.fromarray(frame).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=100)
