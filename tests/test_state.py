"""Copies and saved states go on exactly as the original does."""

import copy
import pickle
import re
from collections import deque
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv

import orsa_gym
from orsa_gym import OrsaError, get_state, set_state
from orsa_gym.room.tasks import TouchColor
from orsa_gym.room.variations import Variations, Varied
from tests.support import FULL, PARTIAL, PUSH, RECALL, ROOMS, ROOT, TOUR, Foreign


def unpickled(value):
    return pickle.loads(pickle.dumps(value))


def play(env, steps, seed=0):
    """Mostly forward, so that things are hit. An ended episode is followed by an unseeded reset."""
    many, results = isinstance(env, VectorEnv), []
    for action in np.random.default_rng(seed).choice(3, (steps, env.num_envs) if many else steps, p=[0.7, 0.2, 0.1]):
        results.append(result := copy.deepcopy(env.step(action)))
        result[4].get("episode", {}).pop("t", None)  # the wall clock
        ended = np.logical_or(*result[2:4])
        if not many and ended and not isinstance(env, wrappers.Autoreset):
            results.append(env.reset())
        elif many and ended.any() and env.metadata["autoreset_mode"] == AutoresetMode.DISABLED:
            results.append(env.reset(options={"reset_mask": ended}))
    return tuple(results)


def started(env, steps=7, seed=0):
    env.reset(seed=seed)
    play(env, steps, seed)
    return env


def same(ours, theirs):
    return data_equivalence(ours, theirs, exact=True)


def check_restores(make, steps=100, before=7):
    """Into the same environment twice, into one in another episode, and into one that was never reset."""
    env = started(make(), before)
    state = get_state(env)
    expected = play(env, steps)
    for other in (env, env, started(make(), 3, seed=9), make()):
        set_state(other, state)
        assert same(play(other, steps), expected)
    set_state(env, unpickled(state))
    assert same(play(env, steps), expected)
    assert not same(play(env, steps), expected)


def check_copies(env, steps=100):
    twins = copy.deepcopy(env), unpickled(env)
    expected = play(env, steps)
    env.close()
    for twin in twins:
        with closing(twin):
            assert same(play(twin, steps), expected)


@pytest.mark.parametrize("observation", ["image", "state"])
@pytest.mark.parametrize("env_id", ROOMS)
def test_a_room_goes_on_from_a_copy_or_a_state_as_it_would_have(env_id, observation):
    def make():
        return gym.make(env_id, observation=observation, ground_truth=True, image_size=16, objects=(6, 7))

    check_copies(started(make()))
    check_restores(make)


@pytest.mark.parametrize(
    ("env_id", "mode"),
    [*((env_id, "NextStep") for env_id in ROOMS if env_id != TOUR), (PUSH, "SameStep"), (RECALL, "Disabled")],
)
def test_a_vector_room_goes_on_across_autoresets_as_it_would_have(env_id, mode):
    def make():
        return gym.make_vec(env_id, 3, autoreset_mode=mode, max_episode_steps=20, image_size=16, num_threads=2)

    check_copies(started(make(), 20))
    check_restores(make, 45, before=20)


def test_a_state_saved_while_an_object_is_being_pushed_is_exact():
    env, moves = gym.make(PUSH, observation="state", objects=10), 0
    seen = env.reset(seed=1)[0]
    for step in range(80):
        state, before = get_state(env), seen["slots"]
        expected = play(env, 3, step)
        set_state(env, state)
        assert same(play(env, 3, step), expected)
        seen = env.unwrapped.look()[0]
        moves += np.abs(seen["slots"] - before).max() > 0.01
    assert moves > 5


@pytest.mark.parametrize("count", [None, 2])
def test_a_copy_of_a_room_that_has_drawn_with_opengl_draws_the_same(opengl, count):
    arguments = {"renderer": "mujoco", "image_size": 16, "max_episode_steps": 3}
    env = gym.make_vec(PUSH, count, **arguments) if count else gym.make(PUSH, **arguments)
    check_copies(started(env, 1), 4)


def test_a_room_can_be_copied_before_its_first_reset():
    env = gym.make(PARTIAL)
    twin = unpickled(env)
    with pytest.raises(gym.error.ResetNeeded):
        twin.step(0)
    assert same(twin.reset(seed=3), env.reset(seed=3))


def test_a_pickled_room_goes_on_in_another_process(tmp_path, python):
    env = started(gym.make(PUSH))
    (tmp_path / "env.pickle").write_bytes(pickle.dumps(env))
    code = f"import pickle; print(pickle.load(open({str(tmp_path / 'env.pickle')!r}, 'rb')).step(0)[0]['image'].sum())"
    assert int(python("-c", code).stdout) == env.step(0)[0]["image"].sum()


def test_the_docs_planner_runs_as_written():
    text = (ROOT / "docs/environments.md").read_text().split("## Copying and restoring")[1]
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names := {})
    assert names["reward"] == max(names["rewards"]) > min(names["rewards"])


def flat(env):
    return wrappers.FlattenObservation(env)


class Smoothed(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.latest, self.rng, self.mean = deque(maxlen=5), np.random.default_rng(), np.mean

    def reward(self, reward):
        self.latest.append(reward)
        return self.mean(self.latest) + self.rng.random()


WRAPPERS = {
    "autoreset": wrappers.Autoreset,
    "statistics": wrappers.RecordEpisodeStatistics,
    "sticky": lambda env: wrappers.StickyAction(env, 0.5, (1, 4)),
    "delay": lambda env: wrappers.DelayObservation(env, 2),
    "time": wrappers.TimeAwareObservation,
    "stack": lambda env: wrappers.FrameStackObservation(env, 3),
    "skip": lambda env: wrappers.MaxAndSkipObservation(flat(env), 2),
    "normalize": lambda env: wrappers.NormalizeReward(wrappers.NormalizeObservation(flat(env))),
    "varied": lambda env: Varied(env, Variations(moving_objects=1, black_frames=1, noisy_poses=1)),
    "own": Smoothed,
}


@pytest.mark.parametrize("before", [7, 10], ids=["within", "at the limit"])
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_state_includes_the_wrappers(name, before):
    check_restores(lambda: WRAPPERS[name](gym.make(PARTIAL, image_size=8, max_episode_steps=10)), 15, before)


@pytest.mark.parametrize("form", ["vector_entry_point", "sync"])
def test_a_state_includes_the_vector_wrappers(form):
    def make():
        envs = wrappers.vector.FlattenObservation(gym.make_vec(PARTIAL, 2, form, image_size=8, max_episode_steps=7))
        envs = wrappers.vector.NormalizeReward(wrappers.vector.NormalizeObservation(envs))
        return wrappers.vector.RecordEpisodeStatistics(envs)

    check_restores(make, 20)


class InTurn(TouchColor):
    def __init__(self):
        self.targets = []

    def choose_target(self, scene, rng):
        self.targets.append(len(self.targets) % 3)
        return self.targets[-1]


def test_a_tasks_own_attributes_are_copied_and_restored():
    def make():
        return gym.make(PARTIAL, task="tests.test_state:InTurn", image_size=8, max_episode_steps=5)

    check_copies(started(make()), 20)
    check_restores(make, 20)


def test_the_rooms_own_methods_leave_out_the_wrappers():
    env = started(gym.make(RECALL, max_episode_steps=9))
    state = env.unwrapped.get_state()
    seen, _, _, truncated, _ = env.step(0)
    env.unwrapped.set_state(state)
    again, _, _, truncated_again, _ = env.step(0)
    assert same(seen, again)
    assert (truncated, truncated_again) == (False, True)


def test_a_state_fits_the_same_room_shown_in_another_way():
    env, planner = started(gym.make(PUSH, ground_truth=True)), gym.make(PUSH, observation="state", objects=[3, 4])
    set_state(planner, get_state(env))
    for _ in range(10):
        (_, reward, *_, info), (seen, planned, *_) = env.step(0), planner.step(0)
        assert reward == planned
        assert np.array_equal(seen["slots"][:4, :3], info["object_positions"])


def test_editing_a_scene_in_place_does_not_reach_a_saved_state():
    room = started(gym.make(PARTIAL, ground_truth=True)).unwrapped
    state, expected, scene = room.get_state(), room.look(), room.scene
    scene.shapes[:] = (scene.shapes + 1) % 3
    room.rearrange(scene)
    assert not same(room.look(), expected)
    room.set_state(state)
    assert same(room.look(), expected)


def test_a_generator_of_another_kind_is_restored():
    env, other = started(gym.make(PARTIAL)), gym.make(PARTIAL)
    env.unwrapped.np_random = np.random.Generator(np.random.MT19937(0))
    set_state(other, get_state(env))
    assert same(other.reset(), env.reset())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.make(FULL), "view = 'full'.*'partial'"),
        (lambda: gym.make(PUSH), "task = .*PushToMiddle.*TouchColor"),
        (lambda: gym.make(PARTIAL, objects=5), r"objects = \(5, 5\)"),
        (lambda: gym.make(PARTIAL, split="test"), "split = 'test'"),
        (lambda: gym.make(PARTIAL, max_episode_steps=9), "max_episode_steps = 9"),
        (lambda: gym.make(PARTIAL).unwrapped, "of RoomEnv, so .* RoomEnv in OrderEnforcing in TimeLimit"),
        (lambda: gym.make_vec(PARTIAL, 1), "of RoomVectorEnv"),
    ],
)
def test_a_state_of_another_room_is_refused_by_name_and_changes_nothing(make, cause):
    env = started(gym.make(PARTIAL))
    twin = copy.deepcopy(env)
    with pytest.raises(OrsaError, match=cause):
        set_state(env, get_state(started(make(), 2, seed=4)))
    assert same(play(env, 5), play(twin, 5))


def test_a_state_of_another_number_of_rooms_is_refused():
    with pytest.raises(OrsaError, match="num_envs = 1"):
        gym.make_vec(PARTIAL, 2).set_state(gym.make_vec(PARTIAL, 1).get_state())


def test_what_has_no_state_to_give_is_refused_by_name():
    with pytest.raises(OrsaError, match=r"Foreign.*get_state\(\)"):
        get_state(wrappers.TimeLimit(Foreign(), 5))
    with pytest.raises(OrsaError, match="not a dict"):
        set_state(gym.make(PARTIAL), {})
    env = Smoothed(gym.make(PARTIAL))
    env.log = iter([1])
    with pytest.raises(OrsaError, match=r"Smoothed.*log.*get_own_state"):
        get_state(env)


class Rewindable(Foreign):
    def get_state(self):
        return self.time

    def set_state(self, state):
        self.time = state


class Counting(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.steps, self.log = 0, iter([1])

    def step(self, action):
        self.steps += 1
        return self.env.step(action)

    def get_own_state(self):
        return self.steps

    def set_own_state(self, state):
        self.steps = state


def test_anyones_environment_and_wrapper_can_take_part():
    env = started(Counting(Rewindable()), 3)
    state = orsa_gym.get_state(env)
    play(env, 4)
    orsa_gym.set_state(env, state)
    assert (env.steps, env.unwrapped.time) == (3, 3)
