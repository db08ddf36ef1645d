"""How `train` sets up each algorithm for each kind of observation."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from stable_baselines3 import A2C
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from orsa_gym._errors import OrsaError
from orsa_gym.sb3.arguments import checked_arguments, parameters, with_objects
from orsa_gym.sb3.description import check_sizes
from orsa_gym.sb3.pixels import PixelExtractor
from orsa_gym.sb3.slot_extractor import SlotExtractor
from orsa_gym.sb3.slot_policy import PPO_KWARGS, SlotPolicy, level_then_falling
from orsa_gym.sb3.values import find_class, to_json

_LOGGING = ("tensorboard_log", "verbose")
_SET_BY_TRAIN = ("env", "learning_rate", "policy_kwargs", "seed", "device", *_LOGGING)
_SET_BY_ALGORITHM = ("observation_space", "action_space", "lr_schedule", "use_sde")
_BATCHES = 4  # in a rollout of PPO
_ON_SLOTS: dict[str, Any] = {"features_extractor_class": SlotExtractor, "activation_fn": nn.ReLU}
_ON_PIXELS: dict[str, Any] = {
    "features_extractor_class": PixelExtractor,
    "activation_fn": nn.ReLU,
    "net_arch": [128, 128],
}
_REPLAYED = {"buffer_size": 100_000, "learning_starts": 1024, "batch_size": 256, "gamma": 0.95}


class Random(A2C):
    """Acts at random, and learns nothing."""

    def _setup_model(self) -> None:
        super()._setup_model()
        for weights in self.policy.action_net.parameters():
            nn.init.zeros_(weights)

    def train(self) -> None:
        pass


@dataclass(frozen=True)
class Recipe:
    algorithm: str  # "module:Class", so that an extra is imported only when it is chosen
    envs: int
    slot_rate: float
    pixel_rate: float
    settings: dict[str, Any] = field(default_factory=dict)
    slot_policy: Any = SlotPolicy
    log_interval: int = 1  # in rollouts or, off-policy, in episodes
    policy: str = "MultiInputPolicy"
    policy_settings: dict[str, Any] = field(default_factory=dict)

    def learning_rate(self, pixels: bool) -> float:
        return self.pixel_rate if pixels else self.slot_rate

    def algorithm_arguments(self, given: Mapping[str, Any], n_envs: int) -> dict[str, Any]:
        """All that the algorithm gets, checked: the user's, then the recipe's, then SB3's own defaults."""
        if misplaced := sorted(given.keys() & _SET_BY_TRAIN):
            cure = "train keeps its own log" if misplaced[0] in _LOGGING else "give it to train itself"
            raise OrsaError(f"The setting {misplaced[0]} does not belong in algorithm_kwargs: {cure}.")
        defaults: dict[str, Any] = {
            name: one.default
            for name, one in parameters(self._class).items()
            if isinstance(one.default, int | float | str) and not name.startswith("_")
        }
        defaults = {name: value for name, value in (defaults | self.settings).items() if name not in _SET_BY_TRAIN}
        if {"n_steps", "batch_size"} <= self.settings.keys() and n_envs != self.envs:
            # Fewer environments take more steps each, so that an update learns from as much.
            n_steps = max(
                defaults["n_steps"], _BATCHES * math.ceil(defaults["n_steps"] * self.envs / n_envs / _BATCHES)
            )
            defaults |= {"n_steps": n_steps, "batch_size": n_steps * n_envs // _BATCHES}
        return checked_arguments(self._class, defaults | dict(given), "algorithm_kwargs", _SET_BY_TRAIN)

    def policy_arguments(self, given: Mapping[str, Any], algorithm: Mapping[str, Any], pixels: bool) -> dict[str, Any]:
        """The same for the policy and its extractor. `algorithm` is from `algorithm_arguments`."""
        defaults = (_ON_PIXELS if pixels else _ON_SLOTS) | self.policy_settings
        if issubclass(self._class, OnPolicyAlgorithm):  # both extractors learn faster from their own starting weights
            defaults["ortho_init"] = False
        policy = self._policy_class(algorithm, pixels)
        arguments = checked_arguments(policy, defaults | dict(given), "policy_kwargs", _SET_BY_ALGORITHM)
        if own := arguments.get("features_extractor_kwargs"):
            extractor, table = with_objects(arguments)["features_extractor_class"], "features_extractor_kwargs"
            arguments[table] = checked_arguments(extractor, own, f"policy_kwargs.{table}", ("observation_space",))
        check_sizes(to_json(arguments, "policy_kwargs"))
        return arguments

    def build(self, envs: VecEnv, pixels: bool, rate: float, arguments: Mapping[str, Any]) -> BaseAlgorithm:
        arguments = with_objects(arguments) | {
            "policy": self._policy_class(arguments, pixels),
            "policy_kwargs": with_objects(copy.deepcopy(arguments["policy_kwargs"])),  # SB3 adds to it
            "learning_rate": level_then_falling(rate),
        }
        try:
            learner: BaseAlgorithm = self._class(env=envs, **arguments)
        except OrsaError:
            raise
        except (AssertionError, LookupError, MemoryError, RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise OrsaError(f"{self._class.__name__} cannot be built with these settings: {cause}.") from error
        return learner

    @property
    def _class(self) -> Any:
        return find_class(self.algorithm, BaseAlgorithm)

    def _policy_class(self, algorithm: Mapping[str, Any], pixels: bool) -> Any:
        usual = self.slot_policy if self.slot_policy and not pixels else self._class.policy_aliases[self.policy]
        return with_objects(algorithm).get("policy") or usual


RECIPES = {
    # Twice the envs that PPO_KWARGS is for, with half the steps: the encoder is faster on larger batches.
    "ppo": Recipe("stable_baselines3:PPO", 64, 2.5e-3, 1e-3, PPO_KWARGS | {"n_steps": 16}),
    "a2c": Recipe(
        "stable_baselines3:A2C",
        32,
        3e-3,
        5e-4,
        {"n_steps": 4, "gae_lambda": 0.8, "ent_coef": 0.01, "normalize_advantage": True, "use_rms_prop": False},
        log_interval=8,
    ),
    "dqn": Recipe(
        "stable_baselines3:DQN",
        32,
        1e-3,
        3e-4,
        _REPLAYED | {"train_freq": 1, "target_update_interval": 2048, "exploration_fraction": 0.2},
        slot_policy=None,
        log_interval=100,
    ),
    "sac": Recipe(
        "stable_baselines3:SAC",
        32,
        1e-3,
        3e-4,
        _REPLAYED | {"tau": 0.02, "ent_coef": "auto_0.02"},
        slot_policy=None,
        log_interval=100,
    ),
    "ppo-lstm": Recipe(
        "sb3_contrib:RecurrentPPO",
        32,
        1e-3,
        1e-3,
        PPO_KWARGS,
        slot_policy=None,
        policy="MultiInputLstmPolicy",
        policy_settings={"lstm_hidden_size": 128},
    ),
    "random": Recipe("orsa_gym.sb3.recipes:Random", 64, 1e-3, 1e-3, {"n_steps": 16}),
}
# Where they differ in other simulators, whose rewards are sparser than the rooms'.
SIMULATOR_RECIPES = {
    "ppo": replace(
        RECIPES["ppo"], slot_rate=1e-3, pixel_rate=3e-4, settings=RECIPES["ppo"].settings | {"gae_lambda": 0.95}
    )
}
