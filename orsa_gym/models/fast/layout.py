"""Torch's operators that move or convert values, in ONNX."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from orsa_gym.models.fast.graph import SOME_ROWS, Graph, Untraceable


def converted(g: Graph, out: Tensor, x: Tensor, *_: Any, **__: Any) -> str:
    return g.name(x, out.dtype)


def reshaped(g: Graph, out: Tensor, x: Tensor, *_: Any) -> str:
    return g.reshape(g.name(x), out.shape)


def expand(g: Graph, out: Tensor, x: Tensor, *_: Any) -> str:
    return reshaped(g, out, x) if x.numel() == out.numel() else g.op("Expand", g.name(x), g.sizes(out.shape))


def permute(g: Graph, out: Tensor, x: Tensor, dims: Sequence[int]) -> str:
    order = tuple(dim % x.ndim for dim in dims)
    moved = [dim for dim in order if x.shape[dim] > 1]
    return reshaped(g, out, x) if moved == sorted(moved) else g.op("Transpose", g.name(x), perm=order)


def transpose(g: Graph, out: Tensor, x: Tensor, first: int = 0, second: int = -1) -> str:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return permute(g, out, x, order)


def sliced(
    g: Graph, out: Tensor, x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> str:
    start, end, _ = slice(start, end).indices(x.shape[dim])
    return g.name(x) if x.shape == out.shape else _slice(g, x, [start], [end], [dim], [step])


def flip(g: Graph, out: Tensor, x: Tensor, dims: Sequence[int]) -> str:
    back = len(dims) * [-1]
    return _slice(g, x, back, [-1 - x.shape[dim] for dim in dims], dims, back)


def _slice(g: Graph, x: Tensor, *bounds: Sequence[int]) -> str:
    return g.op("Slice", g.name(x), *map(g.integers, bounds))


def split(g: Graph, out: Sequence[Tensor], x: Tensor, sizes: Any, dim: int = 0) -> list[str]:
    return g.ops(len(out), "Split", g.name(x), g.integers([part.shape[dim] for part in out]), axis=dim)


def unbind(g: Graph, out: Sequence[Tensor], x: Tensor, dim: int = 0) -> list[str]:
    parts = g.ops(len(out), "Split", g.name(x), axis=dim, num_outputs=len(out))
    return [g.reshape(part, out[0].shape) for part in parts]


def cat(g: Graph, out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> str:
    return g.op("Concat", *(g.name(part, out.dtype) for part in parts), axis=dim)


def stack(g: Graph, out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> str:
    shape = parts[0].unsqueeze(dim).shape
    return g.op("Concat", *(g.reshape(g.name(part, out.dtype), shape) for part in parts), axis=dim)


def pad(g: Graph, out: Tensor, x: Tensor, widths: Sequence[int], mode: str = "constant", value: float = 0) -> str:
    before, after = ([*(x.ndim - len(widths) // 2) * [0], *widths[side::2][::-1]] for side in (0, 1))
    mode = {"constant": "constant", "replicate": "edge"}[mode]
    return g.op("Pad", g.name(x), g.integers(before + after), g.name(value, x.dtype), mode=mode)


def index_select(g: Graph, out: Tensor, x: Tensor, dim: int, indices: Tensor | int) -> str:
    return g.op("Gather", g.name(x), g.name(indices, torch.int64), axis=dim)


def index(g: Graph, out: Tensor, x: Tensor, indices: Sequence[Tensor | None]) -> str:
    *before, last = indices
    if last is None or last.dtype != torch.int64 or any(each is not None for each in before):
        raise Untraceable("only one axis may be indexed, and only by integers")
    return index_select(g, out, x, len(before), last)


def nonzero(g: Graph, mask: Tensor) -> Tensor:
    """The one operator whose values decide a shape. The trace goes on with rows of its own choosing."""
    if g.rows is not None or mask.ndim != 1:
        raise Untraceable("only one mask, of one axis, may select rows")
    rows = (torch.arange(SOME_ROWS) % len(mask))[:, None]
    found = g.op("NonZero", g.name(mask))
    g.rows = g.op("Shape", found, start=1)
    g.bind(rows, g.reshape(found, rows.shape))
    return rows


def index_copy(g: Graph, out: Tensor, x: Tensor, dim: int, rows: Tensor, new: Tensor) -> str:
    if dim != 0:
        raise Untraceable("only rows may be replaced")
    return g.op("ScatterND", g.name(x), g.reshape(g.name(rows), (len(rows), 1)), g.name(new))


def take_along_dim(g: Graph, out: Tensor, x: Tensor, indices: Tensor, dim: int) -> str:
    return g.op("GatherElements", g.name(x), expand(g, out, indices), axis=dim)


def diagonal(g: Graph, out: Tensor, x: Tensor, *args: Any) -> str:
    """Of the last two axes."""
    places = torch.arange(x.shape[-2] * x.shape[-1]).view(x.shape[-2:]).diagonal(*args)
    return g.op("Gather", g.reshape(g.name(x), x.flatten(-2).shape), g.name(places), axis=-1)


FORMS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("alias", "clone", "contiguous", "detach", "to", "_to_copy"), converted),
    **dict.fromkeys(("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "_unsafe_view"), reshaped),
    **dict.fromkeys(("split", "split_with_sizes", "unsafe_split"), split),
    "expand": expand,
    "permute": permute,
    "transpose": transpose,
    "t": transpose,
    "slice": sliced,
    "flip": flip,
    "unbind": unbind,
    "cat": cat,
    "stack": stack,
    "pad": pad,
    "select": index_select,
    "index_select": index_select,
    "index": index,
    "index_copy": index_copy,
    "gather": lambda g, out, x, dim, indices: g.op("GatherElements", g.name(x), g.name(indices), axis=dim),
    "take_along_dim": take_along_dim,
    "diagonal": diagonal,
    "triu": lambda g, out, x, offset=0: g.op("Trilu", g.name(x), g.integers(offset)),
}
