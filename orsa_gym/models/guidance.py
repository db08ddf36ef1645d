"""Holding slots to a teacher's objects, whichever slot has taken which."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

_FADE_BEGINS, _FADE_ENDS = 0.8, 0.9  # as shares of the run


def teacher_weight(progress: float) -> float:
    """1 for most of a run, and 0 for its end."""
    return min(1.0, max(0.0, (_FADE_ENDS - progress) / (_FADE_ENDS - _FADE_BEGINS)))


def best_slots(affinities: Tensor) -> Tensor:
    """For affinities (B, N, K) of objects to slots, a slot (B, N) of its own for each object, or -1 if none is left."""
    slots = np.full(affinities.shape[:2], -1)
    for scene, table in zip(slots, affinities.detach().nan_to_num().cpu().numpy(), strict=True):
        objects, chosen = linear_sum_assignment(table, maximize=True)
        scene[objects] = chosen
    return torch.as_tensor(slots, device=affinities.device)


def one_hot(labels: Tensor, count: int) -> Tensor:
    """Labels (..., P) as (..., count, P). A label of -1 belongs to none."""
    return (labels[..., None, :] == torch.arange(count, device=labels.device)[:, None]).float()


def mask_error(masks: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of masks (B, K, H, W) against labels (B, H, W), under the best matching in each image."""
    log_masks, labels = (masks.flatten(2) + 1e-6).log(), labels.flatten(1)
    likelihoods = one_hot(labels, int(labels.max()) + 1) @ log_masks.mT / labels.shape[1]
    slots = best_slots(likelihoods)[..., None]
    return -(likelihoods.gather(2, slots.clamp(min=0)) * (slots >= 0)).sum(1).mean()
