"""Signals, kills, full disks and rival jobs lose nothing that was finished."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.summary.writer.record_writer import RecordWriter

import orsa_gym
from orsa_gym import DatasetWriter, OrsaError
from orsa_gym.models.loading import model_hash
from orsa_gym.sb3 import load_agent
from orsa_gym.training.board import Board
from orsa_gym.training.checkpoint import Checkpoint
from orsa_gym.training.trainer import Trainer
from orsa_gym.workflows.train import train
from tests.support import PARTIAL, contents


@pytest.fixture
def jobs(views, tmp_path, monkeypatch):
    """Each long job, saving at every chance."""
    for module in ("data.writer", "training.loop", "workflows.train"):
        monkeypatch.setattr(f"orsa_gym.{module}.SECONDS_PER_SAVE", 0)
    options = {"resume": True, "progress": False}
    return {
        "collect": lambda out: len(orsa_gym.collect(PARTIAL, out, episodes=3, **options)),
        "pretrain": lambda out: model_hash(orsa_gym.pretrain(views, out, preset="orsa-geo", steps=2, **options)),
        "train": lambda out: train(PARTIAL, out, observation="state", steps=1024, **options).steps,
    }


@pytest.mark.parametrize(("name", "writes"), [("collect", 5), ("pretrain", 6), ("train", 5)])
def test_a_full_disk_at_any_write_leaves_a_run_that_opens_and_resumes(jobs, tmp_path, monkeypatch, name, writes):
    opens = {"collect": orsa_gym.load_dataset, "pretrain": orsa_gym.load_model, "train": load_agent}[name]
    expected = jobs[name](tmp_path / "unbroken")
    for allowed in range(writes):
        out, left = tmp_path / str(allowed), iter(range(allowed))

        def fill_up(_, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr("orsa_gym._files.os.fsync", fill_up)
            with pytest.raises(OSError, match=f"Cannot write {out}.*No space"):
                jobs[name](out)
        if any(out.glob("*.json")):
            opens(out)
        assert jobs[name](out) == expected


@pytest.mark.parametrize("name", ["pretrain", "train"])
def test_a_disk_that_fills_under_the_curves_is_named(jobs, tmp_path, monkeypatch, name):
    def fill_up(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RecordWriter, "write", fill_up)
    with pytest.raises(OSError, match=r"Cannot write .*tensorboard.*No space"):
        jobs[name](tmp_path)


def test_a_resumed_runs_curve_leaves_out_the_steps_that_were_lost(tmp_path):
    for done, steps in ((0, (1, 2, 3)), (1, (2,))):
        board = Board(tmp_path, done)
        for step in steps:
            board.add(step, {"loss": done})
    points = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(point.step, point.value) for point in points] == [(1, 0), (2, 1)]


@pytest.mark.parametrize("name", ["collect", "pretrain", "train"])
def test_a_folder_takes_one_job_at_a_time(jobs, tmp_path, name):
    with closing(DatasetWriter(tmp_path / "out")), pytest.raises(OrsaError, match="Another job"):
        jobs[name](tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_collect_goes_on_with_new_scenes(tmp_path, number):
    code = "import orsa_gym.data.writer as w; w._SHARD_BYTES = 2**19; from orsa_gym.cli.main import main; main()"
    command = [sys.executable, "-c", code, "collect", PARTIAL, "--out", tmp_path, "--episodes", "100000"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "manifest.json").exists():
            time.sleep(0.05)
        process.send_signal(number)
    assert process.returncode == -number
    kept = [episode.images for episode in orsa_gym.load_dataset(tmp_path)]
    data = orsa_gym.collect(PARTIAL, tmp_path, episodes=len(kept) + 3, resume=True, progress=False)
    assert np.array_equal([episode.images for episode in data[:-3]], kept)
    assert len({episode.scene_seed[0] for episode in data}) == len(kept) + 3
    assert not any(tmp_path.glob(".*"))
    with pytest.raises(OrsaError, match="another seed"):
        orsa_gym.collect(PARTIAL, tmp_path, seed=1, resume=True)


def after_each_call(monkeypatch, owner, name, action):
    method = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, *given: (method(self, *given), action(self))[0])


def test_ctrl_c_saves_the_step_under_way(views, tmp_path, monkeypatch):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    for owner, name in ((Trainer, "step"), (PPO, "train")):
        after_each_call(monkeypatch, owner, name, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        orsa_gym.pretrain(views, tmp_path / "model", progress=False)
    with pytest.raises(KeyboardInterrupt):
        train(PARTIAL, tmp_path / "agent", observation="state", progress=False)
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
    assert [Checkpoint.read(tmp_path / name).notes["steps"] for name in ("model", "agent")] == [1, 1024]


@pytest.mark.parametrize(("name", "owner", "method"), [("pretrain", Trainer, "step"), ("train", PPO, "train")])
def test_weights_that_are_not_finite_never_replace_a_checkpoint(jobs, tmp_path, monkeypatch, name, owner, method):
    saved = {}

    def spoil(learner):
        saved.update(contents(tmp_path))
        network = learner.policy if name == "train" else learner.model
        next(network.parameters()).data.fill_(torch.nan)

    after_each_call(monkeypatch, owner, method, spoil)
    with pytest.raises(OrsaError, match="not finite"):
        jobs[name](tmp_path)
    stored = [path for path in saved if path.suffix in (".safetensors", ".json")]
    assert len(stored) == 3
    assert all(path.read_bytes() == saved[path] for path in stored)
