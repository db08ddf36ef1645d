"""One stage of the training: so many steps on some of the model's parts, saved as it goes."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from orsa_gym._errors import OrsaError
from orsa_gym._long_jobs import SECONDS_PER_SAVE, stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.models.any.losses import total
from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.devices import flushing_denormals
from orsa_gym.models.interface.model import write_model
from orsa_gym.models.interface.recipe import Recipe
from orsa_gym.training.board import Board
from orsa_gym.training.checkpoint import CHECKPOINT, NOT_FINITE, Checkpoint, optimizer_tensors, restore_optimizer
from orsa_gym.training.optimizer import make_optimizers

_STEPS_PER_LOG = 100


@dataclass(frozen=True)
class Stage:
    name: str
    parts: nn.Module  # those that learn
    recipe: Recipe
    losses: Callable[[int], dict[str, Tensor]]  # of the step with this number
    weights: dict[str, float]


def run_stage(model: AnyOrsa, stage: Stage, folder: Path, progress: bool) -> None:
    """It goes on from the checkpoint in the folder, if there is one. Only the stage's own parts are read from that."""
    parts, recipe = stage.parts.requires_grad_(), stage.recipe
    optimizers, spent = make_optimizers(parts, recipe), {"steps": 0, "core_seconds": 0.0}
    if (folder / CHECKPOINT).exists():
        checkpoint = Checkpoint.read(folder)
        parts.load_state_dict(checkpoint.group("parts"))
        for n, (optimizer, _) in enumerate(optimizers):
            restore_optimizer(optimizer, checkpoint.group(f"optimizer{n}"))
        spent = checkpoint.notes
    model.made_with[stage.name] = spent

    def save() -> None:
        groups = {f"optimizer{n}": optimizer_tensors(optimizer) for n, (optimizer, _) in enumerate(optimizers)}
        Checkpoint.of(spent, parts=parts.state_dict(), **groups).write(folder)
        write_model(model, folder)

    first, saved_at, log = int(spent["steps"]), time.monotonic(), defaultdict(list)
    with (
        stopping_safely() as must_stop,
        flushing_denormals(),
        closing(Board(folder, first)) as board,
        progress_bar(f"Training the {stage.name}", progress) as report,
    ):
        for step in range(first, recipe.steps):
            began, terms = time.process_time(), stage.losses(step)
            parts.zero_grad()
            (loss := total(terms, stage.weights)).backward()
            if not torch.nn.utils.clip_grad_norm_(parts.parameters(), recipe.max_gradient_norm or torch.inf).isfinite():
                raise OrsaError(NOT_FINITE)
            for optimizer, schedule in optimizers:
                optimizer.param_groups[0]["lr"] = schedule.rate(step, step / recipe.steps)
                optimizer.step()
            spent["steps"], spent["core_seconds"] = step + 1, spent["core_seconds"] + time.process_time() - began
            for name, value in (terms | {"loss": loss}).items():
                log[f"train/{name}"].append(value.item())
            report((step + 1) / recipe.steps, f"step {step + 1}, loss {np.mean(log['train/loss']):.3f}")
            if (step + 1) % _STEPS_PER_LOG == 0:
                board.add(step + 1, {name: float(np.mean(values)) for name, values in log.items()})
                log.clear()
            if must_stop():
                break
            if time.monotonic() - saved_at > SECONDS_PER_SAVE:
                save()
                saved_at = time.monotonic()
        save()
