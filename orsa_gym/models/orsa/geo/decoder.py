"""Eq. 9-10 for single rays: solids in a box, under one lamp that casts shadows."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.base import ModelConfig
from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.geo.slots import ALBEDO, CODE, POSITION, presence
from orsa_gym.models.orsa.geo.solids import Solids, gather

_FIRST_WALL_DISTANCE, _FIRST_LAMP_HEIGHT = 3.0, 4.5
_EDGE_SHARPNESS = 60.0
_SHADOW_GRADIENT = 0.1  # a shadow's edge moves the lamp gently, since few rays meet one


class _Lighting(NamedTuple):
    """For each of N views, with a middle axis of 1 to broadcast over rays or objects."""

    lamp: Tensor  # (N, 1, 3)
    strength: Tensor  # (N, 1, 1)
    ambient: Tensor  # (N, 1, 1)


class RayDecoder(nn.Module):
    """The box's faces and their tints are weights, shared by all scenes. Slot 0 gives its colours and the light."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.solids = Solids()
        self.room = mlp(config.slot_size - 4, 64, 11, start_at_zero=True)
        self.log_wall_distances = nn.Parameter(torch.zeros(4))  # +x, +y, -x, -y
        self.floor_height = nn.Parameter(torch.zeros(()))
        self.wall_tints = nn.Parameter(torch.zeros(4, 3))

    def floor(self) -> Tensor:
        return 3 * self.floor_height

    def forward(self, slots: Tensor, eyes: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
        """Colours (N, R, 3) and masks (N, K, R) of slots (N, K, D), along unit rays (N, R, 3) from eyes (N, 1, 3)."""
        objects, present = slots[:, 1:], presence(slots)[:, 1:]
        floor, wall, lamp, strength, ambient = self.room(slots[:, :1, CODE]).split([3, 3, 3, 1, 1], -1)
        lamp = 2 * lamp + lamp.new_tensor([0, 0, _FIRST_LAMP_HEIGHT])
        lighting = _Lighting(lamp, 1.4 * strength.sigmoid(), 0.7 * ambient.sigmoid())
        nothing = rays.new_zeros(*objects.shape[:2], rays.shape[1])

        points, faces, normals = self._meet_box(eyes, rays)
        to_lamp = functional.normalize(lamp - points, dim=-1)
        shadow_rays = torch.lerp(
            to_lamp.detach(), functional.normalize(lamp - points.detach(), dim=-1), _SHADOW_GRADIENT
        )
        shadows = self.solids.cross(objects, present, points.detach(), shadow_rays)
        lit = 1 - nothing.index_put(shadows.index, shadows.opacity).amax(1)[..., None]
        albedos = torch.cat([(wall + 0.5).sigmoid() * (1 + self.wall_tints), (floor + 0.5).sigmoid()], 1)
        background = faces @ albedos * _shade(normals, to_lamp, lighting.strength * lit, lighting.ambient)

        seen = self.solids.cross(objects, present, eyes, rays)
        view, solid, ray = seen.index
        lamp, strength, ambient = gather(torch.cat(lighting, -1), view).split([3, 1, 1], 1)
        centre, albedo = gather(
            torch.cat([objects[..., POSITION], (3 * objects[..., ALBEDO]).sigmoid()], -1), seen.owner
        ).chunk(2, 1)
        to_lamp = functional.normalize(lamp - centre - seen.entry, dim=1)
        colors = albedo * _shade(self.solids.surface_normals(seen), to_lamp, strength, ambient)

        masks = _composite(nothing.index_put(seen.index, seen.opacity), (objects[..., POSITION] - eyes).detach())
        layers = masks[view, solid + 1, ray][:, None] * colors
        image = (masks[:, 0, :, None] * background).flatten(0, 1).index_add(0, view * rays.shape[1] + ray, layers)
        return image.view_as(rays), masks

    def _meet_box(self, eyes: Tensor, rays: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Where rays leave the box (N, R, 3), their soft share of four walls and floor (N, R, 5), and the normal."""
        walls = _FIRST_WALL_DISTANCE * (3 * self.log_wall_distances).exp()
        offsets = torch.cat([walls, -self.floor()[None]])
        outwards = rays.new_tensor([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [0, 0, -1]])
        distances = (offsets - eyes @ outwards.T).clamp(min=0.05) / (rays @ outwards.T).clamp(min=1e-3)
        # The softmax runs over a leading axis, where it is several times faster than over a short last one.
        faces = (-_EDGE_SHARPNESS * distances.mT.log()).clamp(-600, 600).softmax(1).mT
        return eyes + rays * distances.amin(-1, keepdim=True).clamp(max=30), faces, -faces @ outwards


def _shade(normals: Tensor, to_lamp: Tensor, strength: Tensor, ambient: Tensor) -> Tensor:
    return ambient + strength * functional.softplus((normals * to_lamp).sum(-1, keepdim=True), beta=20)


def _composite(opacity: Tensor, to_objects: Tensor) -> Tensor:
    """Masks (N, 1 + M, R), background first, from opacities (N, M, R). Nearer centres hide further ones."""
    distance = to_objects.norm(dim=-1, keepdim=True)
    hidden_by = torch.sigmoid(9 * (distance - distance.mT)) * (1 - torch.eye(opacity.shape[1], device=opacity.device))
    log_clear = torch.log1p(-0.999 * opacity)
    masks = torch.cat([log_clear.sum(1, keepdim=True).exp(), opacity * (hidden_by @ log_clear).exp()], 1)
    return masks / masks.sum(1, keepdim=True)
