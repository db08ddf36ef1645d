"""Finding and reading pictures and arrays as people really store them."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from orsa_gym._errors import OrsaError
from orsa_gym._files import reading
from orsa_gym._limits import MAX_EPISODE_BYTES, MAX_EPISODE_FRAMES, MAX_LABEL, MAX_STORED_SIDE

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
_BAD_PICTURE = (OSError, SyntaxError, Image.DecompressionBombError)


def in_order(paths: Iterable[Path]) -> list[Path]:
    """With 2 before 10, and without what file browsers and archivers leave behind."""
    visible = (path for path in paths if not path.name.startswith(".") and path.name != "__MACOSX")
    return sorted(visible, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)), path))


def find_file(folder: Path, listed: str, suffixes: Sequence[str]) -> Path | None:
    """A file that an index in `folder` names: perhaps without its extension, or by its path on another machine."""
    path = PureWindowsPath(listed.strip())
    tails = [Path(*path.parts[n:]) for n in range(1, len(path.parts))] if path.anchor else []
    for stem in (path.as_posix(), *tails):
        for suffix in ("", *suffixes, *map(str.upper, suffixes)):
            if (candidate := folder / f"{stem}{suffix}").is_file():
                return candidate
    return None


def is_picture(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return path.suffix.lower() in PICTURES and path.is_file()
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except Image.UnidentifiedImageError:
        return False


def read_pictures(paths: Sequence[Path], height: int | None, upright: bool = False) -> list[NDArray[np.uint8]]:
    """`upright` follows a photo's orientation tag. Poses are of the pixels as stored, so they need it off."""
    pictures: list[NDArray[np.uint8]] = []
    for path in paths:
        with reading(path, *_BAD_PICTURE), Image.open(path, formats=_FORMATS) as file:
            if max(file.size) > MAX_STORED_SIDE:
                raise OrsaError(f"{path} is {file.width}x{file.height}, and the limit is {MAX_STORED_SIDE} a side.")
            pictures.append(_as_rgb(ImageOps.exif_transpose(file) if upright else file, height))
        if pictures[-1].shape != pictures[0].shape:
            raise OrsaError(f"{path} has another size or shape than {paths[0]}: a dataset's images must share one.")
        check_size((len(paths), *pictures[0].shape), path.parent)
    return pictures


def as_pictures(frames: NDArray[Any], height: int | None) -> list[NDArray[np.uint8]]:
    """From (T, H, W) or (T, H, W, C), in 0..255 or as floats in 0..1."""
    if frames.dtype.kind == "f" and frames.max() <= 1:
        frames = 255 * frames
    if frames.ndim not in (3, 4) or not 0 <= frames.min() <= frames.max() <= 255:
        raise ValueError(f"images must be (T, H, W, C) in 0..255, not {frames.dtype} of shape {frames.shape}")
    if frames.ndim == 4 and frames.shape[3] == 1:
        frames = frames[..., 0]
    return [_as_rgb(Image.fromarray(frame.round().astype(np.uint8)), height) for frame in frames]


def as_masks(labels: NDArray[Any], picture: NDArray[Any]) -> NDArray[np.uint8]:
    """Labels (T, H, W), at the size of a picture."""
    if labels.ndim != 3 or not 0 <= labels.min() <= labels.max() <= MAX_LABEL:
        raise ValueError(f"masks must be (T, H, W), with labels from 0 to {MAX_LABEL}")
    size = picture.shape[1], picture.shape[0]
    return np.array([Image.fromarray(one).resize(size, Image.Resampling.NEAREST) for one in labels.astype(np.uint8)])


def load_arrays(path: Path, allow_pickle: bool) -> Any:
    """An array, or a dictionary of them."""
    with reading(path, EOFError, MemoryError, OSError, zipfile.BadZipFile):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size((1, sum(member.file_size for member in archive.infolist())), path)
        try:
            with path.open("rb") as file:
                loaded = np.load(file, allow_pickle=allow_pickle)
                if isinstance(loaded, np.lib.npyio.NpzFile):
                    return {name: _unboxed(array) for name, array in loaded.items()}
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise OrsaError(
                f"{path} needs unpickling, which can run any code. If you trust it, give --allow-pickle."
            ) from error
    return _unboxed(loaded)


def check_size(shape: Sequence[int], place: Path) -> None:
    """Refuse a scene of bytes with this shape, frames first, before it is read."""
    if shape[0] > MAX_EPISODE_FRAMES or np.prod(shape, dtype=float) > MAX_EPISODE_BYTES:
        raise OrsaError(
            f"A scene of {place} is over {MAX_EPISODE_FRAMES:,} frames or {MAX_EPISODE_BYTES >> 30} GB: "
            "split it, or give a smaller height."
        )


def _unboxed(array: Any) -> Any:
    return np.array(array.tolist())[()] if getattr(array, "dtype", None) == np.dtype(object) else array


def _as_rgb(picture: Image.Image, height: int | None) -> NDArray[np.uint8]:
    """What is transparent becomes white, as NeRF's scenes expect."""
    if picture.mode.startswith("I"):  # 16 bits, which Pillow would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("RGB")
    if height and height != picture.height:
        width = max(1, round(picture.width * height / picture.height))
        picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(picture)
