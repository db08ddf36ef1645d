"""Telling which views hold no new evidence.

Counted again and again, as when an agent stands at a wall, whatever the model misjudges in one view would outweigh all
the views before it.
"""

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.projection import View

_THUMBNAIL = 16

FINGERPRINT_SIZE = 3 * _THUMBNAIL**2 + 12


def fingerprint(view: View, config: GeoConfig) -> Tensor:
    """(B, F): a thumbnail and the viewpoint, each in units of its tolerance."""
    thumbnail = functional.interpolate(view.images, _THUMBNAIL, mode="nearest-exact").flatten(1)
    pose = view.viewpoints.vectors().detach()
    return torch.cat([thumbnail / config.repeat_pixel_tolerance, pose / config.repeat_pose_tolerance], 1)


def is_repeat(view: Tensor, previous: Tensor) -> Tensor:
    """(B,), of two fingerprints."""
    return (view - previous).abs().amax(1) < 1


def is_lit(images: Tensor, config: GeoConfig) -> Tensor:
    """(B,). A black frame says nothing of the scene."""
    return images.detach().flatten(1).amax(1) > config.black_level
