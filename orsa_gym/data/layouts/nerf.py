"""NeRF's transforms.json: one scene, or a folder of them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from orsa_gym._errors import OrsaError
from orsa_gym._files import read_json
from orsa_gym.data.layouts import files
from orsa_gym.data.layouts.base import Layout, Options, Scene, fovy_from_side

_TOLERANCE = 0.02


class Nerf(Layout):
    has_splits = True

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        names = [f"transforms_{options.split}.json"] if options.split else ["transforms.json", "transforms_train.json"]
        found = (files.in_order(source.glob(below + name)) for below in ("", "*/") for name in names)
        self.places = [source] if source.is_file() else next(filter(None, found), [])
        if not self.places:
            raise OrsaError(f"{source} has no {' or '.join(names)}: name the file itself, or another split.")

    @staticmethod
    def recognises(source: Path) -> bool:
        indexes = (any(source.glob(f"{below}transforms*.json")) for below in ("", "*/"))
        return any(indexes) or (source.suffix.lower() == ".json" and "frames" in read_json(source))

    def read(self, index: int) -> Scene:
        path = self.places[index]
        listed = (shared := read_json(path))["frames"]
        pictures = [files.find_file(path.parent, frame["file_path"], files.PICTURES) for frame in listed]
        frames = [shared | frame for frame, picture in zip(listed, pictures, strict=True) if picture]
        if not frames:
            return Scene([], absent=len(listed))
        images = files.read_pictures(list(filter(None, pictures)), self.options.height)
        fovy = self.options.fovy
        if fovy is None:
            with Image.open(next(filter(None, pictures))) as first:
                angles = [self._fovy({"w": first.width, "h": first.height} | frame, path) for frame in frames]
            if np.ptp(angles) > _TOLERANCE * (fovy := float(np.median(angles))):
                raise OrsaError(f"The frames of {path} differ in field of view, and a dataset has one: give fovy.")
        poses = [np.array(frame["transform_matrix"], float) for frame in frames]
        return Scene(images, self.options.camera(fovy), {"poses": poses}, len(listed) - len(frames))

    def _fovy(self, frame: dict[str, Any], path: Path) -> float:
        width, height = float(frame["w"]), float(frame["h"])
        unusual = [float(frame.get("cx", width / 2)) / width - 0.5, float(frame.get("cy", height / 2)) / height - 0.5]
        unusual += [float(frame.get("fl_x", 1)) / float(frame.get("fl_y", frame.get("fl_x", 1))) - 1]
        if max(map(abs, [*unusual, float(frame.get("k1", 0))])) > _TOLERANCE:
            self.notes.add("The lens's distortion, offset or oblong pixels were ignored: undistort the images first.")
        if focal := frame.get("fl_y", frame.get("fl_x")):
            return 2 * math.degrees(math.atan(height / 2 / float(focal)))
        for key, side in (("camera_angle_y", height), ("camera_angle_x", width)):
            if key in frame:
                if not 0 < float(frame[key]) < math.pi:
                    raise OrsaError(f"{path} has {key} {frame[key]}, which must be in radians, between 0 and pi.")
                return fovy_from_side(math.degrees(float(frame[key])), side, height)
        raise OrsaError(f"{path} has neither camera_angle_x nor fl_x: give fovy.")
