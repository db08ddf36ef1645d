"""Eq. 5-8: one transformer layer over [I, the window of earlier slot sets, the update]."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.base import ModelConfig
from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.algorithm import Update
from orsa_gym.models.orsa.geo.attention import visibility
from orsa_gym.models.orsa.geo.slots import CODE, EVIDENCE, POSITION, object_rows

_HEADS = 4
_LARGEST_CHANGE = 0.1


class Refiner(nn.Module):
    """Corrects the slots in view. A slot finds its own past by a bias and not by a label, so any number works."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size = config.slot_size
        self.initial_token = nn.Parameter(0.1 * torch.randn(size))
        self.block_embedding = nn.Parameter(0.3 * torch.randn(config.window + 2, 1, size))
        self.own_bias = nn.Parameter(torch.linspace(0, 6, _HEADS)[:, None, None])
        self.embed, self.norm = nn.Linear(size, size), nn.LayerNorm(size)
        self.query, self.key_value, self.mix = nn.Linear(size, size), nn.Linear(size, 2 * size), nn.Linear(size, size)
        self.feed = nn.Sequential(nn.LayerNorm(size), mlp(size, 2 * size, size))
        self.read = mlp(size, size - 1, start_at_zero=True)

    def forward(self, history: Tensor, filled: Tensor, update: Update) -> Tensor:
        slots = update.slots
        blocks = torch.cat([self.initial_token.expand_as(slots)[:, None], history, slots[:, None]], 1)
        blocks = self.embed(blocks) + self.block_embedding  # Eq. 5-6
        # Only the update's block is read, so only it asks.
        latest = blocks[:, -1] + self._attend(self.norm(blocks), filled)  # Eq. 7
        change = self.read(latest + self.feed(latest))  # Eq. 8

        shown = visibility(update.log_attention.detach())
        change = _LARGEST_CHANGE * change.tanh() * (shown / (shown + 1)).square()
        position = slots[..., POSITION] + change[..., POSITION] * object_rows(slots)
        return torch.cat([position, (slots[..., CODE] + change[..., 3:]).clamp(-1, 1), slots[..., EVIDENCE]], -1)

    def _attend(self, blocks: Tensor, filled: Tensor) -> Tensor:
        _, count, num_slots, _ = blocks.shape
        place = torch.arange(count, device=blocks.device)
        unfilled = ((place > 0) & (place < count - 1 - filled[:, None])).repeat_interleave(num_slots, 1)
        own = torch.eye(num_slots, device=blocks.device).repeat(1, count)
        bias = torch.where(unfilled[:, None, None], -torch.inf, self.own_bias * own)
        parts = (self.query(blocks[:, -1]), *self.key_value(blocks.flatten(1, 2)).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (_HEADS, -1)).transpose(1, 2) for part in parts)
        return self.mix(functional.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2))
