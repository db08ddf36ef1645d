"""Where the agent is among its slots: from the `pose` of any camera."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.camera import Camera, z_up_rotation


class Standpoint(NamedTuple):
    """Of B agents, in a world with z up and the floor at 0."""

    agent: Tensor  # (B, 4): x, y, and the cosine and sine of the heading
    unit: Tensor  # (B, 1), the length that counts as 1


class Viewer(nn.Module):
    """Measures in the camera's height over its floor, so that a world's unit, origin and up axis do not matter.

    With no floor, it measures in the world's own unit. The heading is square to the image's rows.
    """

    _upright: Tensor

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        self._floor = camera.floor
        self.register_buffer("_upright", torch.tensor(z_up_rotation(camera)), persistent=False)

    def forward(self, poses: Tensor) -> Standpoint:
        """From poses (B, 7), or matrices that are flattened row by row."""
        if poses.shape[1] == 7:
            eye, (w, x, y, z) = poses[:, :3], poses[:, 3:].unbind(1)
            right = torch.stack([1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)], 1)
        else:
            eye, right = poses[:, 3:12:4], poses[:, 0:12:4]
        eye, right = eye @ self._upright.T, right @ self._upright.T
        unit = torch.ones_like(eye[:, 2:]) if self._floor is None else (eye[:, 2:] - self._floor).abs() + 1e-9
        heading = nn.functional.normalize(torch.stack([-right[:, 1], right[:, 0]], 1), dim=1)
        return Standpoint(torch.cat([eye[:, :2] / unit, heading], 1), unit)

    def place(self, points: Tensor, unit: Tensor) -> Tensor:
        """World positions (B, ..., 3), as the standpoint has them."""
        level, height = (points @ self._upright.T).split([2, 1], -1)
        return torch.cat([level, height - (self._floor or 0)], -1) / unit.view(-1, *(points.ndim - 1) * [1])
