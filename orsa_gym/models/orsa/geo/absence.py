"""Doubting a slot when a view looks straight through the place where its object should be."""

import torch
from torch import Tensor, nn

from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.algorithm import Tokens
from orsa_gym.models.orsa.geo.belief import variances
from orsa_gym.models.orsa.geo.sight import Sight, project, sample
from orsa_gym.models.orsa.geo.slots import ALBEDO, EVIDENCE, OBJECTNESS, POSITION, hue

_PROBES = ((0.0, 0.0, 0.0), (0.5, 0.0, 0.0), (-0.5, 0.0, 0.0), (0.0, 0.6, 0.0))  # camera axes, in the solid's size
_GREY = 0.08  # a hue this near to grey tells nothing, since floors and walls have it too


class Absence(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.judge = mlp(7, 16, 1, start_at_zero=True)
        self.probes = nn.Buffer(torch.tensor(_PROBES), persistent=False)

    def forward(self, objects: Tensor, evidence: Tensor, sight: Sight, tokens: Tokens) -> Tensor:
        """Object slots (B, M, D) with their objectness lowered. `evidence` (B, M, 1) is from before this view."""
        with torch.no_grad():
            towards = (objects[..., POSITION] - tokens.viewpoints.positions[:, None]) @ tokens.viewpoints.rotations
            probes = towards[:, :, None].addcmul(objects[..., 4, None, None], self.probes)
            grid, extent = project(probes.permute(3, 0, 1, 2), tokens)
            covered = sample((sight.own + sight.hidden).flatten(0, 1)[:, None], grid[:, :, 0].reshape(-1, 1, 1, 2))
            own, seen = hue(objects[..., ALBEDO]), hue(sample(tokens.pixels.permute(0, 3, 1, 2), grid), 1)
            unlike = (seen - own.mT[..., None]).square_().sum(1).amin(-1, keepdim=True).sqrt_()
            unlike = (
                (unlike / _GREY - 0.5)
                .clamp_(0, 1)
                .add_((1.5 - (own - 1 / 3).norm(dim=-1, keepdim=True) / _GREY).relu_())
            )
            vacancy = (1 - 4 * covered.view_as(evidence)).clamp_(min=0) * unlike.clamp_(max=1)
            margin = (1 - extent[..., :1]).clamp_(0, 0.3)
            in_view = (margin * 25).clamp_(max=1) * (evidence > 0)
            doubt = variances(objects)[..., :2].sum(-1, keepdim=True).log_().div_(4).add_(1)
            size = sight.shown.log1p()
            clues = torch.cat(
                [vacancy, unlike, 5 * margin, doubt, size, towards[..., 2:] / 3, objects[..., EVIDENCE]], -1
            )
        gone = in_view * (2 * vacancy).clamp(max=1) * (4 * self.judge(clues) + 1 - size - 2 * doubt).sigmoid()
        objectness = objects[..., OBJECTNESS]
        lowered = objectness - gone * (1 + objectness)
        return torch.cat([objects[..., : OBJECTNESS.start], lowered, objects[..., OBJECTNESS.stop :]], -1)
