"""Making a simulator and its adapter from an id and flags."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from orsa_gym._envs import is_room
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._settings import stated
from orsa_gym.adapters.free_camera import FreeCamera
from orsa_gym.adapters.miniworld import MiniworldCameraObservation, is_miniworld
from orsa_gym.adapters.packages import DM_ENV, find_simulator, make, package_of

_FREE_CAMERA = ("camera_position", "camera_target", "camera_fovy", "camera_orbit")
_MUJOCO_ONLY = ("camera", *_FREE_CAMERA, "floor", "objects", "geom_groups")


@dataclass(frozen=True)
class SimulatorSettings:
    """How to see a MuJoCo, dm_env or Miniworld environment.

    Attributes:
        camera: The name of a camera in the MuJoCo model, or several with commas between them.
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


def always_adapted(spec: EnvSpec) -> bool:
    """Whether the environment needs an adapter even though no setting asks for one."""
    return not spec.additional_wrappers and (spec.entry_point == DM_ENV or package_of(spec) == "miniworld")


def adapted(
    env_id: str | EnvSpec,
    settings: SimulatorSettings,
    max_steps: int | None = None,
    advise: Callable[[str], None] | None = None,
    **outputs: bool,
) -> gym.Env[Any, Any] | None:
    """The environment inside its adapter, or None if the id needs none and no setting asks for one.

    `env_id` may also be "module:function", for a function that makes a dm_env task. Given `advise`, a MuJoCo scene's
    camera and floor are guessed where they are not set, and it is told of them. `outputs` are the adapter's `depth` and
    `ground_truth`.
    """
    if max_steps is not None:
        check_integer("The number of steps", max_steps, 1)
    spec = env_id if isinstance(env_id, EnvSpec) else find_simulator(env_id)
    given = stated(settings)
    if not (given or always_adapted(spec) or (advise and not is_room(spec))):
        return None
    if is_room(spec):
        raise OrsaError(f"{_flag(next(iter(given)))} is for other simulators: a room's settings go in its TOML file.")
    _camera(settings)  # making the environment may take long
    with ExitStack() as on_failure:
        env = on_failure.enter_context(_make(spec, max_steps, settings.env_kwargs or {}))
        if given.keys() - {"env_kwargs"} or always_adapted(spec) or (advise and _is_blind_mujoco(env)):
            env = with_adapter(env, settings, advise, **outputs)
        on_failure.pop_all()
    return env


def with_adapter(
    env: gym.Env[Any, Any], settings: SimulatorSettings, advise: Callable[[str], None] | None = None, **outputs: bool
) -> gym.Env[Any, Any]:
    given = stated(settings)
    options: dict[str, Any] = {name: given[name] for name in ("size", "max_objects") if name in given} | outputs
    if not is_miniworld(env):
        options |= {name: given[name] for name in ("floor", "objects", "geom_groups") if name in given}
        return _with_mujoco_camera(env, _camera(settings), options, advise)
    if unused := [name for name in given if name in _MUJOCO_ONLY]:
        raise OrsaError(f"{_flag(unused[0])} is for MuJoCo: Miniworld is seen by its agent, over a floor at 0.")
    return MiniworldCameraObservation(env, **options)


def _with_mujoco_camera(
    env: gym.Env[Any, Any], source: Any, options: dict[str, Any], advise: Callable[[str], None] | None
) -> gym.Env[Any, Any]:
    from orsa_gym.adapters.mujoco_camera import MujocoCameraObservation, camera_names
    from orsa_gym.adapters.survey import survey

    names = ", ".join(camera_names(env)) or "none"
    if advise and (source is None or "floor" not in options):
        env.reset(seed=0)
        guess = survey(env)
        if source is None:
            advise(f"This model's cameras: {names}. Taking {_flags_of(source := guess.camera)}")
        if "floor" not in options:
            advise(f"Its objects seem to stand at a height of {guess.floor:g}. Taking --floor {guess.floor:g}")
        options = {"floor": guess.floor} | options
    if source is None:
        raise OrsaError(f"Give --camera (this model has {names}), or --camera-position and --camera-target.")
    return MujocoCameraObservation(env, source, **options)


def _is_blind_mujoco(env: gym.Env[Any, Any]) -> bool:
    parts = env.observation_space.values() if isinstance(env.observation_space, gym.spaces.Dict) else ()
    return hasattr(env.unwrapped, "data") and not any(len(part.shape or ()) == 3 for part in parts)


def _flags_of(camera: str | FreeCamera) -> str:
    if isinstance(camera, str):
        return f"--camera {camera}"
    return "--camera-position {:g} {:g} {:g} --camera-target {:g} {:g} {:g}".format(*camera.position, *camera.target)


def _make(spec: EnvSpec, max_steps: int | None, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        return make(spec, **{"max_episode_steps": max_steps} | arguments)
    except TypeError as error:
        raise OrsaError(f"{spec.id} cannot be made with the arguments {arguments}: {error}") from error


def _camera(settings: SimulatorSettings) -> str | list[str] | FreeCamera | None:
    placing = [name for name in _FREE_CAMERA if getattr(settings, name) is not None]
    if not placing:
        return settings.camera.split(",") if settings.camera and "," in settings.camera else settings.camera
    if settings.camera is not None:
        raise OrsaError(f"--camera names one of the model's cameras, and {_flag(placing[0])} places another: give one.")
    if settings.camera_position is None or settings.camera_target is None:
        raise OrsaError("A placed camera needs both --camera-position and --camera-target.")
    fovy = FreeCamera.fovy_degrees if settings.camera_fovy is None else settings.camera_fovy
    return FreeCamera(settings.camera_position, settings.camera_target, fovy, settings.camera_orbit or 0)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
