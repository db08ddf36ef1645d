"""ORSA-T with the paper's network and loss."""

import torch
from torch import Generator, Tensor, nn

from orsa_gym.models.base import Views
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.orsa.algorithm import Orsa, Steps
from orsa_gym.models.orsa.paper.parts import BroadcastDecoder, Encoder, ImplicitSlotAttention, Refiner


class PaperOrsa(Orsa):
    starts_are_learned = True
    encoder: Encoder

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.initial = nn.Parameter(torch.randn(config.num_slots, config.slot_size))
        self.encoder = Encoder(config)
        self.slot_attention = ImplicitSlotAttention(config)
        self.refiner = Refiner(config) if config.transformer else None
        self.decoder = BroadcastDecoder(config)

    def _initial_slots(self, num_slots: int) -> Tensor:
        return self.initial[:num_slots]

    def _decode(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        return self.decoder(self.encoder.with_viewpoint(slots, viewpoints))

    def _view_errors(
        self, slots: Tensor, pixels: Tensor, viewpoints: Viewpoints, steps: Steps, rng: Generator | None
    ) -> tuple[Tensor, float]:
        drawn = self._decode(slots.flatten(0, 1), viewpoints, *self.config.image_size).rgb
        return (drawn.reshape_as(pixels) - pixels).square().mean((2, 3, 4)), 0.0
