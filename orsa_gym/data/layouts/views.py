"""What the layouts share whose views are a picture file each, perhaps with a mask, depth or alpha beside it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from orsa_gym.data.layouts import pictures
from orsa_gym.data.layouts.base import Frame, Layout, Lens, Scene

_MILLIMETRE = 0.001


@dataclass(frozen=True)
class View:
    picture: Path
    mask: Path | None = None
    depth: Path | None = None
    alpha: Path | None = None
    depth_scale: float | None = None  # the source's own
    lens: Callable[[int, int], Lens | None] = lambda width, height: None


class ViewsLayout(Layout):
    upright = False
    _has_masks = False

    def survey(self, views: Iterable[View]) -> None:
        """Settle, from all scenes' views, which arrays the dataset has. Depth can be unknown, but a mask cannot."""
        views = list(views)
        unmasked = [view.picture for view in views if not view.mask]
        self._has_masks, self.has_depths = not unmasked, any(map(self._has_depth, views))
        if 0 < len(unmasked) < len(views):
            self.notes.add("The masks were left out, since some pictures have none", *unmasked)

    def scene(self, views: Sequence[View], arrays: dict[str, Any]) -> Scene:
        return Scene(len(views), map(self._frame, views), arrays, partial(pictures.scene_labels, notes=self.notes))

    def _frame(self, view: View) -> Frame:
        picture, how = (
            pictures.read_picture(view.picture, self.notes, self.upright),
            (self.options.allow_pickle, self.upright),
        )
        if view.alpha:
            alpha = pictures.read_picture(view.alpha, self.notes, self.upright).convert("L")
            picture.putalpha(alpha.resize(picture.size, Image.Resampling.BILINEAR))
        mask = pictures.read_mask(view.mask, *how) if view.mask and self._has_masks else None
        depth = None
        if view.depth and self._has_depth(view):
            depth = scaled_depth(pictures.read_map(view.depth, *how), self.options.depth_scale or view.depth_scale)
        return Frame(view.picture, picture, view.lens(*picture.size), mask, depth)

    def _has_depth(self, view: View) -> bool:
        if view.depth and pictures.is_visualisation(view.depth):
            self.notes.left_out("since depth in 8 bits or in colour gives no distances", [view.depth])
            return False
        return bool(view.depth)


def scaled_depth(values: NDArray[Any], scale: float | None) -> NDArray[np.float32]:
    """By default whole numbers are thousandths of the poses' unit, as depth cameras write them."""
    return (values * (scale or (1.0 if values.dtype.kind == "f" else _MILLIMETRE))).astype(np.float32)
