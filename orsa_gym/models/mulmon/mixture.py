"""An image as a Gaussian mixture over the slots, and what IODINE's refiner is told about its fit."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.layers import coordinates

SIGMA = 0.1
EVIDENCE_CHANNELS = 17

_TINY = 1e-6


class Mixture(NamedTuple):
    """K layers of each of B images."""

    means: Tensor  # (B, K, 3, H, W)
    logits: Tensor  # (B, K, 1, H, W)
    masks: Tensor  # the softmax of the logits over K

    def surprise(self, images: Tensor) -> Tensor:
        """The negative log likelihood (B,) of images (B, 3, H, W). Each channel of each pixel is a mixture."""
        return -((self.masks + _TINY).log() + self._log_densities(images)).logsumexp(1).sum((1, 2, 3))

    def evidence(self, images: Tensor, mean_slopes: Tensor, mask_slopes: Tensor) -> Tensor:
        """The refiner's picture (B, K, 17, H, W), given the loss's gradients for the means and the masks."""
        log_densities = self._log_densities(images)
        log_fits = log_densities.sum(2, keepdim=True)
        with torch.no_grad():
            likelihood = (self.masks * log_densities.exp()).sum(1, keepdim=True).prod(2, keepdim=True)
            shares = self.masks * log_fits.exp()
            without_each = (shares.sum(1, keepdim=True) - shares) / (1 - self.masks + 10 * _TINY)
            unbounded = (mean_slopes, mask_slopes, likelihood, without_each)
            normalised = [functional.layer_norm(part, part.shape[2:]) for part in unbounded]
        places = coordinates(images.shape[2], images.shape[3], images.device)[None, None]
        parts = (images[:, None], self.means, self.masks, self.logits, log_fits.softmax(1), *normalised, places)
        return torch.cat([part.expand(*self.masks.shape[:2], -1, -1, -1) for part in parts], 2)

    def _log_densities(self, images: Tensor) -> Tensor:
        return -((images[:, None] - self.means) / SIGMA).square() / 2 - math.log(SIGMA * math.sqrt(math.tau))
