"""Small layers that the models share."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Heavy(nn.Sequential):
    """Layers with most of a model's arithmetic and none of its geometry, so that training may run them in bfloat16."""

    in_bfloat16 = False

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.in_bfloat16:
            return super().forward(inputs)
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return super().forward(inputs).float()


def use_bfloat16(model: nn.Module, enabled: bool) -> None:
    for module in model.modules():
        if isinstance(module, Heavy):
            module.in_bfloat16 = enabled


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
