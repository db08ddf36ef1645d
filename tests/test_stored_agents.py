"""What is loaded is what was saved, and a config runs no code from its own folder."""

import json
import shutil
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack
from torch import nn

import orsa_gym
from orsa_gym import Camera, OrsaError, SlotObservation, SlotSpec
from orsa_gym.cli.main import main
from orsa_gym.sb3 import SlotPolicy, load_agent, make_slot_env, save_agent
from orsa_gym.sb3.values import from_json, to_json
from tests.support import PARTIAL, ROOT

SMALL = {PPO: {"n_steps": 8, "batch_size": 8}, A2C: {}} | {kind: {"buffer_size": 9} for kind in (DQN, SAC, DDPG)}


class Spaces(gym.Env):
    def __init__(self, actions="discrete", flat=False, offset=1.0, corner=(0, 0)):
        keys = [
            ("z", spaces.Box(-1, 1, (3,), np.float64)),
            ("bits", spaces.MultiBinary(3)),
            ("y", spaces.Box(-1, 1, (3,))),
            ("dice", spaces.MultiDiscrete([3, 4])),
            ("coin", spaces.Discrete(2)),
        ]
        self.observation_space = keys[0][1] if flat else spaces.Dict(keys)
        self.action_space = {
            "discrete": spaces.Discrete(3),
            "box": spaces.Box(-2, 5, (2,)),
            "dice": spaces.MultiDiscrete([2, 3]),
            "bits": spaces.MultiBinary(4),
        }[actions]
        self.offset, self.corner = offset, corner

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


class Pooling(BaseFeaturesExtractor):
    def __init__(self, observation_space, sizes=(4,), bend=nn.ReLU, forgetful=False):
        super().__init__(observation_space, sizes[0])
        assert isinstance(sizes, tuple)
        self.read = nn.Sequential(nn.Linear(observation_space["slots"].shape[1], sizes[0]), bend())
        self.shift = torch.rand(sizes[0]) if forgetful else 0

    def forward(self, observations):
        return self.read(observations["slots"]).mean(1) + self.shift


class OwnPolicy(MultiInputActorCriticPolicy):
    pass


class Mirrored(gym.ActionWrapper):
    def action(self, action):
        return (0, 2, 1)[action]


class Shifted(gym.ActionWrapper):
    def __init__(self, env, shift):
        super().__init__(env)
        self.shift = shift

    def action(self, action):
        return (action + self.shift) % 3


@pytest.fixture
def spaces_id():
    gym.register("Spaces-v0", Spaces, max_episode_steps=5)
    yield "Spaces-v0"
    gym.registry.pop("Spaces-v0", None)


def outputs(policy, observation):
    tensors = policy.obs_to_tensor(observation)[0]
    with torch.no_grad():
        values = (
            policy.q_net(tensors) if hasattr(policy, "q_net") else getattr(policy, "predict_values", policy)(tensors)
        )
    return values.numpy(), policy.predict(observation, deterministic=True)[0]


def saved(algorithm, folder):
    algorithm.policy.set_training_mode(False)
    save_agent(algorithm, folder)
    return load_agent(folder, "cpu")


def edited(tmp_path, edit, sample="v1/agent"):
    folder = shutil.copytree(ROOT / "tests/stored" / sample, tmp_path / "agent")
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(
    ("kind", "actions"), [(PPO, "dice"), (PPO, "bits"), (A2C, "box"), (DQN, "discrete"), (DDPG, "box")]
)
def test_every_kind_of_space_and_order_of_keys_comes_back(tmp_path, spaces_id, kind, actions, flat):
    env = gym.make(spaces_id, actions=actions, flat=flat)
    trained = kind("MlpPolicy" if flat else "MultiInputPolicy", env, seed=0, **SMALL[kind])
    agent, observation = saved(trained, tmp_path), env.reset(seed=0)[0]
    assert data_equivalence(outputs(agent.policy, observation), outputs(trained.policy, observation), exact=True)
    assert (agent.policy.observation_space, agent.policy.action_space) == (env.observation_space, env.action_space)


def test_sb3s_own_extractor_keeps_the_order_of_a_rooms_keys(tmp_path):
    env = gym.make(PARTIAL)
    trained, observation = PPO("MultiInputPolicy", env, seed=0, **SMALL[PPO]), env.reset(seed=0)[0]
    assert data_equivalence(*(outputs(each.policy, observation) for each in (saved(trained, tmp_path), trained)))


def test_an_env_comes_back_with_its_arguments_where_it_is_not_registered(tmp_path, spaces_id):
    env = gym.make(spaces_id, offset=None, corner=(1, 2), max_episode_steps=-1)
    agent = saved(A2C("MultiInputPolicy", env), tmp_path)
    for _ in range(2):
        made = agent.make_env()
        assert (made.unwrapped.offset, made.unwrapped.corner, made.spec.max_episode_steps) == (None, (1, 2), None)
        gym.registry.pop(spaces_id, None)


def test_classes_of_ones_own_come_back(tmp_path, model):
    extractor = {"features_extractor_class": Pooling, "features_extractor_kwargs": {"sizes": (6,), "bend": nn.Softsign}}
    envs = make_slot_env(PARTIAL, model=model)
    trained = A2C(OwnPolicy, envs, policy_kwargs=extractor | {"activation_fn": nn.Mish})
    agent, observation = saved(trained, tmp_path), envs.reset()
    assert type(agent.policy) is OwnPolicy
    assert data_equivalence(outputs(agent.policy, observation), outputs(trained.policy, observation), exact=True)


def test_what_would_not_come_back_is_refused_before_anything_is_written(tmp_path, model):
    class Local(Pooling):
        pass

    envs = make_slot_env(PARTIAL, model=model)
    for kind, arguments, cause in [
        (Local, {}, "top level of a module"),
        (Pooling, {"forgetful": True}, "act differently"),
        (Pooling, {"bend": lambda: nn.ReLU()}, "features_extractor_kwargs.bend"),
    ]:
        extractor = {"features_extractor_class": kind, "features_extractor_kwargs": arguments}
        with pytest.raises(OrsaError, match=cause):
            save_agent(A2C(SlotPolicy, envs, policy_kwargs=extractor), tmp_path)
    with pytest.raises(OrsaError, match="statistics"):
        save_agent(A2C("MlpPolicy", gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("around", ["nothing", "flatten", "gymnasium's stack", "sb3's stack"])
def test_an_agent_makes_its_env_with_the_wrappers_that_it_was_trained_with(tmp_path, model, around):
    def make():
        env = SlotObservation(Mirrored(gym.make(PARTIAL, max_episode_steps=3)), model)
        if around == "gymnasium's stack":
            return gym.wrappers.FrameStackObservation(env, 2)
        return gym.wrappers.FlattenObservation(env) if around == "flatten" else env

    envs = VecFrameStack(DummyVecEnv([make]), 3) if around == "sb3's stack" else DummyVecEnv([make])
    own = {"policy_kwargs": {"features_extractor_kwargs": {"spec": model.spec}}}
    agent = saved(A2C("MlpPolicy", envs) if around == "flatten" else A2C(SlotPolicy, envs, **own), tmp_path)
    single, batch = agent.make_env(), agent.make_vec_env(1, seed=0)
    seed = batch.unwrapped._seeds[0]
    envs.seed(seed)
    seen = [(envs.reset(), batch.reset(), single.reset(seed=seed)[0])]
    seen += [(envs.step([1])[0], batch.step([1])[0], single.step(1)[0]) for _ in range(2)]
    for observations in seen:
        expected, *made = (outputs(agent.policy, observation)[0] for observation in observations)
        np.testing.assert_allclose(made, [expected, expected], atol=1e-6)
    assert orsa_gym.play(tmp_path, episodes=1, progress=False).mean_length <= 3


def test_a_wrapper_that_cannot_be_made_again_is_named(tmp_path):
    agent = saved(A2C(SlotPolicy, Shifted(gym.make(PARTIAL, observation="state"), 1)), tmp_path)
    with pytest.warns(UserWarning, match="trained with .*Shifted"):
        agent.make_env()


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3)
OBJECTS = st.sampled_from([range(2, 9, 3), Camera(45, floor=0.4), SlotSpec(5, {"form": slice(1, 3)}), nn.Mish, ROOT])
KEYS = st.integers() | st.sampled_from(["a", "$tuple", "$module"])


@given(st.recursive(LEAVES | OBJECTS, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(KEYS, v), max_leaves=6))
def test_arguments_survive_json_with_their_types(value):
    assert repr(from_json(json.loads(json.dumps(to_json(value, "value"))))) == repr(value)


def test_an_agent_of_format_version_2_gives_the_values_that_it_gave():
    folder = ROOT / "tests/stored/v2/agent"
    agent = load_agent(folder, "cpu")
    env = agent.make_env()
    env.reset(seed=0)
    assert outputs(agent.policy, env.step(1)[0])[0].item() == pytest.approx(0.40443, abs=1e-4)


@pytest.mark.parametrize(
    ("section", "entries", "cause"),
    [
        ("wrapper", {"num_slots": 9}, "presence of shape"),
        ("wrapper", {"num_slots": "9"}, "num_slots"),
        ("wrapper", {"foo": 1}, "foo"),
        ("wrapper", {"reload_model": "elsewhere"}, "reload_model"),
        ("wrapper", {"keep_image": True}, "without image"),
        ("wrapper", {"camera": {"zoom": 2}}, "camera"),
        ("env", {"id": 5}, "id"),
        ("env", {"id": "no id"}, "no id"),
        ("env", {"room": False, "id": "CartPole-v1"}, "Cannot make CartPole-v1"),
        ("env", {"room": False, "id": "Gone-v0", "module": "gone"}, "needs the module gone"),
        ("env", {"room": False, "id": "Gone-v0", "entry_point": "os:system"}, "not a subclass of Env"),
        ("env", {"arguments": {"continuous": True}}, "actions"),
        ("env", {"arguments": {"max_episode_steps": "long"}}, "max_episode_steps"),
        ("env", {"arguments": {"objects": {"$range": 5}}}, "damaged"),
        ("env", {"wrappers": [{"entry_point": "os:system", "arguments": {}}]}, "not a subclass of Wrapper"),
        ("env", {"frame_stack": {"n_stack": 10**9}}, "n_stack"),
        ("env", {"frame_stack": {"n_stack": 2, "channels_order": "middle"}}, "channels_order"),
        ("policy", {"class": "os:system"}, "not a subclass of BasePolicy"),
        (None, {"encoder": None}, "damaged"),
        (None, {"encoder": None, "observation": "pixels"}, "without image"),
    ],
)
def test_a_mistake_in_a_config_gets_one_line(tmp_path, capsys, section, entries, cause):
    folder = edited(tmp_path, lambda config: config.get(section, config).update(entries))
    assert main(["play", str(folder), "--episodes", "1"]) == 1
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert cause in line


CODE = """
from pathlib import Path
import gymnasium as gym
from orsa_gym.room.tasks import TouchColor
from orsa_gym.sb3 import SlotExtractor, SlotPolicy
Path("ran").touch()
Wrapper = gym.Wrapper
gym.register("Inside-v0", "orsa_gym.room.env:RoomEnv")
"""


@pytest.mark.parametrize(
    "edit",
    [
        lambda config: config["env"]["arguments"].update(task="agent.inside:TouchColor"),
        lambda config: config["env"].update(id="Inside-v0", room=False, module="agent.inside"),
        lambda config: config["env"].update(id="agent.inside:Inside-v0", room=False),
        lambda config: config["env"].update(wrappers=[{"entry_point": "agent.inside:Wrapper", "arguments": {}}]),
        lambda config: config["policy"].update({"class": "agent.inside:SlotPolicy"}),
    ],
)
def test_code_from_an_agents_folder_runs_only_when_it_is_trusted(tmp_path, monkeypatch, edit):
    def with_the_extractors_options(config):
        config["policy"]["arguments"]["features_extractor_kwargs"] |= {"positions": True, "traits": True}
        edit(config)

    folder = edited(tmp_path, with_the_extractors_options)
    (folder / "inside.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        for use in (lambda: orsa_gym.play(folder, episodes=1), lambda: load_agent("agent").make_env()):
            with pytest.raises(OrsaError, match="--trust-code"):
                use()
        assert not (tmp_path / "ran").exists()
        assert main(["play", "agent", "--episodes", "1", "--trust-code"]) == 0
        assert (tmp_path / "ran").exists()
    finally:
        gym.registry.pop("Inside-v0", None)
        for name in ("agent", "agent.inside"):
            sys.modules.pop(name, None)


def test_playing_from_inside_an_agents_folder_imports_no_optional_module_from_it(tmp_path, python):
    folder = edited(tmp_path, lambda _: None)
    for name in ("cv2", "ale_py", "triton", "tensorflow", "shimmy", "yaml", "shtab"):
        (folder / f"{name}.py").write_text("open('../ran', 'w').close()")
    code = "import os; from orsa_gym.cli.main import main; os.chdir('agent'); main('play . --episodes 1'.split())"
    result = python("-P", "-c", code)
    assert "--trust-code" in result.stderr or "success_rate" in result.stdout
    assert not (tmp_path / "ran").exists()
