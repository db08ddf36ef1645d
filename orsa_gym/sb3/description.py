"""A policy's class, arguments and spaces as JSON and tensors, so that loading it unpickles nothing."""

import json
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import CombinedExtractor
from torch import Tensor, nn

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_POLICY_LAYERS, MAX_POLICY_WIDTH
from orsa_gym.sb3.extractor import SlotExtractor
from orsa_gym.sb3.pixels import PixelExtractor
from orsa_gym.sb3.policy import SlotPolicy
from orsa_gym.sb3.recipes import find_class


def _path(known: type) -> str:
    return f"{known.__module__}:{known.__qualname__}"


_POLICIES = {
    "slot": _path(SlotPolicy),
    "actor-critic": _path(PPO.policy_aliases["MultiInputPolicy"]),
    "dqn": _path(DQN.policy_aliases["MultiInputPolicy"]),
    "sac": _path(SAC.policy_aliases["MultiInputPolicy"]),
    "td3": _path(TD3.policy_aliases["MultiInputPolicy"]),
    "lstm": "sb3_contrib.common.recurrent.policies:RecurrentMultiInputActorCriticPolicy",
}
_EXTRACTORS = (SlotExtractor, PixelExtractor, CombinedExtractor)
_ACTIVATIONS = (nn.ELU, nn.GELU, nn.LeakyReLU, nn.ReLU, nn.SiLU, nn.Tanh)
_ARGUMENT_CLASSES = {known.__name__: _path(known) for known in (*_EXTRACTORS, *_ACTIVATIONS)}
_CLASS_ARGUMENTS = ("features_extractor_class", "activation_fn")
_COUNTS = ("n_critics", "n_lstm_layers")


def describe_policy(algorithm: BaseAlgorithm) -> tuple[dict[str, Any], dict[str, Tensor]]:
    policy, arguments = algorithm.policy, dict(algorithm.policy_kwargs)
    for training_only in ("optimizer_class", "optimizer_kwargs"):
        arguments.pop(training_only, None)
    if getattr(policy, "use_sde", False):
        arguments["use_sde"] = True
    classes = {key: _name_of(arguments[key], _ARGUMENT_CLASSES) for key in _CLASS_ARGUMENTS if key in arguments}
    tensors = {f"policy/{name}": tensor for name, tensor in policy.state_dict().items()}
    assert isinstance(policy.observation_space, spaces.Dict)
    description = {
        "class": _name_of(type(policy), _POLICIES),
        "arguments": as_json(arguments | classes, "policy_kwargs"),
        "observations": {
            key: _describe_space(space, f"observations/{key}", tensors)
            for key, space in policy.observation_space.items()
        },
        "actions": _describe_space(policy.action_space, "actions", tensors),
    }
    _check_sizes(description)
    return description, tensors


def build_policy(description: dict[str, Any], tensors: dict[str, Tensor]) -> BasePolicy:
    _check_sizes(description)
    observations = {
        key: _build_space(entry, f"observations/{key}", tensors) for key, entry in description["observations"].items()
    }
    arguments = description["arguments"]
    classes = {key: find_class(_ARGUMENT_CLASSES[arguments[key]]) for key in _CLASS_ARGUMENTS if key in arguments}
    actions = _build_space(description["actions"], "actions", tensors)
    with torch.random.fork_rng(devices=[]):
        policy: BasePolicy = find_class(_POLICIES[description["class"]])(
            spaces.Dict(observations), actions, lambda _: 0, **arguments | classes
        )
    policy.load_state_dict({key.removeprefix("policy/"): tensors[key] for key in tensors if key.startswith("policy/")})
    return policy


def _check_sizes(value: Any, name: str = "policy") -> None:
    """Any whole number may be a layer's width, and any list a number of layers."""
    if isinstance(value, dict):
        for key, part in value.items():
            _check_sizes(part, key)
    elif isinstance(value, list):
        check_integer(f"The length of {name}", len(value), 0, MAX_POLICY_LAYERS)
        for part in value:
            _check_sizes(part, name)
    elif isinstance(value, int) and value > (limit := MAX_POLICY_LAYERS if name in _COUNTS else MAX_POLICY_WIDTH):
        raise OrsaError(f"{name} is {value}, and the limit is {limit}.")


def as_json(value: Any, name: str) -> Any:
    try:
        return json.loads(json.dumps(value))
    except TypeError as error:
        raise OrsaError(
            f"Cannot store {name} without pickling ({error}): use SB3's own save for this agent."
        ) from error


def _name_of(given: type, known: dict[str, str]) -> str:
    for name, candidate in known.items():
        if candidate == _path(given):
            return name
    raise OrsaError(f"Cannot store the class {given.__name__} without pickling: use SB3's own save for this agent.")


def _describe_space(space: spaces.Space[Any], name: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"type": "discrete", "n": int(space.n)}
    if not isinstance(space, spaces.Box):
        raise OrsaError(f"Cannot store a {type(space).__name__} space ({name}): use SB3's own save for this agent.")
    tensors[f"{name}/low"], tensors[f"{name}/high"] = torch.tensor(space.low), torch.tensor(space.high)
    return {"type": "box"}


def _build_space(entry: dict[str, Any], name: str, tensors: dict[str, Tensor]) -> spaces.Space[Any]:
    if entry["type"] == "discrete":
        return spaces.Discrete(entry["n"])
    low, high = tensors[f"{name}/low"].numpy(), tensors[f"{name}/high"].numpy()
    return spaces.Box(low, high, dtype=low.dtype.type)
