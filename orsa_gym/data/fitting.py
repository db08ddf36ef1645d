"""Fitting imported scenes to what a dataset's episodes share: one image size, one camera and the same arrays."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from orsa_gym._errors import OrsaError
from orsa_gym._limits import MAX_LABEL, MAX_STORED_SIDE
from orsa_gym.camera import Camera
from orsa_gym.data.arrays import known_depths
from orsa_gym.data.dataset import Dataset
from orsa_gym.data.layouts.base import Frame, Layout, Lens, Options, Scene, focal_share
from orsa_gym.data.layouts.files import check_size

_MOST_RATIO = 1.25  # between sizes, and between scenes' focal lengths, that count as a little uneven
_SAME_LENS = 1e-5
_DIGITS = 9  # so that a plain camera comes out as one

Box = tuple[float, float, float, float]  # left, top, right and bottom, in shares of a picture
_WHOLE: Box = (0, 0, 1, 1)


class Fitter:
    """The first scene sets the size, the camera and the arrays, unless a dataset was already begun."""

    def __init__(self, reader: Layout, begun: Dataset | None) -> None:
        self._reader, self._options, self._notes = reader, reader.options, reader.notes
        self.camera = begun.camera if begun else None
        self._size = begun.image_size[::-1] if begun else None  # width first, as in Pillow
        self._names = set(begun.names) if begun else None

    def fit(self, scene: Scene) -> dict[str, Any]:
        """The arrays of an episode."""
        columns = defaultdict(list)
        for frame in scene.frames:
            for name, value in self._fit_frame(frame).items():
                columns[name].append(value)
            check_size((scene.count, *columns["images"][0].shape), frame.place.parent)
        lenses = np.array(columns.pop("lenses", []))
        arrays = {name: np.stack(rows) for name, rows in columns.items()} | scene.arrays
        if "masks" in arrays:
            arrays |= self._labels(scene, arrays.pop("masks"))
        if arrays["alphas"].min() == 255 and "alphas" not in (self._names or ()):
            del arrays["alphas"]
        if "poses" in arrays and not len(lenses):
            self._notes.add("The poses were left out, since the source has no field of view: give fovy to keep them.")
            del arrays["poses"]
        if "poses" in arrays:
            arrays |= self._fit_lenses(arrays, lenses)
        elif (self._options.fovy, self._options.axes, self._options.up) != (None, Options.axes, Options.up):
            self._notes.add("fovy, axes and up were not used, since no poses were read.")
        if self._options.depth_scale and "depths" not in arrays:
            self._notes.add("depth_scale was not used, since no depth was read.")
        self._names = self._names or set(arrays)
        if missing := self._names - arrays.keys():
            raise OrsaError(f"It has no {' and no '.join(sorted(missing))}, unlike the first scene: import it apart.")
        self._notes.left_out("since the first scene has none", sorted(arrays.keys() - self._names))
        return {name: rows for name, rows in arrays.items() if name in self._names}

    def _fit_frame(self, frame: Frame) -> dict[str, Any]:
        size, box = self._crop(frame)
        picture, fitted = frame.picture, {"alphas": np.full(size[::-1], 255, np.uint8)}
        if picture.mode == "RGBA":  # what is transparent becomes white, as NeRF's scenes expect
            fitted["alphas"] = _scaled(picture.getchannel("A"), size, box, Image.Resampling.BILINEAR)
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
        fitted["images"] = _scaled(picture, size, box, Image.Resampling.BILINEAR)
        if frame.mask is not None:
            fitted["masks"] = self._scaled_map(frame, frame.mask.astype(np.int32), size, box)
        if frame.depth is not None:
            fitted["depths"] = self._scaled_map(frame, known_depths(frame.depth), size, box)
        elif self._reader.has_depths:
            self._notes.add("Depth is 0, for unknown, in the views that have none", frame.place)
            fitted["depths"] = np.zeros(size[::-1], np.float32)
        if lens := self._lens(frame):
            left, top, right, bottom = box
            fitted["lenses"] = np.subtract(lens, (0, 0, left, top)) / (2 * [right - left, bottom - top])
        return fitted

    def _crop(self, frame: Frame) -> tuple[tuple[int, int], Box]:
        """The dataset's size, and the middle part of the frame that has its shape."""
        width, height = frame.picture.size
        rows = self._options.height or height
        own = max(1, round(width * rows / height)), rows
        if max(own) > MAX_STORED_SIDE:
            raise OrsaError(f"{frame.place} would be {own[0]}x{own[1]}, and the limit is {MAX_STORED_SIDE} a side.")
        size = self._size = self._size or own
        if own == size:
            return size, _WHOLE
        ratios = np.divide(own, size)
        if not (frame.lens or self._options.height or _are_near(ratios)):
            raise OrsaError(
                f"{frame.place} has another size ({width}x{height}) than the first picture ({size[0]}x{size[1]}): "
                "give height to scale and crop all to one."
            )
        self._notes.add(f"Pictures of another size were scaled and cropped to {size[0]}x{size[1]}", frame.place)
        excess = np.divide((width, height), size)
        across, down = excess.min() / excess
        return size, ((1 - across) / 2, (1 - down) / 2, (1 + across) / 2, (1 + down) / 2)

    def _scaled_map(self, frame: Frame, values: NDArray[Any], size: tuple[int, int], box: Box) -> NDArray[Any]:
        height, width = values.shape
        if not math.isclose(width / height, frame.picture.width / frame.picture.height, rel_tol=0.1):
            self._notes.add("A mask or a depth map of another shape was stretched to its picture's", frame.place)
        return _scaled(Image.fromarray(values), size, box, Image.Resampling.NEAREST)

    def _labels(self, scene: Scene, masks: NDArray[Any]) -> dict[str, NDArray[np.uint8]]:
        labels = scene.as_labels(masks)
        if labels is not None and 0 <= labels.min() <= labels.max() <= MAX_LABEL:
            return {"masks": labels.astype(np.uint8)}
        if "masks" in (self._names or ()):
            raise OrsaError(f"Its masks must have labels from 0 to {MAX_LABEL}, or that many colours.")
        self._notes.add(f"The masks were left out, since they need labels from 0 to {MAX_LABEL}, or that many colours.")
        return {}

    def _lens(self, frame: Frame) -> Lens | None:
        """The user's field of view replaces the source's. The pixels' shape and the principal point stay."""
        if self._options.fovy is None:
            return frame.lens
        lens = frame.lens or Lens(frame.picture.height / frame.picture.width, 1)
        fy = focal_share(math.radians(self._options.fovy))
        return lens._replace(fx=lens.fx * fy / lens.fy, fy=fy)

    def _fit_lenses(self, arrays: dict[str, Any], lenses: NDArray[np.float64]) -> dict[str, Any]:
        """Each frame's own intrinsics, if the dataset has that array."""
        _, height, width, _ = arrays["images"].shape
        sides, first = np.array([width, height, width, height]), self._names is None
        if first:
            self.camera = self._common_camera(lenses, width, height)
        if self.camera is None:
            return {}
        wanted = self.camera.intrinsics(width=width, height=height) / sides
        if not first and not any(map(_are_near, lenses[:, :2] / wanted[:2])):
            angle = 2 * math.degrees(math.atan(0.5 / np.median(lenses[:, 1])))
            raise OrsaError(
                f"It sees {angle:.1f}°, and the first scene {self.camera.fovy_degrees:.1f}°: import it apart."
            )
        differ = not np.allclose(lenses, wanted, rtol=0, atol=_SAME_LENS)
        later_ones_may = self._reader.has_lenses and len(self._reader.places) > 1
        kept = (differ or later_ones_may) if self._names is None else "intrinsics" in self._names
        if differ and kept:
            self._notes.add(
                f"The frames' lenses differ: models see all through one of {self.camera.fovy_degrees:.1f}°."
            )
        elif differ:
            self._notes.add("The frames' own intrinsics were left out, since the dataset was begun without any.")
        return {"intrinsics": (lenses * sides).astype(np.float32)} if kept else {}

    def _common_camera(self, lenses: NDArray[np.float64], width: int, height: int) -> Camera:
        """The widest that sees nothing outside any of the frames."""
        start, end = (-lenses[:, 2:] / lenses[:, :2]).max(0), ((1 - lenses[:, 2:]) / lenses[:, :2]).min(0)
        if (end <= start).any():
            raise OrsaError("Its frames' principal points are so far apart that they share no view.")
        across, down = end - start
        return Camera(
            round(2 * math.degrees(math.atan(down / 2)), _DIGITS),
            self._options.axes,
            self._options.up,
            pixel_aspect=round(across / width / (down / height), _DIGITS),
            principal_point=tuple((start / (start - end)).round(_DIGITS)),
        )


def _are_near(ratios: NDArray[np.float64]) -> bool:
    return bool((np.maximum(ratios, 1 / ratios) <= _MOST_RATIO).all())


def _scaled(picture: Image.Image, size: tuple[int, int], box: Box, how: Image.Resampling) -> NDArray[Any]:
    return np.asarray(picture.resize(size, how, tuple(np.multiply(box, 2 * picture.size))))
