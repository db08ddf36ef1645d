"""The cameras that a slot wrapper reads, and the frames that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_CAMERAS
from orsa_gym.camera import Camera, as_camera, camera_entries
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Array
from orsa_gym.wrappers.images import ImageFormat
from orsa_gym.wrappers.inputs import check_key, check_view_keys, numbered


class Shots(NamedTuple):
    """A batch of frames from one camera: arrays, or tensors on the simulator's device."""

    images: Array
    poses: Array | None
    depths: Array | None

    def select(self, rows: NDArray[np.int64] | slice) -> "Shots":
        return Shots(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]

    @staticmethod
    def cat(batches: Sequence["Shots"]) -> "Shots":
        return Shots(*(concatenated(parts) for parts in zip(*batches, strict=True)))


@dataclass(frozen=True)
class Feed:
    """Where observations keep one camera's frames."""

    image_key: str
    pose_key: str
    depth_key: str | None
    camera: Camera | None
    format: ImageFormat
    shapes: dict[str, tuple[int, ...] | None]  # of the keys that the model reads

    def read(self, observation: Mapping[str, Any], batched: bool) -> Shots:
        arrays: dict[str | None, Any] = {}
        for key, shape in self.shapes.items():
            if key not in observation:
                raise OrsaError(f"An observation lacks the key {key!r}, which its space declares.")
            array = observation[key]
            if not isinstance(array, torch.Tensor) and (array := np.asarray(array)).dtype.kind not in "uif":
                raise OrsaError(f"{key!r} must hold numbers, not {array.dtype}.")
            arrays[key] = array = array if batched else array[None]
            if key != self.pose_key and array.shape[1:] != shape:
                raise OrsaError(f"{key!r} has shape {tuple(array.shape[1:])}, and its space says {shape}.")
        depths = arrays[self.depth_key].reshape(-1, *self.format.size) if self.depth_key else None
        return Shots(self.format.as_rgb(arrays[self.image_key]), arrays.get(self.pose_key), depths)


def find_feeds(space: spaces.Space[Any], model: SlotModel, env_cameras: Sequence[Camera], **options: Any) -> list[Feed]:
    """`options` are a wrapper's `image_key`, `pose_key`, `depth_key` and `camera`, each one value or a list."""
    if len(env_cameras) > 1 and options["image_key"] == "image" and not any(map(_is_list, options.values())):
        options = _for_every_camera(options, len(env_cameras)) if options["camera"] is None else options
    counts = {name: len(value) for name, value in options.items() if _is_list(value)}
    count = counts.get("image_key", 1)
    check_integer("The number of cameras", count, 1, MAX_CAMERAS)
    if odd := [name for name in counts if counts[name] != count]:
        raise OrsaError(f"{odd[0]} must have an entry for each image_key: {count}, not {counts[odd[0]]}.")
    for name in ("pose_key",) * model.needs_poses + ("depth_key",) * (options["depth_key"] is not None):
        if count > 1 and name not in counts:
            raise OrsaError(f"Each camera needs a {name} of its own: give a list of {count}.")
    lists = (value if _is_list(value) else count * [value] for value in options.values())
    return [
        _feed(space, model, env_cameras, **dict(zip(options, each, strict=True))) for each in zip(*lists, strict=True)
    ]


def feed_options(feeds: Sequence[Feed]) -> dict[str, Any]:
    """The options that give these feeds again, as JSON values."""
    lists = {
        "image_key": [feed.image_key for feed in feeds],
        "pose_key": [feed.pose_key for feed in feeds],
        "camera": [camera_entries(feed.camera) for feed in feeds],
        "depth_key": [feed.depth_key for feed in feeds],
    }
    if not any(lists["depth_key"]):
        del lists["depth_key"]
    return lists if len(feeds) > 1 else {name: values[0] for name, values in lists.items()}


def _feed(
    space: spaces.Space[Any],
    model: SlotModel,
    env_cameras: Sequence[Camera],
    *,
    image_key: str,
    pose_key: str,
    depth_key: str | None,
    camera: Camera | None,
) -> Feed:
    read_pose = pose_key if model.needs_poses else None
    space = check_view_keys(space, image_key, read_pose)
    image_format = ImageFormat.of(image_key, space[image_key])
    if depth_key is not None:
        check_key(space, depth_key, "set depth_key.")
        image_format.check_depth(depth_key, space[depth_key])
    by_key = {numbered("image", index): own for index, own in enumerate(env_cameras)}
    camera = as_camera(camera) or by_key.get(image_key) or by_key.get("image") or model.camera
    shapes = {key: space[key].shape for key in (image_key, read_pose, depth_key) if key is not None}
    return Feed(image_key, pose_key, depth_key, camera, image_format, shapes)


def _for_every_camera(options: dict[str, Any], count: int) -> dict[str, Any]:
    return {name: key and [numbered(key, index) for index in range(count)] for name, key in options.items()}


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def concatenated(parts: Sequence[Any]) -> Any:
    if parts[0] is None:
        return None
    return torch.cat(list(parts)) if isinstance(parts[0], torch.Tensor) else np.concatenate(parts)
