"""How unlike each token is to each track. Every distance is (B, M, N)."""

from torch import Tensor

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.encoder import Tokens
from orsa_gym.models.geo.functions import chromaticity, squared_distances, squared_norm
from orsa_gym.models.geo.shapes import size_of
from orsa_gym.models.geo.state import Tracks, horizontal_variance


def squared_color_distances(tracks: Tracks, tokens: Tokens, config: GeoConfig) -> Tensor:
    return squared_distances(chromaticity(tracks.color.detach(), config.dark_level), tokens.chromaticity)


def gate_radii(tracks: Tracks, config: GeoConfig) -> Tensor:
    """Eq. 2: the furthest (B, M, 1) that a ray can pass from each centre and still hit the solid."""
    widening = config.gate_stds * horizontal_variance(tracks, config).sqrt()
    size = size_of(tracks.shape.detach()).clamp(min=config.gate_least_size)
    return config.gate_sizes * size + widening.clamp(max=config.gate_widening_limit * config.typical_radius)


def squared_gate_distances(tracks: Tracks, gates: Tensor, tokens: Tokens) -> Tensor:
    """Of each ray from each centre, in units of its gate. A token's ray is exact, where its point is only a guess."""
    centres = (tracks.position - tokens.eyes.mT).detach() / gates
    along = (centres @ tokens.rays.detach()).relu()
    return (squared_norm(centres) - along.square()).relu()
