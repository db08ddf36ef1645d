"""Weighing a new measurement against the earlier ones, as an information filter does.

A slot's sureness is the information matrix of its place on the floor (xx, xy, yy), then the weight of its shape. One
view fixes a direction better than a distance, so views from two sides triangulate.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_PRIOR = 0.004


class Fused(NamedTuple):
    move: Tensor  # (n, 2)
    shape_gain: Tensor  # (n, 1), the new shape's share
    sureness: Tensor  # (n, 4)


def fuse(sureness: Tensor, weights: Tensor, right: Tensor, offset: Tensor) -> Fused:
    """Add a measured `offset` (n, 2). `weights` (n, 3) are for along the unit vector `right`, across it, and shape."""
    (x, y), (sideways, depth, shape), (east, north) = right.unbind(1), weights.unbind(1), offset.unbind(1)
    new_xx, new_xy, new_yy = (
        torch.lerp(depth, sideways, x * x),
        (sideways - depth) * x * y,
        torch.lerp(depth, sideways, y * y),
    )
    total = sureness + torch.stack([new_xx, new_xy, new_yy, shape], 1)
    xx, xy, yy, shapes = total.unbind(1)
    xx, yy, shapes = xx + _PRIOR, yy + _PRIOR, shapes + _PRIOR
    pull_x, pull_y = new_xx * east + new_xy * north, new_xy * east + new_yy * north
    move = torch.stack([yy * pull_x - xy * pull_y, xx * pull_y - xy * pull_x], 1) / (xx * yy - xy * xy)[:, None]
    # The cap keeps a slot bounded, and lets new views outweigh old ones.
    return Fused(move, (shape / shapes)[:, None], total / torch.stack([*3 * [xx + yy], shapes], 1).clamp(min=1))


def place_sureness(sureness: Tensor) -> Tensor:
    """The trace (..., 1) of the information matrix, in 0..1."""
    return sureness[..., :1] + sureness[..., 2:3]
