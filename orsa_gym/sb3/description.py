"""A policy's class, arguments and spaces as JSON and tensors, so that loading it unpickles nothing."""

import copy
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_POLICY_LAYERS, MAX_POLICY_WIDTH
from orsa_gym.camera import as_camera, camera_entries
from orsa_gym.sb3.arguments import with_class_names, with_objects
from orsa_gym.sb3.layout import with_released_options
from orsa_gym.sb3.slot_policy import SlotPolicy
from orsa_gym.sb3.values import class_path, find_class, from_json, to_json
from orsa_gym.spec import SlotSpace, spec_entries, spec_from_entries

_POLICIES = {
    "slot": class_path(SlotPolicy),
    "actor-critic": class_path(PPO.policy_aliases["MultiInputPolicy"]),
    "dqn": class_path(DQN.policy_aliases["MultiInputPolicy"]),
    "sac": class_path(SAC.policy_aliases["MultiInputPolicy"]),
    "td3": class_path(TD3.policy_aliases["MultiInputPolicy"]),
    "lstm": "sb3_contrib.common.recurrent.policies:RecurrentMultiInputActorCriticPolicy",
}
_TRAINING_ONLY = ("optimizer_class", "optimizer_kwargs")
_COUNTS = ("n_critics", "n_lstm_layers")


def describe_policy(algorithm: BaseAlgorithm) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Refuses a policy that its description would not bring back."""
    policy, path = algorithm.policy, class_path(type(algorithm.policy))
    arguments = {name: value for name, value in algorithm.policy_kwargs.items() if name not in _TRAINING_ONLY}
    if getattr(policy, "use_sde", False):
        arguments["use_sde"] = True
    tensors = {f"policy/{name}": tensor for name, tensor in policy.state_dict().items()}
    description = {
        "class": next((name for name, known in _POLICIES.items() if known == path), path),
        "arguments": to_json(with_class_names(arguments), "policy_kwargs"),
        "actions": _describe_space(policy.action_space, "actions", tensors),
    }
    if isinstance(seen := policy.observation_space, spaces.Dict):
        description["observations"] = {key: _describe_space(seen[key], f"observations/{key}", tensors) for key in seen}
    else:
        description["observation"] = _describe_space(seen, "observation", tensors)
    _check_rebuilt(policy, description, tensors)
    return description, tensors


def build_policy(description: dict[str, Any], tensors: dict[str, Tensor], version: int = 2) -> BasePolicy:
    check_sizes(description["arguments"])
    if "observation" in description:
        seen = _build_space(description["observation"], "observation", tensors)
    else:  # as a list, since a Dict sorts a mapping, and SB3's own extractor joins the keys in their order
        entries = description["observations"].items()
        seen = spaces.Dict([(key, _build_space(entry, f"observations/{key}", tensors)) for key, entry in entries])
    arguments, name = from_json(description["arguments"]), description["class"]
    extractor = arguments.get("features_extractor_class", "SlotExtractor" if name == "slot" else None)
    if version == 1 and extractor == "SlotExtractor":
        stated = arguments.get("features_extractor_kwargs") or {}
        arguments["features_extractor_kwargs"] = with_released_options(seen, stated)
    actions = _build_space(description["actions"], "actions", tensors)
    kind = find_class(_POLICIES.get(name, name), BasePolicy)
    # Any warning was given when the policy was first made.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        policy: BasePolicy = kind(seen, actions, lambda _: 0, **with_objects(arguments))
    policy.load_state_dict({key.removeprefix("policy/"): tensors[key] for key in tensors if key.startswith("policy/")})
    policy.set_training_mode(False)
    return policy


def check_sizes(value: Any, name: str = "policy_kwargs") -> None:
    """Any whole number may be a layer's width, and any list a number of layers."""
    if isinstance(value, dict):
        for key, part in value.items():
            if key != "$array":
                check_sizes(part, name if key.startswith("$") else key)
    elif isinstance(value, list):
        check_integer(f"The length of {name}", len(value), 0, MAX_POLICY_LAYERS)
        for part in value:
            check_sizes(part, name)
    elif isinstance(value, int) and value > (limit := MAX_POLICY_LAYERS if name in _COUNTS else MAX_POLICY_WIDTH):
        raise OrsaError(f"{name} is {value}, and the limit is {limit}.")


def _check_rebuilt(policy: BasePolicy, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    cure = "Keep all that it needs in policy_kwargs, parameters and buffers, or use SB3's own save."
    try:
        rebuilt = build_policy(description, tensors).to(policy.device)
    except (TypeError, RuntimeError) as error:
        raise OrsaError(f"This policy could not be loaded again ({' '.join(str(error).split())}). {cure}") from error
    space = copy.deepcopy(policy.observation_space)
    space.seed(0)
    observation = space.sample()
    before, after = (_outputs(each, observation) for each in (policy, rebuilt))
    if before.shape != after.shape or not np.allclose(before, after, rtol=1e-4, atol=1e-5, equal_nan=True):
        raise OrsaError(f"This policy would act differently when loaded again. {cure}")


@torch.no_grad()
def _outputs(policy: BasePolicy, observation: Any) -> np.ndarray:
    """The action, and the features behind it: two policies often agree on a discrete action by chance."""
    features: list[Tensor] = []
    extractors = [module for module in policy.modules() if isinstance(module, BaseFeaturesExtractor)]
    hooks = [each.register_forward_hook(lambda _, __, output: features.append(output)) for each in extractors]
    training = policy.training
    try:
        with torch.random.fork_rng(devices=[]), suppress(ValueError):  # a distribution refuses NaN
            features.append(torch.as_tensor(policy.predict(observation, deterministic=True)[0]))
    finally:
        policy.set_training_mode(training)
        for hook in hooks:
            hook.remove()
    return np.array([number for each in features for number in each.flatten().tolist()])


def _describe_space(space: spaces.Space[Any], name: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"type": "discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "multi-discrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "multi-binary", "n": np.asarray(space.n).tolist()}
    if not isinstance(space, spaces.Box):
        raise OrsaError(f"Cannot store a {type(space).__name__} space ({name}): use SB3's own save for this agent.")
    tensors[f"{name}/low"], tensors[f"{name}/high"] = torch.tensor(space.low), torch.tensor(space.high)
    if not isinstance(space, SlotSpace):
        return {"type": "box"}
    return {"type": "box", "spec": spec_entries(space.spec), "camera": camera_entries(space.camera)}


def _build_space(entry: dict[str, Any], name: str, tensors: dict[str, Tensor]) -> spaces.Space[Any]:
    if entry["type"] != "box":
        check_integer(f"The size of {name}", int(np.max(entry["n"])), 1, MAX_POLICY_WIDTH)
    if entry["type"] == "discrete":
        return spaces.Discrete(entry["n"], start=entry.get("start", 0))
    if entry["type"] == "multi-discrete":
        return spaces.MultiDiscrete(entry["n"], start=entry["start"])
    if entry["type"] == "multi-binary":
        return spaces.MultiBinary(entry["n"])
    low, high = tensors[f"{name}/low"].numpy(), tensors[f"{name}/high"].numpy()
    if "spec" not in entry:
        return spaces.Box(low, high, dtype=low.dtype.type)
    if entry["spec"]["size"] != low.shape[-1]:
        raise ValueError(f"the spec of {name} has another size than its bounds")
    return SlotSpace(spec_from_entries(entry["spec"]), len(low), as_camera(entry.get("camera")))
