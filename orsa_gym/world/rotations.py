"""Vectors and quaternions as plain tuples, which for one at a time are many times faster than arrays."""

import math

from orsa_gym.world.scene import Quaternion, Vector


def add(a: Vector, b: Vector, factor: float = 1.0) -> Vector:
    """`a + factor * b`."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


def scale(v: Vector, factor: float) -> Vector:
    return v[0] * factor, v[1] * factor, v[2] * factor


def mix(a: Vector, b: Vector, share: float) -> Vector:
    return a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1]), a[2] + share * (b[2] - a[2])


def heading(azimuth: float, elevation: float = 0.0) -> Vector:
    level = math.cos(elevation)
    return math.cos(azimuth) * level, math.sin(azimuth) * level, math.sin(elevation)


def axes_of(quaternion: Quaternion) -> tuple[Vector, Vector, Vector]:
    """Where a rotation takes x, y and z."""
    w, x, y, z = quaternion
    s = 2 / (w * w + x * x + y * y + z * z)
    return (
        (1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)),
        (s * (x * y - w * z), 1 - s * (x * x + z * z), s * (y * z + w * x)),
        (s * (x * z + w * y), s * (y * z - w * x), 1 - s * (x * x + y * y)),
    )


def rotate(quaternion: Quaternion, v: Vector) -> Vector:
    w, x, y, z = quaternion
    a, b, c = 2 * (y * v[2] - z * v[1]), 2 * (z * v[0] - x * v[2]), 2 * (x * v[1] - y * v[0])
    return v[0] + w * a + y * c - z * b, v[1] + w * b + z * a - x * c, v[2] + w * c + x * b - y * a


def compose(second: Quaternion, first: Quaternion) -> Quaternion:
    (a, b, c, d), (w, x, y, z) = second, first
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def about(axis: int, angle: float) -> Quaternion:
    """A turn about x (0), y (1) or z (2)."""
    sine = math.sin(angle / 2)
    return math.cos(angle / 2), sine * (axis == 0), sine * (axis == 1), sine * (axis == 2)


def z_along(v: Vector) -> Quaternion:
    """A rotation that takes z to the direction of `v`, and keeps y level."""
    return compose(about(2, math.atan2(v[1], v[0])), about(1, math.atan2(math.hypot(v[0], v[1]), v[2])))


def facing(azimuth: float, pitch: float, roll: float = 0.0) -> Quaternion:
    """The orientation of an OpenGL camera that looks along `azimuth`, and `pitch` below the horizon."""
    return compose(compose(about(2, azimuth - math.pi / 2), about(0, math.pi / 2 - pitch)), about(2, roll))
