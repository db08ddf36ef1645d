"""Correcting the background slot from the error of its own drawing: the brightness, lamp and tint of the room."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.models.geo.belief import Belief, Measurements, covariance, packed
from orsa_gym.models.geo.box import LAMP_GAIN, LOG_GAIN, TINTS, Box, Hits, Light, log_albedos
from orsa_gym.models.geo.encoder import PATCH
from orsa_gym.models.geo.slots import COVARIANCE, EVIDENCE, LIGHT
from orsa_gym.models.orsa.algorithm import Tokens

# Each round discounts the pixels whose log brightness, or log tint, is off by more than this.
_TOLERANCES = (1.0, 0.12, 0.025)
_WRONG_BRIGHTNESS, _USUALLY_WRONG, _DOUBT = 0.15, 0.1, 0.1
_SHADOW_DEPTH, _BRIGHTEST, _WIDE_FLOOR = 0.35, 0.99, 0.3
_POOLED = 3  # measurements that follow those of single pixels


class _Pixels(NamedTuple):
    log_colors: Tensor  # (B, 3, R)
    background: Tensor  # (B, 1, R), the attention that the background has won
    clipped: Tensor  # (B, 1, R), 1 where a channel has reached white


class LightFit(nn.Module):
    """Gauss-Newton steps on one pixel of every second token."""

    def __init__(self) -> None:
        super().__init__()
        self.log_trust = nn.Parameter(torch.zeros(3, 1))  # in lit pixels, in shadows, in tints
        tints = torch.tensor(TINTS)
        self.split = nn.Buffer(torch.cat([torch.ones(1, 3) / 3, tints / 0.5]), persistent=False)
        slopes = torch.zeros(8, 3)
        slopes[0, 0] = slopes[2, 0] = LOG_GAIN
        slopes[6, 1] = slopes[7, 2] = 1
        self.pooled_slopes = nn.Buffer(slopes, persistent=False)

    def forward(self, background: Tensor, attention: Tensor, tokens: Tokens, box: Box) -> Tensor:
        """The slot (B, D) after a view in which it has won `attention` (B, N)."""
        belief = Belief(background[:, LIGHT], covariance(background))
        with torch.no_grad():
            _, height, width, _ = tokens.pixels.shape
            chosen, pixels = _chequer(height, width, attention.device)
            colors = tokens.pixels.flatten(1, 2).index_select(1, pixels).mT.contiguous()
            rays = tokens.viewpoints.rays(height, width, pixels).mT.contiguous()
            hits = box.meet(tokens.viewpoints.positions[..., None], rays)
            clipped = colors.amax(1, keepdim=True).sub_(_BRIGHTEST).mul_(1 / (1 - _BRIGHTEST)).clamp_(0, 1)
            seen = _Pixels(colors.add_(1e-3).log_(), attention.index_select(1, chosen)[:, None], clipped)
            about = belief.mean.detach()
            rough = self._compare(seen, hits, box.light(about), _TOLERANCES[0])
        belief = belief.loosened(_doubt(rough).expand_as(about))
        with torch.no_grad():
            about = belief.corrected(rough).mean
            about = belief.corrected(self._compare(seen, hits, box.light(about), _TOLERANCES[1]), about).mean
            slopes, surprises, weights = self._compare(seen, hits, box.light(about), _TOLERANCES[-1])
        lit, shaded, tinted = (3 * self.log_trust.tanh() - 1).exp()
        weights = weights * torch.cat([lit.expand(len(chosen)), shaded, tinted, tinted])
        mean, after = belief.corrected(Measurements(slopes, surprises, weights), about)
        rest = background[:, LIGHT.stop : COVARIANCE.start]
        return torch.cat([background[:, : LIGHT.start], mean, rest, packed(after), background[:, EVIDENCE]], 1)

    def _compare(self, pixels: _Pixels, hits: Hits, light: Light, tolerance: float) -> Measurements:
        """One measurement for each lit pixel, one for all the shadows on the floor, and two for the tint."""
        (seen, usable, clipped), to_lamp = pixels, light.lamp - hits.points
        nearness = (to_lamp * to_lamp).sum(1, keepdim=True).add_(0.1).rsqrt_()
        facing = (hits.normals * to_lamp.mul_(nearness)).sum(1, keepdim=True).clamp_(min=0)
        shading = facing + light.ambient
        brightness, tint = (self.split.expand(len(seen), -1, -1) @ (seen - log_albedos(hits, light))).split([1, 2], 1)
        error = brightness - shading.log()
        usable = usable * (1 - clipped * error.mul(-100).clamp_(0, 1))  # white only says "at least this bright"
        usable *= _inlier((tint * tint).sum(1, keepdim=True), tolerance + 0.05)

        floor = LOG_GAIN * hits.on_floor
        towards = hits.normals.addcmul(facing, to_lamp, value=-1).mul_(LAMP_GAIN * nearness / shading)
        slopes = torch.cat([floor, LOG_GAIN - floor, LOG_GAIN * light.ambient / shading, towards, 0 * tint], 1)
        shaded = _in_shadow(error, hits.on_floor * usable)
        shares = torch.cat([shaded, *2 * [usable * (1 - clipped)]], 1)
        counts = shares.sum(2)
        pooled = (shares * torch.cat([brightness - light.ambient.log(), tint], 1)).sum(2) / (counts + 1e-3)
        weights = torch.cat([(usable - shaded) * _inlier(error * error, tolerance), counts[:, None]], 2)
        return Measurements(
            torch.cat([slopes, self.pooled_slopes.expand(len(seen), -1, -1)], 2),
            torch.cat([error, pooled[:, None]], 2),
            weights.mul_(4 / tolerance**2),
        )


def _in_shadow(error: Tensor, floor: Tensor) -> Tensor:
    """The share (B, 1, R) of floor that is much darker than drawn. A wide floor that is all so is itself darker."""
    brightest = error.add(floor - 1, alpha=2).amax(2, keepdim=True).clamp_(-2, 0)
    wide = floor.mean(2, keepdim=True).div_(_WIDE_FLOOR).clamp_(max=1).square_()
    return (error - brightest * wide).add_(_SHADOW_DEPTH).mul_(-20).clamp_(0, 1).mul_(floor)


def _doubt(rough: Measurements) -> Tensor:
    """A variance (B, 1) to add where much of a view is unlike its drawing: the light has changed, or was misread."""
    errors, weights = rough.surprises[:, 0, :-_POOLED], rough.weights[:, 0, :-_POOLED]
    weights = weights / _inlier(errors * errors, _TOLERANCES[0])
    wrong = errors.abs().div_(_WRONG_BRIGHTNESS).sub_(0.5).clamp_(0, 1)
    share = (weights * wrong).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 20)
    return _DOUBT * (share - _USUALLY_WRONG).relu().square()


def _inlier(squared_error: Tensor, tolerance: float) -> Tensor:
    return squared_error.mul_(1 / tolerance**2).add_(1).pow_(-2)


def _chequer(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Flat indices of every second token, and of the pixels in their middles."""
    columns = width // PATCH
    order = torch.arange(0, height // PATCH * columns, 2, device=device)
    row = order // columns
    column = (order + row % 2) % columns
    return row * columns + column, (row * width + column) * PATCH + PATCH // 2 * (width + 1)
