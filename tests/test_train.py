import csv
import json

import gymnasium as gym
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from orsa_gym import OrsaError, VectorSlotObservation
from orsa_gym.models.presets import new_model
from orsa_gym.sb3 import SlotExtractor, load_agent, progress
from orsa_gym.training.checkpoint import Checkpoint
from orsa_gym.workflows import train as training
from orsa_gym.workflows.play import play
from orsa_gym.workflows.train import train
from tests.support import PARTIAL, RECALL, contents

QUIET = {"progress": False, "device": "cpu"}
STATE = QUIET | {"observation": "state"}


def curve_steps(folder):
    return [int(row["steps"]) for row in csv.DictReader((folder / "curve.csv").read_text().splitlines())]


@pytest.mark.parametrize(
    ("algorithm", "observation", "seen"),
    [
        ("a2c", "slots", "slots"),
        ("dqn", "slots", "slots"),
        ("sac", "state", "slots"),
        ("ppo", "pixels", "image"),
        ("ppo-lstm", "pixels", "image"),
        ("ppo-lstm", "state", "slots"),
    ],
)
def test_each_learner_learns_resumes_and_plays(tmp_path, algorithm, observation, seen):
    train(PARTIAL, tmp_path, algorithm=algorithm, observation=observation, steps=1, **QUIET)
    before = load_agent(tmp_path).policy
    result = train(PARTIAL, tmp_path, steps=1150, resume=True, **QUIET)
    after = load_agent(tmp_path).policy
    assert result.steps >= 1150
    assert {seen, "agent", "goal"} <= after.observation_space.keys()
    assert not all(map(torch.equal, before.parameters(), after.parameters()))
    assert play(tmp_path, episodes=2, video=tmp_path / "film.gif", room={"max_episode_steps": 3}, **QUIET).episodes == 2


def test_ppo_learns_the_task_from_the_true_state_and_random_does_not(tmp_path):
    train(PARTIAL, tmp_path / "ppo", steps=20_000, **STATE)
    train(PARTIAL, tmp_path / "random", steps=2000, algorithm="random", **STATE)
    learnt, random = (play(tmp_path / name, **QUIET).success_rate for name in ("ppo", "random"))
    assert random < 0.35 < 0.7 < learnt


def test_an_interrupted_run_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    def stop_in_the_third_rollout(curve):
        if curve.num_timesteps > 2500:
            raise KeyboardInterrupt
        return step(curve)

    step = progress.Curve._on_step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(training, "SECONDS_PER_SAVE", 0)
        patch.setattr(progress.Curve, "_on_step", stop_in_the_third_rollout)
        train(PARTIAL, tmp_path, steps=4000, seed=3, **STATE)
    assert load_agent(tmp_path).made_with["steps"] == 2048

    assert train(PARTIAL, tmp_path, resume=True, **QUIET).steps == 4096
    assert curve_steps(tmp_path) == [1024, 2048, 3072, 4096]
    assert load_agent(tmp_path).made_with["seed"] == 3
    assert Checkpoint.read(tmp_path).group("policy.optimizer")["0/step"] == 4 * 16, "Adam must count all four rollouts"
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("rollout/success_rate")] == curve_steps(tmp_path)


@pytest.mark.parametrize("change", [{"seed": 1}, {"algorithm": "a2c"}, {"env_id": RECALL}, {"resume": False}])
def test_a_run_is_not_resumed_with_other_settings_or_replaced(tmp_path, change):
    train(PARTIAL, tmp_path, steps=1, **STATE)
    before = contents(tmp_path)
    with pytest.raises(OrsaError, match=next(iter(change))):
        train(**{"env_id": PARTIAL, "out": tmp_path, "resume": True} | change | QUIET)
    assert contents(tmp_path) == before


def test_another_encoder_is_refused_and_a_copy_of_its_own_is_not(tmp_path, model):
    model.save(tmp_path / "copy")
    assert play(PARTIAL, episodes=2, model=tmp_path / "copy", **QUIET) == play(PARTIAL, episodes=2, **QUIET)
    other = new_model("orsa-t-geo", camera=model.config.camera)
    with pytest.raises(OrsaError, match="not trained on that encoder"):
        play(PARTIAL, model=other, **QUIET)
    train(PARTIAL, tmp_path / "run", algorithm="a2c", steps=1, **QUIET)
    with pytest.raises(OrsaError, match="another encoder"):
        train(PARTIAL, tmp_path / "run", model=other, resume=True, **QUIET)


def test_an_agent_without_memory_plays_without_it(tmp_path):
    train(RECALL, tmp_path, algorithm="a2c", observation="slots-no-memory", steps=1, **QUIET)
    forgetful, shipped = load_agent(tmp_path), load_agent(RECALL)
    for agent, remembers in ((forgetful, False), (shipped, True)):
        env = agent.make_env()
        env.reset(seed=0)
        in_the_dark = [env.step(1) for _ in range(12)][-1][0]
        assert in_the_dark["presence"].any() == remembers


def test_an_agent_of_a_toml_file_plays_where_that_file_is_not_registered(tmp_path):
    (tmp_path / "mine.toml").write_text('id = "Crowded-v0"\nmax_episode_steps = 2\n[arguments]\nobjects = 7\n')
    train(str(tmp_path / "mine.toml"), tmp_path / "run", steps=1, **STATE)
    del gym.registry["Crowded-v0"]
    assert json.loads((tmp_path / "run/config.json").read_text())["encoder"] is None
    assert play(tmp_path / "run", episodes=3, **QUIET).mean_length <= 2
    assert load_agent(tmp_path / "run").make_env().reset()[0]["presence"].sum() == 7


def test_the_extractor_learns_in_a_plain_torch_loop():
    """From 64 fixed views, it learns whether a slot lies to the left."""
    torch.manual_seed(0)
    envs = VectorSlotObservation(gym.make_vec("OrsaRoom-Full-v0", 64, objects=1))
    batch = {key: torch.as_tensor(value) for key, value in envs.reset(seed=0)[0].items()}
    offset = batch["slots"][range(64), batch["presence"].argmax(1), :2] - batch["agent"][:, :2]
    left = offset[:, 1] * batch["agent"][:, 2] > offset[:, 0] * batch["agent"][:, 3]
    extractor = SlotExtractor(envs.single_observation_space)
    network = torch.nn.Sequential(extractor, torch.nn.Linear(extractor.features_dim, 2))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(80):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(batch), left.long()).backward()
        optimizer.step()
    assert (network(batch).argmax(1) == left).float().mean() > 0.95
