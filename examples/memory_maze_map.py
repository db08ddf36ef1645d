"""Explore Memory Maze by the background slot's free distances, and see which of its targets the slots remember."""

import numpy as np
import tyro
from scipy.optimize import linear_sum_assignment

import orsa_gym

FORWARD, LEFT, FORWARD_LEFT, FORWARD_RIGHT = 1, 2, 4, 5
SEEN_PIXELS = 10


def explore(free: np.ndarray, rng: np.random.Generator) -> int:
    """`free` is in 0..1 for each strip of the image, from left to right."""
    left, ahead, right = free.reshape(3, -1).mean(1)
    if ahead < 0.6:
        return LEFT
    return (FORWARD_LEFT, FORWARD, FORWARD_RIGHT)[int(np.argmax(rng.normal([left, ahead, right], 0.05)))]


def main(episodes: int = 10, steps: int = 500, seed: int = 0, model: str = "orsa-t-any-v1") -> None:
    maze, rng = orsa_gym.DmEnv("memory_maze.tasks:memory_maze_9x9"), np.random.default_rng(seed)
    seeing = orsa_gym.MujocoCameraObservation(maze, "walker/egocentric", floor=0, ground_truth=True, objects="target*")
    env, located, extra = orsa_gym.SlotObservation(seeing, model), [], []
    free = env.observation_space["slots"].spec.parts["free_distance"]  # type: ignore[index]
    for episode in range(seed, seed + episodes):
        observation, info = env.reset(seed=episode)
        seen = np.zeros(len(info["object_present"]), bool)
        for _ in range(steps):
            observation, *_, info = env.step(explore(observation["slots"][0, free], rng))
            seen |= np.bincount(info["segmentation"].ravel(), minlength=len(seen) + 1)[1:] >= SEEN_PIXELS
        places = observation["slots"][1:, :2][observation["presence"][1:] > 0.5]
        near = (
            np.linalg.norm(info["object_positions"][seen, None, :2] - places, axis=2) < info["object_radii"][seen, None]
        )
        found = int(near[linear_sum_assignment(near, maximize=True)].sum())
        located += found * [True] + (len(near) - found) * [False]
        extra.append(len(places) - found)
    print(f"Located {sum(located)} of the {len(located)} targets seen, with {np.mean(extra):.1f} other slots a maze.")
    env.close()


if __name__ == "__main__":
    tyro.cli(main)
