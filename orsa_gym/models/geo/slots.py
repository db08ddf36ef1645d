"""What the numbers of a slot mean.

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
PARTS = {
    "position": POSITION,
    "shape": SHAPE,
    "color": ALBEDO,
    "softness": SOFTNESS,
    "objectness": OBJECTNESS,
    "chromaticity": slice(13, 16),
    "form": slice(16, 18),
    "code": CODE,
    "covariance": COVARIANCE,
    "evidence": EVIDENCE,
}

TYPICAL_RADIUS = 0.29
POSITION_LIMIT = 16.0

_FULL_EVIDENCE = 0.04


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
