"""How well predicted masks match the true ones. Both are label maps of one shape, and the true background is 0."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln
from scipy.stats import entropy

Labels = NDArray[np.integer]

_LEAST_MULMON_IOU = 0.05


def matched_ious(predicted: Labels, truth: Labels) -> dict[int, float]:
    """Each true label's IoU after one-to-one Hungarian matching. One left unmatched scores 0.

    Over one image, their mean is the strict mIoU.
    """
    labels, overlap = _overlap(predicted, truth)
    ious = _ious(overlap)
    return dict(zip(labels.tolist(), _match(ious, ious).tolist(), strict=True))


def mulmon_miou(predicted: Labels, truth: Labels, objects: int, slots: int) -> float:
    """Of one image of a scene with so many objects. Each true mask takes its best slot, even one already taken.

    An object out of view scores 1 if some slot is empty.
    """
    labels, overlap = _overlap(predicted, truth)
    best = _ious(overlap).max(1)
    out_of_view = objects + 1 - len(labels)
    return float(best[best > _LEAST_MULMON_IOU].sum() + out_of_view * (overlap.shape[1] < slots)) / (objects + 1)


def lorm_miou(predicted: Labels, truth: Labels) -> float:
    """Of all the views of one scene: the objects' mean IoU under one matching. It needs an object in view.

    The matching has the largest total intersection, and the background takes part in it (LORM's Eq. 13).
    """
    labels, overlap = _overlap(predicted, truth)
    return float(_match(_ious(overlap), overlap)[labels > 0].mean())


def adjusted_rand_index(predicted: Labels, truth: Labels) -> float:
    """ARI (Hubert and Arabie, 1985): agreement on which pairs of pixels go together, 0 by chance and 1 at best."""
    overlap = _overlap(predicted, truth)[1].astype(np.float64)
    both, true, guessed, pairs = (
        (counts * (counts - 1)).sum() for counts in (overlap, overlap.sum(1), overlap.sum(0), overlap.sum())
    )
    if both == true == guessed:
        return 1.0
    by_chance = true * guessed / pairs
    return float((both - by_chance) / ((true + guessed) / 2 - by_chance))


def adjusted_mutual_information(predicted: Labels, truth: Labels) -> float:
    """AMI (Vinh, Epps and Bailey, 2010), over the mean of the two entropies: 0 by chance and 1 at best."""
    overlap = _overlap(predicted, truth)[1]
    if np.count_nonzero(overlap) == overlap.shape[0] == overlap.shape[1]:
        return 1.0
    true, guessed = overlap.sum(1), overlap.sum(0)
    entropies, by_chance = entropy(true) + entropy(guessed), _expected_information(true, guessed)
    return float((entropies - entropy(overlap.ravel()) - by_chance) / (entropies / 2 - by_chance))


def _expected_information(true: Labels, guessed: Labels) -> float:
    """Between labellings with these counts, shuffled: each overlap is hypergeometric."""
    total, expected = true.sum(), 0.0
    log_factorial = gammaln(np.arange(total + 1) + 1)
    for a in true:
        for b in guessed:
            shared = np.arange(max(1, a + b - total), min(a, b) + 1)
            ways = log_factorial[[a, b, total - a, total - b]].sum() - log_factorial[total]
            log_chance = ways - log_factorial[[shared, a - shared, b - shared, total - a - b + shared]].sum(0)
            expected += np.exp(log_chance) @ (shared / total * np.log(total / a * shared / b))
    return expected


def _overlap(predicted: Labels, truth: Labels) -> tuple[Labels, NDArray[np.int64]]:
    """The true labels that occur, and how many pixels each shares with each slot that occurs."""
    slots = int(predicted.max()) + 1
    cells = np.bincount((truth.astype(np.int64) * slots + predicted).ravel(), minlength=(int(truth.max()) + 1) * slots)
    overlap = cells.reshape(-1, slots)
    labels = np.flatnonzero(overlap.any(1))
    return labels, overlap[labels][:, overlap.any(0)]


def _ious(overlap: NDArray[np.int64]) -> NDArray[np.float64]:
    return overlap / (overlap.sum(0) + overlap.sum(1, keepdims=True) - overlap)


def _match(ious: NDArray[np.float64], gains: NDArray[np.number]) -> NDArray[np.float64]:
    scores = np.zeros(len(ious))
    rows, columns = linear_sum_assignment(gains, maximize=True)
    scores[rows] = ious[rows, columns]
    return scores
