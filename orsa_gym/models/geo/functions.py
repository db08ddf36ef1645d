"""Small functions that the stages share."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar

import torch
from torch import Tensor, nn

EMPTY_MASS = 1e-3  # added to a sum of weights before dividing by it
CHANNELS = 3
GREY = 1 / CHANNELS  # each number of a grey's chromaticity

_TINY_SQUARE = 1e-12

Table = TypeVar("Table")


def ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    """A soft threshold: 0 at the first end and 1 at the second, linear between them and flat beyond."""
    zero, one = ends
    return ((values - zero if zero else values) / (one - zero)).clamp(0, 1)


def saturating(amounts: Tensor, half: Tensor | float) -> Tensor:
    """0 to infinity as 0 to 1, with one half at `half`."""
    return amounts / (amounts + half)


def cauchy(squared_errors: Tensor, tolerance: float) -> Tensor:
    """The weight of a residual under Cauchy's robust loss."""
    return (squared_errors / tolerance**2 + 1).reciprocal()


def squared_norm(vectors: Tensor, axis: int = -1) -> Tensor:
    """It keeps the axis."""
    return (vectors * vectors).sum(axis, keepdim=True)


def dot(first: Tensor, second: Tensor, axis: int = -1) -> Tensor:
    """It keeps the axis."""
    return (first * second).sum(axis, keepdim=True)


def unit(vectors: Tensor, axis: int = -1) -> Tensor:
    """Torch's own `normalize` is several times slower along any axis but the last."""
    return vectors * (squared_norm(vectors, axis) + _TINY_SQUARE).rsqrt()


def squared_distances(points: Tensor, others: Tensor) -> Tensor:
    """(B, M, N), from points (B, M, C) to others (B, C, N)."""
    return torch.baddbmm(squared_norm(points) + squared_norm(others, 1), points, others, alpha=-2).relu()


def rotated(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Vectors turned anticlockwise, in radians."""
    cos, sin = angle.cos(), angle.sin()
    return torch.addcmul(x * cos, y, sin, value=-1), torch.addcmul(x * sin, y, cos)


def chromaticity(colors: Tensor, dark_level: float, axis: int = -1) -> Tensor:
    """Colours with their brightness divided out."""
    return colors / (colors.sum(axis, keepdim=True).abs() + dark_level)


def constant(values: Tensor | Sequence[float] | Sequence[Sequence[float]]) -> Tensor:
    """A module's tensor that follows it from device to device, and is not among its weights."""
    return nn.Buffer(torch.as_tensor(values, dtype=torch.float32), persistent=False)


def table(make: Callable[..., Table]) -> Callable[..., Table]:
    """Cache tensors that follow from sizes and a device, outside inference mode so that training can use them."""
    return lru_cache(maxsize=32)(torch.inference_mode(False)(make))
