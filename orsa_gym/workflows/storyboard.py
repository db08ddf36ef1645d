"""Rows of captioned pictures, as one frame of a film."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from orsa_gym.room.picture import INK, PANEL, PAPER, Overview

_CAPTION, _GAP = 26, 4  # pixels
_FADED = (120, 120, 128)
_LABEL_COLORS = np.array([(0.12, 0.12, 0.14, 1), *colormaps["Set3"](range(12))])[:, :3]


class Panel(NamedTuple):
    title: str
    image: Image.Image
    faded: bool = False


def lay_out(rows: list[list[Panel]]) -> NDArray[np.uint8]:
    """The first row sets the width, and its first picture sets the shape of all."""
    width, shape = len(rows[0]) * (PANEL + _GAP) + _GAP, rows[0][0].image.height / rows[0][0].image.width
    sides = [(width - _GAP) // len(row) - _GAP for row in rows]
    tops = np.cumsum([0, *(_CAPTION + round(side * shape) for side in sides)]).tolist()
    picture = Image.new("RGB", (width, tops[-1] + _GAP), PAPER)
    pen = ImageDraw.Draw(picture)
    for row, side, top in zip(rows, sides, tops, strict=False):
        font = ImageFont.load_default(min(15, side / 8))
        for column, (title, image, faded) in enumerate(row):
            left = _GAP + column * (side + _GAP)
            pen.text((left + 2, top + _CAPTION / 2), title, _FADED if faded else INK, font, anchor="lm")
            picture.paste(image.resize((side, round(side * shape)), Image.Resampling.NEAREST), (left, top + _CAPTION))
    return np.array(picture)


def number_slots(image: Image.Image, overview: Overview, positions: Mapping[int, Any]) -> None:
    """Write each slot's number where it stands, on an image of the room from above."""
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    for slot, position in positions.items():
        place = overview.pixel(*position[:2].tolist())
        pen.text(place, str(slot), INK, font, anchor="mm", stroke_width=2, stroke_fill=PAPER)


def as_image(rgb: NDArray[Any]) -> Image.Image:
    """From (H, W, 3) in 0..1."""
    return Image.fromarray((255 * rgb).round().astype(np.uint8))


def label_colors(labels: NDArray[Any]) -> NDArray[Any]:
    return _LABEL_COLORS.take(labels, axis=0, mode="wrap")
