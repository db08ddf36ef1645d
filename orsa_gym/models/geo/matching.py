"""How well each token matches each slot, and where a free slot should start: on what no other explains."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.geo.belief import variances
from orsa_gym.models.geo.encoder import BACKGROUND, HUE, POINT, RAY
from orsa_gym.models.geo.slots import ALBEDO, POSITION, TYPICAL_RADIUS, free_rows, hue
from orsa_gym.models.orsa.algorithm import Tokens

BACKGROUND_GAIN = 3.0

_PLACE_TOLERANCE, _HUE_TOLERANCE = 2.2 * TYPICAL_RADIUS, 0.07
_CLAIM_RADIUS, _CLAIM_HUE, _CLAIM_STRENGTH = 3.2 * TYPICAL_RADIUS, 0.16, 2.0
_CORNER_REACH, _GREATEST_DOUBT = 1.3, 1.6 * TYPICAL_RADIUS


class Mismatches(NamedTuple):
    """Each is (B, M, N), and reaches 1 where a token begins to look like something else."""

    place: Tensor
    hue: Tensor
    outline: Tensor  # of the token's ray, which is exact where its guessed point is not


def mismatches(objects: Tensor, tokens: Tokens) -> Mismatches:
    """For object slots (B, M, D)."""
    places = squared_distances(objects[..., POSITION], tokens.values[..., POINT]) / _PLACE_TOLERANCE**2
    with torch.no_grad():
        return Mismatches(
            places, _hue_gaps(objects, tokens).div_(_HUE_TOLERANCE**2), _misses(objects, tokens).square_()
        )


def squared_distances(points: Tensor, others: Tensor) -> Tensor:
    """From points (B, K, C) to others (B, N, C): (B, K, N)."""
    others = others.mT
    squares = (points * points).sum(2, keepdim=True) + (others * others).sum(1, keepdim=True)
    return squares.baddbmm(points, others, alpha=-2).relu_()


def seed_free_slots(slots: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
    """Put each free slot, in turn, on the most object-like token that no other has claimed.

    Also gives log priors (B, M, 1) for the object slots, which mute one that had to start on a claimed token.
    """
    with torch.no_grad():
        objects, free = slots[:, 1:], free_rows(slots)[:, 1:]
        # The small linear term ranks the tokens whose probability has rounded to 1.
        objectness = -BACKGROUND_GAIN * tokens.values[..., BACKGROUND].mT
        score, pushes = functional.logsigmoid(objectness).add_(objectness, alpha=0.01), _CLAIM_STRENGTH * free
        gaps = _hue_gaps(objects, tokens).div_(_CLAIM_HUE**2).add_(_misses(objects, tokens), alpha=0.5)
        claims = (_CLAIM_STRENGTH - pushes).mT @ _claim(gaps)
        marks = torch.cat([tokens.values[..., POINT].mT / _CLAIM_RADIUS, tokens.values[..., HUE].mT / _CLAIM_HUE], 1)
        seeds, priors = [], []
        for push in pushes.split(1, 1):
            best = (score + claims).max(-1, keepdim=True).indices
            seeds.append(marks.gather(2, best.expand(-1, 6, 1)))
            priors.append(claims.gather(2, best))
            claims.addcmul_(_claim((marks - seeds[-1]).square_().sum(1, keepdim=True)), push)
        places, hues = functional.pad(torch.cat(seeds, 2).mT, (0, 0, 1, 0)).split(3, 2)
        colors, rows = (1.5 * _CLAIM_HUE * hues).clamp_(max=1), functional.pad(free, (0, 0, 1, 0))
    parts = list(slots.tensor_split([POSITION.stop, ALBEDO.start, ALBEDO.stop], -1))
    parts[0], parts[2] = torch.where(rows, _CLAIM_RADIUS * places, parts[0]), torch.where(rows, colors, parts[2])
    return torch.cat(parts, -1), torch.cat(priors, 1) * free


def _claim(gaps: Tensor) -> Tensor:
    return gaps.clamp_(1e-3, 1).log_()


def _hue_gaps(objects: Tensor, tokens: Tokens) -> Tensor:
    return squared_distances(hue(objects[..., ALBEDO]), tokens.values[..., HUE])


def _misses(objects: Tensor, tokens: Tokens) -> Tensor:
    """The squared distance at which each token's ray passes each centre, over that at which it could still hit."""
    towards = objects[..., POSITION] - tokens.viewpoints.positions[:, None]
    doubt = variances(objects)[..., :2].sum(-1, keepdim=True).sqrt_().mul_(2).clamp_(max=_GREATEST_DOUBT)
    reach = doubt.add_(objects[..., 3:5].mean(-1, keepdim=True).clamp_(min=0.1), alpha=_CORNER_REACH)
    towards = towards / reach
    along = (towards @ tokens.values[..., RAY].mT).relu_()
    return (towards * towards).sum(-1, keepdim=True).addcmul(along, along, value=-1).relu_()
