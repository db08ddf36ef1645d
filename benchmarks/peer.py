"""Miniworld's steps a second. It runs under Xvfb."""

import gymnasium as gym
import numpy as np

from benchmarks.worker import serve, stepping

if __name__ == "__main__":
    env = gym.make("miniworld:MiniWorld-OneRoom-v0", obs_width=64, obs_height=64)
    serve(stepping(env, np.random.default_rng(0).integers(3, size=200).tolist()))
