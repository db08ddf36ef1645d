"""PPO (Schulman and others, 2017) on slots in one file of plain torch, in the manner of CleanRL."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
import tyro
from gymnasium.vector import AutoresetMode
from torch import Tensor, nn
from torch.distributions import Categorical

import orsa_gym
from orsa_gym.sb3 import SlotExtractor

ROLLOUT, EPOCHS, BATCHES = 16, 4, 4
GAMMA, LAMBDA, CLIP, ENTROPY, RATE = 0.99, 0.8, 0.2, 0.01, 2.5e-3


class ActorCritic(nn.Module):
    def __init__(self, envs: Any) -> None:
        super().__init__()
        self.features = SlotExtractor(envs.single_observation_space, pushing=False)
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(self.features.features_dim, 64), nn.ReLU(), nn.Linear(64, outputs))
            for outputs in (int(envs.single_action_space.n), 1)
        )

    def forward(self, observations: dict[str, Any]) -> tuple[Categorical, Tensor]:
        features = self.features({key: torch.as_tensor(part).float() for key, part in observations.items()})
        return Categorical(logits=self.actor(features)), self.critic(features)[:, 0]


@torch.no_grad()
def roll_out(
    envs: Any, agent: ActorCritic, seen: Any, outcomes: list[bool]
) -> tuple[Any, dict[str, Tensor], list[Tensor]]:
    """The last observation, and the rollout's observations, actions, log probabilities, advantages and returns."""
    observations, steps = [], []
    for _ in range(ROLLOUT):
        policy, value = agent(seen)
        observations.append(seen)
        seen, reward, terminated, truncated, infos = envs.step((action := policy.sample()).numpy())
        for row in np.flatnonzero(terminated | truncated):
            outcomes.append(infos["final_info"]["is_success"][row])
            if not terminated[row]:  # the episode would have gone on
                reward[row] += (
                    GAMMA * agent({key: part[None] for key, part in infos["final_obs"][row].items()})[1].item()
                )
        steps.append(
            (action, policy.log_prob(action), value, torch.tensor(reward), torch.tensor(terminated | truncated))
        )
    actions, log_probabilities, values, rewards, ended = map(torch.stack, zip(*steps, strict=True))
    errors = rewards.float() + GAMMA * ~ended * torch.cat([values[1:], agent(seen)[1][None]]) - values
    advantages = errors.clone()
    for step in reversed(range(ROLLOUT - 1)):
        advantages[step] += GAMMA * LAMBDA * ~ended[step] * advantages[step + 1]
    batch = {key: torch.tensor(np.concatenate([each[key] for each in observations])) for key in seen}
    return seen, batch, [part.flatten() for part in (actions, log_probabilities, advantages, advantages + values)]


def main(env_id: str = "OrsaRoom-Partial-v0", model: str | None = None, steps: int = 80_000, n_envs: int = 64) -> None:
    torch.manual_seed(0)
    envs = orsa_gym.VectorSlotObservation(gym.make_vec(env_id, n_envs, autoreset_mode=AutoresetMode.SAME_STEP), model)
    agent, (seen, _), updates = ActorCritic(envs), envs.reset(seed=0), max(steps // (n_envs * ROLLOUT), 1)
    optimizer, outcomes = torch.optim.Adam(agent.parameters(), RATE, eps=1e-5), list[bool]()
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2 * (1 - update / updates))
        seen, batch, (actions, before, advantages, returns) = roll_out(envs, agent, seen, outcomes)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for rows in (rows for _ in range(EPOCHS) for rows in torch.randperm(len(actions)).chunk(BATCHES)):
            policy, values = agent({key: part[rows] for key, part in batch.items()})
            ratios = (policy.log_prob(actions[rows]) - before[rows]).exp()
            gain = torch.minimum(ratios * advantages[rows], ratios.clamp(1 - CLIP, 1 + CLIP) * advantages[rows])
            optimizer.zero_grad()
            (0.5 * (values - returns[rows]).square() - gain - ENTROPY * policy.entropy()).mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()
    print(f"Success: {np.mean(outcomes[-500:]):.2f} over the latest {len(outcomes[-500:])} episodes.")


if __name__ == "__main__":
    tyro.cli(main)
