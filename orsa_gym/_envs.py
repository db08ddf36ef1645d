"""Gymnasium ids and seeds, as users give them."""

from importlib import import_module

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym.room.registry import ENTRY_POINTS, register_env


def find_spec(env_id: str | EnvSpec) -> EnvSpec:
    """Look up an id, "module:id" for one that importing a module registers, or the path of a room's TOML file."""
    if isinstance(env_id, EnvSpec):
        return env_id
    if env_id.lower().endswith(".toml"):
        return gym.spec(register_env(env_id))
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            import_module(module)
        return gym.spec(name)
    except (ImportError, gym.error.Error) as error:
        rooms = ", ".join(spec.id for spec in gym.registry.values() if is_room(spec))
        raise OrsaError(f"Unknown environment {env_id!r}: {str(error).rstrip('.')}. The rooms are {rooms}.") from error


def is_room(spec: EnvSpec) -> bool:
    return spec.entry_point == ENTRY_POINTS["entry_point"]


def spread_seeds(seed: int, count: int) -> list[int]:
    """Seeds for `count` environments. With the usual `seed + i`, neighbouring seeds would share most streams."""
    check_integer("seed", seed, 0)
    return np.random.SeedSequence(seed).generate_state(count).tolist()
