"""ORSA-T for any world: it knows no unit, no origin, and no rule about colour or shape."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.models.any import slots as layout
from orsa_gym.models.any.attention import expanded, shares
from orsa_gym.models.any.augment import recolored
from orsa_gym.models.any.cameras import Cameras
from orsa_gym.models.any.config import FAN_SIZE, AnyConfig
from orsa_gym.models.any.decoder import Decoder, composite
from orsa_gym.models.any.encoder import STRIDE
from orsa_gym.models.any.losses import WEIGHTS, Truth, total, view_losses
from orsa_gym.models.any.pairs import NEVER
from orsa_gym.models.any.perception import Detections, Perception, Surroundings, typical_range
from orsa_gym.models.any.refiner import Refined, Refiner, forget_absent, match_nearest
from orsa_gym.models.any.slots import PARTS, PRESENT
from orsa_gym.models.any.tracks import Tracks
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.recipe import Recipe, Schedule
from orsa_gym.models.interface.tensors import Clips, Decomposition, Frames, Labels, Views
from orsa_gym.spec import SlotSpec

_MOST_ASPECT = 4  # a longer image loses its ends


class LastView(NamedTuple):
    eyes: Tensor  # (B, 3), in the caller's world with z up
    level_axes: Tensor  # (B, 3, 3)
    color: Tensor  # (B, 3)
    free: Tensor  # (B, FAN_SIZE)
    queries: Tensor  # (B, M, Q), of its slots
    owners: Tensor  # (B, K - 1, M), 1 where a remembered slot took one of them


class AnyState(NamedTuple):
    """Tracks are measured from the first view's camera, in units of its height, or of its typical depth."""

    origins: Tensor  # (B, 3)
    units: Tensor  # (B,), 0 before the first view
    tracks: Tracks
    last: LastView


class AnyOrsa(SlotModel[AnyConfig, AnyState]):
    config_class = AnyConfig
    recipe = Recipe(
        steps=1_000,
        batch_size=8,
        observed=(4, 4),
        schedule=Schedule(6e-4, warmup_steps=20, decay_share=0.7),
        max_gradient_norm=1.0,
        muon=True,
        small_operations=True,
    )
    reads_depths = learns_from_labels = suits_any_world = True

    def __init__(self, config: AnyConfig) -> None:
        super().__init__(config)
        self.perception, self.refiner, self.decoder = Perception(config), Refiner(config), Decoder()
        # The refiner learns from long episodes of many worlds, which a fine-tuning's data would make it forget.
        self.refiner.requires_grad_(False)

    @cached_property
    def spec(self) -> SlotSpec:
        return SlotSpec(self.config.slot_size, PARTS, bounded=True, background=True)

    def working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        shorter = max(min(*size, self.config.largest_side), min(self.config.image_size))
        height, width = (STRIDE * round(shorter * min(side / min(size), _MOST_ASPECT) / STRIDE) for side in size)
        return height, width

    def initial_state(self, batch_size: int, num_slots: int) -> AnyState:
        def zeros(*shape: int) -> Tensor:
            return torch.zeros(batch_size, *shape, device=self.device)

        count = max(self.config.view_slots, num_slots - 1)
        queries, owners = zeros(count, 2 * self.config.key_size + 1), zeros(num_slots - 1, count)
        last = LastView(zeros(3), zeros(3, 3), zeros(3), zeros(FAN_SIZE), queries, owners)
        return AnyState(zeros(3), zeros(), Tracks.empty(batch_size, num_slots - 1, self.config, self.device), last)

    def step(self, state: AnyState, frames: Frames) -> AnyState:
        cameras, depths = Cameras.of(frames.viewpoints, *frames.images.shape[1:3]), frames.depths
        first_units = cameras.heights
        if depths is not None:
            first_units = torch.where(first_units > 0, first_units, typical_range(depths))
        origins = torch.where(state.units[:, None] > 0, state.origins, cameras.eyes)
        units = torch.where(state.units > 0, state.units, first_units)
        own = cameras._replace(eyes=(cameras.eyes - origins) / units[:, None], heights=cameras.heights / units)
        depths = None if depths is None else depths / units[:, None, None]

        _, grouping, found, around = self.perception(frames.images, own, depths, state.last.queries.shape[1])  # Eq. 1-4
        tracks, (matched, born), _ = self.refine(state.tracks, found, own, around)  # Eq. 5-8
        last = LastView(cameras.eyes, cameras.level_axes(), around.color, around.free, grouping.queries, matched + born)
        return AnyState(origins, units, forget_absent(tracks, self.config), last)

    def refine(self, tracks: Tracks, found: Detections, cameras: Cameras, around: Surroundings) -> Refined:
        if self.config.transformer:
            return self.refiner(tracks, found, cameras, around)
        return match_nearest(tracks, found, cameras, self.config)

    def read_slots(self, state: AnyState) -> Tensor:
        """The background and every free slot have the last camera's position."""
        last, units = state.last, torch.where(state.units > 0, state.units, 1)[:, None]
        objects = layout.object_slots(state.tracks, (last.eyes - state.origins) / units, last.level_axes)
        slots = torch.cat([layout.background_slot(last.color, last.free, self.config.slot_size), objects], 1)
        offsets, rest = slots.tensor_split([PARTS["position"].stop], -1)
        return torch.cat([last.eyes[:, None] + units[..., None] * offsets, rest], -1)

    def read_presence(self, slots: Tensor) -> Tensor:
        return slots[..., PARTS["presence"].start]

    def decompose(self, state: AnyState, frames: Frames) -> Decomposition:
        """The masks are the slot attention's. The reconstruction paints them in the slots' colours."""
        owners = state.last.owners * (state.tracks.presence.sigmoid() > PRESENT)[..., None]
        objects = owners @ self._view_masks(state.last.queries, owners.sum(1) > 0, frames).flatten(2)
        masks = torch.cat([1 - objects.sum(1, keepdim=True), objects], 1).clamp(min=0)
        rgb = masks.mT @ self.read_slots(state)[..., PARTS["color"]]
        return Decomposition(masks.unflatten(2, frames.images.shape[1:3]), rgb.view_as(frames.images))

    def render(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        offsets = slots[:, 1:, PARTS["position"]] - viewpoints.positions[:, None]
        logits = self.decoder(
            offsets, layout.radii_of(slots), slots[:, 1:, PARTS["shape"]], viewpoints.rays(height, width)
        )
        masks = composite(logits.sigmoid() * (slots[:, 1:, PARTS["presence"]] > PRESENT), offsets.norm(dim=-1))
        rgb = masks.mT @ slots[..., PARTS["color"]]
        return Views(rgb.unflatten(1, (height, width)), masks.unflatten(2, (height, width)))

    def training_loss(self, state: AnyState, clips: Clips) -> tuple[Tensor, AnyState]:
        """Fine-tunes perception and the decoder: on the labels, or without them on its own masks where views agree."""
        (_, views, height, width, _), labels = clips.images.shape, clips.labels
        if labels is None:
            labels, state = self._own_labels(state, clips)
        cameras = Cameras.of(clips.viewpoints, height, width)
        images, depths = recolored(clips.images, clips.rng, 0.5).flatten(0, 1), _flat(clips.depths)
        count = max(self.config.view_slots, state.last.queries.shape[1])
        percept = self.perception(images, cameras, depths, count)
        truth = Truth(views, labels.masks.flatten(0, 1), _flat(labels.positions), _flat(labels.radii))
        return total(view_losses(percept, self.decoder, cameras, truth, clips.rng), WEIGHTS), state

    def _view_masks(self, queries: Tensor, kept: Tensor, frames: Frames) -> Tensor:
        """(B, M, H, W), among the view's slots that are `kept`."""
        cameras, (height, width) = Cameras.of(frames.viewpoints, *frames.images.shape[1:3]), frames.images.shape[1:3]
        features = self.perception.encoder(
            frames.images, cameras, None if frames.depths is None else cameras.ranges(frames.depths)
        )
        logits = torch.where(kept[..., None], queries @ expanded(features.keys.flatten(2)), NEVER)
        masks = shares(logits) * features.foreground.sigmoid().flatten(1)[:, None]
        return functional.pixel_shuffle(masks.view(len(masks), -1, height // 2, width // 2), 2)

    @torch.no_grad()
    def _own_labels(self, state: AnyState, clips: Clips) -> tuple[Labels, AnyState]:
        """Only an object that two views show, and that is still present after the last, counts."""
        states, masks = [], []
        for view in range(clips.images.shape[1]):
            states.append(state := self.step(state, clips.frames(view)))
            masks.append(self.decompose(state, clips.frames(view)).masks.max(1).indices)
        labels = torch.stack(masks, 1)
        agreed = functional.pad((state.tracks.sightings > 1) & (state.tracks.presence > 0), (1, 0), value=True)
        counted = agreed.gather(1, labels.flatten(1)).view_as(labels)
        slots = torch.stack([self.read_slots(each) for each in states], 1)
        radii = layout.radii_of(slots.flatten(0, 1)).unflatten(0, slots.shape[:2])
        return Labels(torch.where(counted, labels, -1), slots[:, :, 1:, PARTS["position"]], radii), state


def _flat(values: Tensor | None) -> Tensor | None:
    return None if values is None else values.flatten(0, 1)
