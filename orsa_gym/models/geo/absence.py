"""Death: a track loses its objectness when a view looks straight through the place where its object should be."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import GREY, chromaticity, constant, ramp, squared_norm
from orsa_gym.models.geo.projection import View, project, sample
from orsa_gym.models.geo.shapes import Shape
from orsa_gym.models.geo.state import Tracks, horizontal_variance
from orsa_gym.models.geo.visibility import Visibility
from orsa_gym.models.layers import mlp

_HIDDEN_SIZE = 16


class _Probes(NamedTuple):
    """What a view shows at P points within each track's solid: (B, M, P), with the centre first."""

    extent: Tensor  # from the image's middle, 1 at its border
    unlike: Tensor  # the distance of the chromaticity there from the track's
    saturation: Tensor  # and from grey
    own: Tensor  # the attention that the track has won there
    hidden: Tensor  # and that nearer tracks have


class Absence(nn.Module):
    """A track that is sure of its place goes once a probe finds bare room. Any other must miss with them all."""

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, self.judge = config, mlp(len(config.absence_gains), _HIDDEN_SIZE, 1, start_at_zero=True)
        self.probes = constant(torch.tensor([(*probe, 0.0) for probe in config.probes]).T[:, None])
        self.gains, self.offsets = constant(config.absence_gains), constant(config.absence_offsets)

    def forward(self, tracks: Tracks, before: Tracks, visibility: Visibility, view: View) -> Tracks:
        """Eq. 13. Colour and evidence are from `before` the view, or a track could pass by turning grey."""
        config = self.config
        with torch.no_grad():
            centres = (tracks.position - view.viewpoints.positions[:, None]) @ view.viewpoints.rotations
            color = chromaticity(before.color, config.dark_level)
            probes = self._probe(centres, Shape.of(tracks.shape).half_height, color, visibility, view)
            log_variance, log_mass = horizontal_variance(tracks, config).log(), visibility.mass.log1p()
            exposed = self._exposed(probes, log_variance, before.evidence)

            unlike = ramp(probes.unlike.amin(-1, keepdim=True), config.missed_unlike_ramp)
            unlike = (unlike + ramp(squared_norm(color - GREY).sqrt(), config.missed_grey_ramp)).clamp(max=1)
            vacancy = unlike * ramp((probes.own + probes.hidden)[..., :1], config.vacant_ramp)
            margin = (1 - probes.extent[..., :1]).clamp(0, config.margin_limit)
            missed = ramp(margin, config.missed_margin_ramp) * ramp(vacancy, config.missed_vacancy_ramp)
            inputs = torch.cat([vacancy, unlike, margin, log_variance, log_mass, centres[..., 2:], tracks.evidence], -1)
        learned = config.gone_network_gain * self.judge(self.gains * inputs + self.offsets)
        logit = learned - log_mass - config.gone_variance_gain * log_variance + config.gone_bias
        gone = torch.maximum(exposed, missed * (before.evidence > 0) * logit.sigmoid())
        return tracks._replace(objectness=tracks.objectness - gone * (1 + tracks.objectness))

    def _probe(self, centres: Tensor, sizes: Tensor, color: Tensor, visibility: Visibility, view: View) -> _Probes:
        """For centres (B, M, 3) in the camera's axes."""
        grid, extent = project(centres.mT[..., None] + sizes[:, None] * self.probes, view, self.config)
        seen = chromaticity(sample(view.images, grid), self.config.dark_level, 1)
        maps = torch.stack([visibility.own, visibility.hidden], 2).flatten(0, 1)
        own, hidden = sample(maps, grid.flatten(0, 1)[:, None]).view(*grid.shape[:2], 2, -1).unbind(2)
        unlike, saturation = (squared_norm(seen - other, 1).sqrt()[:, 0] for other in (color.mT[..., None], GREY))
        return _Probes(extent[:, 0], unlike, saturation, own, hidden)

    def _exposed(self, probes: _Probes, log_variance: Tensor, evidence: Tensor) -> Tensor:
        config = self.config
        bare = ramp(probes.unlike, config.bare_unlike_ramp) * ramp(probes.saturation, config.bare_grey_ramp)
        bare = bare * ramp(probes.extent, config.bare_border_ramp) * ramp(probes.hidden, config.bare_hidden_ramp)
        sure = (config.sure_sharpness * (config.sure_log_variance - log_variance)).sigmoid()
        sure = sure * ramp(evidence, config.sure_evidence_ramp)
        return sure * ramp(bare.sum(-1, keepdim=True), config.exposed_probes_ramp)
