"""The refiner's training data: what a finished perception makes of clips of random worlds, with the truth beside it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from orsa_gym.models.any.augment import recolored
from orsa_gym.models.any.cameras import Cameras
from orsa_gym.models.any.encoder import by_cell
from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.any.perception import Detections, Surroundings
from orsa_gym.models.any.track_losses import ROBOT, Answers
from orsa_gym.models.interface.tensors import map_state
from orsa_gym.workflows.pretrain_any.views import DEPTH_SHARE, shots_of
from orsa_gym.world import Clip, sample_clip

FRAMES = 20

_FIRST_SEED = 1 << 38  # past any that perception learned from


class Episodes(NamedTuple):
    """Each tensor has an axis of episodes and one of frames, or one axis of single frames."""

    found: Detections
    cameras: Cameras
    around: Surroundings
    answers: Answers


@torch.no_grad()
def perceive_worlds(model: AnyOrsa, count: int, seed: int, split: str, report: Callable[[float], None]) -> Episodes:
    episodes, rng = [], torch.Generator(model.device).manual_seed(seed)
    for number in range(count):
        clip = sample_clip(seed << 40 | _FIRST_SEED | number, split, FRAMES)
        episodes.append(_perceive(model, clip, number % round(1 / DEPTH_SHARE) == 0, rng))
        report((number + 1) / count)
    return map_state(lambda *parts: torch.stack(parts), *episodes)


def _perceive(model: AnyOrsa, clip: Clip, with_depths: bool, rng: torch.Generator) -> Episodes:
    """Lengths are measured as the model's state measures them."""
    images, cameras, truth = shots_of([clip], [np.arange(FRAMES)], model.device)
    assert truth.depths is not None and truth.positions is not None and truth.radii is not None  # noqa: PT018
    origin, unit = cameras.eyes[0], cameras.heights[0]
    cameras = cameras._replace(eyes=(cameras.eyes - origin) / unit, heights=cameras.heights / unit)
    depths = truth.depths / unit if with_depths else None
    _, grouping, found, around = model.perception(
        recolored(images[None], rng)[0], cameras, depths, model.config.view_slots
    )

    labels = by_cell(truth.masks) - ROBOT
    cover = images.new_zeros(FRAMES, truth.radii.shape[1] + 2, labels.shape[2])
    shared = grouping.attention @ cover.scatter_add_(1, labels, images.new_ones(labels.shape)).mT
    most, names = shared.max(2)
    names = torch.where(most > 0.5 * shared.sum(2), names + ROBOT, 0)
    most = most * (found.objectness.sigmoid() > model.config.least_objectness)
    is_main = ~((names[..., None] == names[:, None]) & (most[..., None] < most[:, None])).any(2)
    present = torch.from_numpy(clip.object_present).to(model.device)
    answers = Answers(names, is_main, (truth.positions - origin) / unit, truth.radii / unit, present)
    return Episodes(found, cameras, around, answers)
