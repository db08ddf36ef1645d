"""Making a simulator and its adapter from an id and flags."""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from orsa_gym._envs import find_spec, is_room
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym.adapters.free_camera import FreeCamera
from orsa_gym.adapters.miniworld import MiniworldCameraObservation, is_miniworld
from orsa_gym.adapters.robotics import patch_gymnasium_robotics

_DM_ENV = "orsa_gym.adapters.dm_env:DmEnv"
_FREE_CAMERA = ("camera_position", "camera_target", "camera_fovy", "camera_orbit")
_MUJOCO_ONLY = ("camera", *_FREE_CAMERA, "floor", "objects", "geom_groups")


@dataclass(frozen=True)
class SimulatorSettings:
    """How to see a MuJoCo, dm_env or Miniworld environment.

    Attributes:
        camera: The name of a camera in the MuJoCo model.
        camera_position: Or place a camera in the MuJoCo scene, here.
        camera_target: The point that the placed camera looks at.
        camera_fovy: Its vertical field of view in degrees; 45 by default.
        camera_orbit: How many degrees each step carries it round its target.
        floor: The height of what the objects stand on, in a MuJoCo scene.
        size: The image's side, or its height and width; 64 by default.
        objects: The MuJoCo bodies, geoms or sites that are the objects, with wildcards; by default the loose bodies.
        max_objects: The most objects that a scene may have; 16 by default.
        geom_groups: The groups of MuJoCo geoms to draw; 0 1 2 by default.
        env_kwargs: Arguments of the environment, such as size=7.
    """

    camera: str | None = None
    camera_position: tuple[float, float, float] | None = None
    camera_target: tuple[float, float, float] | None = None
    camera_fovy: float | None = None
    camera_orbit: float | None = None
    floor: float | None = None
    size: tuple[int, ...] | None = None
    objects: tuple[str, ...] | None = None
    max_objects: int | None = None
    geom_groups: tuple[int, ...] | None = None
    env_kwargs: dict[str, Any] | None = None


def adapted(
    env_id: str, settings: SimulatorSettings, max_steps: int | None = None, **outputs: bool
) -> gym.Env[Any, Any] | None:
    """The environment inside its adapter, or None if the id needs none and no setting asks for one.

    `env_id` may also be "module:function", for a function that makes a dm_env task. `outputs` are the adapter's `depth`
    and `ground_truth`.
    """
    if max_steps is not None:
        check_integer("The number of steps", max_steps, 1)
    spec = _find_spec(env_id)
    given = {one.name: value for one in fields(settings) if (value := getattr(settings, one.name)) is not None}
    if not (given or spec.entry_point == _DM_ENV or _package(spec) == "miniworld"):
        return None
    if is_room(spec):
        raise OrsaError(f"{_flag(next(iter(given)))} is for other simulators: a room's settings go in its TOML file.")
    source = _camera(settings)
    options: dict[str, Any] = {name: given[name] for name in ("size", "max_objects") if name in given} | outputs
    with ExitStack() as on_failure:
        env = on_failure.enter_context(_make(spec, max_steps, settings.env_kwargs or {}))
        if is_miniworld(env):
            if unused := [name for name in given if name in _MUJOCO_ONLY]:
                raise OrsaError(f"{_flag(unused[0])} is for MuJoCo: Miniworld is seen by its agent, over a floor at 0.")
            env = MiniworldCameraObservation(env, **options)
        elif given.keys() != {"env_kwargs"} or spec.entry_point == _DM_ENV:
            from orsa_gym.adapters.mujoco_camera import MujocoCameraObservation, camera_names

            if source is None:
                names = ", ".join(camera_names(env)) or "none"
                raise OrsaError(f"Give --camera (this model has {names}), or --camera-position and --camera-target.")
            options |= {name: given[name] for name in ("floor", "objects", "geom_groups") if name in given}
            env = MujocoCameraObservation(env, source, **options)
        on_failure.pop_all()
    return env


def _find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module.partition(".")[0] == "miniworld" and sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("PYGLET_HEADLESS", "1")  # it then draws with EGL
    try:
        return find_spec(env_id)
    except OrsaError:
        if not callable(getattr(sys.modules.get(module), name, None)):
            raise
    return EnvSpec(env_id, _DM_ENV, kwargs={"task": env_id})


def _make(spec: EnvSpec, max_steps: int | None, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    if _package(spec) == "gymnasium_robotics":
        patch_gymnasium_robotics()
    try:
        return gym.make(spec, max_episode_steps=max_steps, **arguments)
    except TypeError as error:
        raise OrsaError(f"{spec.id} cannot be made with the arguments {arguments}: {error}") from error


def _camera(settings: SimulatorSettings) -> str | FreeCamera | None:
    placing = [name for name in _FREE_CAMERA if getattr(settings, name) is not None]
    if not placing:
        return settings.camera
    if settings.camera is not None:
        raise OrsaError(f"--camera names one of the model's cameras, and {_flag(placing[0])} places another: give one.")
    if settings.camera_position is None or settings.camera_target is None:
        raise OrsaError("A placed camera needs both --camera-position and --camera-target.")
    fovy = FreeCamera.fovy_degrees if settings.camera_fovy is None else settings.camera_fovy
    return FreeCamera(settings.camera_position, settings.camera_target, fovy, settings.camera_orbit or 0)


def _package(spec: EnvSpec) -> str:
    return str(spec.entry_point).partition(".")[0]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
