"""Gymnasium ids from TOML files."""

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


def register_env(toml: PathLike) -> str:
    """Register the environment that a TOML file describes, and return its id. Copy a file in `envs/` to start."""
    table = read_toml(Path(toml))
    try:
        for key in table:
            check_choice("key", key, _KEYS)
        if not isinstance(table.get("id"), str):
            raise OrsaError('It needs a line such as id = "MyRoom-v0", above [arguments].')
        arguments = {"task": table.get("task", RoomSettings.task), **table.get("arguments", {})}
        RoomSettings.from_arguments(arguments)
        max_episode_steps = table.get("max_episode_steps", 60)
        check_integer("max_episode_steps", max_episode_steps, 1)
        entries: dict[str, Any] = ENTRY_POINTS | {"max_episode_steps": max_episode_steps, "kwargs": arguments}
        entries["reward_threshold"] = table.get("reward_threshold")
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
