"""The wrappers on a model from outside the package, whose slots can be worked out by hand."""

import shutil
import sys
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import orsa_gym
from orsa_gym import OrsaError, SlotObservation, VectorSlotObservation


class Sums(NamedTuple):
    depth: torch.Tensor  # (B, K)
    views: torch.Tensor  # (B,), whole numbers


class DepthAdder(orsa_gym.SlotModel):
    """Each slot holds the sum of the mean depths seen, and the number of views. It has no parameters."""

    needs_poses, reads_depths = False, True

    def initial_state(self, batch_size, num_slots):
        return Sums(torch.zeros(batch_size, num_slots), torch.zeros(batch_size, dtype=torch.long))

    def step(self, state, frames):
        return Sums(state.depth + frames.depths.mean((1, 2))[:, None], state.views + 1)

    def read_slots(self, state):
        return torch.stack([state.depth, state.views[:, None].expand_as(state.depth).float()], -1)

    def decompose(self, state, frames):
        raise NotImplementedError

    def training_loss(self, state, clips):
        raise NotImplementedError


CONFIG = orsa_gym.ModelConfig("adder", image_size=(8, 8), num_slots=2, slot_size=2)


class Receding(gym.Env):
    """A wall that is 1 away at first, and 1 further at each step."""

    observation_space = gym.spaces.Dict(
        image=gym.spaces.Box(0, 255, (8, 8, 3), np.uint8), range=gym.spaces.Box(0, np.inf, (8, 8), np.float32)
    )
    action_space = gym.spaces.Discrete(1)

    def __init__(self, length=9):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        seen = {"image": np.zeros((8, 8, 3), np.uint8), "range": np.full((8, 8), self.time + 1, np.float32)}
        return seen, 0.0, self.time == self.length, False, {}


@pytest.mark.parametrize("keep_image", [False, True])
def test_depths_reach_the_model_and_leave_with_the_image(keep_image):
    env = SlotObservation(Receding(), DepthAdder(CONFIG), depth_key="range", keep_image=keep_image)
    observations = [env.reset()[0], env.step(0)[0], env.step(0)[0]]
    assert [one["slots"][0].tolist() for one in observations] == [[1, 1], [3, 2], [6, 3]]
    assert observations[0] in env.observation_space
    assert ("range" in observations[0]) == keep_image


def test_a_last_frames_depth_joins_its_own_episode():
    envs = SyncVectorEnv([partial(Receding, 1), Receding], autoreset_mode=AutoresetMode.SAME_STEP)
    envs = VectorSlotObservation(envs, DepthAdder(CONFIG), depth_key="range")
    envs.reset()
    observations, *_, infos = envs.step([0, 0])
    assert observations["slots"][:, 0].tolist() == [[1, 1], [3, 2]]
    assert infos["final_obs"][0]["slots"][0].tolist() == [3, 2]


@pytest.mark.parametrize(("key", "cause"), [("depth", "no key 'depth'.*depth_key"), ("image", "height and width")])
def test_a_wrong_depth_key_is_refused_at_once(key, cause):
    with pytest.raises(OrsaError, match=cause):
        SlotObservation(Receding(), DepthAdder(CONFIG), depth_key=key)


def test_a_model_that_reads_no_depths_says_so(monkeypatch):
    monkeypatch.setattr(DepthAdder, "reads_depths", False)
    with pytest.warns(UserWarning, match="reads no depths"):
        SlotObservation(Receding(), DepthAdder(CONFIG), depth_key="range")


def test_code_in_a_models_folder_runs_only_when_trusted_and_so_when_reloaded(tmp_path, monkeypatch):
    DepthAdder(CONFIG).save(tmp_path)
    shutil.copy(__file__, tmp_path / "shipped_adder.py")
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace(__name__, "shipped_adder").replace('"num_slots": 2', '"num_slots": 3'))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OrsaError, match="trust_code"):
        SlotObservation(Receding(), tmp_path, depth_key="range")
    watching = SlotObservation(Receding(), DepthAdder(CONFIG), depth_key="range", reload_model=tmp_path)
    with pytest.warns(UserWarning, match="trust_code"):
        watching.reset(), watching.reset()
    assert "shipped_adder" not in sys.modules
    try:
        env = SlotObservation(Receding(), tmp_path, depth_key="range", trust_code=True)
        assert env.reset()[0]["slots"].tolist() == 3 * [[1, 1]]
    finally:
        sys.modules.pop("shipped_adder", None)
