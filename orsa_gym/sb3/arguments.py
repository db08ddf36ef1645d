"""Checking a user's arguments for an SB3 algorithm, policy or extractor against its signature."""

import inspect
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
import numpy as np
import torch
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor
from torch import nn

from orsa_gym._errors import OrsaError
from orsa_gym._settings import check_known
from orsa_gym.sb3.pixels import PixelExtractor
from orsa_gym.sb3.slot_extractor import SlotExtractor
from orsa_gym.sb3.values import class_path, find_class

_BASES: dict[str, type] = {
    "policy": BasePolicy,
    "features_extractor_class": BaseFeaturesExtractor,
    "activation_fn": nn.Module,
    "optimizer_class": torch.optim.Optimizer,
    "replay_buffer_class": BaseBuffer,
    "rollout_buffer_class": BaseBuffer,
}
# These go by their bare names, so that a stored agent does not depend on where they are defined.
_EXTRACTORS = (SlotExtractor, PixelExtractor, CombinedExtractor)
_ACTIVATIONS = (nn.ELU, nn.GELU, nn.LeakyReLU, nn.ReLU, nn.SiLU, nn.Tanh)
_BARE: dict[str, type] = {known.__name__: known for known in (*_EXTRACTORS, *_ACTIVATIONS)}

# SB3 takes values outside these, and then fails in the middle of training or learns nothing.
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("n_steps", "batch_size", "n_epochs", "buffer_size", "train_freq"), (1, math.inf)),
    **dict.fromkeys(("target_update_interval", "stats_window_size", "n_critics", "n_lstm_layers"), (1, math.inf)),
    **dict.fromkeys(("gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps"), (0, 1)),
    **dict.fromkeys(("clip_range", "vf_coef", "max_grad_norm", "learning_starts", "target_kl"), (0, math.inf)),
    "exploration_fraction": (1e-9, math.inf),
    "gradient_steps": (-1, math.inf),
    "net_arch": (1, math.inf),
}


def parameters(owner: type) -> dict[str, inspect.Parameter]:
    """A class's named arguments, and its bases' for as long as it passes `**kwargs` on."""
    found: dict[str, inspect.Parameter] = {}
    for initializer in (vars(base)["__init__"] for base in owner.__mro__[:-1] if "__init__" in vars(base)):
        own = list(inspect.signature(initializer).parameters.values())[1:]
        found = {one.name: one for one in own if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)} | found
        if not any(one.kind == one.VAR_KEYWORD for one in own):
            break
    return found


def checked_arguments(owner: type, given: Mapping[str, Any], table: str, taken: Collection[str]) -> dict[str, Any]:
    """Arguments for `owner` as the types that it declares, with classes as their names. `taken` are not the user's."""
    known = {name: one for name, one in parameters(owner).items() if name not in taken and not name.startswith("_")}
    arguments = {}
    for name, value in with_class_names(given).items():
        check_known(name, known, f" in {table}, for {owner.__name__}")
        arguments[name] = value
        if name == "action_noise":
            with_objects({name: value})
        elif name not in _BASES:
            arguments[name] = _converted(value, known[name].annotation, f"{table}.{name}")
            _check_numbers(arguments[name], *_RANGES.get(name, (-math.inf, math.inf)), f"{table}.{name}")
    return arguments


def with_class_names(arguments: Mapping[str, Any]) -> dict[str, Any]:
    classes = {name: _class(name, value) for name, value in arguments.items() if name in _BASES and value is not None}
    return {**arguments} | {name: c.__name__ if c in _BARE.values() else class_path(c) for name, c in classes.items()}


def with_objects(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments as SB3 takes them."""
    built = {name: _class(name, value) for name, value in arguments.items() if name in _BASES and value is not None}
    if (noise := arguments.get("action_noise")) is not None:
        if not (isinstance(noise, dict) and isinstance(noise.get("class"), str)):
            raise OrsaError("Give action_noise as a table of its class, as module:Class, and that class's arguments.")
        numbers = {name: np.asarray(value) for name, value in noise.items() if name != "class"}
        try:
            built["action_noise"] = find_class(noise["class"], ActionNoise)(**numbers)
        except TypeError as error:
            raise OrsaError(f"The setting action_noise cannot be {noise!r}: {error}.") from error
    return {**arguments} | built


def _class(name: str, value: Any) -> Any:
    found = _BARE.get(value) or find_class(value, _BASES[name]) if isinstance(value, str) else value
    if not (isinstance(found, type) and issubclass(found, _BASES[name])):
        raise OrsaError(f"The setting {name} cannot be {value!r}: name a subclass of {_BASES[name].__name__}.")
    return found


def _converted(value: Any, annotation: Any, name: str) -> Any:
    if annotation is inspect.Parameter.empty or isinstance(annotation, str) or annotation is Any:
        return value
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    for option in options:
        if get_origin(option) is type and isinstance(value, type):
            return value
        with suppress(msgspec.ValidationError, TypeError):
            return msgspec.convert(value.item() if isinstance(value, np.generic) else value, option)
    plain = [
        option for option in options if (get_origin(option) or option) in (bool, int, float, str, list, tuple, dict)
    ]
    expected = " or ".join(str(option) if get_origin(option) else option.__name__ for option in plain)
    raise OrsaError(f"The setting {name} cannot be {value!r}: expected {expected or annotation}.")


def _check_numbers(value: Any, lowest: float, highest: float, name: str) -> None:
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            _check_numbers(part, lowest, highest, name)
    elif isinstance(value, int | float) and not lowest <= value <= highest:
        span = f"from {lowest} to {highest}" if highest < math.inf else f"of at least {lowest}"
        raise OrsaError(
            f"The setting {name} cannot be {value!r}: expected a number{f' {span}' * (lowest > -math.inf)}."
        )
