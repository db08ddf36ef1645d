"""NeRF's transforms.json, also as nerfstudio and instant-ngp write it: one scene, or a folder of them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from orsa_gym._errors import OrsaError
from orsa_gym._files import read_json, reading
from orsa_gym.data.layouts import files, pictures
from orsa_gym.data.layouts.base import Lens, Options, Scene, focal_share
from orsa_gym.data.layouts.views import View, ViewsLayout

_PINHOLES = {"PINHOLE", "SIMPLE_PINHOLE", "PERSPECTIVE", "OPENCV", "FULL_OPENCV", "RADIAL", "SIMPLE_RADIAL"}
_OTHER_LENSES = ("is_fisheye", "latlong", "equirectangular", "orthographic", "ftheta_p0", "ftheta_p1")
_DISTORTIONS = ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2", "distortion_params")
_NEGLIGIBLE_DISTORTION = 1e-3
_DEPTH_KEYS = ("depth_file_path", "depth_path")
_LISTS = "_filenames"

Entry = dict[str, Any]  # a frame's own keys over those that all share


class Nerf(ViewsLayout):
    has_splits = has_lenses = True

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        names = [f"transforms_{options.split}.json", "transforms.json"]
        if not options.split:
            names = ["transforms.json", "transforms_train.json"]
        scenes: dict[Path, Path] = {}
        for below in ("*/", ""):
            found = {path.parent: path for name in names[::-1] for path in files.in_order(source.glob(below + name))}
            scenes = found or scenes
        self.places = [source] if source.is_file() else files.in_order(scenes.values())
        if not self.places:
            raise OrsaError(f"{source} has no {' or '.join(names)}: name the file itself, or another split.")
        if source.is_dir() and source not in scenes:
            others = (folder for folder in files.in_order(source.glob("*/")) if folder not in scenes)
            self.notes.left_out(f"since they have no {' or '.join(names)}", (folder.name for folder in others))
        self.survey(self._all_views())

    @staticmethod
    def recognises(source: Path) -> bool:
        indexes = (any(source.glob(f"{below}transforms*.json")) for below in ("", "*/"))
        return any(indexes) or (source.suffix.lower() == ".json" and "frames" in read_json(source))

    def read(self, index: int) -> Scene:
        path = self.places[index]
        entries, listed = self._entries(path)
        found = [(entry, view) for entry in entries if (view := self._view(entry, path))]
        self.notes.absent += listed - len(found)
        for entry, _ in found:
            self._check_entry(entry, path)
        poses = [np.array(entry["transform_matrix"], float) for entry, _ in found]
        return self.scene([view for _, view in found], {"poses": poses})

    def _all_views(self) -> Iterator[View]:
        for path in self.places:
            with suppress(OrsaError), reading(path):  # a damaged scene is named in its turn, after those before it
                yield from filter(None, (self._view(entry, path) for entry in self._entries(path)[0]))

    def _entries(self, path: Path) -> tuple[list[Entry], int]:
        """The chosen split's frames, and how many it lists."""
        shared, split = read_json(path), self.options.split or "train"
        entries = [shared | frame for frame in shared["frames"]]
        lists = {
            key.removesuffix(_LISTS): set(map(_name, names))
            for key, names in shared.items()
            if key.endswith(_LISTS) and names is not None
        }
        if split in lists:
            chosen = [entry for entry in entries if _name(entry["file_path"]) in lists[split]]
        elif split == "train" or path.stem == f"transforms_{split}":
            others = set().union(*lists.values())
            chosen = [entry for entry in entries if _name(entry["file_path"]) not in others]
        else:
            raise OrsaError(f"{path} has no split {split!r}: choose one of {sorted({'train', *lists})}.")
        kept = {entry["file_path"] for entry in chosen}
        unchosen = (path.parent / entry["file_path"] for entry in entries if entry["file_path"] not in kept)
        self.notes.left_out(f"since they are not in the split {split!r}", unchosen)
        return chosen, max(len(chosen), len(lists.get(split, ())))

    def _view(self, entry: Entry, path: Path) -> View | None:
        def beside(*keys: str) -> Path | None:
            listed = next(filter(None, map(entry.get, keys)), None)
            found = files.find_file(path.parent, listed, pictures.MAPS) if listed else None
            if listed and not (found and found.suffix.lower() in pictures.MAPS):
                self.notes.left_out("since they are missing or in a format that is not read", [path.parent / listed])
                return None
            return found

        picture = files.find_file(path.parent, entry["file_path"], pictures.PICTURES)
        if picture is None:
            return None
        scale = entry.get("depth_unit_scale_factor", entry.get("integer_depth_scale"))
        if scale is not None and not 0 < float(scale) < math.inf:
            raise OrsaError(f"{path} has a depth scale of {scale}, which must be positive.")
        lens = partial(self._lens, entry, path)
        return View(picture, beside("mask_path"), beside(*_DEPTH_KEYS), None, scale and float(scale), lens)

    def _check_entry(self, entry: Entry, path: Path) -> None:
        models = (str(entry[key]).strip().upper() for key in ("camera_model", "camera_type") if entry.get(key))
        if others := [*(model for model in models if model not in _PINHOLES), *filter(entry.get, _OTHER_LENSES)]:
            raise OrsaError(
                f"{path} has a camera that is no pinhole ({others[0]}): convert its pictures to pinhole ones."
            )
        distortions = {key: np.abs(np.array(entry.get(key) or 0, float)).max() for key in _DISTORTIONS}
        if keys := [key for key, size in distortions.items() if size > _NEGLIGIBLE_DISTORTION]:
            self.notes.add("The lens's distortion was ignored, so undistort the images first", *keys)
        unread = (
            key for key in entry if key.endswith("_path") or key in ("time", "rolling_shutter", "transform_matrix_end")
        )
        known = ("file_path", "mask_path", *_DEPTH_KEYS)
        self.notes.left_out("since a dataset has no place for them", (key for key in unread if key not in known))

    def _lens(self, entry: Entry, path: Path, width: int, height: int) -> Lens:
        """Pixels in the file count on a picture of `w` by `h`, which may have been scaled since."""
        given = {
            key: float(value) for key in ("w", "h", "fl_x", "fl_y", "cx", "cy") if (value := entry.get(key)) is not None
        }
        w = given.get("w", given.get("h", height) * width / height)
        h = given.get("h", w * height / width)
        if not math.isclose(w / h, width / height, rel_tol=0.05 + 1 / min(width, height)):
            if math.isclose(h / w, width / height, rel_tol=0.05):
                raise OrsaError(f"{path} says {w:g}x{h:g} of a picture of {width}x{height}: it was turned since.")
            self.notes.add("Pictures of another shape than their w and h were taken to be stretched, not cropped", path)
        focals = [given[key] for key in ("fl_x", "fl_y") if key in given] or self._from_angles(entry, path, w, h)
        lens = Lens(focals[0] / w, focals[-1] / h, given.get("cx", w / 2) / w, given.get("cy", h / 2) / h)
        if not (np.isfinite(lens).all() and min(w, h, *focals) > 0):
            raise OrsaError(f"{path} must have positive and finite focal lengths and sizes, not {given}.")
        if "cx" in given and max(given["cx"], given.get("cy", 0)) <= 1 < min(w, h):
            raise OrsaError(f"{path} has cx {given['cx']:g}, which must be in pixels from the picture's left edge.")
        return lens

    def _from_angles(self, entry: Entry, path: Path, w: float, h: float) -> list[float]:
        """Focal lengths in pixels: across and down, or one for both."""
        focals = []
        for key, side in (("camera_angle_x", w), ("camera_angle_y", h)):
            if entry.get(key) is None:
                continue
            if 0 < float(entry[key]) < math.pi:
                focals.append(side * focal_share(float(entry[key])))
            elif self.options.fovy is None:
                raise OrsaError(f"{path} has {key} {entry[key]}, which must be in radians, between 0 and pi.")
        if not focals and self.options.fovy is None:
            raise OrsaError(f"{path} has neither camera_angle_x nor fl_x: give fovy.")
        return focals or [h]  # any will do, since fovy replaces it


def _name(listed: str) -> str:
    """The same for the ways in which a file may be listed."""
    path = PureWindowsPath(listed.strip())
    return (path.with_suffix("") if path.suffix.lower() in pictures.PICTURES else path).as_posix()
