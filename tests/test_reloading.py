"""`reload_model`: newer weights are taken up between episodes, and unusable ones never are."""

import copy
import json
import shutil
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv

import orsa_gym
from orsa_gym import Camera, OrsaError, SlotObservation, VectorSlotObservation
from orsa_gym.models.presets import new_model
from orsa_gym.sb3 import VecSlotObservation
from tests.support import FOREIGN_KEYS, PARTIAL, Foreign

LENGTHS = (2, 3, 7)


def small(seed, preset="orsa-t", **settings):
    torch.manual_seed(seed)
    return new_model(preset, camera=Camera(60), width=8, image_size=(16, 16), **settings).eval()


class Unbuffered(Foreign):
    """Vector envs keep a last observation without copying it."""

    def look(self):
        return copy.deepcopy(super().look())


def foreign(length=2):
    return Unbuffered(length, (16, 16))


def episode_slots(model):
    """The slots of the longest episode, from a plain loop. Every episode of `Foreign` begins as that one does."""
    env, memory, slots = foreign(), None, []
    env.reset()
    for env.time in range(max(LENGTHS) + 1):
        with torch.no_grad():
            memory = model.observe(env.look()["rgb"][None], env.look()["camera_pose"][None], memory)
        slots.append(memory.slots[0].numpy())
    return np.array(slots)


@pytest.fixture(scope="module")
def models():
    return [small(seed) for seed in range(3)]


def steps(form, folder):
    """After each step, the frames that it gave: each one's env, place in its episode and slots."""
    makers, options = [partial(foreign, length) for length in LENGTHS], FOREIGN_KEYS | {"reload_model": True}

    def frames(observations, rows):
        return [(n, round(5 * observations["camera_pose"][n, 0]), observations["slots"][n]) for n in rows]

    def last(n, observation):
        return n, LENGTHS[n], observation["slots"]

    if form == "sb3":
        envs = VecSlotObservation(DummyVecEnv(makers), folder, **options)
        yield frames(envs.reset(), range(3))
        while True:
            observations, _, ended, infos = envs.step(np.zeros(3, int))
            yield [last(n, infos[n]["terminal_observation"]) for n in np.flatnonzero(ended)] + frames(
                observations, range(3)
            )
    envs = VectorSlotObservation(SyncVectorEnv(makers, autoreset_mode=form), folder, **options)
    yield frames(envs.reset()[0], range(3))
    while True:
        observations, _, ended, _, infos = envs.step(np.zeros(3, int))
        seen = [last(n, one) for n, one in enumerate(infos.get("final_obs", [])) if one] + frames(
            observations, range(3)
        )
        if form == AutoresetMode.DISABLED and ended.any():
            seen += frames(envs.reset(options={"reset_mask": ended})[0], np.flatnonzero(ended))
        yield seen


@pytest.mark.parametrize("form", [*AutoresetMode, "sb3"])
def test_each_episode_has_one_model_and_all_reach_the_newest(tmp_path, models, form):
    expected, used, in_use = [episode_slots(model) for model in models], [[] for _ in LENGTHS], set()
    models[0].save(tmp_path)
    for step, frames in zip(range(22), steps(form, tmp_path), strict=False):
        for n, time, slots in frames:
            (version,) = [v for v, right in enumerate(expected) if np.allclose(slots, right[time], atol=1e-4)]
            assert time == 0 or version == used[n][-1]
            used[n].append(version)
        in_use.add(frozenset(versions[-1] for versions in used))
        if step in (0, 3):
            models[1 + step // 3].save(tmp_path)
    assert all(versions == sorted(versions) and versions[-1] == 2 for versions in used)
    assert max(map(len, in_use)) == 2


def test_one_env_takes_up_weights_at_its_reset_and_a_state_brings_the_old_ones_back(tmp_path, models):
    models[0].save(tmp_path)
    env = SlotObservation(foreign(5), models[0], reload_model=tmp_path, **FOREIGN_KEYS)
    env.reset()
    models[1].save(tmp_path)
    state, twin = env.get_own_state(), copy.deepcopy(env)
    assert env.step(0)[0]["slots"] == pytest.approx(episode_slots(models[0])[1], abs=1e-5)
    assert env.reset()[0]["slots"] == pytest.approx(episode_slots(models[1])[0], abs=1e-5)
    assert env.model_reloads == 1
    env.set_own_state(state)
    assert np.array_equal(env.step(0)[0]["slots"], twin.step(0)[0]["slots"])
    assert np.array_equal(env.reset()[0]["slots"], twin.reset()[0]["slots"])


def cut_weights(folder):
    (path,) = folder.glob("weights-*")
    path.write_bytes(path.read_bytes()[:100])


def with_weights(value, folder):
    model = small(1)
    with torch.no_grad():
        for weight in model.parameters():
            weight.fill_(value)
    model.save(folder)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cut_weights, "damaged"),
        (lambda folder: (folder / "config.json").write_text('{"format": "orsa-'), "damaged"),
        (lambda folder: (folder / "config.json").write_text(json.dumps({"format": "other"})), "not an orsa-gym model"),
        (shutil.rmtree, "no model in"),
        (lambda folder: small(1, "orsa").save(folder), "it is orsa, not orsa-t"),
        (lambda folder: small(1, slot_size=32).save(folder), "its slots are"),
        (lambda folder: small(1, window=2).save(folder), "fails on this memory"),
        (partial(with_weights, np.nan), "weights are not finite"),
        (partial(with_weights, 1e30), "not finite"),
    ],
)
def test_an_unusable_model_is_named_once_and_a_later_good_one_is_taken_up(tmp_path, models, spoil, cause):
    models[0].save(tmp_path)
    env = SlotObservation(foreign(), tmp_path, reload_model=True, **FOREIGN_KEYS)
    before = env.reset()[0]["slots"]
    spoil(tmp_path)
    with pytest.warns(UserWarning, match=cause) as caught:
        assert all(np.array_equal(env.reset()[0]["slots"], before) for _ in range(4))
    assert len(caught) == 1
    shutil.rmtree(tmp_path, ignore_errors=True)
    models[1].save(tmp_path)
    assert env.reset()[0]["slots"] == pytest.approx(episode_slots(models[1])[0], abs=1e-5)


def test_a_save_that_is_under_way_is_waited_for_in_silence(tmp_path, models):
    models[0].save(watched := tmp_path / "watched")
    models[1].save(newer := tmp_path / "newer")
    env = SlotObservation(foreign(), watched, reload_model=True, **FOREIGN_KEYS)
    with warnings.catch_warnings(action="error"):
        for path in (newer / "config.json", *newer.glob("weights-*")):
            assert env.model_reloads == 0
            shutil.copy(path, watched)
            env.reset()
    assert env.model_reloads == 1


@pytest.mark.parametrize("model", [None, "orsa-t-geo-room-v1", "loaded"])
def test_a_model_without_a_folder_cannot_be_watched(model):
    with pytest.raises(OrsaError, match="reload_model=FOLDER"):
        SlotObservation(gym.make(PARTIAL), orsa_gym.load_model() if model == "loaded" else model, reload_model=True)
