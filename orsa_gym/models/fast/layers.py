"""Torch's layers and linear algebra in ONNX."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.fast.graph import Graph, Untraceable

Pair = Sequence[int]


def matmul(g: Graph, out: Tensor, x: Tensor, y: Tensor) -> str:
    if y.ndim <= 2 < x.ndim:  # as one large product
        rows = g.reshape(g.name(x), (math.prod(x.shape[:-1]), x.shape[-1]))
        if y.ndim == 1:
            return g.reshape(g.op("Gemm", g.reshape(g.name(y), (1, len(y))), rows, transB=1), out.shape)
        return g.reshape(g.op("MatMul", rows, g.name(y)), out.shape)
    return g.op("MatMul", g.name(x), g.name(y))


def addmm(g: Graph, out: Tensor, bias: Tensor, x: Tensor, y: Tensor, alpha: float = 1) -> str:
    scaled = g.name(x) if alpha == 1 else g.op("Mul", g.name(x), g.name(alpha, x.dtype))
    return g.op("Add", g.op("MatMul", scaled, g.name(y)), g.name(bias))


def linear(g: Graph, out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
    rows = g.reshape(g.name(x), (math.prod(x.shape[:-1]), x.shape[-1]))
    biases = [] if bias is None else [g.name(bias)]
    return g.reshape(g.op("Gemm", rows, g.name(weight), *biases, transB=1), out.shape)


def conv2d(
    g: Graph,
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
) -> str:
    inputs = (g.name(each) for each in (x, weight, bias) if each is not None)
    return g.op("Conv", *inputs, strides=tuple(stride), pads=2 * tuple(padding), dilations=tuple(dilation))


def avg_pool2d(g: Graph, out: Tensor, x: Tensor, kernel: Pair, stride: Pair = (), padding: Pair = (0, 0)) -> str:
    sizes = {"kernel_shape": tuple(kernel), "strides": tuple(stride or kernel), "pads": 2 * tuple(padding)}
    return g.op("AveragePool", g.name(x), count_include_pad=1, **sizes)


def layer_norm(g: Graph, out: Tensor, x: Tensor, shape: Pair, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> str:
    return g.op("LayerNormalization", g.name(x), g.name(weight), g.name(bias), axis=-len(shape), epsilon=eps)


def gru_cell(g: Graph, out: Tensor, x: Tensor, hidden: Tensor, *weights: Tensor) -> str:
    """Torch has the reset gate first, and ONNX the update gate."""
    of_x, of_hidden, *biases = (each.unflatten(0, (3, -1))[[1, 0, 2]].flatten(0, 1)[None] for each in weights)
    sequence, start = (g.reshape(g.name(each), (1, *each.shape)) for each in (x, hidden))
    inputs = sequence, g.name(of_x), g.name(of_hidden), g.name(torch.cat(biases, 1)), "", start
    return g.reshape(g.op("GRU", *inputs, hidden_size=out.shape[1], linear_before_reset=1), out.shape)


def nearest(mode: str, g: Graph, out: Tensor, x: Tensor, *_: Any) -> str:
    name, factors = g.name(x), torch.tensor(out.shape) / torch.tensor(x.shape)
    if not factors.frac().any():
        rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return g.op("Resize", name, "", g.name(factors), mode="nearest", **rounding)
    for axis in (2, 3):
        places = functional.interpolate(torch.arange(float(x.shape[axis]))[None, None], out.shape[axis], mode=mode)
        name = g.op("Gather", name, g.name(places[0, 0].long()), axis=axis)
    return name


def upsample_linear(g: Graph, out: Tensor, x: Tensor, size: Pair, align_corners: bool, scales: Any) -> str:
    identity = torch.eye(x.shape[-1])[None]
    return matmul(g, out, x, torch.ops.aten.upsample_linear1d(identity, size, align_corners, scales)[0])


def grid_sample(g: Graph, out: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> str:
    modes = {"mode": ("linear", "nearest", "cubic")[mode], "padding_mode": ("zeros", "border", "reflection")[padding]}
    return g.op("GridSample", g.name(x), g.name(grid), align_corners=align_corners, **modes)


def attention(g: Graph, out: Tensor, query: Tensor, key: Tensor, value: Tensor, readable: Tensor) -> str:
    scaled = g.op("Mul", g.name(query), g.name(query.shape[-1] ** -0.5))
    logits = g.op("MatMul", scaled, g.op("Transpose", g.name(key), perm=(0, 1, 3, 2)))
    logits = g.op("Add", logits, g.op("Where", g.name(readable), g.name(0), g.name(-1e30)))
    return g.op("MatMul", g.op("Softmax", logits, axis=-1), g.name(value))


def cross(g: Graph, out: Tensor, x: Tensor, y: Tensor, dim: int = -1) -> str:
    def rolled(vectors: Tensor, steps: int) -> str:
        if dim % out.ndim == out.ndim - 1:  # where gathering single numbers is slow
            return matmul(g, vectors, vectors, torch.eye(3).roll(steps, 0))
        return g.op("Gather", g.name(vectors), g.name(torch.arange(3).roll(-steps)), axis=dim)

    return g.op("Sub", g.op("Mul", rolled(x, 1), rolled(y, 2)), g.op("Mul", rolled(x, 2), rolled(y, 1)))


def solve(g: Graph, out: Any, matrices: Tensor, sides: Tensor) -> str:
    if sides.ndim != matrices.ndim:
        raise Untraceable("the sides of a system must be matrices")
    return g.op("MatMul", g.op("com.microsoft.Inverse", g.name(matrices)), g.name(sides))


FORMS: dict[str, Callable[..., Any]] = {
    "matmul": matmul,
    **dict.fromkeys(("addmm", "baddbmm"), addmm),
    "linear": linear,
    "conv2d": conv2d,
    "avg_pool2d": avg_pool2d,
    "layer_norm": layer_norm,
    "gru_cell": gru_cell,
    "softmax": lambda g, out, x, dim: g.op("Softmax", g.name(x), axis=dim),
    "log_softmax": lambda g, out, x, dim: g.op("LogSoftmax", g.name(x), axis=dim),
    "upsample_nearest2d": partial(nearest, "nearest"),
    "_upsample_nearest_exact2d": partial(nearest, "nearest-exact"),
    "upsample_linear1d": upsample_linear,
    "grid_sampler": grid_sample,
    "scaled_dot_product_attention": attention,
    "linalg_cross": cross,
    "linalg_solve_ex": solve,
}
