"""Pretraining in more than one process."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

import orsa_gym
from orsa_gym.models.loading import model_hash
from orsa_gym.training.checkpoint import Checkpoint
from orsa_gym.training.processes import Processes
from tests.support import ROOT

RECORDING_SCRIPT = """
import json, os, pathlib, sys
import orsa_gym
from orsa_gym.models.loading import model_hash
from orsa_gym.training.batches import Sampler

poses, sample = [], Sampler.batch
Sampler.batch = lambda *arguments: poses.append((batch := sample(*arguments)).poses.tolist()) or batch
orsa_gym.pretrain(sys.argv[2:], "model", preset=sys.argv[1], steps=1, device="cpu")
model = orsa_gym.pretrain(sys.argv[2:], "model", steps=4 if "geo" in sys.argv[1] else 1, device="cpu", resume=True)
pathlib.Path(os.environ["RANK"] + ".json").write_text(json.dumps({"hash": model_hash(model), "poses": poses}))
"""
DYING_SCRIPT = """
import os, signal, sys
import orsa_gym
from orsa_gym.training.trainer import Trainer

def dying(trainer, *arguments):
    if trainer.steps == 3 and os.environ["RANK"] == "1":
        os.kill(os.getpid(), signal.SIGKILL)
    return loss(trainer, *arguments)

options = {"preset": "tests.own_models:Palette", "steps": 6, "save_seconds": 0, "walk_share": 0, "device": "cpu"}
if sys.argv[2] == "die":
    loss, Trainer._loss = Trainer._loss, dying
    orsa_gym.pretrain(sys.argv[1], "broken", **options)
else:
    orsa_gym.pretrain(sys.argv[1], "broken", resume=True, device="cpu")
    orsa_gym.pretrain(sys.argv[1], "whole", **options)
"""
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0")


@pytest.mark.parametrize("preset", ["orsa-t-geo", "orsa-t"])
def test_two_ddp_processes_read_different_data_and_write_one_model(python, walks, tmp_path, preset):
    with orsa_gym.DatasetWriter(tmp_path / "data", walks.camera, consecutive=True) as writer:
        for episode in walks:
            writer.add_episode(episode.images[:, ::8, ::8], poses=episode.poses)
    (tmp_path / "script.py").write_text(RECORDING_SCRIPT)
    result = python(*TORCHRUN, "--local-addr=127.0.0.1", "script.py", preset, "data")
    assert result.returncode == 0, result.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    saved = orsa_gym.load_model(tmp_path / "model", "cpu")
    assert first["hash"] == second["hash"] == model_hash(saved)
    assert all(ours != theirs for ours, theirs in zip(first["poses"], second["poses"], strict=True))
    assert saved.made_with["spent"]["processes"] == 2
    assert len(list((tmp_path / "model").glob("weights-*"))) == 1


def test_two_processes_train_on_walks_that_leave_the_starting_memory_unused(python, tmp_path):
    orsa_gym.collect("OrsaRoom-Partial-v0", tmp_path / "data", episodes=4, policy="explore")
    command = ("-m", "orsa_gym", "pretrain", "data", "--out", "model", "--steps=6", "--walk-share=0.75", "--device=cpu")
    result = python(*TORCHRUN, "--local-addr=127.0.0.1", *command)
    assert result.returncode == 0, result.stderr
    spent = orsa_gym.load_model(tmp_path / "model", "cpu").made_with["spent"]
    assert (spent["steps"], spent["processes"]) == (6, 2)


def on_two_nodes(folder, *arguments):
    """Each node's exit status and messages."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = f"--rdzv-endpoint=127.0.0.1:{probe.getsockname()[1]}"
    flags = ["--nnodes=2", "--rdzv-backend=c10d", endpoint, "--rdzv-id=test", "--local-addr=127.0.0.1"]
    command, env = (
        [sys.executable, "-m", "torch.distributed.run", *flags, *arguments],
        os.environ | {"PYTHONPATH": str(ROOT)},
    )
    with (folder / "log").open("w+") as log:
        nodes = [subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) for _ in range(2)]
        try:
            return [node.wait(300) for node in nodes], (folder / "log").read_text()
        finally:
            for node in nodes:
                node.terminate()


def test_two_nodes_resume_after_one_is_killed_and_end_as_an_unbroken_run(tmp_path):
    data = ROOT / "tests/stored/v1/dataset"
    (tmp_path / "script.py").write_text(DYING_SCRIPT)
    statuses, log = on_two_nodes(tmp_path, "script.py", data, "die")
    assert all(statuses), log
    assert 0 < Checkpoint.read(tmp_path / "broken").notes["steps"] <= 3
    statuses, log = on_two_nodes(tmp_path, "script.py", data, "resume")
    assert not any(statuses), log
    resumed, whole = (orsa_gym.load_model(tmp_path / name, "cpu") for name in ("broken", "whole"))
    assert model_hash(resumed) == model_hash(whole)
    assert (resumed.made_with["spent"]["steps"], resumed.made_with["spent"]["processes"]) == (6, 2)


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(orsa_gym.OrsaError, match="has 1 for 2 processes: use --nproc-per-node 1, or --device cpu"):
        Processes(torch.device("cuda"))
