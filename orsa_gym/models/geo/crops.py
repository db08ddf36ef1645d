"""What a glimpse sees: two small pictures about a slot, of a fixed size in the scene.

One faces the camera, so an object looks alike from near and far. The other lies on the floor, where the object's foot
shows its distance and its yaw undistorted.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.models.geo.box import unit
from orsa_gym.models.geo.encoder import centred
from orsa_gym.models.geo.sight import outside, project, sample
from orsa_gym.models.geo.slots import TYPICAL_RADIUS, hue
from orsa_gym.models.orsa.algorithm import Tokens

CROP_SIDE, CROP_CHANNELS = 16, 7

_RADIUS = 2.2 * TYPICAL_RADIUS
_FOOT_SHIFT = 0.5 * TYPICAL_RADIUS  # towards the camera, since an object hides the floor behind it
_HUE_TOLERANCE, _DARK = 0.1, 0.02


class Facing(NamedTuple):
    """The way from a camera to each of n points."""

    distance: Tensor  # (n, 1)
    right: Tensor  # (n, 3), level
    up: Tensor
    forward: Tensor
    away: Tensor  # level

    @classmethod
    def along(cls, towards: Tensor) -> "Facing":
        distance = towards.norm(dim=1, keepdim=True).clamp(min=0.1)
        forward = towards / distance
        x, y = unit(forward[:, :2]).unbind(1)
        zero = torch.zeros_like(x)
        right, away = torch.stack([y, -x, zero, x, y, zero], 1).chunk(2, 1)
        return cls(distance, right, torch.linalg.cross(right, forward), forward, away)


def likeness(seen: Tensor, colors: Tensor) -> tuple[Tensor, Tensor]:
    """How much pixels (n, 3, A, B) have the hue of colours (n, 3), in 0..1, and how much brighter they are.

    In these two channels an object looks the same in every colour, so its outline and faces are learned once.
    """
    brightness = seen.sum(1, True).add_(_DARK)
    unlike = (seen / brightness).sub_(hue(colors)[..., None, None]).square_().sum(1, True)
    brighter = brightness.div_(colors.sum(1).add_(_DARK).view(-1, 1, 1, 1)).sub_(1)
    return unlike.mul_(-1 / _HUE_TOLERANCE**2).clamp_(min=-20).exp_(), brighter


class Cropper(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        steps = torch.linspace(-_RADIUS, _RADIUS, CROP_SIDE)
        down, right = torch.cartesian_prod(steps, steps).T
        self.offsets = nn.Buffer(torch.stack([right, -down, torch.ones_like(down)]), persistent=False)

    def forward(self, facing: Facing, colors: Tensor, floor: Tensor, views: Tokens) -> Tensor:
        """Pictures (n, CROP_CHANNELS, S, S) of n slots of these colours (n, 3), each in its own view."""
        towards = facing.distance * facing.forward
        foot = torch.cat([towards[:, :2], floor - views.viewpoints.positions[:, 2:]], 1) - _FOOT_SHIFT * facing.away
        planes = torch.stack([facing.right, facing.up, towards, facing.right, facing.away, foot], 1)
        planes = (planes @ views.viewpoints.rotations).unflatten(1, (2, 3)).permute(3, 0, 1, 2)
        grid, extent = project((planes @ self.offsets).view(3, len(towards), 2 * CROP_SIDE, CROP_SIDE), views)
        seen, beyond = sample(views.pixels.permute(0, 3, 1, 2), grid), outside(extent)[:, None]
        (alike, brighter), inside = likeness(seen, colors), 1 - beyond
        upright = (..., slice(CROP_SIDE), slice(None))
        outlines = beyond.neg().add_(alike.mul_(inside), alpha=2).view(-1, 2, CROP_SIDE, CROP_SIDE)
        shading = brighter.mul_(alike).mul_(6).view(-1, 2, CROP_SIDE, CROP_SIDE)
        return torch.cat([centred(seen[upright]).mul_(inside[upright]), outlines, shading], 1)
