import csv
import json
import shutil
from itertools import product

import numpy as np
import pytest

import orsa_gym
from orsa_gym import OrsaError
from orsa_gym.cli.main import main
from orsa_gym.sb3 import load_agent
from orsa_gym.workflows.benchmark import job
from orsa_gym.workflows.benchmark.estimates import iqm_with_interval
from tests.own_models import Palette, PaletteConfig
from tests.support import MATCH, PARTIAL, contents

TINY = {
    "steps": 16,
    "episodes": 4,
    "jobs": 1,
    "device": "cpu",
    "progress": False,
    "env_kwargs": {"max_episode_steps": 8, "image_size": 16},
    "train_kwargs": {"n_envs": 2, "algorithm_kwargs": {"n_steps": 8, "batch_size": 16, "n_epochs": 1}},
}
STATE = TINY | {"rooms": [PARTIAL], "encoders": ["state"], "references": [], "seeds": 2}


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert iqm_with_interval([[100, 1, 2, -50], [3, 4, 0, 9]])[0] == (1 + 2 + 3 + 4) / 4
    assert iqm_with_interval([[0.5]]) == (0.5, None, None)


def test_the_interval_is_that_of_every_way_to_resample_each_room_by_itself():
    first, second = [0.1, 0.2, 0.6], [0.5, 0.8, 0.9]
    every = [np.mean(sorted(a + b)[1:-1]) for a in product(first, repeat=3) for b in product(second, repeat=3)]
    assert iqm_with_interval([first, second])[1:] == pytest.approx(np.percentile(every, [2.5, 97.5]), abs=0.026)
    assert iqm_with_interval([[0, 0], [1, 1]]) == (0.5, 0.5, 0.5)


def test_every_kind_of_learner_is_trained_without_a_prior_and_scored_as_play_scores_it(tmp_path):
    Palette(PaletteConfig(preset="palette")).save(tmp_path / "mine")
    encoders = [tmp_path / "mine", "orsa-t-geo-room-v1+no-memory", "state", "pixels+lstm"]
    rows = orsa_gym.benchmark(tmp_path / "out", rooms=[MATCH], encoders=encoders, seeds=1, **TINY)
    assert {row.player for row in rows} == {*map(str, encoders), "scripted", "random"}
    kinds = set()
    for path in (tmp_path / "out").glob("*/*/seed-0/result.json"):
        if (player := json.loads(path.read_text())["player"]) not in ("scripted", "random"):
            agent = load_agent(path.parent / "agent", "cpu")
            settings, extractor = agent.made_with["settings"], agent.policy.features_extractor
            kinds.add((settings["observation"], settings["algorithm"]))
            ppo = settings["algorithm_kwargs"]
            assert (settings["learning_rate"], ppo["gae_lambda"], ppo["n_steps"]) == (0.001, 0.9, 8)
            assert (extractor.lookup, getattr(extractor, "passage", None)) == (None, None)
            (row,) = [row for row in rows if (row.player, row.measure) == (player, "mean_return")]
            assert row.iqm == orsa_gym.play(path.parent / "agent", episodes=4, device="cpu", progress=False).mean_return
    assert kinds == {("slots", "ppo"), ("slots-no-memory", "ppo"), ("state", "ppo"), ("pixels", "ppo-lstm")}


def test_a_benchmark_goes_on_after_an_interrupt_and_a_failure_and_repeats_nothing(tmp_path, monkeypatch):
    faults, trained = {1: KeyboardInterrupt()}, []

    def train(*arguments, **settings):
        trained.append(settings["seed"])
        if fault := faults.pop(settings["seed"], None):
            raise fault
        return orsa_gym.train(*arguments, **settings)

    monkeypatch.setattr(job, "train", train)
    with pytest.raises(KeyboardInterrupt):
        orsa_gym.benchmark(tmp_path, **STATE)
    first = contents(tmp_path / PARTIAL / "state/seed-0/agent")
    faults[1] = RuntimeError("out of luck")
    with pytest.raises(OrsaError, match=r"1 of 2 runs failed.*seed-1.*out of luck"):
        orsa_gym.benchmark(tmp_path, **STATE | {"seeds": 3})
    rows = orsa_gym.benchmark(tmp_path, **STATE | {"shifts": ["camera"]})
    assert trained == [0, 1, 1, 2, 1]
    assert contents(tmp_path / PARTIAL / "state/seed-0/agent") == first
    assert {(row.condition, row.runs) for row in rows} == {("as trained", 3), ("camera: test", 2)}

    returns = [
        json.loads(path.read_text())["scores"]["as trained"]["mean_return"] for path in tmp_path.rglob("result*")
    ]
    table = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    (row,) = [row for row in table if (row["condition"], row["measure"]) == ("as trained", "mean_return")]
    assert [float(row[name]) for name in ("low", "iqm", "high")] == pytest.approx(
        [min(returns), np.mean(returns), max(returns)]
    )
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    for change, message in (
        ({"steps": 32}, "began with steps = 16"),
        ({"shifts": ["pairs"]}, "without the shift pairs"),
        ({"train_kwargs": {"learning_rate": 0.1}}, "was made with the training"),
    ):
        with pytest.raises(OrsaError, match=message):
            orsa_gym.benchmark(tmp_path, **STATE | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 32}, r"from this benchmark in steps \(32, not"),
        ({"episodes": 2}, r"from this benchmark in episodes \(2, not"),
        ({"look": "plain"}, "from this benchmark in look"),
        ({"env_kwargs": {"max_episode_steps": 9}}, "from this benchmark in env_kwargs"),
        ({"shifts": ["pairs"]}, "from this benchmark in pairs"),
    ],
)
def test_a_run_that_is_copied_in_joins_the_table_only_if_it_had_the_same_terms(tmp_path, change, message):
    here, one = tmp_path / "here", STATE | {"seeds": 1}
    orsa_gym.benchmark(here, **one)
    for name, settings in {"alike": one, "unlike": one | change}.items():
        orsa_gym.benchmark(tmp_path / name, **settings | {"rooms": [MATCH]})
    shutil.copytree(tmp_path / "alike" / MATCH, here / MATCH)
    assert {PARTIAL, MATCH} <= {row.room for row in orsa_gym.benchmark(here, **one)}
    shutil.copytree(tmp_path / "unlike" / MATCH, here / MATCH, dirs_exist_ok=True)
    with pytest.raises(OrsaError, match=message):
        orsa_gym.benchmark(here, **one)


def test_seeds_that_were_trained_otherwise_are_not_pooled(tmp_path):
    orsa_gym.benchmark(tmp_path / "here", **STATE | {"seeds": 1})
    hasty = STATE | {"train_kwargs": TINY["train_kwargs"] | {"learning_rate": 0.1}}
    orsa_gym.benchmark(tmp_path / "there", **hasty)
    shutil.copytree(*(tmp_path / folder / PARTIAL / "state/seed-1" for folder in ("there", "here")))
    with pytest.raises(OrsaError, match="seed-1 differs from seed 0 in training"):
        orsa_gym.benchmark(tmp_path / "here", **STATE | {"seeds": 1})


def test_the_command_scores_a_stored_agent_under_each_shift_and_notices_other_weights(tmp_path, capsys):
    agent, shifts = tmp_path / "agent", "pairs textures count camera pose_noise pose_drift"
    orsa_gym.train(PARTIAL, agent, observation="state", steps=1, n_envs=1, algorithm="a2c", progress=False)
    command = f"benchmark --out {tmp_path / 'out'} --agents {agent} --shifts {shifts} --episodes 3 --jobs 1".split()
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "| as trained | pairs: train | pairs: test | textures: train |" in printed
    assert "Each run is scored on 3 unseen episodes.\n" in printed
    (path,) = (tmp_path / "out").rglob("result.json")
    scores = json.loads(path.read_text())["scores"]
    assert len(scores) == 9
    assert " | ".join(f"{score['success_rate']:.3f}" for score in scores.values()) in printed
    crowded = orsa_gym.play(agent, episodes=3, room={"objects": (5, 6)}, progress=False)
    assert scores["count: test"]["mean_return"] == crowded.mean_return != scores["as trained"]["mean_return"]

    shutil.rmtree(agent)
    orsa_gym.train(PARTIAL, agent, observation="state", steps=1, n_envs=1, algorithm="a2c", seed=1, progress=False)
    assert main(command) == 1
    assert "was made with the weights" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("executor", "references"),
    [("submitit-local", ["random"]), pytest.param("cores", ["random", "scripted"], marks=pytest.mark.slow)],
)
def test_other_processes_give_the_figures_of_this_one(tmp_path, executor, references):
    grid = STATE | {"encoders": [], "references": references}
    elsewhere = orsa_gym.benchmark(tmp_path / "there", **grid | {"executor": executor, "jobs": 2})
    assert elsewhere == orsa_gym.benchmark(tmp_path / "here", **grid) != []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rooms": ["CartPole-v1"]}, "CartPole-v1 is not one"),
        ({"encoders": ["state", "nothing"]}, "Unknown model 'nothing'"),
        ({"encoders": ["pixels+no-memory"]}, "no memory to clear"),
        ({"encoders": ["pixels+lstm"], "algorithms": ["dqn"]}, "Only ppo can have an LSTM"),
        ({"algorithms": ["ppp"]}, "Unknown algorithm 'ppp'"),
        ({"shifts": ["fog"]}, "Unknown shift 'fog'"),
        ({"seeds": 0}, "seeds must be"),
        ({"env_kwargs": {"objcts": 3}}, "objcts"),
        ({"env_kwargs": {"split": "train"}}, "split does not belong in env_kwargs"),
        ({"train_kwargs": {"algorithm_kwargs": {"gama": 1}}}, "gama"),
        ({"slurm": {"slurm_partition": "cpu"}}, "set executor to slurm"),
        ({"executor": "submitit-local", "slurm": {"partitoin": "cpu"}}, "partitoin"),
    ],
)
def test_a_mistake_is_refused_before_any_run_starts(tmp_path, settings, message):
    with pytest.raises(OrsaError, match=message):
        orsa_gym.benchmark(tmp_path / "out", **STATE | settings)
    assert not list(tmp_path.rglob("seed-*"))
