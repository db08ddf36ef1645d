"""What holds for every registered room."""

import re
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from orsa_gym import SlotObservation
from orsa_gym.workflows.play import play
from tests.support import MATCH, PARTIAL, PUSH, ROOMS, ROOT, SORT, TOUR

pytestmark = pytest.mark.parametrize("env_id", ROOMS)


@pytest.mark.parametrize(
    ("wrap", "arguments"),
    [
        (False, {}),
        (True, {}),
        (False, {"continuous": True, "ground_truth": True}),
        (True, {"continuous": True, "ground_truth": True}),
        (False, {"observation": "state"}),
    ],
)
def test_both_libraries_checkers_pass(env_id, wrap, arguments):
    if wrap and env_id in (MATCH, TOUR):
        pytest.skip("The default model rightly warns that this floor is larger than any that it learned from")
    env = gym.make(env_id, render_mode="rgb_array", **arguments)
    env = SlotObservation(env) if wrap else env.unwrapped
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(env)
        sb3_check_env(env)
    has_slots = "slots" in env.observation_space.spaces
    unavoidable = ("different from the unwrapped", "infinity", "unconventional shape") if has_slots else ()
    assert [str(w.message) for w in caught if not any(text in str(w.message) for text in unavoidable)] == []


def test_the_spaces_are_those_of_partial_but_for_what_the_docs_say(env_id):
    env, partial = gym.make(env_id), gym.make(PARTIAL)
    ours, theirs = env.observation_space.spaces, partial.observation_space.spaces
    differing = {MATCH: {"agent", "pose", "goal", "showing"}, TOUR: {"agent", "pose"}, SORT: {"corner"}}
    assert {key for key in ours | theirs if ours.get(key) != theirs.get(key)} == differing.get(env_id, set())
    assert env.action_space == partial.action_space


def test_a_seed_gives_the_same_episode_whatever_came_before(env_id):
    fresh, used = (gym.make(env_id, ground_truth=True, objects=(6, 9)) for _ in range(2))
    for seed in range(5):
        used.reset(seed=seed)
        for _ in range(15):
            used.step(0)
    assert data_equivalence(fresh.reset(seed=9), used.reset(seed=9), exact=True)
    for action in 3 * [0, 1, 0, 0, 2, 0, 0, 0]:
        assert data_equivalence(fresh.step(action), used.step(action), exact=True)


def test_the_agent_starts_clear_of_every_object(env_id):
    env = gym.make(env_id, observation="state", ground_truth=True, objects=8)
    for seed in range(10 if env_id == TOUR else 100):
        observation, info = env.reset(seed=seed)
        assert np.hypot(*(info["object_positions"][:, :2] - observation["agent"][:2]).T).min() > 0.5 + 0.28


def test_the_native_batch_equals_gymnasiums_sync_form(env_id):
    arguments = {"ground_truth": True, "continuous": True, "max_episode_steps": 17}
    native, sync = gym.make_vec(env_id, 3, **arguments), gym.make_vec(env_id, 3, "sync", **arguments)
    assert data_equivalence(native.reset(seed=5), sync.reset(seed=5), exact=True)
    for actions in np.random.default_rng(0).uniform((0, -1), 1, (40, 3, 2)).astype(np.float32):
        assert data_equivalence(native.step(actions), sync.step(actions), exact=True)


def test_the_true_state_agrees_with_the_ground_truth(env_id):
    env = gym.make(env_id, observation="state", ground_truth=True)
    for seed in range(5):
        env.reset(seed=seed)
        observation, *_, info = [env.step(0) for _ in range(6)][-1]
        slots, present = observation["slots"][observation["presence"] > 0], info["object_present"]
        assert observation["slots"].shape == (10, 51 if env_id == MATCH else 17)
        assert observation["presence"].tolist() == [1] * present.sum() + [0] * (10 - present.sum())
        assert np.array_equal(slots[:, :3], info["object_positions"][present])
        assert np.array_equal(slots[:, 3:11], np.eye(8)[info["object_colors"][present]])
        assert np.array_equal(slots[:, 11:14], np.eye(3)[info["object_shapes"][present]])


@pytest.mark.parametrize("continuous", [False, True])
def test_the_solver_passes_the_reward_threshold(env_id, continuous):
    score = play(
        env_id,
        episodes=3 if env_id in (TOUR, SORT) else 10,
        scripted=True,
        room={"continuous": continuous},
        progress=False,
    )
    assert score.success_rate == 1
    assert score.mean_return > gym.spec(env_id).reward_threshold


def test_random_actions_are_far_below_the_reward_threshold(env_id):
    spec = gym.spec(env_id)
    count = 8 if env_id in (TOUR, SORT) else 40
    envs, rng = gym.make_vec(env_id, count, observation="state"), np.random.default_rng(0)
    envs.reset(seed=0)
    returns, playing = np.zeros(count), np.ones(count, bool)
    for actions in rng.integers(3, size=(spec.max_episode_steps, count)):
        _, rewards, terminated, *_ = envs.step(actions)
        returns += rewards * playing
        playing &= ~terminated
    assert returns.mean() < spec.reward_threshold - 0.5


def test_the_shipped_agent_succeeds_on_unseen_scenes(env_id):
    score = play(env_id, episodes=64, progress=False)
    assert score.episodes == 64
    assert score.success_rate >= {PUSH: 0.7, MATCH: 0.5, TOUR: 0.4, SORT: 0.35}.get(env_id, 0.9)


def test_the_docs_have_its_section_with_a_film_and_its_limits(env_id):
    sections = (ROOT / "docs/environments.md").read_text().split("\n## ")
    (section,), spec = [text for text in sections if text.startswith(env_id)], gym.spec(env_id)
    assert re.findall("^### (.*)", section, re.MULTILINE) == ["Task", "Scenes", "End"]
    assert (ROOT / "docs" / re.search(r"\((.*\.gif)\)", section)[1]).is_file()
    assert f"{spec.max_episode_steps} steps" in section
    assert f"threshold is {spec.reward_threshold}" in section
