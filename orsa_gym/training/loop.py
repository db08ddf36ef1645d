"""`pretrain`: fit a model to logged images and, where it reads them, poses."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, is_vacant, reading, versions
from orsa_gym._long_jobs import SECONDS_PER_SAVE, claimed, stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym._settings import read_settings
from orsa_gym.data.dataset import Dataset
from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.devices import Device, has_fast_bfloat16, in_float32, resolve_device
from orsa_gym.models.interface.model import SlotModel, write_model
from orsa_gym.models.interface.registry import class_name
from orsa_gym.models.loading import load_model, model_hash
from orsa_gym.models.seeding import seeded
from orsa_gym.training.board import Board
from orsa_gym.training.checkpoint import CHECKPOINT, Checkpoint
from orsa_gym.training.processes import Processes
from orsa_gym.training.run import Run, begin, check_free, reopen
from orsa_gym.training.settings import PretrainSettings, progress_of
from orsa_gym.training.sources import Sources, open_datasets
from orsa_gym.training.start import check_preset
from orsa_gym.training.teacher import open_teacher
from orsa_gym.training.trainer import Trainer

_STEPS_PER_LOG = 20
_SECONDS_PER_SAVE_WHEN_FOLLOWING = 15  # an agent is waiting for the weights


def pretrain(
    data: Sources,
    out: PathLike,
    *,
    preset: str | type[SlotModel] | None = None,
    init: PathLike | SlotModel | None = None,
    teacher: PathLike | SlotModel | None = None,
    device: Device | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    trust_code: bool = False,
    progress: bool = True,
    **settings: Any,
) -> SlotModel:
    """Train on one or more datasets, keep the model in the folder `out`, and return it.

    Args:
        data: A dataset or its folder, or a list of them.
        out: A new folder for the model, its checkpoint and its TensorBoard curves.
        preset: A registered name, a subclass of `SlotModel`, or its `module:Class`.
        init: A shipped name, a folder or a loaded model to take starting weights from. It is left as it is.
        teacher: Likewise, a model whose masks and positions guide the first part of the run.
        device: By default CUDA if there is one.
        config: A TOML file of settings. A keyword wins over it.
        resume: Go on from the checkpoint in `out`, if there is one, with that run's settings.
        trust_code: Let `init`, `teacher` or `out` run Python code from its own folder.
        progress: Whether to show a progress bar.
        **settings: Any other field of `PretrainSettings`, such as `steps`, `learning_rate` or `batch_size`.
    """
    if isinstance(preset, torch.nn.Module):
        raise OrsaError(f"preset takes a class, and this is a {type(preset).__name__}: give a loaded model as init.")
    named = {
        "preset": class_name(preset) if isinstance(preset, type) else preset,
        "init": _name(init),
        "teacher": _name(teacher),
        "device": device and str(device),
    }
    out, given = Path(out), read_settings(PretrainSettings, config, settings | named)
    target = resolve_device(given.device or "auto")
    with ExitStack() as stack:
        if os.environ.get("RANK", "0") == "0":  # of several processes, the first holds the folder for all
            stack.enter_context(claimed(out))
        checkpoint = Checkpoint.read(out) if resume and not is_vacant(out) else None
        earlier = init if isinstance(init, SlotModel) else None
        if checkpoint is None:
            check_free(out)
            if given.init is None:
                check_preset(given)
            elif earlier is None:
                earlier = load_model(given.init, "cpu", trust_code=trust_code)
        source = teacher if isinstance(teacher, SlotModel) else given.teacher
        has_labels = given.labels or (checkpoint and checkpoint.notes.get("run", {}).get("labels"))
        if source is None and isinstance(earlier, AnyOrsa) and not has_labels:
            # It would label its own data, and the labels would drift with its weights. So the initial ones teach.
            source, given = earlier, replace(given, teacher=given.init)
        guide = None if source is None else open_teacher(source, given, out, trust_code)
        datasets = open_datasets(data, bool(given.follow), progress)
        processes = Processes(target)
        stack.enter_context(_own_torch(given, processes.device))
        if checkpoint:
            run = reopen(checkpoint, datasets, given, out, trust_code, guide)
        else:
            run = begin(datasets, given, earlier, guide)
        if run.teacher:
            run.teacher.label(datasets, progress and processes.index == 0)
        trainer, seconds = _trainer(run, datasets, processes), 0.0
        if checkpoint:
            with reading(out / CHECKPOINT, RuntimeError):
                trainer.restore(checkpoint)
                seconds = float(checkpoint.notes["seconds"])
        with stopping_safely() as must_stop, trainer:
            _train(trainer, run, datasets, processes, out, seconds, progress, must_stop)
    return run.model.eval()


def _name(model: PathLike | SlotModel | None) -> PathLike | None:
    if isinstance(model, torch.nn.Module) and not isinstance(model, SlotModel):
        raise OrsaError(f"{type(model).__name__} is no SlotModel: give one, a model's folder or a shipped name.")
    return f"the loaded model {model_hash(model)[:12]}" if isinstance(model, SlotModel) else model


@contextmanager
def _own_torch(settings: PretrainSettings, device: torch.device) -> Iterator[None]:
    """Training's threads, generators and gradient mode, whatever the caller's are."""
    threads = torch.get_num_threads()
    # Whoever writes the data needs cores too, and threads that wait for a core are far slower than fewer threads.
    torch.set_num_threads(settings.threads or (max(1, threads // 2) if settings.follow else threads))
    try:
        with torch.inference_mode(False), torch.enable_grad(), in_float32(device), seeded(settings.seed or 0, device):
            yield
    finally:
        torch.set_num_threads(threads)


def _trainer(run: Run, datasets: list[Dataset], processes: Processes) -> Trainer:
    device, precision = processes.device, run.settings.precision or "auto"
    pays = has_fast_bfloat16(device) and not (device.type == "cpu" and run.recipe.small_operations)
    bfloat16 = pays if precision == "auto" else precision == "bfloat16"
    return Trainer(
        run.model,
        run.recipe,
        datasets,
        processes,
        run.settings.seed or 0,
        bfloat16,
        bool(run.settings.labels),
        run.teacher,
    )


def _train(
    trainer: Trainer,
    run: Run,
    datasets: list[Dataset],
    processes: Processes,
    out: Path,
    seconds: float,
    show: bool,
    must_stop: Callable[[], bool],
) -> None:
    settings, main, began = run.settings, processes.index == 0, time.monotonic() - seconds
    usual = _SECONDS_PER_SAVE_WHEN_FOLLOWING if settings.follow else SECONDS_PER_SAVE
    save_seconds = usual if settings.save_seconds is None else settings.save_seconds

    def save() -> None:
        notes, spent = run.notes(datasets), {"steps": trainer.steps, "seconds": round(seconds, 1)}
        spent |= {"processes": processes.count, "bfloat16": trainer.bfloat16}
        run.model.made_with = {**notes["run"], "spent": spent, "recipe": notes["recipe"], "versions": versions("torch")}
        if main:
            trainer.checkpoint(notes | {"seconds": seconds}).write(out)
            write_model(run.model, out)

    processes.wait()  # each must have found the folder vacant before one writes to it
    save()
    saved_at, losses, stopped = seconds, [], 0.0
    with ExitStack() as stack:
        board = stack.enter_context(closing(Board(out, trainer.steps))) if main else None
        report = stack.enter_context(progress_bar("Pretraining", show and main))
        while (done := progress_of(settings, trainer.steps, seconds)) < 1 and not stopped:
            rate = run.recipe.schedule.rate(trainer.steps, done)
            losses.append(trainer.step(done))
            # Processes share one clock, so that they all stop at the same step.
            seconds, stopped = processes.largest(time.monotonic() - began, float(must_stop()))
            if main and not out.is_dir():
                raise OrsaError(f"{out} was removed or moved while the run was writing to it.")
            done, episodes = progress_of(settings, trainer.steps, seconds), sum(map(len, datasets))
            growth = f", {episodes:,} episodes" if settings.follow else ""
            report(done, f"step {trainer.steps}, loss {np.mean(losses):.5f}{growth}")
            if len(losses) == _STEPS_PER_LOG or done >= 1:
                if board:
                    scalars = {"loss": float(np.mean(losses)), "learning_rate": rate, "episodes": episodes}
                    board.add(trainer.steps, {f"train/{name}": value for name, value in scalars.items()})
                losses.clear()
            if settings.follow and not losses:
                trainer.sampler.refresh()
            if seconds - saved_at >= save_seconds or done >= 1 or stopped:
                save()
                saved_at = seconds
    processes.wait()  # so that each finds the model written
