"""The extended Kalman filter that estimates each solid, and the light.

One view fixes a direction better than a distance, and a sliver fixes one side of an object only. The covariance
remembers that, so that later views settle just what is still open.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from orsa_gym.models.devices import as_float64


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
    return Gaussian(prior.mean, prior.covariance + process_variance[..., None] * _identity(prior.covariance))


def update(prior: Gaussian, measurement: Measurement, least_variance: float, about: Tensor | None = None) -> Gaussian:
    """Eq. 6. `about` (n, D) is where the measurement was linearised, if not at the prior's mean."""
    jacobian, innovation, precision = measurement
    if about is not None:
        innovation = innovation + matvec(jacobian, about - prior.mean)
    weighted = jacobian.mT * precision[:, None]
    # In float64, since the variances span seven powers of ten.
    before, information = as_float64(prior.covariance), as_float64(weighted @ jacobian)
    after = torch.linalg.solve_ex(_identity(before) + before @ information, before).result
    correction = matvec(after, as_float64(matvec(weighted, innovation)))
    covariance = (after + after.mT) / 2 + least_variance * _identity(after)
    device = prior.mean.device
    return Gaussian(prior.mean + correction.float().to(device), covariance.float().to(device))


def variances(covariance: Tensor, least_variance: float) -> Tensor:
    """The diagonal (..., D), with no gradient."""
    return covariance.detach().diagonal(dim1=-2, dim2=-1).clamp(min=least_variance)


def matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None]).squeeze(-1)


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
