"""How well predicted masks match the true ones."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment


def matched_ious(predicted: NDArray[np.integer], truth: NDArray[np.integer]) -> dict[int, float]:
    """Each true label's IoU in one image, after one-to-one Hungarian matching. One left unmatched scores 0.

    Their mean is the strict mIoU. Both arguments are label maps of one shape.
    """
    labels, rows = np.unique(truth, return_inverse=True)
    slots, columns = np.unique(predicted, return_inverse=True)
    overlap = np.bincount((rows * len(slots) + columns).ravel(), minlength=len(labels) * len(slots))
    overlap = overlap.reshape(len(labels), len(slots))
    ious = overlap / (overlap.sum(0) + overlap.sum(1, keepdims=True) - overlap)
    scores = np.zeros(len(labels))
    matched_rows, matched_columns = linear_sum_assignment(ious, maximize=True)
    scores[matched_rows] = ious[matched_rows, matched_columns]
    return dict(zip(labels.tolist(), scores.tolist(), strict=True))
