"""The part of `evaluate` that holds the slots against the objects' true places, colours and shapes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from orsa_gym.camera import z_up_rotation
from orsa_gym.data.dataset import Dataset, Episode, posed_camera
from orsa_gym.metrics.probes import FOLDS, probe_accuracy
from orsa_gym.metrics.tracking import NEAR, Tracks
from orsa_gym.models.interface.model import SlotModel

NEEDED_ARRAYS = {"masks", "object_positions", "object_present"}

_PROBED = {"probe_color": "object_colors", "probe_shape": "object_shapes"}

Findings = dict[str, NDArray[Any]]


@torch.no_grad()
def follow(model: SlotModel, dataset: Dataset, episodes: list[Episode], frames: int | None, num_slots: int) -> Findings:
    """Observe the first so many frames, or all. Arrays have a row for each seen object, or for each scene."""

    def read(name: str, frame: int) -> NDArray[Any]:
        # An episode that has ended repeats its last frame, which changes nothing.
        return np.concatenate([episode.rectified(name, [min(frame, len(episode) - 1)]) for episode in episodes])

    camera = posed_camera(dataset)
    memory, level = model.initial_memory(len(episodes), num_slots), z_up_rotation(camera)[:2].T
    tracks = Tracks(*read("object_present", 0).shape)
    for frame in range(frames or max(map(len, episodes))):
        depths = read("depths", frame) if model.reads_depths and dataset.has_depths else None
        memory = model.observe(read("images", frame), read("poses", frame), memory, camera=camera, depths=depths)
        slots, presence = memory.slots.cpu().numpy(), model.presence(memory.slots).cpu().numpy()
        objects = read("object_positions", frame) @ level
        places = slots[..., model.spec.parts["position"]] @ level
        tracks.add(places, presence, objects, read("object_present", frame), read("masks", frame))
    scenes, objects = np.nonzero(tracks.seen & (tracks.owners >= 0))
    labels = {name: read(name, 0)[scenes, objects] for name in _PROBED.values() if name in episodes[0]}
    return labels | {
        "errors": tracks.errors[tracks.seen],
        "switches": tracks.switches[tracks.seen],
        "counted": tracks.counted,
        "slots": slots[scenes, tracks.owners[scenes, objects]],
        "slots_a_scene": np.bincount(scenes, minlength=len(episodes)),
    }


def object_figures(parts: list[Findings]) -> dict[str, float]:
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    figures = {"counted": found["counted"].mean()}
    if len(errors := found["errors"]):
        figures |= {"located": np.mean(errors <= NEAR), "slot_switches": found["switches"].mean()}
        if np.isfinite(median := np.median(errors)):
            figures["position_error"] = median
    scenes = np.repeat(np.arange(len(found["counted"])), found["slots_a_scene"])
    if len(np.unique(scenes)) >= FOLDS:
        for figure, name in _PROBED.items():
            if name in found:
                figures[figure] = probe_accuracy(found["slots"], found[name], scenes)
    return {name: float(value) for name, value in figures.items()}
