"""A model under training, and all that changes from one step to the next."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any, Self, cast

import numpy as np
import torch

from orsa_gym._errors import OrsaError
from orsa_gym.data.dataset import Dataset
from orsa_gym.models.devices import flushing_denormals
from orsa_gym.models.guidance import mask_error, teacher_weight
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.recipe import Recipe
from orsa_gym.models.interface.tensors import Batch, Memory, map_state
from orsa_gym.models.layers import use_bfloat16
from orsa_gym.training.batches import Sampler
from orsa_gym.training.checkpoint import NOT_FINITE, Checkpoint, optimizer_tensors, restore_optimizer
from orsa_gym.training.optimizer import make_optimizers
from orsa_gym.training.processes import Processes
from orsa_gym.training.teacher import Teacher


class Trainer:
    """Take steps within `with`, which sets torch up for them and puts it back afterwards."""

    def __init__(
        self,
        model: SlotModel,
        recipe: Recipe,
        datasets: Sequence[Dataset],
        processes: Processes,
        seed: int,
        bfloat16: bool,
        labels: bool = False,
        teacher: Teacher | None = None,
    ) -> None:
        self.model, self.recipe, self.steps, self.bfloat16 = model, recipe, 0, bfloat16
        self.sampler = Sampler(
            datasets, recipe, seed, processes.index, depths=model.reads_depths, labels=labels, teacher=teacher
        )
        self._key, self._weights = (seed, processes.index), [w for w in model.parameters() if w.requires_grad]
        if not self._weights:
            raise OrsaError(f"{model.config.preset} has no weight to train: all are frozen.")
        self._shared = processes.share(_for_training(model.to(processes.device)))
        self._is_shared = processes.count > 1
        self._optimizers = make_optimizers(model, recipe)
        self._carried: Memory | None = None  # after the latest walk batch
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        use_bfloat16(self.model, self.bfloat16)
        self._undo.callback(use_bfloat16, self.model, False)
        self._undo.enter_context(flushing_denormals())
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()
        self.model.zero_grad()

    def step(self, progress: float) -> float:
        """Take one optimiser step, with the share `progress` of the run behind it, and return its loss."""
        loss = self._backpropagate(progress)
        norm = torch.nn.utils.get_total_norm([w.grad for w in self._weights if w.grad is not None], foreach=True)
        if not (math.isfinite(loss) and norm.isfinite()):
            raise OrsaError(NOT_FINITE)
        if self.recipe.max_gradient_norm:
            torch.nn.utils.clip_grads_with_norm_(self._weights, self.recipe.max_gradient_norm, norm)
        for optimizer, schedule in self._optimizers:
            optimizer.param_groups[0]["lr"] = schedule.rate(self.steps, progress)
            optimizer.step()
        self.steps += 1
        return loss

    def _backpropagate(self, progress: float) -> float:
        self.model.zero_grad()
        device, passes = self.model.device, self.recipe.accumulate
        seed = np.random.SeedSequence([*self._key, self.steps]).generate_state(1)[0]
        rng, total = torch.Generator(device).manual_seed(int(seed)), torch.zeros((), device=device)
        for number in (numbers := range(self.steps * passes, (self.steps + 1) * passes)):
            memory = self._carried if self.sampler.goes_on(number) else None
            batch = self.sampler.batch(number)._replace(memory=memory, progress=progress)
            # DDP need average the gradients only after the last pass.
            with nullcontext() if number == numbers[-1] else getattr(self._shared, "no_sync", nullcontext)():
                loss, memory = self._loss(batch, rng)
                # DDP waits for a gradient of every weight, and a walk that goes on uses none of the starting memory.
                zero = 0 * sum(weight.sum() for weight in self._weights) if self._is_shared else 0
                (loss / passes + zero).backward()
            total += loss.detach() / passes
            if self.sampler.is_walk(number):
                self._carried = memory.detach()
        return total.item()

    def _loss(self, batch: Batch, rng: torch.Generator) -> tuple[torch.Tensor, Memory]:
        """A model that does not read labels itself is guided through its masks of the last view that it saw."""
        if self.model.learns_from_labels or batch.labels is None:
            return self._shared(batch, rng=rng)
        loss, memory = self._shared(batch._replace(labels=None), rng=rng)
        if weight := teacher_weight(batch.progress):
            last = cast(int, batch.observed) - 1
            poses, depths = (None if array is None else array[:, last] for array in (batch.poses, batch.depths))
            masks = self.model.segment(batch.images[:, last], poses, memory, depths=depths)
            labels = torch.as_tensor(batch.labels["masks"][:, last], device=masks.device)
            # Models' losses differ in size by many powers of ten, so the teacher's term is a share of each.
            loss = loss + weight * loss.detach().abs() * mask_error(masks, labels.long())
        return loss, memory

    def checkpoint(self, notes: dict[str, Any]) -> Checkpoint:
        groups = {f"optimizer{n}": optimizer_tensors(optimizer) for n, (optimizer, _) in enumerate(self._optimizers)}
        groups["walk"] = {str(n): part for n, part in enumerate(self._carried or ())}
        return Checkpoint.of({**notes, "steps": self.steps}, model=self.model.state_dict(), **groups)

    def restore(self, checkpoint: Checkpoint) -> None:
        self.steps = checkpoint.notes["steps"]
        self.model.load_state_dict(checkpoint.group("model"))
        for n, (optimizer, _) in enumerate(self._optimizers):
            restore_optimizer(optimizer, checkpoint.group(f"optimizer{n}"))
        # Only the first process's walk is saved. Any other is finished from an empty memory.
        # So is one that was saved when the model's state had other fields.
        walk, empty = checkpoint.group("walk"), self.model.initial_memory(1)
        if len(walk) == len(list(empty)) and self._key[1] == 0:
            parts = (walk[str(n)].to(self.model.device) for n in range(len(walk)))
            self._carried = Memory(next(parts), map_state(lambda _: next(parts), empty.state))


def _for_training(model: SlotModel) -> SlotModel:
    """A part whose weights are all frozen stays in evaluation mode, so that its dropout and statistics rest too."""
    for module in model.train().modules():
        if (weights := list(module.parameters())) and not any(weight.requires_grad for weight in weights):
            module.eval()
    return model
