"""What keeps a long job's work safe: a folder to itself, and time to save when it is told to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from orsa_gym._errors import OrsaError
from orsa_gym._files import DRAFT_SUFFIX, check_writable

SECONDS_PER_SAVE = 60

_LOCK = ".orsa-gym-lock"
_SECONDS_TO_INSIST = 1  # a shell may send one signal twice, to a process and to its group


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other jobs out of a folder. The system frees the lock however the process ends."""
    check_writable(folder)
    made = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise OrsaError(f"Another job is writing to {folder}: wait for it, or choose another folder.") from error
    try:
        for draft in folder.glob(f".*{DRAFT_SUFFIX}"):  # of a job that was killed
            draft.unlink()
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):  # those that stayed empty
            for path in made:
                path.rmdir()


@contextmanager
def stopping_safely() -> Iterator[Callable[[], bool]]:
    """Hold back Ctrl-C and SIGTERM until the block ends. Gives a function that says whether one is waiting.

    A second Ctrl-C does not wait.
    """
    waiting: list[tuple[int, float]] = []

    def hold(number: int, _: object) -> None:
        if waiting and number == signal.SIGINT and time.monotonic() - waiting[0][1] > _SECONDS_TO_INSIST:
            raise KeyboardInterrupt
        waiting.append((number, time.monotonic()))

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {n: signal.signal(n, hold) for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)}
    try:
        yield lambda: bool(waiting)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if waiting:
        signal.raise_signal(waiting[0][0])
        raise KeyboardInterrupt  # the caller's own handler let it pass, but the job is unfinished
