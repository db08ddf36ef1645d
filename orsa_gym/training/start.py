"""The model that a run starts from, suited to its data's images and cameras."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike
from orsa_gym._limits import MAX_IMAGE_SIDE
from orsa_gym.data.dataset import Dataset, load_dataset, posed_camera
from orsa_gym.models.base import SlotModel
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.familiar import CameraRange
from orsa_gym.models.frame import SceneFrame
from orsa_gym.models.loading import load_model
from orsa_gym.models.presets import DEFAULT_PRESET, find_preset, new_model

_SIDE_STEP = 4  # the side of a patch
_ENOUGH_EPISODES = 2000  # to tell where the cameras stand


def open_datasets(data: PathLike | Dataset | Sequence[PathLike | Dataset]) -> list[Dataset]:
    datasets = [load_dataset(one) for one in ([data] if isinstance(data, str | os.PathLike | Dataset) else data)]
    if not datasets:
        raise OrsaError("Give at least one dataset to train on.")
    _shared(datasets, "an image size", lambda dataset: dataset.image_size)
    return datasets


def starting_model(datasets: list[Dataset], preset: str | None, init: str | None) -> SlotModel:
    """A new model, or one with the weights of `init`."""
    if init is None:
        preset = preset or DEFAULT_PRESET
        return new_model(preset, image_size=_image_size(datasets[0]), **_cameras(datasets, preset, None))
    earlier = load_model(init, "cpu")
    config, chosen = earlier.config, find_preset(earlier.config.preset)
    if preset not in (None, config.preset):
        raise OrsaError(f"{init} has the preset {config.preset}: leave that flag out.")
    changes = _cameras(datasets, config.preset, config) | {"appearance": chosen.options.get("appearance", False)}
    if earlier.suits_any_size:
        changes["image_size"] = _image_size(datasets[0])
    model = chosen.network(replace(config, **changes))
    model.load_state_dict(model.state_dict() | earlier.state_dict())
    return model


def _image_size(dataset: Dataset) -> tuple[int, int]:
    height, width = dataset.image_size
    if max(height, width) > MAX_IMAGE_SIDE:
        raise OrsaError(
            f"{dataset.folder} has images of {width}x{height}, and a model takes sides up to {MAX_IMAGE_SIDE}: "
            "store smaller ones, as import --height does."
        )
    return height - height % _SIDE_STEP, width - width % _SIDE_STEP


def _cameras(datasets: list[Dataset], preset: str, earlier: ModelConfig | None) -> dict[str, Any]:
    """An earlier model keeps its origin and scale, unless most of these cameras are in another world."""
    if not find_preset(preset).network.needs_poses:
        return {}
    camera = _shared(datasets, "a camera", posed_camera)
    episodes = [episode for dataset in datasets for episode in dataset]
    some = episodes[:: math.ceil(len(episodes) / _ENOUGH_EPISODES)]
    poses = torch.from_numpy(np.concatenate([episode["poses"] for episode in some]))
    frame, known = (earlier.frame, earlier.camera_range) if earlier else (None, None)
    if frame is None or (known and known.outside(frame.viewpoints(poses, camera)).any(1).mean() > 0.5):
        frame, known = SceneFrame.fit(poses.numpy(), camera), None
    return {"camera": camera, "frame": frame, "camera_range": CameraRange.of(frame.viewpoints(poses, camera), known)}


def _shared(datasets: list[Dataset], what: str, read: Callable[[Dataset], Any]) -> Any:
    first, *others = datasets
    for other in others:
        if read(other) != read(first):
            raise OrsaError(
                f"Datasets must share {what}: {first.folder} has {read(first)}, and {other.folder} has {read(other)}."
            )
    return read(first)
