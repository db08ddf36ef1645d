"""The normal, colour and finish of what each ray hit."""

from typing import Any

import numpy as np

from orsa_gym.world.kernels.compiled import helper
from orsa_gym.world.kernels.records import FACES, RAYS
from orsa_gym.world.kernels.solids import find_normals
from orsa_gym.world.kernels.vectors import (
    HALF,
    ONE,
    TWO,
    ZERO,
    F,
    along,
    choose,
    column,
    combine,
    dot,
    product,
    rows,
    set_column,
    unit,
    vector,
    where,
)

_BYTE = F(1 / 255)
_GRAZING = F(0.02)
_SKY_BULGE = F(0.4)
_NEXT_LEVEL = F(1.5)  # texels to a pixel, at which a mipmap level gives way to the next


@helper
def shows(rays: Any, i: int, name: Any) -> bool:
    return (rays.hit[i] >= name) & (rays.hit[i] < name + FACES)


@helper
def any_shows(rays: Any, name: Any) -> Any:
    count = ZERO
    for i in range(RAYS):
        count += ONE if shows(rays, i, name) else ZERO
    return count > ZERO


@helper
def _project_on_part(rays: Any, part: Any, pixel: Any) -> None:
    """Set `across` and `down` to a place in the texture, and `enter` to a pixel's width there, in the scene's units."""
    extent = vector(part.extent)
    for i in range(RAYS):
        p, n = product(column(rays.start, i), extent), column(rays.step, i)
        x, y, z = abs(n[0]), abs(n[1]), abs(n[2])
        top = z >= max(x, y)
        rays.across[i] = p[0] if top | (y > x) else p[1]
        rays.down[i] = p[1] if top else p[2]
        facing = max(dot(column(rays.normal, i), column(rays.to_eye, i)), _GRAZING)
        rays.enter[i] = rays.reach[i] * pixel / np.sqrt(facing)


@helper
def _project_on_sky(rays: Any, pixel: Any) -> None:
    for i in range(RAYS):
        x, y, z = column(rays.to_eye, i)
        distance = ONE / (abs(z) + _SKY_BULGE)
        rays.across[i], rays.down[i], rays.enter[i] = x * distance, y * distance, pixel * distance


@helper
def _coarser(level: Any, side: Any, width: Any, halvings: int) -> Any:
    """A mipmap level and its side, after so many more halvings if the pixel is wide enough for them."""
    shrink = ONE / F(1 << halvings)
    fits = (width * side * shrink * TWO > _NEXT_LEVEL) & (side * shrink >= ONE)
    return level + F(halvings) if fits else level, side * shrink if fits else side


@helper
def _channel(rays: Any, i: int, shift: int) -> Any:
    a, b = F(np.int32(rays.texels[0, i] >> shift & 255)), F(np.int32(rays.texels[1, i] >> shift & 255))
    c, d = F(np.int32(rays.texels[2, i] >> shift & 255)), F(np.int32(rays.texels[3, i] >> shift & 255))
    upper, lower = a + (b - a) * rays.across[i], c + (d - c) * rays.across[i]
    return (upper + (lower - upper) * rays.down[i]) * _BYTE


@helper
def _add_texture(rays: Any, name: Any, part: Any, texels: Any, start: int) -> None:
    """Bilinear, on the nearest mipmap level."""
    per_u, per_v, shift_u, shift_v = ONE / part.tile[0], ONE / part.tile[1], part.shift[0], part.shift[1]
    per_width, full = np.sqrt(abs(per_u * per_v)), part.texture_side
    for i in range(RAYS):
        width = rays.enter[i] * per_width
        level, side = _coarser(ZERO, full, width, 4)
        level, side = _coarser(level, side, width, 3)
        level, side = _coarser(level, side, width, 2)
        level, side = _coarser(level, side, width, 1)
        u, v = rays.across[i] * per_u + shift_u - HALF / side, rays.down[i] * per_v + shift_v - HALF / side
        u, v = (u - np.floor(u)) * side, (v - np.floor(v)) * side
        left, top = np.floor(u), np.floor(v)
        rays.across[i], rays.down[i] = u - left, v - top
        rays.address[i] = np.int32((TWO * (full - side) + level + top) * (full + ONE) + left)
    one, row, first = np.uint64(1), np.uint64(full + ONE), np.uint64(start)
    last = np.uint64(len(texels)) - row - one - one
    for i in range(RAYS):
        # A ray that missed this part may have any address.
        at = min(first + np.uint64(np.uint32(rays.address[i])), last)
        rays.texels[0, i], rays.texels[1, i] = texels[at], texels[at + one]
        rays.texels[2, i], rays.texels[3, i] = texels[at + row], texels[at + row + one]
    tints = rows(part.tints)
    for i in range(RAYS):
        tint = combine(tints, (_channel(rays, i, 0), _channel(rays, i, 8), _channel(rays, i, 16)))
        albedo = column(rays.albedo, i)
        set_column(rays.albedo, i, choose(shows(rays, i, name), along(albedo, ONE, tint), albedo))


@helper
def begin_surfaces(rays: Any) -> None:
    for i in range(RAYS):
        d = column(rays.direction, i)
        view = unit((-d[0], -d[1], -d[2]))
        set_column(rays.point, i, along(column(rays.origin, i), where(rays.hit[i] > ZERO, rays.reach[i], ZERO), d))
        set_column(rays.to_eye, i, view)
        set_column(rays.normal, i, view)


@helper
def describe(rays: Any, index: int, part: Any, faces: Any, texels: Any, texture_start: int, pixel: Any) -> None:
    """Fill in the rays that show one part. `pixel` is a pixel's width at a reach of 1."""
    name, to_unit, color = F(index) * FACES, rows(part.to_unit), vector(part.color)
    specular, shininess, emission, metallic = part.specular, part.shininess, part.emission, part.metallic
    if index:
        find_normals(rays, name, part, faces)
        for i in range(RAYS):
            normal = unit(combine(to_unit, column(rays.step, i)))
            set_column(rays.normal, i, choose(shows(rays, i, name), normal, column(rays.normal, i)))
    for i in range(RAYS):
        seen = shows(rays, i, name)
        set_column(rays.albedo, i, choose(seen, color, column(rays.albedo, i)))
        rays.specular[i] = where(seen, specular, rays.specular[i])
        rays.shininess[i] = where(seen, shininess, rays.shininess[i])
        rays.emission[i] = where(seen, emission, rays.emission[i])
        rays.metallic[i] = where(seen, metallic, rays.metallic[i])
    if part.texture_side:
        if index:
            _project_on_part(rays, part, pixel)
        else:
            _project_on_sky(rays, pixel)
        _add_texture(rays, name, part, texels, texture_start)
