"""Measure, second: a solid's outline in a view.

A small network finds the object's edge along L spokes from its centre. A ray through an edge should just graze the
solid, and how far it passes inside or outside is nearly linear in the solid's eight numbers.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.camera import half_extent
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.crops import likeness
from orsa_gym.models.geo.functions import cauchy, constant, ramp, rotated, squared_norm
from orsa_gym.models.geo.projection import LineOfSight, View, project, sample
from orsa_gym.models.geo.shapes import SYMMETRY, Shape, size_of, support_terms
from orsa_gym.models.geo.state import POSITION_SIZE
from orsa_gym.models.geo.visibility import Visibility
from orsa_gym.models.layers import mlp

_SPOKES, _SAMPLES, _TILTS = 24, 16, 11
_WINDOW, _CHANNELS, _HIDDEN_SIZE, _OUTPUTS = 4, 4, 16, 3
_PLACES = _SAMPLES - _WINDOW + 1  # at which a spoke may have its edge: the middles of its windows
_INNER, _OUTER = slice(1, -2), slice(2, -1)  # the samples on either side of each place


class Edges(NamedTuple):
    radii: Tensor  # (n, L), in the plane through the centre that faces the camera
    precision: Tensor  # (n, L), of the radii
    normals: Tensor  # (n, 3, T, L): of T planes through each edge's ray, tilted about it; outwards, with no gradient


class EdgeFinder(nn.Module):
    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, self.edge = config, mlp(_CHANNELS * _WINDOW, _HIDDEN_SIZE, _OUTPUTS, start_at_zero=True)
        angles, radii = torch.arange(_SPOKES) * math.tau / _SPOKES, torch.linspace(*config.spoke_range, _SAMPLES)
        spokes = torch.stack([angles.cos(), angles.sin()])
        points = (radii[:, None] * spokes[:, None]).flatten(1)
        tilts = torch.linspace(-config.greatest_tilt, config.greatest_tilt, _TILTS)
        self.spokes, self.offsets = constant(spokes), constant(torch.cat([points, torch.ones_like(points[:1])]))
        self.places = constant(radii.unfold(0, _WINDOW, 1).mean(1, keepdim=True))
        self.tilts = constant(torch.stack([tilts.cos(), tilts.sin()], 1))

    def forward(self, solids: Tensor, visibility: Visibility, view: View) -> Edges:
        """About n solids (n, 8), each in its own view."""
        config = self.config
        with torch.no_grad():
            centres = solids[:, :POSITION_SIZE] - view.viewpoints.positions
            line = LineOfSight.along(centres, config)
            size = size_of(solids[:, POSITION_SIZE:]).clamp(min=config.least_size)
            plane = torch.stack([size * line.right, size * line.up, centres], 2)
            windows, log_prior, clear = self._samples(view.viewpoints.rotations.mT @ plane, visibility, view)

        logits, sureness, shift = self.edge(windows).mT.unflatten(2, (_PLACES, _SPOKES)).unbind(1)
        shares = (log_prior + config.edge_logit_gain * logits).softmax(1)
        places = self.places + config.edge_shift_gain * shift
        mean = (shares * places).sum(1)
        scatter = (shares * (places - mean[:, None]).square()).sum(1)
        found = (shares * clear * (config.edge_logit_gain * sureness).sigmoid()).sum(1)

        pixel = 2 * half_extent(view.viewpoints.camera, *view.size)[1] / view.size[0] * line.distance
        variance = (config.edge_pixel_std * pixel).square() + (config.edge_size_std * size).square()
        precision = found.square() * cauchy(scatter.square(), config.edge_scatter_tolerance) / variance
        return Edges(size * mean, precision, self._normals((size * mean).detach(), line))

    def _samples(self, plane: Tensor, visibility: Visibility, view: View) -> tuple[Tensor, Tensor, Tensor]:
        """The network's input (n, P L, 16), each place's log prior (n, P, L), and whether it is in plain view."""
        config, color = self.config, visibility.color[..., None, None]
        grid, extent = project((plane @ self.offsets).unflatten(2, (_SAMPLES, _SPOKES)), view, config)
        seen, outside = sample(view.images, grid), ramp(extent + config.spoke_border_margin, config.border_ramp)
        alike, brighter = likeness(seen, visibility.color, config)
        off_color = squared_norm(torch.linalg.cross(seen, color, dim=1), 1).sqrt()
        off_color = off_color * (config.edge_color_gain / (squared_norm(color, 1).sqrt() + config.dark_level))
        channels = torch.cat([alike, off_color, brighter.clamp(max=config.edge_brightness_limit), outside], 1)
        windows = torch.stack([channels[:, :, first : first + _PLACES] for first in range(_WINDOW)], 2)

        alike, inside = alike[:, 0], 1 - outside[:, 0]
        log_prior = ((alike[:, _INNER] - alike[:, _OUTER]).relu() + config.edge_least_drop).log()
        hidden = sample(visibility.hidden[:, None], grid[:, _INNER])[:, 0]
        clear = inside[:, _INNER] * inside[:, _OUTER] * ramp(hidden, config.edge_hidden_ramp)
        return windows.flatten(1, 2).flatten(2).mT, log_prior, clear

    def _normals(self, radii: Tensor, line: LineOfSight) -> Tensor:
        outwards = torch.stack([line.right, line.up], 2) @ self.spokes
        sideways = torch.stack([line.up, -line.right], 2) @ self.spokes
        lean = (radii / line.distance)[:, None]  # the tangent of the ray's angle from the line of sight
        across = (outwards - lean * line.forward[..., None]) / (lean.square() + 1).sqrt()
        return self.tilts @ torch.stack([across, sideways], 2)


def overlap(solids: Tensor, eyes: Tensor, normals: Tensor, config: GeoConfig) -> tuple[Tensor, Tensor]:
    """Eq. 9: how far solids (n, 8) reach past each edge's ray, (n, L), and the Jacobian (n, L, 8) of that.

    A ray passes outside a convex solid if some plane through it does, so the plane that overlaps least decides.
    """
    centres, shape = solids[:, :POSITION_SIZE] - eyes, Shape.of(solids[:, POSITION_SIZE:])
    x, y, z = normals.unbind(1)
    yaw = shape.yaw
    own_x, own_y = rotated(x, y, -yaw[..., None])
    # For a given yaw, the overlap with a plane is linear in these seven numbers.
    numbers = torch.cat([centres, shape.girth, shape.half_height, shape.roundness, shape.squareness], 1)
    terms = torch.stack([x, y, z, *support_terms(own_x, own_y, z)], 1)
    overlaps = (numbers[:, None] @ terms.flatten(2)).view_as(x)
    softness = config.touch_softness * config.typical_radius
    touching = (-overlaps / softness).softmax(1)

    *by_others, by_squareness = (touching[:, None] * terms).sum(2).unbind(1)
    sign_x, sign_y = ((config.face_sharpness * along).clamp(-1, 1) for along in (own_x, own_y))
    by_turning = (touching * (sign_x * own_y - sign_y * own_x)).sum(1) / SYMMETRY  # across the squareness vector
    jacobian = torch.stack([*by_others, *rotated(by_squareness, by_turning, SYMMETRY * yaw)], 1).mT
    # A soft minimum lies above the true one, by about half its softness.
    return (touching * overlaps).sum(1) - softness / 2, jacobian
