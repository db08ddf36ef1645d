"""What plain solids in a plain box cannot draw: textures, a ceiling and a sky."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.layers import mlp

# A map is the sum of layers from coarse to fine. The fine ones meet few rays, and so learn more slowly.
_SIDES, _GAINS = (8, 32, 128), (1.0, 1.0, 0.6)
_FIRST_HEIGHT, _FIRST_BLUR = 2.0, 0.2  # of the walls' top, in scene units
_SKY_GAIN = 5.0


class Scenery(nn.Module):
    """The look of the box, which all scenes share.

    One map holds the floor, with the walls unfolded around it. Above the walls, a ray meets a second map on a ceiling,
    and a sky that depends on its direction alone.
    """

    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.ParameterList(torch.zeros(2, 3, side, side) for side in _SIDES)
        self.top, self.sky = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.zeros(3, 4))

    def forward(
        self, eyes: Tensor, rays: Tensor, points: Tensor, on_floor: Tensor, walls: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Log tints (N, 3, R), and the share (N, 1, R) that is overhead.

        Rays (N, 3, R) from eyes (N, 3, 1) meet the box at `points`, all with heights from the floor. `walls` (4,) are
        the distances to +x, +y, -x and -y.
        """
        height, blur = _FIRST_HEIGHT * (3 * self.top[0]).exp(), _FIRST_BLUR * (3 * self.top[1]).exp()
        middle, half = (walls[:2, None] - walls[2:, None]) / 2, (walls[:2, None] + walls[2:, None]) / 2
        unfolded = (points[:, :2] - middle) / half * (1 + (points[:, 2:] / _FIRST_HEIGHT).tanh()) / 2
        reach = (height - eyes[:, 2:]).clamp(min=0.05) / rays[:, 2:].clamp(min=0.02)
        grid = torch.stack([unfolded, (eyes[:, :2] - middle + reach * rays[:, :2]) / half]).mT
        layers = [
            gain * functional.grid_sample(layer, grid, padding_mode="border", align_corners=False)
            for gain, layer in zip(_GAINS, self.maps, strict=True)
        ]
        box, ceiling = torch.stack(layers).sum(0).transpose(1, 2)
        overhead = ((points[:, 2:] - height) / blur).sigmoid()
        box = _without_drift(box, torch.stack([on_floor, (1 - on_floor) * (1 - overhead)]).detach())
        return torch.lerp(box, ceiling + self.sky[:, :3] @ rays + _SKY_GAIN * self.sky[:, 3:], overhead), overhead


def _without_drift(tints: Tensor, regions: Tensor) -> Tensor:
    """The same tints (N, 3, R), with no gradient for their mean over each region (2, N, 1, R).

    The light fit makes up for any change in that mean, so training would push it on until the slot's range ran out.
    """
    if not tints.requires_grad:
        return tints
    means = (regions * tints).sum((1, 3), keepdim=True) / (regions.sum((1, 3), keepdim=True) + 1)
    return tints - (regions * (means - means.detach())).sum(0)


class Markings(nn.Module):
    """How a solid's colour varies over its surface, as its slot's code says."""

    def __init__(self, code_size: int) -> None:
        super().__init__()
        self.shade = mlp(code_size + 9, 32, 3, start_at_zero=True)

    def forward(self, codes: Tensor, places: Tensor) -> Tensor:
        """Factors (n, 3), from codes (n, C) and places (n, 3) in the solids' own axes and sizes."""
        return self.shade(torch.cat([codes, places, (3 * places).sin(), (3 * places).cos()], 1)).tanh().exp()
