"""Writing a dataset, one episode at a time."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, check_vacant, index_path, read_index, versions, write_atomically, write_index
from orsa_gym._long_jobs import SECONDS_PER_SAVE, claimed
from orsa_gym.camera import Camera, as_poses, camera_entries
from orsa_gym.data.dataset import check_episode_size, load_dataset

_SHARD_BYTES = 64 * 2**20


class DatasetWriter:
    """Use it in a `with` block. It saves at least once a minute, and the folder is a whole dataset after each save.

    Args:
        folder: A new or empty folder.
        camera: Describes the poses; needed when there are any.
        consecutive: True if an episode's frames follow each other in time, False for unordered views of a scene.
        made_with: Settings to record in the manifest, as JSON values.
        resume: Add to the dataset in the folder, if there is one. It must have been made with the same settings.
    """

    def __init__(
        self,
        folder: PathLike,
        camera: Camera | None = None,
        *,
        consecutive: bool = False,
        made_with: dict[str, Any] | None = None,
        resume: bool = False,
    ) -> None:
        self._folder, self._saved_at = Path(folder), time.monotonic()
        self._manifest: dict[str, Any] = {
            "camera": camera_entries(camera),
            "consecutive": consecutive,
            "made_with": json.loads(json.dumps({**(made_with or {}), "versions": versions()})),
            "arrays": {},
            "shards": [],
        }
        self._waiting: list[dict[str, NDArray[Any]]] = []
        self._waiting_bytes = 0
        with ExitStack() as stack:
            stack.enter_context(claimed(self._folder))
            self._open(resume)
            self._claim = stack.pop_all()

    @property
    def episodes(self) -> int:
        """How many the dataset has so far."""
        return sum(len(shard["offsets"]) - 1 for shard in self._manifest["shards"]) + len(self._waiting)

    def add_episode(self, images: ArrayLike, **arrays: ArrayLike) -> None:
        """Add uint8 `images` (T, H, W, 3), and any other arrays of T rows, such as `poses` and `masks`."""
        episode = {name: np.array(values, order="C") for name, values in {"images": images, **arrays}.items()}
        self._check(episode)
        if "poses" in episode:
            episode["poses"] = as_poses(episode["poses"], episode["images"].shape[:1])
        layout = {name: {"dtype": array.dtype.name, "shape": list(array.shape[1:])} for name, array in episode.items()}
        first = self._manifest["arrays"] or layout
        for name in sorted(first.keys() | layout.keys()):
            if first.get(name) != layout.get(name):
                raise OrsaError(
                    f"Episodes must hold the same arrays: {name!r} is {layout.get(name, 'absent')} in this one "
                    f"and {first.get(name, 'absent')} in the first."
                )
        self._manifest["arrays"] = layout
        self._waiting.append(episode)
        self._waiting_bytes += sum(array.nbytes for array in episode.values())
        if self._waiting_bytes >= _SHARD_BYTES or time.monotonic() - self._saved_at >= SECONDS_PER_SAVE:
            self._write_shard()

    def close(self) -> None:
        with self._claim:
            if self._waiting:
                self._write_shard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, resume: bool) -> None:
        if not index_path(self._folder, "dataset").exists():
            # A job that was killed during its first save leaves a shard without a manifest.
            if not (resume and [path.name for path in self._folder.glob("[!.]*")] == [_shard_name(0)]):
                check_vacant(self._folder)
            return
        if not resume:
            check_vacant(self._folder, "resume it, or choose another folder")
        load_dataset(self._folder)  # it names any damage
        stored = read_index(self._folder, "dataset")
        old, new = ({**one, **one["made_with"]} for one in (stored, self._manifest))
        for name in sorted(new.keys() - {"made_with", "versions", "arrays", "shards"}):
            if old.get(name) != new[name]:
                raise OrsaError(
                    f"{self._folder} was begun with another {name}: give the same, or choose another folder."
                )
        self._manifest = {name: stored[name] for name in self._manifest}

    def _check(self, episode: dict[str, NDArray[Any]]) -> None:
        images = episode["images"]
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[-1] != 3 or not images.size:
            raise OrsaError(f"images must be uint8 of shape (T, H, W, 3), not {images.dtype} of shape {images.shape}.")
        for name, array in episode.items():
            if array.dtype.kind not in "buif":
                raise OrsaError(f"{name!r} must hold numbers or booleans, not {array.dtype}.")
            if array.shape[:1] != images.shape[:1]:
                raise OrsaError(f"{name!r} has shape {array.shape}: it needs a row for each of {len(images)} images.")
        if "poses" in episode and self._manifest["camera"] is None:
            raise OrsaError("Poses need a camera: pass camera=orsa_gym.Camera(fovy_degrees).")
        check_episode_size(len(images), {name: (array.dtype, array.shape[1:]) for name, array in episode.items()})

    def _write_shard(self) -> None:
        shards = self._manifest["shards"]
        name = _shard_name(len(shards))
        arrays = {key: np.concatenate([episode[key] for episode in self._waiting]) for key in self._manifest["arrays"]}
        write_atomically(self._folder / name, safetensors.numpy.save(arrays))
        offsets = np.cumsum([0, *(len(episode["images"]) for episode in self._waiting)])
        shards.append({"file": name, "offsets": offsets.tolist()})
        self._waiting, self._waiting_bytes, self._saved_at = [], 0, time.monotonic()
        write_index(self._folder, "dataset", self._manifest)


def _shard_name(number: int) -> str:
    return f"shard-{number:05d}.safetensors"
