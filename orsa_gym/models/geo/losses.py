"""The loss, on a few rays of each view. It needs no labels: each stage is taught by the rendering of the scene."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.encoder import PATCH
from orsa_gym.models.geo.functions import cauchy, squared_distances
from orsa_gym.models.geo.renderer import Renderer
from orsa_gym.models.geo.repeats import is_lit
from orsa_gym.models.geo.state import Scene, presence
from orsa_gym.models.interface.tensors import Clips, map_state
from orsa_gym.models.orsa.algorithm import view_weights
from orsa_gym.models.pixels import choose_pixels


class Outcome(NamedTuple):
    """What one view of each of B scenes gave."""

    scene: Scene  # before doubtful tracks are freed, so that they are still rendered and can learn to be present
    log_attention: Tensor  # (B, 1 + M, N)
    points: Tensor  # (B, 3, N), of the tokens
    guesses: Tensor  # (B, M, 8), of the glimpse


def clip_loss(outcomes: list[Outcome], clips: Clips, renderer: Renderer, config: GeoConfig) -> Tensor:
    """Eq. 15. An observed view is rendered from the scene after it, and a queried one from the last."""
    (scenes, views, height, width, _), observed = clips.images.shape, len(outcomes)
    images, queried = clips.images.flatten(0, 1), views - observed
    in_order = [outcome.scene for outcome in outcomes + queried * outcomes[-1:]]
    pixels, lit = choose_pixels(images, clips.rng, config.rays_per_view), is_lit(images, config).view(scenes, views)
    colors, masks = renderer(
        map_state(lambda *fields: torch.stack(fields, 1).flatten(0, 1), *in_order),
        clips.viewpoints.positions[..., None],
        clips.viewpoints.rays(height, width, pixels).mT.contiguous(),
    )
    squared_errors = (colors - images.flatten(1, 2).take_along_dim(pixels[..., None], 1).mT).square().mean(1)
    tokens = pixels // width // PATCH * (width // PATCH) + pixels % width // PATCH
    squared_errors, masks, tokens = (part.unflatten(0, (scenes, views)) for part in (squared_errors, masks, tokens))

    # Charbonnier's error, scaled to match the paper's squared error where that is small.
    knee = config.charbonnier_knee
    errors = (2 * knee * ((squared_errors + knee**2).sqrt() - knee)).mean(-1) * lit
    reconstruction = errors.mean(0) @ view_weights(observed, queried).to(errors)
    sparsity = (masks[:, :, 1:].mean((1, -1)) + config.sparsity_floor).sqrt().sum(1).mean()
    targets = (masks * cauchy(squared_errors, config.unexplained_error)[:, :, None]).detach()
    stages = torch.stack([_stage_loss(each, targets[:, o], tokens[:, o], config) for o, each in enumerate(outcomes)], 1)
    return reconstruction + config.sparsity_weight * sparsity + (stages * lit[:, :observed]).mean()


def _stage_loss(outcome: Outcome, masks: Tensor, tokens: Tensor, config: GeoConfig) -> Tensor:
    """(B,). Rendered masks (B, 1 + M, R) in these tokens (B, R) teach the attention, and the fitted solids the rest."""
    tracks = map_state(Tensor.detach, outcome.scene.tracks)
    present = presence(tracks.objectness, tracks.evidence, config)
    cross_entropy = -(masks * outcome.log_attention.take_along_dim(tokens[:, None], 2)).sum(1).mean(-1)
    distances = (squared_distances(tracks.position, outcome.points) + config.point_softening).sqrt()
    strays = (distances * outcome.log_attention[:, 1:].detach().exp() * present).sum(1).mean(-1)
    misses = functional.smooth_l1_loss(outcome.guesses, tracks.solid.mean, reduction="none", beta=config.guess_knee)
    misses = (misses * present).sum((1, 2))
    return config.attention_weight * cross_entropy + config.point_weight * strays + config.guess_weight * misses
