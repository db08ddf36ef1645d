"""The slot wrappers in processes, and on frames, that are not ideal."""

import warnings
from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv

import orsa_gym
from orsa_gym import Camera, OrsaError, RecordEpisodes, SlotObservation, VectorSlotObservation
from orsa_gym.sb3 import VecSlotObservation
from orsa_gym.wrappers import memories
from tests.support import FOREIGN_KEYS, PARTIAL, Foreign

pytestmark = pytest.mark.filterwarnings("ignore:These cameras differ")

FORKED = """
import signal, gymnasium as gym, numpy as np, torch, orsa_gym
torch.set_num_threads(2)
torch.ones(2**22).exp()  # starts the pool that a fork inherits

def wrap(env):
    signal.alarm(100)  # so that a worker that hangs fails the test
    return orsa_gym.SlotObservation(env, num_threads=THREADS)

alone = orsa_gym.SlotObservation(gym.make("OrsaRoom-Partial-v0")).reset(seed=0)[0]["slots"]
for THREADS in (1, 2):
    envs = gym.make_vec("OrsaRoom-Partial-v0", 1, "async", {"context": "fork"}, wrappers=[wrap])
    assert np.array_equal(envs.reset(seed=0)[0]["slots"][0], alone)
    envs.close()
"""


def test_a_forked_worker_gives_slots_after_its_parent_used_threads(python):
    ended = python("-c", FORKED, OMP_NUM_THREADS=None)
    assert ended.returncode == 0, ended.stderr


def test_a_worker_that_lost_cuda_in_a_fork_uses_the_cpu_or_says_what_to_do(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    assert SlotObservation(gym.make(PARTIAL)).reset(seed=0)[0]["presence"].shape == (7,)
    with pytest.raises(OrsaError, match=r"VectorSlotObservation.*spawn"):
        SlotObservation(gym.make(PARTIAL), device="cuda")


@pytest.mark.parametrize(("options", "threads"), [({}, 1), ({"num_threads": 2}, 2)])
def test_the_model_has_its_own_threads_and_the_caller_keeps_theirs(model, monkeypatch, options, threads):
    seen, before = [], torch.get_num_threads()

    def observe(*arguments, **keywords):
        seen.append(torch.get_num_threads())
        raise OrsaError("refused")

    monkeypatch.setattr(model, "observe", observe)
    torch.set_num_threads(3)
    try:
        with pytest.raises(OrsaError, match="refused"):
            SlotObservation(gym.make(PARTIAL), model, **options).reset()
        assert (seen, torch.get_num_threads()) == ([threads], 3)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("mode", [lambda: torch.autocast("cpu", torch.bfloat16), torch.inference_mode, torch.no_grad])
def test_the_callers_torch_modes_do_not_change_the_slots(mode):
    def slots(context):
        with context():
            env = SlotObservation(gym.make(PARTIAL))
            env.reset(seed=0)
            env.step(1)
        return env.step(1)[0]["slots"]

    assert np.array_equal(slots(mode), slots(nullcontext))


def test_a_model_in_training_runs_frozen_and_is_left_in_training(monkeypatch):
    model, modes = orsa_gym.load_model(device="cpu").train(), []
    observe = model.observe

    def watched(*arguments, **keywords):
        modes.extend(module.training for module in model.modules())
        return observe(*arguments, **keywords)

    monkeypatch.setattr(model, "observe", watched)
    SlotObservation(gym.make(PARTIAL), model).reset()
    assert set(modes) == {False}
    assert all(module.training for module in model.modules())


FAR = {"camera_pose": np.array([1e20, 0, 1, 0.5, 0.5, -0.5, -0.5])}


def test_a_frame_that_gives_no_finite_slots_is_refused_and_leaves_every_memory_as_it_was(model):
    hit, spared = (VectorSlotObservation(SyncVectorEnv(2 * [Foreign]), model, **FOREIGN_KEYS) for _ in range(2))
    hit.reset(), spared.reset()
    hit.env.envs[1].fault = FAR
    with pytest.raises(OrsaError, match="pose"), warnings.catch_warnings(action="ignore"):
        hit.step([0, 0])
    for env in hit.env.envs:
        env.fault, env.time = {}, 0
    assert np.array_equal(hit.step([0, 0])[0]["slots"], spared.step([0, 0])[0]["slots"])


def test_an_episode_whose_last_frame_is_refused_is_still_forgotten(model):
    class BadEnd(Foreign):
        def step(self, action):
            observation, *rest = super().step(action)
            return {"camera_pose": observation["camera_pose"]} if rest[1] else observation, *rest

    envs = VecSlotObservation(DummyVecEnv([lambda: BadEnd(2)]), model, **FOREIGN_KEYS)
    envs.reset(), envs.step([0])
    with pytest.raises(OrsaError, match="lacks the key 'rgb'"):
        envs.step([0])
    assert envs._slot_encoder.recall.starting.all()


def test_the_memory_is_cleared_when_an_inner_wrapper_resets(model, tmp_path):
    recorded = RecordEpisodes(gym.wrappers.Autoreset(Foreign(2)), tmp_path, camera=Camera(60), **FOREIGN_KEYS)
    with SlotObservation(recorded, model, **FOREIGN_KEYS) as env:
        slots = [env.reset()[0]["slots"], *(env.step(1)[0]["slots"] for _ in range(5))]
    assert np.array_equal(slots[:3], slots[3:])
    assert [episode.rewards.tolist() for episode in orsa_gym.load_dataset(tmp_path)] == 2 * [[0, 1, 1]]


def test_a_later_vector_env_does_not_change_an_earlier_ones_autoreset_mode(model, monkeypatch):
    monkeypatch.setattr(Foreign, "metadata", {})
    envs = SyncVectorEnv([lambda: Foreign(1)])
    SyncVectorEnv([Foreign], autoreset_mode=AutoresetMode.DISABLED)
    envs = VectorSlotObservation(envs, model, **FOREIGN_KEYS)
    first, _ = envs.reset()[0]["slots"], envs.step([0])
    assert np.array_equal(envs.step([0])[0]["slots"], first)


def test_a_spec_with_a_camera_survives_json(tmp_path):
    camera = Camera(58, floor=0.0, pixel_aspect=1.1, principal_point=(0.45, 0.5))
    with RecordEpisodes(gym.make(PARTIAL), tmp_path, camera=camera, resume=True) as recorded:
        env = SlotObservation(recorded, camera=camera, device=torch.device("cpu"), num_slots=np.int64(5))
        text, slots = env.spec.to_json(), env.reset(seed=0)[0]["slots"]
    with gym.make(EnvSpec.from_json(text)) as rebuilt:
        assert np.array_equal(rebuilt.reset(seed=0)[0]["slots"], slots)
    assert not np.array_equal(SlotObservation(gym.make(PARTIAL), num_slots=5).reset(seed=0)[0]["slots"], slots)


def test_free_pages_are_returned_at_intervals(model, monkeypatch):
    trims, trim = [], memories.return_free_pages
    monkeypatch.setattr(memories, "_FRAMES_PER_TRIM", 4)
    monkeypatch.setattr(memories, "return_free_pages", lambda: trims.append(trim()))
    envs = VectorSlotObservation(gym.make_vec(PARTIAL, 2), model)
    for _ in range(5):
        envs.reset()
    assert len(trims) == 3


@pytest.mark.parametrize(
    ("wrapper", "options", "cause"),
    [
        (VectorSlotObservation, {}, "For one env, use SlotObservation"),
        (SlotObservation, {"memory": "no"}, "memory"),
        (SlotObservation, {"num_threads": 0}, "num_threads"),
        (SlotObservation, {"reload_model": 15}, "reload_model must be"),
        (SlotObservation, {"camera": {"fov": 50}}, "camera must be"),
        (SlotObservation, {"image_key": {"image"}}, "image_key"),
        (SlotObservation, {"model": torch.nn.Linear(1, 1)}, "SlotModel"),
    ],
)
def test_a_bad_option_is_refused_by_name(wrapper, options, cause):
    with pytest.raises(OrsaError, match=cause):
        wrapper(gym.make(PARTIAL), **options)
