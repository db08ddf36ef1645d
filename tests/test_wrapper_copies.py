"""Copies and saved states of wrapped environments go on exactly as the original does, memory included."""

import copy
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv

import orsa_gym
from orsa_gym import Camera, OrsaError, RecordEpisodes, SlotObservation, VectorSlotObservation, get_state, set_state
from orsa_gym.models.presets import new_model
from orsa_gym.sb3 import VecRecordEpisodes, VecSlotObservation, make_slot_env
from orsa_gym.sb3.bridge import NativeVecEnv
from tests.support import PARTIAL
from tests.test_state import check_copies, check_restores, play, same, started, unpickled

SMALL = {"max_episode_steps": 7, "image_size": 16}


@pytest.fixture(scope="module")
def small():
    torch.manual_seed(0)
    return new_model("orsa-t", camera=Camera(60), width=8, image_size=(16, 16)).eval()


def test_a_copy_of_one_env_gives_the_same_next_100_steps(model):
    check_copies(started(SlotObservation(gym.make(PARTIAL), model)))


def test_one_env_is_restored(small):
    check_restores(lambda: SlotObservation(gym.make(PARTIAL, **SMALL), small), steps=10, before=3)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_is_copied_and_restored_on_the_step_that_ends_an_episode(small, tmp_path_factory, mode):
    def make():
        envs = gym.make_vec(PARTIAL, 2, autoreset_mode=mode, **SMALL)
        return VectorSlotObservation(RecordEpisodes(envs, tmp_path_factory.mktemp("data")), small)

    check_copies(started(make()), steps=10)
    check_restores(make, steps=10)


def play_vec(envs, steps=10):
    results = [envs.step(actions) for actions in np.random.default_rng(0).integers(3, size=(steps, envs.num_envs))]
    for info in (info for result in results for info in result[3]):
        info.get("episode", {}).pop("t", None)  # the wall clock
    return tuple((*result[:3], tuple(result[3])) for result in results)


@pytest.mark.parametrize("form", ["native", "dummy", "recorded"])
def test_an_sb3_env_is_copied_and_restored(small, tmp_path_factory, form):
    def make():
        folder = tmp_path_factory.mktemp("logs")
        if form == "recorded":
            return VecSlotObservation(VecRecordEpisodes(NativeVecEnv(gym.spec(PARTIAL), 2, SMALL), folder), small)
        options = {"vec_env_cls": DummyVecEnv} if form == "dummy" else {"monitor_dir": folder}
        return make_slot_env(PARTIAL, 2, env_kwargs=SMALL, model=small, **options)

    with closing(make()) as envs, closing(make()) as other:
        envs.reset()
        play_vec(envs, 3)
        twins, state = [copy.deepcopy(envs), unpickled(envs)], get_state(envs)
        expected = play_vec(envs)
        set_state(envs, state)
        other.set_state(unpickled(state))
        for twin in (*twins, envs, other):
            assert same(play_vec(twin), expected)


@pytest.mark.parametrize(("options", "cause"), [({"num_slots": 5}, "num_slots"), ({"model": None}, "model")])
def test_a_state_is_refused_by_a_wrapper_with_other_slots(small, options, cause):
    state = get_state(started(SlotObservation(gym.make(PARTIAL), small), 1))
    with pytest.raises(OrsaError, match=cause):
        set_state(SlotObservation(gym.make(PARTIAL), **{"model": small} | options), state)


def test_no_recorded_episode_jumps_across_a_restored_state(tmp_path):
    with RecordEpisodes(gym.make(PARTIAL, image_size=16), tmp_path) as env:
        state = started(env, 0).get_state()
        for _ in range(3):
            play(env, 2)
            env.set_state(state)
    assert [len(episode) for episode in orsa_gym.load_dataset(tmp_path)] == [3, 2, 2]
