"""One episode of a dataset."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera
from orsa_gym.data.arrays import as_intrinsics, known_depths, misfit
from orsa_gym.data.resampling import PLANES, resample


class Origin(NamedTuple):
    """What an episode knows of its dataset."""

    folder: Path
    image_size: tuple[int, int]
    camera: Camera | None  # only if frames have their own intrinsics


class Episode:
    """Named arrays with one row a frame: `episode.images` or `episode["images"]`. Its length counts frames."""

    __slots__ = ("_arrays", "_frames", "_origin")

    def __init__(self, arrays: dict[str, Any], frames: range, origin: Origin) -> None:
        self._arrays, self._frames, self._origin = arrays, frames, origin

    def keys(self) -> list[str]:
        """The names of its arrays."""
        return list(self._arrays)

    def take(self, name: str, frames: Iterable[int]) -> NDArray[Any]:
        """Read only some frames of one array, as they are stored."""
        array, rows = self._arrays[name], (self._frames[frame] for frame in frames)
        return np.concatenate([array[row : row + 1] for row in rows])

    def rectified(self, name: str, frames: Iterable[int]) -> NDArray[Any]:
        """Read some frames of one array for a model: as `take` does, but seen through the dataset's one camera.

        Where frames have their own `intrinsics`, images, masks, alphas and depths are resampled. Depths
        come as float32, with 0 where they are unknown. An array that lacks the form for its name is refused.
        """
        frames = list(frames)
        values = self._checked(name, self.take(name, frames))
        _, (height, width), camera = self._origin
        if camera and name in PLANES:
            sides = np.array([width, height, width, height])
            lenses = as_intrinsics(self.take("intrinsics", frames)) / sides
            wanted = np.array(camera.intrinsics(width=width, height=height)) / sides
            values = np.stack([resample(name, frame, own, wanted) for frame, own in zip(values, lenses, strict=True)])
        if name == "masks" and values.dtype != np.uint8:
            return values.astype(np.int64)
        if name == "object_present":
            return values.astype(bool)
        return known_depths(values) if name == "depths" else values

    def arrangements(self) -> NDArray[np.int64]:
        """For each frame, how often the scene has changed before it: all 0 without an `arrangement` array."""
        if "arrangement" not in self:
            return np.zeros(len(self), np.int64)
        return self._checked("arrangement", self["arrangement"])

    def _checked(self, name: str, rows: NDArray[Any]) -> NDArray[Any]:
        if reason := misfit(name, rows, self._origin.image_size):
            raise OrsaError(f"Cannot use {self._origin.folder}: {reason}. Write it again, or under another name.")
        return rows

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
