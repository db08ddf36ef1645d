"""Miniworld's room of objects, with a camera pose. docs/your-own.md goes on from here."""

from typing import Any

import gymnasium as gym
from numpy.typing import ArrayLike

import orsa_gym


def read_pose(world: Any) -> ArrayLike:
    eye = world.agent.cam_pos
    return orsa_gym.look_at(eye, eye + world.agent.cam_dir, up="y")


def make(**arguments: Any) -> gym.Env[Any, Any]:
    env = gym.make("miniworld:MiniWorld-RoomObjects-v0", **arguments)
    # Left, right and forward. The other actions carry objects about.
    env = gym.wrappers.TransformAction(env, int, gym.spaces.Discrete(3))
    return orsa_gym.PoseObservation(env, read_pose, orsa_gym.Camera(60, up="y"))


gym.register("PosedMiniworld-v0", make, max_episode_steps=120)
