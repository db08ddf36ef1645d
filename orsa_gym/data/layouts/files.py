"""Finding files, and reading arrays, as people really store them."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import reading
from orsa_gym._limits import MAX_EPISODE_BYTES, MAX_EPISODE_FRAMES

_MOST_MATRIX_BYTES = 2**16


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


def read_matrix(path: Path) -> NDArray[np.float64]:
    """A 3x4 or 4x4 matrix in text, row by row, with spaces, commas or semicolons between its numbers."""
    with reading(path):
        if path.stat().st_size > _MOST_MATRIX_BYTES:
            raise ValueError("it is too large for one matrix")
        text = re.sub("#.*", "", path.read_text("utf-8-sig"))
        numbers = np.array(re.findall(r"[^\s,;\[\]]+", text), float)
        if len(numbers) not in (12, 16):
            raise ValueError(f"it has {len(numbers)} numbers, and a pose needs 12 or 16, with decimal points")
        return numbers.reshape(-1, 4)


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
