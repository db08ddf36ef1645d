"""Reading a dataset. Shards are memory-mapped, so only the frames asked for are loaded."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple
from itertools import pairwise
from pathlib import Path
from typing import Any, overload

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike, index_path, read_index, reading
from orsa_gym.camera import Camera
from orsa_gym.data.arrays import is_usable
from orsa_gym.data.episode import Episode, Origin
from orsa_gym.data.presence import is_being_written
from orsa_gym.data.shards import check_offsets, digest_of, open_shard, shard_name

__all__ = ["Dataset", "Episode", "is_being_written", "load_dataset", "posed_camera"]


class Dataset(Sequence[Episode]):
    """A sequence of episodes. While a writer adds to the folder, it holds those saved before its last `refresh`.

    Attributes:
        camera: Describes the poses, or None if there are none.
        consecutive: Whether an episode's frames follow each other in time.
        names: The arrays that every episode has.
        image_size: Height and width.
        has_depths: Whether it has `depths` that a model can use.
        made_with: The settings and versions that made it.
    """

    def __init__(self, folder: Path, _shards: int | None = None) -> None:
        self.folder, self._place = folder, folder.absolute()
        self._episodes: list[Episode] = []
        self._digests: list[str | None] = []
        self._shards = 0
        present = {path.name for path in folder.glob("shard-*.safetensors")}
        self._manifest_stamp = _stamp(index_path(folder, "dataset"))
        manifest = self._manifest = read_index(folder, "dataset")
        with reading(index_path(folder, "dataset")):
            self.camera = Camera(**manifest["camera"]) if manifest["camera"] else None
            self.consecutive = bool(manifest["consecutive"])
            self.made_with: dict[str, Any] = manifest["made_with"]
            self.names = tuple(manifest["arrays"])
            height, width, _ = manifest["arrays"]["images"]["shape"]
            self.image_size: tuple[int, int] = (height, width)
            self.has_depths = is_usable("depths", manifest["arrays"])
            rectifying = self.camera if is_usable("intrinsics", manifest["arrays"]) else None
            self._origin = Origin(folder, self.image_size, rectifying)
            self._take_up(_shards)
            if not self._episodes:
                raise ValueError("it lists no episode")
        self._first_stamp = _stamp(self._path(0))
        if _shards is None and present & {shard_name(self._shards + n) for n in range(1, len(present) + 1)}:
            raise OrsaError(f"{self._path(self._shards)} is missing, though later shards are there: restore it.")

    @property
    def being_written(self) -> bool:
        """Whether a writer is still at work, in any process. A writer that was killed counts as gone.

        Ask before `refresh`: if the answer is no, that refresh gets the last episodes.
        """
        return is_being_written(self._place)

    def refresh(self) -> int:
        """Append the episodes that were saved since, and return how many. Only new shards are opened."""
        before, stamp = len(self), _stamp(index_path(self._place, "dataset"))
        if _stamp(self._path(0)) != self._first_stamp:
            raise OrsaError(f"{self.folder} was removed, moved or replaced while it was being read.")
        if stamp != self._manifest_stamp:
            self._manifest, self._manifest_stamp = read_index(self._place, "dataset"), stamp
        with reading(index_path(self._place, "dataset")):
            self._take_up()
        return len(self) - before

    def fingerprint(self, episodes: int | None = None) -> str:
        """A hash of the camera and of every array of the first so many episodes; by default of all.

        It stays the same when the dataset grows, moves or is cut into other shards. Episodes are hashed when they are
        written, so no frame is read, except in format version 1.
        """
        count = len(self) if episodes is None else episodes
        check_integer(f"The number of episodes to fingerprint in {self.folder}", count, 0, len(self))
        for index, episode in enumerate(self._episodes[:count]):
            self._digests[index] = self._digests[index] or digest_of({name: episode[name] for name in self.names})
        facts = [
            self.camera and astuple(self.camera),
            self.consecutive,
            self._manifest["arrays"],
            self._digests[:count],
        ]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    def __len__(self) -> int:
        return len(self._episodes)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        return self._episodes[index]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process maps the files for itself, and sees the same episodes."""
        return Dataset, (self._place, self._shards)

    def _path(self, shard: int) -> Path:
        listed = self._manifest["shards"]
        return self._place / (Path(listed[shard]["file"]).name if shard < len(listed) else shard_name(shard))

    def _take_up(self, most: int | None = None) -> None:
        """Open the shards that the manifest lists, then those that a writer has saved after them."""
        listed, layout = self._manifest["shards"], self._manifest["arrays"]
        while self._shards != most:
            path, offsets = self._path(self._shards), None
            if self._shards < len(listed):
                check_offsets(offsets := listed[self._shards]["offsets"], layout)
            elif most is None and (self._manifest["format_version"] == 1 or not path.exists()):
                return
            shard = open_shard(path, layout, offsets)
            self._episodes += [Episode(shard.arrays, range(*span), self._origin) for span in pairwise(shard.offsets)]
            self._digests += shard.digests
            self._shards += 1


def load_dataset(folder: PathLike | Dataset) -> Dataset:
    """Open a folder that `collect`, `import` or `DatasetWriter` wrote."""
    return folder if isinstance(folder, Dataset) else Dataset(Path(folder))


def posed_camera(dataset: Dataset) -> Camera:
    """The dataset's camera, for work that cannot do without poses."""
    if dataset.camera is None or "poses" not in dataset.names:
        raise OrsaError(f"{dataset.folder} has no camera poses, and this model needs them: record `poses` too.")
    return dataset.camera


def _stamp(path: Path) -> tuple[int, ...] | None:
    """It changes when the file is replaced."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
