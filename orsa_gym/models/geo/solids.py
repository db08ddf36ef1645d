"""Drawing the solids of shapes.py with soft outlines: each is the overlap of 33 slabs that turn with it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.belief import covariance
from orsa_gym.models.geo.shapes import reach_terms, yaw
from orsa_gym.models.geo.slots import POSITION, SHAPE, SOFTNESS, TYPICAL_RADIUS

# Elevation, number of slabs, and the arc they cover. A level slab has two faces, so half a turn is enough.
_RINGS = ((0.0, 12, math.pi), (0.52, 12, math.tau), (1.05, 8, math.tau), (math.pi / 2, 1, 0.0))
_BULGE = 0.022  # by which flat faces around a ball would make it look larger
_REACH = 2.6 * TYPICAL_RADIUS  # rays that pass further from a centre are never tested
_LEAST_SOFTNESS, _CORNER_RADIUS = 0.03 * TYPICAL_RADIUS, 0.025 * TYPICAL_RADIUS
_SLIGHT_SQUARENESS = 0.3 * TYPICAL_RADIUS
_FAINTEST = 1e-3


class Crossings(NamedTuple):
    """The n pairs of a solid and a ray that passes near it."""

    index: tuple[Tensor, Tensor, Tensor]  # type: ignore[assignment]  # view, object and ray
    owner: Tensor  # (n,), into the flattened views and objects
    opacity: Tensor  # (n,)
    entry: Tensor  # (n, 3), from the solid's centre and in its own axes


class Posed(NamedTuple):
    """M solids of each of N views."""

    centres: Tensor  # (N, M, 3)
    axes: Tensor  # (N, M, 3, 3), from the scene's to its own
    half_widths: Tensor  # (N, M, slabs)
    corner_radii: Tensor  # (N, M, 1)


class Solids(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_blur = nn.Parameter(torch.zeros(()))
        angles = [(elevation, arc * i / count) for elevation, count, arc in _RINGS for i in range(count)]
        elevation, azimuth = torch.tensor(angles).T
        level, rise = elevation.cos(), elevation.sin()
        normals = torch.stack([level * azimuth.cos(), level * azimuth.sin(), rise])
        girth, height, roundness, squareness = reach_terms(*normals)
        twist = -8 / (15 * math.pi) * level * (4 * azimuth).sin()
        self.normals = nn.Buffer(normals.T.contiguous(), persistent=False)
        self.widths = nn.Buffer(torch.stack([girth, height, roundness - _BULGE, squareness, twist]), persistent=False)

    def pose(self, objects: Tensor) -> Posed:
        shapes = objects[..., SHAPE]
        angle, (plain, first, second) = yaw(shapes), shapes.split([3, 1, 1], -1)
        cos, sin = (4 * angle).cos(), (4 * angle).sin()
        squareness, twist = first * cos + second * sin, second * cos - first * sin  # `twist` is 0, with a gradient
        # A square solid follows its vector by turning. A round one has no yaw, and changes its widths instead.
        scale = 1 / (squareness.detach().square() + _SLIGHT_SQUARENESS**2)
        angle = angle.addcmul(twist, squareness.detach() * scale, value=0.25)
        widths = torch.cat([plain, squareness, twist * scale * _SLIGHT_SQUARENESS**2], -1) @ self.widths
        cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
        axes = torch.cat([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], -1).unflatten(-1, (3, 3))
        corners = _CORNER_RADIUS + 0.12 * plain[..., 2:].detach().clamp(min=0)
        return Posed(objects[..., POSITION], axes, widths.clamp(min=0.02), corners)

    def softness(self, objects: Tensor, starts: Tensor) -> Tensor:
        """(N, M, 1), from starts (N, 3, 1): an outline is blurred by the doubt about where it lies from there."""
        with torch.no_grad():
            x, y, z = functional.normalize(objects[..., POSITION] - starts.mT, dim=-1).unbind(-1)
            level, zero = (1 - z * z).clamp_(min=1e-4).sqrt_(), torch.zeros_like(z)
            x, y, rise = x / level, y / level, z.abs()
            sideways = [y, -x, zero, zero + 1, zero, zero]
            upwards = [-z * x, -z * y, level, rise, level, 1 - rise - level]
            slopes = torch.stack([*sideways, *upwards], -1).unflatten(-1, (2, 6))
            spread = covariance(objects)[..., :6, :6]
            moments = spread * (slopes.mT @ slopes)
            # Opposite sides are averaged, which cancels the terms that mix position and shape.
            variance = moments[..., :3, :3].sum((-1, -2)) + moments[..., 3:, 3:].sum((-1, -2))
        blur = (0.5 * variance[..., None]).clamp(min=0).sqrt() * (3 * self.log_blur - 0.7).exp()
        return (_LEAST_SOFTNESS + blur).clamp(max=TYPICAL_RADIUS / 2) * objects[..., SOFTNESS].exp()

    def cross(self, solids: Posed, softness: Tensor, presence: Tensor, starts: Tensor, rays: Tensor) -> Crossings:
        """Meet solids of some softness and presence (N, M, 1) with unit rays (N, 3, R) from starts (N, 3, 1)."""
        to_centres = solids.centres - starts.mT
        with torch.no_grad():
            reach = (1.05 * solids.half_widths.amax(-1, keepdim=True) + 5 * softness).clamp(max=_REACH)
            least = (to_centres.square().sum(-1, keepdim=True) - reach.square()).clamp(min=0).sqrt()
            view, solid, ray = (to_centres @ rays > least.masked_fill(presence < _FAINTEST, 1e9)).nonzero(as_tuple=True)
            owner, path = view * to_centres.shape[1] + solid, view * rays.shape[2] + ray

        own = (solids.axes * to_centres[..., None, :]).sum(-1)
        traits = torch.cat([own, solids.axes[..., 0, :2], softness, presence], -1)
        to_centre, cos, sin, softness, presence = gather(traits, owner).split([3, 1, 1, 1, 1], 1)
        x, y, z = gather(rays.mT, path).split(1, 1)
        direction = torch.cat([(cos * x).addcmul(sin, y), (cos * y).addcmul(sin, x, value=-1), z], 1)

        # Only the slab entered last and the slab left first matter, so only those two are differentiated.
        with torch.no_grad():
            middles = to_centre @ self.normals.T
            slowness = _slowness(direction @ self.normals.T)
            faces = _deciding_faces(middles.mul_(slowness), gather(solids.half_widths, owner), slowness.abs_())
            normals, closest = self.normals[faces], (to_centre * direction).sum(1)
        slowness = _slowness((normals @ direction[..., None])[..., 0])
        middles, pace = (normals @ to_centre[..., None])[..., 0] * slowness, slowness.abs()
        halves = solids.half_widths.flatten().index_select(0, (owner[:, None] * len(self.normals) + faces).flatten())
        (first, second), (near, far) = middles.unbind(1), (halves.view_as(pace) * pace).unbind(1)
        enter, leave = first - near, second + far
        # How far those two faces could move inwards before the ray missed: its depth within the outline.
        depth = (leave - enter) / pace.sum(1)
        opacity = torch.sigmoid(depth / softness[:, 0]) * presence[:, 0]
        entry = enter.clamp(closest - _REACH, closest + _REACH)[:, None] * direction - to_centre
        return Crossings((view, solid, ray), owner, opacity, entry)

    def surface_normals(self, solids: Posed, crossings: Crossings) -> Tensor:
        """Unit normals (n, 3) in the solids' own axes where the rays enter, rounded over the edges."""
        sharpness = 1 / solids.corner_radii
        heights = (crossings.entry * gather(sharpness, crossings.owner)) @ self.normals.T
        sides = heights.detach().sign()
        weights = (heights * sides - gather(solids.half_widths * sharpness, crossings.owner)).softmax(1)
        return functional.normalize((weights * sides) @ self.normals, dim=1)


def _slowness(slopes: Tensor) -> Tensor:
    return 1 / (slopes + torch.copysign(slopes.new_tensor(1e-3), slopes.detach()))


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
