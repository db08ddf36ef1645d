"""The rules that keep one slot for each object, and the same one when it moves."""

import torch
from torch import Tensor

from orsa_gym.models.geo.slots import ALBEDO, EVIDENCE, TYPICAL_RADIUS, hue, presence

_SETTLED_EVIDENCE = 0.1
_NEAREST_ALIKE, _NEAREST_UNLIKE = 2.1 * TYPICAL_RADIUS, 1.2 * TYPICAL_RADIUS
_HUE_TOLERANCE = 0.1


def merge(slots: Tensor) -> Tensor:
    """Of two present slots over one spot of the floor, take all evidence from the one that has less."""
    with torch.no_grad():
        present = presence(slots) > 0.5
        close = _squared_gaps(slots[..., :2]) < torch.where(_alike(slots), _NEAREST_ALIKE**2, _NEAREST_UNLIKE**2)
        evidence = slots[..., EVIDENCE]
        earlier = torch.ones_like(close).tril(-1)
        weaker = (evidence < evidence.mT) | ((evidence == evidence.mT) & earlier)
        beaten = (close & weaker & present & present.mT).any(-1, keepdim=True)
    return torch.cat([slots[..., :-1], slots[..., EVIDENCE] * ~beaten], -1)


def hand_over(slots: Tensor, before: Tensor) -> Tensor:
    """A slot that has just lost its object takes over from a present one that looks the same: the object has moved."""
    with torch.no_grad():
        present = presence(slots) > 0.5
        lost = (presence(before) > 0.5) & ~present & (slots[..., EVIDENCE] > _SETTLED_EVIDENCE)
        looks = [
            torch.cat([hue(s[..., ALBEDO]) / _HUE_TOLERANCE, s[..., 3:6] / TYPICAL_RADIUS], -1) for s in (before, slots)
        ]
        gaps = (looks[0][:, :, None] - looks[1][:, None]).square().sum(-1).masked_fill_(~(lost & present.mT), 1)
        # Pairs that are each other's best match swap places.
        best = (gaps < 1) & (gaps == gaps.amin(1, keepdim=True)) & (gaps == gaps.amin(2, keepdim=True))
        swapped, partner = (best | best.mT).max(-1)
        order = torch.where(swapped, partner, torch.arange(slots.shape[1], device=slots.device))
    return slots.take_along_dim(order[..., None], 1)


def _alike(slots: Tensor) -> Tensor:
    return _squared_gaps(hue(slots[..., ALBEDO])) < _HUE_TOLERANCE**2


def _squared_gaps(points: Tensor) -> Tensor:
    return (points[:, :, None] - points[:, None]).square().sum(-1)
