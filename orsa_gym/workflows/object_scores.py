"""A model's masks and positions, held against the truth in recordings of other people's scenes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from orsa_gym.camera import Camera, z_up_rotation
from orsa_gym.data.dataset import Episode
from orsa_gym.metrics import objects
from orsa_gym.metrics.hue_rule import segment_by_hue
from orsa_gym.metrics.tracking import PRESENT

if TYPE_CHECKING:
    from orsa_gym.models.interface.model import SlotModel

_TRUE_PLACES = ("object_present", "object_positions", "object_radii")


def object_scores(
    model: "SlotModel", episodes: Sequence[Episode], camera: Camera, num_slots: int | None = None, depth: bool = False
) -> dict[str, float]:
    """`object_iou`, `false_masks`, `located_in_radius` and `extra_slots` over each episode's first 10 views.

    A measure that the data or the model cannot give is left out. With `depth` the model is given the stored depths.
    """
    values: dict[str, list[float]] = defaultdict(list)
    for episode in episodes:
        for name, some in _episode_scores(model, episode, camera, num_slots, depth):
            values[name].extend(some)
    return _means(values)


def object_floors(episodes: Sequence[Episode]) -> dict[str, float]:
    """`object_iou` and `false_masks` of the hue rule, on the same views."""
    values: dict[str, list[float]] = defaultdict(list)
    for episode in episodes:
        views, truths, robots = _truth(episode)
        for labels, *truth in zip(
            segment_by_hue(episode.rectified("images", views) / 255), truths, robots, strict=True
        ):
            values["object_iou"].extend(objects.object_ious(labels, *truth))
            values["false_masks"].append(objects.false_masks(labels, *truth))
    return _means(values)


def _means(values: dict[str, list[float]]) -> dict[str, float]:
    return {name: float(np.mean(all_values)) for name, all_values in values.items() if all_values}


def _truth(episode: Episode) -> tuple[range, NDArray[Any], NDArray[Any]]:
    """The views that are scored, their true masks and their robot's."""
    views = range(min(len(episode), objects.VIEWS_TO_LOCATE))
    truths = episode.rectified("masks", views)
    robots = episode.rectified("robot_mask", views) if "robot_mask" in episode else np.zeros(truths.shape, bool)
    return views, truths, robots


@torch.no_grad()
def _episode_scores(
    model: "SlotModel", episode: Episode, camera: Camera, num_slots: int | None, depth: bool
) -> Iterator[tuple[str, Any]]:
    memory, (views, truths, robots) = model.initial_memory(1, num_slots), _truth(episode)
    for view in views:
        frame = episode.rectified("images", [view]), episode.rectified("poses", [view])
        depths = episode.rectified("depths", [view]) if depth else None
        memory = model.observe(*frame, memory, camera=camera, depths=depths)
        slot_of_pixel = model.segment(*frame, memory, camera=camera, depths=depths)[0].argmax(0).cpu().numpy()
        # Some models keep the background in no particular slot: take their largest mask.
        background = 0 if model.spec.background else np.bincount(slot_of_pixel.ravel()).argmax()
        labels = np.where(slot_of_pixel == background, 0, slot_of_pixel + 1)
        yield "object_iou", objects.object_ious(labels, truths[view], robots[view])
        yield "false_masks", [objects.false_masks(labels, truths[view], robots[view])]
    if not (model.has_positions and len(views) == objects.VIEWS_TO_LOCATE and all(n in episode for n in _TRUE_PLACES)):
        return

    there, positions, radii = (episode.rectified(name, [views[-1]])[0] for name in _TRUE_PLACES)
    seen = np.any([objects.seen_objects(truth, len(there)) for truth in truths], 0)
    level = z_up_rotation(camera)[:2].T
    present = model.presence(memory.slots)[0].cpu().numpy() > PRESENT
    present[background] = False
    places = memory.slots[0, :, model.spec.parts["position"]].cpu().numpy() @ level
    wanted, off_robot = there & seen, present & ~_mostly_on(robots[-1], slot_of_pixel, len(present))
    yield "located_in_radius", objects.locate(places[present], positions[wanted] @ level, radii[wanted]).located
    yield "extra_slots", [objects.locate(places[off_robot], positions[there] @ level, radii[there]).extra_slots]


def _mostly_on(mask: NDArray[np.bool_], slot_of_pixel: NDArray[Any], slots: int) -> NDArray[np.bool_]:
    return 2 * np.bincount(slot_of_pixel[mask], minlength=slots) > np.bincount(slot_of_pixel.ravel(), minlength=slots)
