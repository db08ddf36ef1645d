import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv

import orsa_gym
from benchmarks.conventions import OTHER_CAMERA, in_other_world
from orsa_gym import Camera, OrsaError, SlotObservation, VectorSlotObservation
from orsa_gym.models.loading import model_hash
from orsa_gym.models.presets import new_model
from orsa_gym.sb3 import VecSlotObservation, make_slot_env
from tests.support import FOREIGN_KEYS, PARTIAL, Foreign

ACTIONS = np.random.default_rng(0).choice(3, (30, 3), p=[0.6, 0.3, 0.1])
SHORT = {"max_episode_steps": 8, "objects": 6}


class Reference:
    """Checks one environment's slots against `model.observe`, called in a plain loop."""

    def __init__(self, model):
        self.model, self.memory = model, None

    def check(self, observation, starts=False, repeats=False):
        if not repeats:
            with torch.no_grad():
                image, pose = observation["image"][None], observation["pose"][None]
                self.memory = self.model.observe(image, pose, None if starts else self.memory)
        # Sums round differently in a batch. The shipped model's fits magnify that, and it must not add up over steps.
        tolerance = 5e-3 if self.model.has_positions else 1e-5
        assert np.abs(observation["slots"] - self.memory.slots[0].numpy()).mean() < tolerance
        assert observation["presence"] == pytest.approx(self.model.presence(observation["slots"]).numpy(), abs=1e-5)


def row(observations, index):
    return {key: values[index] for key, values in observations.items()}


@pytest.fixture(params=["shipped", "orsa-t"])
def any_model(request, model):
    """The paper's network also counts repeated views, so it shows a frame that is fed twice."""
    torch.manual_seed(0)
    return model if request.param == "shipped" else new_model("orsa-t", camera=Camera(60), width=8).eval()


@pytest.mark.parametrize("memory", [True, False])
def test_one_env_matches_the_model_in_a_loop(model, memory):
    env, reference = SlotObservation(gym.make(PARTIAL, **SHORT), keep_image=True, memory=memory), Reference(model)
    reference.check(env.reset(seed=0)[0], starts=True)
    for action in ACTIONS[:, 0]:
        observation, _, *ends, _ = env.step(action)
        reference.check(observation, starts=not memory)
        if any(ends):
            reference.check(env.reset()[0], starts=True)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("native", [True, False])
def test_a_vector_env_matches_the_model_in_a_loop(any_model, mode, native):
    how = (
        {"autoreset_mode": mode}
        if native
        else {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    )
    envs = VectorSlotObservation(gym.make_vec(PARTIAL, 3, **how, **SHORT), any_model, keep_image=True)
    references, observations = [Reference(any_model) for _ in range(3)], envs.reset(seed=0)[0]
    for n, reference in enumerate(references):
        reference.check(row(observations, n), starts=True)
    ended, lone_endings = np.zeros(3, bool), 0
    for actions in ACTIONS:
        observations, _, terminated, truncated, infos = envs.step(actions)
        ended_before, ended = ended, terminated | truncated
        lone_endings += ended.sum() == 1
        assert observations in envs.observation_space
        for n, reference in enumerate(references):
            if mode == AutoresetMode.SAME_STEP and ended[n]:
                reference.check(infos["final_obs"][n])
                reference.check(row(observations, n), starts=True)
            else:
                reference.check(row(observations, n), starts=mode == AutoresetMode.NEXT_STEP and ended_before[n])
        if mode == AutoresetMode.DISABLED and ended.any():
            observations, _ = envs.reset(options={"reset_mask": ended})
            for n, reference in enumerate(references):
                reference.check(row(observations, n), starts=ended[n], repeats=not ended[n])
    assert lone_endings


@pytest.mark.parametrize("vec_env_cls", [None, DummyVecEnv])
def test_a_vecenv_encodes_each_last_frame_with_its_own_episodes_memory(model, vec_env_cls):
    envs = make_slot_env(PARTIAL, 3, seed=0, env_kwargs=SHORT, vec_env_cls=vec_env_cls, keep_image=True)
    references, observations, timeouts = [Reference(model) for _ in range(3)], envs.reset(), set()
    for n, reference in enumerate(references):
        reference.check(row(observations, n), starts=True)
    for actions in ACTIONS:
        observations, _, ended, infos = envs.step(actions)
        for n, reference in enumerate(references):
            if ended[n]:
                reference.check(infos[n]["terminal_observation"])
                timeouts.add(infos[n]["TimeLimit.truncated"])
            reference.check(row(observations, n), starts=ended[n])
    assert timeouts == {True, False}


def test_the_spec_rebuilds_the_wrapper_from_json(model, tmp_path):
    model.save(tmp_path)
    env = SlotObservation(gym.make(PARTIAL), tmp_path, num_slots=5)
    rebuilt = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    assert np.array_equal(rebuilt.reset(seed=0)[0]["slots"], env.reset(seed=0)[0]["slots"])
    assert rebuilt.observation_space["slots"].shape == (5, 64)


def test_a_loaded_model_is_shared_and_left_as_it_is():
    model = orsa_gym.load_model(device="cpu").train()
    before, env = model_hash(model), SlotObservation(gym.make(PARTIAL), model)
    first = env.reset(seed=0)[0]
    assert (model.training, model_hash(model)) == (True, before)
    assert all(weight.requires_grad for weight in model.parameters())
    with torch.no_grad():
        model.initial_codes += 1
    assert not np.array_equal(env.reset(seed=0)[0]["slots"], first["slots"])


def test_changing_an_observation_does_not_change_the_memory():
    touched, untouched = (SlotObservation(gym.make(PARTIAL)) for _ in range(2))
    touched.reset(seed=0)[0]["slots"][:] = 9
    untouched.reset(seed=0)
    assert np.array_equal(touched.step(1)[0]["slots"], untouched.step(1)[0]["slots"])


class OtherWorld(gym.ObservationWrapper):
    camera = OTHER_CAMERA

    def observation(self, observation):
        return observation | {"pose": in_other_world(observation["pose"][None])[0]}


@pytest.mark.parametrize("form", ["single", "sync", "vecenv"])
def test_the_envs_own_camera_is_used(form):
    def make():
        return OtherWorld(gym.make(PARTIAL))

    if form == "single":
        slots = SlotObservation(make()).reset(seed=1)[0]["slots"]
    elif form == "sync":
        slots = VectorSlotObservation(gym.vector.SyncVectorEnv([make])).reset(seed=1)[0]["slots"][0]
    else:
        envs = VecSlotObservation(DummyVecEnv([make]))
        envs.seed(1)
        slots = envs.reset()["slots"][0]
    expected = SlotObservation(gym.make(PARTIAL)).reset(seed=1)[0]["slots"]
    assert slots[:, 3:] == pytest.approx(expected[:, 3:], abs=1e-3)


def test_other_keys_pass_through():
    env = SlotObservation(Foreign(), **FOREIGN_KEYS)
    observation, _ = env.reset()
    assert set(observation) == {"slots", "presence", "camera_pose", "battery"}
    assert observation in env.observation_space


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (Foreign, {}, "no key 'image'.*image_key"),
        (Foreign, {"image_key": "rgb"}, "no key 'pose'.*pose_key"),
        (Foreign, {"image_key": "battery", "pose_key": "camera_pose"}, "uint8"),
        (Foreign, {"image_key": "rgb", "pose_key": "battery"}, "7 numbers"),
        (lambda: gym.make("CartPole-v1"), {}, "must be a Dict"),
        (lambda: SlotObservation(gym.make(PARTIAL), keep_image=True), {}, "only once"),
        (lambda: gym.make_vec(PARTIAL, 2), {}, "VectorSlotObservation"),
        (Foreign, FOREIGN_KEYS | {"num_slots": 1}, "num_slots"),
        (Foreign, FOREIGN_KEYS | {"device": "abacus"}, "Unknown device"),
    ],
)
def test_an_unsuitable_env_is_refused_at_once(make, options, cause):
    with pytest.raises(OrsaError, match=cause):
        SlotObservation(make(), **options)


@pytest.mark.parametrize(
    "fault",
    [{"camera_pose": np.full(7, np.inf)}, {"rgb": np.zeros((64, 64, 3))}, {"rgb": np.zeros((9, 9, 3), np.uint8)}],
)
def test_a_bad_frame_is_refused_and_leaves_the_memory_as_it_was(fault):
    hit, spared = (SlotObservation(Foreign(), **FOREIGN_KEYS) for _ in range(2))
    hit.reset(), spared.reset()
    hit.unwrapped.fault = fault
    with pytest.raises(OrsaError):
        hit.step(0)
    hit.unwrapped.fault, hit.unwrapped.time = {}, 0
    assert np.array_equal(hit.step(0)[0]["slots"], spared.step(0)[0]["slots"])
