"""Blinn-Phong light, shadows and fog."""

from typing import Any

import numpy as np

from orsa_gym.world.kernels.compiled import helper
from orsa_gym.world.kernels.records import RAYS
from orsa_gym.world.kernels.solids import trace
from orsa_gym.world.kernels.vectors import (
    FAR,
    HALF,
    ONE,
    TINY,
    ZERO,
    F,
    along,
    choose,
    column,
    combine,
    dot,
    minus,
    product,
    reflected,
    rows,
    scaled,
    set_column,
    unit,
    vector,
    where,
)

# A shadow ray starts this share of its pixel's depth off the surface, so that no surface shades itself.
_LIFT = F(2e-4)
_WHITE = (ONE, ONE, ONE)


@helper
def _power(cosine: Any, exponent: Any) -> Any:
    """Near `cosine ** exponent`, which would not vectorise."""
    x = max(ONE - exponent * (ONE - cosine) * F(1 / 16), ZERO)
    x = x * x * x * x
    return x * x * x * x


@helper
def _from_light(point: Any, is_lamp: bool, source: Any) -> Any:
    """Two numbers that every point on one ray of the light shares, and whether there are such numbers.

    `source` is a lamp's position, or the way to a sun.
    """
    drop = source[2] - point[2] if is_lamp else source[2]
    inverse = ONE / max(drop, F(1e-3))
    x = (point[0] - source[0]) * inverse if is_lamp else point[0] - point[2] * source[0] * inverse
    y = (point[1] - source[1]) * inverse if is_lamp else point[1] - point[2] * source[1] * inverse
    return x, y, drop > F(1e-3)


@helper
def _source(light: Any) -> Any:
    return choose(light.is_lamp > ZERO, vector(light.position), scaled(vector(light.direction), -ONE))


@helper
def bound_shadows(parts: Any, light: Any, bounds: Any) -> None:
    """Fill bounds (P, 5): the least and greatest `_from_light` numbers of each part, and the height of its top."""
    source = _source(light)
    for n in range(len(parts)):
        part = parts[n]
        low_x, low_y, high_x, high_y, top = FAR, FAR, -FAR, -FAR, -FAR
        for corner in range(8 if part.present and part.casts_shadow else 0):
            signs = (ONE if corner & 1 else -ONE, ONE if corner & 2 else -ONE, ONE if corner & 4 else -ONE)
            point = along(vector(part.centre), ONE, combine(rows(part.half_axes), signs))
            x, y, known = _from_light(point, light.is_lamp > ZERO, source)
            low_x, high_x = min(low_x, x if known else -FAR), max(high_x, x if known else FAR)
            low_y, high_y = min(low_y, y if known else -FAR), max(high_y, y if known else FAR)
            top = max(top, point[2])
        bounds[n, 0], bounds[n, 1], bounds[n, 2], bounds[n, 3], bounds[n, 4] = low_x, high_x, low_y, high_y, top


@helper
def aim_at_light(rays: Any, beams: Any, light: Any) -> None:
    """Start `beams` from the rays' surfaces. Those on the sky, or facing away, reach nowhere."""
    is_lamp, source = light.is_lamp > ZERO, _source(light)
    for i in range(RAYS):
        point, normal = column(rays.point, i), column(rays.normal, i)
        way = choose(is_lamp, minus(source, point), source)
        length = np.sqrt(dot(way, way) + TINY)
        lit = (rays.hit[i] > ZERO) & (dot(way, normal) > ZERO)
        set_column(beams.origin, i, along(point, where(lit, _LIFT * rays.reach[i], ZERO), normal))
        set_column(beams.direction, i, scaled(way, ONE / length))
        beams.reach[i], beams.hit[i] = (length if is_lamp else FAR) if lit else ZERO, ZERO


@helper
def cast_shadows(beams: Any, light: Any, parts: Any, faces: Any, bounds: Any) -> None:
    is_lamp, source = light.is_lamp > ZERO, _source(light)
    low_x, low_y, high_x, high_y, bottom = FAR, FAR, -FAR, -FAR, FAR
    for i in range(RAYS):
        point = column(beams.origin, i)
        x, y, known = _from_light(point, is_lamp, source)
        margin = (ZERO if known else FAR) if beams.reach[i] > ZERO else -FAR
        low_x, high_x = min(low_x, x - margin), max(high_x, x + margin)
        low_y, high_y = min(low_y, y - margin), max(high_y, y + margin)
        bottom = min(bottom, point[2] - margin)
    for n in range(len(parts)):
        across = (bounds[n, 0] < high_x) & (bounds[n, 1] > low_x)
        if across & (bounds[n, 2] < high_y) & (bounds[n, 3] > low_y) & (bounds[n, 4] > bottom):
            trace(beams, n, parts[n], faces)


@helper
def _highlight(rays: Any, i: int, way: Any) -> Any:
    halfway = unit(along(way, ONE, column(rays.to_eye, i)))
    return rays.specular[i] * _power(dot(halfway, column(rays.normal, i)), rays.shininess[i])


@helper
def begin_light(rays: Any, air: Any, back: Any) -> None:
    """Set `diffuse` to the light that has no shadows, and `color` to its highlights. `back` is the camera's z."""
    ambient, skylight, headlight = vector(air.ambient), vector(air.skylight), vector(air.headlight)
    specular = air.headlight_specular
    for i in range(RAYS):
        normal = column(rays.normal, i)
        facing = max(dot(normal, back), ZERO)
        light = along(along(ambient, HALF + HALF * normal[2], skylight), facing, headlight)
        set_column(rays.diffuse, i, along(light, rays.emission[i], _WHITE))
        set_column(rays.color, i, scaled(_WHITE, where(facing > ZERO, specular * _highlight(rays, i, back), ZERO)))


@helper
def add_light(rays: Any, beams: Any, light: Any) -> None:
    color, axis, cutoff, exponent = vector(light.color), vector(light.direction), light.cutoff, light.exponent
    specular, in_shadow = light.specular, ONE - light.shadow
    for i in range(RAYS):
        way = column(beams.direction, i)
        facing, on_axis = dot(column(rays.normal, i), way), -dot(way, axis)
        share = _power(on_axis, exponent) * (in_shadow if beams.hit[i] > ZERO else ONE)
        share = share if (facing > ZERO) & (on_axis >= cutoff) else ZERO
        set_column(rays.diffuse, i, along(column(rays.diffuse, i), share * facing, color))
        set_column(rays.color, i, along(column(rays.color, i), share * specular * _highlight(rays, i, way), _WHITE))


@helper
def end_light(rays: Any, air: Any) -> None:
    """Set `color` to what reaches the camera."""
    haze, fog = vector(air.haze), air.fog
    for i in range(RAYS):
        view, albedo, diffuse = column(rays.to_eye, i), column(rays.albedo, i), column(rays.diffuse, i)
        rise = -reflected(view, column(rays.normal, i))[2]
        sheen = F(0.7) + F(0.55) * rise / (abs(rise) + F(0.15)) - F(0.5) * rise * abs(rise)
        surface = along(column(rays.color, i), ONE + rays.metallic[i] * (sheen - ONE), product(albedo, diffuse))
        on_sky, low, depth = rays.hit[i] == ZERO, ONE - abs(view[2]), fog * rays.reach[i]
        color = choose(on_sky, albedo, surface)
        hidden = low * low * low if on_sky else depth / (ONE + depth)
        set_column(rays.color, i, along(color, hidden, minus(haze, color)))
