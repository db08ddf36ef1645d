"""How one view shows the tracks: how much of each is seen, in what colour, and what hides it."""

from typing import NamedTuple

import torch
from torch import Tensor

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.encoder import PATCH, Tokens
from orsa_gym.models.geo.functions import ramp, squared_norm
from orsa_gym.models.geo.projection import View


class Visibility(NamedTuple):
    """The leading axes are (B, M) or (n,). Only the mass has a gradient."""

    mass: Tensor  # (..., 1), in tokens
    color: Tensor  # (..., 3), as this view shows it
    own: Tensor  # (..., rows, columns), the attention that the track has won
    hidden: Tensor  # the same, won by nearer tracks

    @classmethod
    def of(
        cls, positions: Tensor, log_attention: Tensor, tokens: Tokens, view: View, config: GeoConfig
    ) -> "Visibility":
        """From the tracks' positions (B, M, 3) and log attention (B, M, N)."""
        attention, grid = log_attention.exp(), (view.size[0] // PATCH, view.size[1] // PATCH)
        with torch.no_grad():
            focus = (config.color_focus * log_attention).softmax(-1)
            color = focus @ tokens.vivid_colors.mT / (focus @ tokens.vividness.mT)
            distance = squared_norm(positions - view.viewpoints.positions[:, None]).sqrt()
            hidden = ramp(distance - distance.mT, config.occlusion_ramp) @ attention
        mass = visible_mass(attention.sum(-1, keepdim=True), config)
        return cls(mass, color, attention.detach().unflatten(2, grid), hidden.unflatten(2, grid))


def visible_mass(mass: Tensor, config: GeoConfig) -> Tensor:
    """What counts of the attention that a row has won, in tokens."""
    return (mass - config.stray_mass).relu()
