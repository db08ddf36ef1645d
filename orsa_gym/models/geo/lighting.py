"""Measure and update the background: the room's brightness, lamp and tint, from the error of its own rendering."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.models.geo import kalman
from orsa_gym.models.geo.box import TINTS, Box, Hits, Light, log_albedos
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.encoder import PATCH
from orsa_gym.models.geo.functions import CHANNELS, EMPTY_MASS, cauchy, constant, dot, ramp, squared_norm, table
from orsa_gym.models.geo.kalman import Gaussian, Measurement
from orsa_gym.models.geo.projection import View
from orsa_gym.models.geo.state import LIGHT_SIZE, Background

_POOLED = 3  # measurements that follow those of single pixels: one of all shadows on the floor, and two of the tint


class Samples(NamedTuple):
    """R pixels of each of B views."""

    log_colors: Tensor  # (B, 3, R)
    background: Tensor  # (B, 1, R), the attention that the background has won
    clipped: Tensor  # (B, 1, R), 1 where a channel has reached white
    hits: Hits  # where their rays meet the box


class LightFilter(nn.Module):
    """An iterated Kalman update with robust weights, on one pixel of every second token."""

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config = config
        self.log_trust = nn.Parameter(torch.zeros(_POOLED, 1))  # in lit pixels, in shadows, in tints
        # The tints' axes have a squared length of about one half.
        self.to_brightness_and_tint = constant(torch.cat([torch.ones(1, CHANNELS) / CHANNELS, 2 * torch.tensor(TINTS)]))
        floor, _, ambient, *_, first_tint, second_tint = torch.eye(LIGHT_SIZE)
        self.pooled_jacobian = constant(
            torch.stack([config.log_light_gain * (floor + ambient), first_tint, second_tint], 1)
        )

    def forward(self, background: Background, attention: Tensor, view: View, box: Box) -> Background:
        """After a view in which it has won `attention` (B, N). Only the last iteration is differentiated."""
        config, (rough, middle, fine) = self.config, self.config.light_tolerances
        with torch.no_grad():
            samples = self._samples(attention, view, box)
            first = self.measure(samples, box.light(background.light), rough)
        prior = kalman.predict(Gaussian(background.light, background.covariance), self._process_variance(first))
        with torch.no_grad():
            about = kalman.updated_mean(prior, first)
            second = self.measure(samples, box.light(about), middle)
            about = kalman.updated_mean(prior, second, about)
            last = self.measure(samples, box.light(about), fine)
        lit, shaded, tinted = (config.learned_scalar_gain * self.log_trust.tanh() + config.light_trust_offset).exp()
        trust = torch.cat([lit.expand(samples.clipped.shape[-1]), shaded, tinted, tinted])
        light, covariance = kalman.update(
            prior, last._replace(precision=last.precision * trust), config.least_variance, about
        )
        return background._replace(light=light, covariance=covariance)

    def measure(self, samples: Samples, light: Light, tolerance: float) -> Measurement:
        """Eq. 12, linearised at this light: the log brightness of each lit pixel, and then the pooled measurements."""
        config, hits = self.config, samples.hits
        offsets = light.lamp - hits.points
        nearness = (squared_norm(offsets, 1) + config.lamp_softening).rsqrt()
        to_lamp = offsets * nearness
        direct = dot(hits.normals, to_lamp, 1).relu()
        shading = direct + light.ambient
        unexplained = self.to_brightness_and_tint @ (samples.log_colors - log_albedos(hits, light))
        brightness, tint = unexplained.split([1, len(TINTS)], 1)
        innovation = brightness - shading.log()

        by_floor = config.log_light_gain * hits.on_floor
        by_ambient = config.log_light_gain * light.ambient / shading
        by_lamp = (hits.normals - direct * to_lamp) * (config.lamp_gain * nearness / shading)
        by_all = [by_floor, config.log_light_gain - by_floor, by_ambient, by_lamp, torch.zeros_like(tint)]
        jacobian = torch.cat([torch.cat(by_all, 1), self.pooled_jacobian.expand(len(tint), -1, -1)], 2).mT

        usable = samples.background * (1 - samples.clipped * ramp(innovation, config.overexposed_ramp))
        usable = usable * _geman_mcclure(squared_norm(tint, 1), tolerance + config.tint_tolerance_margin)
        shaded, unclipped = self._in_shadow(innovation, hits.on_floor * usable), usable * (1 - samples.clipped)
        shares = torch.cat([shaded, unclipped, unclipped], 1)
        counts = shares.sum(2)
        pooled = (shares * torch.cat([brightness - light.ambient.log(), tint], 1)).sum(2) / (counts + EMPTY_MASS)
        weights = (usable - shaded) * _geman_mcclure(innovation.square(), tolerance)
        precision = torch.cat([weights[:, 0], counts], 1) / (config.light_std_share * tolerance) ** 2
        return Measurement(jacobian, torch.cat([innovation[:, 0], pooled], 1), precision)

    def _samples(self, attention: Tensor, view: View, box: Box) -> Samples:
        tokens, pixels = _chequer(*view.size, attention.device)
        colors = view.images.flatten(2).index_select(2, pixels)
        rays = view.viewpoints.rays(*view.size, pixels).mT.contiguous()
        return Samples(
            (colors + self.config.pixel_floor).log(),
            attention.index_select(1, tokens)[:, None],
            ramp(colors.amax(1, keepdim=True), self.config.clipped_ramp),
            box.meet(view.viewpoints.positions[..., None], rays),
        )

    def _in_shadow(self, innovation: Tensor, floor: Tensor) -> Tensor:
        """The share (B, 1, R) of floor that is much darker than rendered, unless the whole of a wide floor is."""
        config = self.config
        brightest = (innovation - config.darkest_floor * (1 - floor)).amax(2, keepdim=True)
        wide = ramp(floor.mean(2, keepdim=True), config.wide_floor_ramp).square()
        return floor * ramp(innovation - wide * brightest.clamp(-config.darkest_floor, 0), config.shadow_ramp)

    def _process_variance(self, first: Measurement) -> Tensor:
        """(B, 1). Where much of a view is unlike its rendering, the light has changed or was misread."""
        config, innovation = self.config, first.innovation[:, :-_POOLED]
        weights = first.precision[:, :-_POOLED] / _geman_mcclure(innovation.square(), config.light_tolerances[0])
        wrong = dot(weights, ramp(innovation.abs(), config.wrong_light_ramp))
        share = wrong / (weights.sum(1, keepdim=True) + config.wrong_light_prior_precision)
        return config.light_change_variance * (share - config.usually_wrong).relu().square()


def _geman_mcclure(squared_errors: Tensor, tolerance: float) -> Tensor:
    """The weight of a residual under that robust loss."""
    return cauchy(squared_errors, tolerance).square()


@table
def _chequer(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Flat indices of every second token, and of the pixels in their middles."""
    columns = width // PATCH
    order = torch.arange(0, height // PATCH * columns, 2, device=device)
    row = order // columns
    column = (order + row % 2) % columns
    return row * columns + column, (row * width + column) * PATCH + PATCH // 2 * (width + 1)
