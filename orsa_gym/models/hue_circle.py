"""Hues as angles, in radians."""

import math

import torch
from torch import Tensor


def hue_angles(colors: Tensor) -> Tensor:
    """For colours (..., 3). Red is 0."""
    red, green, blue = colors.unbind(-1)
    return torch.atan2(math.sqrt(3) * (green - blue), 2 * red - green - blue)


def even_angles(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device) * math.tau / count


def log_bell(angles: Tensor, others: Tensor, spread: float) -> Tensor:
    """The log of a bell curve over the circle."""
    return ((angles - others).cos() - 1).clamp(min=-30 * spread**2) / spread**2
