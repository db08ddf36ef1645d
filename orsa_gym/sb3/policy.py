"""The actor-critic policy for slots, and PPO settings that suit it."""

from typing import Any

from stable_baselines3.common.policies import MultiInputActorCriticPolicy

from orsa_gym.sb3.extractor import SlotExtractor

# For about 32 environments. SB3's default of 2,048 steps a rollout would give 200,000 steps only four updates.
PPO_KWARGS: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 4,
    "gamma": 0.95,
    "gae_lambda": 0.9,
    "ent_coef": 0.01,
    "learning_rate": 1e-3,
}


class SlotPolicy(MultiInputActorCriticPolicy):
    """For PPO and A2C: SB3's policy over a `SlotExtractor`, which keeps its own starting weights."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": SlotExtractor, "ortho_init": False, **kwargs})
        if not self.ortho_init:
            # As in SB3's own initialisation, the first policy is close to uniform.
            self.init_weights(self.action_net, gain=0.01)
