"""The room: four walls and a floor that all scenes share, under one lamp that the background slot describes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.appearance import Scenery

_FIRST_WALL_DISTANCE, _FIRST_LAMP_HEIGHT = 3.0, 5.0
_EDGE_SHARPNESS = 100.0

# A background slot's light is these eight numbers, each scaled into -1..1.
LOG_GAIN, LAMP_GAIN = 2.0, 4.0
TINTS = ((0.5, -0.5, 0.0), (0.29, 0.29, -0.58))


class Light(NamedTuple):
    """For each of N views, with a last axis to broadcast over rays. The lamp's strength is folded into the albedos."""

    log_floor: Tensor  # (N, 1, 1)
    log_wall: Tensor  # (N, 1, 1)
    ambient: Tensor  # (N, 1, 1)
    lamp: Tensor  # (N, 3, 1)
    log_tint: Tensor  # (N, 3, 1)


class Hits(NamedTuple):
    points: Tensor  # (N, 3, R)
    normals: Tensor  # (N, 3, R)
    on_floor: Tensor  # (N, 1, R), in 0..1
    log_tints: Tensor  # (N, 3, R), each face's own


class Box(nn.Module):
    def __init__(self, appearance: bool = False) -> None:
        super().__init__()
        self.scenery = Scenery() if appearance else None
        self.log_wall_distances = nn.Parameter(torch.zeros(4))  # +x, +y, -x, -y
        self.floor_height = nn.Parameter(torch.zeros(()))
        self.log_tints = nn.Parameter(torch.zeros(3, 5))
        outwards = torch.tensor([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [0, 0, -1]])
        self.outwards = nn.Buffer(outwards, persistent=False)
        gains = torch.block_diag(LOG_GAIN * torch.eye(3), LAMP_GAIN * torch.eye(3), torch.tensor(TINTS))
        self.light_gains = nn.Buffer(gains, persistent=False)
        self.first_light = nn.Buffer(torch.tensor([-1, -1, -0.7, 0, 0, _FIRST_LAMP_HEIGHT, 0, 0, 0]), persistent=False)

    def floor(self) -> Tensor:
        return 3 * self.floor_height

    def light(self, numbers: Tensor) -> Light:
        """From a background slot's numbers (N, 8)."""
        floor, wall, ambient, lamp, tint = self.first_light.addmm(numbers, self.light_gains)[..., None].split(
            [1, 1, 1, 3, 3], 1
        )
        return Light(floor, wall, ambient.exp(), lamp, tint)

    def meet(self, eyes: Tensor, rays: Tensor) -> Hits:
        """Where unit rays (N, 3, R) from eyes (N, 3, 1) leave the box."""
        walls = _FIRST_WALL_DISTANCE * (3 * self.log_wall_distances).exp()
        offsets = torch.cat([walls, -self.floor()[None]])[:, None]
        outwards = self.outwards.expand(len(eyes), -1, -1)
        distances = (offsets - outwards @ eyes).clamp(min=0.05) / (outwards @ rays).clamp(min=1e-3)
        faces = (-_EDGE_SHARPNESS * distances.log()).softmax(1)
        traits = torch.cat([-self.outwards.T, self._face_tints()]).expand(len(eyes), -1, -1)
        normals, tints = (traits @ faces).chunk(2, 1)
        points = eyes.addcmul(rays, distances.amin(1, keepdim=True).clamp(max=30))
        if self.scenery:
            floor = functional.pad(self.floor().view(1, 1), (0, 0, 2, 0))
            texture, overhead = self.scenery(eyes - floor, rays, points - floor, faces[:, 4:], walls)
            normals, tints = normals * (1 - overhead), tints + texture  # the lamp lights nothing overhead
        return Hits(points, normals, faces[:, 4:], tints)

    def _face_tints(self) -> Tensor:
        """Without the walls' brightness or the floor's. Those are the slot's, and would drift out of its range."""
        return torch.cat([part - part.mean() for part in self.log_tints.split([4, 1], 1)], 1)


def log_albedos(hits: Hits, light: Light) -> Tensor:
    """(N, 3, R)."""
    return hits.log_tints + light.log_tint + torch.lerp(light.log_wall, light.log_floor, hits.on_floor)


def lambert(normals: Tensor, to_lamp: Tensor) -> Tensor:
    """The lamp's share (N, 1, ...) on surfaces with unit normals (N, 3, ...)."""
    return functional.softplus((normals * to_lamp).sum(1, keepdim=True), beta=30)


def unit(vectors: Tensor) -> Tensor:
    """Along axis 1. Torch's own `normalize` is several times slower there."""
    return vectors * ((vectors * vectors).sum(1, keepdim=True) + 1e-12).rsqrt()
