"""MulMON's decoder and refiner."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.layers import Heavy, coordinates, mlp, start_grey
from orsa_gym.models.mulmon.config import MulmonConfig
from orsa_gym.models.mulmon.mixture import EVIDENCE_CHANNELS, Mixture

State = tuple[Tensor, Tensor]

_HIDDEN_SIZE, _PROJECTOR_SIZE = 128, 512
_DECODER_LAYERS = 4


class Decoder(nn.Module):
    """Projects slots to a viewpoint, and draws each with a spatial broadcast decoder."""

    def __init__(self, config: MulmonConfig) -> None:
        super().__init__()
        size, width = config.slot_size, config.width
        self.grid = [side + 2 * _DECODER_LAYERS for side in config.image_size]
        self.viewpoint = mlp(12, _HIDDEN_SIZE, config.view_size)
        self.project = mlp(size + config.view_size, _PROJECTOR_SIZE, size)
        self.first = nn.Conv2d(size + 2, width, 3)
        self.rest = Heavy()
        for _ in range(_DECODER_LAYERS - 1):
            self.rest.extend([nn.ReLU(), nn.Conv2d(width, width, 3)])
        self.rest.extend([nn.ReLU(), start_grey(nn.Conv2d(width, 4, 1))])

    def forward(self, slots: Tensor, viewpoints: Viewpoints) -> Mixture:
        codes = self.viewpoint(viewpoints.vectors())[:, None].expand(-1, slots.shape[1], -1)
        projected = self.project(torch.cat([slots, codes], -1)).flatten(0, 1)
        means, logits = self.rest(self.broadcast(projected)).unflatten(0, slots.shape[:2]).split([3, 1], 2)
        return Mixture(means, logits, logits.softmax(1))

    def broadcast(self, vectors: Tensor) -> Tensor:
        """The first convolution, over vectors (N, D) tiled beside the coordinates. Unpadded, it needs no tiling."""
        of_vectors, of_places = self.first.weight.split([vectors.shape[1], 2], 1)
        height, width = self.grid
        places = functional.conv2d(coordinates(height, width, vectors.device), of_places, self.first.bias)
        return (vectors @ of_vectors.sum((2, 3)).T)[..., None, None] + places


class Refiner(nn.Module):
    """From each slot's evidence, its posterior and that one's gradient, to a change of the posterior."""

    def __init__(self, config: MulmonConfig) -> None:
        super().__init__()
        size, width = config.slot_size, config.width
        self.cnn = Heavy()
        for inputs, outputs in pairwise((EVIDENCE_CHANNELS, width, width, 2 * width, 2 * width)):
            self.cnn.extend([nn.Conv2d(inputs, outputs, 3, 2, padding=1), nn.ReLU()])
        cells = math.prod(math.ceil(side / 16) for side in config.image_size)
        self.summarise = mlp(2 * width * cells, 2 * _HIDDEN_SIZE, _HIDDEN_SIZE)
        self.lstm = nn.LSTMCell(_HIDDEN_SIZE + 4 * size, _HIDDEN_SIZE)
        self.change = nn.Linear(_HIDDEN_SIZE, 2 * size)

    def forward(self, evidence: Tensor, posterior: Tensor, slopes: Tensor, state: State | None) -> tuple[Tensor, State]:
        summary = self.summarise(self.cnn(evidence.flatten(0, 1)).flatten(1))
        numbers = torch.cat([posterior, functional.layer_norm(slopes, slopes.shape[-1:])], -1).flatten(0, 1)
        hidden, cell = self.lstm(torch.cat([summary, numbers], 1), state)
        return self.change(hidden).view_as(posterior), (hidden, cell)
