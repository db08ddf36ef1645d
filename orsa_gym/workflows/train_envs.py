"""The environments of a training run, and what they record while its model is not there yet."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from time import sleep
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.vec_env import VecEnv

from orsa_gym._envs import is_room, spread_seeds
from orsa_gym._errors import OrsaError
from orsa_gym._files import index_path
from orsa_gym._long_jobs import stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym._settings import checked
from orsa_gym.adapters.by_name import SimulatorSettings, with_adapter
from orsa_gym.camera import as_camera
from orsa_gym.data.dataset import load_dataset
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.sb3.envs import VecSlotObservation, make_plain_env
from orsa_gym.sb3.recorder import VecRecordEpisodes
from orsa_gym.workflows.train_run import Run, room_task

_MOST_RANDOM_STEPS = 20_000  # rooms are fast enough to fill a disk while nobody fits a model
_SECONDS_PER_LOOK = 0.5


def training_envs(spec: EnvSpec, run: Run, encoder: SlotModel | None, resume: bool, trust_code: bool) -> VecEnv:
    """`resume` adds to the episodes that are recorded already."""
    envs = _recorded_envs(spec, run, resume)
    if encoder is None:
        return envs
    with ExitStack() as unless_made:
        unless_made.enter_context(closing(envs))
        slotted = VecSlotObservation(
            envs,
            encoder,
            **_view_options(run),
            num_slots=run.num_slots,
            memory=run.observation == "slots",
            reload_model=run.model if run.model and run.reload_model else False,
            trust_code=trust_code,
            num_threads=run.threads,
        )
        unless_made.pop_all()
    return slotted


def record_until_the_model_appears(spec: EnvSpec, run: Run, resume: bool, show: bool) -> None:
    appeared = index_path(Path(str(run.model)), "model").exists
    data = Path(str(run.record))
    recorded = len(load_dataset(data)) if resume and index_path(data, "dataset").exists() else 0
    envs, steps = _recorded_envs(spec, run, resume), 0
    with ExitStack() as recording:
        must_stop = recording.enter_context(stopping_safely())
        recording.enter_context(closing(envs))
        if show:
            _say(f"{run.model} has no model yet, so a random policy is recorded until it has. To fit one, run:")
            _say(f"  orsa-gym pretrain {run.record} --out {run.model} --follow")
        seed = spread_seeds(run.seed, 2 + recorded)[-1]  # other episodes than the agent's, and than those before
        envs.seed(seed)
        envs.action_space.seed(seed)
        envs.reset()
        with progress_bar("Recording", show) as report:
            while steps < _MOST_RANDOM_STEPS and not appeared() and not must_stop():
                envs.step(np.array([envs.action_space.sample() for _ in range(run.n_envs)]))
                steps += run.n_envs
                report(steps / _MOST_RANDOM_STEPS, f"{steps:,} random steps")
    if show and not appeared():
        _say(f"Waiting for a model in {run.model}.")
    while not appeared():
        sleep(_SECONDS_PER_LOOK)


def _recorded_envs(spec: EnvSpec, run: Run, resume: bool) -> VecEnv:
    if run.simulator is None:
        envs = make_plain_env(spec, run.n_envs, run.env_kwargs | _room_arguments(spec, run), workers=run.workers)
    else:
        envs = make_plain_env(spec, run.n_envs, run.env_kwargs, wrap=_adapter(spec, run), workers=run.workers)
    needed = {"dqn": spaces.Discrete, "sac": spaces.Box}.get(run.algorithm, spaces.Space)
    with ExitStack() as unless_made:
        unless_made.enter_context(closing(envs))
        if not isinstance(envs.observation_space, spaces.Dict):
            raise OrsaError(
                f"The observation space must be a Dict, not {envs.observation_space}. "
                "For a MuJoCo env, name a camera: --simulator camera=NAME floor=HEIGHT."
            )
        if not isinstance(envs.action_space, needed):
            raise OrsaError(f"{run.algorithm} needs {needed.__name__} actions, and these are {envs.action_space}.")
        if run.record:
            options = _view_options(run)
            if run.pose_key == "pose" and "pose" not in envs.observation_space.spaces:
                options["pose_key"] = None
            envs = VecRecordEpisodes(envs, run.record, **options, made_with={"policy": "train"}, resume=resume)
        unless_made.pop_all()
    return envs


def _adapter(spec: EnvSpec, run: Run) -> Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]:
    if is_room(spec):
        raise OrsaError("simulator is for other simulators: a room's arguments go in env_kwargs.")
    table = dict(run.simulator or {})
    if "env_kwargs" in table:
        raise OrsaError("env_kwargs does not belong in simulator: give it to train itself.")
    table |= {name: [table[name]] for name in ("size", "geom_groups") if isinstance(table.get(name), int)}
    table |= {"camera": ",".join(map(str, table["camera"]))} if isinstance(table.get("camera"), list | tuple) else {}
    settings = SimulatorSettings(**checked(SimulatorSettings, table))
    return partial(with_adapter, settings=settings, depth=run.depth_key is not None)


def _room_arguments(spec: EnvSpec, run: Run) -> dict[str, Any]:
    if not is_room(spec):
        return {}
    wanted = {"continuous": run.continuous, "observation": "state" if run.observation == "state" else "image"}
    defaults, present = {"continuous": False, "observation": "image"}, spec.kwargs | run.env_kwargs
    arguments = {name: value for name, value in wanted.items() if present.get(name, defaults[name]) != value}
    task = room_task(spec, run)
    if run.record and task and task.movable:  # pretraining needs to know when objects have moved
        arguments["ground_truth"] = True
    return arguments


def _view_options(run: Run) -> dict[str, Any]:
    keys = {"image_key": run.image_key, "pose_key": run.pose_key, "depth_key": run.depth_key}
    return keys | {"camera": as_camera(run.camera)}


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
