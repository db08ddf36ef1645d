"""`evaluate`: the paper's protocol. Five views are observed in turn, and five others are predicted."""

from collections import defaultdict
from collections.abc import Iterator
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
from orsa_gym.metrics import segmentation
from orsa_gym.models.base import SlotModel
from orsa_gym.models.devices import Device
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.workflows.following import NEEDED_ARRAYS, follow, object_figures
from orsa_gym.workflows.sheet import Prediction, write_sheet

_OBSERVED = _QUERIED = 5
_SCENES_PER_PASS, _SCENES_ON_SHEET = 8, 4


@dataclass(frozen=True)
class Evaluation:
    """docs/evaluation.md defines each. A figure is None where the data lacks its ground truth."""

    scenes: int
    skipped_scenes: int  # those with fewer than ten frames in which nothing moves
    mse_observed: float
    mse_query: float
    miou_observed: float | None = None
    miou_query: float | None = None
    miou_objects_observed: float | None = None
    miou_objects_query: float | None = None
    miou_mulmon_observed: float | None = None
    miou_mulmon_query: float | None = None
    miou_lorm: float | None = None
    ari: float | None = None
    ari_objects: float | None = None
    ami: float | None = None
    ami_objects: float | None = None
    located: float | None = None
    position_error: float | None = None
    slot_switches: float | None = None
    counted: float | None = None
    probe_color: float | None = None
    probe_shape: float | None = None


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
    episodes = [episode for episode in dataset if len(_still_frames(episode)) >= _OBSERVED + _QUERIED]
    if not episodes:
        raise OrsaError(f"No episode of {dataset.folder} has the {_OBSERVED + _QUERIED} frames that evaluation needs.")

    scores: dict[str, list[float]] = defaultdict(list)
    findings, has_objects = [], loaded.has_positions and set(dataset.names) >= NEEDED_ARRAYS
    with progress_bar("Evaluating", progress) as report:
        for start in range(0, len(episodes), _SCENES_PER_PASS):
            some = episodes[start : start + _SCENES_PER_PASS]
            predictions = _predict(loaded, some, camera)
            if sheet is not None and start == 0:
                write_sheet(Path(sheet), predictions[:_SCENES_ON_SHEET], _OBSERVED)
            for episode, prediction in zip(some, predictions, strict=True):
                for name, value in _scores(prediction, episode, loaded.config.num_slots):
                    scores[name].append(value)
            if has_objects:
                findings.append(follow(loaded, some, camera, None if dataset.consecutive else _OBSERVED))
            report((start + len(predictions)) / len(episodes), f"{start + len(predictions)} scenes")
    means = {name: float(np.mean(values)) for name, values in scores.items()}
    return Evaluation(
        len(episodes), len(dataset) - len(episodes), **means, **(object_figures(findings) if findings else {})
    )


def _still_frames(episode: Episode) -> NDArray[np.intp]:
    """The longest stretch in which the scene does not change."""
    arrangements = episode.arrangements()
    values, counts = np.unique(arrangements, return_counts=True)
    return np.flatnonzero(arrangements == values[counts.argmax()])


def _ten_frames(episode: Episode, name: str) -> NDArray[Any]:
    """All of a ten-view scene; evenly spaced frames of a longer episode."""
    frames = _still_frames(episode)
    return episode.take(name, frames[np.linspace(0, len(frames) - 1, _OBSERVED + _QUERIED).round().astype(int)])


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


def _scores(prediction: Prediction, episode: Episode, slots: int) -> Iterator[tuple[str, float]]:
    images, rgb, labels, truth = prediction
    roles = _OBSERVED * ["observed"] + _QUERIED * ["query"]
    for role, error in zip(roles, np.square(rgb - images).mean((1, 2, 3)), strict=True):
        yield f"mse_{role}", error
    if truth is None:
        return
    objects = int(np.count_nonzero(np.unique(truth)))
    if "object_present" in episode:
        objects = int(_ten_frames(episode, "object_present")[0].sum())
    for role, guessed, true in zip(roles, labels, truth, strict=True):
        ious = segmentation.matched_ious(guessed, true)
        yield f"miou_{role}", sum(ious.values()) / len(ious)
        yield f"miou_mulmon_{role}", segmentation.mulmon_miou(guessed, true, objects, slots)
        ious.pop(0, None)
        if ious:
            yield f"miou_objects_{role}", sum(ious.values()) / len(ious)

    labels, truth = labels[:_OBSERVED], truth[:_OBSERVED]
    yield "ari", segmentation.adjusted_rand_index(labels, truth)
    yield "ami", segmentation.adjusted_mutual_information(labels, truth)
    if (on_objects := truth > 0).any():
        yield "miou_lorm", segmentation.lorm_miou(labels, truth)
        yield "ari_objects", segmentation.adjusted_rand_index(labels[on_objects], truth[on_objects])
        yield "ami_objects", segmentation.adjusted_mutual_information(labels[on_objects], truth[on_objects])
