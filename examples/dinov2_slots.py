"""Slot attention over frozen DINOv2 features: a model from outside the package, written with its public names alone.

As in DINOSAUR (Seitzer and others, 2023), the slots learn to reconstruct the features, and no pixels. As in SAVi (Kipf
and others, 2022), each frame starts from the slots of the one before. From the repository's root:

    pip install '.[dinov2]'
    orsa-gym pretrain data/walks --out runs/dinov2 --preset examples.dinov2_slots:Dinov2Slots
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Model

from orsa_gym import Clips, Decomposition, Frames, ModelConfig, Recipe, Schedule, SlotModel

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Dinov2Config(ModelConfig):
    backbone: str = "facebook/dinov2-small"  # a name on the Hugging Face Hub, or a folder
    layers: int = 12  # how many of the backbone's blocks are kept
    grid: int = 16  # patches along each side of an image
    iterations: int = 2  # of slot attention, for each frame
    width: int = 256  # of the MLPs


class State(NamedTuple):
    slots: Tensor  # (B, K, D)


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class SlotAttention(nn.Module):
    """Algorithm 1 of Locatello and others (2020)."""

    def __init__(self, channels: int, size: int, width: int, iterations: int) -> None:
        super().__init__()
        self.iterations = iterations
        self.keys_and_values = mlp(channels, width, 2 * size)
        self.queries = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size, bias=False))
        self.gru, self.residual = nn.GRUCell(size, size), mlp(size, width, size)

    def forward(self, slots: Tensor, features: Tensor) -> Tensor:
        """Slots (B, K, D) after they have competed for the features (B, N, C)."""
        keys, values = self.keys_and_values(features).chunk(2, -1)
        for _ in range(self.iterations):
            attention = (self.queries(slots) @ keys.mT / keys.shape[-1] ** 0.5).softmax(1) + 1e-8
            updates = attention / attention.sum(2, keepdim=True) @ values
            slots = self.gru(updates.flatten(0, 1), slots.flatten(0, 1)).view_as(slots)
            slots = slots + self.residual(slots)
        return slots


class Dinov2Slots(SlotModel[Dinov2Config, State]):
    config_class = Dinov2Config
    recipe = Recipe(
        steps=20_000,
        batch_size=4,
        observed=(1, 2),
        schedule=Schedule(2e-3, warmup_steps=20, decay_share=0.5),
        max_gradient_norm=1.0,
    )
    needs_poses = False
    starts_are_learned = True
    suits_any_size = True

    def __init__(self, config: Dinov2Config) -> None:
        super().__init__(config)
        # `pretrain` gives weights without a gradient no optimiser, and keeps their modules in evaluation mode.
        self.backbone = Dinov2Model.from_pretrained(config.backbone).requires_grad_(False)
        del self.backbone.encoder.layer[config.layers :]
        channels, size = self.backbone.config.hidden_size, config.slot_size
        self.starts = nn.Parameter(torch.randn(config.num_slots, size))
        self.attention = SlotAttention(channels, size, config.width, config.iterations)
        self.positions = nn.Parameter(torch.randn(config.grid**2, size))
        self.decoder = mlp(size, config.width, channels + 1)

    def initial_state(self, batch_size: int, num_slots: int) -> State:
        return State(self.starts[:num_slots].repeat(batch_size, 1, 1))

    def step(self, state: State, frames: Frames) -> State:
        return State(self.attention(state.slots, self.features(frames.images)))

    def read_slots(self, state: State) -> Tensor:
        return state.slots

    def decompose(self, state: State, frames: Frames) -> Decomposition:
        _, masks = self.broadcast(state.slots)
        return Decomposition(masks.unflatten(2, (self.config.grid, self.config.grid)))

    def training_loss(self, state: State, clips: Clips) -> tuple[Tensor, State]:
        losses = []
        for view in range(clips.observed):
            features = self.features(clips.frames(view).images)
            state = State(self.attention(state.slots, features))
            losses.append(functional.mse_loss(self.broadcast(state.slots)[0], features))
        return torch.stack(losses).mean(), state

    def features(self, images: Tensor) -> Tensor:
        """Patch features (B, N, C), each of unit variance, of images (B, H, W, 3) in 0..1."""
        images = (images - images.new_tensor(IMAGENET_MEAN)) / images.new_tensor(IMAGENET_STD)
        side = self.config.grid * self.backbone.config.patch_size
        pixels = functional.interpolate(images.movedim(-1, 1), (side, side), mode="bilinear", antialias=True)
        patches = self.backbone(pixels).last_hidden_state[:, -(self.config.grid**2) :]
        return functional.layer_norm(patches, patches.shape[-1:])

    def broadcast(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The features (B, N, C) that the slots decode to, and each slot's share (B, K, N) of each patch."""
        decoded = self.decoder(slots[:, :, None] + self.positions)
        masks = decoded[..., -1].softmax(1)
        return torch.einsum("bkn,bknc->bnc", masks, decoded[..., :-1]), masks
