"""Adam, with Muon (Keller Jordan and others, 2024) for the weight matrices when the recipe asks for it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from orsa_gym.models.interface.recipe import Recipe, Schedule

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.02
_THINNEST_MATRIX = 16


class Muon(torch.optim.Optimizer):
    """In float32. Torch's own works in bfloat16, which many CPUs emulate, and takes no convolutions."""

    def __init__(self, matrices: list[nn.Parameter], lr: float) -> None:
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].mul_(_MOMENTUM).add_(weight.grad)
                direction = orthogonalize(weight.grad.add(momentum, alpha=_MOMENTUM).flatten(1))
                # This gives the step the size of a typical Adam step, so that one rate serves both.
                rate = group["lr"] * 0.2 * max(direction.shape) ** 0.5
                weight.mul_(1 - _WEIGHT_DECAY * group["lr"]).sub_(direction.reshape_as(weight), alpha=rate)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Keep the singular vectors and bring the singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def make_optimizers(model: nn.Module, recipe: Recipe) -> list[tuple[torch.optim.Optimizer, Schedule]]:
    groups: dict[tuple[Schedule, bool], list[nn.Parameter]] = {}
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        schedule = recipe.part_schedules.get(name.partition(".")[0], recipe.schedule)
        by_muon = recipe.muon and weight.ndim > 1 and min(weight.shape[:2]) >= _THINNEST_MATRIX
        groups.setdefault((schedule, by_muon), []).append(weight)
    adam = partial(torch.optim.Adam, betas=(0.9, 0.98 if recipe.muon else 0.999), fused=True)
    return [
        (Muon(weights, schedule.peak) if by_muon else adam(weights, schedule.peak), schedule)
        for (schedule, by_muon), weights in groups.items()
    ]
