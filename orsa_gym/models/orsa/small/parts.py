"""The paper's layers, smaller, with each pixel's ray as its positional encoding. Equation numbers are the paper's."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.devices import is_eager_on_cpu
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.layers import Heavy, convolution
from orsa_gym.models.orsa.algorithm import Update
from orsa_gym.models.orsa.parts import ImplicitSlotAttention
from orsa_gym.models.orsa.small.config import SmallConfig

PATCH = 4  # pixels along a token's side
_VIEW_SIZE, _POSE_SIZE, _RAY_SIZE = 32, 15, 11
_BEND_SIZE = 96
# With these, weights of ordinary size give sharp outlines, full colours, and sharp edges between walls and floor.
_MASK_GAIN, _COLOR_GAIN, _RAY_GAIN = 4.0, 2.0, 6.0


def smooth_mlp(*sizes: int) -> nn.Sequential:
    """With SiLUs, which fit products and quotients better than ReLUs do, and weights that keep the signal's size."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        linear = nn.Linear(inputs, outputs)
        nn.init.normal_(linear.weight, std=math.sqrt((2 if layers else 1) / inputs))
        layers.extend([nn.SiLU(), linear] if layers else [linear])
    return layers


def pose_vectors(viewpoints: Viewpoints) -> Tensor:
    """(N, 15): the rotation and the position, and the translation of the inverse pose."""
    inverse = (viewpoints.positions[:, None] @ viewpoints.rotations)[:, 0]
    return torch.cat([2 * viewpoints.rotations.flatten(1), viewpoints.positions, inverse], 1) / 2


def ray_vectors(viewpoints: Viewpoints, height: int, width: int, pixels: Tensor | None = None) -> Tensor:
    """(N, R, 11): each pixel's place in the image, and its ray's direction, moment (Plücker's) and origin."""
    directions = viewpoints.rays(height, width, pixels)
    local, origins = directions @ viewpoints.rotations, viewpoints.positions[:, None].expand_as(directions)
    places = local[..., :2] / local[..., 2:]
    return torch.cat([6 * places, directions, origins.cross(directions, dim=2) / 2, origins / 2], 2)


class Encoder(nn.Module):
    """Eq. 1-3, with a token for each patch. It owns the viewpoint MLP, which the decoder's input shares."""

    def __init__(self, config: SmallConfig) -> None:
        super().__init__()
        width, size = config.width, config.token_size
        self.cnn = Heavy(convolution(3, width // 2, 4, 2, 1), nn.ReLU(True), convolution(width // 2, width, 4, 2, 1))
        for dilation in (1, 2):
            layer = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
            with torch.no_grad():
                layer.weight[:, :, 1, 1] += torch.eye(width)
            self.cnn.extend([nn.ReLU(True), layer])
        self.cnn.extend([nn.ReLU(True), convolution(width, size, 1)])
        self.position = nn.Linear(_RAY_SIZE, size, bias=False)
        self.viewpoint = smooth_mlp(_POSE_SIZE, 128, _VIEW_SIZE)
        # The MLP's first layer is in two parts, so that the viewpoint's is worked out once for all tokens.
        self.of_features, self.of_viewpoint = nn.Linear(size, size, bias=False), nn.Linear(_VIEW_SIZE, size)
        self.project = nn.Sequential(nn.ReLU(True), nn.Linear(size, size), nn.LayerNorm(size))

    def forward(self, pixels: Tensor, viewpoints: Viewpoints) -> tuple[Tensor, Tensor]:
        """Keys and values are the tokens themselves: the query and the GRU take in any linear map of them."""
        grid = self.cnn(pixels.permute(0, 3, 1, 2) * 4 - 2)
        features = grid.flatten(2).mT + self.position(ray_vectors(viewpoints, *grid.shape[2:]))  # Eq. 1
        tokens = self.project(self.of_features(features) + self.of_viewpoint(self.view(viewpoints))[:, None])  # Eq. 3
        return tokens, tokens

    def view(self, viewpoints: Viewpoints) -> Tensor:
        return self.viewpoint(pose_vectors(viewpoints))  # Eq. 2


@torch.no_grad()
def slot_attention(config: SmallConfig) -> ImplicitSlotAttention:
    """Eq. 4. It starts out keeping most of each slot."""
    size = config.slot_size
    attention = ImplicitSlotAttention(size, config.token_size, config.hidden_size, config.iterations, epsilon=1e-4)
    attention.gru.bias_hh[size : 2 * size] = 1
    attention.residual[1][-1].weight.mul_(0.1)  # type: ignore[index]
    return attention


class Layer(nn.Module):
    """A pre-norm layer of a transformer encoder, which can leave out the outputs that nothing reads."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm, self.mix = heads, nn.LayerNorm(size), nn.Linear(size, size)
        self.query, self.key, self.value = (nn.Linear(size, size) for _ in range(3))
        self.mlp = nn.Sequential(nn.LayerNorm(size), smooth_mlp(size, 2 * size, size))
        # It starts near the identity, with each slot attending to those that are like it.
        with torch.no_grad():
            self.key.weight.copy_(nn.init.orthogonal_(self.query.weight))
            self.mix.weight.mul_(0.1)
            self.mlp[1][-1].weight.mul_(0.05)  # type: ignore[index]

    def forward(self, sequence: Tensor, readable: Tensor, last: int) -> Tensor:
        normed = self.norm(sequence)
        parts = self.query(normed[:, -last:]), self.key(normed), self.value(normed)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, readable[:, None, None])
        sequence = sequence[:, -last:] + self.mix(attended.transpose(1, 2).flatten(2))
        return sequence + self.mlp(sequence)


class Refiner(nn.Module):
    """Eq. 5-8, over [I, the window of earlier slot sets, the update]. It starts near the identity."""

    def __init__(self, config: SmallConfig) -> None:
        super().__init__()
        size = config.transformer_size
        self.initial_token = nn.Parameter(torch.randn(config.num_slots, config.slot_size) / 2)
        self.embed = nn.Linear(config.slot_size, size)
        self.layers = nn.ModuleList(Layer(size, config.heads) for _ in range(config.transformer_layers))
        # The last norm bounds the slots, however long an episode is.
        self.norm, self.read = nn.LayerNorm(size), nn.Linear(size, config.slot_size)
        with torch.no_grad():
            gain = 2 * math.sqrt(size / config.slot_size)
            self.read.weight.copy_(nn.init.orthogonal_(self.embed.weight, gain).T / gain**2)
        angles = torch.arange(config.window + 1, -1, -1)[:, None] / 100 ** torch.linspace(0, 1, size // 2)
        self.ages = nn.Buffer(torch.cat([angles.sin(), angles.cos() - 1], 1)[:, None], persistent=False)

    def forward(self, history: Tensor, filled: Tensor, update: Update) -> Tensor:
        scenes, window, num_slots, _ = history.shape
        # On the CPU it costs nothing to ask how much of the window any scene has filled.
        used = int(filled.max()) if is_eager_on_cpu(filled) else window
        initial = self.initial_token[:num_slots].expand(scenes, 1, -1, -1)
        blocks = self.embed(torch.cat([initial, history[:, window - used :], update.slots[:, None]], 1))  # Eq. 5
        sequence = (blocks + torch.cat([self.ages[:1], self.ages[-used - 1 :]])).flatten(1, 2)  # Eq. 6
        needed = functional.pad(torch.arange(used, -1, -1, device=filled.device), (1, 0))  # views, for each block
        readable = needed.repeat_interleave(num_slots) <= filled[:, None]
        for depth, layer in enumerate(self.layers, 1):
            sequence = layer(sequence, readable, num_slots if depth == len(self.layers) else sequence.shape[1])  # Eq. 7
        return self.read(self.norm(sequence))  # Eq. 8


class Decoder(nn.Module):
    """Eq. 9-10: a spatial broadcast decoder of 1x1 convolutions, so that it can draw any pixels alone."""

    def __init__(self, config: SmallConfig) -> None:
        super().__init__()
        hidden, width, inner = config.hidden_size, config.decoder_width, 2 * config.decoder_width // 3
        self.project = smooth_mlp(config.slot_size + _VIEW_SIZE, hidden, hidden, hidden, width)
        self.position = nn.Linear(_RAY_SIZE, width, bias=False)
        self.bend = smooth_mlp(_RAY_SIZE, _BEND_SIZE, _BEND_SIZE, width)
        self.cnn = Heavy()
        for inputs, outputs in pairwise((width, inner, inner, 4)):
            self.cnn.extend([nn.ReLU(True), nn.Linear(inputs, outputs)] if self.cnn else [nn.Linear(inputs, outputs)])
        with torch.no_grad():
            self.position.weight[:, :2].normal_(std=0.5)
            self.position.weight[:, 2:] = 0
            for layer in (self.bend[-1], self.cnn[-1]):
                layer.weight.mul_(0.2)  # type: ignore[operator]

    def in_view(self, slots: Tensor, view: Tensor) -> Tensor:
        """z^view (N, K, C), from slots (N, K, D) and encoded viewpoints (N, 32)."""
        return self.project(torch.cat([2 * slots, view[:, None].expand(-1, slots.shape[1], -1)], 2))

    def forward(self, codes: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
        """Colours (N, R, 3) and log masks (N, K, R), from z^view and rays (N, R, 11)."""
        bent = self.bend(torch.cat([rays[..., :2], _RAY_GAIN * rays[..., 2:]], 2))
        broadcast = codes[:, :, None] + (self.position(rays) + bent)[:, None]
        layers = self.cnn(broadcast.relu_().flatten(0, 2)).T.unflatten(1, broadcast.shape[:3]).contiguous()
        log_masks = (_MASK_GAIN * layers[3]).log_softmax(1)
        return _COLOR_GAIN * (layers[:3] * log_masks.exp()).sum(2).permute(1, 2, 0) + 0.5, log_masks
