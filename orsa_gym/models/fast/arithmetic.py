"""Torch's elementwise operators and reductions in ONNX."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from orsa_gym.models.fast.graph import Graph, Untraceable, onnx_type

Operand = Tensor | float


def elementwise(op: str, g: Graph, out: Tensor, *operands: Operand) -> str:
    return g.op(op, *(g.name(each, out.dtype) for each in operands))


def comparison(op: str, g: Graph, out: Tensor, x: Tensor, y: Operand) -> str:
    return g.op(op, *(g.name(each, torch.result_type(x, y)) for each in (x, y)))


def add(op: str, g: Graph, out: Tensor, x: Operand, y: Operand, alpha: float = 1) -> str:
    return g.op(op, g.name(x, out.dtype), g.name(y, out.dtype) if alpha == 1 else elementwise("Mul", g, out, y, alpha))


def addcmul(g: Graph, out: Tensor, x: Tensor, y: Tensor, z: Tensor, value: float = 1) -> str:
    product = elementwise("Mul", g, out, y, z)
    return g.op("Add", g.name(x), product if value == 1 else g.op("Mul", product, g.name(value, out.dtype)))


def floor_divide(g: Graph, out: Tensor, x: Tensor, y: Operand) -> str:
    quotient = g.op("Div", g.name(x, torch.float64), g.name(y, torch.float64))
    return g.op("Cast", g.op("Floor", quotient), to=onnx_type(out.dtype))


def power(g: Graph, out: Tensor, x: Tensor, exponent: float) -> str:
    return elementwise("Mul", g, out, x, x) if exponent == 2 else elementwise("Pow", g, out, x, exponent)


def clamp(g: Graph, out: Tensor, x: Tensor, low: Operand | None = None, high: Operand | None = None) -> str:
    name = g.name(x, out.dtype)
    if not isinstance(low, Tensor) and not isinstance(high, Tensor):
        return g.op("Clip", name, *("" if bound is None else g.name(bound, out.dtype) for bound in (low, high)))
    for op, bound in (("Max", low), ("Min", high)):
        name = name if bound is None else g.op(op, name, g.name(bound, out.dtype))
    return name


def where(g: Graph, out: Tensor, mask: Tensor, x: Operand, y: Operand) -> str:
    dtype = torch.uint8 if out.dtype == torch.bool else out.dtype
    chosen = g.op("Where", g.name(mask), g.name(x, dtype), g.name(y, dtype))
    return chosen if dtype == out.dtype else g.op("Cast", chosen, to=onnx_type(out.dtype))


def atan2(g: Graph, out: Tensor, y: Tensor, x: Tensor) -> str:
    zero, across, up = g.name(0), g.name(x), g.name(y)
    angle = g.op("Atan", g.op("Div", up, across))
    half_turn = g.op("Where", g.op("Less", up, zero), g.name(-math.pi), g.name(math.pi))
    angle = g.op("Where", g.op("IsNaN", angle), zero, angle)
    return g.op("Where", g.op("Less", across, zero), g.op("Add", angle, half_turn), angle)


def reduction(op: str, g: Graph, out: Tensor, x: Tensor, dims: Sequence[int] | None = None, keep: bool = False) -> str:
    if len(axes := [dim % x.ndim for dim in dims or range(x.ndim)]) == 1 and x.shape[axes[0]] == 1:
        return g.reshape(g.name(x, out.dtype), out.shape)
    return g.op(op, g.name(x, out.dtype), g.integers(axes), keepdims=keep)


def norm(g: Graph, out: Tensor, x: Tensor, order: float = 2, dims: Sequence[int] = (), keep: bool = False) -> str:
    if order != 2:
        raise Untraceable(f"a norm of order {order} has no form in ONNX")
    return g.op("Sqrt", g.op("ReduceSum", power(g, x, x, 2), g.integers(dims or range(x.ndim)), keepdims=keep))


def any_of(g: Graph, out: Tensor, x: Tensor, dim: int, keep: bool = False) -> str:
    largest = g.op("ReduceMax", g.name(x, torch.float32), g.integers([dim]), keepdims=keep)
    return g.op("Cast", largest, to=onnx_type(torch.bool))


def top(g: Graph, out: Any, x: Tensor, count: int, dim: int = -1, largest: bool = True) -> list[str]:
    return g.ops(2, "TopK", g.name(x), g.integers([count]), axis=dim, largest=largest)


def argsort(g: Graph, out: Tensor, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> str:
    """ONNX's TopK is stable."""
    return top(g, out, x, x.shape[dim], dim, descending)[1]


_SAME = "Abs Asinh Cos Exp Log Mul Div Neg Reciprocal Relu Sigmoid Sin Softplus Sqrt Tanh".split()  # noqa: SIM905
_RENAMED = {"maximum": "Max", "minimum": "Min", "bitwise_and": "And", "bitwise_or": "Or", "bitwise_not": "Not"}
_COMPARISONS = {"eq": "Equal", "gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}

FORMS: dict[str, Callable[..., Any]] = {
    **{name: partial(elementwise, op) for name, op in ({op.lower(): op for op in _SAME} | _RENAMED).items()},
    **{name: partial(comparison, op) for name, op in _COMPARISONS.items()},
    **{name: partial(reduction, op) for name, op in _REDUCTIONS.items()},
    "add": partial(add, "Add"),
    "sub": partial(add, "Sub"),
    "rsub": lambda g, out, x, y: elementwise("Sub", g, out, y, x),
    "addcmul": addcmul,
    "lerp": lambda g, out, x, y, z: g.op("Add", g.name(x), g.op("Mul", g.name(z), elementwise("Sub", g, out, y, x))),
    "log1p": lambda g, out, x: g.op("Log", elementwise("Add", g, out, x, 1)),
    "rsqrt": lambda g, out, x: g.op("Reciprocal", elementwise("Sqrt", g, out, x)),
    "silu": lambda g, out, x: g.op("Mul", g.name(x), elementwise("Sigmoid", g, out, x)),
    # ONNX Runtime's sigmoid is exactly 0 far below zero, where its log would be infinite.
    "log_sigmoid": lambda g, out, x: g.op("Neg", g.op("Softplus", elementwise("Neg", g, out, x))),
    "floor_divide": floor_divide,
    "pow": power,
    "clamp": clamp,
    "clamp_min": clamp,
    "where": where,
    "atan2": atan2,
    "linalg_vector_norm": norm,
    "any": any_of,
    "argmax": lambda g, out, x, dim, keep=False: g.op("ArgMax", g.name(x), axis=dim, keepdims=keep),
    "cumsum": lambda g, out, x, dim: g.op("CumSum", g.name(x, out.dtype), g.integers(dim)),
    "topk": top,
    "argsort": argsort,
}
