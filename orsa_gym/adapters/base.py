"""What every adapter gives, whichever simulator draws it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE, MAX_LABEL
from orsa_gym.camera import Camera, z_up_rotation
from orsa_gym.wrappers.cameras import POSES, ExtendedObservation
from orsa_gym.wrappers.inputs import numbered

Size = int | tuple[int, int]


class View(NamedTuple):
    image: NDArray[np.uint8]  # (H, W, 3)
    pose: NDArray[np.float32]  # (7,)


class Truth(NamedTuple):
    """Of the N objects in a scene. Lengths are in the simulator's unit."""

    segmentation: NDArray[np.uint8]  # (H, W): 1 + an object's index, or 0
    robot_mask: NDArray[np.bool_]  # (H, W)
    present: NDArray[np.bool_]  # (N,)
    positions: NDArray[Any]  # (N, 3)
    radii: NDArray[Any]  # (N,)


def image_shape(size: Size) -> tuple[int, int]:
    """The height and the width."""
    if np.shape(size) not in ((), (1,), (2,)):
        raise OrsaError(f"size must be a side, or a height and a width, not {size!r}.")
    height, width = np.broadcast_to(size, 2).tolist()
    for side in (height, width):
        check_integer("size", side, 8, MAX_IMAGE_SIDE)
    return height, width


class CameraAdapter(ExtendedObservation, ABC):
    """For each frame and camera `_view` is called, then `_depth` if it is wanted. `_truth` comes last."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        key: str | None,
        cameras: Sequence[Camera],
        shape: tuple[int, int],
        depth: bool,
        ground_truth: bool,
        max_objects: int,
    ) -> None:
        check_integer("max_objects", max_objects, 1, MAX_LABEL)
        added: dict[str, Any] = {"image": spaces.Box(0, 255, (*shape, 3), np.uint8), "pose": POSES}
        if depth:
            added["depth"] = spaces.Box(0, np.inf, shape, np.float32)
        keyed = {numbered(name, index): space for name, space in added.items() for index in range(len(cameras))}
        super().__init__(env, key, cameras[0], **keyed)
        self.cameras = tuple(cameras)
        self._with_depth, self._with_truth, self._max_objects = depth, ground_truth, max_objects

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._begin_episode()
        return self._with_info(self.observation(observation), info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        observation, info = self._with_info(observation, info)
        return observation, reward, terminated, truncated, info

    def observation(self, observation: Any) -> dict[str, Any]:
        added = {}
        for index, camera in enumerate(self.cameras):
            view = self._view(index)
            height = z_up_rotation(camera)[2] @ view.pose[:3]
            if camera.floor is not None and height <= np.float32(camera.floor):
                raise OrsaError(
                    f"The camera is at a height of {height:g}, at or below floor={camera.floor:g}. "
                    "floor is the height of what the objects stand on: lower it, or choose a higher camera."
                )
            parts = view._asdict() | ({"depth": self._depth(index)} if self._with_depth else {})
            added |= {numbered(name, index): part for name, part in parts.items()}
        return self._joined(observation, **added)

    def _with_info(self, observation: dict[str, Any], info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if not self._with_truth:
            return observation, info
        depth = observation["depth"].copy() if self._with_depth else self._depth(0)
        truth = self._truth(depth)
        spare = (0, self._max_objects - len(truth.present))
        return observation, info | {
            "segmentation": truth.segmentation,
            "robot_mask": truth.robot_mask,
            "depth": depth,
            "object_present": np.pad(truth.present, spare),
            "object_positions": np.pad(truth.positions * truth.present[:, None], (spare, (0, 0))).astype(np.float32),
            "object_radii": np.pad(truth.radii * truth.present, spare).astype(np.float32),
        }

    def _check_count(self, objects: int) -> None:
        if self._with_truth and objects > self._max_objects:
            raise OrsaError(f"This scene has {objects} objects, over max_objects={self._max_objects}: raise that.")

    @abstractmethod
    def _begin_episode(self) -> None: ...

    @abstractmethod
    def _view(self, index: int) -> View: ...

    @abstractmethod
    def _depth(self, index: int) -> NDArray[np.float32]:
        """(H, W): distances along the optical axis, and 0 where nothing is seen."""

    @abstractmethod
    def _truth(self, depth: NDArray[np.float32]) -> Truth: ...
