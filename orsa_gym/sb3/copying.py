"""Copies and saved states of a stack of Stable-Baselines3 `VecEnv` wrappers, which SB3 does not offer."""

from copy import deepcopy
from typing import Any

from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from orsa_gym._errors import OrsaError
from orsa_gym._state import Restorable, get_state, set_state
from orsa_gym.sb3.bridge import NativeVecEnv

_UNCHANGING = {"venv", "class_attributes", "observation_space", "action_space", "metadata", "results_writer", "t_start"}
_OF_THE_INNERMOST = ("reset_infos", "_seeds", "_options")


class CopyableVecWrapper(Restorable, VecEnvWrapper):
    """It can be copied, pickled, saved and restored, together with everything that it wraps.

    A subclass whose attributes are not all plain data overrides the `_layer` members.
    """

    @property
    def state_settings(self) -> dict[str, Any]:
        *wrappers, innermost = _layers(self)
        settings = {"layers": [type(layer).__name__ for layer in (*wrappers, innermost)], "num_envs": self.num_envs}
        for layer in wrappers:
            settings |= layer._layer_settings() if isinstance(layer, CopyableVecWrapper) else {}
        return settings

    def get_own_state(self) -> Any:
        *wrappers, innermost = _layers(self)
        return (
            [get_state(env) for env in _gymnasium_envs(innermost)],
            deepcopy({name: getattr(innermost, name) for name in _OF_THE_INNERMOST}),
            [one._layer_state() if isinstance(one, CopyableVecWrapper) else _attributes(one) for one in wrappers],
        )

    def set_own_state(self, state: Any) -> None:
        (*wrappers, innermost), (envs, attributes, layers) = _layers(self), state
        for env, saved in zip(_gymnasium_envs(innermost), envs, strict=True):
            set_state(env, saved)
        vars(innermost).update(deepcopy(attributes))
        for layer, saved in zip(wrappers, layers, strict=True):
            if isinstance(layer, CopyableVecWrapper):
                layer._restore_layer(saved)
            else:
                vars(layer).update(deepcopy(saved))

    def __reduce__(self) -> tuple[Any, ...]:
        """Layer by layer, since a `VecEnvWrapper` that is being unpickled looks up its attributes without end."""
        *wrappers, innermost = _layers(self)
        _gymnasium_envs(innermost)
        return _rebuilt, (innermost, [(type(layer), _portable(layer)) for layer in wrappers])

    def _layer_settings(self) -> dict[str, Any]:
        return {}

    def _layer_state(self) -> Any:
        return _attributes(self)

    def _restore_layer(self, state: Any) -> None:
        vars(self).update(deepcopy(state))


def _layers(venv: VecEnv) -> list[VecEnv]:
    return [venv, *(_layers(venv.venv) if isinstance(venv, VecEnvWrapper) else [])]


def _gymnasium_envs(venv: VecEnv) -> list[Any]:
    if isinstance(venv, NativeVecEnv):
        return [venv._envs]
    if isinstance(venv, DummyVecEnv):
        return venv.envs
    raise OrsaError(f"A {type(venv).__name__} cannot be copied or saved: use a DummyVecEnv, or the rooms' own batch.")


def _attributes(layer: VecEnv) -> dict[str, Any]:
    return deepcopy({name: value for name, value in vars(layer).items() if name not in _UNCHANGING})


def _portable(layer: VecEnv) -> dict[str, Any]:
    """A copy of a monitor writes no file."""
    kept = {name: value for name, value in vars(layer).items() if name not in ("venv", "class_attributes")}
    return kept | ({"results_writer": None} if "results_writer" in kept else {})


def _rebuilt(venv: VecEnv, wrappers: list[tuple[type[VecEnvWrapper], dict[str, Any]]]) -> VecEnv:
    for kind, attributes in reversed(wrappers):
        layer = kind.__new__(kind)
        VecEnvWrapper.__init__(layer, venv)
        vars(layer).update(attributes)
        venv = layer
    return venv
