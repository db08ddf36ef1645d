"""Whether a writer is at work in a folder. It holds a lock there, which the system frees however its process ends."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, lock_descriptor, unlock_descriptor

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike

# Readers test a lock by taking it. On the lock that keeps rival jobs out, that could turn a starting writer away.
_LOCK = ".orsa-gym-writing"


@contextmanager
def announced(folder: Path) -> Iterator[Callable[[], None]]:
    """Show readers a writer, in a folder that it has claimed. Gives a check that the folder is still that one."""
    path = folder / _LOCK
    with FileLock(path, thread_local=False):
        held = path.stat()

        def is_held() -> bool:
            return path.exists() and os.path.samestat(path.stat(), held)

        def check() -> None:
            if not is_held():
                raise OrsaError(f"{folder} was removed, moved or replaced while a dataset was being written to it.")

        try:
            yield check
        finally:
            with suppress(OSError):
                if is_held():
                    path.unlink()


def is_being_written(folder: PathLike) -> bool:
    """Whether a `DatasetWriter` has the folder open, in any process. A writer that was killed counts as gone."""
    path = Path(folder) / _LOCK
    try:
        # NFS locks only files that are open for writing.
        with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
            if free := lock_descriptor(file.fileno(), blocking=False):
                unlock_descriptor(file.fileno())
    except (FileNotFoundError, NotADirectoryError):
        return False
    return not free
