"""The errors of a robot that does not quite know where it is, for the shifts `pose_noise` and `pose_drift`."""

import math

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.physics import Rows

# Standard deviations of x, y and heading: in each frame, and of what each step adds.
_NOISE = np.array([0.03, 0.03, math.radians(1.0)])
_DRIFT = np.array([0.02, 0.02, math.radians(0.5)])


class PoseErrors:
    """They have random numbers of their own, so that the episodes stay those of the room without them."""

    def __init__(self, count: int, noisy: bool, drifting: bool) -> None:
        self._spreads = np.array([noisy * _NOISE, drifting * _DRIFT])
        self._seeds = np.zeros(count, np.int64)
        self._noises, self._drifts = np.zeros((2, count, 3))
        self.arrays = self._seeds, self._noises, self._drifts

    def restart(self, rows: Rows, stances: NDArray[np.float64]) -> None:
        """An episode's errors follow from the random heading with which it starts."""
        self._seeds[rows] = np.abs(stances[rows, 2]).view(np.int64)
        self.advance(rows)
        self._drifts[rows] = 0

    def advance(self, rows: Rows) -> None:
        for row in rows:
            rng = np.random.default_rng(self._seeds[row])
            self._noises[row], step = rng.normal(0, self._spreads)
            self._drifts[row] += step
            self._seeds[row] = rng.integers(2**63)

    def disturb(self, agents: NDArray[np.float32], poses: NDArray[np.float32]) -> None:
        """Move and turn the observations `agent` (N, 4) and `pose` (N, 7) alike, in place."""
        errors = self._noises + self._drifts
        agents[:, :2] += errors[:, :2]
        poses[:, :2] += errors[:, :2]
        # A turn about z turns the pairs (w, z) and (x, y) of a quaternion by half its angle.
        for values, first, second, share in ((agents, 2, 3, 1), (poses, 3, 6, 0.5), (poses, 4, 5, 0.5)):
            turned = (values[:, first] + 1j * values[:, second]) * np.exp(1j * share * errors[:, 2])
            values[:, first], values[:, second] = turned.real, turned.imag
