"""How one view shows the object slots: where they fall in the image, how much of each is seen, and what hides them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.camera import half_extent
from orsa_gym.models.geo.encoder import COLOR, PATCH
from orsa_gym.models.orsa.algorithm import Tokens

# In tokens. Less attention than this writes nothing, or it would add up over thousands of steps.
_STRAY_MASS = 0.2
_COLOR_FOCUS = 4  # a slot's own colour comes from the tokens that it wins most clearly


class Sight(NamedTuple):
    """For M object slots of each of B scenes, or for n chosen ones."""

    shown: Tensor  # (B, M, 1), in tokens
    colors: Tensor  # (B, M, 3), as this view shows them
    own: Tensor  # (B, M, rows, columns), the attention that a slot has won
    hidden: Tensor  # the same, won by nearer slots


def visibility(attention: Tensor) -> Tensor:
    """How much of each slot a view shows, (B, K, 1), in tokens."""
    return functional.relu(attention.sum(-1, keepdim=True) - _STRAY_MASS)


def sight_of(positions: Tensor, log_attention: Tensor, tokens: Tokens) -> Sight:
    """From the object slots' positions (B, M, 3) and log attention (B, M, N)."""
    attention = log_attention.exp()
    shown = visibility(attention)
    with torch.no_grad():
        weighted, weight = ((_COLOR_FOCUS * log_attention).softmax(-1) @ tokens.values[..., COLOR]).split([3, 1], -1)
        distance = (positions - tokens.viewpoints.positions[:, None]).norm(dim=-1, keepdim=True)
        nearer = (distance - distance.mT).mul_(10).clamp_(0, 1)
        grid = (tokens.pixels.shape[1] // PATCH, -1)
        return Sight(
            shown, weighted / weight, attention.detach().unflatten(2, grid), (nearer @ attention).unflatten(2, grid)
        )


def project(points: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
    """For points (3, ...) in the camera's axes: a grid (..., 2) to sample at, and its distance from the middle.

    That distance (...) is 1 at the image's border.
    """
    half_width, half_height = half_extent(tokens.viewpoints.camera, *tokens.pixels.shape[1:3])
    across, down = tokens.viewpoints.camera.principal_point
    x, y, z = points
    z = z.clamp(max=-0.05)
    x, y = x / z * (-1 / half_width) + (2 * across - 1), y / z * (1 / half_height) + (2 * down - 1)
    return torch.stack([x, y], -1), torch.maximum(x.abs_(), y.abs_())


def outside(extent: Tensor) -> Tensor:
    """In 0..1. A soft border keeps the slots continuous in their inputs."""
    return extent.mul(32).sub_(31.5).clamp_(0, 1)


def sample(maps: Tensor, grid: Tensor) -> Tensor:
    return functional.grid_sample(maps, grid, padding_mode="border", align_corners=False)
