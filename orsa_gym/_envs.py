"""Gymnasium ids and seeds, as users give them."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike
from orsa_gym.room.registry import ENTRY_POINTS, register_env
from orsa_gym.room.settings import RoomSettings

_NO_EFFECT = ("render_mode", "num_threads", "default_autoreset_mode")
_MODULES: dict[str, str] = {}  # for each id that came as "module:id": a Gymnasium spec forgets the module


def find_spec(env_id: PathLike | EnvSpec) -> EnvSpec:
    """Look up an id, "module:id" for one that importing a module registers, or the path of a room's TOML file."""
    if isinstance(env_id, EnvSpec):
        return env_id
    if not isinstance(env_id, str | os.PathLike):
        raise OrsaError(f"Give an environment's id or a room's TOML file, not {env_id!r}.")
    env_id = os.fspath(env_id)
    if env_id.lower().endswith(".toml"):
        return gym.spec(register_env(env_id))
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            import_module(module)
        spec = gym.spec(name)
    except (ImportError, SyntaxError, gym.error.Error) as error:
        rooms = ", ".join(spec.id for spec in gym.registry.values() if is_room(spec))
        raise OrsaError(f"Unknown environment {env_id!r}: {str(error).rstrip('.')}. The rooms are {rooms}.") from error
    if module:
        _MODULES[spec.id] = module
    return spec


def registering_module(spec: EnvSpec) -> str | None:
    """The module that `find_spec` imported for this id, if any."""
    return _MODULES.get(spec.id)


def is_room(spec: EnvSpec) -> bool:
    return spec.entry_point == ENTRY_POINTS["entry_point"]


def env_fingerprint(spec: EnvSpec) -> dict[str, Any]:
    """What an id stands for, as JSON. A room's defaults are left out, so that spelling one out changes nothing."""
    arguments = spec.kwargs
    if is_room(spec):
        defaults = {one.name: one.default for one in fields(RoomSettings)}
        arguments = arguments | {"objects": RoomSettings.from_arguments(arguments).object_counts}
        arguments = {name: value for name, value in arguments.items() if _plain(value) != _plain(defaults[name])}
    kept = {name: value for name, value in arguments.items() if name not in _NO_EFFECT}
    return _plain({"entry_point": spec.entry_point, "max_episode_steps": spec.max_episode_steps, **kept})


def check_same_env(before: Mapping[str, Any], now: Mapping[str, Any], folder: Path) -> None:
    """Refuse to resume the job in `folder` if its `env_fingerprint` has changed."""
    for name in sorted(before.keys() | now.keys()):
        old, new = (repr(each[name]) if name in each else "the default" for each in (before, now))
        if (name in before, before.get(name)) != (name in now, now.get(name)):
            raise OrsaError(
                f"The environment has changed since the job in {folder} began: its {name} was {old}, and is now {new}. "
                "Restore it, or choose another folder."
            )


def _plain(value: Any) -> Any:
    def convert(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic | range):
            return np.asarray(other).tolist()
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if is_dataclass(other) and not isinstance(other, type):
            return asdict(other)
        named = other if hasattr(other, "__qualname__") else type(other)
        return f"{named.__module__}:{named.__qualname__}"

    return json.loads(json.dumps(value, default=convert, skipkeys=True), parse_constant=str)


def spread_seeds(seed: int, count: int) -> list[int]:
    """Seeds for `count` environments. With the usual `seed + i`, neighbouring seeds would share most streams."""
    check_integer("seed", seed, 0)
    return np.random.SeedSequence(seed).generate_state(count).tolist()
