"""Writing a dataset, one episode at a time."""

import json
import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, check_vacant, index_path, read_index, versions, write_index
from orsa_gym._long_jobs import SECONDS_PER_SAVE, claimed
from orsa_gym.camera import Camera, as_camera, as_poses, camera_entries
from orsa_gym.data.arrays import as_intrinsics, is_usable, misfit
from orsa_gym.data.dataset import load_dataset
from orsa_gym.data.presence import announced
from orsa_gym.data.shards import check_episode_size, layout_of, read_offsets, shard_name, write_shard

_SHARD_BYTES, _SHARD_EPISODES = 64 * 2**20, 10_000


class DatasetWriter:
    """Use it in a `with` block. The folder is a whole dataset after each save, and other processes may read it.

    Args:
        folder: A new or empty folder.
        camera: Describes the poses; needed when there are any.
        consecutive: True if an episode's frames follow each other in time, False for unordered views of a scene.
        made_with: Settings to record in the manifest, as JSON values.
        resume: Add to the dataset in the folder, if there is one. It must have been made with the same settings.
        save_seconds: Save when an episode is added this long after the last save; by default a minute. It also saves
            whenever 64 MB are waiting.
    """

    def __init__(
        self,
        folder: PathLike,
        camera: Camera | None = None,
        *,
        consecutive: bool = False,
        made_with: dict[str, Any] | None = None,
        resume: bool = False,
        save_seconds: float | None = None,
    ) -> None:
        self._save_seconds = SECONDS_PER_SAVE if save_seconds is None else save_seconds
        if not (isinstance(self._save_seconds, int | float | np.number) and self._save_seconds >= 0):
            raise OrsaError(f"save_seconds must be a number of at least 0, not {save_seconds!r}.")
        self._folder, self._saved_at = Path(folder).absolute(), time.monotonic()
        self._manifest: dict[str, Any] = {
            "camera": _as_json(camera_entries(as_camera(camera))),
            "consecutive": bool(consecutive),
            "made_with": _as_json({**(made_with or {}), "versions": versions()}),
            "arrays": {},
            "shards": [],
        }
        self._waiting: list[dict[str, NDArray[Any]]] = []
        self._waiting_bytes = self._episodes = self._shards = 0
        self._has_manifest = self._closed = False
        self._misfits: set[str] = set()
        with ExitStack() as stack:
            stack.enter_context(claimed(self._folder))
            self._open(Path(folder), resume)
            self._check_folder = stack.enter_context(announced(self._folder))
            self._claim = stack.pop_all()

    @property
    def episodes(self) -> int:
        """How many the dataset has so far, saved or not."""
        return self._episodes

    def add_episode(self, images: ArrayLike, **arrays: ArrayLike) -> None:
        """Add uint8 `images` (T, H, W, 3), and any other arrays of T rows, such as `poses` and `masks`.

        `depths` are floats (T, H, W): distances along the optical axis in the poses' unit, 0 or NaN where unknown.
        `intrinsics` (T, 4) are each frame's own `fx, fy, cx, cy`, as `Camera.from_intrinsics` takes them, or matrices
        (T, 3, 3). Models see such frames resampled to the dataset's camera.
        """
        if self._closed:
            raise OrsaError(f"The writer of {self._folder} is closed: open another with resume=True.")
        episode = {name: _as_array(name, values) for name, values in {"images": images, **arrays}.items()}
        self._check(episode)
        if "poses" in episode:
            episode["poses"] = as_poses(episode["poses"], episode["images"].shape[:1])
        layout = layout_of(episode)
        if self._manifest["camera"] and is_usable("intrinsics", layout):
            as_intrinsics(episode["intrinsics"])
        first = self._manifest["arrays"] or layout
        for name in sorted(first.keys() | layout.keys()):
            if first.get(name) != layout.get(name):
                raise OrsaError(
                    f"Episodes must hold the same arrays: {name!r} is {layout.get(name, 'absent')} in this one "
                    f"and {first.get(name, 'absent')} in the first."
                )
        self._warn_of_misfits(episode)
        self._manifest["arrays"] = first
        self._waiting.append(episode)
        self._episodes += 1
        self._waiting_bytes += sum(array.nbytes for array in episode.values())
        full = self._waiting_bytes >= _SHARD_BYTES or len(self._waiting) >= _SHARD_EPISODES
        if full or time.monotonic() - self._saved_at >= self._save_seconds:
            self.flush()

    def flush(self) -> None:
        """Save the waiting episodes now, so that readers can see them."""
        if self._waiting:
            self._write_shard()
            # Readers find later shards by their names. Listing each at once would make writing quadratic.
            if not self._has_manifest:
                self._write_manifest()

    def close(self) -> None:
        """Save what is waiting, and free the folder."""
        if self._closed:
            return
        self._closed = True
        with self._claim:
            if self._waiting:
                self._write_shard()
            if self._shards:
                self._check_folder()
                self._check_shards(range(len(self._manifest["shards"])))
            if self._shards > len(self._manifest["shards"]):
                self._write_manifest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, folder: Path, resume: bool) -> None:
        if not index_path(folder, "dataset").exists():
            # A job that was killed during its first save leaves a shard without a manifest.
            if not (resume and [path.name for path in folder.glob("[!.]*")] == [shard_name(0)]):
                check_vacant(folder)
            return
        if not resume:
            check_vacant(folder, "resume it, or choose another folder")
        dataset, stored = load_dataset(folder), read_index(folder, "dataset")
        old, new = ({**one, **one["made_with"]} for one in (stored, self._manifest))
        for name in sorted(new.keys() - {"made_with", "versions", "arrays", "shards"}):
            if old.get(name) != new[name]:
                raise OrsaError(f"{folder} was begun with another {name}: give the same, or choose another folder.")
        self._manifest = {name: stored[name] for name in self._manifest}
        self._episodes, self._shards = len(dataset), dataset._shards

    def _check(self, episode: dict[str, NDArray[Any]]) -> None:
        images = episode["images"]
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[-1] != 3 or not images.size:
            raise OrsaError(f"images must be uint8 of shape (T, H, W, 3), not {images.dtype} of shape {images.shape}.")
        for name, array in episode.items():
            if array.shape[:1] != images.shape[:1]:
                raise OrsaError(f"{name!r} has shape {array.shape}: it needs a row for each of {len(images)} images.")
        if "poses" in episode and self._manifest["camera"] is None:
            raise OrsaError("Poses need a camera: pass camera=orsa_gym.Camera(fovy_degrees).")
        check_episode_size(len(images), layout_of(episode))

    def _warn_of_misfits(self, episode: dict[str, NDArray[Any]]) -> None:
        """They are no error, since a program may keep arrays of its own under any name."""
        for name, array in episode.items():
            if name not in self._misfits and (reason := misfit(name, array, episode["images"].shape[1:3])):
                self._misfits.add(name)
                warnings.warn(f"For models and metrics {reason}. It is stored as it is.", stacklevel=3)

    def _check_shards(self, numbers: range) -> None:
        listed = self._manifest["shards"]
        for number in numbers:
            name = Path(listed[number]["file"]).name if number < len(listed) else shard_name(number)
            if not (self._folder / name).exists():
                raise OrsaError(f"{self._folder / name} was removed while the dataset was being written.")

    def _write_shard(self) -> None:
        self._check_folder()
        self._check_shards(range(self._shards)[-1:])
        write_shard(self._folder / shard_name(self._shards), self._waiting)
        self._shards += 1
        self._waiting, self._waiting_bytes, self._saved_at = [], 0, time.monotonic()

    def _write_manifest(self) -> None:
        listed = self._manifest["shards"]
        names = map(shard_name, range(len(listed), self._shards))
        shards = listed + [{"file": name, "offsets": read_offsets(self._folder / name)} for name in names]
        write_index(self._folder, "dataset", self._manifest | {"shards": shards})
        self._manifest["shards"], self._has_manifest = shards, True


def _as_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """A copy that safetensors can store."""
    if name == "__metadata__":
        raise OrsaError("safetensors keeps the name '__metadata__' for itself: choose another.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise OrsaError(f"{name!r} must have the same shape in every frame.") from error
    if array.dtype.kind not in "buif" or array.dtype.itemsize > 8:
        raise OrsaError(f"{name!r} must hold numbers of up to 64 bits or booleans, not {array.dtype}.")
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _as_json(value: Any) -> Any:
    """As it will read back from the manifest."""
    try:
        return json.loads(json.dumps(value))
    except (TypeError, ValueError) as error:
        raise OrsaError(f"made_with must hold JSON values: {error}.") from error
