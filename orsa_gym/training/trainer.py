"""A model under training, and all that changes from one step to the next."""

from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from orsa_gym._errors import OrsaError
from orsa_gym.models.base import Memory, SlotModel
from orsa_gym.models.presets import Recipe
from orsa_gym.training.batches import Sampler
from orsa_gym.training.checkpoint import Checkpoint, optimizer_tensors, restore_optimizer
from orsa_gym.training.optimizer import make_optimizers


class Trainer:
    def __init__(self, model: SlotModel, recipe: Recipe, sampler: Sampler, accelerator: Accelerator, seed: int) -> None:
        self.model, self.steps = model, 0
        self._recipe, self._sampler, self._accelerator, self._seed = recipe, sampler, accelerator, seed
        self._prepared = accelerator.prepare(model.to(accelerator.device).train())
        self._optimizers = make_optimizers(model, recipe)
        self._carried: Memory | None = None

    def step(self, rate: float) -> float:
        """Take one optimiser step, and return its loss."""
        key = [self._seed, self._accelerator.process_index, self.steps]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        self.model.zero_grad()
        passes, total = self._recipe.accumulate, 0.0
        for number in range(self.steps * passes, (self.steps + 1) * passes):
            loss, memory = self._prepared(self._sampler.batch(number, self._carried))
            self._accelerator.backward(loss / passes)
            total += loss.item() / passes
            if self._sampler.is_walk(number):
                self._carried = memory.detach()
        if not torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._recipe.max_gradient_norm).isfinite():
            raise OrsaError(f"The gradient is not finite at step {self.steps + 1}. The last checkpoint is untouched.")
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        self.steps += 1
        return total

    def checkpoint(self, notes: dict[str, Any]) -> Checkpoint:
        optimizers = {f"optimizer{n}": optimizer_tensors(optimizer) for n, optimizer in enumerate(self._optimizers)}
        carried = self._carried._asdict() if self._carried else {}
        return Checkpoint.of(
            {**notes, "steps": self.steps}, model=self.model.state_dict(), carried=carried, **optimizers
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        self.steps = checkpoint.notes["steps"]
        self.model.load_state_dict(checkpoint.group("model"))
        for n, optimizer in enumerate(self._optimizers):
            restore_optimizer(optimizer, checkpoint.group(f"optimizer{n}"))
        # Only the main process's walkers are saved. The others finish their walks from an empty memory.
        if self._accelerator.is_main_process and (carried := checkpoint.group("carried")):
            self._carried = Memory(**{name: part.to(self.model.device) for name, part in carried.items()})
