"""Slots' masks drawn over the image that they came from."""

import colorsys
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_LEAST_HEIGHT = 256  # pixels
_OPACITY = 0.3
_GOLDEN_TURN = 0.618  # from one slot's hue to the next, so that no two are close


def overlay(image: NDArray[np.uint8], masks: NDArray[Any], background: bool) -> NDArray[np.uint8]:
    """An enlarged image (H, W, 3), with each of the masks (K, H, W) tinted, outlined and numbered.

    `background` says that slot 0 holds it. Otherwise the largest mask is taken for it. It is left as it is.
    """
    scale = math.ceil(_LEAST_HEIGHT / len(image))
    picture, labels = (part.repeat(scale, 0).repeat(scale, 1) for part in (image, masks.argmax(0)))
    around = np.pad(labels, 1, mode="edge")
    edges = (np.stack([around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]]) != labels).any(0)
    slots = np.setdiff1d(labels, 0 if background else np.bincount(labels.ravel()).argmax()).tolist()
    for slot in slots:
        own = labels == slot
        picture[own] = (1 - _OPACITY) * picture[own] + _OPACITY * np.array(_color(slot))
        picture[own & edges] = _color(slot)

    canvas, font = Image.fromarray(picture), ImageFont.load_default(len(picture) / 20)
    for slot in slots:
        rows, columns = np.nonzero(labels == slot)
        above = float(np.median(columns)), max(float(rows.min()), len(picture) / 20)
        ImageDraw.Draw(canvas).text(above, str(slot), _color(slot), font, anchor="mb", stroke_width=2, stroke_fill=0)
    return np.array(canvas)


def _color(slot: int) -> tuple[int, ...]:
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(slot * _GOLDEN_TURN % 1, 0.7, 1))
