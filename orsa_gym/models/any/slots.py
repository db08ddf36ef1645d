"""The slot vector: a read-out of the state. Only its position has a unit or depends on the world's axes."""

import torch
from torch import Tensor

from orsa_gym.models.any.config import FAN_SIZE, FIXED_SIZE, SHAPE_SIZE
from orsa_gym.models.any.tracks import Tracks, split_looks, trace

_SIZES = {
    "position": 3,
    "presence": 1,
    "size": 1,
    "angular_size": 1,
    "uncertainty": 1,
    "motion": 3,
    "color": 3,
    "chromaticity": 3,
    "in_view": 1,
    "shape": SHAPE_SIZE,
    "free_distance": FAN_SIZE,
}
_ENDS = torch.tensor(list(_SIZES.values())).cumsum(0).tolist()
PARTS = {name: slice(end - size, end) for (name, size), end in zip(_SIZES.items(), _ENDS, strict=True)}
PARTS["code"] = slice(FIXED_SIZE, None)

PRESENT = 0.5


def squashed(ratios: Tensor) -> Tensor:
    """0 to infinity as 0 to 1."""
    return ratios / (1 + ratios)


def object_slots(tracks: Tracks, eyes: Tensor, level_axes: Tensor) -> Tensor:
    """(B, K, D), with positions as offsets from the camera. A slot whose presence is one half or less is all zeros."""
    offsets, radii = tracks.positions - eyes[:, None], tracks.log_radii.exp()[..., None]
    (colors, shapes, codes), presence = split_looks(tracks.looks), tracks.presence.sigmoid()[..., None]
    parts = {
        "position": offsets,
        "presence": presence,
        "size": squashed(radii),
        "angular_size": radii / (radii + offsets.norm(dim=-1, keepdim=True)),
        "uncertainty": squashed(trace(tracks.covariances).sqrt()[..., None] / radii),
        "motion": (tracks.velocities @ level_axes / radii).tanh(),
        "color": colors.clamp(0, 1),
        "chromaticity": (2 * colors / (colors.sum(-1, keepdim=True) + 0.02) - 2 / 3).clamp(-1, 1),
        "in_view": (tracks.unseen == 0)[..., None].float(),
        "shape": shapes.clamp(-1, 1),
        "free_distance": codes.new_zeros(*codes.shape[:2], FAN_SIZE),
        "code": codes,
    }
    return torch.where(presence > PRESENT, torch.cat([parts[name] for name in PARTS], -1), 0)


def background_slot(color: Tensor, free: Tensor, slot_size: int) -> Tensor:
    """(B, 1, D)."""
    given = {"color": color.clamp(0, 1), "free_distance": free}
    sizes = _SIZES | {"code": slot_size - FIXED_SIZE}
    return torch.cat([given.get(name, color.new_zeros(len(color), size)) for name, size in sizes.items()], 1)[:, None]


def radii_of(slots: Tensor) -> Tensor:
    """The objects' radii (B, K - 1) in the positions' unit. The background's position is the last camera's."""
    distances = (slots[:, 1:, PARTS["position"]] - slots[:, :1, PARTS["position"]]).norm(dim=-1)
    angular = slots[:, 1:, PARTS["angular_size"].start].clamp(0, 0.999)
    return distances * angular / (1 - angular)
