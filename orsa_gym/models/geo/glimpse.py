"""Measure, first: a network guesses each track's solid and look from two crops, and a second weighs that guess."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.devices import is_eager_on_cpu
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.crops import CROP_CHANNELS, CROP_SIDE, Cropper
from orsa_gym.models.geo.functions import CHANNELS, chromaticity, constant, dot, rotated, saturating, squared_norm, unit
from orsa_gym.models.geo.kalman import Measurement, matvec, variances
from orsa_gym.models.geo.outline import EdgeFinder
from orsa_gym.models.geo.projection import LineOfSight, View
from orsa_gym.models.geo.shapes import SYMMETRY
from orsa_gym.models.geo.state import POSITION_SIZE, SOLID_SIZE, Tracks, horizontal_variance
from orsa_gym.models.geo.visibility import Visibility
from orsa_gym.models.layers import Heavy, mlp

_WIDTHS, _KERNELS = (32, 48), (4, 3)
_HIDDEN_SIZE, _QUALITY_SIZE, _WEIGHER_SIZE = 128, 16, 48
_GUESS_SIZES = [SOLID_SIZE, 1, CHANNELS, 1, 1, _QUALITY_SIZE]
_CONFIDENCE_SIZES = [SOLID_SIZE, 1, 1, 1, 1, 1]
_BATCH_STEP = 16


class Surroundings(NamedTuple):
    """The room about each of n tracks."""

    lamp: Tensor  # (n, 3)
    ambient: Tensor  # (n, 1)
    floor: Tensor  # (), its height


class Guess(NamedTuple):
    solid: Tensor  # (n, 8)
    color: Tensor  # (n, 3)
    softness: Tensor  # (n, 1)
    objectness: Tensor  # (n, 1)
    quality: Tensor  # (n, Q), what the first network tells the second


class Confidence(NamedTuple):
    """Logs of factors, each (n, 1) but the first."""

    guess: Tensor  # (n, 8), on the precision along each of the guess's axes
    outline: Tensor  # on the precision of every edge
    moved: Tensor  # on the normalised innovation, which it includes
    color: Tensor  # on what the view weighs in the colour
    softness: Tensor
    objectness: Tensor


class Glimpse(nn.Module):
    """It holds every network that looks closely at a track."""

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, self.cropper, self.outline = config, Cropper(config), EdgeFinder(config)
        self.cnn = Heavy(
            nn.Conv2d(CROP_CHANNELS, _WIDTHS[0], _KERNELS[0], 2, padding=1),
            nn.ReLU(True),
            nn.Conv2d(_WIDTHS[0], _WIDTHS[1], _KERNELS[1], 2, padding=1),
            nn.ReLU(True),
            nn.Flatten(),
            nn.Linear(_WIDTHS[1] * (CROP_SIDE // 2 // 2) ** 2, _HIDDEN_SIZE),
        )
        self.context = nn.Linear(len(config.context_gains), _HIDDEN_SIZE)
        self.measure = mlp(_HIDDEN_SIZE, _HIDDEN_SIZE, sum(_GUESS_SIZES), start_at_zero=True)
        self.weigh = mlp(
            _QUALITY_SIZE + len(config.confidence_gains), _WEIGHER_SIZE, sum(_CONFIDENCE_SIZES), start_at_zero=True
        )
        self.context_gains = constant(config.context_gains)
        self.gains, self.offsets = constant(config.confidence_gains), constant(config.confidence_offsets)
        self.typical_shape = constant(config.typical_radius * torch.tensor(config.typical_shape))
        self.guess_precision = constant((config.typical_radius * torch.tensor(config.guess_std)) ** -2)
        self.guess_axes = constant(_guess_axes())

    def forward(
        self, tracks: Tracks, evidence: Tensor, visibility: Visibility, view: View, room: Surroundings
    ) -> tuple[Guess, Confidence, Measurement]:
        """For n tracks, each with its own view. `evidence` (n, 1) is from before the view."""
        with torch.no_grad():
            line = LineOfSight.along(tracks.position - view.viewpoints.positions, self.config)
        guess = self._guess(tracks.position.detach(), visibility.color, line, view, room)
        confidence = self._confidence(guess, tracks, evidence, visibility, line)
        # Eq. 7: the guess measures the solid itself, along axes in which its errors are independent.
        jacobian = (functional.pad(line.away[:, :2], (1, 0), value=1) @ self.guess_axes).view_as(tracks.covariance)
        precision = self.guess_precision * confidence.guess.exp() * saturating(visibility.mass, self.config.guess_half)
        return guess, confidence, Measurement(jacobian, matvec(jacobian, guess.solid - tracks.solid.mean), precision)

    def _guess(self, centres: Tensor, seen_color: Tensor, line: LineOfSight, view: View, room: Surroundings) -> Guess:
        config = self.config
        with torch.no_grad():
            crops, to_lamp = self.cropper(line, seen_color, room.floor, view), unit(room.lamp - centres)
            context = [line.distance.log(), line.forward[:, 2:], centres[:, 2:] - room.floor]
            context += [dot(line.right, to_lamp), dot(line.away, to_lamp), room.ambient]
            context += [line.away[:, :2], centres[:, :2]]
        hidden = (self._crop_features(crops) + self.context(self.context_gains * torch.cat(context, 1))).relu()
        solid, log_brightening, tint, softness, objectness, quality = self.measure(hidden).split(_GUESS_SIZES, 1)
        brightening = log_brightening.clamp(-config.log_brightening_limit, config.log_brightening_limit).exp()
        color = seen_color * brightening + config.tint_gain * tint
        return Guess(self._solid(solid, centres, line, room.floor), color, softness.tanh(), objectness.tanh(), quality)

    def _crop_features(self, crops: Tensor) -> Tensor:
        count = len(crops)
        if count > _BATCH_STEP and is_eager_on_cpu(crops):
            # Blank crops round the batch up, since oneDNN keeps 0.6 MB of kernels for every size that it meets.
            crops = torch.cat([crops, crops.new_zeros(-count % _BATCH_STEP, *crops.shape[1:])])
        return self.cnn(crops.contiguous(memory_format=torch.channels_last))[:count]

    def _solid(self, outputs: Tensor, centres: Tensor, line: LineOfSight, floor: Tensor) -> Tensor:
        """The network's outputs (n, 8), which are relative to the viewer, as a solid in the scene."""
        config = self.config
        right, away, lift, size, stoutness, roundness, square_cos, square_sin = outputs.split(1, 1)
        shift = config.longest_shift * config.typical_radius * (right.tanh() * line.right + away.tanh() * line.away)
        heading, stoutness = torch.atan2(line.away[:, 1:2], line.away[:, :1]), config.stoutness_gain * stoutness
        form = config.form_gain * torch.cat([roundness, *rotated(square_cos, square_sin, SYMMETRY * heading)], 1)
        departure = torch.cat([size + stoutness, size - stoutness, form], 1)
        shape = (self.typical_shape + config.shape_gain * config.typical_radius * departure).clamp(-1, 1)
        return torch.cat([(centres + shift)[:, :2], floor + shape[:, 1:2] + config.lift_gain * lift, shape], 1)

    def _confidence(
        self, guess: Guess, tracks: Tracks, evidence: Tensor, visibility: Visibility, line: LineOfSight
    ) -> Confidence:
        config = self.config
        with torch.no_grad():
            jump = squared_norm(guess.solid[:, :2] - tracks.position[:, :2])
            normalised = jump / (horizontal_variance(tracks, config) + config.moved_variance_floor)
            log_innovation = (normalised + config.moved_innovation_floor).log()
            seen, known = (chromaticity(color, config.dark_level) for color in (visibility.color, tracks.color))
            recolored = (seen - known).abs().sum(1, keepdim=True) * (evidence > 0)
            log_variances = variances(tracks.covariance, config.least_variance).log().split(1, 1)
            inputs = [
                log_innovation,
                recolored,
                log_variances[0],
                log_variances[POSITION_SIZE],
                visibility.mass.log1p(),
            ]
        scaled = self.gains * torch.cat([*inputs, evidence, line.distance.log()], 1) + self.offsets
        outputs = self.weigh(torch.cat([guess.quality, scaled], 1))
        bounded = config.confidence_limit * (config.confidence_gain * outputs).tanh()
        confidence = Confidence(*bounded.split(_CONFIDENCE_SIZES, 1))
        return confidence._replace(moved=confidence.moved + log_innovation)


def _guess_axes() -> Tensor:
    """(3, 64). Times (1, x, y) of the level line of sight, it gives the matrix whose rows `guess_std` lists."""
    x, y, z, girth, height, *form = torch.eye(SOLID_SIZE)
    none = torch.zeros(SOLID_SIZE)
    fixed = [none, none, z - height, (girth + height) / 2, girth - height, *form]
    rest = (SOLID_SIZE - 2) * [none]
    return torch.stack([torch.cat(fixed), torch.cat([-y, x, *rest]), torch.cat([x, y, *rest])])
