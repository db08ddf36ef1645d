"""Eight estimates and their covariance, corrected by linear measurements as in a Kalman filter.

One view fixes a direction better than a distance, and a sliver fixes one side of an object only. The covariance
remembers that, so that later views settle just what is still open.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from orsa_gym.models.devices import as_float64
from orsa_gym.models.geo.slots import COVARIANCE

SIZE = 8

_LEAST_VARIANCE = 1e-7  # well above the rounding of the largest, so that a covariance stays positive


class Measurements(NamedTuple):
    """R claims about each of n beliefs: that `slopes` times the change of the mean equals `surprises`."""

    slopes: Tensor  # (n, SIZE, R)
    surprises: Tensor  # (n, 1, R)
    weights: Tensor  # (n, 1, R), inverse variances


class Belief(NamedTuple):
    mean: Tensor  # (n, SIZE)
    covariance: Tensor  # (n, SIZE, SIZE)

    def corrected(self, measurements: Measurements, about: Tensor | None = None) -> "Belief":
        """`about` is where the measurements were linearised, if not at the mean."""
        slopes, surprises, weights = measurements
        if about is not None:
            surprises = surprises.baddbmm((about - self.mean)[:, None], slopes)
        weighted, before = slopes * weights, as_float64(self.covariance)
        identity = torch.eye(SIZE, dtype=before.dtype, device=before.device)
        after = torch.linalg.solve_ex(identity.baddbmm(before, as_float64(weighted @ slopes.mT)), before).result
        change = after @ as_float64(weighted @ surprises.mT)
        after = after.add(identity, alpha=_LEAST_VARIANCE)
        return Belief(self.mean + change[..., 0].float().to(slopes.device), after.float().to(slopes.device))

    def loosened(self, variances: Tensor) -> "Belief":
        return Belief(self.mean, self.covariance + variances.diag_embed())


def covariance(slots: Tensor) -> Tensor:
    """(..., SIZE, SIZE), from the upper triangle that slots (..., D) store."""
    return (slots[..., COVARIANCE] @ _tables(slots.device).unpack).unflatten(-1, (SIZE, SIZE))


def variances(slots: Tensor) -> Tensor:
    """(..., SIZE)."""
    return (slots[..., COVARIANCE].detach() @ _tables(slots.device).diagonal).clamp_(min=_LEAST_VARIANCE)


def packed(covariances: Tensor) -> Tensor:
    return covariances.flatten(-2) @ _tables(covariances.device).pack


class _Tables(NamedTuple):
    unpack: Tensor
    diagonal: Tensor
    pack: Tensor


@lru_cache
def _tables(device: torch.device) -> _Tables:
    with torch.inference_mode(False):
        rows, columns = torch.triu_indices(SIZE, SIZE)
        upper = torch.eye(SIZE**2)[SIZE * rows + columns].view(-1, SIZE, SIZE)
        unpack = torch.maximum(upper, upper.mT).flatten(1).to(device)
        return _Tables(unpack, unpack[:, :: SIZE + 1].contiguous(), unpack.T / unpack.sum(1))
