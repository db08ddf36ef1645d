"""What the refiner is told. Every number is an angle or a ratio, and is bounded however long an episode runs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.any.cameras import Cameras
from orsa_gym.models.any.perception import Detections, Surroundings
from orsa_gym.models.any.tracks import Measurements, Tracks, outer, split_looks, trace

TRACK_FEATURES, VIEW_FEATURES, PAIR_FEATURES, TWIN_FEATURES = 10, 9, 10, 9

_LONG = 64  # views, past which a count makes no difference


class Gaps(NamedTuple):
    """Between each remembered slot and each of a view's, (B, K, M)."""

    across: Tensor  # the squared distance from the ray
    along: Tensor  # how far beyond the remembered position the measured one lies
    across_variance: Tensor
    along_variance: Tensor

    @classmethod
    def of(cls, tracks: Tracks, measured: Measurements) -> "Gaps":
        apart = measured.points[:, None] - tracks.positions[:, :, None]
        along = (apart * measured.rays[:, None]).sum(-1)
        across = (apart - along[..., None] * measured.rays[:, None]).square().sum(-1)
        on_ray = (tracks.covariances.flatten(2) @ outer(measured.rays).flatten(2).mT).clamp(min=0)
        off_ray = (trace(tracks.covariances)[..., None] - on_ray).clamp(min=0) / 2
        return cls(across, along, off_ray + measured.across[:, None], on_ray + measured.along[:, None])


def of_tracks(tracks: Tracks, cameras: Cameras, around: Surroundings) -> tuple[Tensor, Tensor]:
    """Features (B, K, TRACK_FEATURES), and whether any of each object lies within the image."""
    offsets, radii = tracks.positions - cameras.eyes[:, None], tracks.log_radii.exp()
    distances, places = offsets.norm(dim=-1).clamp(min=1e-6), cameras.project(offsets)
    reach = (radii / distances).clamp(max=1)[..., None] / cameras.lenses[:, :1].abs()
    inside = ((1 - places.abs()) / reach).amin(-1)  # how far from the image's edge, in radii
    maps = torch.stack([around.ranges, around.foreground], 1)
    ranges, covered = functional.grid_sample(maps, places.clamp(-1, 1)[:, None], "bilinear", "border", False)[
        :, :, 0
    ].unbind(1)
    framed = inside > -1
    features = [
        (inside / 2).tanh(),
        (radii / distances).log().clamp(-6, 1) + 2,
        (trace(tracks.covariances).sqrt() / radii).log().clamp(-4, 4) / 2,
        _count(tracks.sightings),
        _count(tracks.unseen),
        (tracks.presence / 3).tanh(),
        (4 * tracks.velocities.norm(dim=-1) / radii).log1p(),
        framed * (2 * (ranges / distances).clamp(min=1e-3).log()).clamp(-2, 2),  # is something in front of it?
        framed * 2 * covered,
        (offsets[..., 2] / distances),
    ]
    return torch.stack(features, -1), framed


def of_view(found: Detections, cameras: Cameras) -> Tensor:
    """(B, M, VIEW_FEATURES)."""
    edge = cameras.project(found.rays).abs().amax(-1).clamp(max=1.5)
    features = [found.log_angles + 2, found.objectness.clamp(-6, 6) / 2, found.log_areas.clamp(min=0) / 2 - 2]
    features += [found.rays[..., 2], 2 * edge - 1, found.colors.amax(-1) - found.colors.amin(-1)]
    return torch.cat([torch.stack(features, -1), found.log_errors + 2], -1)


def of_pairs(tracks: Tracks, measured: Measurements, gaps: Gaps) -> Tensor:
    """(B, K, M, PAIR_FEATURES)."""
    radii, carried_on = tracks.log_radii.exp()[..., None], tracks.positions + tracks.velocities
    features = [
        (gaps.across / gaps.across_variance).log1p() / 2,
        (gaps.along.square() / gaps.along_variance).log1p() / 2,
        (gaps.across / radii.square()).log1p(),
        (gaps.along / radii).asinh(),
        (_distances(carried_on, measured.points) / radii).log1p(),
        (gaps.along_variance.sqrt() / radii).log1p(),
        (20 * _distances(tracks.last_rays, measured.rays)).log1p(),  # a view from the same side says little that is new
        (3 * (tracks.log_radii[..., None] - measured.log_radii[:, None])).clamp(-4, 4),
        *_likeness(tracks.looks, measured.looks),
    ]
    return torch.stack(features, -1).clamp(-8, 8)


def of_twins(tracks: Tracks) -> Tensor:
    """(B, K, K, TWIN_FEATURES): could two remembered slots hold one object?"""
    apart, radii, errors = _distances(tracks.positions, tracks.positions), tracks.log_radii, trace(tracks.covariances)
    sightings, unseen = _count(tracks.sightings), _count(tracks.unseen)
    features = [
        (apart / radii.exp()[..., None]).log1p() * 2,
        (apart.square() / (errors[..., None] + errors[:, None])).log1p() / 2,
        (radii[..., None] - radii[:, None]).clamp(-2, 2),
        sightings[..., None] - sightings[:, None],
        unseen[..., None].expand_as(apart),
        unseen[:, None].expand_as(apart),
        (tracks.presence / 3).tanh()[:, None].expand_as(apart),
        *_likeness(tracks.looks, tracks.looks),
    ]
    return torch.stack(features, -1).clamp(-8, 8)


def _likeness(looks: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    (colors, _, codes), (other_colors, _, other_codes) = split_looks(looks), split_looks(others)
    return (20 * (1 - codes @ other_codes.mT).clamp(min=0)).log1p() - 1, (
        20 * _distances(colors, other_colors)
    ).log1p() - 1


def _distances(points: Tensor, others: Tensor) -> Tensor:
    return (points[:, :, None] - others[:, None]).norm(dim=-1)


def _count(views: Tensor) -> Tensor:
    return views.clamp(max=_LONG).log1p() / 2
