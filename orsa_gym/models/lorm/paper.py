"""LORM with the paper's network and loss. Where it gives no size, STEVE's is used."""

import math
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from orsa_gym.models.interface.tensors import Views
from orsa_gym.models.layers import GridEmbedding, Heavy, convolution, mlp, straight_through
from orsa_gym.models.lorm.algorithm import VIEW_SIZE, Lorm
from orsa_gym.models.lorm.attention import SlotEncoder, paired
from orsa_gym.models.lorm.config import LormConfig
from orsa_gym.models.lorm.dvae import Dvae, sample_tokens, temperature

_COOLING_SHARE = 0.288  # 30,000 steps of the published run


class PatchDecoder(nn.Module):
    """Section 3.2. Fully connected layers give each slot's feature and mask for each patch."""

    def __init__(self, config: LormConfig, patches: int, vocabulary: int) -> None:
        super().__init__()
        size, hidden, feature = VIEW_SIZE + config.slot_size, 8 * config.width, 3 * config.width
        self.places = nn.Parameter(torch.randn(patches, size))
        self.patch = Heavy(mlp(size, hidden, hidden, hidden, feature + 1))
        self.tokens = Heavy(mlp(feature, hidden, vocabulary))

    def forward(self, slots: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens' logits (B, V, L, vocabulary), and the masks (B, V, K, L)."""
        layers = self.patch(paired(codes, slots)[..., None, :] + self.places)
        masks = layers[..., :1].softmax(2)
        return self.tokens((masks * layers[..., 1:]).sum(2)), masks[..., 0]


class PaperLorm(Lorm):
    single_view_share = 100 / 500  # epochs

    def __init__(self, config: LormConfig) -> None:
        super().__init__(config)
        width, vocabulary = config.width, config.width**2
        self.start = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2, config.slot_size)))  # mean, log deviation
        self.view_encoder = Heavy()
        for inputs, outputs in pairwise((3, *4 * [width])):
            self.view_encoder.extend([convolution(inputs, outputs, 3, 2, padding=1), nn.ReLU()])
        cells = math.prod(math.ceil(side / 16) for side in config.image_size)
        self.view_encoder.extend([nn.Flatten(), mlp(width * cells, 2 * width, VIEW_SIZE)])
        features = Heavy(convolution(3, width, 5, 2, padding=2))
        for _ in range(3):
            features.extend([nn.ReLU(), convolution(width, width, 5, padding=2)])
        features.extend([GridEmbedding(width), nn.Conv2d(width, width, 1), nn.ReLU(), nn.Conv2d(width, width, 1)])
        self.slot_encoder = SlotEncoder(features, width, config.slot_size)
        self.decoder, self.dvae = PatchDecoder(config, math.prod(self.patches), vocabulary), Dvae(width, vocabulary)

    def _starts(self, noise: Tensor) -> Tensor:
        return self.start[0] + self.start[1].exp() * noise

    def _draw(self, slots: Tensor, view_codes: Tensor) -> Views:
        logits, masks = self.decoder(slots, view_codes[:, None])
        chances = logits[:, 0].mT.unflatten(2, self.patches).softmax(1)
        likeliest = torch.zeros_like(chances).scatter(1, chances.argmax(1, keepdim=True), 1)
        rgb = self.dvae.decoder(straight_through(likeliest, chances))
        return Views(rgb.permute(0, 2, 3, 1), masks[:, 0].unflatten(2, self.patches))

    def _errors(self, frames: Tensor, starts: Tensor, progress: float, rng: Generator | None) -> tuple[Tensor, Tensor]:
        """Section 3.3: sums over a scene's views, pixels and patches."""
        images, (slots, codes) = frames.flatten(0, 1).permute(0, 3, 1, 2), self._encode(frames, starts)
        tokens = sample_tokens(self.dvae.encoder(images), temperature(progress / _COOLING_SHARE), rng)
        reconstruction = (self.dvae.decoder(tokens) - images).square().sum()
        logits = self.decoder(slots, codes)[0].flatten(0, 2)
        cross_entropy = functional.cross_entropy(logits, tokens.argmax(1).flatten(), reduction="sum")
        return (reconstruction + cross_entropy) / len(frames), slots
