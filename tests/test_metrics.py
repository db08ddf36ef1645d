from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers

from orsa_gym.metrics.segmentation import matched_ious


def test_one_slot_cannot_serve_two_objects():
    truth, predicted = np.array([0, 0, 0, 1, 1, 2]), np.array([4, 4, 6, 6, 6, 6])
    assert matched_ious(predicted, truth) == pytest.approx({0: 2 / 3, 1: 2 / 4, 2: 0})


@given(*2 * [arrays(np.uint8, (4, 5), elements=integers(0, 3))])
def test_the_matching_is_the_best_of_all_assignments(predicted, truth):
    def iou(label, slot):
        return ((truth == label) & (predicted == slot)).sum() / ((truth == label) | (predicted == slot)).sum()

    best = max(sum(iou(label, order[label]) for label in np.unique(truth)) for order in permutations(range(4)))
    assert sum(matched_ious(predicted, truth).values()) == pytest.approx(best)
