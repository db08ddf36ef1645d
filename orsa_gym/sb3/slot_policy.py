"""The actor-critic policy for slots, and PPO settings that suit it."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from torch import nn

from orsa_gym.sb3.slot_extractor import SlotExtractor


def level_then_falling(rate: float) -> Callable[[float], float]:
    """A learning rate that is level for half of a `learn` call."""
    return lambda remaining: rate * min(1, 2 * max(remaining, 0) + 0.05)


# For about 32 environments. SB3's default of 2,048 steps a rollout would give 200,000 steps only four updates.
PPO_KWARGS: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 4,
    "gamma": 0.99,
    "gae_lambda": 0.8,
    "ent_coef": 0.01,
    "learning_rate": level_then_falling(2.5e-3),
}


class SlotPolicy(MultiInputActorCriticPolicy):
    """For PPO and A2C: SB3's policy over a `SlotExtractor`, which keeps its own starting weights."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        defaults: dict[str, Any] = {
            "features_extractor_class": SlotExtractor,
            "activation_fn": nn.ReLU,
            "ortho_init": False,
        }
        super().__init__(*args, **defaults | kwargs)
        if not self.ortho_init:
            # As in SB3's own initialisation, the first policy is close to uniform.
            self.init_weights(self.action_net, gain=0.01)
