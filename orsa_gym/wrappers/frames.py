"""What a dataset keeps of an environment's step. `collect` and the recorders share it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.wrappers.images import ImageFormat
from orsa_gym.wrappers.inputs import check_view_keys

Arrays = dict[str, NDArray[Any]]

_OF_OBJECTS = ("object_present", "object_positions", "object_radii", "object_colors", "object_shapes")
_FROM_INFO = {"segmentation": "masks"} | {
    key: key for key in ("scene_seed", "target", *_OF_OBJECTS, "robot_mask", "arrangement")
}
_FROM_OBSERVATION = ("agent", "goal")


class FrameReader:
    """Picks one frame's arrays from an observation and an info, under the names that a dataset gives them."""

    def __init__(self, space: spaces.Space[Any], image_key: str, pose_key: str | None, depth_key: str | None) -> None:
        space = check_view_keys(space, image_key, pose_key)
        self._format = ImageFormat.of(image_key, space[image_key])
        self._required = {image_key: "images"} | ({} if pose_key is None else {pose_key: "poses"})
        self._from_observation = self._required | {
            key: key for key in _FROM_OBSERVATION if key in space.spaces and space[key].shape is not None
        }
        self._from_info, self._depth_key = dict(_FROM_INFO), depth_key
        if depth_key is not None:
            (self._from_observation if depth_key in space.spaces else self._from_info)[depth_key] = "depths"

    def read(self, observation: Mapping[str, Any], info: Mapping[str, Any]) -> Arrays:
        """They are copies, because some environments render every frame into one buffer."""
        for key in self._required:
            if key not in observation:
                raise OrsaError(f"An observation lacks the key {key!r}, which its space declares.")
        frame = {name: np.array(observation[key]) for key, name in self._from_observation.items() if key in observation}
        frame |= {name: np.array(info[key]) for key, name in self._from_info.items() if key in info}
        if self._depth_key is not None and "depths" not in frame:
            raise OrsaError(f"Neither the observation nor the info has {self._depth_key!r}: check depth_key.")
        if "depths" in frame and frame["depths"].shape == (1, *self._format.size):
            frame["depths"] = frame["depths"][0]
        return frame | {"images": self._format.as_rgb(frame["images"])}

    def read_row(self, observations: Mapping[str, Any], infos: Mapping[str, Any], row: int) -> Arrays:
        """The same for one environment of a Gymnasium vector env."""
        return self.read(self.observation_row(observations, row), self.info_row(infos, row))

    def observation_row(self, observations: Mapping[str, Any], row: int) -> dict[str, Any]:
        return {key: observations[key][row] for key in self._from_observation if key in observations}

    def info_row(self, infos: Mapping[str, Any], row: int) -> dict[str, Any]:
        keys = [key for key in infos if key in self._from_info and isinstance(infos[key], np.ndarray)]
        return {key: infos[key][row] for key in keys if f"_{key}" not in infos or infos[f"_{key}"][row]}


def arrival(
    action_space: spaces.Space[Any], action: Any = 0, reward: Any = 0, terminated: Any = False, truncated: Any = False
) -> dict[str, Any]:
    """The action that led to a frame, with its reward and end flags. The defaults are those of a first frame."""
    arrays: dict[str, Any] = {
        "rewards": np.float32(reward),
        "terminated": bool(terminated),
        "truncated": bool(truncated),
    }
    if action_space.shape is not None:
        arrays["actions"] = np.empty(action_space.shape, action_space.dtype)
        arrays["actions"][...] = action
    return arrays


def episode_arrays(frames: Sequence[Mapping[str, Any]]) -> Arrays:
    """An optional entry is left out unless it holds numbers of one shape in every frame."""
    episode = {}
    for name in frames[0]:
        rows = [frame[name] for frame in frames if name in frame]
        optional = name not in ("images", "poses", "depths")
        try:
            array = np.array(rows)
        except ValueError as error:
            if optional:
                continue
            raise OrsaError(f"An episode's {name} differ in shape from frame to frame.") from error
        if not optional or (len(rows) == len(frames) and array.dtype.kind in "buif"):
            episode[name] = array
    return episode
