from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from orsa_gym._envs import is_room
from orsa_gym.models.presets import PRESETS

ROOT = Path(__file__).parent.parent
PARTIAL, FULL = "OrsaRoom-Partial-v0", "OrsaRoom-Full-v0"
SHAPE, ODD_ONE_OUT, RECALL, PUSH = (f"OrsaRoom-{name}-v0" for name in ("Shape", "OddOneOut", "Recall", "Push"))
MATCH, TOUR, SORT = (f"OrsaRoom-{name}-v0" for name in ("Match", "Tour", "Sort"))
ROOMS = [spec.id for spec in gym.registry.values() if is_room(spec)]
# test_any.py holds orsa-t-any to the same, with its shipped weights.
WITH_A_WIDTH = [name for name, preset in PRESETS.items() if hasattr(preset.network.config_class, "width")]


def rotation(poses):
    return Rotation.from_quat(poses[..., 3:], scalar_first=True)


def stacked(dataset, name, count):
    return np.stack([episode[name] for episode in dataset[:count]])


def observe_all(model, images, poses, memory=None, **options):
    with torch.no_grad():
        for view in range(images.shape[1]):
            memory = model.observe(images[:, view], poses[:, view], memory, **options)
    return memory


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Foreign(gym.Env):
    """Someone else's environment: other keys, no camera attribute, and one buffer for all its images."""

    def __init__(self, length=12, size=(64, 64)):
        self.observation_space = gym.spaces.Dict(
            rgb=gym.spaces.Box(0, 255, (*size, 3), np.uint8),
            camera_pose=gym.spaces.Box(-np.inf, np.inf, (7,), np.float64),
            battery=gym.spaces.Box(0, 1, (1,), np.float32),
        )
        self.action_space = gym.spaces.Discrete(2)
        self.length, self.image, self.fault = length, np.zeros((*size, 3), np.uint8), {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        return self.look(), float(action), self.time >= self.length, False, {}

    def look(self):
        self.image[:] = 10 * self.time
        pose = np.array([self.time / 5, 0, 1, 0.5, 0.5, -0.5, -0.5])
        return {"rgb": self.image, "camera_pose": pose, "battery": np.ones(1, np.float32), **self.fault}


FOREIGN_KEYS = {"image_key": "rgb", "pose_key": "camera_pose"}
