"""A teacher's masks and positions for every training frame. They are worked out once, and kept on disk."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from orsa_gym._files import reading, write_atomically, writing
from orsa_gym._progress import progress_bar
from orsa_gym.data.dataset import Dataset, Episode, posed_camera
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import model_hash, obtain_model
from orsa_gym.models.weights import digest
from orsa_gym.training.settings import PretrainSettings

_OWN_CACHE = ".teacher"  # hidden, so that a run stopped before its first checkpoint may begin again in its folder
_EPISODES_PER_FILE = 64
_PIXELS_AT_ONCE = 2**16

Arrays = dict[str, NDArray[Any]]


class Teacher:
    """Labels under a dataset's names. No true mask or position is read."""

    def __init__(self, model: SlotModel, cache: Path) -> None:
        self.model, self.hash, self._cache = model, model_hash(model), cache
        self._labels: dict[Episode, tuple[dict[str, Any], int]] = {}  # a file's arrays, and the episode's first row

    def label(self, datasets: Sequence[Dataset], progress: bool = False) -> None:
        """Take up every episode that has no labels yet."""
        blocks = []
        for dataset in datasets:
            known = sum(episode in self._labels for episode in dataset)
            blocks += [(dataset, start) for start in range(known, len(dataset), _EPISODES_PER_FILE)]
        with progress_bar("Asking the teacher", progress) as report:
            for done, (dataset, start) in enumerate(blocks, 1):
                self._take_up(dataset, start, min(start + _EPISODES_PER_FILE, len(dataset)))
                report(done / len(blocks), f"{len(self._labels):,} episodes")

    def read(self, episodes: Sequence[Episode], frames: Sequence[NDArray[np.int64]]) -> Arrays:
        """Arrays (B, V, ...) for these frames of each episode."""
        found = [(*self._labels[episode], chosen.tolist()) for episode, chosen in zip(episodes, frames, strict=True)]
        return {
            name: np.array([[arrays[name][first + frame] for frame in chosen] for arrays, first, chosen in found])
            for name in found[0][0]
        }

    def _take_up(self, dataset: Dataset, start: int, stop: int) -> None:
        key = digest(f"{self.hash} {dataset.fingerprint(stop)} {start}".encode())
        path, episodes = self._cache / f"{key[:24]}.safetensors", dataset[start:stop]
        if not path.exists():
            with writing(self._cache):
                self._cache.mkdir(parents=True, exist_ok=True)
            write_atomically(path, safetensors.numpy.save(labels_of(self.model, dataset, episodes)))
        with reading(path, SafetensorError):
            file = safe_open(path, "numpy")
            names = file.keys()
            arrays = {name: file.get_slice(name) for name in names}
        firsts = accumulate(map(len, episodes), initial=0)
        self._labels |= {episode: (arrays, first) for episode, first in zip(episodes, firsts, strict=False)}


def open_teacher(source: str | SlotModel, settings: PretrainSettings, out: Path, trust_code: bool) -> Teacher:
    model = obtain_model(source, settings.device or "auto", trust_code)
    return Teacher(model, Path(settings.teacher_cache or out / _OWN_CACHE))


@torch.no_grad()
def labels_of(model: SlotModel, dataset: Dataset, episodes: list[Episode]) -> Arrays:
    """A row for each frame of the episodes in turn. Slot n + 1 is object n, once the background is slot 0.

    A model that segments by rendering does so with hindsight: from its slots just before the scene next changes.
    """
    camera = posed_camera(dataset) if model.needs_poses else None
    by_rendering = model.needs_poses and type(model).decompose is SlotModel.decompose
    lengths = np.array([len(episode) for episode in episodes])
    firsts, memory = lengths.cumsum() - lengths, model.initial_memory(len(episodes))
    slots = memory.slots.new_empty(lengths.sum(), *memory.slots.shape[1:])
    masks = np.empty((lengths.sum(), *dataset.image_size), np.uint8)
    for frame in range(lengths.max()):
        going = np.flatnonzero(lengths > frame)
        view = _view(model, dataset, [episodes[index] for index in going], frame)
        rows = torch.as_tensor(going, device=model.device)
        after = model.observe(**view, memory=memory.select(rows), camera=camera)
        memory, slots[firsts[going] + frame] = memory.put(rows, after), after.slots
        if not by_rendering:
            masks[firsts[going] + frame] = model.segment(**view, memory=after, camera=camera).max(1).indices.cpu()
    if by_rendering:
        slots = slots[np.concatenate([first + _last_alike(one) for first, one in zip(firsts, episodes, strict=True)])]
        poses = np.concatenate([episode["poses"] for episode in episodes])
        step = _PIXELS_AT_ONCE // masks[0].size + 1
        for part in (slice(start, start + step) for start in range(0, len(masks), step)):
            masks[part] = (
                model.decode(slots[part], poses[part], dataset.image_size, camera=camera).masks.max(1)[1].cpu()
            )
    if not model.spec.background:
        for start, stop in pairwise([*firsts, len(masks)]):
            masks[start:stop], slots[start:stop] = _largest_first(masks[start:stop], slots[start:stop])
    labels = {"masks": masks, "object_present": (model.presence(slots)[:, 1:] > 0.5).cpu().numpy()}
    if model.has_positions:
        labels["object_positions"] = slots[:, 1:, model.spec.parts["position"]].contiguous().cpu().numpy()
    return labels


def _view(model: SlotModel, dataset: Dataset, episodes: list[Episode], frame: int) -> dict[str, Any]:
    wanted = {"images": True, "poses": model.needs_poses, "depths": model.reads_depths and dataset.has_depths}
    return {
        name: np.concatenate([episode.rectified(name, [frame]) for episode in episodes]) if is_read else None
        for name, is_read in wanted.items()
    }


def _last_alike(episode: Episode) -> NDArray[np.intp]:
    """For each frame, the last one before the scene changes."""
    lasts = np.append(np.flatnonzero(np.diff(episode.arrangements())), len(episode) - 1)
    return lasts[np.searchsorted(lasts, np.arange(len(episode)))]


def _largest_first(masks: NDArray[np.uint8], slots: torch.Tensor) -> tuple[NDArray[Any], torch.Tensor]:
    """The slot with most of an episode's pixels changes places with slot 0."""
    order, largest = np.arange(slots.shape[1]), int(np.bincount(masks.ravel()).argmax())
    order[[0, largest]] = largest, 0
    return order[masks], slots[:, order]
