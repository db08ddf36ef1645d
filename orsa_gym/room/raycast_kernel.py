"""The compiled ray caster: planes, boxes, spheres and cylinders at any rotation, under one lamp with shadows.

A picture is drawn in tiles, and a tile tests only the solids and shadows that can reach it. Camera rays share one
origin, and so do shadow rays when cast from the lamp, so one routine serves both. Loops over a tile's rays have no
branches, so that the compiler vectorises them.

The ray caster of `orsa_gym.world` draws all this and more, at several times the cost. This one keeps the plain look
fast, and the same to the byte.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.atomics import swap_if
from orsa_gym.world.from_mujoco import HIDDEN_GROUP
from orsa_gym.world.kernels.compiled import compiled, inlined
from orsa_gym.world.kernels.vectors import along, between_planes, between_roots, dot, times

Array = NDArray[Any]

DRAWABLE = _PLANE, _SPHERE, _CYLINDER, _BOX = 0, 2, 5, 6  # mjtGeom
_F = np.float32
_ZERO, _ONE, _NOTHING, _FAR, _TINY = _F(0), _F(1), _F(-1), _F(1e9), _F(1e-12)
# A shadow ray stops this far along the way to its surface, so that no surface shades itself.
_SHADOW_REACH = _F(0.9995)

# A picture's state. Threads that share a drawing each take the pictures that are ready.
_NOT_READY, READY, _TAKEN, DRAWN = range(4)
_MOMENT = 20_000  # looks at a state, about as long as a few pictures take

_SIDE = 16
_RAYS = _SIDE * _SIDE
# A tile is one array that fits the first-level cache. Constant offsets prove that its fields do not overlap.
_X, _Y, _Z, _REACH, _HIT, _FACING, _RED, _GREEN, _BLUE, _TILE_SIZE = range(0, 10 * _RAYS, _RAYS)
# A geom is a row of a table: its id, type, size and colour, its axes, and the eye and the lamp in its own frame.
_ID, _KIND, _SIZE, _COLOR, _AXES, _EYE, _LAMP, _GEOM_SIZE = 0, 1, 2, 5, 8, 17, 20, 23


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


@inlined
def vector_of(values: Array, start: int = 0, stride: int = 1) -> Any:
    return _F(values[start]), _F(values[start + stride]), _F(values[start + 2 * stride])


@inlined
def _rows(values: Array, start: int = 0) -> Any:
    return vector_of(values, start), vector_of(values, start + 3), vector_of(values, start + 6)


@inlined
def columns_of(matrix: Array) -> Any:
    return vector_of(matrix, 0, 3), vector_of(matrix, 1, 3), vector_of(matrix, 2, 3)


@inlined
def _keep_nearest(tile: Array, i: int, name: Any, enter: Any, leave: Any) -> None:
    reach, hit = tile[_REACH + i], tile[_HIT + i]
    nearer = (enter < leave) & (enter > _ZERO) & (enter < reach)
    tile[_REACH + i], tile[_HIT + i] = (enter, name) if nearer else (reach, hit)


@compiled
def _trace(tile: Array, geom: Array, origin: int) -> None:
    """Shorten the rays from `origin`, _EYE or _LAMP, that meet one geom."""
    name, kind, size, axes, o = (
        geom[_ID],
        geom[_KIND],
        vector_of(geom, _SIZE),
        _rows(geom, _AXES),
        vector_of(geom, origin),
    )
    if kind == _PLANE:
        for i in range(_RAYS):
            _keep_nearest(tile, i, name, o[2] / max(-dot(axes[2], vector_of(tile, i, _RAYS)), _TINY), _FAR)
    elif kind == _SPHERE:
        for i in range(_RAYS):
            d = times(axes, vector_of(tile, i, _RAYS))
            enter, leave = between_roots(dot(d, d), dot(o, d), dot(o, o) - size[0] * size[0])
            _keep_nearest(tile, i, name, enter, leave)
    elif kind == _CYLINDER:
        outside = o[0] * o[0] + o[1] * o[1] - size[0] * size[0]
        for i in range(_RAYS):
            d = times(axes, vector_of(tile, i, _RAYS))
            side = between_roots(d[0] * d[0] + d[1] * d[1], o[0] * d[0] + o[1] * d[1], outside)
            caps = between_planes(o[2], d[2], size[2])
            _keep_nearest(tile, i, name, max(side[0], caps[0]), min(side[1], caps[1]))
    elif kind == _BOX:
        for i in range(_RAYS):
            d = times(axes, vector_of(tile, i, _RAYS))
            a = between_planes(o[0], d[0], size[0])
            b = between_planes(o[1], d[1], size[1])
            c = between_planes(o[2], d[2], size[2])
            _keep_nearest(tile, i, name, max(a[0], max(b[0], c[0])), min(a[1], min(b[1], c[1])))


@inlined
def _put(tile: Array, index: int, value: Any, where: bool) -> None:
    old = tile[index]
    tile[index] = value if where else old


@compiled
def _paint(tile: Array, geom: Array) -> None:
    """Where the geom is seen, set its colour, and its normal's dot product with the way back to the lamp."""
    name, kind, size, axes, o = (
        geom[_ID],
        geom[_KIND],
        vector_of(geom, _SIZE),
        _rows(geom, _AXES),
        vector_of(geom, _LAMP),
    )
    red, green, blue = vector_of(geom, _COLOR)
    for i in range(_RAYS):
        seen = tile[_HIT + i] == name
        _put(tile, _RED + i, red, seen)
        _put(tile, _GREEN + i, green, seen)
        _put(tile, _BLUE + i, blue, seen)
        _put(tile, _FACING + i, o[2], seen)  # which is all that a plane needs
    if kind == _PLANE:
        return
    a, b, c = _ONE / size[0], _ONE / size[1], _ONE / size[2]
    for i in range(_RAYS):
        d = times(axes, vector_of(tile, i, _RAYS))
        # On the unit solid, a point of the surface is its own normal once the axes of other faces are zeroed.
        x, y, z = (o[0] + d[0]) * a, (o[1] + d[1]) * b, (o[2] + d[2]) * c
        ball, box = kind == _SPHERE, kind == _BOX
        level = (max(x * x, y * y) if box else x * x + y * y) > z * z
        x_part = x * d[0] if ball | (level & ((not box) | (x * x > y * y))) else _ZERO
        y_part = y * d[1] if ball | (level & ((not box) | (x * x <= y * y))) else _ZERO
        z_part = z * d[2] if ball | (not level) else _ZERO
        _put(tile, _FACING + i, -(x_part + y_part + z_part), tile[_HIT + i] == name)


@compiled
def _shade(tile: Array, strength: Any, ambient: Any, colors: Array) -> None:
    for i in range(_RAYS):
        beam = vector_of(tile, i, _RAYS)
        direct = strength * max(tile[_FACING + i], _ZERO) / np.sqrt(dot(beam, beam))
        level = _F(255) * (ambient + (direct if tile[_HIT + i] < _ZERO else _ZERO))
        for channel in range(3):
            colors[3 * i + channel] = np.int32(min(tile[_RED + channel * _RAYS + i] * level, _F(255)) + _F(0.5))


@compiled
def _tabulate(stage: Stage, groups: Array, row: int, eye: Any, lamp: Any, table: Array) -> Array:
    """The rows of `table` that describe this room's drawn geoms."""
    count = 0
    for index in range(len(groups)):
        if groups[index] >= HIDDEN_GROUP or stage.geom_rgba[row, index, 3] == 0:
            continue
        kind, centre = stage.geom_type[row, index], vector_of(stage.geom_xpos[row, index])
        axes, (a, b, c) = columns_of(stage.geom_xmat[row, index]), vector_of(stage.geom_size[row, index])
        size = (a, a, a) if kind == _SPHERE else (a, a, b) if kind == _CYLINDER else (a, b, c)
        entries = (_F(index), _F(kind)) + size + vector_of(stage.geom_rgba[row, index]) + axes[0] + axes[1] + axes[2]
        origins = times(axes, along(eye, -_ONE, centre)) + times(axes, along(lamp, -_ONE, centre))
        for column, entry in enumerate(entries + origins):
            table[count, column] = entry
        count += 1
    return table[:count]


@compiled
def _bound(geom: Array, floor: Array, view: Any, eye_to_lamp: Any, corners: Array) -> None:
    """Fill `corners` (16, 3) with those of a solid's box, then with their shadows on the floor, in camera axes."""
    axes, size, up = _rows(geom, _AXES), vector_of(geom, _SIZE), vector_of(floor, _AXES + 6)
    for n in range(8):
        beam = (_ZERO, _ZERO, _ZERO)
        for axis in range(3):
            beam = along(beam, (size[axis] if n >> axis & 1 else -size[axis]) - geom[_LAMP + axis], axes[axis])
        to_floor = floor[_LAMP + 2] / max(-dot(up, beam), _F(1e-3))
        for place, distance in ((n, _ONE), (n + 8, max(to_floor, _ONE))):
            corners[place, 0], corners[place, 1], corners[place, 2] = times(view, along(eye_to_lamp, distance, beam))


@compiled
def _mark_strips(corners: Array, first: Any, step: Any, reached: Array) -> None:
    """Mark the columns and the rows of tiles (2, T) that the hull of `corners` may reach."""
    for axis in range(2):
        for strip in range(reached.shape[1]):
            low = first + _F(strip * _SIDE - 0.5) * step
            high, past_low, before_high, ahead = low + _F(_SIDE) * step, False, False, False
            for n in range(len(corners)):
                sideways, depth = corners[n, axis], corners[n, 2]
                past_low |= sideways > low * depth
                before_high |= sideways < high * depth
                ahead |= depth > _ZERO
            reached[axis, strip] = past_low & before_high & ahead


@compiled
def mark_ready(states: Array, indices: Array) -> None:
    for n in indices:
        swap_if(states, n, states[n], READY)


@compiled
def mark_drawn(states: Array, n: int) -> None:
    swap_if(states, n, _TAKEN, DRAWN)


@compiled
def all_drawn(states: Array) -> bool:
    """Whether the pictures that other threads have taken get done in a moment."""
    looks = 0
    for n in range(len(states)):
        while swap_if(states, n, _TAKEN, _TAKEN):
            looks += 1
            if looks > _MOMENT:
                return False
    return True


@compiled
def take(states: Array, last: int, patience: int) -> int:
    """The next picture after `last` that is ready, going round. It gives -1 when none is to come, or comes in time."""
    for _ in range(1 + patience // len(states)):
        to_come = False
        for turn in range(len(states)):
            n = (last + 1 + turn) % len(states)
            to_come |= states[n] == _NOT_READY
            if swap_if(states, n, READY, _TAKEN):
                return n
        if not to_come:
            break
    return -1


@partial(compiled, threaded=True)
def draw(
    stage: Stage,
    groups: Array,
    rows: Array,
    camera: int,
    half_view: float,
    images: Array,
    geoms: Array,
    depths: Array,
    states: Array,
    patience: int,
) -> None:
    """Fill images (n, S, S, 3) and, unless they are empty, geom ids and depths (n, S, S). Geom 0 must be the floor.

    `half_view` is half the picture's side at a depth of 1. It draws the pictures whose `states` are READY, and waits
    for the others for `patience` looks.
    """
    size = images.shape[1]
    strips, step = -(-size // _SIDE), _F(2 * half_view / size)
    first = _F(step / 2 - half_view)
    tile, colors = np.zeros(_TILE_SIZE, _F), np.empty(3 * _RAYS, np.uint8)
    table, corners = np.empty((len(groups), _GEOM_SIZE), _F), np.empty((16, 3), _F)
    seen, shaded = np.empty((len(groups), 2, strips), np.bool_), np.empty((len(groups), 2, strips), np.bool_)
    n = take(states, -1, patience)
    while n >= 0:
        row = rows[n]
        eye, lamp = vector_of(stage.cam_xpos[row, camera]), vector_of(stage.light_xpos[row, 0])
        right, up, back = columns_of(stage.cam_xmat[row, camera])
        down, ahead, eye_to_lamp = along(up, _F(-2), up), along(back, _F(-2), back), along(lamp, -_ONE, eye)
        strength, ambient = _F(stage.light_diffuse[row, 0, 0]), _F(stage.light_ambient[row, :, 0].sum())
        drawn, image = _tabulate(stage, groups, row, eye, lamp, table), images[n].reshape(-1)
        for g, geom in enumerate(drawn):
            if geom[_KIND] == _PLANE:
                seen[g], shaded[g] = True, False
            else:
                _bound(geom, drawn[0], (right, down, ahead), eye_to_lamp, corners)
                _mark_strips(corners[:8], first, step, seen[g])
                _mark_strips(corners, first, step, shaded[g])

        for place in range(strips * strips):
            y, x = divmod(place, strips)
            top, left = y * _SIDE, x * _SIDE
            height, width = min(_SIDE, size - top), min(_SIDE, size - left)
            for i in range(_RAYS):
                u, v = first + step * _F(np.int32(left + i % _SIDE)), first + step * _F(np.int32(top + i // _SIDE))
                tile[_X + i], tile[_Y + i], tile[_Z + i] = along(along(ahead, u, right), v, down)
                tile[_REACH + i], tile[_HIT + i] = _FAR, _NOTHING
            for g in range(len(drawn)):
                if seen[g, 0, x] and seen[g, 1, y]:
                    _trace(tile, drawn[g], _EYE)
            for line in range(height if len(geoms) else 0):
                for column in range(width):
                    geoms[n, top + line, left + column] = tile[_HIT + line * _SIDE + column]
                    depths[n, top + line, left + column] = tile[_REACH + line * _SIDE + column]

            # From here on, a ray runs from the lamp to what its pixel shows.
            for i in range(_RAYS):
                for axis in range(3):
                    tile[axis * _RAYS + i] = tile[_REACH + i] * tile[axis * _RAYS + i] - eye_to_lamp[axis]
                    tile[_RED + axis * _RAYS + i] = _ZERO
            for g in range(len(drawn)):
                if seen[g, 0, x] and seen[g, 1, y]:
                    _paint(tile, drawn[g])
            for i in range(_RAYS):
                tile[_REACH + i], tile[_HIT + i] = _SHADOW_REACH, _NOTHING
            for g in range(len(drawn)):
                if shaded[g, 0, x] and shaded[g, 1, y]:
                    _trace(tile, drawn[g], _LAMP)
            _shade(tile, strength, ambient, colors)
            for line in range(height):
                source, target = np.uint64(3 * line * _SIDE), np.uint64(3 * ((top + line) * size + left))
                for byte in range(np.uint64(3 * width)):
                    image[target + byte] = colors[source + byte]
        mark_drawn(states, n)
        n = take(states, n, patience)
