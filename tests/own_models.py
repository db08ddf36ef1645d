"""Two tiny models as a user would write them. Folders in tests/stored/v2 name both, so keep what they compute."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym import Decomposition, ModelConfig, Recipe, Schedule, SlotModel, SlotSpec, Views


@dataclass(frozen=True)
class PaletteConfig(ModelConfig):
    num_slots: int = 3
    slot_size: int = 4
    sharpness: float = 2.0
    momentum: float = 0.5


class PaletteState(NamedTuple):
    means: Tensor  # (B, K, D)
    views: Tensor  # (B,), int64: no slot shows it


class Palette(SlotModel):
    """Soft k-means over a frozen backbone's features. It takes no poses and renders nothing."""

    config_class = PaletteConfig
    recipe = Recipe(steps=3, batch_size=2, observed=(1, 2), schedule=Schedule(0.01))
    needs_poses = False
    starts_are_learned = True

    def __init__(self, config):
        super().__init__(config)
        size = config.slot_size
        self.backbone = nn.Sequential(nn.Conv2d(3, size, 4, 4), nn.BatchNorm2d(size), nn.Dropout(0.5))
        self.backbone.requires_grad_(False)
        self.head = nn.Linear(size, size)
        self.starts = nn.Parameter(torch.randn(config.num_slots, size))

    def initial_state(self, batch_size, num_slots):
        views = torch.zeros(batch_size, dtype=torch.int64, device=self.device)
        return PaletteState(self.starts[:num_slots].repeat(batch_size, 1, 1), views)

    def step(self, state, frames):
        features, masks = self.assign(state, frames)
        means = torch.einsum("bkhw,bdhw->bkd", masks, features) / (masks.sum((2, 3))[..., None] + 1e-6)
        return PaletteState(self.head(means).lerp(state.means, self.config.momentum), state.views + 1)

    def read_slots(self, state):
        return state.means

    def decompose(self, state, frames):
        return Decomposition(self.assign(state, frames)[1])

    def training_loss(self, state, clips):
        for view in range(clips.observed):
            state = self.step(state, clips.frames(view))
        features, masks = self.assign(state, clips.frames(view))
        return (torch.einsum("bkhw,bkd->bdhw", masks, state.means) - features).square().mean(), state

    def assign(self, state, frames):
        features = self.backbone(frames.images.movedim(-1, 1))
        return features, (self.config.sharpness * torch.einsum("bkd,bdhw->bkhw", state.means, features)).softmax(1)


class BeaconState(NamedTuple):
    points: Tensor  # (B, K, 3)
    colors: Tensor  # (B, K, 3)


class Beacons(SlotModel):
    """Slot k lies k + 1 times the mean depth ahead of the latest camera, and has the mean colour of its image."""

    recipe = Recipe(steps=3, batch_size=2, observed=(1, 2), queried=1, schedule=Schedule(0.01), walk_share=0.5)
    reads_depths = True
    suits_any_size = True

    def __init__(self, config):
        super().__init__(config)
        self.paint = nn.Linear(3, 3)

    @property
    def spec(self):
        return SlotSpec(self.config.slot_size, {"color": slice(0, 3), "position": slice(3, 6)})

    def initial_state(self, batch_size, num_slots):
        return BeaconState(*torch.zeros(2, batch_size, num_slots, 3, device=self.device))

    def step(self, state, frames):
        depth = 1.0 if frames.depths is None else frames.depths.mean((1, 2))[:, None, None]
        distances = depth * torch.arange(1, state.points.shape[1] + 1, device=self.device)[:, None]
        points = frames.viewpoints.positions[:, None] - distances * frames.viewpoints.rotations[:, None, :, 2]
        return BeaconState(points, state.colors.lerp(self.paint(frames.images.mean((1, 2)))[:, None], 0.5))

    def read_slots(self, state):
        return nn.functional.pad(torch.cat([state.colors, state.points], 2), (0, self.config.slot_size - 6))

    def render(self, slots, viewpoints, height, width):
        towards = nn.functional.normalize(slots[..., 3:6] - viewpoints.positions[:, None], dim=2)
        masks = (10 * towards @ viewpoints.rays(height, width).mT).softmax(1).unflatten(2, (height, width))
        return Views(torch.einsum("bkhw,bkc->bhwc", masks, slots[..., :3]), masks)

    def training_loss(self, state, clips):
        for view in range(clips.observed):
            state = self.step(state, clips.frames(view))
        last = clips.frames(clips.images.shape[1] - 1)
        return (self.decompose(state, last).rgb - last.images).square().mean(), state
