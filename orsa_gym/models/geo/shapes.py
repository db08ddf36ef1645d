"""The family of convex solids that tracks describe, which runs from balls through cylinders to upright boxes.

A shape is five lengths: girth, half height, roundness, and a vector whose length is the squareness and whose angle is
four times the yaw. With a half size of 1, a ball is (1, 1, 1, 0, 0), a cylinder (1, 1, 0, 0, 0), and a cube along the
axes (4 / pi, 1, 0, 1, 0). A solid's support function, which is how far it reaches in a direction, is linear in the
first three and the squareness.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

SYMMETRY = 4  # a square looks the same after a quarter turn

_SQUARE_GIRTH = 4 / math.pi  # the mean of |cos| + |sin|


class Shape(NamedTuple):
    """Each is (..., 1)."""

    girth: Tensor
    half_height: Tensor
    roundness: Tensor
    square_cos: Tensor
    square_sin: Tensor

    @classmethod
    def of(cls, shapes: Tensor) -> "Shape":
        return cls(*shapes.split(1, -1))

    @property
    def squareness(self) -> Tensor:
        return torch.cat([self.square_cos, self.square_sin], -1).norm(dim=-1, keepdim=True)

    @property
    def yaw(self) -> Tensor:
        """With no gradient, since a round solid has none."""
        return torch.atan2(self.square_sin.detach(), self.square_cos.detach()) / SYMMETRY


def size_of(shapes: Tensor) -> Tensor:
    """(..., 1), the mean of girth and half height."""
    return shapes[..., :2].mean(-1, keepdim=True)


def form_of(shapes: Tensor) -> Tensor:
    """(..., 2), roundness and squareness."""
    shape = Shape.of(shapes)
    return torch.cat([shape.roundness, shape.squareness], -1)


def support_terms(x: Tensor, y: Tensor, z: Tensor) -> list[Tensor]:
    """Eq. 8: what girth, half height, roundness and squareness each add along unit directions in the solid's axes."""
    level, rise = (x * x + y * y).sqrt(), z.abs()
    return [level, rise, 1 - level - rise, x.abs() + y.abs() - _SQUARE_GIRTH * level]
