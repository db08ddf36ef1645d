"""ORSA-T with the paper's network and loss."""

import torch
from torch import Tensor, nn

from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.tensors import Clips, Frames, Views
from orsa_gym.models.orsa.algorithm import Orsa, OrsaState, Steps
from orsa_gym.models.orsa.config import OrsaConfig
from orsa_gym.models.orsa.parts import BroadcastDecoder, Encoder, ImplicitSlotAttention, Refiner


class PaperOrsa(Orsa[OrsaConfig, OrsaState]):
    config_class = OrsaConfig
    starts_are_learned = True
    encoder: Encoder

    def __init__(self, config: OrsaConfig) -> None:
        super().__init__(config)
        self.initial = nn.Parameter(torch.randn(config.num_slots, config.slot_size))
        self.encoder = Encoder(config)
        self.slot_attention = ImplicitSlotAttention(config.slot_size, config.slot_size)
        self.refiner = Refiner(config) if config.transformer else None
        self.decoder = BroadcastDecoder(config)

    def initial_state(self, batch_size: int, num_slots: int) -> OrsaState:
        return self._start(batch_size, num_slots)

    def step(self, state: OrsaState, frames: Frames) -> OrsaState:
        return self._observe(state, frames)

    def read_slots(self, state: OrsaState) -> Tensor:
        return state.history[:, -1]

    def training_loss(self, state: OrsaState, clips: Clips) -> tuple[Tensor, OrsaState]:
        return self._loss(state, clips)

    def _initial_slots(self, num_slots: int) -> Tensor:
        return self.initial[:num_slots]

    def render(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        return self.decoder(self.encoder.with_viewpoint(slots, viewpoints))

    def _view_errors(self, slots: Tensor, clips: Clips, steps: Steps) -> tuple[Tensor, float]:
        drawn = self.render(slots.flatten(0, 1), clips.viewpoints, *self.config.image_size).rgb
        return (drawn.reshape_as(clips.images) - clips.images).square().mean((2, 3, 4)), 0.0
