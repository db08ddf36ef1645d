"""The compiled ray caster: planes, boxes, spheres and cylinders at any rotation, under one lamp with shadows.

Camera rays share one origin, and so do shadow rays when cast from the lamp. One routine therefore serves both. Its
loops run over rays with no branches, so that the compiler vectorises them.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]

_PLANE, _SPHERE, _CYLINDER, _BOX = 0, 2, 5, 6  # mjtGeom
_HIDDEN_GROUP = 3
_F = np.float32
_ZERO, _ONE, _FAR, _TINY = _F(0), _F(1), _F(1e9), _F(1e-12)
# A shadow ray stops this far along the way to its surface, so that no surface shades itself.
_SHADOW_REACH = _F(0.9995)

_compiled = njit(fastmath=True, error_model="numpy", nogil=True, cache=True)
_inlined = njit(fastmath=True, error_model="numpy", inline="always")


class Stage(NamedTuple):
    """MuJoCo's model and data fields of the same names, each with a leading axis of rooms."""

    geom_type: Array
    geom_size: Array
    geom_rgba: Array
    geom_xpos: Array
    geom_xmat: Array
    light_xpos: Array
    light_diffuse: Array
    light_ambient: Array
    cam_xpos: Array
    cam_xmat: Array


@_inlined
def _vector(values: Array) -> Any:
    return _F(values[0]), _F(values[1]), _F(values[2])


@_inlined
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_inlined
def _minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@_inlined
def _times(rows: Any, v: Any) -> Any:
    return _dot(rows[0], v), _dot(rows[1], v), _dot(rows[2], v)


@_inlined
def _rows(matrix: Array) -> Any:
    return _vector(matrix[0:3]), _vector(matrix[3:6]), _vector(matrix[6:9])


@_inlined
def _columns(matrix: Array) -> Any:
    return _vector(matrix[0::3]), _vector(matrix[1::3]), _vector(matrix[2::3])


@_inlined
def _between_planes(start: Any, step: Any, half_width: Any) -> Any:
    inverse = _ONE / (step + _TINY)
    middle, half = -start * inverse, half_width * abs(inverse)
    return middle - half, middle + half


@_inlined
def _between_roots(a: Any, half_b: Any, c: Any) -> Any:
    discriminant = half_b * half_b - a * c
    root, inverse = np.sqrt(max(discriminant, _ZERO)), _ONE / (a + _TINY)
    return (-half_b - root) * inverse, (root - half_b) * inverse


@_inlined
def _keep_nearest(reach: Array, hit: Array, i: int, geom: Any, enter: Any, leave: Any) -> None:
    nearer = (enter < leave) & (enter > _ZERO) & (enter < reach[i])
    reach[i] = enter if nearer else reach[i]
    hit[i] = geom if nearer else hit[i]


@_compiled
def _trace(kind: int, size: Any, axes: Any, o: Any, rays: Array, geom: Any, reach: Array, hit: Array) -> None:
    """Shorten the rays (3, P) that meet one geom. `o` is their origin in the geom's own frame."""
    x, y, z = rays[0], rays[1], rays[2]
    if kind == _PLANE:
        for i in range(len(reach)):
            _keep_nearest(reach, hit, i, geom, o[2] / max(-_dot(axes[2], (x[i], y[i], z[i])), _TINY), _FAR)
    elif kind == _SPHERE:
        for i in range(len(reach)):
            d = _times(axes, (x[i], y[i], z[i]))
            enter, leave = _between_roots(_dot(d, d), _dot(o, d), _dot(o, o) - size[0] * size[0])
            _keep_nearest(reach, hit, i, geom, enter, leave)
    elif kind == _CYLINDER:
        outside = o[0] * o[0] + o[1] * o[1] - size[0] * size[0]
        for i in range(len(reach)):
            d = _times(axes, (x[i], y[i], z[i]))
            side = _between_roots(d[0] * d[0] + d[1] * d[1], o[0] * d[0] + o[1] * d[1], outside)
            caps = _between_planes(o[2], d[2], size[1])
            _keep_nearest(reach, hit, i, geom, max(side[0], caps[0]), min(side[1], caps[1]))
    elif kind == _BOX:
        for i in range(len(reach)):
            d = _times(axes, (x[i], y[i], z[i]))
            a = _between_planes(o[0], d[0], size[0])
            b = _between_planes(o[1], d[1], size[1])
            c = _between_planes(o[2], d[2], size[2])
            _keep_nearest(reach, hit, i, geom, max(a[0], max(b[0], c[0])), min(a[1], min(b[1], c[1])))


@_inlined
def _local_normal(kind: int, size: Any, p: Any) -> Any:
    """The outward normal of a solid at a point of its surface, both in its own frame."""
    if kind == _SPHERE:
        return p[0] / size[0], p[1] / size[0], p[2] / size[0]
    if kind == _CYLINDER:
        x, y, z = p[0] / size[0], p[1] / size[0], p[2] / size[1]
        return (x, y, _ZERO) if x * x + y * y > z * z else (_ZERO, _ZERO, np.sign(z))
    x, y, z = abs(p[0]) / size[0], abs(p[1]) / size[1], abs(p[2]) / size[2]
    if x > max(y, z):
        return np.sign(p[0]), _ZERO, _ZERO
    return (_ZERO, np.sign(p[1]), _ZERO) if y > z else (_ZERO, _ZERO, np.sign(p[2]))


@_compiled
def _trace_geoms(stage: Stage, row: int, geoms: Array, origin: Any, rays: Array, reach: Array, hit: Array) -> None:
    hit[:] = -1
    for geom in geoms:
        axes = _columns(stage.geom_xmat[row, geom])
        start = _times(axes, _minus(origin, _vector(stage.geom_xpos[row, geom])))
        size = _vector(stage.geom_size[row, geom])
        _trace(stage.geom_type[row, geom], size, axes, start, rays, np.int32(geom), reach, hit)


@_compiled
def _face_lamp(stage: Stage, row: int, geom: int, lamp: Any, beams: Array, hit: Array, facing: Array) -> None:
    """Where `geom` is seen, set `facing` to the dot product of its normal with the way back to the lamp."""
    kind, size, axes = (
        stage.geom_type[row, geom],
        _vector(stage.geom_size[row, geom]),
        _columns(stage.geom_xmat[row, geom]),
    )
    start = _times(axes, _minus(lamp, _vector(stage.geom_xpos[row, geom])))
    x, y, z = beams[0], beams[1], beams[2]
    if kind == _PLANE:
        for i in range(len(hit)):
            facing[i] = start[2] if hit[i] == geom else facing[i]
        return
    for i in range(len(hit)):
        if hit[i] == geom:
            d = _times(axes, (x[i], y[i], z[i]))
            facing[i] = -_dot(_local_normal(kind, size, (start[0] + d[0], start[1] + d[1], start[2] + d[2])), d)


@_compiled
def draw(
    stage: Stage, geom_group: Array, rows: Array, camera: int, pixels: Array, images: Array, geoms: Array, depths: Array
) -> None:
    """Fill images (n, P, 3), geom ids (n, P) and depths (n, P) for the rays `pixels` (3, P) of one camera."""
    count = pixels.shape[1]
    rays, beams = np.empty((3, count), _F), np.empty((3, count), _F)
    light, reach, blocker = np.zeros(count, _F), np.empty(count, _F), np.empty(count, np.int32)
    for n, row in enumerate(rows):
        depth, hit, image = depths[n], geoms[n], images[n]
        eye, lamp = _vector(stage.cam_xpos[row, camera]), _vector(stage.light_xpos[row, 0])
        drawn = np.flatnonzero((geom_group < _HIDDEN_GROUP) & (stage.geom_rgba[row, :, 3] > 0))

        u, v, w, rotation = pixels[0], pixels[1], pixels[2], _rows(stage.cam_xmat[row, camera])
        for axis in range(3):
            ray, towards = rays[axis], rotation[axis]
            for i in range(count):
                ray[i] = _dot(towards, (u[i], v[i], w[i]))
        depth[:] = _FAR
        _trace_geoms(stage, row, drawn, eye, rays, depth, hit)

        for axis in range(3):
            beam, ray, offset = beams[axis], rays[axis], eye[axis] - lamp[axis]
            for i in range(count):
                beam[i] = offset + depth[i] * ray[i]
        reach[:] = _SHADOW_REACH
        _trace_geoms(stage, row, drawn[stage.geom_type[row][drawn] != _PLANE], lamp, beams, reach, blocker)

        for geom in drawn:
            _face_lamp(stage, row, geom, lamp, beams, hit, light)
        x, y, z = beams[0], beams[1], beams[2]
        strength, ambient = _F(stage.light_diffuse[row, 0, 0]), _F(stage.light_ambient[row, :, 0].sum())
        for i in range(count):
            cosine = max(light[i], _ZERO) / np.sqrt(x[i] * x[i] + y[i] * y[i] + z[i] * z[i])
            light[i] = ambient + (strength * cosine if blocker[i] < 0 else _ZERO) if hit[i] >= 0 else _ZERO

        albedo = stage.geom_rgba[row]
        for i in range(count):
            seen, level = np.uint32(max(hit[i], 0)), light[i] * _F(255)
            for channel in range(3):
                image[i, channel] = np.int32(min(albedo[seen, channel] * level, _F(255)) + _F(0.5))
