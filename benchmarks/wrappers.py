"""What recording, reloading and threads cost 64 rooms with slots. Needs Linux.

The variants take turns, so that a change in the machine's load falls on all alike. A learner's own work would come on
top of each, so the shares in `train` are smaller.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import tyro

import orsa_gym
from benchmarks.footprint import ENV_ID, resident_megabytes
from orsa_gym.sb3 import VecRecordEpisodes, VecSlotObservation
from orsa_gym.sb3.bridge import NativeVecEnv

ENVS, STEPS_A_TURN = 64, 10


def make(record: Path | None = None, **options: Any) -> VecSlotObservation:
    rooms = NativeVecEnv(gym.spec(ENV_ID), ENVS, {})
    rooms.seed(0)
    envs = VecSlotObservation(VecRecordEpisodes(rooms, record) if record else rooms, device="cpu", **options)
    envs.reset()
    return envs


def main(turns: int = 120, turns_per_save: int = 40, threads: int = 2) -> None:
    """By default the model is saved every 25,600 env steps, about as often as `pretrain --follow` saves."""
    model, rng = orsa_gym.load_model(device="cpu"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        model.save(watched := Path(folder, "model"))
        variants = {"Plain": make(), "Recorded": make(Path(folder, "data")), "Reloading": make(reload_model=watched)}
        if threads > 1:
            variants[f"{threads} threads"] = make(num_threads=threads)
        seconds, sizes = dict.fromkeys(variants, 0.0), []
        for turn in range(turns):
            if turn % turns_per_save == turns_per_save // 2:
                with torch.no_grad():
                    next(model.parameters()).add_(1e-6)
                model.save(watched)
            actions = rng.integers(3, size=(STEPS_A_TURN, ENVS))
            for name, envs in variants.items():
                began = time.perf_counter()
                for action in actions:
                    envs.step(action)
                seconds[name] += time.perf_counter() - began
            sizes.append(resident_megabytes())
        for name, envs in variants.items():
            rate, ratio = turns * STEPS_A_TURN * ENVS / seconds[name], seconds[name] / seconds["Plain"]
            print(f"{name}: {rate:,.0f} steps a second, {ratio:.3f} times the time, {envs.model_reloads} reloads")
            envs.close()
    print("Most MB resident in each quarter:", *(f"{part.max():.0f}" for part in np.array_split(sizes, 4)))


if __name__ == "__main__":
    tyro.cli(main)
