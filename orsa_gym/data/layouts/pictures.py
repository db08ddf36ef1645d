"""Reading photos, masks and depth maps."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from orsa_gym._errors import OrsaError
from orsa_gym._files import reading
from orsa_gym._limits import MAX_LABEL, MAX_STORED_SIDE
from orsa_gym.data.layouts.base import Notes
from orsa_gym.data.layouts.files import load_arrays

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
ARRAYS = (".npy", ".npz")
MAPS = (*PICTURES, *ARRAYS, ".pfm")  # what a mask or a depth map may be

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")
_BAD_PICTURE = (OSError, SyntaxError, Image.DecompressionBombError)
_MOST_GREYS = 32  # a mask from black to white with more is one soft outline, not so many objects


def is_picture(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return path.suffix.lower() in PICTURES and path.is_file()
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except (Image.UnidentifiedImageError, ValueError):
        return False


def read_picture(path: Path, notes: Notes, upright: bool = False) -> Image.Image:
    """`upright` follows a photo's orientation tag. Poses are of the pixels as stored, so they need it off."""
    with _opened(path, upright) as file:
        if getattr(file, "is_animated", False):
            notes.add("Only the first picture was read of", path)
        if file.mode == "F":
            return as_pictures(np.asarray(file)[None])[0]
        if file.mode.startswith("I"):  # 16 bits, which Pillow would clip
            return Image.fromarray((np.asarray(file) >> 8).astype(np.uint8)).convert("RGB")
        return file.convert("RGBA" if file.has_transparency_data else "RGB")


def as_pictures(frames: NDArray[Any]) -> list[Image.Image]:
    """From (T, H, W), (T, H, W, C) or (T, 3, H, W), in 0..255 or as floats in 0..1."""
    if frames.dtype.kind == "f" and frames.max() <= 1:
        frames = 255 * frames
    if frames.ndim == 4 and frames.shape[1] == 3 and frames.shape[3] > 4:
        frames = frames.transpose(0, 2, 3, 1)
    if frames.ndim == 4 and frames.shape[3] == 1:
        frames = frames[..., 0]
    if (
        frames.ndim < 3
        or frames.shape[3:] not in ((), (2,), (3,), (4,))
        or not 0 <= frames.min() <= frames.max() <= 255
    ):
        raise ValueError(f"images must be (T, H, W, C) in 0..255, not {frames.dtype} of shape {frames.shape}")
    pictures = (Image.fromarray(frame.round().astype(np.uint8)) for frame in frames)
    return [picture.convert("RGBA" if picture.has_transparency_data else "RGB") for picture in pictures]


def read_map(path: Path, allow_pickle: bool, upright: bool = False) -> NDArray[Any]:
    """The values (H, W) of a file with one channel. A colour counts as one number, and what is transparent as 0."""
    if path.suffix.lower() in ARRAYS:
        loaded = load_arrays(path, allow_pickle)
        arrays = list(loaded.values()) if isinstance(loaded, dict) else [loaded]
        with reading(path):
            if len(arrays) != 1:
                raise ValueError("it must hold one array")
            return as_maps(arrays[0][None])[0]
    with _opened(path, upright) as file:
        if len(file.getbands()) == 1:
            return np.asarray(file)
        red, green, blue, alpha = np.asarray(file.convert("RGBA"), np.int32).transpose(2, 0, 1)
    values = np.where((red == green) & (green == blue), red, 1 << 24 | red << 16 | green << 8 | blue)
    return values if (alpha >= 128).all() else np.where(alpha >= 128, np.maximum(values, 1), 0)


def as_maps(values: NDArray[Any]) -> NDArray[Any]:
    """Masks or depths (T, H, W), from those with or without an axis for their one channel."""
    if values.ndim == 4 and 1 in (values.shape[1], values.shape[3]):
        values = values.squeeze(3 if values.shape[3] == 1 else 1)
    if values.ndim != 3 or values.dtype.kind not in "buif" or not values.size:
        raise ValueError(f"a mask or a depth map must be (H, W), not {values.dtype} of shape {values.shape[1:]}")
    return values


def read_mask(path: Path, allow_pickle: bool, upright: bool = False) -> NDArray[Any]:
    if path.suffix.lower() in (".jpg", ".jpeg"):  # too lossy for labels
        with _opened(path, upright) as file:
            return np.asarray(file.convert("L")) >= 128
    mask = read_map(path, allow_pickle, upright)
    return mask >= 0.5 if mask.dtype.kind == "f" and mask.max() <= 1 else mask


def is_visualisation(path: Path) -> bool:
    """Whether a depth file has 8 bits a channel, and so no true distances."""
    if path.suffix.lower() in ARRAYS:
        return False
    with _opened(path, upright=False) as file:
        return not file.mode.startswith(("I", "F"))


def scene_labels(masks: NDArray[Any], notes: Notes) -> NDArray[Any] | None:
    """Labels that hold across a scene's masks (T, H, W), with 0 for the background; None if there are too many.

    Labels from 0 to 255 stay as they are. Of colours and other values, the background is the most common one along
    the border, or black if that occurs and none fills half of the border.
    """
    values, indices = np.unique(masks, return_inverse=True)
    if (values[0], values[-1]) == (0, 255) and len(values) > _MOST_GREYS:
        notes.add("Masks with soft edges were cut at half their brightness, into one object and the background.")
        return masks >= 128
    if len(values) > MAX_LABEL + 1:
        return None
    if set(values) <= {0, 255} or set(values) <= {0, 65535}:
        return masks > 0
    if values[0] == 0 and values[-1] <= MAX_LABEL and (values % 1 == 0).all():
        return masks
    border = np.concatenate([indices[:, [0, -1]].ravel(), indices[:, :, [0, -1]].ravel()])
    shares = np.bincount(border, minlength=len(values)) / len(border)
    background = 0 if values[0] == 0 and shares.max() <= 0.5 else shares.argmax()
    return np.where(indices == background, 0, indices + (indices < background))


@contextmanager
def _opened(path: Path, upright: bool) -> Iterator[Image.Image]:
    with reading(path, *_BAD_PICTURE), Image.open(path, formats=_FORMATS) as file:
        if max(file.size) > MAX_STORED_SIDE:
            raise OrsaError(f"{path} is {file.width}x{file.height}, and the limit is {MAX_STORED_SIDE} a side.")
        if upright:
            ImageOps.exif_transpose(file, in_place=True)
        yield file
