"""Vectors as tuples of three float32, which stay in registers. A Python float in a formula would widen it."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from orsa_gym.world.kernels.compiled import helper

F = np.float32
ZERO, HALF, ONE, TWO, FAR, TINY = F(0), F(0.5), F(1), F(2), F(1e9), F(1e-12)


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`.

    Where that is stored back over `b`, LLVM would use a masked store, which AMD's processors are slow at. Adding 0,
    without the fast-math flag that would let it be dropped, hides that `b` is unchanged.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(builder.select(*arguments), arguments[1].type(0), flags=("nnan",))

    return types.float32(types.boolean, types.float32, types.float32), generate


@helper
def vector(values: Any) -> Any:
    return values[0], values[1], values[2]


@helper
def rows(matrix: Any) -> Any:
    return (
        (matrix[0, 0], matrix[0, 1], matrix[0, 2]),
        (matrix[1, 0], matrix[1, 1], matrix[1, 2]),
        (matrix[2, 0], matrix[2, 1], matrix[2, 2]),
    )


@helper
def column(table: Any, i: int) -> Any:
    return table[0, i], table[1, i], table[2, i]


@helper
def set_column(table: Any, i: int, v: Any) -> None:
    table[0, i], table[1, i], table[2, i] = v


@helper
def set_row(table: Any, i: int, v: Any) -> None:
    table[i, 0], table[i, 1], table[i, 2] = v


@helper
def choose(condition: bool, a: Any, b: Any) -> Any:
    return where(condition, a[0], b[0]), where(condition, a[1], b[1]), where(condition, a[2], b[2])


@helper
def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def along(start: Any, distance: Any, step: Any) -> Any:
    return start[0] + distance * step[0], start[1] + distance * step[1], start[2] + distance * step[2]


@helper
def minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def scaled(v: Any, factor: Any) -> Any:
    return v[0] * factor, v[1] * factor, v[2] * factor


@helper
def product(a: Any, b: Any) -> Any:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@helper
def unit(v: Any) -> Any:
    return scaled(v, ONE / np.sqrt(dot(v, v) + TINY))


@helper
def reflected(v: Any, normal: Any) -> Any:
    return along(v, -TWO * dot(v, normal), normal)


@helper
def times(matrix: Any, v: Any) -> Any:
    return dot(matrix[0], v), dot(matrix[1], v), dot(matrix[2], v)


@helper
def combine(matrix: Any, v: Any) -> Any:
    """The sum of the matrix's rows, weighted by `v`: its transpose times `v`."""
    return along(along(scaled(matrix[0], v[0]), v[1], matrix[1]), v[2], matrix[2])


@helper
def axes_of(quaternion: Any) -> Any:
    """Where a rotation takes x, y and z."""
    w, x, y, z = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    s = TWO / (w * w + x * x + y * y + z * z)
    return (
        (ONE - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)),
        (s * (x * y - w * z), ONE - s * (x * x + z * z), s * (y * z + w * x)),
        (s * (x * z + w * y), s * (y * z - w * x), ONE - s * (x * x + y * y)),
    )


@helper
def between_planes(start: Any, step: Any, half_width: Any) -> Any:
    """Where a ray enters and leaves the slab between -half_width and half_width."""
    inverse = ONE / (step + TINY)
    middle, half = -start * inverse, half_width * abs(inverse)
    return middle - half, middle + half


@helper
def between_roots(a: Any, half_b: Any, c: Any) -> Any:
    """The roots of a quadratic, which are equal if it has none."""
    discriminant = half_b * half_b - a * c
    root, inverse = np.sqrt(max(discriminant, ZERO)), ONE / (a + TINY)
    return (-half_b - root) * inverse, (root - half_b) * inverse
