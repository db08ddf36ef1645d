"""`pretrain`: fit a model to logged images and, where it reads them, poses."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import PathLike, check_vacant, is_vacant, reading, versions
from orsa_gym._long_jobs import SECONDS_PER_SAVE, claimed, stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.data.dataset import Dataset
from orsa_gym.models.base import SlotModel, write_model
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.devices import Device, has_fast_bfloat16, resolve_device
from orsa_gym.models.presets import find_preset
from orsa_gym.models.seeding import seeded
from orsa_gym.training.board import Board
from orsa_gym.training.checkpoint import CHECKPOINT, Checkpoint
from orsa_gym.training.start import open_datasets, starting_model
from orsa_gym.training.trainer import Trainer

_STEPS_PER_LOG = 20


@dataclass(frozen=True)
class _Run:
    """The settings that a resumed run keeps, but for a new budget."""

    data: list[dict[str, Any]]
    preset: str
    seed: int
    init: str | None
    minutes: float | None
    steps: int | None

    def progress(self, steps: int, seconds: float) -> float:
        return max(steps / (self.steps or math.inf), seconds / 60 / (self.minutes or math.inf))


def pretrain(
    data: PathLike | Dataset | Sequence[PathLike | Dataset],
    out: PathLike,
    *,
    preset: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    init: PathLike | None = None,
    device: Device = "auto",
    precision: str = "auto",
    progress: bool = True,
) -> SlotModel:
    """Train on one or more datasets, keep the model in the folder `out`, and return it.

    Args:
        preset: By default that of `init`, or "orsa-t-geo".
        minutes, steps: The whole run's budget; it ends at the first one spent. By default the preset's steps.
        seed: 0 by default.
        resume: Go on from the checkpoint in `out`, if there is one, with that run's settings.
        init: A shipped name or a folder to take starting weights from.
        precision: "float32", or "bfloat16" for the convolutions. "auto" takes whichever suits the hardware.
    """
    out, target = Path(out), resolve_device(device)
    check_choice("precision", precision, ("auto", "float32", "bfloat16"))
    if target.index:
        raise OrsaError(f"Accelerate picks the GPU: set CUDA_VISIBLE_DEVICES={target.index} to choose it.")
    datasets = open_datasets(data)
    named = {"preset": preset, "seed": seed, "init": init and str(init), "minutes": minutes, "steps": steps}
    given: dict[str, Any] = {name: value for name, value in named.items() if value is not None}
    check_numbers(given)
    given["data"] = [{"episodes": len(dataset), **dataset.made_with} for dataset in datasets]

    # Of several processes, the first holds the folder for all.
    with claimed(out) if os.environ.get("RANK", "0") == "0" else nullcontext(), seeded(given.get("seed", 0)):
        checkpoint = Checkpoint.read(out) if resume and not is_vacant(out) else None
        run, model = _reopen(checkpoint, given, out) if checkpoint else _begin(datasets, given, out)
        recipe = find_preset(run.preset).recipe
        # The buffers are constants, so DDP need not send them at every step.
        handlers = [DistributedDataParallelKwargs(broadcast_buffers=False)]
        accelerator = Accelerator(cpu=target.type == "cpu", mixed_precision="no", kwargs_handlers=handlers)
        pays = has_fast_bfloat16(target) and not (target.type == "cpu" and recipe.small_operations)
        bfloat16 = pays if precision == "auto" else precision == "bfloat16"
        trainer, seconds = Trainer(model, recipe, datasets, accelerator, run.seed, bfloat16), 0.0
        if checkpoint:
            with reading(out / CHECKPOINT, RuntimeError):
                trainer.restore(checkpoint)
                seconds = float(checkpoint.notes["seconds"])
        with stopping_safely() as must_stop, trainer:
            _train(trainer, run, accelerator, out, seconds, progress, must_stop)
    return model.eval()


def check_numbers(given: dict[str, Any]) -> None:
    check_integer("steps", given.get("steps", 1), 1)
    check_integer("seed", given.get("seed", 0), 0, 2**32 - 1)
    if not 0 < given.get("minutes", 1) < math.inf:
        raise OrsaError(f"minutes must be a positive number, not {given['minutes']!r}.")


def _begin(datasets: list[Dataset], given: dict[str, Any], out: Path) -> tuple[_Run, SlotModel]:
    check_vacant(out, "resume that run, or choose another folder" if (out / CHECKPOINT).exists() else "choose another")
    model = starting_model(datasets, given.get("preset"), given.get("init"))
    preset, seed = model.config.preset, given.get("seed", 0)
    steps = given.get("steps", None if "minutes" in given else find_preset(preset).recipe.steps)
    return _Run(given["data"], preset, seed, given.get("init"), given.get("minutes"), steps), model


def _reopen(checkpoint: Checkpoint, given: dict[str, Any], out: Path) -> tuple[_Run, SlotModel]:
    with reading(out / CHECKPOINT):
        run, config = _Run(**checkpoint.notes["run"]), ModelConfig.from_json(checkpoint.notes["model"])
    for name in ("data", "preset", "seed", "init"):
        if given.get(name, getattr(run, name)) != getattr(run, name):
            raise OrsaError(
                f"The run in {out} began with other {name}: give the same, or start anew from it with init."
            )
    if "minutes" in given or "steps" in given:
        run = replace(run, minutes=given.get("minutes"), steps=given.get("steps"))
    return run, find_preset(run.preset).network(config)


def _train(
    trainer: Trainer,
    run: _Run,
    accelerator: Accelerator,
    out: Path,
    seconds: float,
    show: bool,
    must_stop: Callable[[], bool],
) -> None:
    recipe = find_preset(run.preset).recipe
    model, main, began = trainer.model, accelerator.is_main_process, time.monotonic() - seconds

    def save() -> None:
        if main:
            spent = {"steps": trainer.steps, "seconds": round(seconds, 1), "processes": accelerator.num_processes}
            spent["bfloat16"] = trainer.bfloat16
            model.made_with = {**asdict(run), "spent": spent, "recipe": asdict(recipe), "versions": versions("torch")}
            trainer.checkpoint({"run": asdict(run), "model": asdict(model.config), "seconds": seconds}).write(out)
            write_model(model, out)

    accelerator.wait_for_everyone()  # each process must have found the folder vacant before one writes to it
    save()
    saved_at, losses, stopped = seconds, [], 0.0
    board = Board(out, trainer.steps) if main else None
    with progress_bar("Pretraining", show and main) as report:
        while (done := run.progress(trainer.steps, seconds)) < 1 and not stopped:
            rate = recipe.schedule.rate(trainer.steps, done)
            losses.append(trainer.step(done))
            # Processes share one clock, so that they all stop at the same step.
            own = torch.tensor([time.monotonic() - began, must_stop()], device=model.device)
            seconds, stopped = accelerator.reduce(own, "mean").tolist()
            done = run.progress(trainer.steps, seconds)
            report(done, f"step {trainer.steps}, loss {np.mean(losses):.5f}")
            if len(losses) == _STEPS_PER_LOG or done >= 1:
                if board:
                    board.add(trainer.steps, {"train/loss": float(np.mean(losses)), "train/learning_rate": rate})
                losses.clear()
            if seconds - saved_at >= SECONDS_PER_SAVE or done >= 1 or stopped:
                save()
                saved_at = seconds
    accelerator.wait_for_everyone()  # so that each finds the model written
