"""Frames a second on one core: random worlds, each look of the room, and Miniworld where it can open a display.

`python benchmarks/worlds.py docs/worlds.png` saves the contact sheet instead.
"""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from orsa_gym.world import sample_clip

ROOM = "OrsaRoom-Partial-v0"


def clips(count: int, frames: int, size: int) -> int:
    return sum(len(sample_clip(seed, "train", frames, size, size).images) for seed in range(count))


def steps(env: gym.Env[Any, Any], count: int) -> int:
    """Random actions, resets included."""
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(3, size=count).tolist():
        if any(env.step(action)[2:4]):
            env.reset()
    return count


def report(name: str, work: Callable[[], int]) -> None:
    """By the processor time of all threads, after a first run that compiles and makes the textures."""
    rates = []
    for _ in range(4):
        began = time.process_time()
        rates.append(work() / (time.process_time() - began))
    slowest, median, fastest = sorted(rates[1:])
    print(f"{name}: {median:.0f} frames a second ({slowest:.0f} to {fastest:.0f} in 3 runs)")


def contact_sheet(path: str) -> None:
    """The first 36 worlds, over the first 12 wild rooms."""
    worlds = [sample_clip(seed, frames=1).images[0] for seed in range(36)]
    rooms = gym.make_vec("OrsaRoom-Full-v0", 12, look="wild").reset(seed=0)[0]["image"]
    Image.fromarray(np.vstack([np.hstack(row) for row in np.reshape([*worlds, *rooms], (4, 12, 64, 64, 3))])).save(path)


def speeds() -> None:
    for count, frames, size in ((100, 8, 64), (30, 32, 64), (40, 8, 128)):
        report(f"Worlds, {frames} frames of {size}x{size}", partial(clips, count, frames, size))
    for look in ("plain", "wild"):
        with closing(gym.make(ROOM, look=look)) as env:
            report(f"One room, {look}", partial(steps, env, 1500))
    try:
        peer = gym.make("miniworld:MiniWorld-OneRoom-v0", obs_width=64, obs_height=64)
    except Exception as error:  # pyglet fails with types of its own
        print(f"Miniworld did not start: {error}")
        return
    report("Miniworld", partial(steps, peer, 200))


if __name__ == "__main__":
    contact_sheet(sys.argv[1]) if sys.argv[1:] else speeds()
