"""A model under training, and all that changes from one step to the next."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import torch
from accelerate import Accelerator

from orsa_gym._errors import OrsaError
from orsa_gym.data.dataset import Dataset
from orsa_gym.models.base import Memory, SlotModel
from orsa_gym.models.devices import flushing_denormals
from orsa_gym.models.layers import use_bfloat16
from orsa_gym.models.recipe import Recipe
from orsa_gym.training.checkpoint import NOT_FINITE, Checkpoint, optimizer_tensors, restore_optimizer
from orsa_gym.training.helper import Helper
from orsa_gym.training.lane import Lane, LanePlan, Turn, pieces
from orsa_gym.training.optimizer import make_optimizers


class Trainer:
    """Take steps within `with`, which sets torch up for them and puts it back afterwards."""

    def __init__(
        self,
        model: SlotModel,
        recipe: Recipe,
        datasets: Sequence[Dataset],
        accelerator: Accelerator,
        seed: int,
        bfloat16: bool,
    ) -> None:
        self.model, self.steps, self.bfloat16 = model, 0, bfloat16
        self._recipe = recipe
        prepared = accelerator.prepare(model.to(accelerator.device).train())
        self._weights, self._optimizers = list(model.parameters()), make_optimizers(model, recipe)
        alone_on_a_cpu = model.device.type == "cpu" and accelerator.num_processes == 1
        count = 2 if recipe.small_operations and alone_on_a_cpu else 1
        self._plans = [LanePlan(datasets, recipe, seed, accelerator.process_index + n, count) for n in range(count)]
        self._lanes = [Lane(prepared, plan) for plan in self._plans]
        self._carried: list[Memory | None] = [None] * count
        self._helper: Helper | None = None
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        use_bfloat16(self.model, self.bfloat16)
        self._undo.callback(use_bfloat16, self.model, False)
        self._undo.enter_context(flushing_denormals())
        if len(self._lanes) == 2 and (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(threads // 2)
            self._undo.callback(torch.set_num_threads, threads)
            self._helper = Helper(self.model, self._plans[1])
            self._undo.callback(self._helper.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()
        self.model.zero_grad()

    def step(self, progress: float) -> float:
        """Take one optimiser step, with the share `progress` of the run behind it, and return its loss."""
        turns = [Turn(self.steps, progress, carried) for carried in self._carried]
        answer = self._helper.ask(turns[1]) if self._helper else lambda: None
        shares = [self._lanes[0].run(turns[0])]
        self._lanes[0].read_ahead(self.steps + 1)
        if len(self._lanes) == 2:
            shares.append(answer() or self._lanes[1].run(turns[1]))

        gradient = sum((share.gradient for share in shares[1:]), shares[0].gradient)
        loss, norm = sum(share.loss.item() for share in shares), gradient.norm()
        if not (math.isfinite(loss) and norm.isfinite()):
            raise OrsaError(NOT_FINITE)
        if self._recipe.max_gradient_norm:
            gradient *= (self._recipe.max_gradient_norm / norm).clamp(max=1)
        for weight, part in pieces(gradient, self._weights):
            weight.grad = part
        for optimizer, schedule in self._optimizers:
            optimizer.param_groups[0]["lr"] = schedule.rate(self.steps, progress)
            optimizer.step()
        self.steps, self._carried = self.steps + 1, [share.carried for share in shares]
        return loss

    def checkpoint(self, notes: dict[str, Any]) -> Checkpoint:
        groups = {f"optimizer{n}": optimizer_tensors(optimizer) for n, (optimizer, _) in enumerate(self._optimizers)}
        for plan, carried in zip(self._plans, self._carried, strict=True):
            groups[_walkers(plan)] = carried._asdict() if carried else {}
        return Checkpoint.of({**notes, "steps": self.steps}, model=self.model.state_dict(), **groups)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.steps = checkpoint.notes["steps"]
        self.model.load_state_dict(checkpoint.group("model"))
        for n, (optimizer, _) in enumerate(self._optimizers):
            restore_optimizer(optimizer, checkpoint.group(f"optimizer{n}"))
        # Only the main process's walkers are saved. Any others finish their walks from an empty memory.
        for n, plan in enumerate(self._plans):
            if carried := checkpoint.group(_walkers(plan)):
                self._carried[n] = Memory(**{name: part.to(self.model.device) for name, part in carried.items()})


def _walkers(plan: LanePlan) -> str:
    return f"walkers{plan.number}of{plan.count}"
