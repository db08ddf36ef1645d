"""ORSA-T with parts that use the camera's geometry, and a loss on a few rays of each view."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.geo.absence import Absence
from orsa_gym.models.geo.attention import SlotAttention
from orsa_gym.models.geo.belief import SIZE, packed
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.decoder import RayDecoder
from orsa_gym.models.geo.encoder import PATCH, POINT, Encoder
from orsa_gym.models.geo.glimpse import FIRST_SPREAD, Glimpse
from orsa_gym.models.geo.identity import hand_over, merge
from orsa_gym.models.geo.lighting import LightFit
from orsa_gym.models.geo.matching import squared_distances
from orsa_gym.models.geo.refiner import Refiner
from orsa_gym.models.geo.repeats import FINGERPRINT_SIZE, fingerprint, is_repeat
from orsa_gym.models.geo.shapes import TYPICAL_SHAPE
from orsa_gym.models.geo.sight import sight_of
from orsa_gym.models.geo.slots import (
    CODE,
    EVIDENCE,
    LIGHT,
    PARTS,
    POSITION,
    POSITION_LIMIT,
    SOLID,
    free_rows,
    presence,
    size_of,
    with_traits,
)
from orsa_gym.models.interface.tensors import Clips, Frames, Views
from orsa_gym.models.orsa.algorithm import Orsa, OrsaState, Steps, Tokens, Update
from orsa_gym.models.pixels import choose_pixels
from orsa_gym.spec import SlotSpec

_RAYS_PER_PASS = 2**16  # bounds the memory that drawing whole pictures takes
_BLACK = 0.02
_CHARBONNIER_KNEE, _UNEXPLAINED = 0.1, 0.1
_SPARSITY_WEIGHT, _ATTENTION_WEIGHT, _POINT_WEIGHT, _GUESS_WEIGHT = 5e-4, 2e-3, 5e-3, 1e-3


class GeoState(NamedTuple):
    history: Tensor  # (B, W, K, D), the latest slot sets, oldest first
    filled: Tensor  # (B,), how many of them come from views
    last_view: Tensor  # (B, F), the fingerprint of the latest view that counted


class GeoOrsa(Orsa[GeoConfig, GeoState]):
    config_class = GeoConfig
    suits_any_size = True

    def __init__(self, config: GeoConfig) -> None:
        super().__init__(config)
        self.initial_codes = nn.Parameter(0.1 * torch.randn(2, size_of(CODE, config.slot_size)))  # background, object
        self.initial_light = nn.Parameter(torch.zeros(2, SIZE))  # its mean and its spread
        self.first_solid = nn.Buffer(torch.tensor([0, 0, 0, *TYPICAL_SHAPE, 0.5, 0.5, 0.5] + 7 * [0]), persistent=False)
        self.first_spread = nn.Buffer(torch.tensor(FIRST_SPREAD), persistent=False)
        self.bounds = nn.Buffer(torch.tensor(3 * [POSITION_LIMIT] + (config.slot_size - 3) * [1]), persistent=False)
        self.encoder, self.slot_attention, self.decoder = Encoder(config), SlotAttention(config), RayDecoder(config)
        self.light_fit, self.glimpse, self.absence = LightFit(), Glimpse(), Absence()
        self.refiner = Refiner(config) if config.transformer else None

    @cached_property
    def spec(self) -> SlotSpec:
        return SlotSpec(self.config.slot_size, PARTS, bounded=True, background=True)

    def initial_state(self, batch_size: int, num_slots: int) -> GeoState:
        history, filled = self._start(batch_size, num_slots)
        return GeoState(history, filled, history.new_zeros(batch_size, FINGERPRINT_SIZE))

    def step(self, state: GeoState, frames: Frames) -> GeoState:
        """A view that repeats the one before it leaves the state alone."""
        after = self._observe(OrsaState(state.history, state.filled), frames)
        view = fingerprint(frames.images, frames.viewpoints)
        repeated = is_repeat(view, state.last_view) & (state.filled > 0)
        return GeoState(
            torch.where(repeated[:, None, None, None], state.history, after.history),
            torch.where(repeated, state.filled, after.filled),
            torch.where(repeated[:, None], state.last_view, view),
        )

    def read_slots(self, state: GeoState) -> Tensor:
        return state.history[:, -1]

    def training_loss(self, state: GeoState, clips: Clips) -> tuple[Tensor, GeoState]:
        loss, after = self._loss(OrsaState(state.history, state.filled), clips)
        return loss, GeoState(*after, torch.zeros_like(state.last_view))

    def _initial_slots(self, num_slots: int) -> Tensor:
        light, spread = self.initial_light
        fixed = torch.stack([functional.pad(light.tanh(), (LIGHT.start, CODE.start - LIGHT.stop)), self.first_solid])
        spreads = torch.stack([(3 * spread - 1).sigmoid(), self.first_spread])
        both = torch.cat([fixed, self.initial_codes.tanh(), packed(spreads.square().diag_embed())], 1)
        background, blank = functional.pad(both, (0, 1)).split(1)
        return torch.cat([background, blank.expand(num_slots - 1, -1)])

    def _step(self, tokens: Tokens, history: Tensor, filled: Tensor) -> tuple[Update, Tensor, Tensor]:
        """A black frame says nothing of the scene."""
        update, after, count = super()._step(tokens, history, filled)
        lit = _is_lit(tokens.pixels)
        update = update._replace(slots=torch.where(lit[:, None, None], update.slots, history[:, -1]))
        return update, torch.where(lit[:, None, None, None], after, history), torch.where(lit, count, filled)

    def _update(self, slots: Tensor, tokens: Tokens) -> Update:
        """Attention shares the view out among the slots. Each is then held against its part of the image."""
        before, box = slots[:, 1:], self.decoder.box
        slots, log_attention, _ = self.slot_attention(slots, tokens)
        background = self.light_fit(slots[:, 0], log_attention[:, 0].detach().exp(), tokens, box)
        with torch.no_grad():
            light, floor = box.light(background[:, LIGHT]), box.floor()
        sight = sight_of(slots[:, 1:, POSITION], log_attention[:, 1:], tokens)
        objects, guesses = self.glimpse(slots[:, 1:], before[..., EVIDENCE], sight, tokens, light, floor)
        objects = self.absence(objects, before, sight, tokens)
        return Update(torch.cat([background[:, None], objects], 1), log_attention, guesses)

    def _settle(self, slots: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        """The loss still draws a doubtful slot, so that it can learn to be present. The memory blanks it."""
        slots = merge(with_traits(slots.clamp(-self.bounds, self.bounds)))
        kept = hand_over(slots, before)
        return slots, torch.where(free_rows(kept), self._initial_slots(slots.shape[1]), kept)

    def read_presence(self, slots: Tensor) -> Tensor:
        return presence(slots)[..., 0]

    def render(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        eyes, passes = viewpoints.positions[..., None], viewpoints.rays(height, width).mT
        drawn = [
            self.decoder(slots, eyes, rays.contiguous()) for rays in passes.split(_RAYS_PER_PASS // len(slots) + 1, 2)
        ]
        colors, masks = (torch.cat(parts, 2).unflatten(2, (height, width)) for parts in zip(*drawn, strict=True))
        return Views(colors.permute(0, 2, 3, 1).contiguous(), masks)

    def _view_errors(self, slots: Tensor, clips: Clips, steps: Steps) -> tuple[Tensor, Tensor]:
        pixels, viewpoints, rng = clips.images, clips.viewpoints, clips.rng
        scenes, views, height, width, _ = pixels.shape
        images, observed = pixels.flatten(0, 1), len(steps.updates)
        chosen, lit = choose_pixels(images, rng), _is_lit(images).view(scenes, views)
        rays = viewpoints.rays(height, width, chosen).mT.contiguous()
        colors, masks = self.decoder(slots.flatten(0, 1), viewpoints.positions[..., None], rays)
        squared = (colors - images.flatten(1, 2).take_along_dim(chosen[..., None], 1).mT).square().mean(1)
        # Charbonnier's error, scaled to match the paper's squared error where that is small.
        errors = 2 * _CHARBONNIER_KNEE * ((squared + _CHARBONNIER_KNEE**2).sqrt() - _CHARBONNIER_KNEE)

        masks = masks.unflatten(0, (scenes, views))
        sparsity = (masks[:, :, 1:].mean((1, 3)) + 1e-3).sqrt().sum(1).mean()
        # The decoder's masks teach the attention which tokens belong to which slot.
        log_attention = torch.stack([update.log_attention for update in steps.updates], 1)
        tokens = (chosen // width // PATCH * (width // PATCH) + chosen % width // PATCH).view(scenes, views, 1, -1)
        explained = (squared.detach().view(scenes, views, 1, -1)[:, :observed] / _UNEXPLAINED**2 + 1).reciprocal()
        agreement = masks[:, :observed].detach() * explained * log_attention.take_along_dim(tokens[:, :observed], 3)
        # The fitted solids teach the tokens where their objects are, and the glimpse what to guess.
        fitted = slots[:, :observed].detach()
        present, solids = presence(fitted)[:, :, 1:], fitted[:, :, 1:, SOLID]
        distances = [
            squared_distances(solids[:, o, :, POSITION], view.values[..., POINT]) for o, view in enumerate(steps.tokens)
        ]
        strays = (torch.stack(distances, 1) + 0.01).sqrt() * (log_attention[:, :, 1:].detach().exp() * present)
        guesses = torch.stack([update.guesses for update in steps.updates], 1)  # type: ignore[misc]
        misses = functional.smooth_l1_loss(guesses, solids, reduction="none", beta=0.02) * present
        lessons = (
            _POINT_WEIGHT * strays.sum(2).mean(-1)
            + _GUESS_WEIGHT * misses.sum((2, 3))
            - _ATTENTION_WEIGHT * agreement.sum(2).mean(-1)
        )
        penalty = _SPARSITY_WEIGHT * sparsity + (lessons * lit[:, :observed]).mean()
        return errors.mean(1).view(scenes, views) * lit, penalty


def _is_lit(images: Tensor) -> Tensor:
    return images.detach().flatten(1).amax(1) > _BLACK
