"""Associate: slot attention shares a view's tokens among the background and the tracks."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.costs import squared_color_distances, squared_gate_distances
from orsa_gym.models.geo.encoder import ORIENTED_SIZE, Tokens
from orsa_gym.models.geo.functions import EMPTY_MASS, constant, saturating, squared_distances
from orsa_gym.models.geo.readout import PARTS, descriptors, part_size
from orsa_gym.models.geo.state import POSITION_SIZE, Scene, Tracks
from orsa_gym.models.geo.visibility import visible_mass
from orsa_gym.models.layers import straight_through


class Association(nn.Module):
    """Implicit slot attention, the paper's Eq. 4, in two iterations of which the second is differentiated.

    It writes codes, evidence and a new track's position. Tokens are too coarse for the rest.
    """

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, self.sizes = config, [config.width, 1, len(config.cost_gains)]
        self.query = nn.Linear(len(range(config.slot_size)[PARTS["shape"].start : PARTS["code"].stop]), sum(self.sizes))
        self.gru = nn.GRUCell(config.width + ORIENTED_SIZE + len(config.summary_gains), part_size("code", config))
        self.cost_gains = constant(config.cost_gains)

    def forward(self, scene: Scene, log_priors: Tensor, gates: Tensor, tokens: Tokens) -> tuple[Scene, Tensor]:
        """The scene after these tokens, and the log attention (B, 1 + M, N). Priors and gates are (B, M, 1)."""
        config, tracks = self.config, scene.tracks
        color_costs = (squared_color_distances(tracks, tokens, config) / config.chromaticity_tolerance**2).log1p()
        attend = partial(self._attend, log_priors=log_priors, color_costs=color_costs, gates=gates, tokens=tokens)
        with torch.no_grad():
            trial = self._write(scene, attend(tracks), tokens).tracks
        log_attention = attend(tracks._replace(position=trial.position, code=straight_through(trial.code, tracks.code)))
        # Both iterations write over the scene as it was, so that a view counts once.
        return self._write(scene, log_attention, tokens), log_attention

    def _attend(self, tracks: Tracks, log_priors: Tensor, color_costs: Tensor, gates: Tensor, tokens: Tokens) -> Tensor:
        """Eq. 3. The background asks nothing: each token says how much it belongs there."""
        config = self.config
        query, bias, strictness = self.query(config.query_gain * descriptors(tracks)).split(self.sizes, -1)
        weights = self.cost_gains * (functional.softplus(strictness + config.strictness_bias) + config.least_strictness)
        tolerance = config.place_tolerance * config.typical_radius
        place_costs = (squared_distances(tracks.position, tokens.points) / tolerance**2).log1p()
        gate_costs = squared_gate_distances(tracks, gates, tokens).square().log1p()
        gain = config.feature_match_gain / math.sqrt(config.width)
        logits = torch.baddbmm(bias + log_priors, query, tokens.features.mT, alpha=gain)
        for weight, costs in zip(weights.split(1, -1), (place_costs, color_costs, gate_costs), strict=True):
            logits = torch.addcmul(logits, weight, costs, value=-1)
        return torch.cat([tokens.background, logits], 1).log_softmax(1)

    def _write(self, scene: Scene, log_attention: Tensor, tokens: Tokens) -> Scene:
        """Eq. 4. A row keeps what the view does not show."""
        config, (background, tracks), attention = self.config, scene, log_attention.exp()
        code = torch.cat([background.code[:, None], tracks.code], 1)
        evidence = torch.cat([background.evidence[:, None], tracks.evidence], 1)
        mass = attention.sum(-1, keepdim=True)
        visible = visible_mass(mass, config)
        gate = saturating(visible, config.seen_half)

        sums = [attention @ values for values in (tokens.features, tokens.oriented.mT, tokens.points.mT)]
        features, centre = (torch.cat(sums, -1) / (mass + EMPTY_MASS)).tensor_split([-POSITION_SIZE], -1)
        mass_gain, evidence_gain = config.summary_gains
        summary = torch.cat([features, mass_gain * mass.log1p(), evidence_gain * evidence], -1)
        code = code.lerp(self.gru(summary.flatten(0, 1), code.flatten(0, 1)).view_as(code), gate)
        evidence = evidence + (1 - evidence) * saturating(visible, config.evidence_half)
        position = tracks.position.lerp(centre[:, 1:], gate[:, 1:] * (tracks.evidence == 0))
        return Scene(
            background._replace(code=code[:, 0], evidence=evidence[:, 0]),
            tracks._replace(position=position, code=code[:, 1:], evidence=evidence[:, 1:]),
        )
