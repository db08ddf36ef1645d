"""LORM's Algorithm 1: slot attention in each view apart, with the updates averaged over the views."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.models.lorm.algorithm import VIEW_SIZE


class Attended(NamedTuple):
    slots: Tensor  # (B, K, D)
    attention: Tensor  # (B, V, K, N), normalised over the slots


class SlotEncoder(nn.Module):
    """`features` maps images to (B * V, C, h, w)."""

    iterations = 2

    def __init__(self, features: nn.Module, width: int, size: int) -> None:
        super().__init__()
        self.features, self.norm = features, nn.LayerNorm(width)
        self.key, self.value = nn.Linear(width, size, bias=False), nn.Linear(width, size, bias=False)
        self.query = nn.Linear(VIEW_SIZE + size, size, bias=False)
        self.gru = nn.GRUCell(size, size)

    def forward(self, images: Tensor, codes: Tensor, slots: Tensor, weights: Tensor | None = None) -> Attended:
        """Images (B, V, 3, H, W) and their codes. `weights` (B, V) sum to 1, and are 0 for a view that is not there."""
        tokens = self.norm(self.features(images.flatten(0, 1)).flatten(2).mT).unflatten(0, images.shape[:2])
        keys, values = self.key(tokens), self.value(tokens)
        priors = self._priors(images, slots.shape[1], weights)
        for _ in range(self.iterations):
            full = paired(codes, slots)
            logits = self.query(full) @ keys.mT / math.sqrt(keys.shape[-1])
            log_attention = (logits + priors).log_softmax(2)
            inputs = self._inputs(full, log_attention, values)
            updated = self.gru(inputs.flatten(0, 2), full[..., VIEW_SIZE:].flatten(0, 2)).view_as(inputs)
            slots = updated.mean(1) if weights is None else torch.einsum("bv,bvkd->bkd", weights, updated)
        return Attended(slots, log_attention.exp())

    def _priors(self, images: Tensor, count: int, weights: Tensor | None) -> Tensor | float:
        """Logits (B, V, K, N) to add at every iteration. The paper has none."""
        return 0.0

    def _inputs(self, full: Tensor, log_attention: Tensor, values: Tensor) -> Tensor:
        return log_attention.softmax(3) @ values


def paired(codes: Tensor, slots: Tensor) -> Tensor:
    """Each view code (B, V, 4) before each slot (B, K, D): (B, V, K, 4 + D)."""
    views, count = codes.shape[1], slots.shape[1]
    return torch.cat([codes[:, :, None].expand(-1, -1, count, -1), slots[:, None].expand(-1, views, -1, -1)], -1)
