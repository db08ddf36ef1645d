"""The measures for other people's scenes, on examples worked by hand."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orsa_gym
from orsa_gym.metrics.objects import false_masks, locate, object_ious, seen_objects
from orsa_gym.workflows.object_scores import object_floors


def painted(*spans, side=64):
    """A label map in which each (label, start, stop) fills those pixels, counted along the rows."""
    labels = np.zeros(side * side, np.uint8)
    for label, start, stop in spans:
        labels[start:stop] = label
    return labels.reshape(side, side)


def test_an_object_is_seen_from_ten_pixels_and_from_forty_at_twice_the_side():
    assert seen_objects(painted((1, 0, 9), (2, 10, 20)), 3).tolist() == [False, True, False]
    assert seen_objects(painted((1, 0, 39), (2, 40, 80), side=128), 2).tolist() == [False, True]


def test_two_objects_cannot_share_a_mask_and_the_background_is_no_mask():
    truth = painted((1, 0, 30), (2, 30, 40), (3, 100, 4000), (4, 50, 55))
    assert object_ious(painted((7, 0, 40)), truth).tolist() == [30 / 40, 0, 0]
    assert object_ious(painted(), truth).tolist() == [0, 0, 0]
    assert object_ious(painted((1, 0, 40)), painted()).size == 0


def test_an_object_too_small_to_be_seen_takes_no_mask_from_one_that_is():
    assert object_ious(painted((1, 0, 12)), painted((1, 0, 9), (2, 9, 39))).tolist() == [3 / 39]


def test_the_robot_is_not_scored_either_way():
    truth, robot = painted((1, 0, 20)), painted((1, 20, 200)) > 0
    predicted = painted((1, 0, 60), (2, 60, 215))
    assert (object_ious(predicted, truth, robot).tolist(), false_masks(predicted, truth, robot)) == ([1], 0)
    assert (object_ious(predicted, truth).tolist(), false_masks(predicted, truth)) == ([20 / 60], 1)


@pytest.mark.parametrize(("start", "stop", "count"), [(100, 109, 0), (100, 110, 1), (14, 34, 0), (15, 35, 1)])
def test_a_false_mask_has_ten_pixels_and_over_seventy_percent_of_them_on_the_background(start, stop, count):
    assert false_masks(painted((3, start, stop)), painted((1, 0, 20))) == count


def test_each_object_needs_a_slot_of_its_own_within_its_own_radius():
    objects, radii = np.array([(0, 0), (1, 0), (10, 0)]), np.array([1, 1, 0.1])
    located, extra = locate(np.array([(0.4, 0), (10, 0.2), (50, 50)]), objects, radii)
    assert (located.tolist(), extra) == ([True, False, False], 1)
    # The nearest pair would leave the second object without a slot.
    assert locate(np.array([(0.1, 0), (-0.9, 0)]), objects, radii).located.tolist() == [True, True, False]
    assert locate(np.array([(10, 0), (10, 0.01)]), objects, radii).extra_slots == 1


def test_a_scene_may_lack_slots_or_objects():
    none, one = np.zeros((0, 2)), np.zeros((1, 2))
    assert locate(none, one, np.ones(1)).located.tolist() == [False]
    assert locate(one, none, np.ones(0)).extra_slots == 1


@given(st.integers(0, 2**32 - 1), st.floats(1e-3, 1e3))
def test_located_is_the_best_of_all_matchings_in_any_unit(seed, unit):
    rng = np.random.default_rng(seed)
    (slots, objects), radii = rng.random((2, 4, 2)), rng.uniform(0.1, 0.5, 4)
    most = max((np.hypot(*(objects - order).T) <= radii).sum() for order in permutations(slots))
    assert locate(unit * slots, unit * objects, unit * radii).located.sum() == most


def test_the_floor_is_the_hue_rules_score(tmp_path):
    """A red object that the rule finds, a grey one that it misses, and a blue patch of paint."""
    images, masks = np.full((2, 64, 64, 3), 128, np.uint8), np.zeros((2, 64, 64), np.uint8)
    images[:, :8, :8], images[:, 40:48, :8] = (255, 0, 0), (0, 0, 255)
    masks[:, :8, :8], masks[:, 20:28, :8] = 1, 2
    with orsa_gym.DatasetWriter(tmp_path, orsa_gym.Camera(60)) as writer:
        writer.add_episode(images, masks=masks, poses=np.float32(2 * [[0, 0, 1, 1, 0, 0, 0]]))
    assert object_floors(orsa_gym.load_dataset(tmp_path)) == {"object_iou": 0.5, "false_masks": 1}
