"""A scene as slots, and back. The background is slot 0, and has its light in the place of a shape and a colour."""

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import GREY, chromaticity, table
from orsa_gym.models.geo.shapes import form_of, size_of
from orsa_gym.models.geo.state import SOLID_SIZE, Background, Scene, Tracks

PARTS = {
    "position": slice(0, 3),
    "shape": slice(3, 8),
    "color": slice(8, 11),
    "softness": slice(11, 12),
    "objectness": slice(12, 13),
    "chromaticity": slice(13, 16),
    "form": slice(16, 18),
    "code": slice(18, -37),
    "covariance": slice(-37, -1),  # the upper triangle, row by row
    "evidence": slice(-1, None),
}
_LIGHT = slice(PARTS["shape"].start, PARTS["color"].stop)
_TRAITS = slice(PARTS["chromaticity"].start, PARTS["form"].stop)


def part_size(name: str, config: GeoConfig) -> int:
    return len(range(config.slot_size)[PARTS[name]])


def to_slots(scene: Scene) -> Tensor:
    """(B, 1 + M, D)."""
    background, tracks = scene
    light = functional.pad(background.light, (_LIGHT.start, _TRAITS.stop - _LIGHT.stop))
    first = torch.cat([light, background.code, _packed(background.covariance), background.evidence], -1)
    others = torch.cat([tracks.position, descriptors(tracks), _packed(tracks.covariance), tracks.evidence], -1)
    return torch.cat([first[:, None], others], 1)


def from_slots(slots: Tensor) -> Scene:
    """For rendering slots (B, 1 + M, D) that a caller has kept or edited."""
    first, others = slots[:, 0], slots[:, 1:]
    code, covariance, evidence = (first[..., PARTS[name]] for name in ("code", "covariance", "evidence"))
    parts = {name: others[..., PARTS[name]] for name in Tracks._fields if name in PARTS}
    parts |= {"covariance": _unpacked(parts["covariance"]), "traits": others[..., _TRAITS]}
    return Scene(Background(first[..., _LIGHT], _unpacked(covariance), code, evidence), Tracks(**parts))


def descriptors(tracks: Tracks) -> Tensor:
    """What each track's object is like, wherever it is, as one vector."""
    return torch.cat([tracks.shape, tracks.color, tracks.softness, tracks.objectness, tracks.traits, tracks.code], -1)


def traits_of(tracks: Tracks, config: GeoConfig) -> Tensor:
    """What holds at any size, yaw and brightness, so that a linear layer can read colour and shape: (..., 5)."""
    shape = tracks.shape.detach()
    colors = chromaticity(tracks.color.detach(), config.dark_level) - GREY
    forms = form_of(shape) / size_of(shape).clamp(min=config.least_size) - 1 / 2
    return (config.trait_gain * torch.cat([colors, forms], -1)).clamp(-1, 1)


def _packed(covariance: Tensor) -> Tensor:
    return covariance.flatten(-2).index_select(-1, _upper_triangle(covariance.device))


@table
def _upper_triangle(device: torch.device) -> Tensor:
    rows, columns = torch.triu_indices(SOLID_SIZE, SOLID_SIZE, device=device)
    return rows * SOLID_SIZE + columns


def _unpacked(triangle: Tensor) -> Tensor:
    axis = torch.arange(SOLID_SIZE, device=triangle.device)
    row, column = torch.minimum(axis[:, None], axis), torch.maximum(axis[:, None], axis)
    return triangle[..., row * SOLID_SIZE + column - row * (row + 1) // 2]
