"""Does the memory keep the objects that it has seen, on long walks and with the camera still?"""

from typing import Literal

import gymnasium as gym
import numpy as np
import tyro

import orsa_gym
from orsa_gym.room.scripted import Explorer

SEEN_PIXELS, NEAR_METRES = 40, 0.3
STEPS_BEFORE_STANDING = 40


def main(
    model: str | None = None,
    motion: Literal["random", "explore", "still"] = "explore",
    steps: int = 200,
    scenes: int = 500,
    split: str = "test",
    seed: int = 0,
) -> None:
    """Print the share of objects seen so far that have a present slot within 0.3 m.

    `random` takes uniform actions and goes on after a touch. `still` explores for 40 steps and then stands.
    """
    encoder, rng = orsa_gym.load_model(model).requires_grad_(False), np.random.default_rng(seed)
    envs = [gym.make("OrsaRoom-Partial-v0", ground_truth=True, split=split).unwrapped for _ in range(scenes)]
    frames = [env.reset(seed=int(rng.integers(2**32))) for env in envs]
    walkers = [Explorer(env.scene, rng) for env in envs]  # type: ignore[attr-defined]
    objects = np.stack([info["object_positions"][:, :2] for _, info in frames])
    memory, seen, largest = None, np.zeros((scenes, objects.shape[1]), bool), 0.0

    for step in range(steps + 1):
        images, poses = (np.stack([observation[key] for observation, _ in frames]) for key in ("image", "pose"))
        memory = encoder.observe(images, poses, memory)
        largest = np.maximum(largest, memory.slots.abs().max().item())
        pixels = [np.bincount(info["segmentation"].ravel(), minlength=objects.shape[1] + 1)[1:] for _, info in frames]
        seen |= np.array(pixels) >= SEEN_PIXELS
        if step in (40, 200, 1000, steps):
            slots, present = memory.slots.cpu().numpy(), encoder.presence(memory.slots).cpu().numpy() > 0.5
            distances = np.linalg.norm(objects[:, :, None] - slots[:, None, :, :2], axis=-1)
            nearest = np.where(present[:, None], distances, np.inf).min(-1)[seen]
            print(
                f"{motion}, step {step}: located {np.mean(nearest < NEAR_METRES):.3f} of {seen.sum()}, median error "
                f"{np.median(nearest):.3f} m, {present.sum()} present slots, largest number so far {largest:.2f}"
            )
        if motion != "still" or step < STEPS_BEFORE_STANDING:
            for n, (env, walker) in enumerate(zip(envs, walkers, strict=True)):
                action = rng.integers(3) if motion == "random" else walker.act(frames[n][0]["agent"])
                observation, *_, info = env.step(action)
                frames[n] = observation, info


if __name__ == "__main__":
    tyro.cli(main)
