"""The ways in which `collect` and `show` move through an environment."""

import copy
import os
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from orsa_gym._envs import find_spec, is_room
from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._files import PathLike
from orsa_gym.room.env import RoomEnv
from orsa_gym.room.scene import ROOM, SCENE_SEEDS
from orsa_gym.room.scripted import Explorer, as_action
from orsa_gym.room.settings import RoomSettings
from orsa_gym.room.solver import Solver
from orsa_gym.room.variations import MOST_VARIED_OBJECTS, Variations, Varied
from orsa_gym.wrappers.frames import arrival

if TYPE_CHECKING:
    from orsa_gym.sb3.agents import Agent

_VIEWS, _MOST_TRIES, _MOST_SCENES = 10, 300, 10
_LEAST_OBJECT_SHARE = 40 / 64**2  # 40 pixels at the default size
_LONGEST_EPISODE = 50_000
_FUNCTION_NAME = re.compile(r"\w[\w.]*:\w[\w.]*")


class Frame(NamedTuple):
    observation: dict[str, Any]
    info: dict[str, Any]
    arrival: dict[str, Any]  # the action that led here, with its reward and end flags


Recorder = Callable[[int | None], list[Frame]]  # resets with a seed, and plays one episode
Actor = Callable[[dict[str, Any]], Any]
EnvSource = PathLike | EnvSpec | gym.Env[Any, Any]


def prepare_env(
    env: EnvSource,
    split: str | None,
    varied: bool,
    max_steps: int | None,
    *,
    default_split: str = "train",
    **room: Any,
) -> gym.Env[Any, Any]:
    """`split` wins over a room's TOML file, and that over `default_split`."""
    spec = None if isinstance(env, gym.Env) else find_spec(env)
    if spec and is_room(spec):
        room |= _scene_arguments(spec, split, default_split)
        make = partial(gym.make, spec, max_episode_steps=max_steps, ground_truth=True, **room)
        if not varied:
            return make()
        task = RoomSettings.from_arguments(spec.kwargs | {"render_mode": None}).make_task()
        if task.bounds != ROOM or task.most_walls or task.most_marks or task.most_parts:
            raise OrsaError(f"varied restyles and moves plain objects in the bare room, so it cannot vary {spec.id}.")
        fewest = task.fewest_objects
        return Varied(make(objects=(fewest, max(fewest, MOST_VARIED_OBJECTS))), Variations())
    if split is not None or varied:
        raise OrsaError(f"{'varied' if varied else 'split'} works only with the id of one of the rooms: leave it out.")
    if isinstance(env, gym.Env):
        return gym.wrappers.TimeLimit(env, max_steps) if max_steps else env
    return gym.make(find_spec(env), max_episode_steps=max_steps)


def _scene_arguments(spec: EnvSpec, split: str | None, default_split: str) -> dict[str, Any]:
    if split is None:
        return {"split": spec.kwargs.get("split", default_split)}
    check_choice("split", split, SCENE_SEEDS)
    # A list of scenes would overrule the split.
    listed = spec.kwargs.get("scene_seeds") or ()
    return {"split": split} | ({} if all(seed in SCENE_SEEDS[split] for seed in listed) else {"scene_seeds": None})


def choose_policy(env: gym.Env[Any, Any], policy: PathLike | Actor | None) -> str | Actor:
    if callable(policy):
        return policy
    if policy is not None and not isinstance(policy, str | os.PathLike):
        raise OrsaError(
            f"policy must be a name, an agent's folder or a function of an observation, not a {type(policy).__name__}."
        )
    return os.fspath(policy or ("views" if isinstance(env.unwrapped, RoomEnv) else "random"))


def policy_name(policy: str | Actor) -> str:
    if isinstance(policy, str):
        return policy
    named = policy.func if isinstance(policy, partial) else policy
    named = named if hasattr(named, "__qualname__") else type(named)
    return f"{named.__module__}:{named.__qualname__}"


def make_recorder(env: gym.Env[Any, Any], name: str | Actor, seed: int, trust_code: bool = False) -> Recorder:
    if callable(name):
        return partial(_roll_out, env, partial(_users_actor, name, env.action_space))
    if _FUNCTION_NAME.fullmatch(name) and not Path(name).exists():
        return make_recorder(env, _import_policy(name), seed)
    room = env.unwrapped if isinstance(env.unwrapped, RoomEnv) else None
    if name == "random":
        actions = copy.deepcopy(env.action_space)
        actions.seed(seed)
        return partial(_roll_out, env, lambda: lambda _: actions.sample())
    if name not in ("views", "explore", "scripted"):
        return _agent_recorder(env, name, seed, trust_code)
    if room is None:
        raise OrsaError(f"The policy {name!r} needs one of orsa-gym's rooms: use 'random' or an agent.")
    if name == "explore":
        return partial(_roll_out, env, partial(_explorer, room, np.random.default_rng(seed)))
    if name == "scripted":
        return partial(_roll_out, env, partial(solver_actor, room))
    if _changes_observations(env):
        raise OrsaError("The policy 'views' would bypass this room's observation wrappers: use 'explore' or 'random'.")
    return partial(_random_views, env)


def _import_policy(name: str) -> Actor:
    try:
        policy = resolve_name(name)
    except (ImportError, SyntaxError, AttributeError, ValueError) as error:
        raise OrsaError(f"Cannot import the policy {name!r} ({error}): name it as 'module:function'.") from error
    if not callable(policy) or isinstance(policy, type):
        raise OrsaError(f"The policy {name!r} must be a function of an observation, not a {type(policy).__name__}.")
    return cast(Actor, policy)


def _users_actor(policy: Actor, space: gym.Space[Any]) -> Actor:
    if callable(reset := getattr(policy, "reset", None)):
        reset()

    def act(observation: dict[str, Any]) -> Any:
        action = policy(observation)
        if space.shape is None:
            return action
        action = action.detach().cpu().numpy() if hasattr(action, "detach") else action
        if not _fits(action, space):
            raise OrsaError(f"The policy gave {action!r}, which is no action of {space}: it must return one action.")
        return action

    return act


def _fits(action: Any, space: gym.Space[Any]) -> bool:
    """A `Box` may be overshot, since environments clip."""
    try:
        array = np.asarray(action)
    except ValueError:
        return False
    if array.shape != space.shape or array.dtype.kind not in "buif" or not np.isfinite(array).all():
        return False
    return isinstance(space, gym.spaces.Box) or (array.dtype.kind != "f" and array.astype(space.dtype) in space)


def _changes_observations(env: gym.Env[Any, Any]) -> bool:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.ObservationWrapper):
            return True
        env = env.env
    return False


def _random_views(env: gym.Env[Any, Any], seed: int | None) -> list[Frame]:
    """A scene whose objects are too small from everywhere, as a lone ball can be, is passed over."""
    for attempt in range(_MOST_SCENES):
        if "segmentation" not in env.reset(seed=None if attempt else seed)[1]:
            raise OrsaError("The policy 'views' counts object pixels: make the room with ground_truth=True.")
        frames = []
        for _ in range(_MOST_TRIES):
            observation, info = env.get_wrapper_attr("random_view")()
            if np.mean(info["segmentation"] > 0) >= _LEAST_OBJECT_SHARE:
                frames.append(Frame(observation, info, {}))
                if len(frames) == _VIEWS:
                    return frames
    raise OrsaError("This room's scenes show too few object pixels for the policy 'views': use more objects.")


def _explorer(room: RoomEnv, rng: np.random.Generator) -> Actor:
    explorer, continuous = Explorer(rng), isinstance(room.action_space, gym.spaces.Box)
    return lambda observation: as_action(explorer.act(room.scene, observation["agent"]), continuous)


def solver_actor(env: gym.Env[Any, Any]) -> Actor:
    room = cast(RoomEnv, env.unwrapped)
    solver, continuous = Solver(room), isinstance(room.action_space, gym.spaces.Box)
    return lambda _: as_action(solver.act(), continuous)


def agent_actor(agent: "Agent", deterministic: bool = False) -> Actor:
    keys, state = cast(gym.spaces.Dict, agent.policy.observation_space).keys(), None

    def act(observation: dict[str, Any]) -> Any:
        nonlocal state
        action, state = agent.predict({key: observation[key] for key in keys}, state, deterministic=deterministic)
        return action

    return act


def _agent_recorder(env: gym.Env[Any, Any], name: str, seed: int, trust_code: bool) -> Recorder:
    # Only an agent needs torch, which takes seconds to import.
    from orsa_gym.models.seeding import seeded
    from orsa_gym.sb3.agents import load_agent, shipped_agents
    from orsa_gym.wrappers.process import torch_threads

    if name not in shipped_agents() and not Path(name).exists():
        raise OrsaError(f"Unknown policy {name!r}: use views, explore, scripted, random, module:function, or an agent.")
    agent, rng = load_agent(name, trust_code=trust_code), np.random.default_rng(seed)
    wrapped = agent.wrap(env, keep_image=True)
    if agent.policy.action_space != env.action_space or not _provides(
        wrapped.observation_space, agent.policy.observation_space
    ):
        raise OrsaError(f"The agent {name!r} was trained on other observations or actions than this environment has.")
    if agent._env.wrappers or agent._env.slot_wrappers:
        warnings.warn(
            f"The agent {name!r} was trained inside Gymnasium wrappers, which are not added here.", stacklevel=2
        )

    def record(env_seed: int | None) -> list[Frame]:
        with seeded(int(rng.integers(2**32)), agent.policy.device), torch_threads():
            return _roll_out(wrapped, partial(agent_actor, agent), env_seed)

    return record


def _provides(given: gym.Space[Any], needed: gym.Space[Any]) -> bool:
    """Sides are compared in any order, since SB3 moves an image's channels to the front."""
    if not (isinstance(given, gym.spaces.Dict) and isinstance(needed, gym.spaces.Dict)):
        return False
    return all(
        key in given.spaces and sorted(given[key].shape or ()) == sorted(part.shape or ())
        for key, part in needed.items()
    )


def _roll_out(env: gym.Env[Any, Any], new_actor: Callable[[], Actor], seed: int | None) -> list[Frame]:
    def frame(observation: Any, info: dict[str, Any], *step: Any) -> Frame:
        # Copied, because some environments draw every frame into one buffer.
        return Frame(_copy_arrays(observation), _copy_arrays(info), arrival(env.action_space, *step))

    observation, info = env.reset(seed=seed)
    frames, act = [frame(observation, info)], new_actor()
    for _ in range(_LONGEST_EPISODE):
        action = act(observation)
        observation, reward, terminated, truncated, info = env.step(action)
        frames.append(frame(observation, info, action, reward, terminated, truncated))
        if terminated or truncated:
            return frames
    raise OrsaError(f"An episode did not end within {_LONGEST_EPISODE} steps: set max_steps.")


def _copy_arrays(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in entries.items()}
