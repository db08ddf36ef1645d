"""Iterative inference on one view after another. Each view's posterior is the next one's prior."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym._limits import MAX_SLOTS
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Clips, Frames, Views
from orsa_gym.models.mulmon.config import MulmonConfig
from orsa_gym.models.mulmon.parts import Decoder, Refiner

DECODES = 5  # for each view, with an update after all but the last


class MulmonState(NamedTuple):
    log_variances: Tensor  # (B, K, D)
    means: Tensor  # (B, K, D)


class Mulmon(SlotModel[MulmonConfig, MulmonState]):
    """A posterior (B, K, 2D) is log variances, then means. The slots are the means.

    The slots start alike, and only the noise of their samples sets them apart. `observe` always uses the same noise, so
    that a scene's slots do not depend on a generator or on the rest of the batch.
    """

    config_class = MulmonConfig

    def __init__(self, config: MulmonConfig) -> None:
        super().__init__(config)
        self.initial = nn.Parameter(torch.randn(2, 1, config.slot_size) - 0.5)
        self.noise = nn.Buffer(torch.randn(DECODES - 1, MAX_SLOTS, config.slot_size))
        self.decoder, self.refiner = Decoder(config), Refiner(config)

    def initial_state(self, batch_size: int, num_slots: int) -> MulmonState:
        return MulmonState(*self.initial[:, None].expand(-1, batch_size, num_slots, -1))

    def read_slots(self, state: MulmonState) -> Tensor:
        return state.means

    def step(self, state: MulmonState, frames: Frames) -> MulmonState:
        keep_graph, prior, (pixels, viewpoints, _) = torch.is_grad_enabled(), torch.cat(state, -1), frames
        # Inference takes gradients itself, which tensors made in inference mode cannot join. Their copies can.
        with torch.inference_mode(False), torch.enable_grad():
            viewpoints = Viewpoints(viewpoints.positions.clone(), viewpoints.rotations.clone(), viewpoints.camera)
            noises = self.noise[:, : prior.shape[1]]
            posterior, _ = self._infer(pixels.clone(), viewpoints, prior.clone(), noises, keep_graph)
        return MulmonState(*posterior.chunk(2, -1))

    def _infer(
        self, pixels: Tensor, viewpoints: Viewpoints, prior: Tensor, noises: Iterable[Tensor], keep_graph: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """The posterior after one view, and the negative ELBO (B,) at each decode."""
        images, posterior, state, losses = pixels.permute(0, 3, 1, 2), prior.clone(), None, []
        for noise in noises:
            posterior.requires_grad_()
            mixture = self.decoder(_sample(posterior, noise), viewpoints)
            losses.append(mixture.surprise(images) + divergence(posterior, prior))
            if len(losses) < DECODES:
                inputs = (mixture.means, mixture.masks, posterior)
                *slopes, posterior_slopes = torch.autograd.grad(losses[-1].sum(), inputs, retain_graph=keep_graph)
                with torch.set_grad_enabled(keep_graph):
                    change, state = self.refiner(mixture.evidence(images, *slopes), posterior, posterior_slopes, state)
                    posterior = posterior + change
        return posterior, losses

    def render(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        means, _, masks = self.decoder(slots, viewpoints)
        return Views((means * masks).sum(1).permute(0, 2, 3, 1), masks[:, :, 0])

    def training_loss(self, state: MulmonState, clips: Clips) -> tuple[Tensor, MulmonState]:
        pixels, observed = clips.images, clips.observed
        posterior, views, inferred = torch.cat(state, -1), pixels.shape[1], []

        def noises(count: int) -> Tensor:
            return torch.randn(count, *state.means.shape, generator=clips.rng, device=pixels.device)

        keep_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            for view in range(observed):
                seen_from = clips.frames(view).viewpoints
                posterior, losses = self._infer(pixels[:, view], seen_from, posterior, noises(DECODES), keep_graph)
                inferred.append(losses)
        loss = rising_mean([rising_mean(losses) for losses in inferred])
        for view, noise in enumerate(noises(views - observed), observed):
            mixture = self.decoder(_sample(posterior, noise), clips.frames(view).viewpoints)
            loss = loss + mixture.surprise(pixels[:, view].permute(0, 3, 1, 2)) / (views - observed)
        return loss.mean(), MulmonState(*posterior.chunk(2, -1))


def divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    """KL(posterior || prior), (B,)."""
    (log_ratio, shift), prior_log_variance = (posterior - prior).chunk(2, -1), prior.chunk(2, -1)[0]
    return (log_ratio.exp() - 1 - log_ratio + shift.square() / prior_log_variance.exp()).sum((1, 2)) / 2


def rising_mean(terms: list[Tensor]) -> Tensor:
    """With weights in the ratio 1, 2, 3 and so on."""
    weights = torch.arange(1, len(terms) + 1).to(terms[0])
    return weights @ torch.stack(terms) / weights.sum()


def _sample(posterior: Tensor, noise: Tensor) -> Tensor:
    log_variance, mean = posterior.chunk(2, -1)
    return mean + (log_variance / 2).exp() * noise
