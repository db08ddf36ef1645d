"""Features of where slots are.

`agent` is (B, 4): x, y, and the cosine and sine of its heading. `places` is (B, K, 2): x and y.
"""

import torch
from torch import Tensor

PLACE_SIZE, PASSAGE_SIZE = 8, 6

_LENGTH = 2.0  # metres that count as 1 in the network's inputs


def in_agents_axes(agent: Tensor, offsets: Tensor) -> Tensor:
    """Horizontal offsets (B, N, 2) as ahead and to the left."""
    (x, y), cos, sin = offsets.unbind(-1), agent[:, 2:3], agent[:, 3:4]
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)


def seen_from(agent: Tensor, places: Tensor) -> Tensor:
    """Each slot's bearing, scaled by 1, by its distance and by its closeness, and then those two: (B, K, 8)."""
    offset = in_agents_axes(agent, (places - agent[:, None, :2]) / _LENGTH)
    distance = (offset.square().sum(-1, keepdim=True) + 1e-6).sqrt()
    bearing, closeness = offset / distance, 4 * torch.exp(-2 * distance)
    return torch.cat([bearing, offset, bearing * closeness, distance, closeness], -1)


def passage_to(destination: complex, agent: Tensor, places: Tensor) -> Tensor:
    """Against each slot's line to the destination: the agent's heading and place, and the two distances: (B, K, 6)."""
    place, (body, heading) = torch.complex(*places.unbind(-1)), agent.split(2, 1)
    remaining = destination - place
    onwards = remaining.sgn()
    offset = (place - torch.complex(*body.split(1, 1))) * onwards.conj() / _LENGTH
    turn, distance = onwards * torch.complex(*heading.split(1, 1)).conj(), offset.abs()
    side = offset / (distance + 0.15)
    return torch.stack([turn.real, turn.imag, side.real, side.imag, distance, remaining.abs() / _LENGTH], -1)
