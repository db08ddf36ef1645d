"""A table from goals to the hues that they ask for. With it, an agent soon learns to tell like colours apart."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from orsa_gym.models.hue_circle import even_angles, hue_angles, log_bell

HUES = 16
CUE_SIZES = {"chromaticity": HUES, "form": 2}

_SPREAD = 0.3  # radians
# Much above 15, PPO can settle early on a table that is half right.
_GAIN, _RIVAL_GAIN = 15.0, 0.1
_FORM_GAIN = 0.5


class GoalLookup(nn.Module):
    """Scores things by their cues, and starts with no preference.

    `rival` is the layer through which the goal otherwise scores them. Its starting weights are made small.
    """

    def __init__(self, rival: nn.Linear, cues: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(rival.in_features, cues))
        rival.weight.data *= _RIVAL_GAIN

    def forward(self, cues: Tensor, goal: Tensor) -> Tensor:
        """Scores (B, N, 1) for cues (B, N, C) and goals (B, G)."""
        return _GAIN * cues @ (goal @ self.table)[..., None]


def slot_cues(slots: Tensor, traits: Mapping[str, slice]) -> Tensor:
    """How near each slot's colour is to each hue, and then its form, of those two that it has: (B, K, C)."""
    cues = (
        near_hues(slots[..., part]) if name == "chromaticity" else _FORM_GAIN * slots[..., part]
        for name, part in traits.items()
    )
    return torch.cat(list(cues), -1)


def near_hues(colors: Tensor) -> Tensor:
    """How near, from 0 to 1, colours (..., 3) are to each of 16 hues round the circle: (..., 16)."""
    return log_bell(hue_angles(colors)[..., None], even_angles(HUES, colors.device), _SPREAD).exp()
