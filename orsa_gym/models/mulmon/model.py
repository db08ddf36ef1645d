"""Iterative inference on one view after another. Each view's posterior is the next one's prior."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from orsa_gym._errors import check_integer
from orsa_gym._limits import MAX_SLOTS
from orsa_gym.models.base import Lesson, Memory, SlotModel, Views
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.mulmon.parts import Decoder, Refiner

DECODES = 5  # for each view, with an update after all but the last


class Mulmon(SlotModel):
    """A posterior (B, K, 2D) is log variances, then means. The memory's history holds the two, and slots are the means.

    The slots start alike, and only the noise of their samples sets them apart. `observe` always uses the same noise, so
    that a scene's slots do not depend on a generator or on the rest of the batch.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        check_integer("window", config.window, 2, 2)
        self.initial = nn.Parameter(torch.randn(2, 1, config.slot_size) - 0.5)
        self.noise = nn.Buffer(torch.randn(DECODES - 1, MAX_SLOTS, config.slot_size))
        self.decoder, self.refiner = Decoder(config), Refiner(config)

    def _initial_slots(self, num_slots: int) -> Tensor:
        return self.initial.expand(-1, num_slots, -1)

    def _observe(self, pixels: Tensor, viewpoints: Viewpoints, before: Memory) -> Memory:
        keep_graph, prior = torch.is_grad_enabled(), torch.cat(before.history.unbind(1), -1)
        # Inference takes gradients itself, which tensors made in inference mode cannot join. Their copies can.
        with torch.inference_mode(False), torch.enable_grad():
            viewpoints = Viewpoints(viewpoints.positions.clone(), viewpoints.rotations.clone(), viewpoints.camera)
            noises = self.noise[:, : prior.shape[1]]
            posterior, _ = self._infer(pixels.clone(), viewpoints, prior.clone(), noises, keep_graph)
        return _remembering(posterior, before, 1)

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

    def _decode(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        means, _, masks = self.decoder(slots, viewpoints)
        return Views((means * masks).sum(1).permute(0, 2, 3, 1), masks[:, :, 0])

    def _loss(self, lesson: Lesson) -> tuple[Tensor, Memory]:
        pixels, observed = lesson.pixels, lesson.observed
        posterior, views, inferred = torch.cat(lesson.before.history.unbind(1), -1), pixels.shape[1], []

        def noises(count: int) -> Tensor:
            return torch.randn(count, *lesson.before.slots.shape, generator=lesson.rng, device=pixels.device)

        keep_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            for view in range(observed):
                seen_from = lesson.viewpoints.select(slice(view, None, views))
                posterior, losses = self._infer(pixels[:, view], seen_from, posterior, noises(DECODES), keep_graph)
                inferred.append(losses)
        loss = rising_mean([rising_mean(losses) for losses in inferred])
        for view, noise in enumerate(noises(views - observed), observed):
            mixture = self.decoder(_sample(posterior, noise), lesson.viewpoints.select(slice(view, None, views)))
            loss = loss + mixture.surprise(pixels[:, view].permute(0, 3, 1, 2)) / (views - observed)
        return loss.mean(), _remembering(posterior, lesson.before, observed)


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


def _remembering(posterior: Tensor, before: Memory, views: int) -> Memory:
    return before._replace(history=torch.stack(posterior.chunk(2, -1), 1), filled=before.filled + views)
