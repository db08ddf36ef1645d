"""The optional arrays that models and metrics read, and the form that each must have."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError

Size = tuple[int, ...]


def _are_labels(values: NDArray[Any]) -> bool:
    whole = values.dtype.kind != "f" or (np.isfinite(values) & (values == values.round())).all()
    return bool(values.size and whole and values.min() >= 0)


_FORMS: dict[str, tuple[str, Callable[[NDArray[Any], Size], bool]]] = {
    "masks": ("whole numbers from 0, of shape (T, H, W)", lambda rows, _: rows.ndim == 3 and _are_labels(rows)),
    "depths": (
        "floats of the images' shape (T, H, W)",
        lambda rows, size: rows.shape[1:] == size and rows.dtype.kind == "f",
    ),
    "intrinsics": ("fx, fy, cx, cy (T, 4), or matrices (T, 3, 3)", lambda rows, _: rows.shape[1:] in ((4,), (3, 3))),
    "arrangement": ("one finite number a frame", lambda rows, _: rows.ndim == 1 and bool(np.isfinite(rows).all())),
    "object_present": ("booleans (T, N)", lambda rows, _: rows.ndim == 2 and bool(np.isin(rows, (0, 1)).all())),
    "object_positions": ("positions (T, N, 3)", lambda rows, _: rows.ndim == 3 and rows.shape[2] == 3),
}


def misfit(name: str, rows: NDArray[Any], image_size: Size) -> str | None:
    """Why no model or metric can use these rows under this name, if none can."""
    if name not in _FORMS or _FORMS[name][1](rows, image_size):
        return None
    return f"{name!r} must be {_FORMS[name][0]}, and is {rows.dtype} with a frame of shape {rows.shape[1:]}"


def is_usable(name: str, layout: Mapping[str, Any]) -> bool:
    """Whether a manifest's `depths` or `intrinsics` have their form. Any array may be stored under those names."""
    if name not in layout:
        return False
    empty = np.empty((0, *layout[name]["shape"]), layout[name]["dtype"])
    return not misfit(name, empty, tuple(layout["images"]["shape"][:2]))


def as_intrinsics(values: NDArray[Any]) -> NDArray[np.float64]:
    """Checked fx, fy, cx, cy (T, 4), from those or from matrices (T, 3, 3)."""
    if values.ndim == 3:
        if not np.allclose(values[:, [0, 1, 2, 2, 2], [1, 0, 0, 1, 2]], (0, 0, 0, 0, 1), atol=1e-3):
            raise OrsaError("A matrix of intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]].")
        values = values[:, [0, 1, 0, 1], [0, 1, 2, 2]]
    if not np.isfinite(values).all() or (values[:, :2] <= 0).any():
        raise OrsaError("intrinsics must be finite, with positive focal lengths: fx, fy, cx, cy in pixels.")
    return values.astype(np.float64)


def known_depths(depths: NDArray[Any]) -> NDArray[np.float32]:
    """With 0 wherever a sensor marks a gap, as 0, a negative number, infinity or NaN."""
    return np.where(np.isfinite(depths) & (depths > 0), depths, 0).astype(np.float32)
