"""`evaluate`: ORSA-T's protocol. Five views are observed in turn, and five others are predicted.

A LORM follows its own paper: it sees six views at once, and predicts none.
"""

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
from orsa_gym.models.fitting import fit_camera, fit_images, fit_labels
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.models.lorm.algorithm import Lorm
from orsa_gym.workflows.following import NEEDED_ARRAYS, follow, object_figures
from orsa_gym.workflows.sheet import Prediction, write_sheet

_FRAMES, _OBSERVED = 10, 5
_SCENES_PER_PASS, _SCENES_ON_SHEET = 8, 4


@dataclass(frozen=True)
class Evaluation:
    """docs/evaluation.md defines each. A figure is None where the data or the model cannot give it."""

    scenes: int
    skipped_scenes: int  # those with too few frames in which nothing moves
    mse_mean_image: float
    mse_observed: float
    mse_query: float | None = None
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
    note: str | None = None


def evaluate(
    model: ModelSource,
    data: PathLike | Dataset,
    *,
    num_slots: int | None = None,
    sheet: PathLike | None = None,
    device: Device = "auto",
    progress: bool = True,
) -> Evaluation:
    """Score a model (a shipped name, a folder or a loaded one) on a dataset. `sheet` names a PNG to write."""
    dataset, loaded = load_dataset(data), obtain_model(model, device)
    camera = posed_camera(dataset) if loaded.needs_poses else None
    if sheet is not None:
        check_picture_path(Path(sheet), ".png")
    num_slots = loaded.initial_memory(1, num_slots).slots.shape[1]
    observed, frames = (_OBSERVED, _FRAMES) if loaded.needs_poses else 2 * (loaded.config.window,)
    episodes = [episode for episode in dataset if len(_still_frames(episode)) >= frames]
    if not episodes:
        raise OrsaError(f"No episode of {dataset.folder} has the {frames} frames that evaluation needs.")

    scores: dict[str, list[float]] = defaultdict(list)
    moments, findings = np.zeros((2, *loaded.config.image_size, 3)), []
    with progress_bar("Evaluating", progress) as report:
        for start in range(0, len(episodes), _SCENES_PER_PASS):
            some = episodes[start : start + _SCENES_PER_PASS]
            predictions = _predict(loaded, some, frames, num_slots, camera)
            if sheet is not None and start == 0:
                write_sheet(Path(sheet), predictions[:_SCENES_ON_SHEET], observed)
            for episode, prediction in zip(some, predictions, strict=True):
                moments += prediction.images.mean(0), np.square(prediction.images).mean(0)
                for name, value in _scores(prediction, episode, observed, num_slots):
                    scores[name].append(value)
            if camera and loaded.has_positions and set(dataset.names) >= NEEDED_ARRAYS:
                findings.append(follow(loaded, some, camera, None if dataset.consecutive else observed, num_slots))
            report((start + len(predictions)) / len(episodes), f"{start + len(predictions)} scenes")
    figures: dict[str, Any] = {name: float(np.mean(values)) for name, values in scores.items()}
    mean, mean_square = moments / len(episodes)
    figures |= {"mse_mean_image": float(np.mean(mean_square - mean**2))} | (
        object_figures(findings) if findings else {}
    )
    if not loaded.needs_poses:
        figures["note"] = f"{loaded.config.preset} sees {frames} views at once, and cannot draw a queried pose."
    return Evaluation(len(episodes), len(dataset) - len(episodes), **figures)


def _still_frames(episode: Episode) -> NDArray[np.intp]:
    """The longest stretch in which the scene does not change."""
    arrangements = episode.arrangements()
    values, counts = np.unique(arrangements, return_counts=True)
    return np.flatnonzero(arrangements == values[counts.argmax()])


def _spaced(episode: Episode, name: str, count: int) -> NDArray[Any]:
    frames = _still_frames(episode)
    return episode.take(name, frames[np.linspace(0, len(frames) - 1, count).round().astype(int)])


@torch.no_grad()
def _predict(
    model: SlotModel, episodes: list[Episode], frames: int, slots: int, camera: Camera | None
) -> list[Prediction]:
    """All at the model's own size."""
    size, given = model.config.image_size, np.stack([_spaced(episode, "images", frames) for episode in episodes])
    images = fit_images(torch.from_numpy(given), size).numpy()
    camera = camera and fit_camera(camera, given.shape[2:4], size)
    if isinstance(model, Lorm):
        encoding = model.encode(images, slots)
        drawn = [model.draw(encoding.slots, codes) for codes in encoding.view_codes.unbind(1)]
    else:
        poses = np.stack([_spaced(episode, "poses", frames) for episode in episodes])
        memory, drawn = model.initial_memory(len(episodes), slots), []
        for view in range(frames):
            if view < _OBSERVED:
                memory = model.observe(images[:, view], poses[:, view], memory, camera=camera)
            drawn.append(model.decode(memory.slots, poses[:, view], camera=camera))
    rgb = torch.stack([views.rgb for views in drawn], 1).cpu().numpy()
    labels = torch.stack([views.masks.max(1).indices for views in drawn], 1).cpu().numpy()
    truths = (
        fit_labels(torch.from_numpy(_spaced(episode, "masks", frames)), size).numpy() if "masks" in episode else None
        for episode in episodes
    )
    return list(map(Prediction, images / 255, rgb, labels, truths))


def _scores(prediction: Prediction, episode: Episode, observed: int, slots: int) -> Iterator[tuple[str, float]]:
    images, rgb, labels, truth = prediction
    roles = observed * ["observed"] + (len(images) - observed) * ["query"]
    for role, error in zip(roles, np.square(rgb - images).mean((1, 2, 3)), strict=True):
        yield f"mse_{role}", error
    if truth is None:
        return
    objects = int(np.count_nonzero(np.unique(truth)))
    if "object_present" in episode:
        objects = int(_spaced(episode, "object_present", 1).sum())
    for role, guessed, true in zip(roles, labels, truth, strict=True):
        ious = segmentation.matched_ious(guessed, true)
        yield f"miou_{role}", sum(ious.values()) / len(ious)
        yield f"miou_mulmon_{role}", segmentation.mulmon_miou(guessed, true, objects, slots)
        ious.pop(0, None)
        if ious:
            yield f"miou_objects_{role}", sum(ious.values()) / len(ious)

    labels, truth = labels[:observed], truth[:observed]
    yield "ari", segmentation.adjusted_rand_index(labels, truth)
    yield "ami", segmentation.adjusted_mutual_information(labels, truth)
    if (on_objects := truth > 0).any():
        yield "miou_lorm", segmentation.lorm_miou(labels, truth)
        yield "ari_objects", segmentation.adjusted_rand_index(labels[on_objects], truth[on_objects])
        yield "ami_objects", segmentation.adjusted_mutual_information(labels[on_objects], truth[on_objects])
