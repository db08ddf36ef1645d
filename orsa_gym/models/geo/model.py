"""The tracker's step, stage by stage."""

from functools import cached_property

import torch
from torch import Tensor, nn

from orsa_gym.models.devices import is_known_empty
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.geo.absence import Absence
from orsa_gym.models.geo.association import Association
from orsa_gym.models.geo.birth import seed_free_tracks
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.costs import gate_radii
from orsa_gym.models.geo.encoder import Encoder, Tokens
from orsa_gym.models.geo.functions import CHANNELS, constant
from orsa_gym.models.geo.glimpse import Glimpse
from orsa_gym.models.geo.identity import hand_over, merge
from orsa_gym.models.geo.lighting import LightFilter
from orsa_gym.models.geo.losses import Outcome, clip_loss
from orsa_gym.models.geo.projection import View
from orsa_gym.models.geo.readout import PARTS, from_slots, part_size, to_slots, traits_of
from orsa_gym.models.geo.refiner import Refiner
from orsa_gym.models.geo.renderer import Renderer
from orsa_gym.models.geo.repeats import FINGERPRINT_SIZE, fingerprint, is_lit, is_repeat
from orsa_gym.models.geo.state import (
    LIGHT_SIZE,
    POSITION_SIZE,
    TRAITS_SIZE,
    Background,
    GeoState,
    Scene,
    Tracks,
    is_present,
    presence,
)
from orsa_gym.models.geo.update import TrackFilter
from orsa_gym.models.geo.visibility import Visibility
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Clips, Frames, Views, map_state, where_state
from orsa_gym.spec import SlotSpec

_RAYS_PER_PASS = 2**16  # bounds the memory that rendering whole images takes
_FIRST_CODE_STD = 0.1


class GeoOrsa(SlotModel[GeoConfig, GeoState]):
    """The paper's Algorithm 1, with a tracker as its update. Stored weights fix the names and order of its parts."""

    config_class = GeoConfig
    suits_any_size = True

    def __init__(self, config: GeoConfig) -> None:
        super().__init__(config)
        # Of the background and of a track; then the light's mean and the logit of its standard deviation.
        self.initial_codes = nn.Parameter(_FIRST_CODE_STD * torch.randn(2, part_size("code", config)))
        self.initial_light = nn.Parameter(torch.zeros(2, LIGHT_SIZE))
        self.typical_shape = constant(config.typical_radius * torch.tensor(config.typical_shape))
        self.prior_covariance = constant((config.typical_radius * torch.tensor(config.prior_std)).square().diag())
        self.encoder, self.slot_attention, self.decoder = Encoder(config), Association(config), Renderer(config)
        self.light_fit, self.glimpse, self.filter = LightFilter(config), Glimpse(config), TrackFilter(config)
        self.absence, self.refiner = Absence(config), Refiner(config) if config.transformer else None

    @cached_property
    def spec(self) -> SlotSpec:
        return SlotSpec(self.config.slot_size, PARTS, bounded=True, background=True)

    def initial_state(self, batch_size: int, num_slots: int) -> GeoState:
        config, (light, logits) = self.config, self.initial_light
        std = (config.learned_scalar_gain * logits + config.prior_light_std_offset).sigmoid()
        empty = Background(light.tanh(), std.square().diag(), self.initial_codes[0].tanh(), light.new_zeros(1))
        scene = Scene(
            map_state(lambda field: field[None], empty),
            map_state(lambda field: field.expand(1, num_slots - 1, *field.shape), self._free_track()),
        )
        history = to_slots(scene)[:, None].expand(-1, config.window, -1, -1)
        one = GeoState(*scene, history, light.new_zeros(1, dtype=torch.long), light.new_zeros(1, FINGERPRINT_SIZE))
        return map_state(lambda field: field.expand(batch_size, *field.shape[1:]), one)

    def step(self, state: GeoState, frames: Frames) -> GeoState:
        """A view that is black, or repeats the one before it, leaves the scene alone."""
        view = View(frames.images.movedim(-1, 1), frames.viewpoints)
        mark = fingerprint(view, self.config)
        is_new = ~is_repeat(mark, state.last_view) | (state.filled == 0)
        after, _ = self._track(state, self.encoder(view), view)
        skipped = ~(is_new & is_lit(frames.images, self.config))
        if is_known_empty(skipped):
            return after._replace(last_view=mark)
        return where_state(skipped, state, after)._replace(last_view=where_state(is_new, mark, state.last_view))

    def _track(self, state: GeoState, tokens: Tokens, view: View) -> tuple[GeoState, Outcome]:
        config, before, box = self.config, state.tracks, self.decoder.box
        # Birth, and association.
        was_present, gates = is_present(before, config), gate_radii(before, config)
        tracks, log_priors = seed_free_tracks(before, was_present, gates, tokens, config)
        scene = Scene(state.background, tracks)
        (background, tracks), log_attention = self.slot_attention(scene, log_priors, gates, tokens)
        visibility = Visibility.of(tracks.position, log_attention[:, 1:], tokens, view, config)

        # Measurement and update.
        background = self.light_fit(background, log_attention[:, 0].detach().exp(), view, box)
        with torch.no_grad():
            light, floor = box.light(background.light), box.floor()
        tracks, guesses = self.filter(self.glimpse, tracks, before.evidence, visibility, view, light, floor)
        tracks = self.absence(tracks, before, visibility, view)
        if self.refiner:
            scene = Scene(background, tracks)
            tracks = self.refiner(state.history, state.filled, scene, before.evidence, visibility.mass)
        background, tracks = self._bounded(background, tracks)

        # Death.
        tracks = merge(tracks._replace(traits=traits_of(tracks, config)), config)
        kept = hand_over(tracks, before, was_present, config)
        kept = where_state(is_present(kept, config)[..., 0], kept, self._free_track())

        history = torch.cat([state.history[:, 1:], to_slots(Scene(background, kept))[:, None]], 1)
        after = GeoState(background, kept, history, (state.filled + 1).clamp(max=config.window), state.last_view)
        return after, Outcome(Scene(background, tracks), log_attention, tokens.points, guesses)

    def _bounded(self, background: Background, tracks: Tracks) -> Scene:
        """Within the slots' space."""
        position = tracks.position.clamp(-self.config.position_limit, self.config.position_limit)
        background, tracks = map_state(lambda field: field.clamp(-1, 1), Scene(background, tracks))
        return Scene(background, tracks._replace(position=position))

    def _free_track(self) -> Tracks:
        """With no leading axes."""
        zero = self.initial_codes.new_zeros(1)
        return Tracks(
            position=zero.expand(POSITION_SIZE),
            shape=self.typical_shape,
            covariance=self.prior_covariance,
            color=(zero + self.config.prior_grey).expand(CHANNELS),
            softness=zero,
            objectness=zero,
            traits=zero.expand(TRAITS_SIZE),
            code=self.initial_codes[1].tanh(),
            evidence=zero,
        )

    def read_slots(self, state: GeoState) -> Tensor:
        return to_slots(Scene(state.background, state.tracks))

    def read_presence(self, slots: Tensor) -> Tensor:
        is_track = torch.arange(slots.shape[-2], device=slots.device) > 0
        return presence(slots[..., PARTS["objectness"]], slots[..., PARTS["evidence"]], self.config)[..., 0] * is_track

    def render(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        scene, eyes = from_slots(slots), viewpoints.positions[..., None]
        passes = viewpoints.rays(height, width).mT.split(_RAYS_PER_PASS // len(slots) + 1, 2)
        rendered = [self.decoder(scene, eyes, rays.contiguous()) for rays in passes]
        colors, masks = (torch.cat(parts, 2).unflatten(2, (height, width)) for parts in zip(*rendered, strict=True))
        return Views(colors.movedim(1, -1).contiguous(), masks)

    def training_loss(self, state: GeoState, clips: Clips) -> tuple[Tensor, GeoState]:
        """A repeated view counts here like any other."""
        scenes, views = clips.images.shape[:2]
        rows = torch.arange(scenes * views, device=self.device).view(scenes, views).T[: clips.observed]
        images = clips.images[:, : clips.observed].transpose(0, 1).contiguous().movedim(-1, 2)
        # The tokens do not depend on the state, so one call encodes all the observed views.
        encoded = self.encoder(View(images.flatten(0, 1), clips.viewpoints.select(rows.flatten())))
        outcomes = []
        for order, tokens in enumerate(zip(*(field.split(scenes) for field in encoded), strict=True)):
            view = View(images[order], clips.viewpoints.select(rows[order]))
            before = Scene(state.background, state.tracks)
            (after, outcome), lit = self._track(state, Tokens(*tokens), view), is_lit(view.images, self.config)
            outcomes.append(outcome._replace(scene=where_state(lit, outcome.scene, before)))
            state = where_state(lit, after, state)
        loss = clip_loss(outcomes, clips, self.decoder, self.config)
        return loss, state._replace(last_view=torch.zeros_like(state.last_view))
