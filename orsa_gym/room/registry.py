"""Gymnasium ids from TOML files."""

import math
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import PathLike, bundled, read_toml
from orsa_gym.room.settings import RoomSettings

ENTRY_POINTS: dict[str, Any] = {
    "entry_point": "orsa_gym.room.env:RoomEnv",
    "vector_entry_point": "orsa_gym.room.vector:RoomVectorEnv",
}

_KEYS = ("id", "task", "max_episode_steps", "reward_threshold", "arguments")
_DEFAULT_STEP_LIMIT, _NO_STEP_LIMIT = 60, -1
# `gym.make` adds a wrapper for each of these, and asks the room for "rgb_array".
_WRAPPED_RENDER_MODES = ("human", "rgb_array_list")
# Stored in a spec, Gymnasium would let these overrule the caller, and would pass them on to a single room.
_CALLERS_OWN = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers")


def register_env(toml: PathLike) -> str:
    """Register the environment that a TOML file describes, and return its id. Copy a file in `envs/` to start.

    The file's `[arguments]` are defaults: a keyword given to `gym.make` or `gym.make_vec` wins over them.
    """
    table = read_toml(Path(toml))
    try:
        for key in table:
            check_choice("key", key, _KEYS)
        if not isinstance(table.get("id"), str):
            raise OrsaError('It needs a line such as id = "MyRoom-v0", above [arguments].')
        entries = _spec_entries(table)
        if table["id"] not in gym.registry:
            gym.register(table["id"], **entries)
        elif gym.registry[table["id"]] != EnvSpec(table["id"], **entries):
            raise OrsaError(f"The id {table['id']!r} is taken: choose another.")
    except (ValueError, TypeError, gym.error.Error) as error:
        raise OrsaError(f"Cannot register {toml}. {error}") from error
    return table["id"]


def register_bundled_envs() -> None:
    for path in sorted(bundled("envs").glob("*.toml")):
        register_env(path)


def _spec_entries(table: dict[str, Any]) -> dict[str, Any]:
    arguments = table.get("arguments", {})
    if not isinstance(arguments, dict):
        raise OrsaError(f"arguments must be a table, begun by the line [arguments], not {arguments!r}.")
    for key in ("task", "max_episode_steps"):
        if key in table and key in arguments and arguments[key] != table[key]:
            raise OrsaError(f"{key} is {table[key]!r} at the top and {arguments[key]!r} in [arguments]: keep one.")
    arguments = {"task": table.get("task", RoomSettings.task), **arguments}

    limit = arguments.pop("max_episode_steps", table.get("max_episode_steps", _DEFAULT_STEP_LIMIT))
    if limit != _NO_STEP_LIMIT:
        check_integer("max_episode_steps", limit, 1)
    threshold = table.get("reward_threshold")
    if threshold is not None and (type(threshold) not in (int, float) or not math.isfinite(threshold)):
        raise OrsaError(f"reward_threshold must be a finite number, not {threshold!r}.")
    unchecked = arguments.pop("disable_env_checker", False)
    check_choice("value for disable_env_checker", unchecked, (False, True))
    return ENTRY_POINTS | {
        "max_episode_steps": None if limit == _NO_STEP_LIMIT else limit,
        "reward_threshold": threshold,
        "disable_env_checker": bool(unchecked),
        "kwargs": _room_arguments(arguments),
    }


def _room_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    for name in _CALLERS_OWN:
        if name in arguments:
            raise OrsaError(f"{name} does not describe a room: give it to gym.make_vec.")
    if "autoreset_mode" in arguments:
        arguments["default_autoreset_mode"] = arguments.pop("autoreset_mode")
    wrapped = arguments.get("render_mode") in _WRAPPED_RENDER_MODES
    RoomSettings.from_arguments(arguments | {"render_mode": "rgb_array"} if wrapped else arguments)
    return arguments
