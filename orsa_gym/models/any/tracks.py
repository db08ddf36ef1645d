"""The remembered objects, and the filter that triangulates them from the views that the refiner assigns to them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.any.config import SHAPE_SIZE, AnyConfig
from orsa_gym.models.any.experience import Experience
from orsa_gym.models.any.perception import Detections
from orsa_gym.models.devices import as_float64

ABSENT = -12.0  # the presence logit of a free slot
_LEAST_ERROR = 0.02  # of a position, in radii. It keeps covariances well conditioned in float32.
_ERRORS_A_DEVIATION = 1.3  # perception predicts mean absolute errors


class Tracks(NamedTuple):
    """K object slots of each of B scenes."""

    used: Tensor  # (B, K), booleans
    presence: Tensor  # (B, K), logits
    positions: Tensor  # (B, K, 3)
    covariances: Tensor  # (B, K, 3, 3)
    velocities: Tensor  # (B, K, 3), a step
    log_radii: Tensor  # (B, K)
    looks: Tensor  # (B, K, L): colour, shape and code
    last_rays: Tensor  # (B, K, 3), along which each was last seen
    sightings: Tensor  # (B, K), how many views have shown it
    unseen: Tensor  # (B, K), how many views have passed since the last of those
    hidden: Tensor  # (B, K, H)
    experience: Experience

    @classmethod
    def empty(cls, scenes: int, count: int, config: AnyConfig, device: torch.device) -> "Tracks":
        def zeros(*shape: int) -> Tensor:
            return torch.zeros(scenes, count, *shape, device=device)

        looks, covariances = zeros(3 + SHAPE_SIZE + config.code_size), zeros(3, 3) + torch.eye(3, device=device)
        known = zeros(3), covariances, zeros(3), zeros(), looks, zeros(3), zeros(), zeros()
        experience = Experience(*torch.zeros(len(Experience._fields), scenes, device=device))
        return cls(zeros().bool(), zeros() + ABSENT, *known, zeros(config.track_size), experience)


class Measurements(NamedTuple):
    """A view's M slots, as the filter takes them."""

    valid: Tensor  # (B, M), booleans
    points: Tensor  # (B, M, 3)
    rays: Tensor  # (B, M, 3)
    across: Tensor  # (B, M), the variance across the ray
    along: Tensor  # (B, M), and along it
    log_radii: Tensor  # (B, M)
    looks: Tensor  # (B, M, L)

    @classmethod
    def of(cls, found: Detections, eyes: Tensor, least_objectness: float) -> "Measurements":
        log_radii = found.log_angles + found.distances.log()
        errors = _ERRORS_A_DEVIATION * found.log_errors.exp()
        return cls(
            found.objectness.sigmoid() > least_objectness,
            eyes[:, None] + found.distances[..., None] * found.rays,
            found.rays,
            (errors[..., 0].clamp(min=_LEAST_ERROR) * log_radii.exp()).square(),
            (errors[..., 1] * found.distances).square(),
            log_radii,
            torch.cat([found.colors, found.shapes, found.codes], -1),
        )

    def spread(self, power: int) -> Tensor:
        """The covariances (B, M, 3, 3), or with the power -1 their inverses."""
        on_ray, identity = outer(self.rays), torch.eye(3, device=self.rays.device)
        return (
            on_ray * self.along[..., None, None] ** power + (identity - on_ray) * self.across[..., None, None] ** power
        )


class Verdict(NamedTuple):
    """What the refiner makes of each pair (B, K, M) of a remembered slot and a view's slot."""

    logits: Tensor  # (B, K + 2, M): which object the view's slot shows; then a new one; then none
    trust: Tensor  # what the measurement's precision is multiplied by
    drift: Tensor  # the variance that the position gains first, since the object may have moved
    look_gains: Tensor  # the share that the view gets in the look and the radius
    motion_gains: Tensor  # (B, K, M, 2), what the velocity keeps of itself, and takes of the displacement


class Assignment(NamedTuple):
    """Weights (B, K, M) of 0 or 1. Several of a view's slots may show one object."""

    matched: Tensor
    born: Tensor


def assign(tracks: Tracks, valid: Tensor, logits: Tensor) -> Assignment:
    """A new object takes a free slot, or else the least present of those that this view does not show."""
    count = tracks.used.shape[1]
    choices = (logits.argmax(1, keepdim=True) == torch.arange(count + 1, device=logits.device)[:, None]) & valid[
        :, None
    ]
    matched, new = choices[:, :count], choices[:, count]
    seen = matched.any(2)
    worth = torch.where(tracks.used, tracks.presence.detach() - tracks.unseen.log1p() / 4, -1e3) + 1e4 * seen
    rank = worth.argsort(dim=1, stable=True).argsort(1)
    born = (rank[..., None] == new.cumsum(1)[:, None] - 1) & new[:, None] & ~seen[..., None]
    return Assignment(matched.float(), born.float())


def update(tracks: Tracks, measured: Measurements, verdict: Verdict, assignment: Assignment) -> Tracks:
    """One step of a Kalman filter in information form. The refiner sets `presence`, `hidden` and `experience`."""
    (matched, born), identity = assignment, torch.eye(3, device=tracks.used.device)
    hits, is_new = matched.sum(2), born.sum(2) > 0
    shares, seen = matched / hits.clamp(min=1)[..., None], hits > 0

    precisions, weights = measured.spread(-1), matched * verdict.trust
    gained = (weights @ precisions.flatten(2)).unflatten(2, (3, 3))
    innovation = weights @ matvec(precisions, measured.points) - matvec(gained, tracks.positions)
    drift = (shares * verdict.drift).sum(2) + seen * (_LEAST_ERROR * tracks.log_radii.exp()).square()
    # The gain is solved for in float64, since far objects have covariances as thin as needles.
    covariances = _posterior(tracks.covariances + drift[..., None, None] * identity, gained)
    moved = matvec(covariances, innovation)
    kept, taken = (shares[..., None] * verdict.motion_gains).sum(2).split(1, -1)

    def blended(old: Tensor, new: Tensor) -> Tensor:
        gains = shares * verdict.look_gains
        return old * (1 - gains.sum(2, keepdim=True)) + gains @ new

    def or_born(old: Tensor, new: Tensor) -> Tensor:
        return torch.where(is_new[..., None], born @ new, old)

    log_radii = measured.log_radii[..., None]
    return tracks._replace(
        used=tracks.used | is_new,
        positions=or_born(tracks.positions + moved, measured.points),
        covariances=or_born(covariances.flatten(2), measured.spread(1).flatten(2)).unflatten(2, (3, 3)),
        velocities=kept * tracks.velocities + taken * moved,
        log_radii=or_born(blended(tracks.log_radii[..., None], log_radii), log_radii)[..., 0],
        looks=or_born(blended(tracks.looks, measured.looks), measured.looks),
        last_rays=torch.where((seen | is_new)[..., None], (shares + born) @ measured.rays, tracks.last_rays),
        sightings=torch.where(is_new, 1, tracks.sightings + seen),
        unseen=torch.where(seen | is_new, 0, tracks.unseen + 1),
    )


def _posterior(covariances: Tensor, gained: Tensor) -> Tensor:
    before = as_float64(covariances)
    identity = torch.eye(3, dtype=before.dtype, device=before.device)
    after = torch.linalg.solve_ex(identity + before @ as_float64(gained), before).result
    return ((after + after.mT) / 2).float().to(covariances.device)


def outer(vectors: Tensor) -> Tensor:
    return vectors[..., :, None] * vectors[..., None, :]


def matvec(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[..., None, :]).sum(-1)


def trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)


def split_looks(looks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Colours, shapes, and codes of unit length."""
    colors, shapes, codes = looks.tensor_split([3, 3 + SHAPE_SIZE], -1)
    return colors, shapes, functional.normalize(codes, dim=-1)
