"""Pretraining in more than one process."""

import json

import pytest

import orsa_gym
from orsa_gym.models.loading import model_hash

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
