"""The extended Kalman filter that estimates each solid, and the light.

One view fixes a direction better than a distance, and a sliver fixes one side of an object only. The covariance
remembers that, so that later views settle just what is still open.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from orsa_gym.models.devices import as_float64
from orsa_gym.models.geo.functions import table


class Gaussian(NamedTuple):
    mean: Tensor  # (n, D)
    covariance: Tensor  # (n, D, D)


class Measurement(NamedTuple):
    """R independent measurements of each of n states, linearised at some point."""

    jacobian: Tensor  # (n, R, D), of the predicted values
    innovation: Tensor  # (n, R), the measured values less those predicted at that point
    precision: Tensor  # (n, R), inverse variances


def predict(prior: Gaussian, process_variance: Tensor) -> Gaussian:
    """Eq. 5: the state is expected to stay, and each of its numbers gains this variance, (n, D) or (n, 1)."""
    mean, covariance = prior
    return Gaussian(mean, covariance + process_variance[..., None] * _identity(mean.shape[-1], mean.dtype, mean.device))


def update(prior: Gaussian, measurement: Measurement, least_variance: float, about: Tensor | None = None) -> Gaussian:
    """Eq. 6. `about` (n, D) is where the measurement was linearised, if not at the prior's mean."""
    system, before, pull = _normal_equations(prior, measurement, about)
    after = torch.linalg.solve_ex(system, before).result
    covariance = (after + after.mT) / 2 + least_variance * _identity(after.shape[-1], after.dtype, after.device)
    return Gaussian(prior.mean + (after @ pull)[..., 0].to(prior.mean), covariance.to(prior.mean))


def updated_mean(prior: Gaussian, measurement: Measurement, about: Tensor | None = None) -> Tensor:
    """The mean of `update` alone, which is all that the early iterations of an iterated update need."""
    system, before, pull = _normal_equations(prior, measurement, about)
    return prior.mean + torch.linalg.solve_ex(system, before @ pull).result[..., 0].to(prior.mean)


def _normal_equations(prior: Gaussian, measurement: Measurement, about: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """I + P H' W H, P and H' W y. They are in float64, since the variances span seven powers of ten."""
    jacobian, innovation, precision = measurement
    if about is not None:
        innovation = innovation + matvec(jacobian, about - prior.mean)
    weighted, before = jacobian.mT * precision[:, None], as_float64(prior.covariance)
    system = _identity(before.shape[-1], before.dtype, before.device) + before @ as_float64(weighted @ jacobian)
    return system, before, as_float64(weighted @ innovation[..., None])


def variances(covariance: Tensor, least_variance: float) -> Tensor:
    """The diagonal (..., D), with no gradient."""
    return covariance.detach().diagonal(dim1=-2, dim2=-1).clamp(min=least_variance)


def matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None]).squeeze(-1)


@table
def _identity(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.eye(size, dtype=dtype, device=device)
