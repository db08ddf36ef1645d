"""Eq. 1-3: a view becomes a grid of tokens, each lifted to a guessed point of the scene."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError
from orsa_gym.models.base import ModelConfig
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.geo.slots import turn_to_scene

PATCH = 4  # pixels along a token's side
KEY_SIZE = 32

_FARTHEST = 7.0
_FEATURE_HARMONICS = (1, 1, 4, 4)


def centred(pixels: Tensor) -> Tensor:
    """Images (N, H, W, 3) in 0..1 as a convolution's input: (N, 3, H, W), with about unit spread."""
    return (pixels * 4 - 2).permute(0, 3, 1, 2)


class Encoder(nn.Module):
    """A key ends with the token's background logit. A value ends with its point and that point's squared length."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        if any(side % PATCH for side in config.image_size):
            raise OrsaError(
                f"{config.preset} needs image sides that are multiples of {PATCH}: got {config.image_size}."
            )
        width = config.width
        self.patches = nn.Conv2d(3, width, PATCH + 2, PATCH, padding=1)
        self.ray = nn.Linear(4, width)
        self.surroundings = nn.Sequential(
            nn.Conv2d(width, width, 3, 2, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)
        )
        self.viewpoint = mlp(12, 32, width)
        self.project = nn.Sequential(mlp(width, width, width), nn.LayerNorm(width))
        self.key = nn.Linear(width, KEY_SIZE + 1)
        self.lift = mlp(width, 4, start_at_zero=True)

    def forward(self, pixels: Tensor, viewpoints: Viewpoints) -> tuple[Tensor, Tensor]:
        grid = self.patches(centred(pixels))
        rows, columns = grid.shape[2:]
        eyes, rays = viewpoints.positions[:, None], viewpoints.rays(rows, columns)
        to_ground = (eyes[..., 2:] / (-rays[..., 2:]).clamp(min=1e-3)).clamp(0.1, _FARTHEST)
        geometry = self.ray(torch.cat([rays, 2 * to_ground / _FARTHEST], -1))
        grid = functional.relu(grid + geometry.mT.unflatten(2, (rows, columns)))
        grid = grid + functional.interpolate(self.surroundings(grid), (rows, columns))  # Eq. 1
        features = self.project(grid.flatten(2).mT + self.viewpoint(viewpoints.vectors())[:, None])  # Eq. 2-3

        # What a ray meets usually stands on the ground, so it is somewhat nearer than the ground itself.
        stretch, shift = (0.3 * self.lift(features)).split([1, 3], -1)
        points = eyes + 0.7 * to_ground * stretch.exp() * rays + shift
        turned = turn_to_scene(features, rays, _FEATURE_HARMONICS)
        return self.key(features), torch.cat([turned, points, points.square().sum(-1, keepdim=True)], -1)
