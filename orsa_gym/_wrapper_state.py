"""The state of wrappers that know nothing of `get_state`: Gymnasium's own, and those of users."""

import os
from collections import deque
from collections.abc import Mapping
from copy import deepcopy
from enum import Enum
from numbers import Number
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.wrappers import vector as vector_wrappers
from gymnasium.wrappers.utils import RunningMeanStd

from orsa_gym._errors import OrsaError

_EPISODE_STATISTICS = ("episode_count", "episode_returns", "episode_lengths", "return_queue", "length_queue")

# Gymnasium's other wrappers have no state that bears on a step. Videos and windows are not rewound.
_CHANGING: dict[type, tuple[str, ...]] = {
    wrappers.TimeLimit: ("_elapsed_steps",),
    wrappers.OrderEnforcing: ("_has_reset",),
    wrappers.Autoreset: ("autoreset",),
    wrappers.RecordEpisodeStatistics: (*_EPISODE_STATISTICS, "time_queue", "episode_start_time"),
    wrappers.StickyAction: ("last_action", "is_sticky_actions", "num_repeats", "repeats_taken"),
    wrappers.DelayObservation: ("observation_queue",),
    wrappers.TimeAwareObservation: ("timesteps",),
    wrappers.FrameStackObservation: ("obs_queue",),
    wrappers.MaxAndSkipObservation: ("_obs_buffer",),
    wrappers.NormalizeObservation: ("obs_rms",),
    wrappers.NormalizeReward: ("return_rms", "discounted_reward"),
    wrappers.AtariPreprocessing: ("lives", "game_over", "obs_buffer"),
    vector_wrappers.RecordEpisodeStatistics: (*_EPISODE_STATISTICS, "time_queue", "episode_start_times", "prev_dones"),
    vector_wrappers.NormalizeObservation: ("obs_rms",),
    vector_wrappers.NormalizeReward: ("return_rms", "accumulated_reward", "_prev_dones"),
    SyncVectorEnv: ("_env_obs", "_autoreset_envs", "_terminations", "_truncations"),
}
_SETTINGS: dict[type, tuple[str, ...]] = {
    wrappers.TimeLimit: ("_max_episode_steps",),
    wrappers.DelayObservation: ("delay",),
    wrappers.FrameStackObservation: ("stack_size",),
    SyncVectorEnv: ("autoreset_mode",),
}

_BOOKKEEPING = {"_saved_kwargs", "_cached_spec", "_metadata", "spec", "envs", "env_fns"}
_SCALARS = (type(None), int, float, str, bytes, Number, np.generic, Enum, os.PathLike, range, slice)
_MUTABLE_DATA = (np.random.Generator, np.random.RandomState, RunningMeanStd)
_FIXED = (gym.Env, VectorEnv, gym.Space, ModuleType, np.dtype)


def settings_of(layer: Any) -> Mapping[str, Any]:
    if hasattr(type(layer), "get_own_state"):
        return getattr(layer, "state_settings", {})
    return {name: getattr(layer, name) for name in _SETTINGS.get(type(layer), ())}


def read_attributes(wrapper: Any) -> dict[str, Any]:
    kind = type(wrapper)
    names = _CHANGING.get(kind, ()) if kind.__module__.startswith("gymnasium.") else _data_attributes(wrapper)
    return _copied({name: getattr(wrapper, name) for name in names})


def write_attributes(wrapper: Any, values: dict[str, Any]) -> None:
    vars(wrapper).update(_copied(values))


def _copied(values: dict[str, Any]) -> dict[str, Any]:
    """`deepcopy` of a step count alone would cost a tenth of a room's step."""
    return values if all(isinstance(value, _SCALARS) for value in values.values()) else deepcopy(values)


def _data_attributes(wrapper: Any) -> tuple[str, ...]:
    """The attributes that hold plain data. An object of any other kind might hide state, and is refused."""
    names = tuple(name for name, value in vars(wrapper).items() if name not in _BOOKKEEPING and not _is_fixed(value))
    for name in names:
        if not _is_data(value := getattr(wrapper, name)):
            raise OrsaError(
                f"The state of {type(wrapper).__name__} cannot be saved, since its attribute {name} holds a "
                f"{type(value).__name__}: give it the methods get_own_state() and set_own_state(state)."
            )
    return names


def _is_fixed(value: Any) -> bool:
    frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    return frozen or callable(value) or isinstance(value, _FIXED)


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_data, value.values()))
    if isinstance(value, list | tuple | set | frozenset | deque):
        return all(map(_is_data, value))
    return isinstance(value, _SCALARS + _MUTABLE_DATA) or hasattr(value, "__array__")
