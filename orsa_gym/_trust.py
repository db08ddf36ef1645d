"""Importing what a stored config names, without running code that came in the same download."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from orsa_gym._errors import OrsaError


class _Guard:
    """An import finder that finds nothing, and raises for a module that lies inside its folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            # Its folders are resolved too, as the file itself may be a link into a download cache.
            places = (Path(spec.origin), *Path(spec.origin).absolute().parents)
            if any(place.resolve().is_relative_to(self._folder.resolve()) for place in places):
                raise OrsaError(
                    f"{self._folder} needs Python code from its own folder ({spec.origin}). Read that code, and if "
                    "you trust it, pass --trust-code (trust_code=True in Python)."
                )


@contextmanager
def guarding_imports(folder: Path, trust_code: bool) -> Iterator[None]:
    """Unless its code is trusted, refuse every import from inside the folder while the block runs."""
    if trust_code:
        yield
        return
    guard = _Guard(folder)
    sys.meta_path.insert(0, guard)
    try:
        yield
    finally:
        sys.meta_path.remove(guard)
