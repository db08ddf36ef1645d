"""Measures for other people's scenes, which depend on no unit and no number of slots.

Label maps are (H, W) with 0 for the background, and object `i` has the true label `i + 1`. A `robot` mask marks pixels
that are not scored either way. A mask counts from 10 pixels at 64x64, and from the same share of any other image.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

Labels = NDArray[np.integer]
Mask = NDArray[np.bool_]

SEEN_SHARE = 10 / 64**2
VIEWS_TO_LOCATE = 10

_FALSE_SHARE = 0.7  # of a mask, on the background
_EXTRA_RADII = 3


class Location(NamedTuple):
    located: Mask  # (N,): whether each object has a slot of its own within its radius
    extra_slots: int  # those that are no object's own, within three radii


def seen_objects(truth: Labels, objects: int) -> Mask:
    """(objects,): which of them cover enough of this frame."""
    return np.bincount(truth.ravel(), minlength=objects + 1)[1 : objects + 1] >= SEEN_SHARE * truth.size


def object_ious(predicted: Labels, truth: Labels, robot: Mask | None = None) -> NDArray[np.float64]:
    """The IoU of each seen object of one frame, after one-to-one matching to masks other than the background's."""
    overlap = _overlap(predicted, truth, robot)
    union = overlap.sum(0) + overlap.sum(1, keepdims=True) - overlap
    ious = (overlap / union.clip(min=1))[1:, 1:][seen_objects(truth, len(overlap) - 1)]
    matched, scores = linear_sum_assignment(ious, maximize=True), np.zeros(len(ious))
    scores[matched[0]] = ious[matched]
    return scores


def false_masks(predicted: Labels, truth: Labels, robot: Mask | None = None) -> int:
    """How many masks of one frame, other than the background's, are large enough and lie over 70% on the background.

    A mask's pixels on the robot are part of its area and no background, so a mask of the robot is not false.
    """
    on_background = _overlap(predicted, truth, robot)[0, 1:]
    areas = np.bincount(predicted.ravel())[1:]
    return int(np.sum((areas >= SEEN_SHARE * truth.size) & (on_background > _FALSE_SHARE * areas)))


def locate(slots: NDArray[Any], objects: NDArray[Any], radii: NDArray[Any]) -> Location:
    """Hold the horizontal positions of the present slots (K, 2) against those of objects (N, 2) with radii (N,)."""
    gaps = np.linalg.norm(objects[:, None] - slots, axis=-1) / radii[:, None]
    return Location(_have_own_slots(gaps, 1), len(slots) - int(_have_own_slots(gaps, _EXTRA_RADII).sum()))


def _have_own_slots(gaps: NDArray[Any], limit: float) -> Mask:
    """As many objects as can be get a slot within the limit, and among such matchings the nearest one is taken."""
    near, owned = gaps <= limit, np.zeros(len(gaps), bool)
    matched = linear_sum_assignment(np.where(near, gaps, limit * (len(gaps) + 1)))
    owned[matched[0]] = near[matched]
    return owned


def _overlap(predicted: Labels, truth: Labels, robot: Mask | None) -> NDArray[np.int64]:
    """How many pixels off the robot each true label (a row) shares with each predicted one (a column)."""
    shape = int(truth.max()) + 1, int(predicted.max()) + 1
    cells = np.ravel_multi_index((truth, predicted), shape)
    return np.bincount(cells.ravel() if robot is None else cells[~robot], minlength=shape[0] * shape[1]).reshape(shape)
