"""Finding another simulator's environments, and what its package needs before they can be made."""

import os
import sys
from importlib.util import find_spec as find_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from orsa_gym._envs import find_spec
from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike
from orsa_gym.adapters.robotics import patch_gymnasium_robotics

DM_ENV = "orsa_gym.adapters.dm_env:DmEnv"

_REGISTERED_BY = {
    ("MiniWorld-",): "miniworld",
    ("Meta-World/",): "metaworld",
    ("Fetch", "Hand", "Adroit", "FrankaKitchen", "PointMaze", "AntMaze"): "gymnasium_robotics",
}


def find_simulator(env_id: PathLike) -> EnvSpec:
    """As `find_spec`. A well-known id needs no module, and "module:function" may name a maker of a dm_env task."""
    if not isinstance(env_id, str) or env_id in gym.registry or env_id.lower().endswith(".toml"):
        return find_spec(env_id)
    module, _, name = env_id.rpartition(":")
    if not module and (known := [package for starts, package in _REGISTERED_BY.items() if name.startswith(starts)]):
        if not find_module(module := known[0]):
            raise OrsaError(f"Unknown environment {name!r}: it needs the package {module}, which is not installed.")
        env_id = f"{module}:{name}"
    before_import(module)
    try:
        return find_spec(env_id)
    except OrsaError:
        if not callable(getattr(sys.modules.get(module), name, None)):
            raise
    return EnvSpec(env_id, DM_ENV, kwargs={"task": env_id})


def before_import(module: str) -> None:
    if module.partition(".")[0] == "miniworld" and sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("PYGLET_HEADLESS", "1")  # it then draws with EGL


def make(spec: EnvSpec, **arguments: Any) -> gym.Env[Any, Any]:
    """`gym.make`, in any process."""
    before_import(package_of(spec))
    if package_of(spec) == "gymnasium_robotics":
        patch_gymnasium_robotics()
    return gym.make(spec, **arguments)


def package_of(spec: EnvSpec) -> str:
    return str(spec.entry_point).partition(".")[0]
