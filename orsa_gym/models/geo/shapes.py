"""The family of convex solids that slots describe, which runs from balls through cylinders to upright boxes.

A shape is five lengths: girth, half height, roundness, and a vector whose length is the squareness and whose angle is
four times the yaw. With a half size of 1, a ball is (1, 1, 1, 0, 0), a cylinder (1, 1, 0, 0, 0), and a cube along the
axes (4 / pi, 1, 0, 1, 0). How far a solid reaches in any direction is linear in the first three and the squareness.
"""

import math

import torch
from torch import Tensor

from orsa_gym.models.geo.slots import TYPICAL_RADIUS

TYPICAL_SHAPE = (1.05 * TYPICAL_RADIUS, TYPICAL_RADIUS, 0.3 * TYPICAL_RADIUS, 0.0, 0.0)


def reach_terms(x: Tensor, y: Tensor, z: Tensor) -> list[Tensor]:
    """What girth, half height, roundness and squareness each add along unit directions in the solid's own axes."""
    level, rise = (x * x).addcmul_(y, y).sqrt_(), z.abs()
    return [level, rise, 1 - level - rise, x.abs().add_(y.abs()).sub_(level, alpha=4 / math.pi)]


def yaw(shapes: Tensor) -> Tensor:
    """(..., 1) of shapes (..., 5), with no gradient."""
    shapes = shapes.detach()
    return torch.atan2(shapes[..., 4:], shapes[..., 3:4]) / 4
