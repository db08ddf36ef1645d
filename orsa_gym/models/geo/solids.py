"""Rendering the solids of shapes.py with soft outlines: each is the intersection of 33 slabs that turn with it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import constant, rotated, squared_norm
from orsa_gym.models.geo.kalman import matvec
from orsa_gym.models.geo.shapes import SYMMETRY, Shape, support_terms
from orsa_gym.models.geo.state import POSITION_SIZE, Tracks

# Elevation, number of slabs, and the arc they cover. A level slab has two faces, so half a turn is enough.
_RINGS = ((0.0, 12, math.pi), (0.52, 12, math.tau), (1.05, 8, math.tau), (math.pi / 2, 1, 0.0))
_SQUARE_HARMONIC = -8 / (15 * math.pi)  # the coefficient of cos(4 a) in the Fourier series of |cos a| + |sin a|
_LEAST_SLOPE, _LEAST_SQUARE = 1e-3, 1e-4  # guard divisions by zero


class Crossings(NamedTuple):
    """The n pairs of a solid and a ray that passes near it."""

    view: Tensor  # (n,), indices
    solid: Tensor
    ray: Tensor
    opacity: Tensor  # (n,)
    entry: Tensor  # (n, 3), from the solid's centre and in its own axes

    def of_solids(self, values: Tensor) -> Tensor:
        """Rows (n, C) of values (B, M, C)."""
        return _rows(values, self.view, self.solid)


class Posed(NamedTuple):
    """M solids of each of B views."""

    centres: Tensor  # (B, M, 3)
    yaws: Tensor  # (B, M, 1)
    half_widths: Tensor  # (B, M, slabs)
    corner_radii: Tensor  # (B, M, 1)


class Solids(nn.Module):
    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, self.log_blur = config, nn.Parameter(torch.zeros(()))
        angles = [(elevation, arc * i / count) for elevation, count, arc in _RINGS for i in range(count)]
        elevation, azimuth = torch.tensor(angles).T
        level, rise = elevation.cos(), elevation.sin()
        normals = torch.stack([level * azimuth.cos(), level * azimuth.sin(), rise])
        girth, height, roundness, squareness = support_terms(*normals)
        twist = _SQUARE_HARMONIC * level * (SYMMETRY * azimuth).sin()
        self.normals = constant(normals.T.contiguous())
        self.widths = constant(torch.stack([girth, height, roundness - config.slab_bulge, squareness, twist]))

    def pose(self, tracks: Tracks) -> Posed:
        config, shape = self.config, Shape.of(tracks.shape)
        # `twist` is 0, with a gradient. A square solid follows it by turning, and a round one by changing its widths.
        squareness, twist = rotated(shape.square_cos, shape.square_sin, -SYMMETRY * shape.yaw)
        slight = (config.slight_squareness * config.typical_radius) ** 2
        twist = twist / (squareness.detach().square() + slight)
        lengths = torch.cat([shape.girth, shape.half_height, shape.roundness, squareness, twist * slight], -1)
        return Posed(
            tracks.position,
            shape.yaw + twist * squareness.detach() / SYMMETRY,
            (lengths @ self.widths).clamp(min=config.least_half_width),
            config.corner_radius * config.typical_radius
            + config.corner_roundness_gain * shape.roundness.detach().relu(),
        )

    def softness(self, tracks: Tracks, starts: Tensor) -> Tensor:
        """(B, M, 1), from starts (B, 3, 1): an outline is blurred by the variance of where it lies from there."""
        config = self.config
        with torch.no_grad():
            x, y, z = functional.normalize(tracks.position - starts.mT, dim=-1).unbind(-1)
            level, zero = (1 - z * z).clamp(min=_LEAST_SQUARE).sqrt(), torch.zeros_like(z)
            x, y, rise = x / level, y / level, z.abs()
            # Jacobians of the side and of the top. Opposite sides are averaged, which parts position from shape.
            by_position = [[y, -x, zero], [-z * x, -z * y, level]]
            by_shape = [[zero + 1, zero, zero], [rise, level, 1 - rise - level]]
            rows = [row + POSITION_SIZE * [zero] for row in by_position]
            rows += [POSITION_SIZE * [zero] + row for row in by_shape]
            jacobian = torch.stack([torch.stack(row, -1) for row in rows], -2)
            covariance = tracks.covariance[..., : jacobian.shape[-1], : jacobian.shape[-1]]
            variance = (jacobian @ covariance * jacobian).sum((-1, -2))[..., None] / len(by_position)
        blur = variance.relu().sqrt() * (config.learned_scalar_gain * self.log_blur + config.log_blur_offset).exp()
        least, greatest = (radii * config.typical_radius for radii in config.softness_range)
        return (least + blur).clamp(max=greatest) * tracks.softness.exp()

    def cross(self, solids: Posed, softness: Tensor, presence: Tensor, starts: Tensor, rays: Tensor) -> Crossings:
        """Meet solids of some softness and presence (B, M, 1) with unit rays (B, 3, R) from starts (B, 3, 1)."""
        to_centres, furthest = solids.centres - starts.mT, self.config.cull_radius * self.config.typical_radius
        view, solid, ray = self._near(to_centres, solids.half_widths, softness, presence, rays).nonzero(as_tuple=True)
        of_solids = torch.cat([in_own_axes(to_centres, solids.yaws), solids.yaws, softness, presence], -1)
        to_centre, yaw, softness, presence = _rows(of_solids, view, solid).split([POSITION_SIZE, 1, 1, 1], 1)
        direction = in_own_axes(_rows(rays.mT, view, ray), yaw)

        # Only the slab entered last and the slab left first matter, so only those two are differentiated.
        with torch.no_grad():
            slowness = _slowness(direction @ self.normals.T)
            middles, half_widths = to_centre @ self.normals.T * slowness, _rows(solids.half_widths, view, solid)
            faces, closest = _deciding_faces(middles, half_widths, slowness.abs()), (to_centre * direction).sum(1)
        normals, owners = self.normals[faces], (view * to_centres.shape[1] + solid)[:, None]
        half_widths = solids.half_widths.flatten().index_select(0, (owners * len(self.normals) + faces).flatten())
        slowness = _slowness(matvec(normals, direction))
        middles, halves = matvec(normals, to_centre) * slowness, half_widths.view_as(slowness) * slowness.abs()
        enter, leave = middles[:, 0] - halves[:, 0], middles[:, 1] + halves[:, 1]
        # How far those two faces could move inwards before the ray missed: its depth within the outline.
        depth = (leave - enter) / slowness.abs().sum(1)
        opacity = (depth / softness[:, 0]).sigmoid() * presence[:, 0]
        entry = enter.clamp(closest - furthest, closest + furthest)[:, None] * direction - to_centre
        return Crossings(view, solid, ray, opacity, entry)

    def surface_normals(self, solids: Posed, crossings: Crossings) -> Tensor:
        """Unit normals (n, 3) in the solids' own axes where the rays enter, rounded over the edges."""
        sharpness = 1 / solids.corner_radii
        heights = (crossings.entry * crossings.of_solids(sharpness)) @ self.normals.T
        sides = heights.detach().sign()
        weights = (heights * sides - crossings.of_solids(solids.half_widths * sharpness)).softmax(1)
        return functional.normalize((weights * sides) @ self.normals, dim=1)

    @torch.no_grad()
    def _near(
        self, to_centres: Tensor, half_widths: Tensor, softness: Tensor, presence: Tensor, rays: Tensor
    ) -> Tensor:
        """A mask (B, M, R) of the rays that meet each solid's bounding sphere."""
        config, (widths, softnesses) = self.config, self.config.cull_margins
        radii = widths * half_widths.amax(-1, keepdim=True) + softnesses * softness
        radii = radii.clamp(max=config.cull_radius * config.typical_radius)
        tangents = (squared_norm(to_centres) - radii.square()).relu().sqrt()
        return to_centres @ rays > torch.where(presence < config.cull_presence, torch.inf, tangents)


def in_own_axes(vectors: Tensor, yaws: Tensor) -> Tensor:
    """The scene's vectors (..., 3), in the axes of solids with these yaws (..., 1)."""
    x, y, z = vectors.split(1, -1)
    return torch.cat([*rotated(x, y, -yaws), z], -1)


def _slowness(slopes: Tensor) -> Tensor:
    """The length of ray for each length along a slab's normal."""
    return 1 / (slopes + torch.where(slopes < 0, -_LEAST_SLOPE, _LEAST_SLOPE))


def _deciding_faces(middles: Tensor, half_widths: Tensor, slowness: Tensor) -> Tensor:
    """The slab (n, 2) that each ray enters last and the one it leaves first.

    A ray that runs just outside one slab, and far outside the solid, would pass for a near miss and leave a speck.
    So a ray that misses is tried again, on the solid grown by that first estimate of the miss.
    """
    halves = half_widths * slowness
    (enter, first), (leave, second) = (middles - halves).max(1, keepdim=True), (middles + halves).min(1, keepdim=True)
    miss = (enter - leave).relu() / (slowness.gather(1, first) + slowness.gather(1, second))
    halves = halves + miss * slowness
    return torch.stack([(middles - halves).max(1).indices, (middles + halves).min(1).indices], 1)


def _rows(values: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """`values[first, second]`, with a much faster backward pass."""
    return values.flatten(0, 1).index_select(0, first * values.shape[1] + second)
