"""What one view says: its slots, each with a measurement of where its object is, and the space around them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.any.attention import Cells, Grouping, SlotAttention, pooled
from orsa_gym.models.any.cameras import Cameras, grid
from orsa_gym.models.any.config import FAN_SIZE, SHAPE_SIZE, AnyConfig
from orsa_gym.models.any.encoder import KEY_UNIT, LEAST_DESCENT, Encoder, Features, by_cell, pixel_places
from orsa_gym.models.layers import mlp

LOWEST_OBSTACLE = 0.1  # in camera heights

_GEOMETRY_SIZE = 17
_LEAST_MEASURED = 0.2  # the share of a mask that must have a depth


class Detections(NamedTuple):
    """The M slots of a view. Lengths are in the caller's unit."""

    objectness: Tensor  # (B, M), logits
    rays: Tensor  # (B, M, 3), unit directions to the objects' centres
    distances: Tensor  # (B, M)
    log_angles: Tensor  # (B, M), the log of radius over distance
    log_errors: Tensor  # (B, M, 3), the expected error across the ray in radii, of log distance and of log angle
    log_areas: Tensor  # (B, M), of the masks in pixels
    colors: Tensor  # (B, M, 3)
    shapes: Tensor  # (B, M, SHAPE_SIZE), which the decoder reads
    codes: Tensor  # (B, M, C), of unit length


class Surroundings(NamedTuple):
    ranges: Tensor  # (B, H/4, W/4), the distance to what each patch shows
    foreground: Tensor  # (B, H/4, W/4), the share of it that objects cover
    free: Tensor  # (B, FAN_SIZE), from left to right: d / (d + camera height) for a free distance d
    color: Tensor  # (B, 3), the background's mean


class Percept(NamedTuple):
    features: Features
    grouping: Grouping
    detections: Detections
    surroundings: Surroundings


class Perception(nn.Module):
    """A distance is predicted as a ratio: to the measured depth if there is one, or else to where the floor is met."""

    def __init__(self, config: AnyConfig) -> None:
        super().__init__()
        self.encoder, self.slot_attention = Encoder(config), SlotAttention(config)
        self.sizes = [2, 1, 3, 2, 2, SHAPE_SIZE, config.code_size]
        inputs, hidden = config.token_size + sum(config.widths[:2]) + _GEOMETRY_SIZE, 2 * config.token_size
        self.measure = mlp(inputs, hidden, hidden, sum(self.sizes))
        with torch.no_grad():
            self.measure[-1].get_parameter("weight").mul_(0.2)

    def forward(
        self, images: Tensor, cameras: Cameras, depths: Tensor | None, count: int, renormalize: bool = False
    ) -> Percept:
        ranges = None if depths is None else cameras.ranges(depths)
        features = self.encoder(images, cameras, ranges, renormalize)
        cells = Cells.of(features)
        grouping = self.slot_attention(features, cells, count)
        colors = (by_cell(images.permute(0, 3, 1, 2)) * cells.weights[:, None]).sum(2)
        detections = self._detections(features, cells, grouping, colors, cameras, ranges)
        return Percept(features, grouping, detections, _surroundings(features, cells, colors, cameras, ranges))

    def _detections(
        self,
        features: Features,
        cells: Cells,
        grouping: Grouping,
        colors: Tensor,
        cameras: Cameras,
        ranges: Tensor | None,
    ) -> Detections:
        masks, (rows, columns) = grouping.attention, features.seeds.shape[1:]
        mass = masks.sum(2, keepdim=True) + 1e-3
        places = (pixel_places(2 * rows, 2 * columns, masks.device) * cells.weights[:, None]).sum(2)
        middle, squares, color = (masks @ torch.cat([places, places.square(), colors], 1).mT / mass).split(
            [2, 2, 3], -1
        )
        to_image = KEY_UNIT / torch.tensor([columns, rows]).to(masks, non_blocking=True)
        extent = ((squares - middle.square()).clamp(min=0) + 3e-4).sqrt() * to_image
        middle, side = middle * to_image, 2 * mass.sqrt() / KEY_UNIT * to_image
        # How the mask's middle and its lowest part lie against the horizon.
        rises = cameras.rays(torch.cat([middle, middle + functional.pad(1.7 * extent[..., 1:], (1, 0))], 1))[..., 2:]
        rise, foot = rises.chunk(2, 1)
        lens = cameras.lenses[:, :1].abs()
        log_to_floor, log_angle = (
            -(-foot).clamp(min=LEAST_DESCENT).log(),
            (side * lens / 1.8).log().mean(-1, keepdim=True),
        )
        geometry = [
            (middle.abs() + 1.7 * extent - 1).mul(8).tanh(),
            cameras.on_plane(middle),
            (extent * lens).log() + 2,
        ]
        geometry += [lens.expand_as(middle), 2 * rise, 2 * foot, log_to_floor - 1, log_angle + 2, mass.log() / 2]
        measured, is_measured = _measured_ranges(masks, mass, cells, ranges)
        summary = [grouping.tokens, *pooled(features, masks, mass), *geometry, 4 * color - 2, is_measured.float()]
        shift, grown, errors, by_floor, by_depth, shapes, codes = self.measure(torch.cat(summary, -1)).split(
            self.sizes, -1
        )

        log_angles = (log_angle + grown).clamp(-7, 0.5)
        # With neither a floor nor a depth, the view's typical range is all there is to go by.
        has_floor = cameras.heights[:, None, None] > 0
        guessed = torch.where(
            has_floor, cameras.heights[:, None, None] * (log_to_floor + by_floor[..., :1]).exp(), measured
        )
        behind = measured * (1 + log_angles.exp().detach() * (0.7 + by_depth[..., :1])).clamp(min=0.3)
        along = torch.where(is_measured, by_depth[..., 1:] - 3, torch.where(has_floor, by_floor[..., 1:] - 1.5, 0.0))
        log_errors = torch.cat([errors[..., :1] - 1, along + 0.1 * errors[..., 1:2], errors[..., 2:] - 1.5], -1)
        return Detections(
            grouping.objectness,
            cameras.rays(middle + shift * side / 2),
            torch.where(is_measured, behind, guessed)[..., 0],
            log_angles[..., 0],
            log_errors.clamp(-5.5, 1.5),
            (4 * mass[..., 0]).log(),
            color,
            shapes.tanh(),
            functional.normalize(codes, dim=-1),
        )


def _measured_ranges(masks: Tensor, mass: Tensor, cells: Cells, ranges: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each mask's range (B, M, 1) and whether it has one. Far pixels at its rim barely move a harmonic mean."""
    if ranges is None:
        return torch.ones_like(mass), torch.zeros_like(mass, dtype=torch.bool)
    both = by_cell(torch.stack([torch.where(ranges > 0, 1 / ranges, 0), (ranges > 0).float()], 1))
    nearness, known = (masks @ (both * cells.weights[:, None]).sum(2).mT).split(1, -1)
    is_measured = known > _LEAST_MEASURED * mass
    return torch.where(is_measured, known / nearness, typical_range(ranges)[:, None, None]), is_measured


def typical_range(ranges: Tensor) -> Tensor:
    """The harmonic mean (B,) of the known ranges (B, H, W), or 1 if there is none."""
    nearness, known = torch.where(ranges > 0, 1 / ranges, 0).sum((1, 2)), (ranges > 0).sum((1, 2))
    return torch.where(known > 0, known / nearness, 1)


def _surroundings(
    features: Features, cells: Cells, colors: Tensor, cameras: Cameras, ranges: Tensor | None
) -> Surroundings:
    guessed = features.log_ranges.exp() * cameras.heights[:, None, None]
    if ranges is not None:
        both = torch.stack([torch.where(ranges > 0, 1 / ranges, 0), (ranges > 0).float()], 1)
        nearness, known = functional.avg_pool2d(both, 4).unbind(1)
        guessed = torch.where(known > 0, known / nearness, guessed)
    foreground = functional.avg_pool2d(cells.foreground.unflatten(2, features.seeds.shape[1:]), 2)[:, 0]
    behind = 1.001 - cells.foreground
    return Surroundings(
        guessed, foreground, _free_distances(features.obstacles, cameras), (colors * behind).sum(2) / behind.sum(2)
    )


def _free_distances(obstacles: Tensor, cameras: Cameras) -> Tensor:
    """Up each column of patches, the first obstacle stands where the ray through its foot comes down."""
    _, rows, columns = obstacles.shape
    clear = functional.logsigmoid(-obstacles.flip(1)).cumsum(1).exp()  # that nothing is in the way up to this row
    across = grid(1, columns, obstacles.device)[:, 0].expand(len(obstacles), -1)
    rays = cameras.rays(torch.stack([across, 1 - 2 * clear.sum(1) / rows], -1))
    level = (1 - LOWEST_OBSTACLE) * rays[..., :2].norm(dim=-1)
    free = level / (level + (-rays[..., 2]).clamp(min=LEAST_DESCENT))
    return functional.interpolate((free + clear[:, -1] * (1 - free))[:, None], FAN_SIZE, mode="linear")[:, 0]
