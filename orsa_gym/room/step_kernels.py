"""The small sums around a step, compiled: as NumPy calls they would cost one room more than its physics.

They fill the caller's arrays and return none. To return an array numba runs Python code whose errors it does not
check, so a KeyboardInterrupt there would come out as a SystemError.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym.world.kernels.compiled import compiled

Array = NDArray[Any]


@compiled
def plan_motions(stances: Array, rows: Array, commands: Array, stride: float, turn: float, motions: Array) -> None:
    """Fill `motions` with the changes (n, 3) of x, y and heading that commands (n, 2) ask for."""
    for n, row in enumerate(rows):
        distance, angle = commands[n, 0] * stride, commands[n, 1] * turn
        course = stances[row, 2] + angle / 2
        motions[n, 0], motions[n, 1], motions[n, 2] = distance * math.cos(course), distance * math.sin(course), angle


@compiled
def find_clear(
    stances: Array,
    centres: Array,
    radii: Array,
    rows: Array,
    motions: Array,
    margin: float,
    half_width: float,
    clear: Array,
) -> None:
    """Fill `clear` (n,) with whether each agent only turns or stays `margin` clear of everything."""
    for n, row in enumerate(rows):
        x, y, east, north = stances[row, 0], stances[row, 1], motions[n, 0], motions[n, 1]
        clear[n] = max(abs(x), abs(y), abs(x + east), abs(y + north)) < half_width - margin
        for index in range(centres.shape[1]):
            to_x, to_y, height = centres[row, index, 0] - x, centres[row, index, 1] - y, centres[row, index, 2]
            nearest = min(max((to_x * east + to_y * north) / (east * east + north * north + 1e-12), 0.0), 1.0)
            gap = math.hypot(to_x - nearest * east, to_y - nearest * north) - radii[row, index]
            clear[n] &= height < 0 or gap > margin
        clear[n] |= east == 0 and north == 0


@compiled
def avoid_walls(
    stances: Array, centres: Array, sizes: Array, bounds: Any, rows: Array, motions: Array, margin: float, clear: Array
) -> None:
    """Unset `clear` (n,) where a move may come within `margin` of the bounds, or of an inner wall (N, W, 3)."""
    for n, row in enumerate(rows):
        half_x, half_y = abs(motions[n, 0]) / 2 + margin, abs(motions[n, 1]) / 2 + margin
        x, y = stances[row, 0] + motions[n, 0] / 2, stances[row, 1] + motions[n, 1] / 2
        free = bounds[0] + half_x < x < bounds[2] - half_x and bounds[1] + half_y < y < bounds[3] - half_y
        for index in range(centres.shape[1]):
            beside = abs(centres[row, index, 0] - x) > sizes[row, index, 0] + half_x
            beyond = abs(centres[row, index, 1] - y) > sizes[row, index, 1] + half_y
            free &= beside or beyond or centres[row, index, 2] < 0
        clear[n] &= free or (motions[n, 0] == 0 and motions[n, 1] == 0)


@compiled
def steer(motions: Array, chosen: Array, speeds: Array, controls: Array) -> None:
    """Fill `controls` (n, substeps, 3) for the chosen motions. `speeds` add up to a unit of motion."""
    for n, index in enumerate(chosen):
        for substep, speed in enumerate(speeds):
            for axis in range(3):
                controls[n, substep, axis] = motions[index, axis] * speed


@compiled
def note_contacts(sensors: Array, chosen: Array, touched: Array) -> None:
    """Set the chosen rows of `touched` from contact sensors (n, substeps, M)."""
    for n, substep, index in np.ndindex(sensors.shape):
        touched[chosen[n], index] |= sensors[n, substep, index] != 0


@compiled
def turn_ring(stances: Array, rows: Array, mocap_rotations: Array) -> None:
    for row in rows:
        half = stances[row, 2] / 2
        mocap_rotations[row, 0, 0], mocap_rotations[row, 0, 3] = math.cos(half), math.sin(half)


@compiled
def read_state(
    stances: Array, object_positions: Array, rows: Array, targets: Array, agents: Array, goals: Array
) -> None:
    """Fill `agents` and `goals` (n, 2) with where the agents and their targets are."""
    for n, row in enumerate(rows):
        for axis in range(2):
            agents[n, axis], goals[n, axis] = stances[row, axis], object_positions[row, targets[row], axis]


@compiled
def read_poses(
    stances: Array, positions: Array, rotations: Array, rows: Array, camera: int, agents: Array, poses: Array
) -> None:
    """Fill in the observations `agent` (n, 4) and `pose` (n, 7)."""
    for n, row in enumerate(rows):
        x, y, heading = stances[row]
        agents[n, 0], agents[n, 1], agents[n, 2], agents[n, 3] = x, y, math.cos(heading), math.sin(heading)
        poses[n, 0], poses[n, 1], poses[n, 2] = positions[row, camera]
        poses[n, 3], poses[n, 4], poses[n, 5], poses[n, 6] = _quaternion(rotations[row, camera])


@compiled
def _quaternion(matrix: Array) -> Any:
    """Each candidate is the quaternion times one of its own parts. The largest is the one that is safe to scale."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = matrix
    candidates = (
        (1 + xx + yy + zz, zy - yz, xz - zx, yx - xy),
        (zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx),
        (xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy),
        (yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz),
    )
    best = 0
    for part in range(1, 4):
        best = part if candidates[part][part] > candidates[best][best] else best
    (w, x, y, z), length = candidates[best], 2 * math.sqrt(candidates[best][best])
    return w / length, x / length, y / length, z / length
