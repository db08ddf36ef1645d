"""Doubting a slot when a view looks straight through the place where its object should be."""

import torch
from torch import Tensor, nn

from orsa_gym.models.geo.belief import variances
from orsa_gym.models.geo.sight import Sight, project, sample
from orsa_gym.models.geo.slots import ALBEDO, EVIDENCE, OBJECTNESS, POSITION, hue
from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.algorithm import Tokens

# Points well within any solid, in its own size, rightwards and upwards as the camera sees it. The centre comes first.
_PROBES = ((0.0, 0.0), (0.55, -0.2), (-0.55, -0.2), (0.35, 0.5), (-0.35, 0.5), (0.0, -0.6))
_GREY = 0.08  # a hue this near to grey tells nothing, since floors and walls have it too
_SURE_DOUBT, _SURE_EVIDENCE = -0.6, 0.4  # that doubt is about 4 cm in the rooms


class Absence(nn.Module):
    """A slot that is sure of its place goes once any probe finds bare room. One that is not must miss with them all."""

    def __init__(self) -> None:
        super().__init__()
        self.judge = mlp(7, 16, 1, start_at_zero=True)
        self.probes = nn.Buffer(torch.tensor([(*probe, 0.0) for probe in _PROBES]), persistent=False)

    def forward(self, objects: Tensor, before: Tensor, sight: Sight, tokens: Tokens) -> Tensor:
        """Object slots (B, M, D) with their objectness lowered.

        Colour and evidence are taken from `before` the view, or a slot could pass by turning as grey as the floor.
        """
        with torch.no_grad():
            evidence = before[..., EVIDENCE]
            towards = (objects[..., POSITION] - tokens.viewpoints.positions[:, None]) @ tokens.viewpoints.rotations
            probes = towards[:, :, None].addcmul(objects[..., 4, None, None], self.probes)
            grid, extent = project(probes.permute(3, 0, 1, 2), tokens)
            attention = torch.stack([sight.own, sight.hidden], 2).flatten(0, 1)
            won, hidden = sample(attention, grid.flatten(0, 1)[:, None]).view(*grid.shape[:2], 2, -1).unbind(2)
            own, seen = hue(before[..., ALBEDO]), hue(sample(tokens.pixels.permute(0, 3, 1, 2), grid), 1)
            gaps = (seen - own.mT[..., None]).square_().sum(1).sqrt_().div_(_GREY)
            doubt = variances(objects)[..., :2].sum(-1, keepdim=True).log_().div_(4).add_(1)

            greyness = 2 - seen.sub_(1 / 3).square_().sum(1).sqrt_().mul_(2 / _GREY)
            bare = torch.stack([gaps - 1, greyness, 30 - 30 * extent, 1 - 3 * hidden]).clamp_(0, 1).prod(0)
            sure = (8 * (_SURE_DOUBT - doubt)).sigmoid_() * (5 * (evidence - _SURE_EVIDENCE)).clamp_(0, 1)
            exposed = bare.sum(-1, keepdim=True).sub_(0.5).clamp_(0, 1).mul_(sure)

            unlike = (gaps.amin(-1, keepdim=True) - 0.5).clamp_(0, 1)
            unlike += (1.5 - (own - 1 / 3).norm(dim=-1, keepdim=True) / _GREY).relu_()
            vacancy = (1 - 4 * (won + hidden)[..., :1]).clamp_(min=0) * unlike.clamp_(max=1)
            margin, size = (1 - extent[..., :1]).clamp_(0, 0.3), sight.shown.log1p()
            missed = (margin * 25).clamp_(max=1) * (evidence > 0) * (2 * vacancy).clamp_(max=1)
            clues = [vacancy, unlike, 5 * margin, doubt, size, towards[..., 2:] / 3, objects[..., EVIDENCE]]
        gone = missed * (4 * self.judge(torch.cat(clues, -1)) + 1 - size - 2 * doubt).sigmoid()
        objectness = objects[..., OBJECTNESS]
        lowered = objectness - torch.maximum(gone, exposed) * (1 + objectness)
        return torch.cat([objects[..., : OBJECTNESS.start], lowered, objects[..., OBJECTNESS.stop :]], -1)
