"""Other forms of the few torch functions that ONNX lacks or computes badly, so that no model need avoid them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class Rewrites(TorchFunctionMode):
    """Within it, those functions take their other forms."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _FORMS.get(function, function)(*args, **kwargs or {})


class _Solved(NamedTuple):
    result: Tensor


def _solve(matrices: Tensor, sides: Tensor) -> _Solved:
    """Gauss-Jordan elimination of (..., D, D) and (..., D, R). A pivot's row is marked, where LAPACK would swap it."""
    size = matrices.shape[-1]
    rows, order = torch.cat([matrices, sides], -1), torch.arange(size, device=matrices.device)[:, None]
    unused, pivots = torch.ones_like(rows[..., :1]), []
    for _ in range(size):
        column, rows = rows[..., :1], rows[..., 1:]
        pivot = (order == (column.abs() * unused).argmax(-2, keepdim=True)).to(rows.dtype)
        scaled = pivot.mT @ rows / (pivot.mT @ column)
        rows, unused = rows * (1 - pivot) - (column * (1 - pivot) - pivot) * scaled, unused - pivot
        pivots.append(pivot)
    return _Solved(torch.cat(pivots, -1).mT @ rows)


def _clamp(values: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """The exporter needs both bounds in the values' own type."""
    if values.is_floating_point():
        min, max = (float(bound) if isinstance(bound, int) else bound for bound in (min, max))
    return torch.clamp(values, min, max)


def _log_sigmoid(logits: Tensor) -> Tensor:
    """ONNX Runtime's sigmoid is exactly 0 far below zero, where its log would be infinite."""
    return -functional.softplus(-logits)


def _argsort(values: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """ONNX's TopK is stable."""
    return values.topk(values.shape[dim], dim, largest=descending).indices


_FORMS: dict[Any, Callable[..., Any]] = {
    torch.linalg.solve_ex: _solve,
    torch.clamp: _clamp,
    Tensor.clamp: _clamp,
    functional.logsigmoid: _log_sigmoid,
    torch.argsort: _argsort,
    Tensor.argsort: _argsort,
}
