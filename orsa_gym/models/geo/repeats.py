"""Telling when a view repeats the one before it.

A repeated view holds no new evidence. Counted again and again, as when an agent stands at a wall, whatever the model
misjudges in that one view would outweigh all the views before it.
"""

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.frame import Viewpoints

_THUMBNAIL = 16
_PIXEL_TOLERANCE, _POSE_TOLERANCE = 0.02, 0.005

FINGERPRINT_SIZE = 3 * _THUMBNAIL**2 + 12


def fingerprint(pixels: Tensor, viewpoints: Viewpoints) -> Tensor:
    """A thumbnail of images (B, H, W, 3) and their viewpoints, (B, F), each in units of its tolerance."""
    thumbnail = functional.interpolate(pixels.permute(0, 3, 1, 2), _THUMBNAIL, mode="nearest-exact").flatten(1)
    return torch.cat([thumbnail / _PIXEL_TOLERANCE, viewpoints.vectors().detach() / _POSE_TOLERANCE], 1)


def is_repeat(view: Tensor, previous: Tensor) -> Tensor:
    return (view - previous).abs().amax(1) < 1
