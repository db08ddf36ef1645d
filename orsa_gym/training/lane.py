"""A lane: one share of every step's batch, with walks of its own."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from orsa_gym.data.dataset import Dataset
from orsa_gym.models.base import Batch, Memory
from orsa_gym.models.recipe import Recipe
from orsa_gym.training.batches import Sampler


@dataclass(frozen=True)
class LanePlan:
    """`number` counts over all processes. `count` lanes share the recipe's batch."""

    datasets: Sequence[Dataset]
    recipe: Recipe
    seed: int
    number: int
    count: int


class Turn(NamedTuple):
    step: int
    progress: float  # the share of the run behind it
    carried: Memory | None  # the memory after the lane's latest walk batch


class Share(NamedTuple):
    loss: Tensor
    gradient: Tensor  # of all the weights, end to end
    carried: Memory | None


class Lane:
    """Its result depends on the plan, the weights and the arguments alone, so any process can work it out."""

    def __init__(self, model: nn.Module, plan: LanePlan) -> None:
        self._model, self._plan, self._weights = model, plan, list(model.parameters())
        recipe = replace(plan.recipe, batch_size=plan.recipe.batch_size // plan.count)
        self._sampler = Sampler(plan.datasets, recipe, plan.seed, plan.number)
        self._read_ahead: dict[int, Batch] = {}

    def run(self, turn: Turn) -> Share:
        step, progress, carried = turn
        self._model.zero_grad()
        plan, device, passes = self._plan, self._weights[0].device, self._plan.recipe.accumulate
        seed = np.random.SeedSequence([plan.seed, plan.number, step]).generate_state(1)[0]
        rng, total = torch.Generator(device).manual_seed(int(seed)), torch.zeros((), device=device)
        for number in (numbers := range(step * passes, (step + 1) * passes)):
            batch = self._read_ahead.pop(number, None) or self._sampler.batch(number)
            # DDP need average the gradients only after the last pass.
            with nullcontext() if number == numbers[-1] else getattr(self._model, "no_sync", nullcontext)():
                memory = carried if self._sampler.goes_on(number) else None
                loss, memory = self._model(batch._replace(memory=memory, progress=progress), rng=rng)
                (loss := loss / (passes * plan.count)).backward()
            total += loss.detach()
            if self._sampler.is_walk(number):
                carried = memory.detach()
        gradient = torch.cat([weight.grad.flatten() for weight in self._weights])  # type: ignore[union-attr]
        return Share(total, gradient, carried)

    def read_ahead(self, step: int) -> None:
        """Load that step's first batch now, while another process or the GPU is still busy."""
        number = step * self._plan.recipe.accumulate
        self._read_ahead = {number: self._sampler.batch(number)}


def pieces(vector: Tensor, weights: list[nn.Parameter]) -> Iterator[tuple[nn.Parameter, Tensor]]:
    """Each weight with its part, in its shape, of a vector that holds them end to end."""
    for weight, part in zip(weights, vector.split([weight.numel() for weight in weights]), strict=True):
        yield weight, part.view_as(weight)
