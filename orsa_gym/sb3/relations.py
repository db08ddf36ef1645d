"""What a policy needs where a cue and a bearing are not enough: likeness between slots, and places in the world."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.layers import mlp

_LENGTH = 3.0  # of the world, that counts as 1 in the network's inputs
_SCORE_GAIN, _METRIC_GAIN, _LIKENESS_GAIN = 1.0, 4.0, 15.0
_LEAST_LIKENESS, _ITSELF = -10.0, -1e3  # logarithms: for a slot with no other, and a weight of exactly 0


class Relations(nn.Module):
    """Sees where in the world each slot and the agent are, and how like each slot is to others that it learns to heed.

    Its outputs start at zero. Which slots to heed, in which numbers to compare, and whether likeness is good are
    learned from reward.
    """

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.describe = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.locate = mlp(6, 2 * width, width)
        self.relate = mlp(width, 2 * width, width + 2, start_at_zero=True)
        self.metric, self.likeness = nn.Parameter(torch.zeros(size + 1)), nn.Parameter(torch.zeros(1))

    def forward(
        self, numbers: Tensor, content: Tensor, log_presence: Tensor, agent: Tensor, positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Features (B, K, W) and scores (B, K, 1), from numbers (B, K, N) and their embedding (B, K, W)."""
        places, heights = positions.split([2, 1], -1)
        standpoint = torch.cat([agent[:, :2] / _LENGTH, agent[:, 2:]], -1)[:, None].expand(-1, places.shape[1], -1)
        situated = self.describe(content) + self.locate(torch.cat([places / _LENGTH, standpoint], -1))
        features, scores, heed = self.relate(situated).split([content.shape[-1], 1, 1], -1)
        log_heed = functional.logsigmoid(_SCORE_GAIN * heed.mT) + log_presence[:, None]
        likeness = self._log_likeness(torch.cat([numbers, heights], -1), log_heed)
        return features, _SCORE_GAIN * scores + _LIKENESS_GAIN * self.likeness * likeness

    def _log_likeness(self, numbers: Tensor, log_heed: Tensor) -> Tensor:
        """A Gaussian kernel with a learned width for each number, summed over the other slots: (B, K, 1)."""
        points = numbers * (_METRIC_GAIN * self.metric).exp()
        squares = points.square().sum(-1, keepdim=True)
        pairs = log_heed - (squares + squares.mT - 2 * points @ points.mT)
        pairs = pairs + _ITSELF * torch.eye(pairs.shape[1], device=pairs.device)
        return functional.pad(pairs, (0, 1), value=_LEAST_LIKENESS).logsumexp(-1, keepdim=True)
