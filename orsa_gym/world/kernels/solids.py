"""Where rays meet each shape, and its normal there. Both are found in the part's unit frame."""

from typing import Any

import numpy as np

from orsa_gym.world.kernels.compiled import helper
from orsa_gym.world.kernels.records import FACES, RAYS
from orsa_gym.world.kernels.vectors import (
    FAR,
    HALF,
    ONE,
    TINY,
    TWO,
    ZERO,
    F,
    along,
    between_planes,
    between_roots,
    choose,
    column,
    combine,
    dot,
    minus,
    rows,
    scaled,
    set_column,
    set_row,
    times,
    vector,
    where,
)
from orsa_gym.world.scene import Shape

PLANE, BOX, ELLIPSOID, CYLINDER, CAPSULE, HULL = map(F, Shape)


@helper
def place(part: Any, centre: Any, axes: Any) -> None:
    """Put a part in the world, given where its x, y and z point."""
    part.centre[0], part.centre[1], part.centre[2] = centre
    for k in range(3):
        flat = k == 2 and part.form == PLANE
        set_row(part.half_axes, k, scaled(axes[k], ZERO if flat else part.extent[k]))
        set_row(part.to_unit, k, scaled(axes[k], ONE if flat else ONE / part.extent[k]))


@helper
def place_on_body(part: Any, position: Any, body_axes: Any, own_axes: Any) -> None:
    axes = combine(body_axes, own_axes[0]), combine(body_axes, own_axes[1]), combine(body_axes, own_axes[2])
    place(part, along(position, ONE, combine(body_axes, vector(part.position))), axes)


@helper
def _keep_nearest(rays: Any, i: int, hit: Any, enter: Any, met: bool) -> None:
    nearer = met & (enter > ZERO) & (enter < rays.reach[i])
    rays.reach[i], rays.hit[i] = where(nearer, enter, rays.reach[i]), where(nearer, hit, rays.hit[i])


@helper
def _closest(start: Any, step: Any) -> Any:
    """How far along a ray it passes nearest the origin. Solving from there keeps a thin, far part's precision."""
    return -dot(start, step) / (dot(step, step) + TINY)


@helper
def _enter_ball(start: Any, step: Any) -> Any:
    inverse = ONE / (dot(step, step) + TINY)
    middle = -dot(start, step) * inverse
    nearest = along(start, middle, step)
    inside = ONE - dot(nearest, nearest)
    return middle - np.sqrt(max(inside, ZERO) * inverse), inside > ZERO


@helper
def _trace_plane(rays: Any, name: Any, centre: Any, to_unit: Any) -> None:
    for i in range(RAYS):
        o, d = times(to_unit, minus(column(rays.origin, i), centre)), times(to_unit, column(rays.direction, i))
        t = o[2] / max(-d[2], TINY)
        _keep_nearest(rays, i, name, t, max(abs(o[0] + t * d[0]), abs(o[1] + t * d[1])) <= ONE)


@helper
def _trace_box(rays: Any, name: Any, centre: Any, to_unit: Any) -> None:
    for i in range(RAYS):
        o, d = times(to_unit, minus(column(rays.origin, i), centre)), times(to_unit, column(rays.direction, i))
        x, y, z = between_planes(o[0], d[0], ONE), between_planes(o[1], d[1], ONE), between_planes(o[2], d[2], ONE)
        sides = max(x[0], y[0])
        face = TWO if z[0] > sides else ONE if y[0] > x[0] else ZERO
        enter = max(sides, z[0])
        _keep_nearest(rays, i, name + face, enter, enter < min(x[1], min(y[1], z[1])))


@helper
def _trace_ellipsoid(rays: Any, name: Any, centre: Any, to_unit: Any) -> None:
    for i in range(RAYS):
        o, d = times(to_unit, minus(column(rays.origin, i), centre)), times(to_unit, column(rays.direction, i))
        enter, met = _enter_ball(o, d)
        _keep_nearest(rays, i, name, enter, met)


@helper
def _trace_cylinder(rays: Any, name: Any, centre: Any, to_unit: Any, slope: Any) -> None:
    for i in range(RAYS):
        o, d = times(to_unit, minus(column(rays.origin, i), centre)), times(to_unit, column(rays.direction, i))
        skipped = _closest(o, d)
        o = along(o, skipped, d)
        radius, growth = ONE - slope * (ONE + o[2]), -slope * d[2]
        a = d[0] * d[0] + d[1] * d[1] - growth * growth + F(1e-9) * d[2] * d[2]  # never 0, even along the axis
        half_b, c = o[0] * d[0] + o[1] * d[1] - radius * growth, o[0] * o[0] + o[1] * o[1] - radius * radius
        side, caps = between_roots(a, half_b, c), between_planes(o[2], d[2], ONE)
        # A ray steeper than a cone's side stays inside it for good, on the wide side of where it crosses.
        steep = a < ZERO
        side_enter = -FAR if steep & (growth < ZERO) else side[0]
        side_leave = FAR if steep & (growth > ZERO) else side[1]
        enter = max(side_enter, caps[0])
        face = ONE if caps[0] > side_enter else ZERO
        _keep_nearest(rays, i, name + face, skipped + enter, enter < min(side_leave, caps[1]))


@helper
def _trace_capsule(rays: Any, name: Any, centre: Any, to_unit: Any, stretch: Any) -> None:
    """A ray enters a capsule where it enters the ball that is level with its entry into the endless tube."""
    to_round, half_length = (to_unit[0], to_unit[1], scaled(to_unit[2], stretch)), stretch - ONE
    for i in range(RAYS):
        o, d = times(to_round, minus(column(rays.origin, i), centre)), times(to_round, column(rays.direction, i))
        tube = _enter_ball((o[0], o[1], ZERO), (d[0], d[1], ZERO))[0]
        level = min(max(o[2] + tube * d[2], -half_length), half_length)
        enter, met = _enter_ball((o[0], o[1], o[2] - level), d)
        _keep_nearest(rays, i, name, enter, met)


@helper
def _trace_hull(rays: Any, name: Any, part: Any, faces: Any) -> None:
    centre, to_unit = vector(part.centre), rows(part.to_unit)
    for i in range(RAYS):
        set_column(rays.start, i, times(to_unit, minus(column(rays.origin, i), centre)))
        set_column(rays.step, i, times(to_unit, column(rays.direction, i)))
        rays.enter[i], rays.leave[i] = -FAR, FAR
    for face in range(int(part.face_count)):
        n, hit = int(part.first_face) + face, name + F(face)
        normal, offset = (faces[n, 0], faces[n, 1], faces[n, 2]), faces[n, 3]
        for i in range(RAYS):
            closing = -dot(normal, column(rays.step, i)) + TINY
            t = (dot(normal, column(rays.start, i)) + offset) / closing
            later = (closing > ZERO) & (t > rays.enter[i])
            rays.enter[i], rays.face[i] = where(later, t, rays.enter[i]), where(later, hit, rays.face[i])
            rays.leave[i] = where((closing < ZERO) & (t < rays.leave[i]), t, rays.leave[i])
    for i in range(RAYS):
        _keep_nearest(rays, i, rays.face[i], rays.enter[i], rays.enter[i] < rays.leave[i])


@helper
def _stretch(part: Any) -> Any:
    return max(part.extent[2] / part.extent[0], ONE)


@helper
def trace(rays: Any, index: int, part: Any, faces: Any) -> None:
    """Shorten the rays that meet one part from outside."""
    name, centre, to_unit = F(index) * FACES, vector(part.centre), rows(part.to_unit)
    if part.form == PLANE:
        _trace_plane(rays, name, centre, to_unit)
    elif part.form == BOX:
        _trace_box(rays, name, centre, to_unit)
    elif part.form == ELLIPSOID:
        _trace_ellipsoid(rays, name, centre, to_unit)
    elif part.form == CYLINDER:
        _trace_cylinder(rays, name, centre, to_unit, part.taper * HALF)
    elif part.form == CAPSULE:
        _trace_capsule(rays, name, centre, to_unit, _stretch(part))
    else:
        _trace_hull(rays, name, part, faces)


@helper
def find_normals(rays: Any, name: Any, part: Any, faces: Any) -> None:
    """Set `start` to each ray's point, and `step` to a normal there, in the unit frame of a part that they hit."""
    centre, to_unit, form = vector(part.centre), rows(part.to_unit), part.form
    slope, stretch = part.taper * HALF, _stretch(part) if form == CAPSULE else ONE
    for i in range(RAYS):
        p = times(to_unit, minus(column(rays.point, i), centre))
        face, height = rays.hit[i] - name, p[2] * stretch
        ball = (p[0], p[1], (height - min(max(height, ONE - stretch), stretch - ONE)) * stretch)
        box = (p[0] if face == ZERO else ZERO, p[1] if face == ONE else ZERO, p[2] if face == TWO else ZERO)
        tube = choose(face == ONE, (ZERO, ZERO, p[2]), (p[0], p[1], slope * (ONE - slope * (ONE + p[2]))))
        solid = choose(form == BOX, box, choose(form == CYLINDER, tube, ball))
        set_column(rays.start, i, p)
        set_column(rays.step, i, choose(form == PLANE, (ZERO, ZERO, ONE), solid))
    if form == HULL:
        for i in range(RAYS):
            face = rays.hit[i] - name
            if ZERO <= face < part.face_count:
                n = int(part.first_face + face)
                set_column(rays.step, i, (faces[n, 0], faces[n, 1], faces[n, 2]))
