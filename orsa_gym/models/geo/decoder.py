"""Eq. 9-10 for single rays: solids in a box, under one lamp that casts shadows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.appearance import Markings
from orsa_gym.models.geo.box import Box, lambert, log_albedos, unit
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.slots import ALBEDO, CODE, LIGHT, presence, size_of
from orsa_gym.models.geo.solids import Crossings, Posed, Solids, gather


class RayDecoder(nn.Module):
    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.box, self.solids = Box(config.appearance), Solids()
        self.markings = Markings(size_of(CODE, config.slot_size)) if config.appearance else None

    def forward(self, slots: Tensor, eyes: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
        """Colours (N, 3, R) and masks (N, K, R) of slots (N, K, D), along unit rays (N, 3, R) from eyes (N, 3, 1)."""
        objects, count = slots[:, 1:], len(slots)
        light, hits, solids = self.box.light(slots[:, 0, LIGHT]), self.box.meet(eyes, rays), self.solids.pose(objects)
        to_lamp = unit(light.lamp - hits.points)

        # The lamp is a second eye, which looks at the same points of the box.
        starts, beams = torch.cat([eyes, light.lamp]), torch.cat([rays, -to_lamp.detach()])
        starts = starts.detach()
        softness = self.solids.softness(_twice(objects), starts)
        met = self.solids.cross(Posed(*map(_twice, solids)), softness, _twice(presence(slots)[:, 1:]), starts, beams)
        opacity, shade = rays.new_zeros(*softness.shape[:2], rays.shape[2]).index_put(met.index, met.opacity).chunk(2)
        lit = lambert(hits.normals, to_lamp) * (1 - shade.amax(1, keepdim=True))
        background = log_albedos(hits, light).exp() * (light.ambient + lit)

        first = slice(int((met.index[0] < count).sum()))
        view, solid, ray = (part[first] for part in met.index)
        seen = Crossings((view, solid, ray), *(part[first] for part in met[1:]))
        lamps = (solids.axes * (light.lamp.mT - solids.centres)[..., None, :]).sum(-1)
        traits = torch.cat([lamps, objects[..., ALBEDO], light.ambient.expand(-1, objects.shape[1], 1)], -1)
        lamp, albedo, ambient = gather(traits, seen.owner).split([3, 3, 1], 1)
        if self.markings:
            sizes = gather(solids.half_widths.detach().mean(-1, keepdim=True), seen.owner)
            albedo = albedo * self.markings(gather(objects[..., CODE], seen.owner), seen.entry.detach() / sizes)
        normals = self.solids.surface_normals(solids, seen)
        colors = albedo * (ambient + lambert(normals, functional.normalize(lamp - seen.entry, dim=1)))

        masks = _composite(opacity, (solids.centres - eyes.mT).detach())
        layers = masks[view, solid + 1, ray][:, None] * _saturated(colors)
        drawn = rays.new_zeros(count * rays.shape[2], 3).index_add(0, view * rays.shape[2] + ray, layers)
        return drawn.view(count, -1, 3).mT.addcmul(masks[:, :1], _saturated(background)), masks


def _twice(values: Tensor) -> Tensor:
    return torch.cat([values, values])


def _saturated(colors: Tensor) -> Tensor:
    """Cut off at white as a camera does, but for a slight slope that leads back."""
    return torch.minimum(colors, 0.98 + 0.02 * colors)


def _composite(opacity: Tensor, to_objects: Tensor) -> Tensor:
    """Masks (N, 1 + M, R), background first, from opacities (N, M, R). Nearer centres hide further ones."""
    distance = to_objects.norm(dim=-1, keepdim=True)
    hidden_by = torch.sigmoid(9 * (distance - distance.mT)) * (1 - torch.eye(opacity.shape[1], device=opacity.device))
    log_clear = torch.log1p(-0.999 * opacity)
    masks = torch.cat([log_clear.sum(1, keepdim=True).exp(), opacity * (hidden_by @ log_clear).exp()], 1)
    return masks / masks.sum(1, keepdim=True)
