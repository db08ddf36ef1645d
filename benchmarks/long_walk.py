"""Does a memory hold through an episode? Strict mIoU of 5 unseen views after 5 views, and after a long walk."""

import gymnasium as gym
import numpy as np
import torch
import tyro

import orsa_gym
from benchmarks.scenes import Setting
from orsa_gym.metrics.segmentation import matched_ious
from orsa_gym.room.env import RoomEnv
from orsa_gym.room.scripted import Explorer
from orsa_gym.room.variations import Look

VIEWS, SCENES_AT_ONCE = 5, 20


def _observed(model: orsa_gym.SlotModel, looks: list[Look], memory: orsa_gym.Memory | None) -> orsa_gym.Memory:
    images, poses = (np.stack([observation[key] for observation, _ in looks]) for key in ("image", "pose"))
    return model.observe(images, poses, memory)


def _ious(model: orsa_gym.SlotModel, memory: orsa_gym.Memory, queries: list[list[Look]]) -> list[float]:
    scores = []
    for looks in queries:
        masks = model.decode(memory.slots, np.stack([observation["pose"] for observation, _ in looks])).masks
        for guessed, (_, info) in zip(masks.max(1).indices.cpu().numpy(), looks, strict=True):
            scores.append(float(np.mean(list(matched_ious(guessed, info["segmentation"]).values()))))
    return scores


@torch.no_grad()
def main(setting: Setting, steps: int = 200) -> None:
    """Both memories start empty, and are asked for the same views."""
    model, rng = orsa_gym.load_model(setting.model), np.random.default_rng(setting.seed)
    after_views, after_walk = [], []
    for start in range(0, setting.scenes, SCENES_AT_ONCE):
        rooms: list[RoomEnv] = [
            gym.make("OrsaRoom-Partial-v0", ground_truth=True, split=setting.split).unwrapped  # type: ignore[misc]
            for _ in range(min(SCENES_AT_ONCE, setting.scenes - start))
        ]
        looks, walkers = [room.reset(seed=int(rng.integers(2**32))) for room in rooms], [Explorer(rng) for _ in rooms]
        walked = _observed(model, looks, None)
        for _ in range(steps):
            for row, (room, walker) in enumerate(zip(rooms, walkers, strict=True)):
                observation, *_, info = room.step(walker.act(room.scene, looks[row][0]["agent"]))
                looks[row] = observation, info
            walked = _observed(model, looks, walked)
        shown = model.initial_memory(len(rooms))
        for _ in range(VIEWS):
            shown = _observed(model, [room.random_view() for room in rooms], shown)
        queries = [[room.random_view() for room in rooms] for _ in range(VIEWS)]
        after_views += _ious(model, shown, queries)
        after_walk += _ious(model, walked, queries)
    print(
        f"Queried mIoU after {VIEWS} views: {np.mean(after_views):.3f}; after {steps} steps: {np.mean(after_walk):.3f}"
    )


if __name__ == "__main__":
    tyro.cli(main, config=(tyro.conf.OmitArgPrefixes,))
