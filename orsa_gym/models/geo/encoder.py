"""Eq. 1-3: a view becomes a grid of tokens, each lifted to a guessed point of the scene."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.slots import hue
from orsa_gym.models.layers import Heavy, mlp

PATCH = 4  # pixels along a token's side

_FARTHEST = 7.0
_FEATURE_HARMONICS = (1, 1, 4, 4)
TURNED_SIZE = 2 * len(_FEATURE_HARMONICS)
# Within a token's value, after the turned features.
POINT, HUE, RAY, BACKGROUND, COLOR = slice(-14, -11), slice(-11, -8), slice(-8, -5), slice(-5, -4), slice(-4, None)


def centred(colors: Tensor) -> Tensor:
    """Colours in 0..1 as a convolution's input, with about unit spread."""
    return torch.add(torch.tensor(-2.0), colors, alpha=4)


class Encoder(nn.Module):
    """A key is a token's features, which slots both match and pool: any projection is folded into their own layers.

    A value holds the rest: features turned to the scene's axes, the point, its hue, the ray, a logit for the
    background, and a weighted colour with its weight. They are computed with the tokens as the last axis, along which
    the sums vectorise.
    """

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        if any(side % PATCH for side in config.image_size):
            raise OrsaError(
                f"{config.preset} needs image sides that are multiples of {PATCH}: got {config.image_size}."
            )
        width, narrow = config.width, 2 * config.width // 3
        self.patches = Heavy(nn.Conv2d(3, width, PATCH + 2, PATCH, padding=1))
        self.ray = nn.Linear(4, width, bias=False)
        self.surroundings = Heavy(
            nn.Conv2d(width, narrow, 3, 2, padding=1), nn.ReLU(inplace=True), nn.Conv2d(narrow, width, 3, padding=1)
        )
        self.viewpoint = mlp(12, 32, width)
        self.project, self.norm = Heavy(nn.Conv2d(width, width, 1), nn.ReLU(inplace=True)), nn.LayerNorm(width)
        self.read = nn.Linear(width, TURNED_SIZE + 5)
        for start in (self.read.weight, self.read.bias):
            nn.init.zeros_(start[:4])

    def forward(self, pixels: Tensor, viewpoints: Viewpoints) -> tuple[Tensor, Tensor]:
        patches = self.patches(centred(pixels).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        rows, columns = patches.shape[1:3]
        eyes, rays = viewpoints.positions[..., None], viewpoints.rays(rows, columns).mT.contiguous()
        to_ground = (eyes[:, 2:] / (-rays[:, 2:]).clamp(min=1e-3)).clamp(0.1, _FARTHEST)
        geometry = torch.cat([rays, 2 / _FARTHEST * to_ground], 1).mT.flatten(0, 1)
        fine = patches.flatten(0, 2).addmm(geometry, self.ray.weight.T).relu_().view_as(patches).permute(0, 3, 1, 2)
        coarse = self.surroundings(fine) + self.viewpoint(viewpoints.vectors())[..., None, None]  # Eq. 1-2
        mixed = functional.interpolate(coarse, (rows, columns)).add_(fine)
        features = self.norm(self.project(mixed).flatten(2).mT)  # Eq. 3

        readings = torch.baddbmm(self.read.bias[:, None], self.read.weight.expand(len(pixels), -1, -1), features.mT)
        stretch, shift, background, facing = readings.split([1, 3, 1, TURNED_SIZE], 1)
        # What a ray meets usually stands on the ground, so it is somewhat nearer than the ground itself.
        points = eyes.add(shift, alpha=0.3).addcmul(to_ground * (0.3 * stretch).exp(), rays, value=0.7)
        turned = _turn_to_scene(facing, rays)
        colors = _colors(pixels.detach())
        values = [turned, points, hue(colors[:, :3] / colors[:, 3:], 1), rays, background, colors]
        return features, torch.cat(values, 1).mT


def _turn_to_scene(features: Tensor, directions: Tensor) -> Tensor:
    """Turn pairs of leading features (n, C, ...) by multiples of the azimuth of `directions` (n, 3, ...).

    What was measured relative to the viewer then means the same from every side.
    """
    count, azimuth = len(_FEATURE_HARMONICS), torch.atan2(directions[:, 1], directions[:, 0])
    angles = torch.stack([harmonic * azimuth for harmonic in _FEATURE_HARMONICS], 1)
    cos, sin = angles.cos(), angles.sin()
    first, second, rest = features.split([count, count, features.shape[1] - 2 * count], 1)
    return torch.cat([(first * cos).addcmul(second, sin, value=-1), (first * sin).addcmul(second, cos), rest], 1)


def _colors(pixels: Tensor) -> Tensor:
    """(B, 4, N). Vivid pixels weigh most, so that a sliver of an object gives its token the object's colour."""
    channels = pixels.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)
    red, green, blue = channels.split(1, 1)
    weights = (red - green).square_().add_((green - blue).square_()).square_().add_(1e-5)
    weighted = torch.cat([channels.mul_(weights), weights], 1)
    rows = weighted.unflatten(2, (-1, PATCH)).sum(3)
    return (rows.view(-1, PATCH) @ rows.new_ones(PATCH)).view(len(pixels), 4, -1)
