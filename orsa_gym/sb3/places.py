"""Features of where slots are.

`agent` is (B, 4): x, y, and the cosine and sine of its heading. `places` is (B, K, 2): x and y.
"""

import torch
from torch import Tensor

PLACE_SIZE, PASSAGE_SIZE = 8, 6

_LENGTH = 2.0  # metres that count as 1 in the network's inputs


def in_agents_axes(agent: Tensor, offsets: Tensor) -> Tensor:
    """Horizontal offsets (B, N, 2) as ahead and to the left."""
    return _turned_back(offsets, agent[:, None, 2:])


def seen_from(agent: Tensor, places: Tensor) -> Tensor:
    """Each slot's bearing, scaled by 1, by its distance and by its closeness, and then those two: (B, K, 8)."""
    offset = in_agents_axes(agent, (places - agent[:, None, :2]) / _LENGTH)
    distance = (offset.square().sum(-1, keepdim=True) + 1e-6).sqrt()
    bearing, closeness = offset / distance, 4 * torch.exp(-2 * distance)
    return torch.cat([bearing, offset, bearing * closeness, distance, closeness], -1)


def passage_to(destination: Tensor, agent: Tensor, places: Tensor) -> Tensor:
    """Against each slot's line to the destination (B, 2): the agent's heading and place, two distances. (B, K, 6)."""
    remaining = destination[:, None] - places
    length = remaining.norm(dim=-1, keepdim=True)
    onwards = remaining / length.clamp(min=1e-12)
    offset = _turned_back((places - agent[:, None, :2]) / _LENGTH, onwards)
    distance = offset.norm(dim=-1, keepdim=True)
    return torch.cat([in_agents_axes(agent, onwards), offset / (distance + 0.15), distance, length / _LENGTH], -1)


def _turned_back(vectors: Tensor, directions: Tensor) -> Tensor:
    """Along each unit direction, and to its left."""
    (x, y), (cos, sin) = vectors.unbind(-1), directions.unbind(-1)
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)
