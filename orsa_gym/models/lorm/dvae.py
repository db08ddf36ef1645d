"""The discrete VAE that turns patches into tokens and back, as in STEVE (Singh, Wu and Ahn, 2022)."""

import math

import torch
from torch import Generator, Tensor, nn

from orsa_gym.models.layers import Heavy, convolution, start_grey
from orsa_gym.models.lorm.algorithm import PATCH

_HOTTEST, _COLDEST = 1.0, 0.1


class Dvae(nn.Module):
    def __init__(self, width: int, vocabulary: int) -> None:
        super().__init__()

        def layers(*kernels: int, outputs: int = width) -> list[nn.Module]:
            return [part for k in kernels for part in (convolution(width, outputs, k, padding=k // 2), nn.ReLU())]

        self.encoder = Heavy(
            convolution(3, width, PATCH, stride=PATCH), nn.ReLU(), *layers(*6 * [1]), nn.Conv2d(width, vocabulary, 1)
        )
        self.decoder = Heavy(convolution(vocabulary, width, 1), nn.ReLU())
        for _ in range(2):
            self.decoder.extend([*layers(3, 1, 1), *layers(1, outputs=4 * width), nn.PixelShuffle(2)])
        self.decoder.append(start_grey(nn.Conv2d(width, 3, 1)))


def temperature(cooled: float) -> float:
    """On a cosine, for the share `cooled` of the cooling."""
    return _COLDEST + (_HOTTEST - _COLDEST) * (1 + math.cos(math.pi * min(cooled, 1))) / 2


def sample_tokens(logits: Tensor, heat: float, rng: Generator | None) -> Tensor:
    """A Gumbel-softmax over axis 1. Torch's own takes no generator."""
    uniform = torch.rand(logits.shape, generator=rng, device=logits.device).clamp_(min=1e-20)
    return ((logits - uniform.log_().neg_().log_()) / heat).softmax(1)
