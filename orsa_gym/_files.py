"""Where bundled files are, and the rules that every stored folder follows."""

import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from orsa_gym._errors import OrsaError
from orsa_gym._limits import MAX_JSON_BYTES

VERSION = version("orsa-gym")
PathLike = str | os.PathLike[str]
Kind = Literal["dataset", "model", "agent"]

DRAFT_SUFFIX = ".orsa-gym-draft"

_FORMAT_VERSIONS: dict[Kind, int] = {"dataset": 2, "model": 2, "agent": 2}
_INDEX_FILES: dict[Kind, str] = {"dataset": "manifest.json", "model": "config.json", "agent": "config.json"}


def bundled(*parts: str) -> Path:
    """A path under `envs/`, `assets/` or `agents/`, in a checkout or in an installed wheel."""
    package = Path(__file__).parent
    in_wheel = package / "_bundled"
    return (in_wheel if in_wheel.is_dir() else package.parent).joinpath(*parts)


def versions(*packages: str) -> dict[str, str]:
    """The installed versions of orsa-gym and `packages`, for a record of how something was made."""
    return {name: version(name) for name in ("orsa-gym", *packages)}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make a file's folder, and name the file in any error of the disk."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. What was saved before is whole.") from error


def write_atomically(path: Path, *pieces: bytes | memoryview) -> None:
    """Readers see the old file or the whole new one, whenever the process stops."""
    draft = path.with_name(f".{path.name}.{os.getpid()}{DRAFT_SUFFIX}")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def is_vacant(folder: Path) -> bool:
    """True if nothing is there but hidden files, such as a file browser's."""
    return not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))


def check_vacant(folder: Path, cure: str = "choose another folder") -> None:
    if not is_vacant(folder):
        raise OrsaError(f"{folder} already holds something: {cure}.")
    check_writable(folder)


def check_picture_path(path: Path, suffix: str) -> None:
    if path.suffix.lower() != suffix or path.is_dir():
        raise OrsaError(f"Cannot write a picture to {path}: name a file that ends in {suffix}.")
    check_writable(path.parent)


def check_writable(folder: Path) -> None:
    """Find out before a long job, and without making the folder, that it cannot be written."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise OrsaError(f"Cannot write to {folder}, since {nearest} is not a folder that you may write to.")


@contextmanager
def reading(path: Path, *failures: type[Exception]) -> Iterator[None]:
    """Report what goes wrong while interpreting a file as damage to that file."""
    failures += (ValueError, LookupError, TypeError, AttributeError, OverflowError, FileNotFoundError, RecursionError)
    try:
        yield
    except failures as error:
        if isinstance(error, OrsaError) and str(path.parent) in str(error):
            raise
        cause = f"no entry {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise OrsaError(f"{path} is damaged or missing ({cause}): restore it from a copy, or make it again.") from error


def read_json(path: Path) -> Any:
    with reading(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise OrsaError(f"{path} is over the limit of {MAX_JSON_BYTES >> 30} GB for a JSON file.")
        return json.loads(path.read_bytes())


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise OrsaError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise OrsaError(f"Cannot read {path} as TOML: {error}") from error


def index_path(folder: Path, kind: Kind) -> Path:
    return folder / _INDEX_FILES[kind]


def write_index(folder: Path, kind: Kind, entries: dict[str, Any]) -> None:
    """Write the JSON file that makes a folder a dataset, a model or an agent."""
    index = {"format": f"orsa-gym-{kind}", "format_version": _FORMAT_VERSIONS[kind], **entries}
    write_atomically(index_path(folder, kind), (json.dumps(index, indent=1) + "\n").encode())


def read_index(folder: Path, kind: Kind) -> dict[str, Any]:
    path = index_path(folder, kind)
    if not path.is_file():
        cause = f"it has no {path.name}" if folder.exists() else "there is no such folder"
        raise OrsaError(f"{folder} is not an orsa-gym {kind}: {cause}. Check the path.")
    with reading(path):
        index: dict[str, Any] = read_json(path)
        if index["format"] != f"orsa-gym-{kind}":
            raise OrsaError(f"{folder} is not an orsa-gym {kind}: its format is {index['format']!r}. Check the path.")
        if index["format_version"] > _FORMAT_VERSIONS[kind]:
            raise OrsaError(
                f"{path} has format version {index['format_version']}, and this orsa-gym reads up to "
                f"{_FORMAT_VERSIONS[kind]}: upgrade orsa-gym."
            )
    return index
