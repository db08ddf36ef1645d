"""Draws wild rooms with the ray caster of `orsa_gym.world`, sharing the work as the plain one does."""

from functools import partial
from typing import Any

from orsa_gym.room.raycast_kernel import Array, Stage, columns_of, mark_drawn, take, vector_of
from orsa_gym.world.kernels.compiled import compiled
from orsa_gym.world.kernels.frames import draw_frame
from orsa_gym.world.kernels.records import Tables
from orsa_gym.world.kernels.solids import place_on_body
from orsa_gym.world.kernels.vectors import axes_of


@partial(compiled, threaded=True)
def draw_wild(
    stage: Stage,
    rooms: Any,
    rows: Array,
    camera: int,
    lens: Array,
    images: Array,
    geoms: Array,
    depths: Array,
    states: Array,
    packets: Array,
    patience: int,
) -> None:
    """As `raycast_kernel.draw`. `rooms` holds the fields of `Tables`, and a part's body is the geom that carries it."""
    n = take(states, -1, patience)
    while n >= 0:
        row = rows[n]
        parts = rooms.parts[row, : rooms.counts[row]]
        for part in parts[1:]:
            geom = int(part.body)
            position, axes = vector_of(stage.geom_xpos[row, geom]), columns_of(stage.geom_xmat[row, geom])
            place_on_body(part, position, axes, axes_of(part.orientation))
        tables = Tables(parts, rooms.faces, rooms.texels, rooms.starts, rooms.lights[row], rooms.air[row], packets)
        eye, axes = vector_of(stage.cam_xpos[row, camera]), columns_of(stage.cam_xmat[row, camera])
        draw_frame(tables, eye, axes, lens, rooms.antialias, images[n], geoms[n], depths[n])
        for y in range(geoms.shape[1]):
            for x in range(geoms.shape[2]):
                hit = geoms[n, y, x]
                geoms[n, y, x] = int(parts[hit + 1].body) if hit >= 0 else -1
        mark_drawn(states, n)
        n = take(states, n, patience)
