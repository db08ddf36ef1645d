"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

inlined = njit(fastmath=True, error_model="numpy", inline="always")
# For a function that only kernels call, and that makes no array. It is cached as a part of them, and spared the
# atomic counting of references to its arrays.
helper = njit(fastmath=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


def compiled(function: Callable[..., Any], *, threaded: bool = False) -> Any:
    """Cached beside the source, or in the user's cache folder where the install is read-only.

    Only a `threaded` kernel gives up the GIL, since a short one would wait longer to get it back than it runs.
    A cached kernel is renewed only when its own file changes, so delete `__pycache__` after a change to one it calls.
    """
    try:
        return njit(function, fastmath=True, error_model="numpy", nogil=threaded, cache=True)
    except RuntimeError:  # no folder can be written
        return njit(function, fastmath=True, error_model="numpy", nogil=threaded)
