"""OCLOC's HDF5: a group for each split, and the viewpoints in a second file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import reading
from orsa_gym.camera import look_at
from orsa_gym.data.layouts import files
from orsa_gym.data.layouts.base import Layout, Options, Scene, import_extra

_MOST_SCENES = 10**7


class Ocloc(Layout):
    has_splits = True

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        self._group, second = self._split_of(source), source.with_stem(f"{source.stem}_viewpoint")
        self._camera = self.given_camera() if second.exists() else None
        self._viewpoints = self._split_of(second) if self._camera else None
        if len(self._group["image"]) > _MOST_SCENES:
            raise OrsaError(f"{source} claims more than {_MOST_SCENES:,} scenes.")
        self.places = len(self._group["image"]) * [source]

    @staticmethod
    def recognises(source: Path) -> bool:
        return source.suffix.lower() in (".h5", ".hdf5")

    def read(self, index: int) -> Scene:
        def views(group: Any, name: str) -> NDArray[Any]:
            files.check_size((*group[name].shape[1:], group[name].dtype.itemsize), self.source)
            return group[name][index] if self._group["image"].ndim == 5 else group[name][index][None]

        images = files.as_pictures(views(self._group, "image"), self.options.height)
        arrays: dict[str, Any] = {}
        if "segment" in self._group:
            labels = views(self._group, "segment").astype(np.int64)  # the highest is the background
            arrays["masks"] = files.as_masks(np.where(labels == labels.max(), 0, labels + 1), images[0])
        if self._viewpoints:
            # The cosine and sine of the azimuth and of the elevation, and the distance from the origin.
            cos, sin, level, rise, distance = views(self._viewpoints, "viewpoint").T
            arrays["poses"] = look_at((distance * [level * cos, level * sin, rise]).T, (0, 0, 0))
        return Scene(images, self._camera, arrays)

    def _split_of(self, path: Path) -> Any:
        with reading(path, OSError):
            file, split = import_extra("h5py").File(path), self.options.split or "train"
            if split not in file:
                raise OrsaError(f"{path} has no split {split!r}: choose one of {sorted(file)}.")
            return file[split]
