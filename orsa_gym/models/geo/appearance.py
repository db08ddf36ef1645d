"""What plain solids in a plain box cannot show: textures, a ceiling and a sky."""

import torch
from torch import Tensor, nn

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import CHANNELS
from orsa_gym.models.geo.projection import sample
from orsa_gym.models.geo.readout import part_size
from orsa_gym.models.geo.state import POSITION_SIZE
from orsa_gym.models.layers import mlp

_SIDES = (8, 32, 128)  # of the layers whose sum is a map
_ENCODING_SIZE, _HIDDEN_SIZE = 9, 32


class Scenery(nn.Module):
    """The look of the box, which all scenes share.

    One map holds the floor, with the walls unfolded around it. Above the walls, a ray meets a second map on a ceiling,
    and a sky that depends on its direction alone.
    """

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config = config
        self.maps = nn.ParameterList(torch.zeros(2, CHANNELS, side, side) for side in _SIDES)
        self.top, self.sky = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.zeros(CHANNELS, POSITION_SIZE + 1))

    def forward(
        self, eyes: Tensor, rays: Tensor, points: Tensor, on_floor: Tensor, walls: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Log tints (B, 3, R), and the share (B, 1, R) that is overhead.

        Rays (B, 3, R) from eyes (B, 3, 1) meet the box at `points`, all with heights from the floor. `walls` (4,) are
        the distances to +x, +y, -x and -y.
        """
        config = self.config
        taller, softer = (config.learned_scalar_gain * self.top).exp()
        height, blur = config.wall_height * taller, config.wall_top_blur * softer
        middle, half = (walls[:2, None] - walls[2:, None]) / 2, (walls[:2, None] + walls[2:, None]) / 2
        unfolded = (points[:, :2] - middle) / half * (1 + (points[:, 2:] / config.wall_height).tanh()) / 2
        to_ceiling = (height - eyes[:, 2:]).clamp(min=config.box_range[0]) / rays[:, 2:].clamp(min=config.least_rise)
        grid = torch.stack([unfolded, (eyes[:, :2] - middle + to_ceiling * rays[:, :2]) / half]).mT
        layers = [gain * sample(layer, grid) for gain, layer in zip(config.texture_gains, self.maps, strict=True)]
        box, ceiling = torch.stack(layers).sum(0).transpose(1, 2)
        overhead = ((points[:, 2:] - height) / blur).sigmoid()
        box = _without_drift(box, torch.stack([on_floor, (1 - on_floor) * (1 - overhead)]).detach())
        sky = self.sky[:, :-1] @ rays + config.sky_gain * self.sky[:, -1:]
        return box.lerp(ceiling + sky, overhead), overhead


def _without_drift(tints: Tensor, regions: Tensor) -> Tensor:
    """The same tints (B, 3, R), with no gradient for their mean over each region (2, B, 1, R).

    The light's filter makes up for any change in that mean, so training would push it out of the light's range.
    """
    if not tints.requires_grad:
        return tints
    means = (regions * tints).sum((1, -1), keepdim=True) / (regions.sum((1, -1), keepdim=True) + 1)
    return tints - (regions * (means - means.detach())).sum(0)


class Markings(nn.Module):
    """How a solid's colour varies over its surface, as its track's code says."""

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config = config
        self.shade = mlp(part_size("code", config) + _ENCODING_SIZE, _HIDDEN_SIZE, CHANNELS, start_at_zero=True)

    def forward(self, codes: Tensor, places: Tensor) -> Tensor:
        """Factors (n, 3), from codes (n, C) and places (n, 3) in the solids' own axes and sizes."""
        phases = self.config.marking_frequency * places
        return self.shade(torch.cat([codes, places, phases.sin(), phases.cos()], 1)).tanh().exp()
