"""PPO on slots in Miniworld, with Stable-Baselines3. With no display, set PYGLET_HEADLESS=1."""

from typing import Any

import gymnasium as gym
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import orsa_gym
from orsa_gym.sb3 import PPO_KWARGS, SlotPolicy, make_slot_env


def make() -> gym.Env[Any, Any]:
    return orsa_gym.MiniworldCameraObservation(gym.make("miniworld:MiniWorld-OneRoom-v0"))


def main(steps: int = 30_000, n_envs: int = 16, episodes: int = 32) -> None:
    envs = make_slot_env(make, n_envs, seed=0, model="orsa-t-any-v1")
    agent = PPO(SlotPolicy, envs, seed=0, **PPO_KWARGS | {"batch_size": 8 * n_envs}).learn(steps)
    print(f"Mean return: {evaluate_policy(agent, envs, episodes, deterministic=False)[0]:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
