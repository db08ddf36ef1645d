"""Small layers that the models share."""

from itertools import pairwise

from torch import Tensor, nn


def mlp(*sizes: int, start_at_zero: bool = False) -> nn.Sequential:
    """Linear layers with ReLUs between them. `start_at_zero` makes the untrained output zero."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        linear = nn.Linear(inputs, outputs)
        layers.extend([nn.ReLU(), linear] if layers else [linear])
    if start_at_zero:
        nn.init.zeros_(linear.weight)
        nn.init.zeros_(linear.bias)
    return layers


def straight_through(value: Tensor, source: Tensor) -> Tensor:
    """Exactly `value`, with its gradient sent to `source` instead."""
    return value.detach() + (source - source.detach())
