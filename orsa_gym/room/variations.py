"""Rooms unlike the tasks' own, for training a model and for finding where it fails."""

import math
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from orsa_gym.room.env import RoomEnv
from orsa_gym.room.rearranging import displace, push, remove
from orsa_gym.room.rooms import Arrays
from orsa_gym.room.scene import COLORS, PALETTE, Scene

Look = tuple[Arrays, dict[str, Any]]

MOST_VARIED_OBJECTS = 6
OTHER_COLOR = len(COLORS)  # in `object_colors`, for a colour outside the palette

_CHANGE_A_STEP, _CHANGE_A_VIEW = 0.05, 0.2
_JUMP, _NUDGE = (0.6, 2.0), (0.05, 0.5)  # metres
_BLACKOUT_A_STEP, _LONGEST_BLACKOUT = 0.04, 8
_STRONGEST_TINT = 0.25
_DEGREES_A_METRE = 25.0  # of noise: an error of turn then shifts things at 2.3 m as far as one of place


@dataclass(frozen=True)
class Variations:
    """Each kind's share of the episodes. They are drawn independently."""

    repeated_colors: float = 0.15
    other_colors: float = 0.2
    grey_object: float = 0.1
    tinted_light: float = 0.2
    moving_objects: float = 0.3
    pushing: float = 0.8  # where the agent walks into an object, which would otherwise end the episode
    black_frames: float = 0.1
    noisy_poses: float = 0.15
    pose_noise: float = 0.01  # metres, the standard deviation on each axis


NO_VARIATIONS = Variations(0, 0, 0, 0, 0, 0, 0, 0)


class Varied(gym.Wrapper[Arrays, Any, Arrays, Any]):
    """`info["arrangement"]` counts the times that the episode's objects have changed."""

    def __init__(self, env: gym.Env[Any, Any], variations: Variations) -> None:
        super().__init__(env)
        assert isinstance(env.unwrapped, RoomEnv)
        self._room, self._variations = env.unwrapped, variations

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Look:
        self.env.reset(seed=seed, options=options)
        shares = self._variations
        self._moving, self._pushing, self._blinking, self._noisy = map(
            self._happens, (shares.moving_objects, shares.pushing, shares.black_frames, shares.noisy_poses)
        )
        self._arrangement = self._black_left = 0
        self._room.rearrange(self._restyled(self._room.scene))
        return self._disturbed(*self._room.look())

    def step(self, action: Any) -> tuple[Arrays, SupportsFloat, bool, bool, dict[str, Any]]:
        self._maybe_change(_CHANGE_A_STEP)
        if self._pushing and not self._room.task.movable:
            self._change(push(self._room.scene, self._room.stance[:2], self._room.destination(action), self.np_random))
        if self._blinking and self._happens(_BLACKOUT_A_STEP):
            self._black_left = 1 + int(self.np_random.integers(_LONGEST_BLACKOUT))
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._disturbed(observation, info)
        return observation, reward, terminated, truncated, info

    def random_view(self) -> Look:
        self._maybe_change(_CHANGE_A_VIEW)
        return self._disturbed(*self._room.random_view())

    def _happens(self, chance: float) -> bool:
        return self.np_random.random() < chance

    def _restyled(self, scene: Scene) -> Scene:
        rng, shares, colors = self.np_random, self._variations, scene.colors.copy()
        if self._happens(shares.repeated_colors):
            colors = rng.choice(colors[:2], len(colors))
        albedos = PALETTE[colors]
        if self._happens(shares.other_colors):
            colors[:], albedos = OTHER_COLOR, rng.uniform(0.05, 0.95, albedos.shape)
        if self._happens(shares.grey_object):
            colors[0], albedos[0] = OTHER_COLOR, rng.uniform(0.1, 0.95)
        if self._happens(shares.tinted_light):
            scene = replace(scene, tint=1 - _STRONGEST_TINT * rng.random(3))
        return replace(scene, colors=colors, albedos=albedos)

    def _maybe_change(self, chance: float) -> None:
        if self._moving and self._happens(chance):
            rng, scene = self.np_random, self._room.scene
            index = int(rng.choice(np.flatnonzero(scene.present)))
            if self._happens(0.15) and index != self._room.target:
                self._change(remove(scene, index))
            else:
                distance = rng.uniform(*(_JUMP if self._happens(0.7) else _NUDGE))
                self._change(displace(scene, index, distance, self._room.stance[:2], rng))

    def _change(self, scene: Scene | None) -> None:
        if scene is not None:
            self._room.rearrange(scene)
            self._arrangement += 1

    def _disturbed(self, observation: Arrays, info: dict[str, Any]) -> Look:
        if self._black_left:
            self._black_left -= 1
            observation["image"][:] = 0
            if "segmentation" in info:
                info["segmentation"][:] = 0
        if self._noisy:
            observation["pose"] = _jittered(observation["pose"], self._variations.pose_noise, self.np_random)
        return observation, info | {"arrangement": info.get("arrangement", 0) + self._arrangement}


def _jittered(pose: NDArray[np.float32], metres: float, rng: np.random.Generator) -> NDArray[np.float32]:
    turn = Rotation.from_rotvec(rng.normal(0, math.radians(_DEGREES_A_METRE * metres), 3))
    rotation = turn * Rotation.from_quat(pose[3:], scalar_first=True)
    return np.concatenate([rng.normal(pose[:3], metres), rotation.as_quat(scalar_first=True)], dtype=np.float32)
