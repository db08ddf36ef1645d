"""An agent's environment as JSON: its id, its arguments and the wrappers that shape what the agent sees and does."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec, parse_env_id
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack

from orsa_gym._envs import find_spec, is_room, registering_module
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym.adapters.packages import before_import
from orsa_gym.room.registry import ENTRY_POINTS
from orsa_gym.sb3.stacking import check_stack, describe_stack
from orsa_gym.sb3.values import class_path, find_class, from_json, to_json
from orsa_gym.wrappers.recorder import RecordEpisodes
from orsa_gym.wrappers.single import SlotObservation

# These choose which of a room's scenes are played and how they are watched, so they are not part of an agent.
NOT_STORED = (
    "render_mode",
    "split",
    "scene_seeds",
    "ground_truth",
    "autoreset_mode",
    "default_autoreset_mode",
    "num_envs",
    "num_threads",
    "vectorization_mode",
)
# These only watch, or serve training alone. An agent is scored by its environment's own reward.
_LEFT_OUT = (
    Monitor,
    RecordEpisodes,
    gym.RewardWrapper,
    gym.wrappers.HumanRendering,
    gym.wrappers.NormalizeReward,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
)
_VEC_LEFT_OUT = (
    vec_env.VecCheckNan,
    vec_env.VecMonitor,
    vec_env.VecNormalize,
    vec_env.VecTransposeImage,
    vec_env.VecVideoRecorder,
)


@dataclass(frozen=True)
class StoredWrapper:
    entry_point: str
    arguments: dict[str, Any] | None  # None if they could not be stored


@dataclass(frozen=True)
class StoredEnv:
    """The `env` entry of an agent's config, which docs/formats.md describes."""

    id: str | None
    room: bool
    arguments: dict[str, Any]
    module: str | None = None
    entry_point: str | None = None
    wrappers: list[StoredWrapper] = field(default_factory=list)
    slot_wrappers: list[StoredWrapper] = field(default_factory=list)
    frame_stack: dict[str, Any] | None = None

    def check(self) -> None:
        limit = from_json(self.arguments).get("max_episode_steps")
        if limit is not None:
            check_integer("max_episode_steps", limit, 1)
        if self.id is not None:
            parse_env_id(self.id)
        if self.frame_stack is not None:
            check_stack(**self.frame_stack)
        for wrapper in (*self.wrappers, *self.slot_wrappers):
            from_json(wrapper.arguments)

    @property
    def is_adapted(self) -> bool:
        """Whether it is another simulator, seen through one of our adapters."""
        return any(wrapper.entry_point.startswith("orsa_gym.adapters.") for wrapper in self.wrappers)

    def spec(self) -> EnvSpec:
        """With the stored arguments, whatever is registered under the id now."""
        if self.id is None:
            raise OrsaError("This agent's environment had no id: make it yourself, and pass it to agent.wrap.")
        arguments = from_json(self.arguments)
        limit = arguments.pop("max_episode_steps", None)
        if self.room:
            registered = gym.registry[self.id].kwargs if self.id in gym.registry else {}
            arguments |= {name: value for name, value in registered.items() if name in NOT_STORED}
            return EnvSpec(self.id, **ENTRY_POINTS, max_episode_steps=limit, kwargs=arguments)
        spec = self._registered(self.id)
        return replace(spec, max_episode_steps=limit, kwargs=spec.kwargs | arguments)

    def wrap_inside(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """Add the wrappers that came before the slots, but for those that making the environment has added."""
        return _wrapped(env, self.wrappers[len(_describe_wrappers(env.spec)[0]) :])

    def wrap_outside(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        return _wrapped(env, self.slot_wrappers)

    def _registered(self, env_id: str) -> EnvSpec:
        if env_id not in gym.registry and self.module:
            try:
                before_import(self.module)
                import_module(self.module)
            except (ImportError, SyntaxError) as error:
                raise OrsaError(
                    f"This agent's environment, {env_id}, needs the module {self.module} ({error}): install it, or "
                    "work in its folder."
                ) from error
        if env_id not in gym.registry and self.entry_point:
            return EnvSpec(env_id, find_class(self.entry_point, gym.Env))
        return find_spec(env_id)


def describe_env(envs: VecEnv) -> StoredEnv:
    layers, spec = list(_layers(envs)), envs.get_attr("spec", 0)[0]
    if any(isinstance(layer, vec_env.VecNormalize) and layer.norm_obs for layer in layers):
        raise OrsaError("An agent does not store VecNormalize's statistics: train with norm_obs=False.")
    if any(envs.env_is_wrapped(gym.wrappers.NormalizeObservation)):
        raise OrsaError("An agent does not store NormalizeObservation's statistics: train without that wrapper.")
    if spec is None:
        return StoredEnv(None, False, {})
    inside, outside = _describe_wrappers(spec)
    stack = next((layer for layer in layers if isinstance(layer, VecFrameStack)), None)
    for layer in layers:
        if not (layer is stack or isinstance(layer, _VEC_LEFT_OUT) or type(layer).__module__.startswith("orsa_gym.")):
            outside.append(StoredWrapper(f"{type(layer).__module__}:{type(layer).__name__}", None))
    arguments, complete = _describe_arguments(spec)
    module, entry_point = (None, None) if is_room(spec) else _origin(spec)
    frame_stack = describe_stack(stack) if stack else None
    return StoredEnv(
        spec.id, is_room(spec), arguments, module, entry_point if complete else None, inside, outside, frame_stack
    )


def _layers(envs: VecEnv) -> Iterator[VecEnvWrapper]:
    while isinstance(envs, VecEnvWrapper):
        yield envs
        envs = envs.venv


def _describe_arguments(spec: EnvSpec) -> tuple[dict[str, Any], bool]:
    """What `gym.make` needs, and whether that is all. One that cannot be stored may come from the registration."""
    left_out = NOT_STORED if is_room(spec) else ("render_mode",)
    given = {name: value for name, value in spec.kwargs.items() if name not in left_out}
    if is_room(spec) and not isinstance(counts := given.get("objects", 0), int | np.integer):
        given["objects"] = [counts[0], counts[-1]]
    registered = gym.registry[spec.id].kwargs if spec.id in gym.registry else {}
    arguments = {"max_episode_steps": spec.max_episode_steps}
    for name, value in given.items():
        try:
            arguments[name] = to_json(value, f"the environment's {name}")
        except OrsaError:
            if name not in registered or not _is_copy(value, registered[name]):
                raise
    return arguments, given.keys() <= arguments.keys()


def _is_copy(value: Any, original: Any) -> bool:
    """`gym.make` deep-copies the registered arguments, and most objects equal only themselves."""
    return bool(value == original) or (type(value) is type(original) and _state(value) == _state(original))


def _state(value: Any) -> str:
    return repr(value) if inspect.isroutine(value) else repr(getattr(value, "__dict__", value))


def _origin(spec: EnvSpec) -> tuple[str | None, str | None]:
    """The module whose import most likely registers the id, and the environment's class if it can be named."""
    made_by: Any = spec.entry_point
    path = made_by if isinstance(made_by, str) else f"{made_by.__module__}:{getattr(made_by, '__qualname__', '')}"
    module = registering_module(spec) or path.partition(":")[0]
    try:
        return module, class_path(find_class(path, gym.Env))
    except OrsaError:
        return module, None


def _describe_wrappers(spec: EnvSpec | None) -> tuple[list[StoredWrapper], list[StoredWrapper]]:
    """Those inside `SlotObservation`, and those around it."""
    inside: list[StoredWrapper] = []
    outside: list[StoredWrapper] = []
    found = inside
    for wrapper in spec.additional_wrappers if spec else ():
        try:
            kind = find_class(wrapper.entry_point, gym.Wrapper)
        except OrsaError:  # it was defined inside a function
            found.append(StoredWrapper(wrapper.entry_point, None))
            continue
        if issubclass(kind, SlotObservation):
            found = outside
        elif not issubclass(kind, _LEFT_OUT):
            found.append(StoredWrapper(wrapper.entry_point, _wrapper_arguments(kind, wrapper)))
    return inside, outside


def _wrapper_arguments(kind: type, wrapper: WrapperSpec) -> Any:
    if len(inspect.signature(kind.__init__).parameters) == 2:  # type: ignore[misc]
        return {}
    with suppress(OrsaError):
        return to_json(wrapper.kwargs, wrapper.name)
    return None


def _wrapped(env: gym.Env[Any, Any], wrappers: list[StoredWrapper]) -> gym.Env[Any, Any]:
    for wrapper in wrappers:
        module, _, name = wrapper.entry_point.partition(":")
        if wrapper.arguments is None or (module == "__main__" and not hasattr(import_module(module), name)):
            message = f"This agent was trained with {wrapper.entry_point}, which it cannot make again and leaves out: "
            warnings.warn(message + "make the environment yourself, and use agent.wrap.", stacklevel=2)
        elif not issubclass(kind := find_class(wrapper.entry_point, gym.Wrapper), (SlotObservation, *_LEFT_OUT)):
            env = kind(env, **from_json(wrapper.arguments))
    return env
