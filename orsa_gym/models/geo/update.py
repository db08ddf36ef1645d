"""Update: each track in view takes in its two measurements."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.models.devices import is_known_empty
from orsa_gym.models.geo import kalman
from orsa_gym.models.geo.box import Light
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import EMPTY_MASS, cauchy, constant, saturating
from orsa_gym.models.geo.glimpse import Confidence, Glimpse, Guess, Surroundings
from orsa_gym.models.geo.kalman import Gaussian, Measurement
from orsa_gym.models.geo.outline import Edges, overlap
from orsa_gym.models.geo.projection import View
from orsa_gym.models.geo.state import Tracks, objectness_change
from orsa_gym.models.geo.visibility import Visibility
from orsa_gym.models.interface.tensors import map_state, where_state
from orsa_gym.models.layers import straight_through

_MEASURED = ("position", "shape", "covariance", "color", "softness", "objectness")


class Updated(NamedTuple):
    tracks: Tracks
    guesses: Tensor  # (B, M, 8), for the loss. A track out of view has its own solid, with no gradient.


class TrackFilter(nn.Module):
    """It has no weights."""

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config = config
        self.moved_variance = constant((config.typical_radius * torch.tensor(config.moved_std)).square())

    def forward(
        self,
        glimpse: Glimpse,
        tracks: Tracks,
        evidence: Tensor,
        visibility: Visibility,
        view: View,
        light: Light,
        floor: Tensor,
    ) -> Updated:
        """Tracks (B, M) after the view. `evidence` (B, M, 1) is from before it."""
        visibility = visibility._replace(mass=(visibility.mass - self.config.least_visibility).relu())
        in_view = visibility.mass > 0
        rows = rows_to_measure(in_view)
        scenes = rows // in_view.shape[1]
        chosen = map_state(lambda field: field.flatten(0, 1)[rows], visibility)
        room = Surroundings(light.lamp[scenes, :, 0], light.ambient[scenes, 0], floor)
        after, guesses = self._update(
            glimpse, tracks.take(rows), evidence.flatten(0, 1)[rows], chosen, view.select(scenes), room
        )

        none_idle = is_known_empty(chosen.mass == 0)

        def put_back(old: Tensor, new: Tensor) -> Tensor:
            new = old.flatten(0, 1).index_copy(0, rows, new).view_as(old)
            return new if none_idle else where_state(in_view[..., 0], new, old)

        changed = {name: put_back(getattr(tracks, name), getattr(after, name)) for name in _MEASURED}
        return Updated(tracks._replace(**changed), put_back(tracks.solid.mean.detach(), guesses))

    def _update(
        self, glimpse: Glimpse, tracks: Tracks, evidence: Tensor, visibility: Visibility, view: View, room: Surroundings
    ) -> tuple[Tracks, Tensor]:
        config, gate = self.config, saturating(visibility.mass, self.config.seen_half)
        guess, confidence, measurement = glimpse(tracks, evidence, visibility, view, room)

        moved = gate * (config.moved_gain * confidence.moved + config.moved_bias).sigmoid()
        lacking = (self.moved_variance - kalman.variances(tracks.covariance, config.least_variance)).relu()
        solid = kalman.update(kalman.predict(tracks.solid, moved * lacking), measurement, config.least_variance)

        edges = glimpse.outline(solid.mean.detach(), visibility, view)
        edges = edges._replace(precision=edges.precision * (confidence.outline.exp() * gate))
        solid = fit_outline(solid, edges, view.viewpoints.positions, config)
        return _blend_look(tracks.with_solid(solid), guess, confidence, visibility.mass, evidence, config), guess.solid


def rows_to_measure(in_view: Tensor) -> Tensor:
    """Flat indices into a mask (B, M, 1). A track out of view stays as it was, so a CPU skips it.

    A GPU measures them all, since the host would have to wait to learn how many are in view.
    """
    if in_view.is_cpu and not torch.compiler.is_compiling():
        return in_view.flatten().nonzero()[:, 0]
    return torch.arange(in_view.numel(), device=in_view.device)


def fit_outline(prior: Gaussian, edges: Edges, eyes: Tensor, config: GeoConfig) -> Gaussian:
    """An iterated update with robust weights. Only its last iteration is differentiated."""

    def measure(about: Tensor, tolerance: float) -> Measurement:
        with torch.no_grad():
            overlaps, jacobian = overlap(about, eyes, edges.normals, config)
        precision = edges.precision * cauchy(overlaps.square(), tolerance * config.typical_radius)
        # The measured overlap is 0. An edge further out would lessen the predicted one by as much.
        return Measurement(jacobian, straight_through(-overlaps, edges.radii), precision)

    rough, fine = config.outline_tolerances
    with torch.no_grad():
        about = kalman.updated_mean(prior, measure(prior.mean, rough))
    return kalman.update(prior, measure(about, fine), config.least_variance, about)


def _blend_look(
    tracks: Tracks, guess: Guess, confidence: Confidence, mass: Tensor, evidence: Tensor, config: GeoConfig
) -> Tracks:
    """Eq. 10: running means, in which a view weighs as much as it shows and the past as much as its evidence."""
    past = config.look_inertia * evidence + EMPTY_MASS

    def gain(log_factor: Tensor) -> Tensor:
        return saturating(log_factor.exp() * mass, past)

    change = gain(confidence.objectness) * (guess.objectness - tracks.objectness)
    return tracks._replace(
        color=tracks.color.lerp(guess.color, gain(confidence.color)),
        softness=tracks.softness.lerp(guess.softness, gain(confidence.softness)),
        objectness=tracks.objectness + objectness_change(change, evidence),
    )
