"""What perception and the decoder learn from labelled views."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Generator, Tensor
from torch.nn import functional

from orsa_gym.models.any.attention import expanded, shares
from orsa_gym.models.any.cameras import Cameras, grid
from orsa_gym.models.any.config import FAN_SIZE
from orsa_gym.models.any.decoder import Decoder
from orsa_gym.models.any.encoder import KEY_UNIT, by_cell, pixel_places
from orsa_gym.models.any.perception import LOWEST_OBSTACLE, Percept

_FEWEST_PIXELS = 4  # of an object that must be found
_LEAST_IOU = 0.1  # between an object and its slot
_TEMPERATURE = 0.1
_OUTLINE_RAYS = 64
_FARTHEST = 20.0  # camera heights
_HEADROOM = 1.5  # camera heights, above which nothing is in the way

WEIGHTS = {
    "foreground": 3.0,
    "seeds": 0.15,
    "votes": 0.15,
    "first_masks": 0.3,
    "masks": 2.0,
    "objectness": 0.4,
    "place": 0.06,
    "code": 0.06,
    "outline": 0.1,
    "range": 0.2,
    "obstacles": 0.5,
    "free": 1.0,
}


class Truth(NamedTuple):
    """Of B views, of which each run of `views` shows one scene. Lengths are in the cameras' unit."""

    views: int
    masks: Tensor  # (B, H, W): 0 for the background, n + 1 for object n, -1 for pixels that do not count
    positions: Tensor | None = None  # (B, N, 3), NaN where unknown
    radii: Tensor | None = None  # (B, N)
    depths: Tensor | None = None  # (B, H, W), 0 for the sky
    looks: Tensor | None = None  # (B, N), a number from 0 that twins share
    strictness: float = 0.0  # how much it costs to take pixels of -1 for an object, against the background's 1


class _Matches(NamedTuple):
    """Up to G objects in each view, each with its slot."""

    labels: Tensor  # (B, G), 0 for padding
    slots: Tensor  # (B, G)
    ious: Tensor  # (B, G), on cells


def view_losses(
    percept: Percept, decoder: Decoder, cameras: Cameras, truth: Truth, rng: Generator | None
) -> dict[str, Tensor]:
    """The terms of `WEIGHTS` that this truth allows, and `iou`, which is only watched."""
    features, grouping = percept.features, percept.grouping
    labels = by_cell(truth.masks.float()).long()
    count = max(int(labels.max()), 0 if truth.positions is None else truth.positions.shape[1], 1)
    areas = _sums(labels, torch.ones_like(labels, dtype=torch.float32)[:, None], count)[:, 0]
    terms = _pixel_losses(percept, labels, areas)

    matches, excused = _match(percept, labels, areas)
    there, counted = matches.labels > 0, torch.where(labels >= 0, 1, truth.strictness).flatten(1)[:, None]
    wanted = (labels.flatten(1)[:, None] == torch.where(there, matches.labels, -2)[..., None]).float()
    weights = there * (areas.take_along_dim(matches.labels, 1) / (3 * _FEWEST_PIXELS)).clamp(max=1)

    def mean(values: Tensor) -> Tensor:
        return (values * weights).sum() / weights.sum().clamp(min=1)

    queries = _rows(grouping.queries, matches.slots) * there[..., None]
    queries = queries - functional.pad(30.0 * ~there[..., None], (queries.shape[-1] - 1, 0))
    masks = shares(queries @ expanded(features.keys.flatten(2))) * (
        features.foreground.sigmoid().flatten(1)[:, None] * counted
    )
    ious = _ious(masks, wanted)
    first = _rows(grouping.first_masks, matches.slots) * counted.view_as(labels).mean(1, keepdim=True)
    terms |= {"masks": mean(1 - ious), "first_masks": mean(1 - _ious(first, wanted.unflatten(2, (4, -1)).mean(2)))}
    terms["iou"] = mean(_ious((masks > 0.5).float(), wanted))

    chosen = torch.zeros_like(grouping.objectness).scatter_add(
        1, matches.slots, there * (3 * matches.ious).clamp(max=1)
    )
    errors = functional.binary_cross_entropy_with_logits(grouping.objectness, chosen, reduction="none")
    terms["objectness"] = (
        errors * torch.where(excused & (chosen == 0), truth.strictness, 1)
    ).sum() / there.sum().clamp(min=len(there))
    if truth.views > 1:
        names = (
            matches.labels if truth.looks is None else functional.pad(truth.looks + 1, (1, 0)).gather(1, matches.labels)
        )
        terms["code"] = _code_loss(_rows(percept.detections.codes, matches.slots), names, truth.views)
    if truth.positions is not None:
        terms |= _place_losses(percept, decoder, cameras, truth, matches, weights, rng)
    if truth.depths is not None:
        terms |= _space_losses(percept, cameras, truth.depths, truth.masks)
    return terms


def total(terms: dict[str, Tensor], weights: dict[str, float]) -> Tensor:
    return torch.stack([weight * terms[name] for name, weight in weights.items() if name in terms]).sum()


def _pixel_losses(percept: Percept, labels: Tensor, areas: Tensor) -> dict[str, Tensor]:
    """Each pixel of an object votes for the middle of its mask, and the seeds peak at the pixel nearest to that."""
    features, (rows, columns) = percept.features, percept.features.seeds.shape[1:]
    on_object, counted, index = (labels > 0).float(), (labels >= 0).float(), labels.clamp(min=0).flatten(1)

    def of_own_object(values: Tensor) -> Tensor:
        return values.gather(2, index[:, None].expand(-1, values.shape[1], -1)).unflatten(2, (4, -1))

    places = pixel_places(2 * rows, 2 * columns, labels.device).expand(len(labels), -1, -1, -1)
    middles = of_own_object(_sums(labels, places, areas.shape[1] - 1) / areas[:, None].clamp(min=1))
    area = of_own_object(areas[:, None])[:, 0].clamp(min=1)
    squared = (places - middles).square().sum(1) * KEY_UNIT**2
    nearest = torch.zeros_like(areas).scatter_reduce(1, index, squared.flatten(1), "amin", include_self=False)
    heat = ((of_own_object(nearest[:, None])[:, 0] - squared) / (4 + area / 16)).exp().mul(on_object).amax(1)
    seeds, objects = features.seeds.flatten(1), (areas[:, 1:] > 0).sum().clamp(min=len(labels))
    misses = (
        functional.binary_cross_entropy_with_logits(seeds, heat, reduction="none") * (seeds.sigmoid() - heat).square()
    )
    votes = (
        ((features.keys[:, :2] - middles).abs().sum(1) * KEY_UNIT / (2 + area.sqrt() / 2))
        * on_object
        / area.clamp(min=12)
    )
    return {
        "foreground": functional.binary_cross_entropy_with_logits(features.foreground, on_object, counted),
        "seeds": (misses * counted.amin(1)).sum() / objects,
        "votes": votes.sum() / objects,
    }


@torch.no_grad()
def _match(percept: Percept, labels: Tensor, areas: Tensor) -> tuple[_Matches, Tensor]:
    """One slot for each object, and a mask (B, M) of the slots that lie on what does not count."""
    masks, count = percept.grouping.first_masks, areas.shape[1]
    # Column 0 is for pixels that do not count, and the others for the labels from 0.
    cover = masks.new_zeros(len(labels), count + 1, labels.shape[2])
    cover.scatter_add_(1, labels + 1, masks.new_full(labels.shape, 0.25))
    shared, mass = masks @ cover.mT, masks.sum(2, keepdim=True) + 1e-3
    ious = shared[..., 2:] / (mass - shared[..., :1] + areas[:, None, 1:] / 4 - shared[..., 2:] + 1e-3)
    gains = torch.where(ious > _LEAST_IOU, ious + 0.3 * percept.grouping.objectness.sigmoid()[..., None], 0)
    found = []
    for table in gains.cpu().numpy():
        slots, objects = linear_sum_assignment(table, maximize=True)
        found.append(np.stack([slots, objects + 1])[:, table[slots, objects] > 0])
    padded = np.zeros((2, len(found), max(1, *(pairs.shape[1] for pairs in found))), np.int64)
    for view, pairs in enumerate(found):
        padded[:, view, : pairs.shape[1]] = pairs
    slots, matched = torch.from_numpy(padded).to(labels.device)
    ious = _rows(ious, slots).take_along_dim((matched - 1).clamp(min=0)[..., None], 2)[..., 0]
    tiny = (shared[..., 2:] * (areas[:, None, 1:] < _FEWEST_PIXELS)).sum(2)
    return _Matches(matched, slots, ious), shared[..., 0] + tiny > 0.5 * mass[..., 0]


def _code_loss(codes: Tensor, labels: Tensor, views: int) -> Tensor:
    """InfoNCE: among the objects of every scene's next view, an object's code must pick out its own."""
    names = labels.unflatten(0, (-1, views))
    names = torch.where(names > 0, names + 256 * torch.arange(len(names), device=names.device)[:, None, None], 0)
    (names, later_names), (codes, later) = (
        (part.flatten(0, 2), part.roll(1, 1).flatten(0, 2)) for part in (names, codes.unflatten(0, (-1, views)))
    )
    rows, columns = names > 0, later_names > 0
    same = names[rows, None] == later_names[columns]
    logits = codes[rows] @ later[columns].T / _TEMPERATURE
    losses = logits.logsumexp(1) - torch.where(same, logits, -1e4).logsumexp(1)
    return (losses * same.any(1)).sum() / same.any(1).sum().clamp(min=1)


def _place_losses(
    percept: Percept,
    decoder: Decoder,
    cameras: Cameras,
    truth: Truth,
    matches: _Matches,
    weights: Tensor,
    rng: Generator | None,
) -> dict[str, Tensor]:
    """Laplace likelihoods, so that each measurement comes with its own expected error."""
    assert truth.positions is not None
    found, objects = percept.detections, (matches.labels - 1).clamp(min=0)
    offsets = _rows(truth.positions, objects) - cameras.eyes[:, None]
    weights = weights * offsets.isfinite().all(-1) * (matches.ious > 0.3)
    offsets = torch.where(weights[..., None] > 0, offsets, 1)
    distances, log_angles = offsets.norm(dim=-1), found.log_angles.take_along_dim(matches.slots, 1)
    radii = log_angles.detach().exp() * distances if truth.radii is None else truth.radii.take_along_dim(objects, 1)
    radii = torch.where(weights > 0, radii, 1).clamp(min=1e-4 * distances)
    errors = [
        (_rows(found.rays, matches.slots) - offsets / distances[..., None]).norm(dim=-1) * distances / radii,
        (found.distances.take_along_dim(matches.slots, 1) / distances).log().abs(),
        (log_angles - (radii / distances).log()).abs(),
    ]
    log_errors = _rows(found.log_errors, matches.slots)
    likelihoods = (torch.stack(errors, -1) * (-log_errors).exp() + log_errors)[..., : 2 if truth.radii is None else 3]
    outline = _outline_errors(decoder, cameras, truth, matches, _rows(found.shapes, matches.slots), offsets, radii, rng)
    sums = {"place": likelihoods.sum(-1), "outline": outline, "distance_error": errors[1]}
    return {name: (values * weights).sum() / weights.sum().clamp(min=1) for name, values in sums.items()}


def _outline_errors(
    decoder: Decoder,
    cameras: Cameras,
    truth: Truth,
    matches: _Matches,
    shapes: Tensor,
    offsets: Tensor,
    radii: Tensor,
    rng: Generator | None,
) -> Tensor:
    """On rays near each object (B, G). Its shape comes from the scene's view before, if that showed it too."""
    (views, height, width), count = truth.masks.shape, matches.labels.shape[1]
    before, earlier = (
        part.unflatten(0, (-1, truth.views)).roll(1, 1).flatten(0, 1) for part in (matches.labels, shapes)
    )
    same = (matches.labels[..., None] == before[:, None]).float() * (before[:, None] > 0)
    shapes = torch.where(same.sum(2, keepdim=True) > 0, same @ earlier, shapes)

    reach = (radii / offsets.norm(dim=-1))[..., None, None] / cameras.lenses[:, None, :1].abs()
    noise = torch.randn(views, count, _OUTLINE_RAYS, 2, generator=rng, device=offsets.device)
    sides = torch.tensor([width, height], device=offsets.device)
    pixels = ((cameras.project(offsets)[:, :, None] + 0.8 * reach * noise + 1) / 2 * sides).floor()
    pixels = pixels.clamp(min=0).minimum(sides - 1).long()
    flat = (pixels[..., 1] * width + pixels[..., 0]).flatten(1)
    labels = truth.masks.flatten(1).take_along_dim(flat, 1).view(views, count, -1)
    rays = cameras.rays(grid(height, width, flat.device)[flat]).view(views * count, -1, 3)
    logits = decoder(offsets.view(-1, 1, 3), radii.view(-1, 1), shapes.flatten(0, 1)[:, None], rays).view_as(labels)
    own = labels == matches.labels[..., None]
    # Where another object shows, this one may lie behind it.
    return functional.binary_cross_entropy_with_logits(
        logits, own.float(), (own | (labels == 0)).float(), reduction="none"
    ).mean(-1)


def _space_losses(percept: Percept, cameras: Cameras, depths: Tensor, masks: Tensor) -> dict[str, Tensor]:
    """The range of each patch, and in each strip of the image the level distance to the nearest wall or obstacle."""
    (_, height, width), features = depths.shape, percept.features
    ranges = torch.where(depths > 0, cameras.ranges(depths) / cameras.heights[:, None, None], _FARTHEST).clamp(
        1e-3, _FARTHEST
    )
    log_ranges = -functional.avg_pool2d(1 / ranges, 4).log()
    rises = cameras.rays(grid(height, width, depths.device))[..., 2].view_as(ranges)
    heights, background = 1 + ranges * rises, masks == 0
    raised = background & (heights > LOWEST_OBSTACLE) & (ranges < _FARTHEST)
    obstacles, known = (functional.avg_pool2d(each.float(), 4) for each in (raised, background))
    in_the_way = raised & (heights < _HEADROOM)
    level = torch.where(in_the_way, ranges * (1 - rises.square()).clamp(min=0).sqrt(), _FARTHEST).amin(1)
    free = -functional.adaptive_max_pool1d(-level, FAN_SIZE)
    return {
        "range": (features.log_ranges - log_ranges).abs().mean(),
        "obstacles": functional.binary_cross_entropy_with_logits(
            features.obstacles, obstacles / known.clamp(min=1e-3), known
        ),
        "free": (percept.surroundings.free - free / (free + 1)).abs().mean(),
    }


def _sums(labels: Tensor, values: Tensor, count: int) -> Tensor:
    """Of values (B, C, 4, N) over the pixels of each label from 0 to `count`: (B, C, count + 1)."""
    index = labels.clamp(min=0).flatten(1)[:, None].expand(-1, values.shape[1], -1)
    return values.new_zeros(*values.shape[:2], count + 1).scatter_add_(2, index, values.flatten(2))


def _rows(values: Tensor, index: Tensor) -> Tensor:
    return values.take_along_dim(index[..., None], 1)


def _ious(masks: Tensor, wanted: Tensor) -> Tensor:
    shared = (masks * wanted).sum(-1)
    return shared / (masks.sum(-1) + wanted.sum(-1) - shared + 1e-3)
