"""Other people's simulators, with the image, pose and camera that a model reads, and on request depth and truth."""

from orsa_gym.adapters.robotics import patch_gymnasium_robotics

__all__ = ["patch_gymnasium_robotics"]
