from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from orsa_gym.metrics.probes import probe_accuracy
from orsa_gym.metrics.segmentation import (
    adjusted_mutual_information,
    adjusted_rand_index,
    lorm_miou,
    matched_ious,
    mulmon_miou,
)
from orsa_gym.metrics.tracking import Tracks

TRUTH, PREDICTED = np.array([0, 0, 0, 1, 1, 2]), np.array([4, 4, 6, 6, 6, 6])
label_maps = given(*2 * [arrays(np.uint8, (4, 5), elements=integers(0, 3))])


def test_one_slot_cannot_serve_two_objects():
    assert matched_ious(PREDICTED, TRUTH) == pytest.approx({0: 2 / 3, 1: 2 / 4, 2: 0})


def test_mulmons_miou_lets_objects_share_a_slot_and_rewards_those_out_of_view():
    assert mulmon_miou(PREDICTED, TRUTH, objects=3, slots=7) == pytest.approx((2 / 3 + 2 / 4 + 1 / 4 + 1) / 4)
    assert mulmon_miou(PREDICTED, TRUTH, objects=3, slots=2) == pytest.approx((2 / 3 + 2 / 4 + 1 / 4) / 4)


def test_lorms_miou_punishes_slots_that_swap_between_views():
    truth = np.array(2 * [[0, 1, 2]])
    assert lorm_miou(np.array([[5, 3, 4], [5, 3, 4]]), truth) == 1
    assert lorm_miou(np.array([[5, 3, 4], [5, 4, 3]]), truth) == pytest.approx(1 / 3)


def test_under_lorms_matching_a_missed_object_cannot_claim_the_backgrounds_slot():
    """Matching the objects alone by IoU would give the missed one 4 / 19, and a mean of 0.605."""
    truth = np.array([15 * [0] + 4 * [1] + 4 * [2]])
    assert lorm_miou(np.array([19 * [0] + 4 * [1]]), truth) == 0.5


@label_maps
def test_the_matching_is_the_best_of_all_assignments(predicted, truth):
    def iou(label, slot):
        return ((truth == label) & (predicted == slot)).sum() / ((truth == label) | (predicted == slot)).sum()

    best = max(sum(iou(label, order[label]) for label in np.unique(truth)) for order in permutations(range(4)))
    assert sum(matched_ious(predicted, truth).values()) == pytest.approx(best)


def assert_as_in_scikit_learn(predicted, truth):
    for ours, theirs in (
        (adjusted_rand_index, adjusted_rand_score),
        (adjusted_mutual_information, adjusted_mutual_info_score),
    ):
        assert ours(predicted, truth) == pytest.approx(theirs(truth.ravel(), predicted.ravel()), abs=1e-8)


@label_maps
def test_ari_and_ami_are_scikit_learns(predicted, truth):
    assert_as_in_scikit_learn(predicted, truth)


def test_ari_and_ami_are_scikit_learns_on_whole_scenes(views):
    masks = np.array(views[0].masks)
    for predicted in (np.roll(masks, 2, 2), views[1].masks, 0 * masks, 7 - masks):
        assert_as_in_scikit_learn(predicted, masks)


def test_a_probe_is_scikit_learns_logistic_regression_with_scenes_held_out():
    rng = np.random.default_rng(0)
    labels, scenes = rng.integers(3, size=300), np.arange(300) // 3
    features = (np.eye(3, 6)[labels] + rng.normal(0, 0.6, (300, 6))) * [1, 100, 0.01, 1, 1, 0]
    probe = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8))
    expected = np.mean(cross_val_predict(probe, features, labels, cv=PredefinedSplit(scenes % 5)) == labels)
    assert 0.6 < expected < 0.9
    assert probe_accuracy(features, labels, scenes) == pytest.approx(expected, abs=0.004)


def tracked(*frames):
    """Objects are at x = 0, 2 and 4. The first shows 40 pixels, the second 1. A frame is each slot's x, or None."""
    tracks, objects = Tracks(1, 3), np.array([[[0, 0], [2, 0], [4, 0]]])
    for frame in frames:
        places, presence = np.array([[[x or 0, 0] for x in frame]]), np.array([[x is not None for x in frame]])
        tracks.add(places, presence, objects, np.ones((1, 3), bool), np.array([40 * [1] + [2]]))
    return tracks


@pytest.mark.parametrize(
    ("frames", "switches", "kept"),
    [
        ([(None, None), (0.1, None), (0.2, 2)], 0, True),
        ([(0.1, 2), (2, 0.1), (0.1, 2)], 2, False),
        ([(0.1, None), (None, None), (0.1, None)], 1, False),
        ([(1, None)], 0, False),
    ],
)
def test_losing_or_changing_a_slot_is_a_switch(frames, switches, kept):
    tracks = tracked(*frames)
    assert (tracks.switches[tracks.seen].tolist(), tracks.kept.tolist()) == ([switches], [kept])
    assert tracks.errors[0, 0] == pytest.approx(frames[-1][0])


@pytest.mark.parametrize(
    ("slots", "right"), [((0,), True), ((0, 2), True), ((None,), False), ((0, 2, 4), False), ((0, 0.3), False)]
)
def test_a_count_lies_between_the_objects_seen_and_those_glimpsed_with_none_twice(slots, right):
    assert tracked(slots).counted.tolist() == [right]
