"""A frame, tile by tile. A tile tests only the parts that can reach it.

Antialiasing is multisampling: four more rays a pixel find what they hit, and only those that hit another face than
the pixel's centre are shaded. Masks and depths are the centre's.
"""

from functools import partial
from typing import Any

import numpy as np

from orsa_gym.world.kernels.compiled import compiled, helper
from orsa_gym.world.kernels.lighting import (
    add_light,
    aim_at_light,
    begin_light,
    bound_shadows,
    cast_shadows,
    end_light,
)
from orsa_gym.world.kernels.records import FACES, PACKETS, RAYS, TILE, Tables
from orsa_gym.world.kernels.solids import place_on_body, trace
from orsa_gym.world.kernels.surfaces import any_shows, begin_surfaces, describe
from orsa_gym.world.kernels.vectors import (
    FAR,
    HALF,
    ONE,
    ZERO,
    F,
    along,
    axes_of,
    column,
    dot,
    minus,
    reflected,
    rows,
    scaled,
    set_column,
    times,
    unit,
    vector,
)

# A rotated grid, in pixels from a pixel's centre.
_SAMPLES = np.array([(-1, -3), (3, -1), (-3, 1), (1, 3)], F) / 8
_SAMPLE_WEIGHT = F(1 / len(_SAMPLES))
_CENTRES, _SPARE, _EDGES, _BEAMS, _ECHOES = range(PACKETS)


@helper
def _mark_strips(parts: Any, eye: Any, view: Any, lens: Any, reached: Any) -> None:
    """Fill reached (2, S, P): whether each part's box may reach each column, and each row, of tiles.

    `view` holds the camera's right, down and ahead, and `lens` the image's left, top, and a pixel's width and height.
    """
    reached[:] = False
    for n in range(1, len(parts)):
        half_axes, centre = rows(parts[n].half_axes), times(view, minus(vector(parts[n].centre), eye))
        depths = times(half_axes, view[2])
        if not parts[n].present or centre[2] + abs(depths[0]) + abs(depths[1]) + abs(depths[2]) < ZERO:
            continue
        for axis in range(2):
            sideways, past_start = times(half_axes, view[axis]), False
            for edge in range(reached.shape[1] + 1):
                slope = lens[axis] + F(edge * TILE) * lens[2 + axis]
                x, y, z = along(sideways, -slope, depths)
                offset, spread = centre[axis] - slope * centre[2], abs(x) + abs(y) + abs(z)
                if past_start and offset - spread < ZERO:
                    reached[axis, edge - 1, n] = True
                past_start = offset + spread > ZERO


@helper
def _list_parts(reached: Any, x: int, y: int, listed: Any) -> int:
    """Fill `listed` with the sky and the parts that may reach a tile, and say how many that is."""
    listed[0], count = 0, 1
    for n in range(1, reached.shape[2]):
        listed[count] = n
        count += reached[0, x, n] & reached[1, y, n]
    return count


@helper
def _aim(rays: Any, eye: Any, first: Any, right: Any, down: Any) -> None:
    for i in range(RAYS):
        set_column(rays.origin, i, eye)
        set_column(rays.direction, i, along(along(first, F(np.int32(i % TILE)), right), F(np.int32(i // TILE)), down))
        rays.reach[i], rays.hit[i] = FAR, ZERO


@helper
def _trace_listed(rays: Any, parts: Any, faces: Any, listed: Any) -> None:
    for k in range(1, len(listed)):
        trace(rays, listed[k], parts[listed[k]], faces)


@helper
def _shade(rays: Any, beams: Any, tables: Tables, listed: Any, shadows: Any, back: Any, pixel: Any) -> None:
    parts, faces, texels, texture_starts, lights, air, _ = tables
    begin_surfaces(rays)
    for n in listed:
        if any_shows(rays, F(n) * FACES):
            describe(rays, n, parts[n], faces, texels, texture_starts[int(parts[n].texture)], pixel)
    begin_light(rays, air[0], back)
    for k in range(len(lights)):
        aim_at_light(rays, beams, lights[k])
        if lights[k].shadow:
            cast_shadows(beams, lights[k], parts, faces, shadows[k])
        add_light(rays, beams, lights[k])
    end_light(rays, air[0])


@helper
def _bounce(rays: Any, echoes: Any, name: Any, normal: Any) -> Any:
    """Start `echoes` from the rays that hit the mirror's face, and say whether any did."""
    count = ZERO
    for i in range(RAYS):
        on_face = (
            (rays.hit[i] >= name) & (rays.hit[i] < name + FACES) & (dot(column(rays.normal, i), normal) > F(0.999))
        )
        set_column(echoes.origin, i, column(rays.point, i))
        set_column(echoes.direction, i, reflected(column(rays.direction, i), normal))
        echoes.reach[i], echoes.hit[i] = FAR if on_face else ZERO, ZERO
        count += ONE if on_face else ZERO
    return count > ZERO


@helper
def _add_echoes(rays: Any, echoes: Any, reflectance: Any) -> None:
    for i in range(RAYS):
        share = reflectance if echoes.hit[i] > ZERO else ZERO
        set_column(rays.color, i, along(column(rays.color, i), share, column(echoes.color, i)))


@helper
def _develop(rays: Any, gamma: Any) -> None:
    """Turn `color` from light into an image's levels, 0 to 255."""
    for channel in range(3):
        for i in range(RAYS):
            level = min(max(rays.color[channel, i], ZERO), ONE)
            rays.color[channel, i] = F(255) * (level + (gamma - ONE) * (np.sqrt(level) - level))


@helper
def _queue_edges(centres: Any, spare: Any, edges: Any, owners: Any, count: int) -> int:
    """Add to `edges` the rays of `spare` that hit another face than their pixel's centre, while there is room."""
    differing = ZERO
    for i in range(RAYS):
        differing += ONE if spare.hit[i] != centres.hit[i] else ZERO
    for i in range(RAYS if differing else 0):
        if spare.hit[i] != centres.hit[i] and count < RAYS:
            set_column(edges.direction, count, column(spare.direction, i))
            edges.reach[count], edges.hit[count], owners[count] = spare.reach[i], spare.hit[i], i
            count += 1
    return count


@helper
def _blend_edges(centres: Any, edges: Any, owners: Any, count: int) -> None:
    for k in range(count):
        set_column(edges.color, k, minus(column(edges.color, k), column(centres.color, owners[k])))
    for k in range(count):
        i = owners[k]
        set_column(centres.color, i, along(column(centres.color, i), _SAMPLE_WEIGHT, column(edges.color, k)))


@helper
def _first_mirror(parts: Any) -> int:
    for n in range(1, len(parts)):
        if parts[n].reflectance and parts[n].present:
            return n
    return 0


@compiled
def draw_frame(
    tables: Tables, eye: Any, axes: Any, lens: Any, antialias: bool, image: Any, hits: Any, depths: Any
) -> None:
    """Fill an image (H, W, 3) and, unless they are empty, each pixel's part (-1 for the sky) and depth (H, W).

    The parts must have been placed. `axes` are the camera's, as in OpenGL, and `lens` is as in `_mark_strips`.
    """
    parts, faces, lights = tables.parts, tables.faces, tables.lights
    height, width = image.shape[:2]
    view = (axes[0], scaled(axes[1], -ONE), scaled(axes[2], -ONE))
    right, down, pixel = scaled(view[0], lens[2]), scaled(view[1], lens[3]), lens[3]
    packets, owners = tables.packets, np.empty(RAYS, np.int64)
    centres, spare, edges = packets[_CENTRES], packets[_SPARE], packets[_EDGES]
    beams, echoes = packets[_BEAMS], packets[_ECHOES]
    lists = np.empty((2, len(parts) + 1), np.int64)

    reached = np.empty((2, 2, -(-max(height, width) // TILE), len(parts)), np.bool_)
    direct, mirrored = reached[0], reached[1]
    _mark_strips(parts, eye, view, lens, direct)
    mirror = _first_mirror(parts)
    normal = unit(rows(parts[mirror].to_unit)[2])
    if mirror:
        face = along(vector(parts[mirror].centre), ONE, rows(parts[mirror].half_axes)[2])
        turned = (reflected(view[0], normal), reflected(view[1], normal), reflected(view[2], normal))
        _mark_strips(parts, along(face, ONE, reflected(minus(eye, face), normal)), turned, lens, mirrored)
        mirrored[:, :, mirror] = False
    shadows = np.empty((len(lights), len(parts), 5), F)
    for k in range(len(lights)):
        if lights[k].shadow:
            bound_shadows(parts, lights[k], shadows[k])

    for top in range(0, height, TILE):
        for left in range(0, width, TILE):
            listed = lists[0, : _list_parts(direct, left // TILE, top // TILE, lists[0])]
            u, v = lens[0] + (F(left) + HALF) * lens[2], lens[1] + (F(top) + HALF) * lens[3]
            first = along(along(view[2], u, view[0]), v, view[1])
            _aim(centres, eye, first, right, down)
            _trace_listed(centres, parts, faces, listed)
            count = 0
            if antialias:
                _aim(edges, eye, first, right, down)
                for k in range(len(_SAMPLES)):
                    _aim(spare, eye, along(along(first, _SAMPLES[k, 0], right), _SAMPLES[k, 1], down), right, down)
                    _trace_listed(spare, parts, faces, listed)
                    count = _queue_edges(centres, spare, edges, owners, count)
                for k in range(count, RAYS):
                    edges.hit[k] = -ONE

            for which in range(2 if count else 1):
                rays = packets[_EDGES if which else _CENTRES]
                _shade(rays, beams, tables, listed, shadows, axes[2], pixel)
                if mirror and _bounce(rays, echoes, F(mirror) * FACES, normal):
                    echoed = lists[1, : _list_parts(mirrored, left // TILE, top // TILE, lists[1])]
                    _trace_listed(echoes, parts, faces, echoed)
                    _shade(echoes, beams, tables, echoed, shadows, axes[2], pixel)
                    _add_echoes(rays, echoes, parts[mirror].reflectance)
                _develop(rays, tables.air[0].gamma)
            _blend_edges(centres, edges, owners, count)

            for y in range(min(TILE, height - top)):
                for x in range(min(TILE, width - left)):
                    i, row, col = np.uint64(y * TILE + x), np.uint64(top + y), np.uint64(left + x)
                    for channel in range(3):
                        image[row, col, channel] = np.int32(centres.color[channel, i] + HALF)
                    if len(hits):
                        hits[row, col] = np.int32(centres.hit[i] * (ONE / FACES)) - 1
                        depths[row, col] = centres.reach[i]


@helper
def _place_parts(parts: Any, bodies: Any, present: Any) -> None:
    for n in range(1, len(parts)):
        part = parts[n]
        pose = bodies[int(part.body)]
        part.present = ONE if present[int(part.body)] else ZERO
        place_on_body(part, vector(pose), axes_of(pose[3:]), axes_of(part.orientation))


@partial(compiled, threaded=True)
def draw_frames(
    tables: Tables,
    bodies: Any,
    present: Any,
    eyes: Any,
    axes: Any,
    lens: Any,
    antialias: bool,
    images: Any,
    hits: Any,
    depths: Any,
) -> None:
    """Draw T frames, given bodies (T, B, 7), present (T, B), eyes (T, 3) and the cameras' axes as rows (T, 3, 3)."""
    for t in range(len(images)):
        _place_parts(tables.parts, bodies[t], present[t])
        draw_frame(tables, vector(eyes[t]), rows(axes[t]), lens, antialias, images[t], hits[t], depths[t])


@compiled
def measure_background(tables: Tables, bodies: Any, present: Any, origins: Any, ways: Any, distances: Any) -> None:
    """Fill distances (T, D): how far the parts with label 0 are from origins (T, 3), along unit ways (T, D, 3)."""
    parts, rays = tables.parts, tables.packets[_CENTRES]
    for t in range(len(distances)):
        _place_parts(parts, bodies[t], present[t])
        for first in range(0, ways.shape[1], RAYS):
            count = min(RAYS, ways.shape[1] - first)
            for i in range(count):
                set_column(rays.origin, i, vector(origins[t]))
                set_column(rays.direction, i, vector(ways[t, first + i]))
                rays.reach[i] = FAR
            for n in range(1, len(parts)):
                if parts[n].present and not parts[n].label:
                    trace(rays, n, parts[n], tables.faces)
            for i in range(count):
                distances[t, first + i] = rays.reach[i]
