"""Algorithm 1 with the small layers, and the paper's loss on a sample of pixels."""

from functools import cached_property

import torch
from torch import Tensor, nn

from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.tensors import Clips, Frames, Views
from orsa_gym.models.orsa.algorithm import Orsa, OrsaState, Steps
from orsa_gym.models.orsa.small.config import SmallConfig
from orsa_gym.models.orsa.small.lessons import Heads, Work, lessons
from orsa_gym.models.orsa.small.parts import Decoder, Encoder, Refiner, ray_vectors, slot_attention
from orsa_gym.models.pixels import choose_pixels
from orsa_gym.spec import SlotSpec

_RAYS_PER_PASS = 2**12  # keeps the decoder's layers in the cache
_READ_OUT = {"position": slice(0, 3), "presence": slice(3, 4), "code": slice(4, None)}


class SmallOrsa(Orsa[SmallConfig, OrsaState]):
    config_class = SmallConfig
    starts_are_learned = True
    learns_from_labels = True
    encoder: Encoder

    def __init__(self, config: SmallConfig) -> None:
        super().__init__(config)
        self.initial = nn.Parameter(torch.randn(config.num_slots, config.slot_size) / 2)
        self.encoder, self.slot_attention, self.decoder = Encoder(config), slot_attention(config), Decoder(config)
        self.refiner = Refiner(config) if config.transformer else None
        self.heads = Heads(config.slot_size, config.decoder_width) if config.read_out else None

    @cached_property
    def spec(self) -> SlotSpec:
        size = self.config.slot_size
        return SlotSpec(size + 4, _READ_OUT, background=True) if self.heads else SlotSpec(size)

    def initial_state(self, batch_size: int, num_slots: int) -> OrsaState:
        return self._start(batch_size, num_slots)

    def step(self, state: OrsaState, frames: Frames) -> OrsaState:
        return self._observe(state, frames)

    def read_slots(self, state: OrsaState) -> Tensor:
        """The read-out is for agents. The network never sees it."""
        slots = state.history[:, -1]
        if not self.heads:
            return slots
        place = self.heads.place(slots)
        return torch.cat(
            [2 * place[..., :3], (4 * place[..., 3:]).sigmoid() * (state.filled > 0)[:, None, None], slots], 2
        )

    def read_presence(self, slots: Tensor) -> Tensor:
        return slots[..., 3] if self.heads else super().read_presence(slots)

    def render(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        """At the training size, whose pixels' encodings it has learned."""
        height, width = self.config.image_size
        codes = self.decoder.in_view(slots[..., -self.config.slot_size :], self.encoder.view(viewpoints))
        passes = ray_vectors(viewpoints, height, width).split(_RAYS_PER_PASS // len(slots) + 1, 1)
        colors, log_masks = zip(*(self.decoder(codes, rays) for rays in passes), strict=True)
        size = height, width
        return Views(torch.cat(colors, 1).unflatten(1, size), torch.cat(log_masks, 2).exp().unflatten(2, size))

    def training_loss(self, state: OrsaState, clips: Clips) -> tuple[Tensor, OrsaState]:
        return self._loss(state, clips)

    def _initial_slots(self, num_slots: int) -> Tensor:
        return self.initial[:num_slots]

    def _view_errors(self, slots: Tensor, clips: Clips, steps: Steps) -> tuple[Tensor, Tensor | float]:
        images, viewpoints, shape = clips.images.flatten(0, 1), clips.viewpoints, slots.shape[:2]
        chosen, (height, width) = choose_pixels(images, clips.rng, self.config.pixels), images.shape[1:3]
        codes = self.decoder.in_view(slots.flatten(0, 1), self.encoder.view(viewpoints))  # Eq. 9
        colors, log_masks = self.decoder(codes, ray_vectors(viewpoints, height, width, chosen))  # Eq. 10
        errors = (colors - images.flatten(1, 2).take_along_dim(chosen[..., None], 1)).square().mean((1, 2))
        # Several processes need a gradient for every weight, whether or not there are labels for the heads.
        penalty = 0 * sum(weight.sum() for weight in self.heads.parameters()) if self.heads else 0.0
        if clips.labels:
            attention = torch.stack([update.log_attention for update in steps.updates], 1)
            drawn = (part.unflatten(0, shape) for part in (codes, chosen, log_masks))
            work = Work(slots[:, : clips.observed], attention, *drawn)
            penalty = penalty + lessons(work, clips.labels, viewpoints, steps.goes_on, self.heads, clips.progress)
        return errors.view(shape), penalty
