"""Encode: a view becomes a grid of tokens, each lifted to a guessed point of the scene."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import CHANNELS, chromaticity, constant, rotated
from orsa_gym.models.geo.projection import View
from orsa_gym.models.geo.state import POSITION_SIZE
from orsa_gym.models.layers import Heavy, mlp

PATCH = 4  # pixels along a token's side

_HARMONICS = (1, 1, 4, 4)  # of the azimuth, by which each pair of oriented features is turned
ORIENTED_SIZE = 2 * len(_HARMONICS)

_KERNEL, _VIEWPOINT_SIZES = 3, (12, 32)
_NARROWING = 2 / 3  # of the channels at half the tokens' resolution


class Tokens(NamedTuple):
    """N tokens of each of B views. But for the features they are the last axis, along which sums vectorise."""

    features: Tensor  # (B, N, C), which tracks both match and pool
    oriented: Tensor  # (B, 8, N), further features, turned to the scene's axes so that they agree from every side
    points: Tensor  # (B, 3, N), a guess at what each shows
    eyes: Tensor  # (B, 3, 1), where the rays start
    rays: Tensor  # (B, 3, N), unit directions
    background: Tensor  # (B, 1, N), logits
    vivid_colors: Tensor  # (B, 3, N), the mean of its pixels' colours times their vividness
    vividness: Tensor  # (B, 1, N), the mean of that alone
    chromaticity: Tensor  # (B, 3, N), of their ratio, so that a sliver of an object gives its token that object's


class Encoder(nn.Module):
    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        if any(side % PATCH for side in config.image_size):
            raise OrsaError(
                f"{config.preset} needs image sides that are multiples of {PATCH}: got {config.image_size}."
            )
        self.config, width, narrow = config, config.width, int(_NARROWING * config.width)
        self.patches = Heavy(nn.Conv2d(CHANNELS, width, PATCH + 2, PATCH, padding=1))
        self.ray = nn.Linear(POSITION_SIZE + 1, width, bias=False)
        self.surroundings = Heavy(
            nn.Conv2d(width, narrow, _KERNEL, 2, padding=1), nn.ReLU(True), nn.Conv2d(narrow, width, _KERNEL, padding=1)
        )
        self.viewpoint = mlp(*_VIEWPOINT_SIZES, width)
        self.project, self.norm = Heavy(nn.Conv2d(width, width, 1), nn.ReLU(True)), nn.LayerNorm(width)
        self.sizes = [1, POSITION_SIZE, 1, ORIENTED_SIZE]
        self.read = nn.Linear(width, sum(self.sizes))
        for start in (self.read.weight, self.read.bias):
            nn.init.zeros_(start[: 1 + POSITION_SIZE])
        self.harmonics = constant(torch.tensor(_HARMONICS)[:, None])

    def forward(self, view: View) -> Tokens:
        config, (height, width) = self.config, view.size
        eyes, rays = view.viewpoints.positions[..., None], view.viewpoints.rays(height // PATCH, width // PATCH).mT
        rays = rays.contiguous()
        to_ground = (eyes[:, 2:] / (-rays[:, 2:]).clamp(min=config.least_descent)).clamp(*config.ground_range)
        geometry = torch.cat([rays, to_ground / (config.ground_range[1] / 2)], 1)
        features = self._features(view.images, geometry, view.viewpoints)

        outputs = torch.baddbmm(self.read.bias[:, None], self.read.weight.expand(len(features), -1, -1), features.mT)
        log_stretch, shift, background, facing = outputs.split(self.sizes, 1)
        distances = config.point_share * to_ground * (config.point_gain * log_stretch).exp()
        points = torch.addcmul(eyes + config.point_gain * shift, distances, rays)  # Eq. 1
        azimuth = torch.atan2(rays[:, 1:2], rays[:, :1])
        first, second = facing.chunk(2, 1)
        oriented = torch.cat(rotated(first, second, self.harmonics * azimuth), 1)

        colors, vividness = _vivid_colors(view.images.detach(), config)
        chromaticities = chromaticity(colors / vividness, config.dark_level, 1)
        logits = config.background_gain * background
        return Tokens(features, oriented, points, eyes, rays, logits, colors, vividness, chromaticities)

    def _features(self, images: Tensor, geometry: Tensor, viewpoints: Viewpoints) -> Tensor:
        """(B, N, C). The paper's Eq. 1-3, with each token's ray and ground distance (B, 4, N) as its encoding."""
        patches = self.patches(centred(images, self.config))
        cells = patches.movedim(1, -1)
        fine = torch.addmm(cells.flatten(0, 2), geometry.mT.flatten(0, 1), self.ray.weight.T).relu()
        fine = fine.view_as(cells).movedim(-1, 1)
        coarse = self.surroundings(fine) + self.viewpoint(viewpoints.vectors())[..., None, None]
        mixed = fine + functional.interpolate(coarse, fine.shape[2:])
        return self.norm(self.project(mixed).flatten(2).mT)


def centred(colors: Tensor, config: GeoConfig) -> Tensor:
    """Colours in 0..1 as a convolution's input."""
    return config.pixel_gain * (colors - 1 / 2)


def _vivid_colors(images: Tensor, config: GeoConfig) -> tuple[Tensor, Tensor]:
    images = images.contiguous()
    red, green, blue = images.split(1, 1)
    vividness = ((red - green).square() + (green - blue).square()).square() + config.grey_vividness
    return _patch_means(images * vividness), _patch_means(vividness)


def _patch_means(planes: Tensor) -> Tensor:
    """(B, C, N) of (B, C, H, W). Two passes along contiguous memory are several times faster than `avg_pool2d`."""
    rows = planes.unflatten(2, (-1, PATCH)).mean(-2)
    return rows.flatten(2).unflatten(2, (-1, PATCH)) @ planes.new_full((PATCH,), 1 / PATCH)
