"""What a glimpse sees: two small images about a track, of a fixed size in the scene.

One faces the camera, so an object looks alike from near and far. The other lies on the floor, where the object's foot
shows its distance and its yaw undistorted.
"""

import torch
from torch import Tensor, nn

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.encoder import centred
from orsa_gym.models.geo.functions import chromaticity, constant, ramp, squared_norm
from orsa_gym.models.geo.projection import LineOfSight, View, project, sample

CROP_SIDE, CROP_CHANNELS = 16, 7

_LARGEST_EXPONENT = 20  # beyond it, products of likenesses would be denormal numbers, which are slow


class Cropper(nn.Module):
    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, radius = config, config.crop_radius * config.typical_radius
        steps = torch.linspace(-radius, radius, CROP_SIDE)
        down, right = torch.cartesian_prod(steps, steps).T
        self.offsets = constant(torch.stack([right, -down, torch.ones_like(down)]))

    def forward(self, line: LineOfSight, colors: Tensor, floor: Tensor, view: View) -> Tensor:
        """Crops (n, 7, S, S) of n tracks of these colours (n, 3), each in its own view.

        The channels are the upright crop's colours, then both crops' likeness, then their shading.
        """
        config, eyes, rotations = self.config, view.viewpoints.positions, view.viewpoints.rotations
        centre = line.distance * line.forward
        foot = torch.cat([centre[:, :2], floor - eyes[:, 2:]], 1)
        foot = foot - config.crop_foot_shift * config.typical_radius * line.away
        planes = (torch.stack(axes, 2) for axes in ((line.right, line.up, centre), (line.right, line.away, foot)))
        points = torch.stack([rotations.mT @ plane @ self.offsets for plane in planes], 2)
        grid, extent = project(points, view, config)

        seen, outside = sample(view.images, grid), ramp(extent, config.border_ramp)
        (alike, brighter), inside = likeness(seen, colors, config), 1 - outside
        alike, (likeness_gain, shading_gain) = alike * inside, config.crop_gains
        channels = [
            centred(seen[:, :, 0], config) * inside[:, :, 0],
            (likeness_gain * alike - outside)[:, 0],
            (shading_gain * alike * brighter)[:, 0],
        ]
        return torch.cat(channels, 1).unflatten(2, (CROP_SIDE, CROP_SIDE))


def likeness(seen: Tensor, colors: Tensor, config: GeoConfig) -> tuple[Tensor, Tensor]:
    """How much pixels (n, 3, P, Q) have the chromaticity of colours (n, 3), in 0..1, and how much brighter they are.

    In these two channels an object looks the same in every colour, so its outline and faces are learned once.
    """
    colors = colors[..., None, None]
    brightness = seen.sum(1, keepdim=True) + config.dark_level
    unlike = squared_norm(seen / brightness - chromaticity(colors, config.dark_level, 1), 1)
    alike = (-unlike / config.likeness_tolerance**2).clamp(min=-_LARGEST_EXPONENT).exp()
    return alike, brightness / (colors.sum(1, keepdim=True) + config.dark_level) - 1
