"""CLEVR-MultiView, as its generator writes it and as MulMON packs it."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import read_json
from orsa_gym.camera import look_at
from orsa_gym.data.layouts import files
from orsa_gym.data.layouts.base import Layout, Options, Scene, fovy_from_side

_FIELD_OF_VIEW = 49.13  # degrees across the longer side, from Blender's 35 mm lens
_MOST_OBJECTS = 32


class Clevr(Layout):
    """scenes/NAME.json, images/NAME_VV.png and, if there are any, masks/NAME_VV.npy."""

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        self.places = files.in_order(source.glob("scenes/*.json"))

    @staticmethod
    def recognises(source: Path) -> bool:
        return (source / "images").is_dir() and any(source.glob("scenes/*.json"))

    def read(self, index: int) -> Scene:
        entry, stem, masked = read_json(self.places[index]), self.places[index].stem, (self.source / "masks").is_dir()
        found = {}
        for view in range(len(entry["camera"]["location"])):
            image = files.find_file(self.source / "images", f"{stem}_{view:02d}", files.PICTURES)
            mask = files.find_file(self.source / "masks", f"{stem}_{view:02d}", (".npy",))
            if image and (mask or not masked):
                found[view] = image, mask
        images = files.read_pictures([image for image, _ in found.values()], self.options.height)
        masks = [files.load_arrays(mask, self.options.allow_pickle) for _, mask in found.values() if mask]
        return _scene(entry, list(found), images, masks, self.options)


class Mulmon(Layout):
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
        path = files.find_file(self.places[index].parent, entry["data_path"], (".npz", ".npy"))
        if path is None:
            return _scene(entry, [], [], [], self.options)
        arrays = files.load_arrays(path, self.options.allow_pickle)
        frames = np.asarray(arrays["images"])
        images = files.as_pictures(frames[..., :3] if frames.ndim == 4 else frames, self.options.height)
        return _scene(entry, list(range(len(images))), images, arrays.get("masks", []), self.options)


def _scene(entry: dict[str, Any], views: list[int], images: list[NDArray[Any]], masks: Any, options: Options) -> Scene:
    """Only the cameras' positions are stored. They look at the origin, with z up."""
    places = np.array(entry["camera"]["location"], float)
    if not views:
        return Scene([], absent=len(places))
    arrays: dict[str, Any] = {"poses": look_at(places[views], (0, 0, 0))}
    if len(masks):
        labels = [_labels(mask, entry["depth_orders"][view]) for view, mask in zip(views, masks, strict=True)]
        arrays["masks"] = files.as_masks(np.stack(labels), images[0])
    if "objects" in entry:
        if len(entry["objects"]) > _MOST_OBJECTS:
            raise ValueError(f"it has more than {_MOST_OBJECTS} objects")
        positions = np.zeros((len(views), _MOST_OBJECTS, 3), np.float32)
        positions[:, : len(entry["objects"])] = np.reshape([one["3d_coords"] for one in entry["objects"]], (-1, 3))
        present = np.tile(np.arange(_MOST_OBJECTS) < len(entry["objects"]), (len(views), 1))
        arrays |= {"object_positions": positions, "object_present": present}
    if (options.axes, options.up) != ("opengl", "z"):
        raise OrsaError("CLEVR's cameras have known axes: leave axes and up out.")
    height, width, _ = images[0].shape
    camera = options.camera(fovy_from_side(_FIELD_OF_VIEW, max(height, width), height))
    return Scene(images, camera, arrays, len(places) - len(views))


def _labels(mask: NDArray[Any], depth_order: list[int]) -> NDArray[np.int64]:
    """A mask's first channel ranks the objects by depth, so it changes from view to view."""
    ranks = np.atleast_3d(mask)[..., 0].astype(np.int64)
    return np.array([-1, *depth_order])[ranks] + 1
