"""What the tracker knows, and the few quantities that follow directly from it."""

from typing import NamedTuple

import torch
from torch import Tensor

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import ramp
from orsa_gym.models.geo.kalman import Gaussian, variances
from orsa_gym.models.interface.tensors import map_state

POSITION_SIZE, SHAPE_SIZE, TRAITS_SIZE = 3, 5, 5
SOLID_SIZE = LIGHT_SIZE = POSITION_SIZE + SHAPE_SIZE


class Tracks(NamedTuple):
    """One object each, or none. The leading axes are (B, M) or (n,). All numbers but the position are in -1..1."""

    position: Tensor  # (..., 3), of the centre
    shape: Tensor  # (..., 5), as shapes.py describes it
    covariance: Tensor  # (..., 8, 8), of position and shape
    color: Tensor  # (..., 3), the albedo
    softness: Tensor  # (..., 1), the log of a factor on the blur of its rendered outline
    objectness: Tensor  # (..., 1), which gives the logit of presence
    traits: Tensor  # (..., 5), its chromaticity and form at the end of the last view
    code: Tensor  # (..., C), the state of the association's GRU
    evidence: Tensor  # (..., 1), which grows from 0 to 1 with the attention that it has won

    @property
    def solid(self) -> Gaussian:
        """What the filter estimates."""
        return Gaussian(torch.cat([self.position, self.shape], -1), self.covariance)

    def with_solid(self, solid: Gaussian) -> "Tracks":
        position, shape = solid.mean.split([POSITION_SIZE, SHAPE_SIZE], -1)
        return self._replace(position=position, shape=shape, covariance=solid.covariance)

    def take(self, rows: Tensor) -> "Tracks":
        """Of tracks (B, M), those at flat indices of any shape."""
        return map_state(lambda field: field.flatten(0, 1)[rows], self)


class Background(NamedTuple):
    """The room of each of B scenes."""

    light: Tensor  # (B, 8), as box.py describes it
    covariance: Tensor  # (B, 8, 8), of the light
    code: Tensor  # (B, C)
    evidence: Tensor  # (B, 1)


class Scene(NamedTuple):
    background: Background
    tracks: Tracks


class GeoState(NamedTuple):
    background: Background
    tracks: Tracks
    history: Tensor  # (B, W, 1 + M, D): the transformer's tokens for the latest scenes, oldest first
    filled: Tensor  # (B,), how many of them come from views
    last_view: Tensor  # (B, F), the fingerprint of the latest view that was no repeat


def presence(objectness: Tensor, evidence: Tensor, config: GeoConfig) -> Tensor:
    """Eq. 11: the belief that a track holds an object. It is exactly 0 without evidence."""
    logit = config.presence_gain * objectness + config.presence_bias
    return logit.sigmoid() * ramp(evidence, config.presence_evidence_ramp)


def is_present(tracks: Tracks, config: GeoConfig) -> Tensor:
    """Booleans (..., 1). The other tracks are free."""
    return presence(tracks.objectness.detach(), tracks.evidence.detach(), config) > config.presence_threshold


def horizontal_variance(tracks: Tracks, config: GeoConfig) -> Tensor:
    """(..., 1), of x plus that of y, with no gradient."""
    return variances(tracks.covariance, config.least_variance)[..., :2].sum(-1, keepdim=True)


def objectness_change(change: Tensor, evidence: Tensor) -> Tensor:
    """What is allowed of a change. Once much of an object has been seen, only its absence can lower its objectness."""
    return change + (-change).relu() * evidence.detach().sqrt()
