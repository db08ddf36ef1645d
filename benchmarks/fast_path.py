"""The fast path against plain torch, on the same unseen scenes: the shipped models' slots and the shipped agents."""

from unittest.mock import patch

import gymnasium as gym
import numpy as np
import torch
import tyro

import orsa_gym
from orsa_gym.metrics.objects import locate, seen_objects
from orsa_gym.metrics.segmentation import matched_ious
from orsa_gym.metrics.tracking import PRESENT
from orsa_gym.models.fast.runner import FastPath
from orsa_gym.room.env import RoomEnv

MODELS = ("orsa-t-geo-room-v1", "orsa-t-any-v1", "orsa-t-small-room-v1")
AGENTS = tuple(f"OrsaRoom-{name}-v0" for name in ("Partial", "Full", "Shape", "OddOneOut", "Recall", "Push"))

_VIEWS, _SCENES_AT_ONCE = 5, 20


def models(scenes: int = 500, seed: int = 0) -> None:
    """After 5 views of Partial: the strict mIoU of 5 others, and the objects seen that are located within a radius."""
    for name in MODELS:
        for fast in (True, False):
            miou, located = _scores(orsa_gym.load_model(name, "cpu"), fast, range(seed, seed + scenes))
            print(f"{name}, {'fast' if fast else 'plain'}: mIoU {miou:.4f}, located {located:.4f}", flush=True)


def agents(episodes: int = 500, seed: int = 0) -> None:
    for name in AGENTS:
        fast = orsa_gym.play(name, episodes=episodes, seed=seed, device="cpu", progress=False)
        with patch("orsa_gym.models.fast.runner.is_recordable", return_value=False):
            plain = orsa_gym.play(name, episodes=episodes, seed=seed, device="cpu", progress=False)
        print(f"{name}: success {fast.success_rate:.3f} fast, {plain.success_rate:.3f} plain", flush=True)


@torch.no_grad()
def _scores(model: orsa_gym.SlotModel, fast: bool, seeds: range) -> tuple[float, float]:
    path, ious, located = FastPath(_SCENES_AT_ONCE, 1, fast), [], []
    room: RoomEnv = gym.make("OrsaRoom-Partial-v0", ground_truth=True, split="test").unwrapped  # type: ignore[assignment]
    for start in range(0, len(seeds), _SCENES_AT_ONCE):
        looks, scenes = [], []
        for seed in seeds[start : start + _SCENES_AT_ONCE]:
            room.reset(seed=seed)
            looks.append([observation | info for observation, info in (room.random_view() for _ in range(2 * _VIEWS))])
            scenes.append((room.scene.positions[:, :2].copy(), room.scene.half_sizes.copy()))
        images, poses, masks = (
            np.array([[look[key] for look in each] for each in looks]) for key in ("image", "pose", "segmentation")
        )
        memory = model.initial_memory(len(looks))
        for view in range(_VIEWS):
            memory, presence = path.observe(model, images[:, view], poses[:, view], memory, None, None, None)
            assert (presence is not None) == fast
        for view in range(_VIEWS, 2 * _VIEWS):
            guessed = model.decode(memory.slots, poses[:, view]).masks.max(1).indices.numpy()
            ious += [np.mean(list(matched_ious(*pair).values())) for pair in zip(guessed, masks[:, view], strict=True)]
        present = (model.presence(memory.slots) > PRESENT).numpy()
        for slots, kept, (places, radii), shown in zip(memory.slots.numpy(), present, scenes, masks, strict=True):
            seen = np.any([seen_objects(mask, len(radii)) for mask in shown[:_VIEWS]], 0)
            located += locate(slots[1:][kept[1:], :2], places, radii).located[seen].tolist()
    return float(np.mean(ious)), float(np.mean(located))


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"models": models, "agents": agents})
