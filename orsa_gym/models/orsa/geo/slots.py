"""What the numbers of a slot mean, and the rules that need no weights.

A slot is a position (3), then numbers in -1..1. Slot 0 is the background. Eight numbers of each slot are estimates with
a covariance (see belief.py): an object's position and shape, or the background's light. Evidence grows with the
attention that a slot has won.
"""

import torch
from torch import Tensor

POSITION, SHAPE, ALBEDO, SOFTNESS, OBJECTNESS = slice(0, 3), slice(3, 8), slice(8, 11), slice(11, 12), slice(12, 13)
TRAITS, CODE, COVARIANCE, EVIDENCE = slice(13, 18), slice(18, -37), slice(-37, -1), slice(-1, None)
SOLID, LOOK, LIGHT = slice(0, 8), slice(8, 13), slice(3, 11)
CONTENT = slice(3, -37)  # what the networks read
SMALLEST_SLOT = 60

TYPICAL_RADIUS = 0.29
POSITION_LIMIT = 16.0

_FULL_EVIDENCE, _SETTLED_EVIDENCE = 0.04, 0.1
_NEAREST_ALIKE, _NEAREST_UNLIKE = 2.1 * TYPICAL_RADIUS, 1.2 * TYPICAL_RADIUS
_HUE_TOLERANCE = 0.1


def size_of(part: slice, slot_size: int) -> int:
    return len(range(slot_size)[part])


def object_rows(slots: Tensor) -> Tensor:
    """A (K, 1) mask that leaves out the background."""
    return torch.arange(slots.shape[-2], device=slots.device)[:, None] > 0


def presence(slots: Tensor) -> Tensor:
    """For slots (..., K, D), a (..., K, 1) belief that each is an object. It is exactly 0 without evidence."""
    support = (slots[..., EVIDENCE] / _FULL_EVIDENCE).clamp(0, 1)
    return torch.sigmoid(2 + 8 * slots[..., OBJECTNESS]) * support * object_rows(slots)


def free_rows(slots: Tensor) -> Tensor:
    """A (B, K, 1) mask of the object slots that hold nothing."""
    return (presence(slots.detach()) <= 0.5) & object_rows(slots)


def hue(colors: Tensor, axis: int = -1) -> Tensor:
    """Colours with their brightness divided out."""
    return colors / (colors.sum(axis, keepdim=True).abs() + 0.02)


def with_traits(slots: Tensor) -> Tensor:
    """Write out what holds at any size, yaw and brightness, so that a linear layer can read colour and shape."""
    with torch.no_grad():
        shapes = slots[..., SHAPE]
        size = shapes[..., :2].mean(-1, keepdim=True).clamp_(min=0.05)
        forms = torch.cat([shapes[..., 2:3], shapes[..., 3:].norm(dim=-1, keepdim=True)], -1) / size
        traits = torch.cat([2 * hue(slots[..., ALBEDO]) - 2 / 3, 2 * forms - 1], -1).clamp_(-1, 1) * object_rows(slots)
    return torch.cat([slots[..., : TRAITS.start], traits, slots[..., TRAITS.stop :]], -1)


def lowered_slowly(before: Tensor, after: Tensor, evidence: Tensor) -> Tensor:
    """Objectness after a change. Once much of an object has been seen, only its absence can take it away."""
    return after + (before - after).relu() * evidence.detach().sqrt()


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


def turn_to_scene(features: Tensor, directions: Tensor, harmonics: tuple[int, ...]) -> Tensor:
    """Turn pairs of leading features (n, C, ...) by multiples of the azimuth of `directions` (n, 3, ...).

    What was measured relative to the viewer then means the same from every side.
    """
    count, azimuth = len(harmonics), torch.atan2(directions[:, 1], directions[:, 0])
    angles = torch.stack([harmonic * azimuth for harmonic in harmonics], 1)
    cos, sin = angles.cos(), angles.sin()
    first, second, rest = features.split([count, count, features.shape[1] - 2 * count], 1)
    return torch.cat([(first * cos).addcmul(second, sin, value=-1), (first * sin).addcmul(second, cos), rest], 1)
