"""The part of `evaluate` that chooses each scene's views, and has the model explain or predict them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_TRAINING_VIEWS
from orsa_gym.data.dataset import Dataset, Episode, posed_camera
from orsa_gym.models.fitting import fit_camera, fit_images, fit_labels
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.workflows.sheet import Prediction

_OBSERVED, _QUERIED = 5, 5  # as in ORSA-T's paper


class ViewPlan(NamedTuple):
    observed: int
    queried: int  # frames that are set aside, even for a model that cannot predict them
    note: str | None

    @property
    def frames(self) -> int:
        return self.observed + self.queried


def plan_views(model: SlotModel, dataset: Dataset, observed: int | None, queried: int | None) -> ViewPlan:
    """Numbers that are not stated shrink to fit a dataset whose every scene is shorter than the protocol."""
    for name, count, least in (("observed", observed, 1), ("queried", queried, 0)):
        check_integer(name, least if count is None else count, least, MAX_TRAINING_VIEWS)
    notes = [] if model.can_render else [f"{model.config.preset} cannot draw a queried pose."]
    if queried and not model.can_render:
        raise OrsaError(f"{notes[0]} Leave out queried.")
    usual = (model.views_at_once, 0) if model.views_at_once else (_OBSERVED, _QUERIED)
    shown, asked = observed or usual[0], usual[1] if queried is None else queried
    longest = max(len(still_frames(episode)) for episode in dataset)
    if longest < shown + asked and None in (observed, queried):
        shown = observed or max(1, min(shown, longest - queried if queried is not None else (longest + 1) // 2))
        shown = shown if observed or model.can_render else min(usual[0], longest)
        asked = max(0, longest - shown) if queried is None else queried
        notes.append(f"No scene has more than {longest} views, so {shown} are observed and {asked} queried.")
    if longest < shown + asked:
        raise OrsaError(f"No episode of {dataset.folder} has {shown + asked} frames in which nothing moves.")
    if model.views_at_once:
        if shown > model.views_at_once:
            raise OrsaError(f"{model.config.preset} reads at most {model.views_at_once} views: observe fewer.")
        notes.insert(0, f"{model.config.preset} sees {shown} views at once.")
    return ViewPlan(shown, asked, " ".join(notes) or None)


def still_frames(episode: Episode) -> NDArray[np.intp]:
    """The longest stretch in which the scene does not change."""
    arrangements = episode.arrangements()
    values, counts = np.unique(arrangements, return_counts=True)
    return np.flatnonzero(arrangements == values[counts.argmax()])


def spaced(episode: Episode, name: str, count: int) -> NDArray[Any]:
    frames = still_frames(episode)
    return episode.rectified(name, frames[np.linspace(0, len(frames) - 1, count).round().astype(int)])


@torch.no_grad()
def predict(
    model: SlotModel, dataset: Dataset, episodes: list[Episode], plan: ViewPlan, slots: int
) -> list[Prediction]:
    """All at the model's own size."""
    size, views = model.working_size(dataset.image_size), plan.frames if model.can_render else plan.observed

    def read(name: str) -> NDArray[Any]:
        return np.stack([spaced(episode, name, plan.frames)[:views] for episode in episodes])

    def fitted(name: str) -> NDArray[Any]:
        return fit_labels(torch.from_numpy(read(name)), size).numpy()

    images = fit_images(torch.from_numpy(read("images")), size).numpy()
    camera = fit_camera(posed_camera(dataset), dataset.image_size, size) if model.needs_poses else None
    poses = read("poses") if model.needs_poses else None
    depths = fitted("depths") if model.reads_depths and dataset.has_depths else None

    def view(number: int) -> dict[str, Any]:
        arrays = {"images": images, "poses": poses, "depths": depths}
        return {name: None if array is None else array[:, number] for name, array in arrays.items()}

    memory, memories = model.initial_memory(len(episodes), slots), []
    for number in range(plan.observed):
        memories.append(memory := model.observe(**view(number), memory=memory, camera=camera))
    results: list[Any] = [
        model.reconstruct(**view(number), memory=memory if model.views_at_once else then, camera=camera)
        for number, then in enumerate(memories)
    ]
    results += [model.decode(memory.slots, view(n)["poses"], size, camera=camera) for n in range(plan.observed, views)]

    nothing = len(episodes) * [None]
    rgb = nothing if results[0].rgb is None else torch.stack([result.rgb for result in results], 1).cpu().numpy()
    labels = torch.stack([result.masks.max(1).indices for result in results], 1).cpu().numpy()
    return list(map(Prediction, images / 255, rgb, labels, fitted("masks") if "masks" in dataset.names else nothing))
