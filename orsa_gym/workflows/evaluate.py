"""`evaluate`: ORSA-T's protocol. Five views are observed in turn, and five others are predicted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from orsa_gym._files import PathLike, check_picture_path
from orsa_gym._progress import progress_bar
from orsa_gym.data.dataset import Dataset, Episode, load_dataset, posed_camera
from orsa_gym.metrics import segmentation
from orsa_gym.metrics.hue_rule import segment_by_hue
from orsa_gym.models.devices import Device
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.workflows.following import NEEDED_ARRAYS, follow, object_figures
from orsa_gym.workflows.object_scores import object_floors, object_scores
from orsa_gym.workflows.predicting import plan_views, predict, spaced, still_frames
from orsa_gym.workflows.sheet import Prediction, write_sheet

_SCENES_PER_PASS, _SCENES_ON_SHEET = 8, 4


@dataclass(frozen=True)
class Evaluation:
    """docs/evaluation.md defines each. A figure is None where the data or the model cannot give it."""

    scenes: int
    skipped_scenes: int  # those with too few frames in which nothing moves
    mse_mean_image: float
    mse_observed: float | None = None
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
    floors: dict[str, float] = field(default_factory=dict, hash=False)  # each figure of masks, for a simple rule
    object_iou: float | None = None
    false_masks: float | None = None
    located_in_radius: float | None = None
    extra_slots: float | None = None


def evaluate(
    model: ModelSource,
    data: PathLike | Dataset,
    *,
    observed: int | None = None,
    queried: int | None = None,
    num_slots: int | None = None,
    sheet: PathLike | None = None,
    device: Device = "auto",
    trust_code: bool = False,
    progress: bool = True,
) -> Evaluation:
    """Score a model on a dataset.

    Args:
        model: A shipped name, a folder or a loaded model.
        data: A dataset or its folder.
        observed: How many views of each scene the model is shown: 5, or fewer where scenes are short.
        queried: How many more it must predict: likewise.
        num_slots: By default the number that the model was trained with.
        sheet: A PNG to write, with a few scenes' images, predictions and masks.
        device: By default CUDA if there is one.
        trust_code: Let the model run Python code from its own folder.
        progress: Whether to show a progress bar.
    """
    dataset, loaded = load_dataset(data), obtain_model(model, device, trust_code)
    camera = posed_camera(dataset) if loaded.needs_poses else None
    if sheet is not None:
        check_picture_path(Path(sheet), ".png")
    num_slots, plan = loaded.initial_memory(1, num_slots).slots.shape[1], plan_views(loaded, dataset, observed, queried)
    episodes = [episode for episode in dataset if len(still_frames(episode)) >= plan.frames]

    scores: dict[str, list[float]] = defaultdict(list)
    floors: dict[str, list[float]] = defaultdict(list)
    moments, findings = np.zeros((2, *loaded.working_size(dataset.image_size), 3)), []
    with progress_bar("Evaluating", progress) as report:
        for start in range(0, len(episodes), _SCENES_PER_PASS):
            some = episodes[start : start + _SCENES_PER_PASS]
            predictions = predict(loaded, dataset, some, plan, num_slots)
            if sheet is not None and start == 0:
                write_sheet(Path(sheet), predictions[:_SCENES_ON_SHEET], plan.observed, bool(loaded.views_at_once))
            for episode, prediction in zip(some, predictions, strict=True):
                moments += prediction.images.mean(0), np.square(prediction.images).mean(0)
                for table, one in ((scores, prediction), (floors, _by_rule(prediction, plan.observed))):
                    for name, value in _scores(one, episode, plan.observed, num_slots):
                        table[name].append(value)
            if camera and loaded.has_positions and set(dataset.names) >= NEEDED_ARRAYS:
                findings.append(
                    follow(loaded, dataset, some, None if dataset.consecutive else plan.observed, num_slots)
                )
            report((start + len(predictions)) / len(episodes), f"{start + len(predictions)} scenes")
    mean, mean_square = moments / len(episodes)
    figures: dict[str, Any] = _means(scores) | (object_figures(findings) if findings else {})
    figures |= {"mse_mean_image": float(np.mean(mean_square - mean**2)), "note": plan.note, "floors": _means(floors)}
    if camera and {"masks", "object_radii"} <= set(dataset.names):
        figures |= object_scores(loaded, dataset, camera, num_slots, depth=loaded.reads_depths and dataset.has_depths)
        figures["floors"] |= object_floors(dataset)
    return Evaluation(len(episodes), len(dataset) - len(episodes), **figures)


def _means(scores: dict[str, list[float]]) -> dict[str, float]:
    return {name: float(np.mean(values)) for name, values in scores.items()}


def _by_rule(prediction: Prediction, observed: int) -> Prediction:
    """Observed views are grouped by hue. A rule cannot see a queried one, so it calls it all background."""
    labels = np.zeros_like(prediction.labels)
    if prediction.true_labels is not None:
        labels[:observed] = segment_by_hue(prediction.images[:observed])
    return prediction._replace(rgb=None, labels=labels)


def _scores(prediction: Prediction, episode: Episode, observed: int, slots: int) -> Iterator[tuple[str, float]]:
    images, rgb, labels, truth = prediction
    roles = observed * ["observed"] + (len(images) - observed) * ["query"]
    if rgb is not None:
        for role, error in zip(roles, np.square(rgb - images).mean((1, 2, 3)), strict=True):
            yield f"mse_{role}", error
    if truth is None:
        return
    objects = int(np.count_nonzero(np.unique(truth)))
    if "object_present" in episode:
        objects = int(spaced(episode, "object_present", 1).sum())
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
