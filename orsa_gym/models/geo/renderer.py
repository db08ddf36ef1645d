"""The paper's Eq. 9-10 for single rays: solids in a box, under one lamp that casts shadows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.appearance import Markings
from orsa_gym.models.geo.box import Box, Light, lambert, log_albedos
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import CHANNELS, unit
from orsa_gym.models.geo.solids import Crossings, Posed, Solids, in_own_axes
from orsa_gym.models.geo.state import Scene, Tracks, presence


class Renderer(nn.Module):
    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, self.box, self.solids = config, Box(config), Solids(config)
        self.markings = Markings(config) if config.appearance else None

    def forward(self, scene: Scene, eyes: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
        """Colours (B, 3, R) and masks (B, 1 + M, R), along unit rays (B, 3, R) from eyes (B, 3, 1)."""
        tracks, (views, _, count) = scene.tracks, rays.shape
        light, hits = self.box.light(scene.background.light), self.box.meet(eyes, rays)
        solids, to_lamp = self.solids.pose(tracks), unit(light.lamp - hits.points, 1)
        seen, opacity = self._cast(tracks, solids, eyes, rays)
        # The lamp is a second eye, which looks at the same points of the box.
        _, shade = self._cast(tracks, solids, light.lamp, -to_lamp.detach())
        direct = lambert(hits.normals, to_lamp, self.config) * (1 - shade.amax(1, keepdim=True))
        background = self._clipped(log_albedos(hits, light).exp() * (light.ambient + direct))

        masks = self._composite(opacity, (solids.centres - eyes.mT).detach())
        layers = masks[seen.view, seen.solid + 1, seen.ray][:, None] * self._shade(tracks, solids, seen, light)
        objects = rays.new_zeros(views * count, CHANNELS).index_add(0, seen.view * count + seen.ray, layers)
        return objects.view(views, count, CHANNELS).mT + masks[:, :1] * background, masks

    def _cast(self, tracks: Tracks, solids: Posed, starts: Tensor, rays: Tensor) -> tuple[Crossings, Tensor]:
        """The crossings, and their opacities (B, M, R)."""
        starts, present = starts.detach(), presence(tracks.objectness, tracks.evidence, self.config)
        met = self.solids.cross(solids, self.solids.softness(tracks, starts), present, starts, rays)
        clear = rays.new_zeros(*present.shape[:2], rays.shape[2])
        return met, clear.index_put((met.view, met.solid, met.ray), met.opacity)

    def _shade(self, tracks: Tracks, solids: Posed, seen: Crossings, light: Light) -> Tensor:
        """The colour (n, 3) of each crossing."""
        lamp = seen.of_solids(in_own_axes(light.lamp.mT - solids.centres, solids.yaws))
        albedo = seen.of_solids(tracks.color)
        if self.markings:
            sizes = seen.of_solids(solids.half_widths.detach().mean(-1, keepdim=True))
            albedo = albedo * self.markings(seen.of_solids(tracks.code), seen.entry.detach() / sizes)
        normals, to_lamp = self.solids.surface_normals(solids, seen), functional.normalize(lamp - seen.entry, dim=1)
        ambient = light.ambient[:, 0].index_select(0, seen.view)
        return self._clipped(albedo * (ambient + lambert(normals, to_lamp, self.config)))

    def _clipped(self, colors: Tensor) -> Tensor:
        """Cut off at white as a camera does, but for a slight slope."""
        return torch.minimum(colors, 1 + self.config.white_slope * (colors - 1))

    def _composite(self, opacity: Tensor, to_centres: Tensor) -> Tensor:
        """Masks (B, 1 + M, R), background first, from opacities (B, M, R). Nearer centres hide further ones."""
        distance, others = to_centres.norm(dim=-1, keepdim=True), 1 - torch.eye(opacity.shape[1], device=opacity.device)
        hidden_by = (self.config.depth_order_sharpness * (distance - distance.mT)).sigmoid() * others
        log_clear = (-self.config.greatest_opacity * opacity).log1p()
        masks = torch.cat([log_clear.sum(1, keepdim=True).exp(), opacity * (hidden_by @ log_clear).exp()], 1)
        return masks / masks.sum(1, keepdim=True)
