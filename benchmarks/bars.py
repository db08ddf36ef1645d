"""What the rooms of docs/benchmark.md give to players that learn nothing, and how fast they run.

`speed` compares with Miniworld, so run it under Xvfb: `LP_NUM_THREADS=1 xvfb-run -a python -m benchmarks.bars speed`.
"""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import tyro

from benchmarks.worker import stepping
from orsa_gym.room.routes import plan_route
from orsa_gym.room.tasks import LEFT

_ROOMS = ("Match", "Tour", "Sort", "Partial")
_VIEWS = 20  # from random places, over which an object's mean colour is taken


def match(episodes: int = 500, seed: int = 0) -> None:
    """Success on unseen scenes of walking to an object that is picked at random, or by its mean colour."""
    env = gym.make("OrsaRoom-Match-v0", split="test", ground_truth=True)
    unseen, rng = gym.make("OrsaRoom-Match-v0", split="test", observation="state"), np.random.default_rng(seed)
    successes: dict[str, list[bool]] = {"At random": [], "By mean RGB": [], "By mean chromaticity": []}
    for episode in range(seed, seed + episodes):
        colors = _mean_colors(env, episode)
        picks = rng.integers(len(colors) - 1), _nearest(colors), _nearest(colors / colors.sum(1, keepdims=True))
        for outcomes, pick in zip(successes.values(), picks, strict=True):
            outcomes.append(_walk_to(unseen, episode, int(pick)))
    for name, outcomes in successes.items():
        print(f"{name:<22} {np.mean(outcomes):.3f}")


def _mean_colors(env: Any, seed: int) -> np.ndarray:
    """Of each object's true pixels, with the sample last."""
    looks = [env.reset(seed=seed)]
    while looks[-1][0]["showing"]:
        observation, *_, info = env.step(LEFT)
        looks.append((observation, info))
    looks += [env.unwrapped.random_view() for _ in range(_VIEWS)]
    pixels = np.array([observation["image"] for observation, _ in looks]).reshape(-1, 3)
    labels, count = np.ravel([info["segmentation"] for _, info in looks]), 1 + len(env.unwrapped.scene.shapes)
    sums = np.stack([np.bincount(labels, channel, count) for channel in pixels.T], 1)
    return (sums[1:] + 1) / (np.bincount(labels, minlength=count)[1:, None] + 1)


def _nearest(colors: np.ndarray) -> np.intp:
    return np.linalg.norm(colors[:-1] - colors[-1], axis=1).argmin()


def _walk_to(env: Any, seed: int, pick: int) -> bool:
    observation, info = env.reset(seed=seed)
    while observation["showing"]:
        observation, *_, info = env.step(LEFT)
    for action in plan_route(env.unwrapped.scene, pick, env.unwrapped.stance):
        *_, info = env.step(action)
    return bool(info["is_success"])


def speed(steps: int = 2000, repeats: int = 3, seed: int = 0) -> None:
    """Random steps of one wild room a second of process time, resets included: the median of interleaved runs."""
    envs = {name: gym.make(f"orsa_gym:OrsaRoom-{name}-v0", look="wild") for name in _ROOMS}
    envs["Miniworld"] = gym.make("miniworld:MiniWorld-OneRoom-v0", obs_width=64, obs_height=64)
    actions = np.random.default_rng(seed).integers(3, size=steps).tolist()
    jobs = {name: stepping(env, actions) for name, env in envs.items()}
    _, *rates = ([_rate(job) for job in jobs.values()] for _ in range(1 + repeats))  # the first warms the caches
    for name, rate in zip(jobs, np.median(rates, 0), strict=True):
        print(f"{name:<10} {rate:,.0f}")


def _rate(job: Callable[[], int]) -> float:
    began = time.process_time()
    return job() / (time.process_time() - began)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"match": match, "speed": speed})
