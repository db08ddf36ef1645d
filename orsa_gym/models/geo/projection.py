"""Looking up points of the scene in an image."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.camera import Camera, half_extent
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import squared_norm, table, unit


class View(NamedTuple):
    images: Tensor  # (B, 3, H, W) in 0..1
    viewpoints: Viewpoints

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[-2], self.images.shape[-1]

    def select(self, rows: Tensor) -> "View":
        return View(self.images[rows], self.viewpoints.select(rows))


class LineOfSight(NamedTuple):
    """The way from a camera to each of n points, as unit vectors (n, 3) in the scene's axes."""

    distance: Tensor  # (n, 1)
    right: Tensor  # level
    up: Tensor
    forward: Tensor
    away: Tensor  # level

    @classmethod
    def along(cls, offsets: Tensor, config: GeoConfig) -> "LineOfSight":
        distance = squared_norm(offsets).sqrt().clamp(min=config.least_distance)
        forward = offsets / distance
        x, y = unit(forward[:, :2]).split(1, 1)
        zero = torch.zeros_like(x)
        right, away = torch.cat([y, -x, zero], 1), torch.cat([x, y, zero], 1)
        return cls(distance, right, torch.linalg.cross(right, forward), forward, away)


class Projection(NamedTuple):
    grid: Tensor  # (B, P, Q, 2), from -1 to 1 over the image
    extent: Tensor  # (B, 1, P, Q), the distance from the image's middle, which is 1 at its border


def project(points: Tensor, view: View, config: GeoConfig) -> Projection:
    """Points (B, 3, P, Q) in the camera's axes, through a pinhole."""
    scale, shift = _pinhole(view.viewpoints.camera, view.size, points.device)
    places = torch.addcmul(shift, scale, points[:, :2] / points[:, 2:].clamp(max=-config.near_plane))
    return Projection(places.movedim(1, -1), places.abs().amax(1, keepdim=True))


@table
def _pinhole(camera: Camera, size: tuple[int, int], device: torch.device) -> tuple[Tensor, ...]:
    """The scale and the shift, each (2, 1, 1), from x / z and y / z to the grid. The camera looks along -z."""
    (half_width, half_height), (across, down) = half_extent(camera, *size), camera.principal_point
    numbers = [[-1 / half_width, 1 / half_height], [2 * across - 1, 2 * down - 1]]
    return torch.tensor(numbers, dtype=torch.float32, device=device)[..., None, None].unbind()


def sample(maps: Tensor, grid: Tensor) -> Tensor:
    """Maps (B, C, H, W) at a grid (B, P, Q, 2): (B, C, P, Q)."""
    return functional.grid_sample(maps, grid, padding_mode="border", align_corners=False)
