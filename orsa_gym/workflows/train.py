"""`train`: from an environment id to a stored agent."""

import math
import time
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from orsa_gym._envs import find_spec, is_room, spread_seeds
from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import PathLike, check_vacant, index_path, is_vacant, reading
from orsa_gym._long_jobs import SECONDS_PER_SAVE, claimed, stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.models.base import SlotModel
from orsa_gym.models.devices import Device, resolve_device
from orsa_gym.models.loading import ModelSource, model_hash, obtain_model
from orsa_gym.sb3.agents import load_agent, write_agent
from orsa_gym.sb3.envs import make_plain_env, make_slot_env
from orsa_gym.sb3.progress import BoardFormat, Curve, Row, restore_checkpoint, take_checkpoint
from orsa_gym.sb3.recipes import OBSERVATIONS, RECIPES
from orsa_gym.training.checkpoint import CHECKPOINT, NOT_FINITE, Checkpoint


@dataclass(frozen=True)
class Training:
    steps: int
    seconds: float
    success_rate: float | None  # over the last 500 training episodes, if the environment reports success


@dataclass(frozen=True)
class _Run:
    """The settings that a resumed run keeps, but for a new number of steps."""

    env_id: str
    algorithm: str = "ppo"
    observation: str = "slots"
    continuous: bool = False
    learning_rate: float | None = None
    encoder: str | None = None  # its hash
    seed: int = 0
    steps: int = 200_000

    def __post_init__(self) -> None:
        check_choice("algorithm", self.algorithm, RECIPES)
        check_choice("observation", self.observation, OBSERVATIONS)
        check_integer("steps", self.steps, 1)
        check_integer("seed", self.seed, 0, 2**32 - 1)
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise OrsaError(f"learning_rate must be a positive number, not {self.learning_rate!r}.")
        if self.encoder and not self.encoded:
            raise OrsaError(f"The observation {self.observation!r} needs no model: leave that out.")

    @property
    def encoded(self) -> bool:
        return self.observation.startswith("slots")


def train(
    env_id: str,
    out: PathLike,
    *,
    algorithm: str | None = None,
    observation: str | None = None,
    continuous: bool = False,
    learning_rate: float | None = None,
    model: ModelSource = None,
    steps: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    device: Device = "auto",
    progress: bool = True,
) -> Training:
    """Train for `steps` in all, rounded up to whole rollouts, and keep the agent and its curves in the folder `out`."""
    out, target, spec = Path(out), resolve_device(device), find_spec(env_id)
    encoder = None if model is None else obtain_model(model, target)
    named = {"algorithm": algorithm, "observation": observation, "learning_rate": learning_rate, "steps": steps}
    named |= {"continuous": continuous or None, "encoder": _hash(encoder), "seed": seed}
    given: dict[str, Any] = {"env_id": spec.id} | {name: value for name, value in named.items() if value is not None}
    with claimed(out):
        return _train(spec, given, encoder, out, resume, target, progress)


def _train(
    spec: EnvSpec,
    given: dict[str, Any],
    encoder: SlotModel | None,
    out: Path,
    resume: bool,
    target: torch.device,
    show: bool,
) -> Training:
    checkpoint = Checkpoint.read(out) if resume and not is_vacant(out) else None
    run, rows = _reopen(checkpoint, given, out) if checkpoint else (_begin(spec, given, out), [])
    if run.encoded and encoder is None:
        encoder = load_agent(out, target).model if index_path(out, "agent").exists() else obtain_model(None, target)
        if checkpoint and _hash(encoder) != run.encoder:
            raise OrsaError(f"The run in {out} stopped before it had stored its encoder: give the same model again.")
    recipe, pixels = RECIPES[run.algorithm], run.observation == "pixels"
    rate = run.learning_rate or recipe.learning_rate(pixels)
    run = replace(run, encoder=_hash(encoder), learning_rate=rate)
    with closing(_make_envs(spec, run, encoder)) as envs:
        # A resumed run must not play the first episodes again.
        episodes_seed = spread_seeds(run.seed + rows[-1][0], 1)[0] if rows else run.seed
        learner = recipe.build(envs, pixels, rate, episodes_seed, target)
        learner.seed = run.seed
        if checkpoint:
            with reading(out / CHECKPOINT, RuntimeError):
                restore_checkpoint(learner, checkpoint)
        _learn(learner, run, rows, out, show)
    return Training(*rows[-1][:3])


def _hash(encoder: SlotModel | None) -> str | None:
    return model_hash(encoder) if encoder else None


def _begin(spec: EnvSpec, given: dict[str, Any], out: Path) -> _Run:
    run = _Run(**given)
    check_vacant(out, "resume that run, or choose another folder" if (out / CHECKPOINT).exists() else "choose another")
    if not is_room(spec) and (run.continuous or run.observation == "state"):
        raise OrsaError(f"{'continuous' if run.continuous else 'state'} works only with the rooms: leave it out.")
    return replace(run, continuous=True) if run.algorithm == "sac" and is_room(spec) else run


def _reopen(checkpoint: Checkpoint, given: dict[str, Any], out: Path) -> tuple[_Run, list[Row]]:
    with reading(out / CHECKPOINT):
        run, rows = _Run(**checkpoint.notes["run"]), checkpoint.notes["curve"]
    for name in sorted(given.keys() - {"steps"}):
        if given[name] != getattr(run, name):
            raise OrsaError(f"The run in {out} began with another {name}: give the same, or choose another folder.")
    return replace(run, **given), rows


def _make_envs(spec: EnvSpec, run: _Run, encoder: SlotModel | None) -> VecEnv:
    arguments: dict[str, Any] = {"continuous": True} if run.continuous else {}
    count = RECIPES[run.algorithm].envs
    envs: VecEnv
    if encoder:
        envs = make_slot_env(spec, count, env_kwargs=arguments, model=encoder, memory=run.observation == "slots")
    else:
        envs = make_plain_env(spec, count, arguments | ({"observation": "state"} if run.observation == "state" else {}))
    needed = {"dqn": spaces.Discrete, "sac": spaces.Box}.get(run.algorithm, spaces.Space)
    if not isinstance(envs.observation_space, spaces.Dict):
        envs.close()
        raise OrsaError(f"The observation space must be a Dict, not {envs.observation_space}.")
    if not isinstance(envs.action_space, needed):
        envs.close()
        raise OrsaError(f"{run.algorithm} needs {needed.__name__} actions, and these are {envs.action_space}.")
    return envs


def _learn(learner: BaseAlgorithm, run: _Run, rows: list[Row], out: Path, show: bool) -> None:
    saved_at = 0.0

    def save() -> None:
        nonlocal saved_at
        # The checkpoint goes first. It refuses broken weights, and is all that resuming needs.
        take_checkpoint(learner, {"run": asdict(run), "curve": rows}).write(out)
        write_agent(learner, out)
        curve.write(out / "curve.csv")
        saved_at = time.monotonic()

    def between_updates() -> bool:
        if rows:
            report(rows[-1][0] / run.steps, f"{rows[-1][0]:,} steps, success {rows[-1][2]}")
        if (stop := must_stop()) or time.monotonic() - saved_at >= SECONDS_PER_SAVE:
            save()
        return not stop

    curve = Curve(rows, between_updates)
    with stopping_safely() as must_stop:
        save()
        if learner.num_timesteps >= run.steps:
            return
        learner.set_logger(Logger(None, [BoardFormat(out, learner.num_timesteps)]))
        with progress_bar("Training", show) as report:
            interval = RECIPES[run.algorithm].log_interval
            try:
                learner.learn(run.steps - learner.num_timesteps, curve, interval, reset_num_timesteps=False)
            except ValueError as error:  # as torch's distributions report it
                if all(weight.isfinite().all() for weight in learner.policy.parameters()):
                    raise
                raise OrsaError(NOT_FINITE) from error
        if curve.going_on:
            save()
