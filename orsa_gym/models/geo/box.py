"""The room: four walls and a floor that all scenes share, under one lamp.

A scene's light is eight numbers in -1..1: the log brightness of the floor, of the walls and of the ambient light, the
lamp's position (3), and the tint (2).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.appearance import Scenery
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import CHANNELS, constant, dot
from orsa_gym.models.geo.state import POSITION_SIZE

TINTS = ((0.5, -0.5, 0.0), (0.29, 0.29, -0.58))  # two axes of log colour, at right angles to each other and to grey

_OUTWARDS = ((1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0), (0, 0, -1))  # the walls, then the floor
_WALLS = len(_OUTWARDS) - 1


class Light(NamedTuple):
    """For each of B views, with a last axis to broadcast over rays. The lamp's strength is folded into the albedos."""

    log_floor: Tensor  # (B, 1, 1)
    log_wall: Tensor  # (B, 1, 1)
    ambient: Tensor  # (B, 1, 1)
    lamp: Tensor  # (B, 3, 1)
    log_tint: Tensor  # (B, 3, 1)


class Hits(NamedTuple):
    points: Tensor  # (B, 3, R)
    normals: Tensor  # (B, 3, R)
    on_floor: Tensor  # (B, 1, R), in 0..1
    log_tints: Tensor  # (B, 3, R), each face's own


class Box(nn.Module):
    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, self.scenery = config, Scenery(config) if config.appearance else None
        self.log_wall_distances = nn.Parameter(torch.zeros(_WALLS))
        self.floor_height = nn.Parameter(torch.zeros(()))
        self.log_tints = nn.Parameter(torch.zeros(CHANNELS, len(_OUTWARDS)))
        self.outwards = constant(_OUTWARDS)
        logs, lamp = torch.eye(len(config.log_light_offsets)), torch.eye(POSITION_SIZE)
        gains = torch.block_diag(config.log_light_gain * logs, config.lamp_gain * lamp, torch.tensor(TINTS))
        self.light_gains = constant(gains)
        self.light_offsets = constant([*config.log_light_offsets, 0, 0, config.lamp_height, *CHANNELS * [0]])

    def floor(self) -> Tensor:
        """Its height."""
        return self.config.learned_scalar_gain * self.floor_height

    def light(self, numbers: Tensor) -> Light:
        """From a background's numbers (B, 8)."""
        values = (numbers @ self.light_gains + self.light_offsets)[..., None]
        log_floor, log_wall, log_ambient, lamp, log_tint = values.split([1, 1, 1, POSITION_SIZE, CHANNELS], 1)
        return Light(log_floor, log_wall, log_ambient.exp(), lamp, log_tint)

    def meet(self, eyes: Tensor, rays: Tensor) -> Hits:
        """Where unit rays (B, 3, R) from eyes (B, 3, 1) leave the box."""
        config, (nearest, farthest) = self.config, self.config.box_range
        walls = config.wall_distance * (config.learned_scalar_gain * self.log_wall_distances).exp()
        offsets, outwards = torch.cat([walls, -self.floor()[None]])[:, None], self.outwards[None]
        distances = (offsets - outwards @ eyes).clamp(min=nearest) / (outwards @ rays).clamp(min=config.least_approach)
        faces = (-config.wall_edge_sharpness * distances.log()).softmax(1)
        normals, tints, on_floor = -outwards.mT @ faces, self._face_tints()[None] @ faces, faces[:, _WALLS:]
        points = eyes + rays * distances.amin(1, keepdim=True).clamp(max=farthest)
        if self.scenery:
            floor = functional.pad(self.floor().view(1, 1), (0, 0, 2, 0))
            texture, overhead = self.scenery(eyes - floor, rays, points - floor, on_floor, walls)
            normals, tints = normals * (1 - overhead), tints + texture  # the lamp lights nothing overhead
        return Hits(points, normals, on_floor, tints)

    def _face_tints(self) -> Tensor:
        """Without the walls' brightness or the floor's. Those are the light's, and would drift out of its range."""
        return torch.cat([part - part.mean() for part in self.log_tints.split([_WALLS, 1], 1)], 1)


def log_albedos(hits: Hits, light: Light) -> Tensor:
    """(B, 3, R)."""
    return hits.log_tints + light.log_tint + light.log_wall.lerp(light.log_floor, hits.on_floor)


def lambert(normals: Tensor, to_lamp: Tensor, config: GeoConfig) -> Tensor:
    """The lamp's share (B, 1, ...) on surfaces with unit normals (B, 3, ...)."""
    return functional.softplus(dot(normals, to_lamp, 1), beta=config.terminator_sharpness)
