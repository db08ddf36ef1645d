"""Object slots as convex solids with soft outlines: each is the overlap of 32 slabs about its centre."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.orsa.geo.slots import POSITION, SHAPE, SHAPE_HARMONICS, SOFTNESS, TYPICAL_RADIUS

# Elevation, number of slabs, and the arc they cover. A level slab has two faces, so half a turn is enough.
_RINGS = ((0.0, 12, math.pi), (0.55, 12, math.tau), (1.05, 7, math.tau), (math.pi / 2, 1, 0.0))
_REACH = 2.3 * TYPICAL_RADIUS  # rays that pass further from a centre are never tested
_TYPICAL_SOFTNESS = 0.07 * TYPICAL_RADIUS
_CORNER_RADIUS = 0.043 * TYPICAL_RADIUS
_FAINTEST = 1e-3


class Crossings(NamedTuple):
    """The n pairs of a solid and a ray that passes near it."""

    index: tuple[Tensor, Tensor, Tensor]  # type: ignore[assignment]  # view, object and ray
    owner: Tensor  # (n,), into the flattened views and objects
    opacity: Tensor  # (n,)
    entry: Tensor  # (n, 3), from the solid's centre
    half_widths: Tensor  # (n, slabs)


class Solids(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        angles = [(elevation, arc * i / count) for elevation, count, arc in _RINGS for i in range(count)]
        elevation, azimuth = torch.tensor(angles).T
        level, rise = elevation.cos(), elevation.sin()
        self.normals = nn.Buffer(torch.stack([level * azimuth.cos(), level * azimuth.sin(), rise], 1), persistent=False)
        outline = [level * wave(k * azimuth) / 4 for wave in (torch.cos, torch.sin) for k in SHAPE_HARMONICS]
        size, tallness, rim = torch.full_like(rise, 0.7), rise.square() / 2 - 0.25, level + rise - 1
        self.log_width_basis = nn.Buffer(torch.stack([*outline, size, tallness, rim]), persistent=False)

    def cross(self, objects: Tensor, presence: Tensor, starts: Tensor, rays: Tensor) -> Crossings:
        """Meet objects (N, M, D) of presence (N, M, 1) with unit rays (N, R, 3) from starts (N, 1 or R, 3)."""
        centres, softness = objects[..., POSITION], _TYPICAL_SOFTNESS * (1.5 * objects[..., SOFTNESS]).exp()
        half_widths = TYPICAL_RADIUS * (objects[..., SHAPE] @ self.log_width_basis).exp()
        with torch.no_grad():
            reach = (1.1 * half_widths.amax(-1, keepdim=True) + 5 * softness).clamp(max=_REACH)
            along = centres @ rays.mT - (starts * rays).sum(-1)[:, None]
            apart = centres.square().sum(-1, keepdim=True) - 2 * centres @ starts.mT + starts.square().sum(-1)[:, None]
            near = (apart - along.square() < reach.square()) & (along > 0) & (presence > _FAINTEST)
            view, solid, ray = near.nonzero(as_tuple=True)
            owner, path = view * objects.shape[1] + solid, view * rays.shape[1] + ray

        centre, softness, presence = gather(torch.cat([centres, softness, presence], -1), owner).split([3, 1, 1], 1)
        half_widths = gather(half_widths, owner)
        direction = gather(rays, path)
        to_centre = centre - gather(starts.expand_as(rays), path)

        # Only the slab entered last and the slab left first matter, so only those two are differentiated.
        with torch.no_grad():
            slopes = direction @ self.normals.T
            slowness = 1 / (slopes + torch.copysign(slopes.new_tensor(1e-4), slopes))
            faces = _deciding_faces(to_centre @ self.normals.T * slowness, half_widths, slowness.abs())
            slowness = slowness.gather(1, faces)
            closest = (to_centre * direction).sum(1)
        middles = (self.normals[faces] * to_centre[:, None]).sum(-1) * slowness
        halves = half_widths.gather(1, faces) * slowness.abs()
        enter, leave = middles[:, 0] - halves[:, 0], middles[:, 1] + halves[:, 1]
        # How far those two faces could move inwards before the ray missed: its depth within the outline.
        depth = (leave - enter) / slowness.abs().sum(1)
        opacity = torch.sigmoid(depth / softness[:, 0]) * presence[:, 0]
        entry = enter.clamp(closest - _REACH, closest + _REACH)[:, None] * direction - to_centre
        return Crossings((view, solid, ray), owner, opacity, entry, half_widths)

    def surface_normals(self, crossings: Crossings) -> Tensor:
        """Unit normals (n, 3) where the rays enter, rounded over the edges."""
        heights = crossings.entry @ self.normals.T
        sides = heights.detach().sign()
        weights = ((heights * sides - crossings.half_widths) / _CORNER_RADIUS).softmax(1)
        return functional.normalize((weights * sides) @ self.normals, dim=1)


def _deciding_faces(middles: Tensor, half_widths: Tensor, slowness: Tensor) -> Tensor:
    """The slab (n, 2) that each ray enters last and the one it leaves first.

    A ray that runs just outside one slab, and far outside the solid, would pass for a near miss and leave a speck.
    So a ray that misses is tried again, on the solid grown by that first estimate of the miss.
    """
    halves = half_widths * slowness
    (enter, first), (leave, second) = (middles - halves).max(1, keepdim=True), (middles + halves).min(1, keepdim=True)
    miss = functional.relu(enter - leave) / (slowness.gather(1, first) + slowness.gather(1, second))
    halves.addcmul_(miss, slowness)
    return torch.stack([(middles - halves).max(1).indices, (middles + halves).min(1).indices], 1)


def gather(values: Tensor, flat_index: Tensor) -> Tensor:
    """Rows (n, C) of values (A, B, C). Its backward pass is much faster than that of indexing twice."""
    return values.flatten(0, 1).index_select(0, flat_index)
