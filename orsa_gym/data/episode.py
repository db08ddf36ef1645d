"""One episode of a dataset."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym.data.frames import as_intrinsics, known_depths, resample


class Episode:
    """Named arrays with one row a frame: `episode.images` or `episode["images"]`. Its length counts frames."""

    __slots__ = ("_arrays", "_frames", "_intrinsics")

    def __init__(self, arrays: dict[str, Any], frames: range, intrinsics: NDArray[np.float64] | None = None) -> None:
        """`intrinsics` are those of the dataset's camera, if frames have their own."""
        self._arrays, self._frames, self._intrinsics = arrays, frames, intrinsics

    def keys(self) -> list[str]:
        """The names of its arrays."""
        return list(self._arrays)

    def take(self, name: str, frames: Iterable[int]) -> NDArray[Any]:
        """Read only some frames of one array, as they are stored."""
        array, rows = self._arrays[name], (self._frames[frame] for frame in frames)
        return np.concatenate([array[row : row + 1] for row in rows])

    def rectified(self, name: str, frames: Iterable[int]) -> NDArray[Any]:
        """Read some frames of one array for a model: as `take` does, but seen through the dataset's one camera.

        Where frames have their own `intrinsics`, the `images`, `masks`, `alphas` and `depths` are resampled. Depths
        come as float32, with 0 where they are unknown.
        """
        frames = list(frames)
        values = self.take(name, frames)
        if self._intrinsics is not None and name in ("images", "masks", "alphas", "depths"):
            pairs = zip(values, as_intrinsics(self.take("intrinsics", frames)), strict=True)
            values = np.stack([resample(frame, own, self._intrinsics, blend=name == "images") for frame, own in pairs])
        return known_depths(values) if name == "depths" else values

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
