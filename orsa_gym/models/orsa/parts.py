"""The paper's layers. Where it gives no size, Slot Attention's and SlotFormer's are used."""

import math

import torch
from torch import Tensor, nn

from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.tensors import Views
from orsa_gym.models.layers import GridEmbedding, Heavy, mlp, straight_through
from orsa_gym.models.orsa.algorithm import Tokens, Update
from orsa_gym.models.orsa.config import OrsaConfig

_VIEW_SIZE, _HIDDEN_SIZE = 32, 128
_TRANSFORMER_SIZE, _TRANSFORMER_LAYERS, _HEADS = 128, 4, 8
_UPSAMPLINGS = 3


class Encoder(nn.Module):
    """Eq. 1-3. It owns the viewpoint MLP, which the decoder's input shares."""

    def __init__(self, config: OrsaConfig) -> None:
        super().__init__()
        width = config.width
        self.cnn = Heavy()
        for channels in (3, width, width, width):
            self.cnn.extend([nn.Conv2d(channels, width, 5, padding=2), nn.ReLU()])
        self.cnn.append(GridEmbedding(width))
        self.viewpoint = mlp(12, _HIDDEN_SIZE, _VIEW_SIZE)
        self.project = nn.Sequential(mlp(width + _VIEW_SIZE, width, width), nn.LayerNorm(width))
        self.key = nn.Linear(width, config.slot_size, bias=False)
        self.value = nn.Linear(width, config.slot_size, bias=False)

    def forward(self, pixels: Tensor, viewpoints: Viewpoints) -> tuple[Tensor, Tensor]:
        features = self.cnn(pixels.permute(0, 3, 1, 2) * 2 - 1).flatten(2).mT  # Eq. 1
        tokens = self.project(self.with_viewpoint(features, viewpoints))  # Eq. 3
        return self.key(tokens), self.value(tokens)

    def with_viewpoint(self, vectors: Tensor, viewpoints: Viewpoints) -> Tensor:
        """Append the encoded viewpoint (Eq. 2) to each of the vectors (B, N, C)."""
        return torch.cat([vectors, self.viewpoint(viewpoints.vectors())[:, None].expand(-1, vectors.shape[1], -1)], -1)


class ImplicitSlotAttention(nn.Module):
    """Eq. 4. Only the last iteration is differentiated, and its input's gradient goes on to the previous slots."""

    def __init__(
        self, size: int, token_size: int, hidden_size: int = _HIDDEN_SIZE, iterations: int = 3, epsilon: float = 1e-8
    ) -> None:
        super().__init__()
        self.iterations, self.epsilon = iterations, epsilon
        self.query = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, token_size, bias=False))
        self.gru = nn.GRUCell(token_size, size)
        self.residual = nn.Sequential(nn.LayerNorm(size), mlp(size, hidden_size, size))

    def forward(self, previous: Tensor, tokens: Tokens) -> Update:
        slots = previous
        with torch.no_grad():
            for _ in range(self.iterations):
                slots = self._iterate(slots, tokens).slots
        return self._iterate(straight_through(slots, previous), tokens)

    def _iterate(self, slots: Tensor, tokens: Tokens) -> Update:
        log_attention = (self.query(slots) @ tokens.keys.mT / math.sqrt(tokens.keys.shape[-1])).log_softmax(1)
        weights = log_attention.exp() + self.epsilon
        inputs = weights @ tokens.values / weights.sum(-1, keepdim=True)
        slots = self.gru(inputs.flatten(0, 1), slots.flatten(0, 1)).view_as(slots)
        return Update(slots + self.residual(slots), log_attention)


class Refiner(nn.Module):
    """Eq. 5-8, over [I, the window of earlier slot sets, the update]."""

    def __init__(self, config: OrsaConfig) -> None:
        super().__init__()
        self.initial_token = nn.Parameter(torch.randn(config.num_slots, config.slot_size))
        self.embed = nn.Linear(config.slot_size, _TRANSFORMER_SIZE)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                _TRANSFORMER_SIZE, _HEADS, 4 * _TRANSFORMER_SIZE, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(_TRANSFORMER_LAYERS)
        )
        self.read = nn.Linear(_TRANSFORMER_SIZE, config.slot_size)

    def forward(self, history: Tensor, filled: Tensor, update: Update) -> Tensor:
        scenes, window, num_slots, _ = history.shape
        initial = self.initial_token[:num_slots].expand(scenes, 1, -1, -1)
        blocks = self.embed(torch.cat([initial, history, update.slots[:, None]], 1))  # Eq. 5
        # I has index 0 and the views count up from 1, past the part of the window that no view has filled.
        indices = torch.arange(window + 2, device=history.device) - (window - filled[:, None])
        unfilled = indices < 1
        indices[:, 0], unfilled[:, 0] = 0, False
        sequence = (blocks + _sinusoid(indices)[:, :, None]).flatten(1, 2)  # Eq. 6
        for layer in self.layers:
            sequence = layer(sequence, src_key_padding_mask=unfilled.repeat_interleave(num_slots, 1))  # Eq. 7
        return self.read(sequence[:, -num_slots:])  # Eq. 8


class BroadcastDecoder(nn.Module):
    """Eq. 9-10, from slots that already have the viewpoint appended."""

    def __init__(self, config: OrsaConfig) -> None:
        super().__init__()
        size, width = config.slot_size, config.width
        self.image_size = config.image_size
        self.project = mlp(size + _VIEW_SIZE, _HIDDEN_SIZE, size)
        self.cnn = Heavy(GridEmbedding(size))
        for channels in [size] + (_UPSAMPLINGS - 1) * [width]:
            self.cnn.extend([nn.ConvTranspose2d(channels, width, 5, 2, padding=2, output_padding=1), nn.ReLU()])
        self.cnn.extend([nn.Conv2d(width, width, 5, padding=2), nn.ReLU(), nn.Conv2d(width, 4, 3, padding=1)])

    def forward(self, slots: Tensor) -> Views:
        height, width = self.image_size
        grid = [math.ceil(side / 2**_UPSAMPLINGS) for side in self.image_size]
        broadcast = self.project(slots).flatten(0, 1)[..., None, None].expand(-1, -1, *grid)
        layers = self.cnn(broadcast)[..., :height, :width].unflatten(0, slots.shape[:2])
        masks = layers[:, :, 3].softmax(1)
        return Views(((layers[:, :, :3] + 1) / 2 * masks[:, :, None]).sum(1).permute(0, 2, 3, 1), masks)


def _sinusoid(indices: Tensor) -> Tensor:
    exponents = torch.arange(0, _TRANSFORMER_SIZE, 2, device=indices.device) / _TRANSFORMER_SIZE
    angles = indices[..., None] / 10_000**exponents
    return torch.cat([angles.sin(), angles.cos()], -1)
