"""The small sums around a step, compiled: as NumPy calls they would cost one room more than its physics."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.compiled import compiled

Array = NDArray[Any]


@compiled
def steer(stances: Array, rows: Array, commands: Array, stride: float, turn: float, speeds: Array) -> Array:
    """Controls (n, substeps, 3) for commands (n, 2). `speeds` gives a unit of motion when summed over the substeps."""
    controls = np.empty((len(rows), len(speeds), 3))
    for n, row in enumerate(rows):
        distance, angle = commands[n, 0] * stride, commands[n, 1] * turn
        course = stances[row, 2] + angle / 2
        for axis, motion in enumerate((distance * math.cos(course), distance * math.sin(course), angle)):
            for substep, speed in enumerate(speeds):
                controls[n, substep, axis] = motion * speed
    return controls


@compiled
def turn_ring(stances: Array, rows: Array, mocap_rotations: Array) -> None:
    for row in rows:
        half = stances[row, 2] / 2
        mocap_rotations[row, 0, 0], mocap_rotations[row, 0, 3] = math.cos(half), math.sin(half)


@compiled
def read_state(stances: Array, object_positions: Array, rows: Array, targets: Array, contacts: Array) -> Any:
    """The fields of `State`, from contact sensors (n, substeps, M)."""
    agents, goals, chosen = np.empty((len(rows), 2)), np.empty((len(rows), 2)), np.empty(len(rows), np.int64)
    touched = np.zeros((len(rows), contacts.shape[2]), np.bool_)
    for n, row in enumerate(rows):
        chosen[n] = targets[row]
        for axis in range(2):
            agents[n, axis], goals[n, axis] = stances[row, axis], object_positions[row, targets[row], axis]
        for substep in range(contacts.shape[1]):
            for index in range(contacts.shape[2]):
                touched[n, index] |= contacts[n, substep, index] != 0
    return agents, goals, chosen, touched


@compiled
def read_poses(stances: Array, positions: Array, rotations: Array, rows: Array, camera: int) -> Any:
    """The observations `agent` (n, 4) and `pose` (n, 7)."""
    agents, poses = np.empty((len(rows), 4), np.float32), np.empty((len(rows), 7), np.float32)
    for n, row in enumerate(rows):
        x, y, heading = stances[row]
        agents[n, 0], agents[n, 1], agents[n, 2], agents[n, 3] = x, y, math.cos(heading), math.sin(heading)
        poses[n, 0], poses[n, 1], poses[n, 2] = positions[row, camera]
        poses[n, 3], poses[n, 4], poses[n, 5], poses[n, 6] = _quaternion(rotations[row, camera])
    return agents, poses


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
