"""Running torch in the caller's process, which may share its cores with other jobs or be a forked worker."""

import ctypes
import multiprocessing
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from orsa_gym._errors import OrsaError

_IMPORTED_BY = os.getpid()
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def torch_threads(count: int = 1) -> Iterator[None]:
    """Use this many threads for the block, and the caller's number again after it.

    Torch's threads wait for each other in every operation, so one that loses its core to another job stalls them all.
    The number is not adapted to the load, because sums round differently with each number.
    """
    before = torch.get_num_threads()
    # A fork inherits OpenMP's pool without its threads, and would wait for them for ever.
    torch.set_num_threads(1 if count > 1 and _is_forked() else count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def return_free_pages() -> None:
    """Large temporaries land in ever new parts of glibc's heap, which keeps each page that was once touched."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(ctypes.c_size_t(0))


def cuda_is_lost() -> bool:
    """Whether this process was forked after its parent had touched CUDA, so that it can never use it."""
    return bool(torch.cuda._is_in_bad_fork())  # torch has no public way to ask


def check_reachable(device: str | torch.device) -> None:
    if cuda_is_lost() and str(device).startswith("cuda"):
        raise OrsaError(
            "A forked worker cannot use CUDA. Wrap the whole vector env in VectorSlotObservation, or start the "
            "workers with spawn: gym.make_vec(..., vector_kwargs={'context': 'spawn'})."
        )


def _is_forked() -> bool:
    is_worker = multiprocessing.parent_process() is not None
    return os.getpid() != _IMPORTED_BY or (is_worker and multiprocessing.get_start_method(allow_none=True) == "fork")
