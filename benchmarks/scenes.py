"""Many rooms that one model watches at once, with its slots held against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import orsa_gym
from orsa_gym.metrics.tracking import PRESENT, Tracks
from orsa_gym.room.env import RoomEnv
from orsa_gym.room.scripted import Explorer
from orsa_gym.room.variations import Look


@dataclass(frozen=True)
class Setting:
    model: str | None = None
    scenes: int = 500
    split: str = "test"
    seed: int = 0


class Watched:
    def __init__(self, setting: Setting, **arguments: Any) -> None:
        self.model, self.rng = orsa_gym.load_model(setting.model), np.random.default_rng(setting.seed)
        self.rooms: list[RoomEnv] = [
            gym.make("OrsaRoom-Partial-v0", ground_truth=True, split=setting.split, **arguments).unwrapped  # type: ignore[misc]
            for _ in range(setting.scenes)
        ]
        self.looks = [room.reset(seed=int(self.rng.integers(2**32))) for room in self.rooms]
        self.tracks = Tracks(setting.scenes, len(self.looks[0][1]["object_present"]))
        self._walkers = [Explorer(self.rng) for _ in self.rooms]
        self._memory = self.model.initial_memory(setting.scenes)

    @torch.no_grad()
    def observe(self, looks: Sequence[Look]) -> None:
        self.looks = list(looks)
        images, poses = (np.stack([observation[key] for observation, _ in looks]) for key in ("image", "pose"))
        self._memory = self.model.observe(images, poses, self._memory)
        self.slots, presence = self._memory.slots.cpu().numpy(), self.model.presence(self._memory.slots).cpu().numpy()
        self.present = presence > PRESENT
        objects, there, masks = (
            np.stack([info[key] for _, info in looks]) for key in ("object_positions", "object_present", "segmentation")
        )
        self.tracks.add(self.slots[..., :2], presence, objects[..., :2], there, masks)

    def step(self, at_random: bool = False) -> list[Look]:
        """Explore, or take uniform actions and go on after a touch."""
        looks = []
        for room, walker, (observation, _) in zip(self.rooms, self._walkers, self.looks, strict=True):
            action = self.rng.integers(3) if at_random else walker.act(room.scene, observation["agent"])
            observation, *_, info = room.step(action)
            looks.append((observation, info))
        return looks

    def walk(self, steps: int) -> None:
        self.observe(self.looks)
        for _ in range(steps):
            self.observe(self.step())
