"""Writing a dataset, one episode at a time."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, check_vacant, versions, write_atomically, write_index
from orsa_gym.camera import Camera, check_poses

_SHARD_BYTES = 64 * 2**20


class DatasetWriter:
    """Use it in a `with` block. The folder is a whole dataset after each shard, so a stopped run keeps those.

    Args:
        folder: A new or empty folder.
        camera: Describes the poses; needed when there are any.
        consecutive: True if an episode's frames follow each other in time, False for unordered views of a scene.
        made_with: Settings to record in the manifest, as JSON values.
    """

    def __init__(
        self,
        folder: PathLike,
        camera: Camera | None = None,
        *,
        consecutive: bool = False,
        made_with: dict[str, Any] | None = None,
    ) -> None:
        self._folder = Path(folder)
        check_vacant(self._folder)
        self._manifest: dict[str, Any] = {
            "camera": asdict(camera) if camera else None,
            "consecutive": consecutive,
            "made_with": {**(made_with or {}), "versions": versions()},
            "arrays": {},
            "shards": [],
        }
        self._waiting: list[dict[str, NDArray[Any]]] = []
        self._waiting_bytes = 0

    def add_episode(self, images: ArrayLike, **arrays: ArrayLike) -> None:
        """Add uint8 `images` (T, H, W, 3), and any other arrays of T rows, such as `poses` (T, 7) and `masks`."""
        episode = {name: np.array(values, order="C") for name, values in {"images": images, **arrays}.items()}
        self._check(episode)
        if "poses" in episode:
            episode["poses"] = episode["poses"].astype(np.float32)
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
        if self._waiting_bytes >= _SHARD_BYTES:
            self._write_shard()

    def close(self) -> None:
        if self._waiting:
            self._write_shard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self, episode: dict[str, NDArray[Any]]) -> None:
        images = episode["images"]
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[-1] != 3 or not images.size:
            raise OrsaError(f"images must be uint8 of shape (T, H, W, 3), not {images.dtype} of shape {images.shape}.")
        for name, array in episode.items():
            if array.dtype.kind not in "buif":
                raise OrsaError(f"{name!r} must hold numbers or booleans, not {array.dtype}.")
            if array.shape[:1] != images.shape[:1]:
                raise OrsaError(f"{name!r} has shape {array.shape}: it needs a row for each of {len(images)} images.")
        if "poses" in episode:
            if self._manifest["camera"] is None:
                raise OrsaError("Poses need a camera: pass camera=orsa_gym.Camera(fovy_degrees).")
            check_poses(episode["poses"].reshape(len(images), -1))

    def _write_shard(self) -> None:
        shards = self._manifest["shards"]
        name = f"shard-{len(shards):05d}.safetensors"
        arrays = {key: np.concatenate([episode[key] for episode in self._waiting]) for key in self._manifest["arrays"]}
        write_atomically(self._folder / name, safetensors.numpy.save(arrays))
        offsets = np.cumsum([0, *(len(episode["images"]) for episode in self._waiting)])
        shards.append({"file": name, "offsets": offsets.tolist()})
        self._waiting, self._waiting_bytes = [], 0
        write_index(self._folder, "dataset", self._manifest)
