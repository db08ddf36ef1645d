import json
import shutil
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.noise import NormalActionNoise

import orsa_gym
from orsa_gym import OrsaError
from orsa_gym.cli.main import main
from orsa_gym.models.fast.runner import FastPath
from orsa_gym.sb3 import load_agent
from orsa_gym.training.checkpoint import Checkpoint
from orsa_gym.wrappers import memories
from tests.support import FOREIGN_KEYS, PARTIAL, PUSH, ROOT, Foreign, contents

QUIET = {"progress": False, "device": "cpu"}
SHORT = {"n_envs": 2, "steps": 1, "algorithm_kwargs": {"n_steps": 8, "batch_size": 16, "n_epochs": 1}} | QUIET
STATE = SHORT | {"observation": "state"}


@pytest.fixture
def learners(monkeypatch):
    """The SB3 algorithms whose `learn` is called."""
    found = []
    for kind in (PPO, SAC):
        monkeypatch.setattr(
            kind, "learn", lambda self, *a, learn=kind.learn, **k: found.append(self) or learn(self, *a, **k)
        )
    return found


def test_a_flag_beats_the_file_which_beats_the_default_and_all_reach_sb3(tmp_path, learners):
    config = (
        'observation = "state"\nn_envs = 5\nsteps = 1\n[algorithm_kwargs]\ngamma = 0.5\nn_steps = 8\nbatch_size = 8\n'
    )
    config += '[policy_kwargs]\nactivation_fn = "torch.nn:Softplus"\n[env_kwargs]\nobjects = 2\n'
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf" + config.replace("\n", "\r\n").encode())
    flags = "--n-envs 3 --algorithm-kwargs gamma=0.75 target-kl=1"
    flags += " --policy-kwargs net_arch=[6] features_extractor_kwargs.width=4"
    assert (
        main(["train", PARTIAL, "--out", str(tmp_path / "a"), "--config", str(tmp_path / "c.toml"), *flags.split()])
        == 0
    )
    (ppo,), agent = learners, load_agent(tmp_path / "a")
    assert (ppo.n_envs, ppo.gamma, ppo.n_steps, ppo.target_kl, ppo.gae_lambda) == (3, 0.75, 8, 1, 0.8)
    assert (agent.policy.net_arch, agent.policy.activation_fn) == ([6], torch.nn.Softplus)
    assert agent.policy.features_extractor.embed.out_features == 4
    assert agent.make_env().reset()[0]["presence"].sum() == 2
    saved = agent.made_with["settings"]
    assert (saved["n_envs"], saved["algorithm_kwargs"]["gamma"], saved["algorithm_kwargs"]["clip_range"]) == (
        3,
        0.75,
        0.2,
    )


@pytest.mark.parametrize(("threads", "for_the_encoder"), [(None, 3), (1, 1)])
def test_the_fast_path_gets_every_core_unless_threads_are_given(tmp_path, monkeypatch, threads, for_the_encoder):
    given = []
    monkeypatch.setattr(memories, "usable_cores", lambda: 3)
    monkeypatch.setattr(memories, "FastPath", lambda count, cores, _: given.append(cores) or FastPath(count, 1, False))
    orsa_gym.train(PARTIAL, tmp_path, threads=threads, **SHORT)
    assert given == [for_the_encoder]


def test_objects_and_classes_reach_sb3_again_on_resuming(tmp_path, learners):
    noise = {"class": "stable_baselines3.common.noise:NormalActionNoise", "mean": [0, 0], "sigma": [0.1, 0.1]}
    settings = STATE | {"algorithm": "sac", "algorithm_kwargs": {"train_freq": (2, "step"), "action_noise": noise}}
    orsa_gym.train(PARTIAL, tmp_path, **settings, policy_kwargs={"optimizer_class": torch.optim.RMSprop})
    orsa_gym.train(PARTIAL, tmp_path, **settings | {"steps": 8}, resume=True)
    for sac in learners:
        assert (sac.train_freq.frequency, type(sac.actor.optimizer)) == (2, torch.optim.RMSprop)
        assert isinstance(sac.action_noise.base_noise, NormalActionNoise)
    assert len(learners) == 2


@pytest.mark.filterwarnings("error:You have specified a mini-batch size")
def test_any_number_of_envs_keeps_the_size_of_an_update_and_the_curve(tmp_path):
    result = orsa_gym.train(PARTIAL, tmp_path, observation="state", n_envs=50, steps=2000, **QUIET)
    rows = (tmp_path / "curve.csv").read_text().splitlines()[1:]
    assert (result.steps, [int(row.split(",")[0]) for row in rows]) == (2400, [1050, 2050, 2400])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_env": 3}, "did you mean n_envs"),
        ({"n_envs": "many"}, "n_envs.*expected int"),
        ({"n_envs": 0}, "n_envs must be"),
        ({"n_envs": True}, "n_envs"),
        ({"algorithm_kwargs": {"gama": 0.9}}, "did you mean gamma"),
        ({"algorithm_kwargs": {"tau": 0.9}}, "'tau' in algorithm_kwargs, for PPO"),
        ({"algorithm_kwargs": {"gamma": "high"}}, "gamma cannot be 'high': expected float"),
        ({"algorithm_kwargs": {"gamma": 2}}, "gamma.*from 0 to 1"),
        ({"algorithm_kwargs": {"ent_coef": float("nan")}}, "ent_coef cannot be nan"),
        ({"algorithm_kwargs": {"n_steps": 1.5}}, "n_steps.*expected int"),
        ({"algorithm_kwargs": {"batch_size": 1}}, "batch_size"),
        ({"algorithm_kwargs": {"seed": 1}}, "give it to train itself"),
        ({"algorithm_kwargs": {"clip_range": lambda _: 0.1}}, "clip_range"),
        ({"policy_kwargs": {"net_arch": "wide"}}, "net_arch"),
        ({"policy_kwargs": {"net_arch": [10**6]}}, "net_arch.*limit"),
        ({"policy_kwargs": {"activation_fn": "os:system"}}, "not a subclass of Module"),
        ({"policy_kwargs": {"features_extractor_class": "nowhere:Mine"}}, "Cannot import nowhere:Mine"),
        ({"policy_kwargs": {"features_extractor_kwargs": {"widht": 8}}}, "did you mean width"),
        ({"policy_kwargs": {"features_extractor_kwargs": {"width": 7}}}, "even"),
        ({"policy_kwargs": {"optimizer_kwargs": {"beta": 1}}}, "beta"),
        ({"env_kwargs": {"object": 3}}, "'object'"),
        ({"env_kwargs": {"observation": "state"}, "observation": "pixels"}, "observation"),
        ({"observation": "slots", "camera": {"fov": 3}}, "camera"),
        ({"record": "data"}, "no images to record"),
        ({"observation": "slots", "reload_model": True}, "needs model"),
        ({"observation": "slots", "reload_model": True, "model": "orsa-t-geo-room-v1"}, "is shipped"),
        ({"observation": "slots", "record": "run"}, "folders of their own"),
        ({"observation": "slots", "record": "data", "model": "missing"}, "Unknown model"),
        ({"observation": "slots", "record": "data", "algorithm_kwargs": {"batch_size": 1}}, "batch_size"),
        ({"config": "missing.toml"}, "missing.toml"),
    ],
)
def test_a_bad_setting_is_named_in_one_line_before_anything_is_written(tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OrsaError, match=cause) as refusal:
        orsa_gym.train(PARTIAL, "run", **STATE | settings)
    assert "\n" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_a_resumed_run_accepts_its_own_settings_and_names_any_other(tmp_path):
    orsa_gym.train(PARTIAL, tmp_path, **STATE)
    before = contents(tmp_path)
    for change, cause in [
        ({"n_envs": 4}, "n_envs = 2"),
        ({"algorithm_kwargs": {"gamma": 0.5}}, "algorithm_kwargs.gamma = 0.99"),
        ({"policy_kwargs": {"net_arch": [8]}}, "without policy_kwargs.net_arch"),
        ({"env_kwargs": {"objects": 2}}, "without env_kwargs.objects"),
    ]:
        with pytest.raises(OrsaError, match=cause):
            orsa_gym.train(PARTIAL, tmp_path, resume=True, **QUIET | change)
    assert contents(tmp_path) == before
    same = {"algorithm_kwargs": {"clip_range": 0.2, "n_steps": 8}, "n_envs": np.int64(2), "continuous": False}
    assert orsa_gym.train(PARTIAL, tmp_path, resume=True, steps=32, **same, **QUIET).steps == 32


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ('[arguments]\nview = "full"', "view"),
        ('[arguments]\nsplit = "test"', "split"),
        ("max_episode_steps = 9", "max_episode_steps"),
        ('task = "orsa_gym.room.tasks:TouchOddOneOut"', "task"),
        ('[arguments]\nview = "partial"\nobjects = [3, 4]', None),
    ],
)
def test_a_run_resumes_only_in_the_room_that_it_began_in(tmp_path, edit, cause):
    room = tmp_path / "room.toml"
    room.write_text('id = "Edited-v0"\n')
    orsa_gym.train(room, tmp_path / "run", **STATE)
    del gym.registry["Edited-v0"]
    room.write_text(f'id = "Edited-v0"\n{edit}')
    try:
        if cause:
            with pytest.raises(OrsaError, match=f"has changed.*its {cause} was"):
                orsa_gym.train(room, tmp_path / "run", resume=True, **QUIET)
        else:
            assert orsa_gym.train(room, tmp_path / "run", resume=True, steps=32, **QUIET).steps == 32
        assert load_agent(tmp_path / "run").make_env().unwrapped.spec.kwargs.get("view", "partial") == "partial"
    finally:
        del gym.registry["Edited-v0"]


def test_the_first_releases_run_resumes_with_its_weights_and_its_optimiser(tmp_path, monkeypatch):
    run = shutil.copytree(ROOT / "tests/stored/v1/train-run", tmp_path / "run")
    released = load_agent(run).policy.state_dict()
    with monkeypatch.context() as patch:
        patch.setitem(gym.registry[PARTIAL].kwargs, "view", "full")
        with pytest.raises(OrsaError, match="its view was"):
            orsa_gym.train(PARTIAL, run, resume=True, **QUIET)
    assert orsa_gym.train(PARTIAL, run, resume=True, **QUIET).success_rate == 0.25
    torch.testing.assert_close(load_agent(run).policy.state_dict(), released, rtol=0, atol=0)
    assert orsa_gym.train(PARTIAL, run, resume=True, steps=2048, **QUIET).steps == 2048
    assert Checkpoint.read(run).group("policy.optimizer")["0/step"] == 2 * 16
    assert json.loads((run / "config.json").read_text())["made_with"]["n_envs"] == 64


def test_only_a_task_with_movable_objects_asks_for_the_pushing_part(tmp_path):
    for room in (PARTIAL, PUSH):
        orsa_gym.train(room, tmp_path / room, **STATE)
        assert (load_agent(tmp_path / room).policy.features_extractor.passage is not None) == (room == PUSH)


def test_an_env_without_success_shows_its_return_and_plays_from_its_module(tmp_path, monkeypatch, capsys):
    source = "import gymnasium as gym\nfrom tests.support import Foreign\ngym.register('Mine-v0', lambda: Foreign(4))\n"
    (tmp_path / "registers_mine.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    flags = f"--image-key {FOREIGN_KEYS['image_key']} --pose-key {FOREIGN_KEYS['pose_key']} --camera fovy_degrees=45"
    flags += " --n-envs 2 --steps 1 --num-slots 3 --algorithm-kwargs n_steps=8 batch_size=16"
    assert main(["train", "registers_mine:Mine-v0", "--out", str(tmp_path / "a"), *flags.split()]) == 0
    assert 0 <= float(capsys.readouterr().out.split("Mean return: ")[1].split()[0]) <= 4
    del gym.registry["Mine-v0"], sys.modules["registers_mine"]
    score = orsa_gym.play(tmp_path / "a", episodes=2, **QUIET)
    assert (score.success_rate, score.mean_length) == (None, 4)
    assert isinstance(load_agent(tmp_path / "a").make_env().unwrapped, Foreign)
