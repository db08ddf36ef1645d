"""A close look at each slot in view, which corrects its position and its look."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.camera import half_extent
from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.algorithm import Tokens
from orsa_gym.models.orsa.geo.encoder import centred
from orsa_gym.models.orsa.geo.slots import LOOK, LOOK_SIZE, POSITION, SHAPE_HARMONICS, TYPICAL_RADIUS, turn_to_scene

_CROP = 20  # samples along a side
_CROP_RADIUS = 2.15 * TYPICAL_RADIUS
_LONGEST_MOVE = 1.7 * TYPICAL_RADIUS
_HIDDEN_SIZE, _QUALITY_SIZE = 96, 16


class Glimpse(nn.Module):
    """The crop faces the camera and has a fixed size in the scene, so an object looks alike from near and far."""

    def __init__(self, code_size: int) -> None:
        super().__init__()
        self.cnn = nn.Sequential(
            nn.Conv2d(4, 24, 4, 2, padding=1),
            nn.ReLU(),
            nn.Conv2d(24, 32, 4, 2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * (_CROP // 4) ** 2, _HIDDEN_SIZE),
        )
        self.placement = nn.Linear(5, _HIDDEN_SIZE)
        self.measure = mlp(_HIDDEN_SIZE, _HIDDEN_SIZE, 3 + LOOK_SIZE + _QUALITY_SIZE, start_at_zero=True)
        self.gain = mlp(_QUALITY_SIZE + code_size + 2, 48, 3 + LOOK_SIZE, start_at_zero=True)
        steps = torch.linspace(-_CROP_RADIUS, _CROP_RADIUS, _CROP)
        down, right = torch.cartesian_prod(steps, steps).T
        self.offsets = nn.Buffer(torch.stack([right, -down], 1), persistent=False)

    def forward(self, slots: Tensor, visibility: Tensor, tokens: Tokens) -> Tensor:
        scenes, objects = visibility[:, 1:, 0].nonzero(as_tuple=True)
        index = (scenes, objects + 1)
        chosen, shown = slots[index], visibility[index]
        with torch.no_grad():
            crops, axes, placement = self._crop(chosen[:, POSITION], scenes, tokens)
        hidden = functional.relu(self.cnn(crops) + self.placement(placement))
        move, look, quality = self.measure(hidden).split([3, LOOK_SIZE, _QUALITY_SIZE], 1)
        look = turn_to_scene(look, axes[:, 2], SHAPE_HARMONICS).tanh()

        gain = self.gain(torch.cat([quality, chosen[:, 3:], shown.log1p() / 2], 1)).sigmoid() * shown / (shown + 1)
        move = ((_LONGEST_MOVE * move.tanh() * gain[:, :3])[..., None] * axes).sum(1)
        look = torch.lerp(chosen[:, LOOK], look, gain[:, 3:])
        return slots.index_put(index, torch.cat([chosen[:, POSITION] + move, look, chosen[:, LOOK.stop :]], 1))

    def _crop(self, positions: Tensor, scenes: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor]:
        """Crops (n, 4, S, S) whose last channel marks the outside; their right, up and forward; where they are."""
        viewpoints = tokens.viewpoints.select(scenes)
        towards = positions - viewpoints.positions
        distance = towards.norm(dim=1, keepdim=True).clamp(min=0.1)
        forward = towards / distance
        x, y, z = forward.unbind(1)
        right = functional.normalize(torch.stack([y, -x, torch.zeros_like(x)], 1), dim=1)
        axes = torch.stack([right, torch.linalg.cross(right, forward), forward], 1)

        local = towards[:, None] @ viewpoints.rotations + self.offsets @ (axes[:, :2] @ viewpoints.rotations)
        half_width, half_height = half_extent(viewpoints.camera, *tokens.pixels.shape[1:3])
        depth = (-local[..., 2]).clamp(min=0.05)
        grid = torch.stack([local[..., 0] / (depth * half_width), local[..., 1] / (depth * -half_height)], -1)
        grid = grid.unflatten(1, (_CROP, _CROP))
        # A soft edge keeps the slots continuous in their inputs.
        outside = ((grid.abs().amax(-1) - 1) * 32 + 0.5).clamp(0, 1)
        colors = functional.grid_sample(centred(tokens.pixels)[scenes], grid, align_corners=False)
        placement = torch.cat([distance.log(), 3 * z[:, None], 4 * positions[:, 2:], forward[:, :2]], 1)
        return torch.cat([colors, outside[:, None]], 1), axes, placement
