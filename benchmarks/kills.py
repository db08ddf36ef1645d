"""Does a long command lose finished work when it is killed? Each saves as often as it can, so kills land in saves."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tyro

import orsa_gym
from orsa_gym.cli.main import main as run
from orsa_gym.models.loading import model_hash
from orsa_gym.sb3 import load_agent

ROOM = "OrsaRoom-Partial-v0"

_SAVERS = ["orsa_gym.data.writer", "orsa_gym.training.loop", "orsa_gym.workflows.train"]
_PROCESSES = multiprocessing.get_context("forkserver")


def main(kills: int = 30, steps: int = 100, seed: int = 0) -> None:
    """`steps` is the length of the pretraining, which must outlast the kills."""
    rng = np.random.default_rng(seed)
    _PROCESSES.set_forkserver_preload(_SAVERS)
    with tempfile.TemporaryDirectory() as scratch:
        data, model, agent, unbroken = (Path(scratch, name) for name in ("data", "model", "agent", "unbroken"))
        collect = ["collect", ROOM, "--policy", "explore", "--episodes", "100000"]
        _kill(collect, data, lambda: sum(len(each.images) for each in orsa_gym.load_dataset(data)), kills, 0.3, rng)
        pretrain = ["pretrain", str(data), "--steps", str(steps)]
        _kill(pretrain, model, lambda: orsa_gym.load_model(model).made_with["spent"]["steps"], kills, 1.5, rng)
        for out in (model, unbroken):
            run([*pretrain, "--out", str(out), "--resume"])
        print("The same weights:", model_hash(orsa_gym.load_model(model)) == model_hash(orsa_gym.load_model(unbroken)))
        _kill(["train", ROOM], agent, lambda: load_agent(agent).made_with["steps"], kills, 5, rng)


def _kill(
    command: list[str], out: Path, finished: Callable[[], int], kills: int, seconds: float, rng: np.random.Generator
) -> None:
    """Each kill comes up to `seconds` after the command's first write. `finished` opens the folder and counts."""
    counts, drafts = [], 0
    for _ in range(kills):
        began, process = time.time(), _PROCESSES.Process(target=_run, args=([*command, "--out", str(out), "--resume"],))
        process.start()
        while process.is_alive() and not any(path.stat().st_mtime > began for path in out.glob("*.json")):
            time.sleep(0.01)
        time.sleep(rng.uniform(0, seconds))
        if not process.is_alive():
            raise SystemExit(f"{command[0]} ended by itself, with status {process.exitcode}.")
        process.kill()
        process.join()
        counts.append(finished())
        drafts += any(out.glob(".*draft"))
    lost = np.sum(np.diff(counts) < 0)
    print(
        f"{command[0]}: {kills} kills, {drafts} within a write, {lost} lost work, {counts[-1]:,} frames or steps kept"
    )


def _run(arguments: list[str]) -> None:
    for name in _SAVERS:
        sys.modules[name].SECONDS_PER_SAVE = 0  # type: ignore[attr-defined]
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(run(arguments))


if __name__ == "__main__":
    tyro.cli(main)
