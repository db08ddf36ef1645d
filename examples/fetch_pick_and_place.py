"""A scripted controller for FetchPickAndPlace that takes the block's place from the slots.

Of the task's own observation it reads the gripper's position and the goal, and with --truth the block's position.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import tyro
from numpy.typing import NDArray

import orsa_gym
from orsa_gym.adapters import patch_gymnasium_robotics

TABLE_TOP, HALF_BLOCK = 0.4, 0.025  # metres
OPEN, CLOSED = 1.0, -1.0
GAIN = 15.0  # of the action, for each metre to go

Position = NDArray[Any]


def find_block(seen: dict[str, Any], spec: orsa_gym.SlotSpec) -> Position:
    """Parts of the arm get slots too. The block is the darkest of the things that are not beside the gripper."""
    slots = seen["slots"][1:]
    positions, brightness = slots[:, spec.parts["position"]], slots[:, spec.parts["color"]].mean(1)
    apart = np.linalg.norm(positions[:, :2] - seen["observation"][:2], axis=1) > 3 * HALF_BLOCK
    best = np.where(apart & (seen["presence"][1:] > 0.5), brightness, np.inf).argmin()
    return np.append(positions[best, :2], TABLE_TOP + HALF_BLOCK)


def plan(block: Position, goal: Position) -> Iterator[tuple[Position, float]]:
    """For each step, where the gripper should go and whether it is open."""
    yield from 10 * [(block + np.array([0, 0, 0.08]), OPEN)] + 6 * [(block, OPEN)] + 4 * [(block, CLOSED)]
    yield from 2 * [(block + np.array([0, 0, 0.05]), CLOSED)] + 28 * [(goal, CLOSED)]


def main(episodes: int = 100, seed: int = 0, truth: bool = False, model: str = "orsa-t-any-v1") -> None:
    patch_gymnasium_robotics()
    task = gym.make("FetchPickAndPlace-v4")
    task.get_wrapper_attr("model").vis.quality.shadowsize = 1024  # for speed, in software OpenGL
    env = orsa_gym.SlotObservation(
        orsa_gym.MujocoCameraObservation(task, "external_camera_0", 128, floor=TABLE_TOP), model
    )
    successes, errors = [], []
    for episode in range(seed, seed + episodes):
        seen, _ = env.reset(seed=episode)
        block = seen["achieved_goal"] if truth else find_block(seen, env.observation_space["slots"].spec)  # type: ignore[index]
        errors.append(np.linalg.norm(block - seen["achieved_goal"]))
        for target, fingers in plan(block, seen["desired_goal"]):
            # One look is enough, so the rest of the episode needs no image.
            seen, _, _, _, info = task.step(np.append(GAIN * (target - seen["observation"][:3]), fingers).clip(-1, 1))
        successes.append(info["is_success"])
    print(
        f"Success: {np.mean(successes):.2f}. The block's place was off by a median of {100 * np.median(errors):.1f} cm."
    )
    env.close()


if __name__ == "__main__":
    tyro.cli(main)
