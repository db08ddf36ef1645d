"""What the refiner learns. It follows its own choices, and is told what would have been right given those."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.any.pairs import NEVER
from orsa_gym.models.any.refiner import Refined
from orsa_gym.models.any.tracks import Tracks, trace

ROBOT = -1  # a name, beside 0 for the background and n + 1 for object n

WEIGHTS = {"matching": 2.0, "presence": 1.5, "position": 0.6, "uncertainty": 0.1, "radius": 0.3, "motion": 0.2}

# What a mistake costs, against 1 for keeping a false slot: an agent can ignore such a slot, but not find a missed one.
_OBJECT_WEIGHT, _ROBOT_WEIGHT = 2.5, 0.1
_VOTE_DECAY = 0.85
_LEFT_BEHIND = 3.0  # radii


class Answers(NamedTuple):
    """The truth about one view of each of B scenes."""

    names: Tensor  # (B, M), of what each of the view's slots mostly shows
    is_main: Tensor  # (B, M), whether no other slot shows more of it
    positions: Tensor  # (B, N, 3)
    radii: Tensor  # (B, N)
    present: Tensor  # (B, N)


def voted(votes: Tensor, refined: Refined, answers: Answers) -> Tensor:
    """A remembered slot is named for what it has lately been given: (B, K, N + 2) votes, from the robot's on."""
    matched, born = refined.assignment
    new = (matched + born) @ functional.one_hot(answers.names - ROBOT, votes.shape[2]).float()
    kept = torch.where(matched.sum(2) > 0, _VOTE_DECAY, 1 - born.sum(2))
    return votes * kept[..., None] + new


def track_losses(
    before: Tracks, refined: Refined, votes: tuple[Tensor, Tensor], valid: Tensor, answers: Answers, earlier: Tensor
) -> dict[str, Tensor]:
    """The terms of `WEIGHTS`, and `located`, which is only watched.

    `votes` are from before and after the view, `valid` (B, M) marks the view's slots that reached the memory, and
    `earlier` (B, N, 3) are the objects' positions a view ago.
    """
    tracks, (old_names, names) = refined.tracks, (part.argmax(2) + ROBOT for part in votes)
    is_object = answers.names > 0
    same = (old_names[..., None] == answers.names[:, None]) & before.used[..., None] & is_object[:, None]
    is_new = is_object & answers.is_main & ~same.any(1)
    # Only the most sighted slot on an object is right, or a duplicate could take it over at no cost.
    seniority = torch.where(same, _seniority(before)[..., None], -torch.inf)
    senior = same & (seniority == seniority.amax(1, keepdim=True))
    right = torch.cat([senior, is_new[:, None], (~same.any(1) & ~is_new)[:, None]], 1)
    returns = (senior & (before.unseen > 0)[..., None]).any(1) & answers.is_main
    matching = -torch.where(right, refined.logits.log_softmax(1), NEVER).logsumexp(1)

    def own(values: Tensor) -> Tensor:
        return values.take_along_dim((names - 1).clamp(min=0).view(*names.shape, *(values.ndim - 2) * [1]), 1)

    radii = torch.where(tracks.used & (names > 0), own(answers.radii), 1)
    errors = (tracks.positions - own(answers.positions)).norm(dim=-1) / radii
    # Of two slots on one object, the more sighted must stay, unless the object has left it behind.
    claim = _seniority(tracks) - 1e3 * tracks.unseen * (errors > _LEFT_BEHIND)
    outdone = ((names[..., None] == names[:, None]) & tracks.used[:, None] & (claim[..., None] < claim[:, None])).any(2)
    wanted = tracks.used & (names > 0) & own(answers.present) & ~outdone
    presence = functional.binary_cross_entropy_with_logits(tracks.presence, wanted.float(), reduction="none")

    expected = trace(tracks.covariances).sqrt() / radii
    slips = (tracks.velocities - own(answers.positions - earlier)).norm(dim=-1) / radii
    seen = wanted & (tracks.unseen == 0)
    return {
        "matching": _mean(matching, valid * _costs(answers.names, is_object & answers.is_main) * (1 + returns)),
        "presence": _mean(presence, tracks.used * _costs(names, wanted)),
        "position": _mean((errors + 0.25).log(), wanted),
        "uncertainty": _mean(((errors.detach() + 0.1) / (expected + 0.1)).log().abs(), wanted),
        "radius": _mean((tracks.log_radii - radii.log()).abs(), wanted),
        "motion": _mean((4 * slips).log1p(), seen),
        "located": _mean(((errors < 1) & (tracks.presence > 0)).float(), wanted),
    }


def _seniority(tracks: Tracks) -> Tensor:
    """(B, K), with no ties."""
    return tracks.sightings.clamp(max=999) - torch.linspace(0, 0.5, tracks.used.shape[1], device=tracks.used.device)


def _costs(names: Tensor, wanted: Tensor) -> Tensor:
    return torch.where(wanted, _OBJECT_WEIGHT, torch.where(names == ROBOT, _ROBOT_WEIGHT, 1))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
