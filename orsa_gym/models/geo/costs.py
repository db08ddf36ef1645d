"""How unlike each token is to each track. Every result is (B, M, N)."""

from torch import Tensor

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.encoder import Tokens
from orsa_gym.models.geo.functions import chromaticity, squared_distances, squared_norm
from orsa_gym.models.geo.shapes import size_of
from orsa_gym.models.geo.state import Tracks, horizontal_variance


def squared_color_distances(tracks: Tracks, tokens: Tokens, config: GeoConfig) -> Tensor:
    return squared_distances(chromaticity(tracks.color.detach(), config.dark_level), tokens.chromaticity)


def squared_gate_distances(tracks: Tracks, tokens: Tokens, eyes: Tensor, config: GeoConfig) -> Tensor:
    """Eq. 2: of each ray from each centre, in units of the furthest at which it could still hit the solid.

    A token's ray is exact, where its point is only a guess.
    """
    widening = config.gate_stds * horizontal_variance(tracks, config).sqrt()
    size = size_of(tracks.shape.detach()).clamp(min=config.gate_least_size)
    gate = config.gate_sizes * size + widening.clamp(max=config.gate_widening_limit * config.typical_radius)
    centres = (tracks.position - eyes[:, None]).detach() / gate
    along = (centres @ tokens.rays.detach()).relu()
    return (squared_norm(centres) - along.square()).relu()
