"""Memory, arithmetic and start-up time. Each figure comes from a fresh process. Needs Linux."""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import tyro
from torch.utils.flop_counter import FlopCounterMode

import orsa_gym

ENV_ID = "OrsaRoom-Partial-v0"
START_UP = f"import orsa_gym, gymnasium as gym; env = gym.make({ENV_ID!r}); env.reset(); env.step(0)"


def resident_megabytes() -> float:
    """Without mapped files: the kernel may drop a library's pages at any time, which would hide a leak."""
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def make_envs(count: int, slots: bool) -> Any:
    envs = gym.make_vec(ENV_ID, count)
    envs = orsa_gym.VectorSlotObservation(envs, device="cpu") if slots else envs
    envs.reset(seed=0)
    return envs


def typical_megabytes(envs: Any, steps: int) -> float:
    """The median over random steps, since the allocator takes and returns memory from one to the next."""
    sizes = []
    for _ in range(steps):
        envs.step(envs.action_space.sample())
        sizes.append(resident_megabytes())
    return float(np.median(sizes))


def megabytes_an_env(count: int, slots: bool) -> float:
    """Beyond what the libraries and a single env take."""
    before = typical_megabytes(make_envs(1, slots), 3)
    return (typical_megabytes(make_envs(count, slots), 70) - before) / count


def growth(steps: int, slots: bool) -> float:
    """Megabytes gained by 64 envs over this many env steps, after a warm-up of 12,800."""
    envs = make_envs(64, slots)
    _, before = typical_megabytes(envs, 100), typical_megabytes(envs, 100)
    for _ in range(steps // 64 - 100):
        envs.step(envs.action_space.sample())
    return typical_megabytes(envs, 100) - before


def operations() -> tuple[float, float]:
    """In matrix products and convolutions: to observe a frame, and for the loss on 3 observed and 3 queried views."""
    model, envs = orsa_gym.load_model(device="cpu").requires_grad_(False), make_envs(64, slots=False)
    frames = [envs.step(envs.action_space.sample())[0] for _ in range(6)]
    images, poses = (np.stack([frame[key] for frame in frames], 1) for key in ("image", "pose"))
    with FlopCounterMode(display=False) as observing:
        model.observe(images[:, 0], poses[:, 0])
    with FlopCounterMode(display=False) as scoring:
        model.loss(orsa_gym.Batch(images, poses, 3))
    return observing.get_total_flops() / 64, scoring.get_total_flops() / 64


def start_up_seconds() -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", START_UP], check=True)
    return time.perf_counter() - began


def main(steps: int = 1_000_000) -> None:
    seconds = [start_up_seconds() for _ in range(8)][1:]
    print(f"Start-up: {np.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f} in 7 runs)")
    print("Operations: {:,.0f} to observe a frame, {:,.0f} for a scene's loss".format(*operations()))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, slots in (("Bare", False), ("With slots", True)):
            few, many = (fresh.submit(megabytes_an_env, count, slots).result() for count in (64, 640))
            print(f"{name}: {few:.3f} MB an env with 64 envs, {many:.3f} MB with 640")
            print(f"{name}: {fresh.submit(growth, steps, slots).result():+.1f} MB over {steps:,} steps")


if __name__ == "__main__":
    tyro.cli(main)
