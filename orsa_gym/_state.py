"""Saving and restoring an environment in mid-episode, through its wrappers.

An environment with its wrappers is a list of layers, and each saves only what is its own. A layer takes part through:

- `get_own_state()`: a picklable value that later steps do not change.
- `set_own_state(state)`: take that value up and leave it unchanged, since it may be restored again.
- `state_settings`, optional: a mapping of the settings that must be equal where a state is taken and restored.
"""

import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers import PassiveEnvChecker

from orsa_gym._errors import OrsaError
from orsa_gym._wrapper_state import read_attributes, settings_of, write_attributes

_brief = reprlib.Repr()
_brief.maxstring = 100


@dataclass(frozen=True, eq=False)
class EnvState:
    """What `get_state` returns. Its contents are private, and only this version of the package can restore it."""

    layers: tuple[str, ...]
    settings: tuple[Mapping[str, Any], ...] = field(repr=False)
    values: tuple[Any, ...] = field(repr=False)


def get_state(env: Any) -> EnvState:
    """Everything that decides the next steps of an environment and of all its wrappers, for `set_state`.

    Args:
        env: A room, a vector room, a `SyncVectorEnv` of rooms, or any Gymnasium environment that has `get_state()`
            and `set_state(state)` methods, under any wrappers.
    """
    layers = [layer for layer in _layers(env) if type(layer) is not PassiveEnvChecker]
    return EnvState(_names(layers), tuple(map(settings_of, layers)), tuple(map(_read, layers)))


def set_state(env: Any, state: EnvState) -> None:
    """Return an environment and its wrappers to a state. The same actions then give the same steps.

    A state can be restored any number of times, and into another environment that was made in the same way.

    Raises:
        OrsaError: The state is from another room or from other wrappers. The environment is left as it was.
    """
    everything = list(_layers(env))
    layers = [layer for layer in everything if type(layer) is not PassiveEnvChecker]
    _check_fit(layers, state)
    for layer, value in zip(layers, state.values, strict=True):
        _write(layer, value)
    for layer in everything:
        if type(layer) is PassiveEnvChecker and not layer.checked_reset:
            # It would compare the first step with a reset that it never saw.
            layer.checked_step = layer.checked_data_reuse = True


class Restorable:
    """Gives a layer `get_state` and `set_state` methods, which cover it and everything that it wraps."""

    def get_state(self) -> EnvState:
        """The state of this environment, without any wrappers around it. `orsa_gym.get_state` includes those."""
        return get_state(self)

    def set_state(self, state: EnvState) -> None:
        """Return to a state that the `get_state` method gave."""
        set_state(self, state)


def _layers(env: Any) -> Iterator[Any]:
    """From the innermost outwards."""
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from _layers(env.env)
    elif isinstance(env, SyncVectorEnv):
        for one in env.envs:
            yield from _layers(one)
    elif not (hasattr(type(env), "get_own_state") or _has_state_methods(env)):
        raise OrsaError(
            f"The state of {type(env).__name__} cannot be saved: it must be a room, a vector room, a SyncVectorEnv, "
            "or a Gymnasium environment with get_state() and set_state(state) methods."
        )
    yield env


def _has_state_methods(env: Any) -> bool:
    innermost = isinstance(env, gym.Env | VectorEnv) and not isinstance(env, gym.Wrapper | VectorWrapper)
    return innermost and hasattr(env, "get_state") and hasattr(env, "set_state")


def _names(layers: list[Any]) -> tuple[str, ...]:
    return tuple(type(layer).__name__ for layer in layers)


def _read(layer: Any) -> Any:
    if hasattr(type(layer), "get_own_state"):
        return layer.get_own_state()
    return deepcopy(layer.get_state()) if _has_state_methods(layer) else read_attributes(layer)


def _write(layer: Any, value: Any) -> None:
    if hasattr(type(layer), "get_own_state"):
        layer.set_own_state(value)
    elif _has_state_methods(layer):
        layer.set_state(deepcopy(value))
    else:
        write_attributes(layer, value)


def _check_fit(layers: list[Any], state: EnvState) -> None:
    if not isinstance(state, EnvState):
        raise OrsaError(f"set_state takes what get_state returned, not a {type(state).__name__}.")
    if (names := _names(layers)) != state.layers:
        raise OrsaError(
            f"This state is of {_describe(state.layers)}, so it cannot be restored into {_describe(names)}."
        )
    for layer, theirs in zip(layers, state.settings, strict=True):
        if (ours := settings_of(layer)) != theirs:
            key = next(key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key))
            raise OrsaError(
                f"This state is of a {type(layer).__name__} with {key.lstrip('_')} = {_brief.repr(theirs.get(key))}, "
                f"so it cannot be restored into one with {_brief.repr(ours.get(key))}."
            )


def _describe(names: tuple[str, ...]) -> str:
    counts = Counter(names)
    return " in ".join(name if count == 1 else f"{count} x {name}" for name, count in counts.items())
