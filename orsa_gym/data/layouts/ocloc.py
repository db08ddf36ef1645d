"""OCLOC's HDF5: a group for each split, and the viewpoints in a second file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import reading
from orsa_gym.camera import look_at
from orsa_gym.data.layouts import files, pictures
from orsa_gym.data.layouts.base import Frame, Layout, Options, Scene, import_extra

_MOST_SCENES = 10**7
_OTHER_NAMES = {
    "train": ["training"],
    "valid": ["val", "validation"],
    "test": ["testing", "test_1"],
    "general": ["generalization", "test_2"],
}


class Ocloc(Layout):
    has_splits = builds_poses = True

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        self._group = self._split_of(source)
        if "image" not in self._group and "viewpoint" in self._group:
            raise OrsaError(f"{source} holds only viewpoints: name the file with the images, and it will be found.")
        if len(self._group["image"]) > _MOST_SCENES:
            raise OrsaError(f"{source} claims more than {_MOST_SCENES:,} scenes.")
        self.places = len(self._group["image"]) * [source]
        self._viewpoints = self._find_viewpoints()
        unread = set(self._group) - {"image", "segment", "viewpoint"}
        self.notes.left_out("since a dataset has no place for them", sorted(unread))

    @staticmethod
    def recognises(source: Path) -> bool:
        return source.suffix.lower() in (".h5", ".hdf5")

    def read(self, index: int) -> Scene:
        def views(group: Any, name: str) -> NDArray[Any]:
            files.check_size((*group[name].shape[1:], group[name].dtype.itemsize), self.source)
            return group[name][index] if self._group["image"].ndim == 5 else group[name][index][None]

        shown, arrays = pictures.as_pictures(views(self._group, "image")), {}
        masks: Any = len(shown) * [None]
        if "segment" in self._group:
            labels = pictures.as_maps(views(self._group, "segment")).astype(np.int64)  # the highest is the background
            masks = np.where(labels == labels.max(), 0, labels + 1)
        if self._viewpoints:
            # The cosine and sine of the azimuth and of the elevation, and the distance from the origin.
            cos, sin, level, rise, distance = views(self._viewpoints, "viewpoint").T
            arrays["poses"] = look_at((distance * [level * cos, level * sin, rise]).T, (0, 0, 0))
        frames = [Frame(self.source, picture, mask=mask) for picture, mask in zip(shown, masks, strict=True)]
        return Scene(len(frames), frames, arrays)

    def _find_viewpoints(self) -> Any:
        """In the same file, or in one whose name also has the word `viewpoint`, at any place."""
        if "viewpoint" in self._group:
            return self._group
        others = [path for path in files.in_order(self.source.parent.glob("*viewpoint*")) if self.recognises(path)]
        others = [path for path in others if path.name != self.source.name]
        second = next((path for path in others if _is_partner(path.stem, self.source.stem)), None)
        if second is None:
            if others:
                self.notes.add("There are no poses, since no file of viewpoints is named after the source", *others)
            return None
        group = self._split_of(second)
        with reading(second):
            if len(group["viewpoint"]) != len(self.places):
                raise OrsaError(f"{second} has {len(group['viewpoint'])} scenes, and {self.source} {len(self.places)}.")
        return group

    def _split_of(self, path: Path) -> Any:
        with reading(path, OSError):
            file, split = import_extra("h5py").File(path), self.options.split or "train"
            name = next((name for name in (split, *_OTHER_NAMES.get(split, ())) if name in file), None)
            if name is None:
                raise OrsaError(f"{path} has no split {split!r}: choose one of {sorted(file)}.")
            return file[name]


def _is_partner(name: str, source: str) -> bool:
    words = name.split("_")
    return any(
        word in ("viewpoint", "viewpoints") and words[:n] + words[n + 1 :] == source.split("_")
        for n, word in enumerate(words)
    )
