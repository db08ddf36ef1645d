"""Eq. 9-10: each object is a flat patch of its colour, whose learned outline depends on how steeply it is seen."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.any.config import SHAPE_SIZE
from orsa_gym.models.layers import mlp

_HARMONICS, _HIDDEN_SIZE = 6, 48


class Decoder(nn.Module):
    """The outline is a cosine series of the angle from the top, so it is the same from every side."""

    def __init__(self) -> None:
        super().__init__()
        self.outline = mlp(SHAPE_SIZE + 2, _HIDDEN_SIZE, _HIDDEN_SIZE, 2 + _HARMONICS, start_at_zero=True)

    def forward(self, offsets: Tensor, radii: Tensor, shapes: Tensor, rays: Tensor) -> Tensor:
        """Logits (B, K, R) that unit rays (B, R, 3) meet objects with centres at offsets (B, K, 3) from the eye."""
        distances = offsets.norm(dim=-1, keepdim=True).clamp(min=1e-12)
        towards, angles = offsets / distances, (radii[..., None] / distances).clamp(1e-4, 2)
        level = functional.normalize(torch.stack([towards[..., 1], -towards[..., 0]], -1), dim=-1, eps=1e-6)
        right = functional.pad(level, (0, 1))
        ahead, up = towards @ rays.mT, torch.linalg.cross(right, towards) @ rays.mT
        aside = (1 - ahead.square()).clamp(min=1e-8).sqrt()
        terms = self.outline(torch.cat([shapes, 2 * towards[..., 2:], 2 * angles], -1))
        sharpness, log_radius, *weights = terms.split(1, -1)
        cosine = (up / aside).clamp(-1, 1)
        previous, harmonic = torch.ones_like(cosine), cosine
        for weight in weights:  # Chebyshev's recurrence
            log_radius = log_radius + 0.3 * weight * harmonic
            previous, harmonic = harmonic, 2 * cosine * harmonic - previous
        reach = aside / ahead.clamp(min=1e-3) / angles
        return ((2 + sharpness).exp() * (log_radius.exp() - reach)).clamp(min=-30)


def composite(opacity: Tensor, distances: Tensor) -> Tensor:
    """Masks (B, 1 + K, R), the background's first, from opacities (B, K, R). Nearer centres hide further ones."""
    log_clear = (-0.999 * opacity).log1p()
    hidden_by = (distances[..., None] > distances[:, None]).to(opacity)
    masks = torch.cat([log_clear.sum(1, keepdim=True).exp(), opacity * (hidden_by @ log_clear).exp()], 1)
    return masks / masks.sum(1, keepdim=True)
