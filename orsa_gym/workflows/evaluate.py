"""`evaluate`: the paper's protocol. Five views are observed in turn, and five others are predicted."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, check_picture_path
from orsa_gym._progress import progress_bar
from orsa_gym.camera import Camera
from orsa_gym.data.dataset import Dataset, Episode, load_dataset, posed_camera
from orsa_gym.metrics.segmentation import matched_ious
from orsa_gym.models.base import SlotModel
from orsa_gym.models.devices import Device
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.workflows.sheet import Prediction, write_sheet

_OBSERVED = _QUERIED = 5
_SCENES_PER_PASS, _SCENES_ON_SHEET = 8, 4


@dataclass(frozen=True)
class Evaluation:
    """Means over images. MSE is per channel, on images in 0..1. mIoU is strict, and None without true masks."""

    scenes: int
    skipped_scenes: int  # those with fewer than ten frames
    mse_observed: float
    mse_query: float
    miou_observed: float | None = None
    miou_query: float | None = None
    miou_objects_observed: float | None = None
    miou_objects_query: float | None = None


def evaluate(
    model: ModelSource,
    data: PathLike | Dataset,
    *,
    sheet: PathLike | None = None,
    device: Device = "auto",
    progress: bool = True,
) -> Evaluation:
    """Score a model (a shipped name, a folder or a loaded one) on a dataset. `sheet` names a PNG to write."""
    dataset, loaded = load_dataset(data), obtain_model(model, device)
    camera = posed_camera(dataset)
    if sheet is not None:
        check_picture_path(Path(sheet), ".png")
    episodes = [episode for episode in dataset if len(episode) >= _OBSERVED + _QUERIED]
    if not episodes:
        raise OrsaError(f"No episode of {dataset.folder} has the {_OBSERVED + _QUERIED} frames that evaluation needs.")

    scores: dict[str, list[float]] = defaultdict(list)
    with progress_bar("Evaluating", progress) as report:
        for start in range(0, len(episodes), _SCENES_PER_PASS):
            predictions = _predict(loaded, episodes[start : start + _SCENES_PER_PASS], camera)
            if sheet is not None and start == 0:
                write_sheet(Path(sheet), predictions[:_SCENES_ON_SHEET], _OBSERVED)
            for prediction in predictions:
                _score(prediction, scores)
            report((start + len(predictions)) / len(episodes), f"{start + len(predictions)} scenes")
    means = {name: float(np.mean(values)) for name, values in scores.items()}
    return Evaluation(len(episodes), len(dataset) - len(episodes), **means)


def _ten_frames(episode: Episode, name: str) -> NDArray[Any]:
    """All of a ten-view scene; evenly spaced frames of a longer episode."""
    return episode.take(name, np.linspace(0, len(episode) - 1, _OBSERVED + _QUERIED).round().astype(int))


@torch.no_grad()
def _predict(model: SlotModel, episodes: list[Episode], camera: Camera) -> list[Prediction]:
    images, poses = (np.stack([_ten_frames(episode, name) for episode in episodes]) for name in ("images", "poses"))
    memory, drawn = model.initial_memory(len(episodes)), []
    for view in range(_OBSERVED + _QUERIED):
        if view < _OBSERVED:
            memory = model.observe(images[:, view], poses[:, view], memory, camera=camera)
        drawn.append(model.decode(memory.slots, poses[:, view], camera=camera))
    rgb = torch.stack([views.rgb for views in drawn], 1).cpu().numpy()
    labels = torch.stack([views.masks.max(1).indices for views in drawn], 1).cpu().numpy()
    return [
        Prediction(images[n] / 255, rgb[n], labels[n], _ten_frames(episode, "masks") if "masks" in episode else None)
        for n, episode in enumerate(episodes)
    ]


def _score(prediction: Prediction, scores: dict[str, list[float]]) -> None:
    for view, error in enumerate(np.square(prediction.rgb - prediction.images).mean((1, 2, 3))):
        role = "observed" if view < _OBSERVED else "query"
        scores[f"mse_{role}"].append(error)
        if prediction.true_labels is not None:
            ious = matched_ious(prediction.labels[view], prediction.true_labels[view])
            scores[f"miou_{role}"].append(sum(ious.values()) / len(ious))
            ious.pop(0, None)
            if ious:
                scores[f"miou_objects_{role}"].append(sum(ious.values()) / len(ious))
