"""Reading a dataset. Shards are memory-mapped, so only the frames asked for are loaded."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike, index_path, read_index, reading
from orsa_gym._limits import MAX_EPISODE_BYTES, MAX_EPISODE_FRAMES, MAX_STORED_SIDE
from orsa_gym.camera import Camera


class Episode:
    """Named arrays with one row a frame: `episode.images` or `episode["images"]`. Its length counts frames."""

    __slots__ = ("_arrays", "_frames")

    def __init__(self, arrays: dict[str, Any], frames: range) -> None:
        self._arrays, self._frames = arrays, frames

    def keys(self) -> list[str]:
        return list(self._arrays)

    def take(self, name: str, frames: Iterable[int]) -> NDArray[Any]:
        """Read only some frames of one array."""
        array, rows = self._arrays[name], (self._frames[frame] for frame in frames)
        return np.concatenate([array[row : row + 1] for row in rows])

    def arrangements(self) -> NDArray[np.int64]:
        """For each frame, how often the scene has changed before it: all 0 without an `arrangement` array."""
        return self["arrangement"] if "arrangement" in self else np.zeros(len(self), np.int64)

    def __len__(self) -> int:
        return len(self._frames)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][self._frames.start : self._frames.stop]

    def __getattr__(self, name: str) -> NDArray[Any]:
        if name.startswith("_") or name not in self._arrays:
            raise AttributeError(f"This episode has no array {name!r}.")
        return self[name]


class Dataset(Sequence[Episode]):
    """A sequence of episodes.

    Attributes:
        camera: Describes the poses, or None if there are none.
        consecutive: Whether an episode's frames follow each other in time.
        names: The arrays that every episode has.
        image_size: Height and width.
        made_with: The settings and versions that made it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._episodes: list[Episode] = []
        manifest = read_index(folder, "dataset")
        with reading(index_path(folder, "dataset")):
            self.camera = Camera(**manifest["camera"]) if manifest["camera"] else None
            self.consecutive = bool(manifest["consecutive"])
            self.made_with: dict[str, Any] = manifest["made_with"]
            self.names = tuple(manifest["arrays"])
            height, width, _ = manifest["arrays"]["images"]["shape"]
            self.image_size: tuple[int, int] = (height, width)
            layout = {name: (array["dtype"], array["shape"]) for name, array in manifest["arrays"].items()}
            for shard in manifest["shards"]:
                offsets = shard["offsets"]
                if offsets[0] != 0 or min(np.diff(offsets)) < 1:
                    raise ValueError("episode offsets must rise from 0")
                check_episode_size(max(np.diff(offsets)), layout)
                arrays = _map_shard(folder / Path(shard["file"]).name, manifest["arrays"], offsets[-1])
                self._episodes += [Episode(arrays, range(*span)) for span in pairwise(offsets)]
            if not self._episodes:
                raise ValueError("it lists no episode")

    def __len__(self) -> int:
        return len(self._episodes)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        return self._episodes[index]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process maps the files for itself."""
        return Dataset, (self.folder,)


def load_dataset(folder: PathLike | Dataset) -> Dataset:
    """Open a folder that `collect`, `import` or `DatasetWriter` wrote."""
    return folder if isinstance(folder, Dataset) else Dataset(Path(folder))


def posed_camera(dataset: Dataset) -> Camera:
    """The dataset's camera, for work that cannot do without poses."""
    if dataset.camera is None or "poses" not in dataset.names:
        raise OrsaError(f"{dataset.folder} has no camera poses, and this model needs them: record `poses` too.")
    return dataset.camera


def check_episode_size(frames: int, layout: dict[str, tuple[Any, Sequence[int]]]) -> None:
    """`layout` has each array's type, and its shape for one frame."""
    check_integer("The number of frames in an episode", frames, 1, MAX_EPISODE_FRAMES)
    for side in layout["images"][1][:2]:
        check_integer("An image's side", side, 1, MAX_STORED_SIDE)
    if np.dtype(layout["images"][0]) != np.uint8 or layout["images"][1][2] != 3:
        raise OrsaError("images must be uint8, with 3 channels.")
    frame_bytes = sum(np.dtype(kind).itemsize * np.prod(shape, dtype=float) for kind, shape in layout.values())
    if frames * frame_bytes > MAX_EPISODE_BYTES:
        raise OrsaError(f"An episode is over the limit of {MAX_EPISODE_BYTES >> 30} GB: split it.")


def _map_shard(path: Path, layout: dict[str, Any], frames: int) -> dict[str, Any]:
    with reading(path, SafetensorError):
        file = safe_open(path, "numpy")
        arrays = {name: file.get_slice(name) for name in layout}
        for name, array in arrays.items():
            if array.get_shape() != [frames, *layout[name]["shape"]] or array[:1].dtype != layout[name]["dtype"]:
                raise ValueError(f"{name!r} is not what the manifest describes")
    return arrays
