"""How `train` sets up each algorithm for each kind of observation."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import torch
from stable_baselines3 import A2C
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from orsa_gym._errors import OrsaError
from orsa_gym.sb3.extractor import SlotExtractor
from orsa_gym.sb3.pixels import PixelExtractor
from orsa_gym.sb3.policy import PPO_KWARGS, SlotPolicy, level_then_falling

OBSERVATIONS = ("slots", "slots-no-memory", "state", "pixels")

_ON_SLOTS = {"features_extractor_class": SlotExtractor, "activation_fn": nn.ReLU}
_ON_PIXELS = {"features_extractor_class": PixelExtractor, "activation_fn": nn.ReLU, "net_arch": [128, 128]}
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

    def build(self, envs: VecEnv, pixels: bool, rate: float, seed: int, device: torch.device) -> BaseAlgorithm:
        settings = self.settings | {"learning_rate": level_then_falling(rate), "seed": seed, "device": device}
        algorithm = find_class(self.algorithm)
        if self.slot_policy and not pixels:
            return algorithm(self.slot_policy, envs, **settings)
        arguments: dict[str, Any] = (_ON_PIXELS if pixels else _ON_SLOTS) | self.policy_settings
        if issubclass(algorithm, OnPolicyAlgorithm):  # both extractors learn faster from their own starting weights
            arguments["ortho_init"] = False
        return algorithm(self.policy, envs, policy_kwargs=arguments, **settings)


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


def find_class(path: str) -> Any:
    try:
        return resolve_name(path)
    except ModuleNotFoundError as error:
        raise OrsaError(f"{path} is not installed ({error}): run pip install sb3-contrib.") from error
