"""Fitting a solid to its outline in a view.

A small network finds the object's edge along spokes from its centre. A ray through an edge should just graze the
solid, and how far it passes inside or outside is nearly linear in the solid's eight numbers.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.camera import half_extent
from orsa_gym.models.geo.belief import Belief, Measurements
from orsa_gym.models.geo.crops import Facing, likeness
from orsa_gym.models.geo.shapes import reach_terms, yaw
from orsa_gym.models.geo.sight import Sight, outside, project, sample
from orsa_gym.models.geo.slots import POSITION, SHAPE, TYPICAL_RADIUS
from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.algorithm import Tokens

_SPOKES, _SAMPLES, _WINDOW = 24, 16, 4
_SHORTEST, _LONGEST = 0.45, 1.95  # of a spoke, in the solid's own size
# The solid is touched by planes through the ray that are tilted up to this far from the spoke.
_TILTS, _GREATEST_TILT = 11, 0.9
_TOUCH_SOFTNESS = 0.025 * TYPICAL_RADIUS
# Each round discounts the edges that miss the solid by more than this.
_TOLERANCES = (0.4 * TYPICAL_RADIUS, 0.15 * TYPICAL_RADIUS)


class Edges(NamedTuple):
    """One on each of L spokes of n slots."""

    radii: Tensor  # (n, L), in the plane through the centre that faces the camera
    weights: Tensor  # (n, L)
    axes: Tensor  # (n, 3, 2, L): unit vectors across the ray, outwards and then along the outline


class OutlineFit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.edge = mlp(4 * _WINDOW, 16, 3, start_at_zero=True)
        angles, radii = torch.arange(_SPOKES) * math.tau / _SPOKES, torch.linspace(_SHORTEST, _LONGEST, _SAMPLES)
        spokes = torch.stack([angles.cos(), angles.sin()])
        points = (radii[:, None] * spokes[:, None]).flatten(1)
        tilts = torch.linspace(-_GREATEST_TILT, _GREATEST_TILT, _TILTS)
        self.spokes = nn.Buffer(spokes, persistent=False)
        self.offsets = nn.Buffer(torch.cat([points, torch.ones_like(points[:1])]), persistent=False)
        self.middles = nn.Buffer(radii.unfold(0, _WINDOW, 1).mean(1, keepdim=True), persistent=False)
        self.tilts = nn.Buffer(torch.stack([tilts.cos(), tilts.sin()], 1), persistent=False)

    def forward(self, belief: Belief, trust: Tensor, sight: Sight, views: Tokens) -> Belief:
        """`trust` (n, 1) scales the weights of all of a slot's edges."""
        about, eyes = belief.mean.detach(), views.viewpoints.positions
        edges = self._find_edges(about, sight, views)
        weights = (edges.weights * trust)[:, None]
        with torch.no_grad():
            for tolerance in _TOLERANCES[:-1]:
                slopes, misses = self._compare(about, eyes, edges)
                about = belief.corrected(Measurements(slopes, misses, weights * _inlier(misses, tolerance)), about).mean
            slopes, misses = self._compare(about, eyes, edges)
        surprises = misses + (edges.radii - edges.radii.detach())[:, None]
        return belief.corrected(Measurements(slopes, surprises, weights * _inlier(misses, _TOLERANCES[-1])), about)

    def _find_edges(self, solids: Tensor, sight: Sight, views: Tokens) -> Edges:
        with torch.no_grad():
            towards = solids[:, POSITION] - views.viewpoints.positions
            facing, size = Facing.along(towards), solids[:, 3:5].mean(1, keepdim=True).clamp_(min=0.05)
            plane = torch.stack([size * facing.right, size * facing.up, towards], 1) @ views.viewpoints.rotations
            grid, extent = project((plane.permute(2, 0, 1) @ self.offsets).view(3, -1, _SAMPLES, _SPOKES), views)
            seen, beyond = sample(views.pixels.permute(0, 3, 1, 2), grid), outside(extent + 0.01)
            alike, brighter = likeness(seen, sight.colors)
            hidden = sample(sight.hidden[:, None], grid[:, 1:-2])[:, 0]
            unlike = torch.linalg.cross(seen, sight.colors[..., None, None], dim=1).square_().sum(1, True).sqrt_()
            unlike.mul_(5 / sight.colors.norm(dim=1).add_(0.02).view(-1, 1, 1, 1))
            channels = torch.cat([alike, unlike, brighter.clamp_(max=2), beyond[:, None]], 1)
            windows = channels.unfold(2, _WINDOW, 1).permute(1, 4, 0, 2, 3).flatten(0, 1).flatten(1).T
            drops = (alike[:, 0, 1:-2] - alike[:, 0, 2:-1]).clamp_(min=0).add_(2e-3).log_()
            clear = (1 - beyond[:, 2:-1]).mul_(1 - beyond[:, 1:-2]).mul_((1 - 2 * hidden).clamp_(min=0))
        score, sureness, shift = self.edge(windows).T.reshape(3, *drops.shape)
        shares = drops.add(score, alpha=3).softmax(1)
        places = self.middles.add(shift, alpha=0.1)
        middle = (shares * places).sum(1)
        spread = (shares * (places - middle[:, None]).square()).sum(1)
        sure = (shares * clear * (3 * sureness).sigmoid()).sum(1).square() / (1 + (50 * spread).square())

        radii, pixel = size * middle, 2 * half_extent(views.viewpoints.camera, *views.pixels.shape[1:3])[1]
        noise = (0.3 * pixel / views.pixels.shape[1] * facing.distance).square() + (0.03 * size).square()
        with torch.no_grad():
            out = torch.stack([facing.right, facing.up], 2) @ self.spokes
            along = torch.stack([facing.up, -facing.right], 2) @ self.spokes
            lean = (radii / facing.distance)[:, None]
            across = out.addcmul_(lean, facing.forward[..., None], value=-1).mul_(lean.square().add_(1).rsqrt_())
        return Edges(radii, sure / noise, torch.stack([across, along], 2))

    def _compare(self, solids: Tensor, eyes: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """Slopes (n, 8, L), and how far (n, 1, L) each ray passes outside its solid."""
        shapes = solids[:, SHAPE]
        angle = yaw(shapes)[..., None]
        (x, y, z), cos, sin = edges.axes.unbind(1), angle.cos(), angle.sin()
        offset = (edges.axes * (solids[:, POSITION] - eyes)[..., None, None]).sum(1)
        parts = torch.stack([x, y, z, (cos * x).addcmul_(sin, y), (cos * y).addcmul_(sin, x, value=-1), offset])
        count = len(solids)
        x, y, z, u, v, depth = (self.tilts @ parts.transpose(1, 2).flatten(2)).view(6, _TILTS, count, _SPOKES)
        terms = reach_terms(u, v, z)
        for term, length in zip(
            terms, (*shapes[:, :3].split(1, 1), shapes[:, 3:].norm(dim=1, keepdim=True)), strict=True
        ):
            depth.addcmul_(term, length)
        lever = (8 * u).clamp_(-1, 1).mul_(v).addcmul_((8 * v).clamp_(-1, 1), u, value=-1)
        touching = (depth * (-1 / _TOUCH_SOFTNESS)).softmax(0)
        *linear, square, lever, depth = torch.stack([x, y, z, *terms, lever, depth]).mul_(touching).sum(1)
        cos, sin, lever = (4 * angle[:, 0]).cos(), (4 * angle[:, 0]).sin(), lever / 4
        slopes = torch.stack([*linear, square * cos - lever * sin, square * sin + lever * cos], 1)
        return slopes, (_TOUCH_SOFTNESS / 2 - depth)[:, None]


def _inlier(misses: Tensor, tolerance: float) -> Tensor:
    return 1 / (misses / tolerance).square_().add_(1)
