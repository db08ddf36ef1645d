"""Birth: a free track starts on what no other explains."""

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.costs import squared_color_distances, squared_gate_distances
from orsa_gym.models.geo.encoder import Tokens
from orsa_gym.models.geo.functions import squared_norm
from orsa_gym.models.geo.state import Tracks


def seed_free_tracks(
    tracks: Tracks, present: Tensor, gates: Tensor, tokens: Tokens, config: GeoConfig
) -> tuple[Tracks, Tensor]:
    """Eq. 14: put each free track, in turn, on the most object-like token that no other has claimed.

    Also gives log priors (B, M, 1) for the association, which mute a track that had to start on a claimed token.
    """

    def log_gaps(squared_distances: Tensor) -> Tensor:
        return squared_distances.clamp(config.closest_claim, 1).log()

    with torch.no_grad():
        radius = config.claim_radius * config.typical_radius
        distances = squared_color_distances(tracks, tokens, config) / config.claim_chromaticity**2
        distances = distances + config.claim_gate_gain * squared_gate_distances(tracks, gates, tokens)
        free = (~present).float()
        claims = (config.claim_strength * present).mT @ log_gaps(distances)
        scores = functional.logsigmoid(-tokens.background) - config.birth_rank_gain * tokens.background
        marks = torch.cat([tokens.points / radius, tokens.chromaticity / config.claim_chromaticity], 1)

        seeds, log_priors = [], []
        for strength in (config.claim_strength * free).split(1, 1):
            best = (scores + claims).argmax(-1, keepdim=True)
            seeds.append(marks.gather(2, best.expand(-1, marks.shape[1], 1)))
            log_priors.append(claims.gather(2, best))
            claims = torch.addcmul(claims, strength, log_gaps(squared_norm(marks - seeds[-1], 1)))
        places, chromaticities = torch.cat(seeds, 2).mT.chunk(2, 2)
        colors = (config.birth_brightness * config.claim_chromaticity * chromaticities).clamp(max=1)
    position, color = torch.where(present, tracks.position, radius * places), torch.where(present, tracks.color, colors)
    return tracks._replace(position=position, color=color), free * torch.cat(log_priors, 1)
