"""The terms by which labels guide the attention, the decoder and two linear heads."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.guidance import best_slots, one_hot, teacher_weight
from orsa_gym.models.interface.tensors import Labels
from orsa_gym.models.orsa.small.parts import PATCH

_SCALE = 0.05  # of all terms, beside the paper's mean squared error
_ATTENTION_WEIGHT, _POSITION_WEIGHT, _BEARING_WEIGHT, _PRESENCE_WEIGHT = 0.5, 1.0, 0.3, 0.1
# The masks are taught as if they were sharper, so that they may stay soft enough to draw blurred edges and shadows.
_MASK_WEIGHT, _MASK_SHARPNESS = 0.5, 3.0
_OBJECT_WEIGHT = 3.0  # of an object's token, against the background's
_LEAST_TOKENS = 0.5  # an object counts as seen once it has covered so many


class Work(NamedTuple):
    """What the network made of V views of each of B scenes, of which it saw O."""

    slots: Tensor  # (B, O, K, D)
    log_attention: Tensor  # (B, O, K, tokens)
    codes: Tensor  # (B, V, K, C), the slots in each view
    pixels: Tensor  # (B, V, R), the flat indices of those that were drawn
    log_masks: Tensor  # (B, V, K, R)


class Heads(nn.Module):
    def __init__(self, slot_size: int, code_size: int) -> None:
        super().__init__()
        self.place = nn.Linear(slot_size, 4)  # a position, and the logit of presence
        self.bearing = nn.Linear(code_size, 3)  # read in training alone


def lessons(
    work: Work, labels: Labels, viewpoints: Viewpoints, goes_on: Tensor, heads: Heads | None, progress: float
) -> Tensor:
    """`goes_on` (B,) marks the walks that began in an earlier batch. They have seen whatever they are asked for."""
    weight, (_, observed, num_slots, _) = teacher_weight(progress), work.slots.shape
    count = int(labels.masks.max()) + 1
    shares = _token_shares(labels.masks[:, :observed], count)  # (B, O, N, tokens)
    drawn = one_hot(labels.masks.flatten(2).gather(2, work.pixels), count)  # (B, V, N, R)
    areas = shares.sum(3)
    seen = areas.cumsum(1) >= _LEAST_TOKENS
    recalled = goes_on[:, None] & (drawn[:, observed:].sum((1, 3)) > 0)
    seen = torch.cat([seen, (seen[:, -1] | recalled)[:, None].expand(-1, drawn.shape[1] - observed, -1)], 1)

    with torch.no_grad():
        # Above all, an object's slot is the one that takes it when it is first seen.
        first = (areas.cumsum(1) - areas < _LEAST_TOKENS) + 0.2
        affinities = (shares @ work.log_attention.exp().mT * (first / (areas + 1))[..., None]).sum(1)
        affinities += (drawn @ work.log_masks.exp().mT).sum(1) / (drawn.sum((1, 3))[..., None] + 1) / 2
        # Slot 0 is taught the background.
        others = best_slots(affinities[:, 1:, 1:] * seen[:, -1, 1:, None])
        owners = one_hot(functional.pad(torch.where(others < 0, -1, others + 1), (1, 0)), num_slots)  # (B, K, N)
        owners = owners[:, None] * seen[:, :, None]  # (B, V, K, N)

    emphasis = functional.pad(shares.new_full((count - 1, 1), _OBJECT_WEIGHT), (0, 0, 1, 0), value=1)
    attention = -(owners[:, :observed] @ (shares * emphasis) * work.log_attention).sum(2).mean()
    masks = -(owners @ drawn * (_MASK_SHARPNESS * work.log_masks).log_softmax(2)).sum(2).mean()
    total = weight * (_MASK_WEIGHT * masks + _ATTENTION_WEIGHT * attention)
    if heads is not None and labels.positions is not None:
        total = total + _head_errors(work, heads, owners[..., 1:], labels.positions, viewpoints, goes_on, weight)
    return _SCALE * total


def _token_shares(masks: Tensor, count: int) -> Tensor:
    """From labels (B, O, H, W)."""
    rows, columns = (side // PATCH for side in masks.shape[2:])
    patches = masks[..., : rows * PATCH, : columns * PATCH].unflatten(3, (columns, PATCH)).unflatten(2, (rows, PATCH))
    labels = patches.transpose(3, 4).flatten(4).flatten(2, 3).mT + 1
    shares = labels.new_zeros(*labels.shape[:2], count + 1, rows * columns, dtype=torch.float32)
    return shares.scatter_add_(2, labels, shares.new_full((), 1 / PATCH**2).expand_as(labels))[:, :, 1:]


def _head_errors(
    work: Work, heads: Heads, owners: Tensor, positions: Tensor, viewpoints: Viewpoints, goes_on: Tensor, weight: float
) -> Tensor:
    """The read-out learns to the end. What it passes back to the slots fades with the rest."""
    observed, held = work.slots.shape[1], owners.sum(3)
    positions = owners @ positions[:, :, : owners.shape[3]]  # (B, V, K, 3)
    place = heads.place(work.slots.detach().lerp(work.slots, weight))
    position = _mean_distance(2 * place[..., :3], positions[:, :observed], held[:, :observed])
    # A walk that goes on may hold objects that this batch does not show.
    judged = (held[:, :observed] > 0) | ~goes_on[:, None, None]
    presence = functional.binary_cross_entropy_with_logits(4 * place[..., 3], held[:, :observed], judged.float())

    local = ((positions.flatten(0, 1) - viewpoints.positions[:, None]) @ viewpoints.rotations).view_as(positions)
    nearness = local.norm(dim=3, keepdim=True).clamp(min=0.5).reciprocal()
    ahead = held * (local[..., 2] * nearness[..., 0] < -0.5)
    bearing = _mean_distance(
        heads.bearing(work.codes), torch.cat([2 * local[..., :2], torch.full_like(nearness, 3)], 3) * nearness, ahead
    )
    return _POSITION_WEIGHT * position + _PRESENCE_WEIGHT * presence + weight * _BEARING_WEIGHT * bearing


def _mean_distance(guesses: Tensor, targets: Tensor, counts: Tensor) -> Tensor:
    return ((guesses - targets).abs().mean(3) * counts).sum() / counts.sum().clamp(min=1)
