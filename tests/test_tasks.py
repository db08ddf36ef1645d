from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orsa_gym import OrsaError
from orsa_gym.room.solver import Solver
from tests.support import ODD_ONE_OUT, PARTIAL, PUSH, RECALL, SHAPE

SEEDS = st.integers(0, 10_000)


def start(env_id, seed, **arguments):
    env = gym.make(env_id, ground_truth=True, **arguments)
    return env, *env.reset(seed=seed)


@given(SEEDS, st.integers(4, 10))
def test_in_shape_only_the_whole_cue_names_one_object(seed, count):
    _, observation, info = start(SHAPE, seed, objects=count)
    color, shape = np.flatnonzero(observation["goal"])
    by_color, by_shape = info["object_colors"] == color, info["object_shapes"] == shape - 8
    assert min(by_color.sum(), by_shape.sum()) >= 2
    assert np.flatnonzero(by_color & by_shape).tolist() == [info["target"]]


@given(SEEDS, st.integers(3, 10))
def test_the_odd_one_out_has_no_cue_and_the_only_lone_colour(seed, count):
    _, observation, info = start(ODD_ONE_OUT, seed, objects=count)
    lone = [color for color, times in Counter(info["object_colors"]).items() if times == 1]
    assert lone == [info["object_colors"][info["target"]]]
    assert not observation["goal"].any()


@pytest.mark.parametrize(("env_id", "objects"), [(SHAPE, (3, 4)), (ODD_ONE_OUT, 2)])
def test_too_few_objects_for_a_task_are_refused(env_id, objects):
    with pytest.raises(OrsaError, match="at least"):
        gym.make(env_id, objects=objects)


@given(SEEDS)
def test_recall_turns_a_full_circle_and_never_shows_the_cue_with_the_room(seed):
    env, first, info = start(RECALL, seed)
    seen = [first] + [env.step(action)[0] for action in np.random.default_rng(seed).integers(3, size=12)]
    assert seen[-1]["agent"] == pytest.approx(first["agent"], abs=1e-2)
    assert seen[3]["agent"][2:] == pytest.approx([-first["agent"][3], first["agent"][2]], abs=1e-2)
    seen += [env.step(1)[0] for _ in range(3)]
    assert [(view["image"].any(), view["goal"].any()) for view in seen] == 12 * [(True, False)] + 4 * [(False, True)]
    assert seen[-1]["goal"].argmax() == info["object_colors"][info["target"]]


@given(SEEDS, st.integers(1, 10))
def test_a_push_starts_a_metre_out_with_everything_at_rest_in_the_room(seed, count):
    env, _, before = start(PUSH, seed, objects=count)
    after = [env.step(1) for _ in range(4)][-1][4]
    radii = np.hypot(*before["object_positions"][:, :2].T)
    assert 1 <= radii[before["target"]] <= radii.max() <= 2.3
    assert after["object_positions"] == pytest.approx(before["object_positions"], abs=1e-2), "they settle a little"
    assert after["arrangement"] == 0


def test_a_push_succeeds_when_the_target_is_within_half_a_metre_of_the_middle():
    env, _, info = start(PUSH, 0, reward="sparse")
    solver, steps = Solver(env.unwrapped), []
    while not (steps and any(steps[-1][2:4])):
        steps.append(env.step(solver.act()))
    radii = [np.hypot(*step[4]["object_positions"][info["target"], :2]) for step in steps]
    assert radii[-1] <= 0.5 < min(radii[:-1])
    assert [step[1] for step in steps] == (len(steps) - 1) * [0] + [1]
    assert steps[-1][4]["arrangement"] > 0


def test_objects_are_fixed_in_the_other_tasks():
    env, _, before = start(PARTIAL, 0)
    solver = Solver(env.unwrapped)
    while not env.step(solver.act())[2]:
        pass
    assert np.array_equal(env.unwrapped.step(0)[4]["object_positions"], before["object_positions"])
