"""Eq. 4: implicit slot attention in which slots prefer nearby tokens, and keep what a view does not show."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.base import ModelConfig
from orsa_gym.models.layers import mlp, straight_through
from orsa_gym.models.orsa.algorithm import Tokens, Update
from orsa_gym.models.orsa.geo.encoder import KEY_SIZE
from orsa_gym.models.orsa.geo.glimpse import Glimpse
from orsa_gym.models.orsa.geo.slots import CODE, POSITION, TYPICAL_RADIUS, free_rows, object_rows

_POINT = slice(-4, -1)  # within a token's value
_BACKGROUND_GAIN = 3.0
_CLAIM_RADIUS = 2 * TYPICAL_RADIUS
# In tokens. Less attention than this writes nothing, or it would add up over thousands of steps.
_STRAY_MASS = 0.2
_EVIDENCE_MASS = 20.0


def visibility(log_attention: Tensor) -> Tensor:
    """How much of each slot a view shows, (B, K, 1), in tokens."""
    return functional.relu(log_attention.exp().sum(-1, keepdim=True) - _STRAY_MASS)


class SlotAttention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        code_size, summary_size = config.slot_size - 4, config.width + 6
        self.query = nn.Sequential(nn.LayerNorm(code_size), nn.Linear(code_size, KEY_SIZE + 2))
        self.gru = nn.GRUCell(summary_size, code_size)
        self.move = mlp(code_size + summary_size, 96, 4, start_at_zero=True)
        self.glimpse = Glimpse(code_size)

    def forward(self, previous: Tensor, tokens: Tokens) -> Update:
        previous = _seed_free_slots(previous, tokens)
        with torch.no_grad():
            trial = self._write(previous, self._attend(previous, tokens), tokens)
        # Each iteration writes over the previous slots, so that a view counts once.
        log_attention = self._attend(straight_through(trial, previous), tokens)
        slots = self._write(previous, log_attention, tokens)
        return Update(self.glimpse(slots, visibility(log_attention), tokens), log_attention)

    def _attend(self, slots: Tensor, tokens: Tokens) -> Tensor:
        """Log attention (B, K, N). The background asks nothing: each token says how much it belongs there."""
        objects = slots[:, 1:]
        query, bias, locality = self.query(objects[..., CODE]).split([KEY_SIZE, 1, 1], -1)
        keys, background = tokens.keys.mT.split([KEY_SIZE, 1], 1)
        remoteness = torch.log1p(_squared_distances(objects[..., POSITION], tokens) * 2.4)
        logits = query @ keys / math.sqrt(KEY_SIZE) + bias - 2 * functional.softplus(locality + 1) * remoteness
        return torch.cat([_BACKGROUND_GAIN * background, logits], 1).log_softmax(1)

    def _write(self, slots: Tensor, log_attention: Tensor, tokens: Tokens) -> Tensor:
        position, code, evidence = slots.split([3, slots.shape[-1] - 4, 1], -1)
        attention = log_attention.exp()
        mass = attention.sum(-1, keepdim=True)
        pooled = attention @ tokens.values / (mass + 1e-3)
        features, centre, second_moment = pooled.split([pooled.shape[-1] - 4, 3, 1], -1)
        spread = functional.relu(second_moment - centre.square().sum(-1, keepdim=True))
        offset = centre - position
        summary = torch.cat([features, mass.log1p() / 2, offset / 2, spread.log1p(), 2 * evidence], -1)

        proposal = self.gru(summary.flatten(0, 1), code.flatten(0, 1)).view_as(code)
        trust, correction = self.move(torch.cat([proposal, summary], -1)).split([1, 3], -1)
        shown = functional.relu(mass - _STRAY_MASS)
        gate = shown / (shown + 1)
        pull = gate * torch.sigmoid(trust + 2 - 6 * evidence) * object_rows(slots)
        return torch.cat(
            [
                position + pull * (offset + 0.3 * correction),
                torch.lerp(code, proposal, gate),
                evidence + (1 - evidence) * shown / (shown + _EVIDENCE_MASS),
            ],
            -1,
        )


def _squared_distances(positions: Tensor, tokens: Tokens) -> Tensor:
    """From positions (B, K, 3) to every token's point: (B, K, N)."""
    terms = torch.cat([-2 * positions, torch.ones_like(positions[..., :1])], -1)
    return functional.relu(terms @ tokens.values[..., -4:].mT + positions.square().sum(-1, keepdim=True))


def _seed_free_slots(slots: Tensor, tokens: Tokens) -> Tensor:
    """Put each free slot, in turn, on the most object-like token that no other slot is near."""

    def log_unclaimed(positions: Tensor) -> Tensor:
        nearness = (_squared_distances(positions, tokens) / _CLAIM_RADIUS**2).square()
        return torch.log(1e-6 - torch.expm1(-nearness.clamp(max=20)))

    with torch.no_grad():
        free, points = free_rows(slots), tokens.values[..., _POINT]
        # The small linear term ranks the tokens whose probability has rounded to 1.
        objectness = -_BACKGROUND_GAIN * tokens.keys[:, None, :, -1]
        score = functional.logsigmoid(objectness) + 0.01 * objectness
        score = score + (log_unclaimed(slots[..., POSITION]) * ~free)[:, 1:].sum(1, keepdim=True)
        seeds = [slots[:, :1, POSITION]]
        for is_free in free.split(1, 1)[1:]:
            seeds.append(points.take_along_dim(score.argmax(-1, keepdim=True), 1))
            score = score + log_unclaimed(seeds[-1]) * is_free
    return torch.cat([torch.where(free, torch.cat(seeds, 1), slots[..., POSITION]), slots[..., 3:]], -1)
