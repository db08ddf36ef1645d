"""ORSA-T with the paper's network and loss."""

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError
from orsa_gym.models.base import ModelConfig, Views
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.orsa.algorithm import Orsa, Steps
from orsa_gym.models.orsa.paper.parts import BroadcastDecoder, Encoder, ImplicitSlotAttention, Refiner


class PaperOrsa(Orsa):
    has_positions = False
    ignores_repeats = False
    encoder: Encoder

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.initial = nn.Parameter(torch.randn(config.num_slots, config.slot_size))
        self.encoder = Encoder(config)
        self.slot_attention = ImplicitSlotAttention(config)
        self.refiner = Refiner(config) if config.transformer else None
        self.decoder = BroadcastDecoder(config)

    def _initial_slots(self, num_slots: int) -> Tensor:
        if num_slots > len(self.initial):
            raise OrsaError(
                f"{self.config.preset} learns a start for each of its {len(self.initial)} slots: "
                f"num_slots cannot be {num_slots}."
            )
        return self.initial[:num_slots]

    def _presence(self, slots: Tensor) -> Tensor:
        """The paper has no background slot and no empty one, so every slot counts."""
        return slots.new_ones(slots.shape[:-1])

    def _decode(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        views: Views = self.decoder(self.encoder.with_viewpoint(slots, viewpoints))
        if (height, width) == self.config.image_size:
            return views
        rgb = functional.interpolate(views.rgb.permute(0, 3, 1, 2), (height, width), mode="bilinear")
        return Views(rgb.permute(0, 2, 3, 1), functional.interpolate(views.masks, (height, width), mode="bilinear"))

    def _view_errors(
        self, slots: Tensor, pixels: Tensor, viewpoints: Viewpoints, steps: Steps, rng: Generator | None
    ) -> tuple[Tensor, float]:
        drawn = self._decode(slots.flatten(0, 1), viewpoints, *self.config.image_size).rgb
        return (drawn.reshape_as(pixels) - pixels).square().mean((2, 3, 4)), 0.0
