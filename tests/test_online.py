"""`train --record` and `train --reload-model`."""

import errno
import shutil

import pytest
import torch
from stable_baselines3 import PPO

import orsa_gym
from orsa_gym.models.loading import model_hash
from orsa_gym.sb3 import SlotPolicy, load_agent, make_slot_env, save_agent
from orsa_gym.sb3.agents import find_encoder
from orsa_gym.workflows import train_envs
from tests.support import PARTIAL

ROLLOUT = {"n_steps": 4, "batch_size": 8, "n_epochs": 1}
SHORT = {"n_envs": 2, "algorithm_kwargs": ROLLOUT, "env_kwargs": {"max_episode_steps": 3}, "device": "cpu"}


def nudged(step):
    model = orsa_gym.load_model(device="cpu")
    next(model.parameters()).data += 1e-3 * step
    return model


def steps_in(folder):
    return sum(len(episode.images) - 1 for episode in orsa_gym.load_dataset(folder))


def test_recording_keeps_every_step_and_changes_nothing_that_is_learnt(tmp_path):
    orsa_gym.train(PARTIAL, tmp_path / "plain", steps=16, **SHORT)
    orsa_gym.train(PARTIAL, tmp_path / "run", steps=16, record=tmp_path / "run/episodes", **SHORT)
    torch.testing.assert_close(*(load_agent(tmp_path / name).policy.state_dict() for name in ("plain", "run")))
    assert steps_in(tmp_path / "run/episodes") == 16
    orsa_gym.train(PARTIAL, tmp_path / "run", steps=24, resume=True)
    assert steps_in(tmp_path / "run/episodes") == 24
    with pytest.raises(orsa_gym.OrsaError, match="already holds"):
        orsa_gym.train(PARTIAL, tmp_path / "other", steps=1, record=tmp_path / "run/episodes", **SHORT)


def test_a_random_policy_is_recorded_until_the_model_appears(tmp_path, monkeypatch, capsys):
    def fit_a_model(_):
        recorded.append(steps_in(tmp_path / "data"))
        if len(recorded) == 1:
            raise KeyboardInterrupt
        nudged(1).save(tmp_path / "model")

    recorded, folders = [], {"record": tmp_path / "data", "model": tmp_path / "model", "reload_model": True}
    monkeypatch.setattr(train_envs, "_MOST_RANDOM_STEPS", 20)
    monkeypatch.setattr(train_envs, "sleep", fit_a_model)
    with pytest.raises(KeyboardInterrupt):
        orsa_gym.train(PARTIAL, tmp_path / "run", steps=8, **folders, **SHORT)
    assert "no model yet, so a random policy is recorded" in capsys.readouterr().err
    assert orsa_gym.train(PARTIAL, tmp_path / "run", steps=8, resume=True, **folders, **SHORT).steps == 8
    assert (recorded, steps_in(tmp_path / "data")) == ([20, 40], 48)
    scenes = [episode.scene_seed[0] for episode in orsa_gym.load_dataset(tmp_path / "data")]
    assert len(set(scenes)) == len(scenes)


def test_the_agent_keeps_the_weights_that_it_last_used_and_resumes_with_newer_ones(tmp_path, monkeypatch):
    def update_and_refit(learner):
        update(learner)
        nudged(learner.num_timesteps).save(tmp_path / "model")

    update = PPO.train
    nudged(1).save(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr(PPO, "train", update_and_refit)
        result = orsa_gym.train(
            PARTIAL, tmp_path / "run", steps=24, model=tmp_path / "model", reload_model=True, **SHORT
        )
    assert result.reloads == 2
    assert model_hash(load_agent(tmp_path / "run").model) == model_hash(nudged(16))
    orsa_gym.train(PARTIAL, tmp_path / "run", steps=32, resume=True)
    shutil.rmtree(tmp_path / "model")
    assert model_hash(load_agent(tmp_path / "run").model) == model_hash(nudged(24))
    assert [path.name for path in (tmp_path / "run").glob("encoder*")] == ["encoder"]


@pytest.mark.parametrize("allowed", range(8))
def test_an_agent_loads_wherever_replacing_its_encoder_stops(tmp_path, monkeypatch, allowed):
    def fill_up(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    old, new = (
        PPO(SlotPolicy, make_slot_env(PARTIAL, model=nudged(n)), seed=n, n_steps=8, batch_size=8) for n in (1, 2)
    )
    save_agent(old, tmp_path)
    left = iter(range(allowed))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        patch.setattr("orsa_gym._files.os.fsync", fill_up)
        save_agent(new, tmp_path)
    agent = load_agent(tmp_path)
    assert model_hash(agent.model) == model_hash(nudged(agent.made_with["seed"]))


def test_make_slot_env_follows_the_folder_that_it_is_given(tmp_path):
    nudged(1).save(tmp_path)
    envs = make_slot_env(PARTIAL, model=tmp_path, reload_model=True)
    envs.reset()
    nudged(2).save(tmp_path)
    envs.reset()
    assert model_hash(find_encoder(envs).model) == model_hash(nudged(2))
