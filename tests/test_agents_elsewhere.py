"""Agents in other simulators: seeing slots from a pose, goals, and `train` and `play` through an adapter."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation
from stable_baselines3 import DQN, HerReplayBuffer

import orsa_gym
from orsa_gym import Camera, OrsaError, SlotSpace, SlotSpec
from orsa_gym.adapters.survey import survey
from orsa_gym.cli.main import main
from orsa_gym.sb3 import SlotExtractor, load_agent, make_slot_env
from orsa_gym.sb3.viewer import Viewer
from tests.support import PARTIAL
from tests.test_mujoco_adapter import Table

TABLE = "tests.test_agents_elsewhere:WorkedTable-v0"
if "WorkedTable-v0" not in gym.registry:
    gym.register("WorkedTable-v0", "tests.test_mujoco_adapter:Table", max_episode_steps=4)


@pytest.mark.parametrize("form", ["numbers", "matrix"])
def test_a_pose_gives_the_rooms_own_heading(form):
    env = gym.make(PARTIAL)
    env.reset(seed=3)
    for _ in range(5):
        seen = env.step(1)[0]
        turn = Rotation.from_quat(seen["pose"][3:], scalar_first=True).as_matrix()
        pose = seen["pose"] if form == "numbers" else np.column_stack([turn, seen["pose"][:3]]).ravel()
        agent = Viewer(env.unwrapped.camera)(torch.tensor(pose[None], dtype=torch.float32)).agent[0]
        np.testing.assert_allclose(agent[2:], seen["agent"][2:], atol=1e-5)


@given(st.integers(0, 2**16), st.sampled_from([0.01, 1000.0]))
def test_features_of_slots_do_not_depend_on_a_worlds_unit_origin_or_up_axis(seed, scale):
    rng, features = np.random.default_rng(seed), []
    points, eye = rng.normal(size=(5, 3)), np.append(rng.normal(size=2), 1.5)
    for up, turn, unit, shift in (("z", np.eye(3), 1, np.zeros(3)), ("y", np.eye(3)[[1, 2, 0]], scale, scale * eye)):
        *places, goal, position, aim = unit * np.vstack([points, eye, eye + np.array([1, 0.3, -1])]) @ turn.T + shift
        camera = Camera(60, up=up, floor=shift["xyz".index(up)])
        space = spaces.Dict(
            slots=SlotSpace(SlotSpec(3, {"position": slice(0, 3)}), 4, camera),
            pose=spaces.Box(-np.inf, np.inf, (7,)),
            desired_goal=spaces.Box(-np.inf, np.inf, (3,)),
        )
        torch.manual_seed(0)
        extractor = SlotExtractor(space, pushing=False)
        seen = {"slots": places, "pose": orsa_gym.look_at(position, aim, up), "desired_goal": goal}
        seen = {key: torch.tensor(np.float32(part))[None] for key, part in seen.items()}
        features.append(extractor(seen)[:, :65])
        assert not torch.allclose(extractor(seen | {"desired_goal": seen["desired_goal"] + unit})[:, :65], features[-1])
    torch.testing.assert_close(*features, atol=2e-3, rtol=2e-3)


class GoThere(gym.ObservationWrapper):
    """A room with Gymnasium-Robotics' goals, and no `agent`."""

    def __init__(self, env):
        super().__init__(env)
        own, place = env.observation_space, spaces.Box(-5, 5, (3,))
        self.observation_space = spaces.Dict(
            image=own["image"], pose=own["pose"], achieved_goal=place, desired_goal=place
        )

    def observation(self, seen):
        goals = {"achieved_goal": seen["pose"][:3], "desired_goal": np.float32([0, 0, 1])}
        return {"image": seen["image"], "pose": seen["pose"]} | goals

    def compute_reward(self, achieved, desired, info):
        return -np.float32(np.linalg.norm(achieved - desired, axis=-1) > 0.1)


def test_hindsight_replay_learns_through_the_extractor(model):
    envs = make_slot_env(lambda: GoThere(gym.make(PARTIAL, max_episode_steps=5)), 2, model=model)
    policy = {"features_extractor_class": SlotExtractor}
    options = {"replay_buffer_class": HerReplayBuffer, "learning_starts": 16, "buffer_size": 100, "seed": 0}
    learner = DQN("MultiInputPolicy", envs, policy_kwargs=policy, **options)
    before = learner.q_net.features_extractor.place[0].weight.clone()
    batch = learner.learn(48).replay_buffer.sample(64)
    assert not torch.equal(learner.q_net.features_extractor.place[0].weight, before)
    assert (batch.observations["desired_goal"][:, 0] != 0).any(), "some goals are relabelled"


@pytest.mark.usefixtures("opengl")
def test_a_survey_finds_the_table_top_and_the_camera():
    env = Table()
    env.reset()
    assert survey(env) == ("eye", 0.4)


@pytest.mark.usefixtures("opengl")
def test_show_needs_no_flag_and_says_what_it_took(tmp_path, capsys):
    assert main(["show", "orsa-t-geo-room-v1", TABLE, "--steps", "2", "--out", str(tmp_path / "show.gif")]) == 0
    said = capsys.readouterr().out
    assert "--camera eye" in said
    assert "--floor 0.4" in said


@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize(("observation", "workers"), [("slots", None), ("pixels", False)])
def test_an_agent_trained_through_an_adapter_resumes_and_is_played_and_filmed(tmp_path, observation, workers):
    settings = {
        "simulator": {"camera": "eye", "floor": 0.4, "size": 32},
        "algorithm_kwargs": {"n_steps": 4, "batch_size": 8},
    }
    options = {"n_envs": 2, "observation": observation, "workers": workers, "progress": False}
    orsa_gym.train(TABLE, tmp_path / "run", steps=8, **settings, **options)
    assert orsa_gym.train(TABLE, tmp_path / "run", steps=16, resume=True, progress=False).steps == 16
    agent = load_agent(tmp_path / "run")
    assert (agent.model and agent.model.config.preset) == {"slots": "orsa-t-any", "pixels": None}[observation]
    assert agent.make_env().get_wrapper_attr("camera").floor == 0.4
    assert agent.made_with["settings"]["learning_rate"] == {"slots": 1e-3, "pixels": 3e-4}[observation]
    score = orsa_gym.play(tmp_path / "run", episodes=2, video=tmp_path / "play.gif", progress=False)
    assert (score.episodes, score.mean_length) == (2, 4)
    assert Image.open(tmp_path / "play.gif").size == {"slots": (256, 256), "pixels": (32, 32)}[observation]


@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize(
    ("env_id", "simulator", "cause"),
    [
        (TABLE, None, "--simulator camera=NAME"),
        (TABLE, {"camra": "eye"}, "did you mean camera"),
        (TABLE, {"camera": "eye", "floor": 9}, "at or below floor"),
        (PARTIAL, {"floor": 0}, "for other simulators"),
    ],
)
def test_train_refuses_a_bad_simulator_before_any_worker_starts(tmp_path, env_id, simulator, cause):
    with pytest.raises(OrsaError, match=cause):
        orsa_gym.train(env_id, tmp_path, simulator=simulator, model="orsa-t-geo-room-v1", progress=False)
