"""CLEVR-MultiView, as its generator writes it and as MulMON packs it."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from orsa_gym._errors import OrsaError
from orsa_gym._files import read_json
from orsa_gym.camera import look_at
from orsa_gym.data.layouts import files, pictures
from orsa_gym.data.layouts.base import Frame, Layout, Lens, Options, Scene, focal_share

_FIELD_OF_VIEW = 49.13  # degrees across the longer side, from Blender's 35 mm lens
_MOST_OBJECTS = 32


class _Generated(Layout):
    """Only the cameras' positions are stored. They look at the origin, with z up."""

    builds_poses = True

    def scene(
        self, entry: dict[str, Any], views: list[int], shots: Iterable[tuple[Path, Image.Image, NDArray[Any] | None]]
    ) -> Scene:
        """`shots` has the file, the picture and the mask of each of the `views`."""
        places = np.array(entry["camera"]["location"], float)
        self.notes.absent += len(places) - len(views)
        if not views:
            return Scene(0)
        frames = (
            Frame(
                path,
                picture,
                _lens(*picture.size),
                None if mask is None else _labels(mask, entry["depth_orders"][view]),
            )
            for view, (path, picture, mask) in zip(views, shots, strict=True)
        )
        return Scene(len(views), frames, {"poses": look_at(places[views], (0, 0, 0)), **_objects(entry, len(views))})


class Clevr(_Generated):
    """scenes/NAME.json, images/NAME_VV.png and, if there are any, masks/NAME_VV.npy."""

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        self.places = files.in_order(source.glob("scenes/*.json"))
        others = (folder.name for folder in files.in_order(source.glob("*/")))
        self.notes.left_out("since this layout has no such folder", sorted(set(others) - {"images", "masks", "scenes"}))

    @staticmethod
    def recognises(source: Path) -> bool:
        return (source / "images").is_dir() and any(source.glob("scenes/*.json"))

    def read(self, index: int) -> Scene:
        entry, stem, masked = read_json(self.places[index]), self.places[index].stem, (self.source / "masks").is_dir()
        found = {}
        for view in range(len(entry["camera"]["location"])):
            image = files.find_file(self.source / "images", f"{stem}_{view:02d}", pictures.PICTURES)
            mask = files.find_file(self.source / "masks", f"{stem}_{view:02d}", (".npy",))
            if image and (mask or not masked):
                found[view] = image, mask
        shots = (
            (
                image,
                pictures.read_picture(image, self.notes),
                files.load_arrays(mask, self.options.allow_pickle) if mask else None,
            )
            for image, mask in found.values()
        )
        return self.scene(entry, list(found), shots)


class Mulmon(_Generated):
    """clevr_mv_SPLIT.json, which names an archive of arrays for each scene."""

    has_splits = True

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        splits = {path.stem.rpartition("_")[2]: path for path in source.glob("clevr_*.json")}
        if source.is_dir() and (options.split or "train") not in splits:
            raise OrsaError(f"{source} has no split {options.split or 'train'!r}: choose one of {sorted(splits)}.")
        index = splits[options.split or "train"] if source.is_dir() else source
        self._entries = read_json(index)["scenes"]
        self.places = len(self._entries) * [index]

    @staticmethod
    def recognises(source: Path) -> bool:
        return any(source.glob("clevr_*.json")) or (source.suffix.lower() == ".json" and "scenes" in read_json(source))

    def read(self, index: int) -> Scene:
        entry = self._entries[index]
        folder = self.places[index].parent
        # MulMON's own loader starts from the folder above.
        found = (
            files.find_file(root, entry["data_path"], pictures.ARRAYS) for root in (folder, folder.resolve().parent)
        )
        path = next(filter(None, found), None)
        if path is None:
            return self.scene(entry, [], [])
        arrays = files.load_arrays(path, self.options.allow_pickle)
        frames = np.asarray(arrays["images"])
        self.notes.left_out("since a dataset has no place for them", sorted(arrays.keys() - {"images", "masks"}))
        if frames.ndim == 4 and (frames[..., 3:] != frames[:1, :1, :1, 3:]).any():
            self.notes.add("The images' channels after the third were left out, as MulMON leaves them.")
        shown = pictures.as_pictures(frames[..., :3] if frames.ndim == 4 else frames)
        masks = arrays.get("masks", len(shown) * [None])
        return self.scene(entry, list(range(len(shown))), zip(len(shown) * [path], shown, masks, strict=True))


def _lens(width: int, height: int) -> Lens:
    focal = max(width, height) * focal_share(math.radians(_FIELD_OF_VIEW))
    return Lens(focal / width, focal / height)


def _objects(entry: dict[str, Any], views: int) -> dict[str, NDArray[Any]]:
    if "objects" not in entry:
        return {}
    if len(entry["objects"]) > _MOST_OBJECTS:
        raise ValueError(f"it has more than {_MOST_OBJECTS} objects")
    positions = np.zeros((views, _MOST_OBJECTS, 3), np.float32)
    positions[:, : len(entry["objects"])] = np.reshape([one["3d_coords"] for one in entry["objects"]], (-1, 3))
    present = np.tile(np.arange(_MOST_OBJECTS) < len(entry["objects"]), (views, 1))
    return {"object_positions": positions, "object_present": present}


def _labels(mask: NDArray[Any], depth_order: list[int]) -> NDArray[np.int64]:
    """A mask's first channel ranks the objects by depth, so it changes from view to view."""
    ranks = np.atleast_3d(mask)[..., 0].astype(np.int64)
    return np.array([-1, *depth_order])[ranks] + 1
