"""Adam, with Muon (Keller Jordan and others, 2024) for the weight matrices when the recipe asks for it."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from orsa_gym.models.interface.recipe import Recipe, Schedule

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.02
_THINNEST_MATRIX, _HEIGHT_STEP = 16, 128


class Muon(torch.optim.Optimizer):
    """In float32. Torch's own works in bfloat16, which many CPUs emulate, and takes no convolutions."""

    def __init__(self, matrices: list[nn.Parameter], lr: float) -> None:
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            gradients, momenta = [w.grad for w in weights], [self.state[w]["momentum"] for w in weights]
            torch._foreach_mul_(momenta, _MOMENTUM)
            torch._foreach_add_(momenta, gradients)
            matrices = [ahead.flatten(1) for ahead in torch._foreach_add(gradients, momenta, alpha=_MOMENTUM)]
            directions = map(orthogonalize, matrices) if weights[0].is_cpu else orthogonalize_together(matrices)
            torch._foreach_mul_(weights, 1 - _WEIGHT_DECAY * group["lr"])
            for weight, direction in zip(weights, directions, strict=True):
                # This gives the step the size of a typical Adam step, so that one rate serves both.
                weight.sub_(direction.reshape_as(weight), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5)


def orthogonalize(matrix: Tensor) -> Tensor:
    """Keep the singular vectors and bring the singular values near 1, in one matrix or in each of a stack."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return orthogonalize(matrix.mT).mT
    (linear, cubic, quintic), add_product = _NEWTON_SCHULZ, torch.addmm if matrix.ndim == 2 else torch.baddbmm
    matrix = matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.mT
        matrix = add_product(matrix, add_product(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def orthogonalize_together(matrices: list[Tensor]) -> list[Tensor]:
    """In a few kernels, for a GPU. Matrices of like height are stacked, with margins of zeros that change nothing."""
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    groups: dict[int, list[int]] = {}
    for index, matrix in enumerate(wide):
        groups.setdefault(math.ceil(len(matrix) / _HEIGHT_STEP), []).append(index)
    for group in groups.values():
        shapes = [wide[index].shape for index in group]
        stack = wide[0].new_zeros(len(group), *map(max, zip(*shapes, strict=True)))
        for place, index, (rows, columns) in zip(stack, group, shapes, strict=True):
            place[:rows, :columns] = wide[index]
        for place, index, (rows, columns) in zip(orthogonalize(stack), group, shapes, strict=True):
            wide[index] = place[:rows, :columns]
    return [new if new.shape == old.shape else new.T for new, old in zip(wide, matrices, strict=True)]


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
