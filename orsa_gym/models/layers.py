"""Small layers that the models share."""

import math
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn


class MixedPrecision(nn.Module):
    """A module with layers that training may run in bfloat16."""

    in_bfloat16 = False

    def autocast(self, device: torch.device) -> AbstractContextManager[object]:
        # Torch keeps cast weights until the outermost autocast ends, even a disabled one around a whole run.
        # With that cache, the layers would go on using their first weights.
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False) if self.in_bfloat16 else nullcontext()


class Heavy(MixedPrecision, nn.Sequential):
    """Layers with most of a model's arithmetic and none of its geometry."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.in_bfloat16:
            return super().forward(inputs)
        # In bfloat16 on a CPU, torch leaves unset the gradient of a strided convolution whose input is one cell wide.
        strides = [layer.stride[0] for layer in self if isinstance(layer, nn.Conv2d) and layer.stride[0] > 1]
        if strides and min(inputs.shape[-2:]) <= math.prod(strides[:-1]):
            return super().forward(inputs)
        with self.autocast(inputs.device):
            return super().forward(inputs).float()


class GridEmbedding(nn.Module):
    """Adds a linear function of each cell's distances from the four edges."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(4, channels, 1)

    def forward(self, grid: Tensor) -> Tensor:
        ramps = (coordinates(grid.shape[2], grid.shape[3], grid.device) + 1) / 2
        return grid + self.project(torch.cat([ramps, 1 - ramps]))


def coordinates(height: int, width: int, device: torch.device) -> Tensor:
    """Each cell's row and column (2, H, W), from -1 to 1."""
    axes = [torch.linspace(-1, 1, side, device=device) for side in (height, width)]
    return torch.stack(torch.meshgrid(axes, indexing="ij"))


def use_bfloat16(model: nn.Module, enabled: bool) -> None:
    for module in model.modules():
        if isinstance(module, MixedPrecision):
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


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0) -> nn.Conv2d:
    """With He's starting weights. Torch's own shrink the signal through a deep stack of ReLUs."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding)
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return layer


def start_grey(layer: nn.Conv2d) -> nn.Conv2d:
    """For a last layer whose first three outputs are a colour in 0..1."""
    nn.init.constant_(layer.bias[:3], 0.5)  # type: ignore[index]
    return layer


def straight_through(value: Tensor, source: Tensor) -> Tensor:
    """Exactly `value`, with its gradient sent to `source` instead."""
    return value.detach() + (source - source.detach()) if source.requires_grad else value.detach()
