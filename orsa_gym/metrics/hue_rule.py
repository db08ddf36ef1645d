"""The simplest rule that segments vivid objects on a grey ground: a floor to hold a model's masks against."""

import numpy as np
from matplotlib.colors import rgb_to_hsv
from numpy.typing import NDArray

_LEAST_SATURATION = 0.3
_HUE_BINS, _HALF_WIDTH = 72, 0.03  # the width is a share of the hue circle
_FEWEST_PIXELS, _MOST_GROUPS = 4, 10


def segment_by_hue(images: NDArray[np.floating]) -> NDArray[np.int64]:
    """Labels (...) for pixels (..., 3) in 0..1. Unsaturated ones are 0, and each peak of the rest's hues is a group."""
    hsv = rgb_to_hsv(images.reshape(-1, 3))
    labels, ungrouped = np.zeros(len(hsv), np.int64), np.flatnonzero(hsv[:, 1] > _LEAST_SATURATION)
    for label in range(1, _MOST_GROUPS + 1):
        if len(ungrouped) < _FEWEST_PIXELS:
            break
        hues = hsv[ungrouped, 0]
        counts, edges = np.histogram(hues, _HUE_BINS, (0, 1))
        apart = np.abs(hues - edges[counts.argmax() : counts.argmax() + 2].mean())
        near = np.minimum(apart, 1 - apart) < _HALF_WIDTH
        labels[ungrouped[near]], ungrouped = label, ungrouped[~near]
    return labels.reshape(images.shape[:-1])
