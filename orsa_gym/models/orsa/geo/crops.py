"""What a glimpse sees: two small pictures about a slot, of a fixed size in the scene.

One faces the camera, so an object looks alike from near and far. The other lies on the floor, where the object's foot
shows its distance and its yaw undistorted.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.camera import half_extent
from orsa_gym.models.orsa.algorithm import Tokens
from orsa_gym.models.orsa.geo.encoder import PATCH, centred
from orsa_gym.models.orsa.geo.slots import TYPICAL_RADIUS

CROP_SIDE, CROP_CHANNELS, PLACEMENT_SIZE = 20, 7, 5

_RADIUS = 2.15 * TYPICAL_RADIUS
_FOOT_SHIFT = 0.5 * TYPICAL_RADIUS  # towards the camera, since an object hides the floor behind it
_COLOR_FOCUS = 4  # a slot's own colour comes from the tokens that it wins most clearly
_HUE_TOLERANCE, _DARK = 0.1, 0.05


class Crops(NamedTuple):
    pictures: Tensor  # (n, CROP_CHANNELS, S, S)
    axes: Tensor  # (n, 3, 3): the upright picture's right, up and forward
    placement: Tensor  # (n, PLACEMENT_SIZE)


def slot_colors(log_attention: Tensor, tokens: Tokens) -> Tensor:
    """(B, K, 3), as this view shows them."""
    colors = tokens.pixels[:, PATCH // 2 :: PATCH, PATCH // 2 :: PATCH].flatten(1, 2)
    return (_COLOR_FOCUS * log_attention).softmax(-1) @ colors


class Cropper(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        steps = torch.linspace(-_RADIUS, _RADIUS, CROP_SIDE)
        down, right = torch.cartesian_prod(steps, steps).T
        self.offsets = nn.Buffer(torch.stack([right, -down, torch.ones_like(down)]), persistent=False)

    def forward(self, positions: Tensor, colors: Tensor, scenes: Tensor, tokens: Tokens, floor: Tensor) -> Crops:
        """About positions (n, 3) of slots whose colours are (n, 3), in the views `scenes` (n,)."""
        viewpoints = tokens.viewpoints.select(scenes)
        towards = positions - viewpoints.positions
        distance = towards.norm(dim=1, keepdim=True).clamp(min=0.1)
        forward = towards / distance
        (x, y), zero = functional.normalize(forward[:, :2], dim=1).unbind(1), torch.zeros_like(distance[:, 0])
        right, away = torch.stack([y, -x, zero, x, y, zero], 1).chunk(2, 1)
        up = torch.linalg.cross(right, forward)
        foot = torch.cat([towards[:, :2], floor - viewpoints.positions[:, 2:]], 1) - _FOOT_SHIFT * away
        planes = torch.stack([right, up, towards, right, away, foot], 1) @ viewpoints.rotations
        seen, outside = self._sample(planes.unflatten(1, (2, 3)), scenes, tokens)

        # In these channels an object looks the same in every colour, so its outline and faces are learned once.
        colors, inside = colors[:, :, None, None, None], 1 - outside
        brightness, own_brightness = seen.sum(1, True) + _DARK, colors.sum(1, True) + _DARK
        unlike = (seen / brightness).sub_(colors / own_brightness).square_().sum(1, True)
        likeness = unlike.mul_(-1 / _HUE_TOLERANCE**2).clamp_(min=-20).exp_().mul_(inside)
        shading = 6 * likeness[:, :, 1] * (brightness[:, :, 1] / own_brightness[:, :, 0] - 1)
        channels = [centred(seen[:, :, 0]) * inside[:, :, 0], outside[:, :, 0], (2 * likeness - outside)[:, 0], shading]
        placement = torch.cat([distance.log(), 3 * forward[:, 2:], 4 * positions[:, 2:], forward[:, :2]], 1)
        return Crops(torch.cat(channels, 1), torch.stack([right, up, forward], 1), placement)

    def _sample(self, planes: Tensor, scenes: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """Colours (n, 3, 2, S, S), and how far outside the image (n, 1, 2, S, S) in 0..1.

        `planes` (n, 2, 3, 3) has each picture's right, up and centre in the camera's axes.
        """
        half_width, half_height = half_extent(tokens.viewpoints.camera, *tokens.pixels.shape[1:3])
        x, y, z = (planes.permute(3, 0, 1, 2) @ self.offsets).view(3, len(planes), 2 * CROP_SIDE, CROP_SIDE)
        z = z.clamp_(max=-0.05)
        x, y = x.div_(z).mul_(-1 / half_width), y.div_(z).mul_(1 / half_height)
        # A soft edge keeps the slots continuous in their inputs.
        outside = torch.maximum(x.abs(), y.abs()).mul_(32).sub_(31.5).clamp_(0, 1)[:, None]
        images = tokens.pixels.index_select(0, scenes).permute(0, 3, 1, 2)
        seen = functional.grid_sample(images, torch.stack([x, y], -1), padding_mode="border", align_corners=False)
        return seen.unflatten(2, (2, CROP_SIDE)), outside.unflatten(2, (2, CROP_SIDE))
