"""The rules that keep one track for each object, and the same one when it moves. Tracks are (B, M)."""

import torch
from torch import Tensor

from orsa_gym.models.devices import is_known_empty
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import chromaticity
from orsa_gym.models.geo.shapes import Shape
from orsa_gym.models.geo.state import Tracks, is_present


def merge(tracks: Tracks, config: GeoConfig) -> Tracks:
    """Of two present tracks over one spot of the floor, take all evidence from the one that has less."""
    with torch.no_grad():
        present, evidence = is_present(tracks, config), tracks.evidence
        colors, places = chromaticity(tracks.color, config.dark_level), tracks.position[..., :2] / config.typical_radius
        alike = _squared_gaps(colors, colors) < config.alike_chromaticity**2
        least = torch.where(alike, config.merge_alike_distance**2, config.merge_unlike_distance**2)
        order = torch.arange(evidence.shape[1], device=evidence.device)
        weaker = (evidence < evidence.mT) | ((evidence == evidence.mT) & (order[:, None] > order))
        beaten = ((_squared_gaps(places, places) < least) & weaker & present & present.mT).any(-1, keepdim=True)
    return tracks._replace(evidence=torch.where(beaten, 0, tracks.evidence))


def hand_over(tracks: Tracks, before: Tracks, was_present: Tensor, config: GeoConfig) -> Tracks:
    """A track that has just lost its object swaps with a present one that looks the same: the object has moved."""
    with torch.no_grad():
        present, (scenes, count, _) = is_present(tracks, config), tracks.evidence.shape
        lost = was_present & ~present & (tracks.evidence > config.settled_evidence)
        if is_known_empty(lost):
            return tracks
        gaps = torch.where(lost & present.mT, _squared_gaps(_look(before, config), _look(tracks, config)), 1)
        mutual = (gaps < 1) & (gaps == gaps.amin(1, keepdim=True)) & (gaps == gaps.amin(2, keepdim=True))
        pairs, own = mutual | mutual.mT, torch.arange(count, device=gaps.device)
        partners = torch.where(pairs.any(-1), pairs.float().argmax(-1), own)
    return tracks.take(partners + count * torch.arange(scenes, device=gaps.device)[:, None])


def _look(tracks: Tracks, config: GeoConfig) -> Tensor:
    """What stays when an object is moved, in units of its tolerance."""
    shape, color = Shape.of(tracks.shape), chromaticity(tracks.color, config.dark_level)
    lengths = torch.cat([shape.girth, shape.half_height, shape.roundness], -1)
    return torch.cat([color / config.alike_chromaticity, lengths / (config.alike_shape * config.typical_radius)], -1)


def _squared_gaps(points: Tensor, others: Tensor) -> Tensor:
    return (points[:, :, None] - others[:, None]).square().sum(-1)
