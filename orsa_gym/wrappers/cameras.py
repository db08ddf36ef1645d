"""Giving someone else's environment the `image`, `pose` and `camera` that the rest of orsa-gym reads."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera, as_poses

POSES = spaces.Box(-np.inf, np.inf, (7,), np.float32)


class ExtendedObservation(gym.ObservationWrapper[Any, Any, Any]):
    """An observation that is no dictionary goes under `key`, or is dropped if that is None."""

    def __init__(self, env: gym.Env[Any, Any], key: str | None, camera: Camera, **added: spaces.Space[Any]) -> None:
        super().__init__(env)
        own = env.observation_space
        self.camera, self._key, self._is_dictionary = camera, key, isinstance(own, spaces.Dict)
        kept = own.spaces if isinstance(own, spaces.Dict) else {key: own} if key else {}
        if taken := sorted(kept.keys() & added.keys()):
            raise OrsaError(f"Observations already have {taken[0]!r}: wrap an environment only once.")
        self.observation_space = spaces.Dict({**kept, **added})

    def _joined(self, observation: Any, **added: Any) -> dict[str, Any]:
        kept = observation if self._is_dictionary else {self._key: observation} if self._key else {}
        return {**kept, **added}


class PoseObservation(ExtendedObservation, RecordConstructorArgs):
    """Adds `pose` to an environment that gives images. An observation that is a bare image becomes `image`.

    Args:
        read_pose: Takes the unwrapped environment, and gives its camera's pose: 7 numbers, or a 3x4 or 4x4 matrix.
        camera: Describes those poses.
    """

    def __init__(self, env: gym.Env[Any, Any], read_pose: Callable[[Any], ArrayLike], camera: Camera) -> None:
        if not isinstance(camera, Camera):
            raise OrsaError(f"camera must be an orsa_gym.Camera, not {camera!r}.")
        RecordConstructorArgs.__init__(self, read_pose=read_pose, camera=camera)
        super().__init__(env, "image", camera, pose=POSES)
        self._read_pose = read_pose

    def observation(self, observation: Any) -> dict[str, Any]:
        return self._joined(observation, pose=as_poses(self._read_pose(self.unwrapped), ()).copy())


def __getattr__(name: str) -> Any:
    """Stored environment specs name this module for the MuJoCo adapter."""
    if name != "MujocoCameraObservation":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("orsa_gym.adapters.mujoco_camera").MujocoCameraObservation
