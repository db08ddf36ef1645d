"""Eq. 4: implicit slot attention in which slots prefer nearby tokens, and keep what a view does not show."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.base import ModelConfig
from orsa_gym.models.layers import mlp, straight_through
from orsa_gym.models.orsa.algorithm import Tokens, Update
from orsa_gym.models.orsa.geo.encoder import TURNED_SIZE
from orsa_gym.models.orsa.geo.fusion import place_sureness
from orsa_gym.models.orsa.geo.glimpse import Glimpse
from orsa_gym.models.orsa.geo.slots import (
    CODE,
    POSITION,
    SHAPE,
    SURENESS,
    TYPICAL_RADIUS,
    code_mask,
    free_rows,
    object_rows,
)

_POINT, _POINT_AND_SQUARE, _BACKGROUND = slice(-5, -2), slice(-5, -1), slice(-1, None)  # within a token's value
_BACKGROUND_GAIN, _MATCH_GAIN = 3.0, 0.6
_CLAIM_RADIUS, _CLAIM_STRENGTH = 2.2 * TYPICAL_RADIUS, 2.0
# In tokens. Less attention than this writes nothing, or it would add up over thousands of steps.
_STRAY_MASS = 0.2
_EVIDENCE_MASS = 20.0


def visibility(log_attention: Tensor) -> Tensor:
    """How much of each slot a view shows, (B, K, 1), in tokens."""
    return functional.relu(log_attention.exp().sum(-1, keepdim=True) - _STRAY_MASS)


class SlotAttention(nn.Module):
    def __init__(self, config: ModelConfig, floor: Callable[[], Tensor]) -> None:
        super().__init__()
        code_size, summary_size = config.slot_size - 4, config.width + TURNED_SIZE + 6
        self.query = nn.Sequential(nn.LayerNorm(code_size), nn.Linear(code_size, config.width + 2))
        self.gru = nn.GRUCell(summary_size, code_size)
        self.move = mlp(code_size + summary_size, 96, 4, start_at_zero=True)
        self.glimpse = Glimpse(code_size, floor)
        # Tokens are too coarse to improve on what glimpses have measured.
        self.measured = nn.Buffer(code_mask(config.slot_size, SHAPE, SURENESS), persistent=False)

    def forward(self, previous: Tensor, tokens: Tokens) -> Update:
        previous = _seed_free_slots(previous, tokens)
        with torch.no_grad():
            trial = self._write(previous, self._attend(previous, tokens), tokens)
        # Each iteration writes over the previous slots, so that a view counts once.
        log_attention = self._attend(straight_through(trial, previous), tokens)
        slots = self._write(previous, log_attention, tokens)
        return Update(self.glimpse(slots, visibility(log_attention), log_attention, tokens), log_attention)

    def _attend(self, slots: Tensor, tokens: Tokens) -> Tensor:
        """Log attention (B, K, N). The background asks nothing: each token says how much it belongs there."""
        objects, width = slots[:, 1:], tokens.keys.shape[-1]
        query, bias, locality = self.query(objects[..., CODE]).split([width, 1, 1], -1)
        remoteness = torch.log1p(_squared_distances(objects[..., POSITION], tokens) * 2.4)
        logits = bias.addcmul(functional.softplus(locality + 1), remoteness, value=-2)
        logits = logits.baddbmm(query, tokens.keys.mT, alpha=_MATCH_GAIN / math.sqrt(width))
        return torch.cat([_BACKGROUND_GAIN * tokens.values[..., _BACKGROUND].mT, logits], 1).log_softmax(1)

    def _write(self, slots: Tensor, log_attention: Tensor, tokens: Tokens) -> Tensor:
        position, code, evidence = slots.split([3, slots.shape[-1] - 4, 1], -1)
        attention = log_attention.exp()
        mass = attention.sum(-1, keepdim=True)
        pooled = torch.cat([attention @ tokens.keys, attention @ tokens.values], -1) / (mass + 1e-3)
        features, centre, second_moment, _ = pooled.split([pooled.shape[-1] - 5, 3, 1, 1], -1)
        spread = functional.relu(second_moment - centre.square().sum(-1, keepdim=True))
        offset = centre - position
        summary = torch.cat([features, mass.log1p() / 2, offset / 2, spread.log1p(), 2 * evidence], -1)

        proposal = self.gru(summary.flatten(0, 1), code.flatten(0, 1)).view_as(code)
        trust, correction = self.move(torch.cat([proposal, summary], -1)).split([1, 3], -1)
        shown = functional.relu(mass - _STRAY_MASS)
        gate = shown / (shown + 1)
        objects, settled = object_rows(slots), 6 * evidence + 20 * place_sureness(slots[..., SURENESS])
        pull = gate * torch.sigmoid(trust + 2 - settled) * objects
        return torch.cat(
            [
                position + pull * (offset + 0.3 * correction),
                torch.lerp(code, proposal, gate * ~(self.measured & objects)),
                evidence + (1 - evidence) * shown / (shown + _EVIDENCE_MASS),
            ],
            -1,
        )


def _squared_distances(positions: Tensor, tokens: Tokens) -> Tensor:
    """From positions (B, K, 3) to every token's point: (B, K, N)."""
    terms = functional.pad(-2 * positions, (0, 1), value=1.0)
    return (terms @ tokens.values[..., _POINT_AND_SQUARE].mT + (positions * positions).sum(-1, keepdim=True)).relu_()


def _seed_free_slots(slots: Tensor, tokens: Tokens) -> Tensor:
    """Put each free slot, in turn, on the most object-like token that no other slot is near."""

    def claim(positions: Tensor) -> Tensor:
        return _squared_distances(positions, tokens).div_(_CLAIM_RADIUS**2).clamp_(1e-3, 1).log_()

    with torch.no_grad():
        free, points = free_rows(slots), tokens.values[..., _POINT]
        # The small linear term ranks the tokens whose probability has rounded to 1.
        objectness = -_BACKGROUND_GAIN * tokens.values[..., _BACKGROUND].mT
        score, pushes = functional.logsigmoid(objectness).add_(objectness, alpha=0.01), _CLAIM_STRENGTH * free[:, 1:]
        score.baddbmm_((_CLAIM_STRENGTH - pushes).mT, claim(slots[:, 1:, POSITION]))
        seeds = [slots[:, :1, POSITION]]
        for push in pushes.split(1, 1):
            seeds.append(points.gather(1, score.max(-1, keepdim=True).indices.expand(-1, 1, 3)))
            if len(seeds) < slots.shape[1]:
                score.addcmul_(claim(seeds[-1]), push)
    return torch.cat([torch.where(free, torch.cat(seeds, 1), slots[..., POSITION]), slots[..., 3:]], -1)
