"""What the rooms of docs/benchmark.md give to players that learn nothing, and how fast they run.

`speed` compares with Miniworld, so run it under Xvfb: `LP_NUM_THREADS=1 xvfb-run -a python -m benchmarks.bars speed`.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import tyro

import orsa_gym
from benchmarks.worker import stepping
from orsa_gym.room.routes import plan_route
from orsa_gym.room.tasks import LEFT
from orsa_gym.room.variations import Look

_ROOMS = ("Match", "Tour", "Sort", "Partial")
_VIEWS = 20  # from random places, in which a rule sees the room
_SLOTS, _OWN_WITHIN = 24, 0.8  # metres from an object's centre
# Rounded from a metric that was fitted to the true twins of training scenes. The slots' other numbers added nothing.
_HEIGHT_WEIGHT, _SIZE_WEIGHT, _CHROMATICITY_WEIGHT = 3.0, 10.0, 3.0


def match(episodes: int = 500, seed: int = 0) -> None:
    """Success on unseen scenes of walking to an object that is picked at random, by its mean colour or by its slot."""
    model = orsa_gym.load_model("orsa-t-any-v1")
    env = gym.make("OrsaRoom-Match-v0", split="test", ground_truth=True)
    unseen, rng = gym.make("OrsaRoom-Match-v0", split="test", observation="state"), np.random.default_rng(seed)
    successes = defaultdict[str, list[bool]](list)
    for episode in range(seed, seed + episodes):
        looks = _look_around(env, episode)
        colors = _mean_colors(env.unwrapped, looks)
        picks = {
            "At random": rng.integers(len(colors) - 1),
            "By mean RGB": _nearest(colors),
            "By mean chromaticity": _nearest(colors / colors.sum(1, keepdims=True)),
            "By the nearest slot": _nearest_by_slots(env.unwrapped, looks, model),
        }
        for name, pick in picks.items():
            successes[name].append(_walk_to(unseen, episode, int(pick)))
    for name, outcomes in successes.items():
        print(f"{name:<22} {np.mean(outcomes):.3f}")


def _look_around(env: Any, seed: int) -> list[Look]:
    looks = [env.reset(seed=seed)]
    while looks[-1][0]["showing"]:
        observation, *_, info = env.step(LEFT)
        looks.append((observation, info))
    return looks + [env.unwrapped.random_view() for _ in range(_VIEWS)]


def _mean_colors(room: Any, looks: list[Look]) -> np.ndarray:
    """Of each object's true pixels, with the sample last."""
    pixels = np.array([observation["image"] for observation, _ in looks]).reshape(-1, 3)
    labels, count = np.ravel([info["segmentation"] for _, info in looks]), 1 + len(room.scene.shapes)
    sums = np.stack([np.bincount(labels, channel, count) for channel in pixels.T], 1)
    return (sums[1:] + 1) / (np.bincount(labels, minlength=count)[1:, None] + 1)


def _nearest(colors: np.ndarray) -> np.intp:
    return np.linalg.norm(colors[:-1] - colors[-1], axis=1).argmin()


@torch.no_grad()
def _nearest_by_slots(room: Any, looks: list[Look], model: orsa_gym.SlotModel) -> np.intp:
    """The truth says which object each slot is of, so false slots do this rule no harm."""
    memory, parts = model.initial_memory(1, _SLOTS), model.spec.parts
    for observation, _ in looks:
        memory = model.observe(observation["image"][None], observation["pose"][None], memory, camera=room.camera)
    slots = memory.slots[0, model.presence(memory.slots)[0] > 0].cpu().numpy()
    places, heights = np.split(slots[:, parts["position"]], [2], 1)
    gaps = np.linalg.norm(places[:, None] - room.scene.positions[:, :2], axis=-1)
    owners, owned = gaps.argmin(1), gaps.min(1) < _OWN_WITHIN
    of_sample = owners == len(room.scene.shapes) - 1
    sizes, chromaticities = slots[:, parts["size"]], slots[:, parts["chromaticity"]]
    points = np.hstack([_HEIGHT_WEIGHT * heights, _SIZE_WEIGHT * sizes, _CHROMATICITY_WEIGHT * chromaticities])
    distances = np.linalg.norm(points[:, None] - points[owned & of_sample], axis=-1).min(1, initial=np.inf)
    distances[of_sample | ~owned] = np.inf
    return owners[distances.argmin()] if np.isfinite(distances).any() else np.intp(0)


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
