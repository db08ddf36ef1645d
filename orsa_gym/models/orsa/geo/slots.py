"""What the numbers of a slot mean, and the rules that need no weights.

A slot is a position (3), a code in -1..1, and its evidence in 0..1, which grows with the attention it has won.
Slot 0 is the background. The first numbers of an object's code are its look, which the decoder reads.
"""

import torch
from torch import Tensor

POSITION, CODE, EVIDENCE = slice(0, 3), slice(3, -1), slice(-1, None)
SHAPE, ALBEDO, SOFTNESS, OBJECTNESS = slice(3, 12), slice(12, 15), slice(15, 16), slice(16, 17)
LOOK = slice(SHAPE.start, OBJECTNESS.stop)
LOOK_SIZE = LOOK.stop - LOOK.start
SURENESS = slice(17, 21)  # of an object's place and shape: see fusion.py
# A shape starts with the cosine parts of these harmonics of its outline seen from above, then their sine parts.
SHAPE_HARMONICS = (2, 4, 8)

TYPICAL_RADIUS = 0.31
POSITION_LIMIT = 16.0

_FULL_EVIDENCE = 0.04
_MERGE_DISTANCE = 2 * TYPICAL_RADIUS


def object_rows(slots: Tensor) -> Tensor:
    """A (K, 1) mask that leaves out the background."""
    return torch.arange(slots.shape[-2], device=slots.device)[:, None] > 0


def code_mask(slot_size: int, *parts: slice) -> Tensor:
    """A mask over the code's numbers that is true within these parts of a slot."""
    mask = torch.zeros(slot_size, dtype=torch.bool)
    for part in parts:
        mask[part] = True
    return mask[CODE].clone()


def presence(slots: Tensor) -> Tensor:
    """For slots (..., K, D), a (..., K, 1) belief that each is an object. It is exactly 0 without evidence."""
    support = (slots[..., EVIDENCE] / _FULL_EVIDENCE).clamp(0, 1)
    return torch.sigmoid(2 + 8 * slots[..., OBJECTNESS]) * support * object_rows(slots)


def free_rows(slots: Tensor) -> Tensor:
    """A (B, K, 1) mask of the object slots that hold nothing."""
    return (presence(slots.detach()) <= 0.5) & object_rows(slots)


def merge(slots: Tensor) -> Tensor:
    """Of two present slots over one spot of the floor, take all evidence from the one that has less."""
    with torch.no_grad():
        present = presence(slots) > 0.5
        close = (slots[:, :, None, :2] - slots[:, None, :, :2]).square().sum(-1) < _MERGE_DISTANCE**2
        evidence = slots[..., EVIDENCE]
        earlier = torch.ones_like(close).tril(-1)
        weaker = (evidence < evidence.mT) | ((evidence == evidence.mT) & earlier)
        beaten = (close & weaker & present & present.mT).any(-1, keepdim=True)
    return torch.cat([slots[..., :-1], slots[..., EVIDENCE] * ~beaten], -1)


def turn_to_scene(features: Tensor, directions: Tensor, harmonics: tuple[int, ...]) -> Tensor:
    """Turn pairs of leading features (n, C, ...) by multiples of the azimuth of `directions` (n, 3, ...).

    What was measured relative to the viewer then means the same from every side.
    """
    count, azimuth = len(harmonics), torch.atan2(directions[:, 1], directions[:, 0])
    angles = torch.stack([harmonic * azimuth for harmonic in harmonics], 1)
    cos, sin = angles.cos(), angles.sin()
    first, second, rest = features.split([count, count, features.shape[1] - 2 * count], 1)
    return torch.cat([(first * cos).addcmul(second, sin, value=-1), (first * sin).addcmul(second, cos), rest], 1)
