import copy
import gc
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv

import orsa_gym
from orsa_gym import Camera, OrsaError, RecordEpisodes
from orsa_gym.sb3 import VecRecordEpisodes
from orsa_gym.sb3.bridge import NativeVecEnv
from tests.support import FOREIGN_KEYS, PARTIAL, Foreign

ROOM = {"ground_truth": True, "max_episode_steps": 7, "image_size": 16}
FOREIGN = FOREIGN_KEYS | {"camera": Camera(45)}
ENVS, STEPS = 3, 30


def actions():
    return np.random.default_rng(0).choice(3, (STEPS, ENVS), p=[0.8, 0.1, 0.1])


def assert_replays(dataset):
    """Each stored episode is what a bare room gives for its actions, and each room's episodes are all there."""
    unmatched = list(dataset)
    for seed in range(ENVS):
        env = gym.make(PARTIAL, **ROOM)
        observation, info = env.reset(seed=seed)
        while found := [one for one in unmatched if one.scene_seed[0] == info["scene_seed"]]:
            unmatched.remove(episode := found[0])
            steps = [(observation, 0, False, False, info), *map(env.step, episode.actions[1:])]
            observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
            for name, key in {"images": "image", "poses": "pose", "agent": "agent", "goal": "goal"}.items():
                assert np.array_equal(episode[name], [one[key] for one in observations])
            assert np.array_equal(episode.masks, [one["segmentation"] for one in infos])
            assert episode.rewards == pytest.approx(rewards)
            assert episode.terminated.tolist() == list(terminated)
            assert np.array_equal(episode.terminated | episode.truncated, np.logical_or(terminated, truncated))
            observation, info = env.reset()
    assert not unmatched


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("form", ["vector_entry_point", "sync"])
def test_a_vector_envs_episodes_replay_in_every_autoreset_mode(tmp_path, form, mode):
    arguments = {"vector_kwargs": {"autoreset_mode": mode}} if form == "sync" else {"autoreset_mode": mode}
    envs = RecordEpisodes(gym.make_vec(PARTIAL, ENVS, form, **arguments, **ROOM), tmp_path)
    envs.reset(seed=0)
    ends = 0
    for action in actions():
        ended = np.logical_or(*envs.step(action)[2:4])
        ends += ended.sum()
        if mode == AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    envs.close()
    dataset = orsa_gym.load_dataset(tmp_path)
    assert sum(one.terminated[-1] or one.truncated[-1] for one in dataset) == ends >= 3 * ENVS
    assert_replays(dataset)


@pytest.mark.parametrize("native", [True, False])
def test_an_sb3_envs_episodes_replay(tmp_path, native):
    makers = ENVS * [partial(gym.make, PARTIAL, **ROOM)]
    envs = VecRecordEpisodes(NativeVecEnv(gym.spec(PARTIAL), ENVS, ROOM) if native else DummyVecEnv(makers), tmp_path)
    envs.seed(0)
    envs.reset()
    for action in actions():
        envs.step(action)
    envs.close()
    dataset = orsa_gym.load_dataset(tmp_path)
    assert sum(len(episode) - 1 for episode in dataset) == ENVS * STEPS
    assert_replays(dataset)


def test_it_stores_what_collect_stores(tmp_path):
    recorded = RecordEpisodes(gym.make(PARTIAL, **ROOM), tmp_path / "wrapper")
    collected = orsa_gym.collect(recorded, tmp_path / "collect", episodes=3, policy="random", progress=False)
    recorded.close()
    dataset = orsa_gym.load_dataset(tmp_path / "wrapper")
    assert (dataset.names, dataset.camera, dataset.consecutive) == (collected.names, collected.camera, True)
    for ours, theirs in zip(dataset, collected, strict=True):
        assert all(np.array_equal(ours[name], theirs[name]) for name in dataset.names)


def play(env, steps):
    env.reset()
    for _ in range(steps):
        env.step(1)
    return env


def brightness(folder):
    return [(episode.images[:, 0, 0, 0] // 10).tolist() for episode in orsa_gym.load_dataset(folder)]


def test_a_long_episode_is_stored_in_pieces_and_a_cut_one_is_kept(tmp_path):
    with RecordEpisodes(Foreign(length=8), tmp_path, max_frames=4, **FOREIGN) as env:
        for steps in (8, 0, 2, 1):
            play(env, steps)
    assert brightness(tmp_path) == [[0, 1, 2, 3], [4, 5, 6, 7], [8], [0, 1, 2], [0, 1]]
    assert [one.terminated[-1] for one in orsa_gym.load_dataset(tmp_path)] == [False, False, True, False, False]


def test_ended_episodes_are_kept_without_a_close_and_can_be_added_to(tmp_path):
    play(RecordEpisodes(Foreign(length=2), tmp_path, **FOREIGN), 2)
    gc.collect()
    play(RecordEpisodes(Foreign(length=1), tmp_path, resume=True, **FOREIGN), 1).close()
    assert brightness(tmp_path) == [[0, 1, 2], [0, 1]]


def test_a_copy_steps_on_and_records_nothing(tmp_path):
    with play(RecordEpisodes(Foreign(length=3), tmp_path, **FOREIGN), 1) as env:
        with copy.deepcopy(env) as twin:
            assert [twin.step(0)[2] for _ in range(2)] == [False, True]
        env.step(1)
    assert brightness(tmp_path) == [[0, 1, 2]]


def test_infos_that_are_no_arrays_of_numbers_are_left_out(tmp_path):
    class Talkative(Foreign):
        def step(self, action):
            return *super().step(action)[:4], {"target": "mug", "object_colors": [1] * self.time, "scene_seed": 4}

        def reset(self, **arguments):
            return super().reset(**arguments)[0], {"target": "mug", "object_colors": [], "scene_seed": 4}

    play(RecordEpisodes(Talkative(), tmp_path, **FOREIGN), 3).close()
    assert {"target", "object_colors", "scene_seed"} & set(orsa_gym.load_dataset(tmp_path).names) == {"scene_seed"}


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (Foreign, FOREIGN_KEYS, "no `camera`"),
        (Foreign, {}, "no key 'image'"),
        (Foreign, FOREIGN | {"max_frames": 1}, "max_frames must be"),
        (lambda: DummyVecEnv([Foreign]), FOREIGN, "VecRecordEpisodes"),
        (lambda: orsa_gym.SlotObservation(gym.make(PARTIAL)), {}, "inside the slot wrapper"),
    ],
)
def test_a_mistake_writes_nothing(tmp_path, make, options, cause):
    with pytest.raises(OrsaError, match=cause):
        RecordEpisodes(make(), tmp_path / "data", **options)
    assert not (tmp_path / "data").exists()


def test_a_reader_sees_episodes_while_they_are_recorded(tmp_path):
    with RecordEpisodes(Foreign(length=2), tmp_path, save_seconds=0, **FOREIGN) as env:
        play(env, 2)
        dataset = orsa_gym.load_dataset(tmp_path)
        play(env, 2), play(env, 1)
        assert (len(dataset), dataset.refresh(), dataset.being_written) == (1, 1, True)
    assert (dataset.being_written, dataset.refresh()) == (False, 1)
