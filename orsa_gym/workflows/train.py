"""`train`: from an environment id to a stored agent."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import msgspec
import torch
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger

from orsa_gym._envs import env_fingerprint, spread_seeds
from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, check_vacant, index_path, is_vacant, reading
from orsa_gym._long_jobs import SECONDS_PER_SAVE, claimed, stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym._settings import read_settings
from orsa_gym._trust import guarding_imports
from orsa_gym.adapters.packages import find_simulator
from orsa_gym.camera import Camera, camera_entries
from orsa_gym.models.devices import resolve_device
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import ModelSource, model_hash, obtain_model, shipped_models
from orsa_gym.sb3.agents import AgentFiles, find_encoder, load_agent
from orsa_gym.sb3.progress import BoardFormat, Curve, Row, restore_checkpoint, take_checkpoint
from orsa_gym.sb3.recipes import RECIPES
from orsa_gym.training.checkpoint import CHECKPOINT, NOT_FINITE, Checkpoint
from orsa_gym.workflows.train_envs import record_until_the_model_appears, training_envs
from orsa_gym.workflows.train_run import Run, new_run, resumed_run
from orsa_gym.workflows.train_settings import TrainSettings
from orsa_gym.wrappers.process import torch_threads

_SIMULATOR_MODEL = "orsa-t-any-v1"


@dataclass(frozen=True)
class Training:
    """What `train` returns. The means are over the last 500 training episodes, and None if none has ended.

    Attributes:
        steps: Environment steps in the whole run.
        seconds: The time that they took.
        success_rate: None if the environment does not report `is_success`.
        mean_return: The sum of an episode's rewards.
        reloads: How often this call took up newer weights of the model.
    """

    steps: int
    seconds: float
    success_rate: float | None
    mean_return: float | None = None
    reloads: int = 0


def train(
    env_id: PathLike,
    out: PathLike,
    *,
    config: PathLike | None = None,
    resume: bool = False,
    trust_code: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Training:
    """Train an agent for `steps` in all, rounded up to whole rollouts, and keep it and its curves in a folder.

    Args:
        env_id: A Gymnasium id, "module:id" for one that a module registers, or a room's TOML file.
        out: A new folder.
        config: A TOML file of settings, which keywords override.
        resume: Go on from the checkpoint in `out`, with the settings that the run began with.
        trust_code: Allow Python code from inside the model's folder, or from inside `out`.
        progress: Show a progress bar.
        **settings: Any field of `TrainSettings`, such as `steps`, `n_envs`, `model` or `record`. `model` may also be a
            loaded model, and `camera` a `Camera`.
    """
    out, spec = Path(out), find_simulator(env_id)
    loaded = settings.pop("model") if isinstance(settings.get("model"), SlotModel) else None
    if isinstance(settings.get("camera"), Camera):
        settings["camera"] = camera_entries(settings["camera"])
    if isinstance(settings.get("device"), torch.device):
        settings["device"] = str(settings["device"])
    stated = read_settings(TrainSettings, config, settings)
    stated = replace(stated, model=None) if loaded else stated
    target = resolve_device(stated.device or "auto")
    with claimed(out), guarding_imports(out, trust_code):
        checkpoint = Checkpoint.read(out) if resume and not _is_new(out, stated.record) else None
        run = resumed_run(spec, stated, checkpoint.notes, out) if checkpoint else new_run(spec, stated)
        _check_folders(run, out, is_new=not resume)
        if loaded and not run.encoded:
            raise OrsaError(f"The observation {run.observation!r} needs no model: leave model out.")
        if waits := run.reload_model and run.record and not checkpoint and is_vacant(Path(str(run.model))):
            record_until_the_model_appears(spec, run, resume, progress)
        encoder = _encoder(loaded or stated.model, run, checkpoint, out, target, trust_code) if run.encoded else None
        with (
            closing(training_envs(spec, run, encoder, resume or bool(waits), trust_code)) as envs,
            torch_threads(run.threads or (torch.get_num_threads() if run.observation == "pixels" else 1)),
        ):
            rows = _curve_rows(checkpoint, out) if checkpoint else []
            # A resumed run must not play the first episodes again.
            seed = spread_seeds(run.seed + rows[-1][0], 1)[0] if rows else run.seed
            arguments = run.algorithm_kwargs | {"policy_kwargs": run.policy_kwargs, "seed": seed, "device": target}
            learner = RECIPES[run.algorithm].build(envs, run.observation == "pixels", run.learning_rate, arguments)
            learner.seed = run.seed
            if checkpoint:
                with reading(out / CHECKPOINT, RuntimeError):
                    restore_checkpoint(learner, checkpoint)
            _learn(learner, spec, run, rows, out, progress)
            slots = find_encoder(envs)
    return Training(*rows[-1], slots.reloads if slots else 0)


def _is_new(out: Path, record: str | None) -> bool:
    """A run that was stopped while it waited for its model has nothing but its recording."""
    return is_vacant(out) or (bool(record) and {*out.resolve().glob("[!.]*")} == {Path(str(record)).resolve()})


def _curve_rows(checkpoint: Checkpoint, out: Path) -> list[Row]:
    with reading(out / CHECKPOINT):
        return msgspec.convert(checkpoint.notes["curve"], list[Row])


def _check_folders(run: Run, out: Path, is_new: bool) -> None:
    if is_new:
        check_vacant(
            out, "resume that run, or choose another folder" if (out / CHECKPOINT).exists() else "choose another"
        )
    if run.reload_model and run.model in shipped_models():
        raise OrsaError(f"{run.model} is shipped, and gets no newer weights: with reload_model, name a folder.")
    named = {"out": out, "record": run.record, "model": run.model if run.reload_model else None}
    folders = {name: Path(folder).resolve() for name, folder in named.items() if folder}
    for (name, folder), (other, around) in permutations(folders.items(), 2):
        if folder.is_relative_to(around) and (folder == around or (name, other) != ("record", "out")):
            raise OrsaError(f"{name} and {other} need folders of their own, and {named[name]} is in {named[other]}.")


def _encoder(
    source: ModelSource, run: Run, checkpoint: Checkpoint | None, out: Path, target: torch.device, trust_code: bool
) -> SlotModel:
    """`source` is what this call names. A resumed run starts from the weights that it last used."""
    if checkpoint and (source is None or run.reload_model) and index_path(out, "agent").exists():
        source = load_agent(out, target, trust_code=trust_code).model
    default = None if run.simulator is None else _SIMULATOR_MODEL
    encoder = obtain_model(source or run.model or default, target, trust_code)
    if checkpoint and not run.reload_model and model_hash(encoder) != checkpoint.notes["run"]["encoder"]:
        raise OrsaError(f"The run in {out} began with another encoder: give the same model, or choose another folder.")
    return encoder


def _learn(learner: BaseAlgorithm, spec: EnvSpec, run: Run, rows: list[Row], out: Path, show: bool) -> None:
    seconds_per_save = SECONDS_PER_SAVE if run.save_seconds is None else run.save_seconds
    saved_at, slots = 0.0, find_encoder(learner.get_env())

    def save() -> None:
        nonlocal saved_at
        agent = AgentFiles.of(learner, run.entries())
        notes = {"env_id": spec.id, "env": env_fingerprint(spec), "encoder": agent.encoder_hash, **run.entries()}
        # The checkpoint goes first. It refuses broken weights, and is all that resuming needs.
        take_checkpoint(learner, {"run": notes, "curve": rows}).write(out)
        agent.write(out)
        curve.write(out / "curve.csv")
        saved_at = time.monotonic()

    def between_updates() -> bool:
        if rows:
            report(rows[-1][0] / run.steps, _status(rows[-1], slots.reloads if slots else 0))
        if (stop := must_stop()) or time.monotonic() - saved_at >= seconds_per_save:
            save()
        return not stop

    curve = Curve(rows, between_updates)
    with stopping_safely() as must_stop:
        save()
        if learner.num_timesteps >= run.steps:
            return
        with closing(BoardFormat(out, learner.num_timesteps)) as board, progress_bar("Training", show) as report:
            learner.set_logger(Logger(None, [board]))
            interval = RECIPES[run.algorithm].log_interval
            try:
                learner.learn(run.steps - learner.num_timesteps, curve, interval, reset_num_timesteps=False)
            except ValueError as error:  # as torch's distributions report it
                if all(weight.isfinite().all() for weight in learner.policy.parameters()):
                    raise
                raise OrsaError(NOT_FINITE) from error
        if curve.going_on:
            save()


def _status(row: Row, reloads: int) -> str:
    steps, _, success, mean_return = row
    figure = f", success {success}" if success is not None else "" if mean_return is None else f", return {mean_return}"
    return f"{steps:,} steps{figure}" + (f", {reloads} reloads" if reloads else "")
