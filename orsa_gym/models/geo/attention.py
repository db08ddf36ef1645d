"""Eq. 4: implicit slot attention in which slots prefer tokens that match them, and keep what a view does not show."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.encoder import BACKGROUND, POINT, TURNED_SIZE
from orsa_gym.models.geo.matching import BACKGROUND_GAIN, mismatches, seed_free_slots
from orsa_gym.models.geo.sight import visibility
from orsa_gym.models.geo.slots import (
    CODE,
    CONTENT,
    COVARIANCE,
    EVIDENCE,
    POSITION,
    object_rows,
    size_of,
)
from orsa_gym.models.layers import straight_through
from orsa_gym.models.orsa.algorithm import Tokens, Update

_MATCH_GAIN = 0.6
_GAINS, _LEAST_STRICTNESS = (1.0, 0.6, 1.0), 0.5  # for place, hue and outline
_EVIDENCE_MASS = 20.0  # tokens


class SlotAttention(nn.Module):
    """Writes a slot's code and evidence, and a new slot's position. Tokens are too coarse for the rest."""

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.query = nn.Linear(size_of(CONTENT, config.slot_size), config.width + 4)
        self.gru = nn.GRUCell(config.width + TURNED_SIZE + 2, size_of(CODE, config.slot_size))

    def forward(self, previous: Tensor, tokens: Tokens) -> Update:
        previous, priors = seed_free_slots(previous, tokens)
        with torch.no_grad():
            trial = self._write(previous, self._attend(previous, priors, tokens), tokens)
        # Each iteration writes over the previous slots, so that a view counts once.
        log_attention = self._attend(straight_through(trial, previous), priors, tokens)
        return Update(self._write(previous, log_attention, tokens), log_attention)

    def _attend(self, slots: Tensor, priors: Tensor, tokens: Tokens) -> Tensor:
        """Log attention (B, K, N). The background asks nothing: each token says how much it belongs there."""
        objects, width = slots[:, 1:], tokens.keys.shape[-1]
        query, bias, strictness = self.query(3 * objects[..., CONTENT]).split([width, 1, 3], -1)
        logits, strictness = bias + priors, (functional.softplus(strictness + 1) + _LEAST_STRICTNESS).split(1, -1)
        for mismatch, weight, gain in zip(mismatches(objects.detach(), tokens), strictness, _GAINS, strict=True):
            logits = logits.addcmul(weight, mismatch.log1p(), value=-gain)
        logits = logits.baddbmm(query, tokens.keys.mT, alpha=_MATCH_GAIN / math.sqrt(width))
        return torch.cat([BACKGROUND_GAIN * tokens.values[..., BACKGROUND].mT, logits], 1).log_softmax(1)

    def _write(self, slots: Tensor, log_attention: Tensor, tokens: Tokens) -> Tensor:
        position, code, evidence = slots[..., POSITION], slots[..., CODE], slots[..., EVIDENCE]
        attention = log_attention.exp()
        mass, shown = attention.sum(-1, keepdim=True), visibility(attention)
        pooled = torch.cat([attention @ tokens.keys, attention @ tokens.values[..., : POINT.stop]], -1) / (mass + 1e-3)
        features, centre = pooled.split([pooled.shape[-1] - 3, 3], -1)
        summary = torch.cat([features, mass.log1p() / 2, 2 * evidence], -1)
        proposal = self.gru(summary.flatten(0, 1), code.flatten(0, 1)).view_as(code)
        gate = shown / (shown + 1)
        return torch.cat(
            [
                torch.lerp(position, centre, gate * ((evidence == 0) & object_rows(slots))),
                slots[..., POSITION.stop : CODE.start],
                torch.lerp(code, proposal, gate),
                slots[..., COVARIANCE],
                evidence + (1 - evidence) * shown / (shown + _EVIDENCE_MASS),
            ],
            -1,
        )
