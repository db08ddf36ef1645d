import multiprocessing
import zlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from orsa_gym import OrsaError
from tests.support import FULL, PARTIAL, PUSH


@pytest.mark.parametrize("env_id", [PARTIAL, FULL, PUSH])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("threads", [1, 3])
def test_native_form_equals_gymnasiums_sync_form_on_any_number_of_threads(env_id, mode, threads):
    arguments = {"ground_truth": True, "max_episode_steps": 7, "objects": (2, 6)}
    native = gym.make_vec(env_id, 4, autoreset_mode=mode, num_threads=threads, **arguments)
    sync = gym.make_vec(env_id, 4, "sync", {"autoreset_mode": mode}, **arguments)
    assert data_equivalence(native.reset(seed=5), sync.reset(seed=5), exact=True)
    endings = np.zeros(2)
    for actions in np.random.default_rng(0).choice(3, (40, 4), p=[0.8, 0.1, 0.1]):
        ours, theirs = native.step(actions), sync.step(actions)
        assert data_equivalence(ours, theirs, exact=True)
        endings += ours[2].sum(), ours[3].sum()
        if mode == AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (native, sync)]
            assert data_equivalence(*resets, exact=True)
    assert endings.tolist().count(0) == (env_id == PUSH), "a push takes longer than these episodes"


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_many_rooms_drawn_by_racing_threads_are_whole_when_the_step_returns(mode):
    def play(threads):
        envs = gym.make_vec(PARTIAL, 48, autoreset_mode=mode, num_threads=threads, max_episode_steps=25)
        envs.reset(seed=0)
        return [
            zlib.crc32(envs.step(actions)[0]["image"])
            for actions in np.random.default_rng(0).integers(3, size=(80, 48))
        ]

    assert play(1) == play(2) == play(5)


def test_native_form_enforces_the_registered_time_limit():
    envs = gym.make_vec(PARTIAL, 2)
    envs.reset(seed=0)
    assert [envs.step([1, 2])[3].all() for _ in range(61)] == [False] * 59 + [True, False]


@pytest.mark.parametrize("context", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_worker_processes_draw_the_same_frames(context):
    expected = gym.make_vec(PARTIAL, 2).reset(seed=1)[0]
    workers = gym.make_vec(PARTIAL, 2, "async", {"context": context})
    assert data_equivalence(dict(workers.reset(seed=1)[0]), expected, exact=True)
    workers.close()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threaded_rooms_go_on_in_a_forked_child():
    envs, context = gym.make_vec(PARTIAL, 4, num_threads=2), multiprocessing.get_context("fork")
    envs.reset(seed=0)
    envs.step([1] * 4)
    results = context.Queue()
    context.Process(target=lambda: results.put(envs.step([0] * 4)[0]), daemon=True).start()
    assert data_equivalence(results.get(timeout=60), envs.step([0] * 4)[0], exact=True)


def test_render_shows_each_room_in_order_on_any_number_of_threads():
    one, three = (gym.make_vec(PARTIAL, 4, num_threads=count, render_mode="rgb_array") for count in (1, 3))
    one.reset(seed=0), three.reset(seed=0)
    assert np.array_equal(one.render(), three.render())


def test_misuse_is_refused():
    with pytest.raises(OrsaError, match="num_threads"):
        gym.make_vec(PARTIAL, 2, num_threads=0)
    envs = gym.make_vec(PARTIAL, 2, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0)
    with pytest.raises(OrsaError, match="shape"):
        envs.step([0, 0, 0])
    with pytest.raises(OrsaError, match="reset_mask"):
        envs.reset(options={"reset_mask": np.array([0, 1])})
    envs.step([1, 1])
    with pytest.raises(OrsaError, match="have ended"):
        envs.step([1, 1])
