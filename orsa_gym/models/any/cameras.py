"""A batch of cameras that may each have their own lens and floor."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.camera import Camera, half_extent
from orsa_gym.models.frame import Viewpoints

_LEAST_TILT = 0.1


class Cameras(NamedTuple):
    """Image coordinates run from -1 to 1, rightwards and downwards. The world has z up."""

    eyes: Tensor  # (B, 3)
    rotations: Tensor  # (B, 3, 3), from OpenGL's camera axes to the world's
    lenses: Tensor  # (B, 2, 2): the scale and the shift from image coordinates to the plane at unit depth
    heights: Tensor  # (B,), over the floor; 0 where there is none

    @classmethod
    def of(cls, viewpoints: Viewpoints, height: int, width: int) -> "Cameras":
        eyes, rotations, camera = viewpoints
        lens = torch.tensor(lens_of(camera, height, width)).to(eyes, non_blocking=True)
        heights = torch.zeros_like(eyes[:, 2]) if camera.floor is None else eyes[:, 2] - camera.floor
        return cls(eyes, rotations, lens.expand(len(eyes), -1, -1), heights)

    def upside_down(self) -> Tensor:
        """(B,): whether the top of the image points down. One that looks straight down has no such side."""
        return self.rotations[:, 2, 1] < -_LEAST_TILT

    def upright(self) -> "Cameras":
        """With a half turn about the optical axis for those that are upside down, as `turned` gives their images."""
        signs = torch.where(self.upside_down(), -1.0, 1.0)[:, None, None]
        rotations = torch.cat([signs * self.rotations[..., :2], self.rotations[..., 2:]], 2)
        return self._replace(rotations=rotations, lenses=torch.cat([self.lenses[:, :1], signs * self.lenses[:, 1:]], 1))

    def turned(self, images: Tensor) -> Tensor:
        """Images (B, H, W, ...) of these cameras as the upright ones see them, or the other way round."""
        return torch.where(self.upside_down().view(-1, *(images.ndim - 1) * [1]), images.flip(1, 2), images)

    def on_plane(self, places: Tensor) -> Tensor:
        """Image coordinates (B, N, 2) or (N, 2) on the plane at unit depth, rightwards and upwards."""
        return places * self.lenses[:, :1] + self.lenses[:, 1:]

    def rays(self, places: Tensor) -> Tensor:
        """Unit directions (B, N, 3) in the world."""
        return functional.normalize(functional.pad(self.on_plane(places), (0, 1), value=-1), dim=-1) @ self.rotations.mT

    def project(self, offsets: Tensor) -> Tensor:
        """The image coordinates (B, N, 2) of offsets (B, N, 3) from the eyes. Those behind land far outside."""
        local = offsets @ self.rotations
        depth = torch.maximum(-local[..., 2:], 1e-3 * offsets.norm(dim=-1, keepdim=True) + 1e-12)
        places = (local[..., :2] / depth - self.lenses[:, 1:]) / self.lenses[:, :1]
        return torch.where(local[..., 2:] < 0, places, 1e3)

    def level_axes(self) -> Tensor:
        """Columns (B, 3, 3) for right, ahead and up, with the camera's heading and without its tilt."""
        up = functional.pad(torch.ones_like(self.eyes[:, :1]), (2, 0))
        # The top of the image gives the heading of a camera that looks straight down.
        ahead = self.rotations[:, :, 1] * self.rotations[:, 2:, 2] - self.rotations[:, :, 2] * self.rotations[:, 2:, 1]
        ahead = functional.normalize(ahead * (1 - up), dim=-1)
        return torch.stack([torch.linalg.cross(ahead, up), ahead, up], -1)

    def ranges(self, depths: Tensor) -> Tensor:
        """Distances from the eye (B, H, W), for depths along the optical axis."""
        stretch = (self.on_plane(grid(depths.shape[1], depths.shape[2], depths.device)).square().sum(-1) + 1).sqrt()
        return depths * stretch.view_as(depths)


def lens_of(camera: Camera, height: int, width: int) -> list[list[float]]:
    (across, up), (right, down) = half_extent(camera, height, width), camera.principal_point
    return [[across, -up], [across * (1 - 2 * right), up * (2 * down - 1)]]


def grid(height: int, width: int, device: torch.device) -> Tensor:
    """The image coordinates (H * W, 2) of each cell's middle."""
    axes = [(2 * torch.arange(side, device=device) + 1) / side - 1 for side in (width, height)]
    return torch.stack(torch.meshgrid(axes, indexing="xy"), -1).flatten(0, 1)
