"""What `lorm-small` takes for granted: objects have strong colours, and the room has faint ones."""

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.hue_circle import even_angles, hue_angles, log_bell

THUMBNAIL = 16

_FAINT = 0.1  # a saturation
_BINS, _PEAK_WIDTH, _HUE_SPREAD, _LEAST_MASS = 72, 0.25, 0.15, 0.15  # angles in radians


def room_tints(images: Tensor) -> Tensor:
    """Thumbnails (N, 3 * 16 * 16) of the faint tints in images (N, 3, H, W), without the objects and their shadows.

    A view code that could see the objects would tell where they are, and so mean nothing in another scene.
    """
    return functional.adaptive_avg_pool2d(40 * _tints(images, 1) * is_faint(images, 1), THUMBNAIL).flatten(1)


def is_faint(colors: Tensor, axis: int) -> Tensor:
    return _tints(colors, axis).square().sum(axis, keepdim=True) < _FAINT**2


def hue_priors(colors: Tensor, weights: Tensor, count: int) -> Tensor:
    """Logits (B, V, K, N) for patches of colours (B, V, N, 3), in views with weights (B, V) that sum to 1.

    Slot 0 prefers faint patches. Each other slot prefers one of the scene's commonest hues, while there are any left.
    """
    tints = _tints(colors, 3)
    hues, strength = hue_angles(tints), tints.norm(dim=3) / _FAINT
    bins = even_angles(_BINS, colors.device)
    votes = (strength - 1).clamp(0, 1) * weights[..., None]
    counts = (votes.flatten(1)[:, None] @ log_bell(hues.flatten(1)[..., None], bins, _HUE_SPREAD / 2).exp())[:, 0]
    priors = [3 * (1 - strength).clamp(min=-2)]
    for _ in range(count - 1):
        mass, peak = counts.max(1, keepdim=True)
        counts = counts * (log_bell(bins[peak], bins, _PEAK_WIDTH) < -0.5)
        near = log_bell(hues, bins[peak][..., None], _HUE_SPREAD).clamp(min=-8)
        priors.append(torch.where(mass[..., None] > _LEAST_MASS, near, -16))
    return torch.stack(priors, 2)


def _tints(colors: Tensor, axis: int) -> Tensor:
    return (colors - colors.mean(axis, keepdim=True)) / (colors.sum(axis, keepdim=True) + 0.05)
