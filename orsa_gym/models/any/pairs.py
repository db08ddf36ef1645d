"""A transformer layer between two sets of slots, whose attention also reads what each pair has in common."""

import torch
from torch import Tensor, nn

from orsa_gym.models.layers import mlp

NEVER = -1e4  # a logit that no softmax picks, and that leaves gradients finite


class PairAttention(nn.Module):
    """Each row attends to the columns, or to nothing. A pair's own vector is both its key and its value."""

    def __init__(self, size: int, pair_size: int) -> None:
        super().__init__()
        self.score = nn.Linear(pair_size, 1)
        self.feed = nn.Sequential(nn.LayerNorm(size + pair_size), mlp(size + pair_size, size, size))

    def forward(self, tokens: Tensor, pairs: Tensor, allowed: Tensor, over: int = 2) -> Tensor:
        """For pairs (B, R, C, P) and a mask (B, R, C): the rows' tokens, or with `over` 1 the columns'."""
        scores = torch.where(allowed[..., None], 3 * self.score(pairs), NEVER)
        weights = torch.cat([scores, torch.zeros_like(scores.narrow(over, 0, 1))], over).softmax(over)
        context = (weights.narrow(over, 0, pairs.shape[over]) * pairs).sum(over)
        return tokens + self.feed(torch.cat([tokens, context], -1))


class PairEmbedding(nn.Module):
    """A pair's vector, from its own features and its two tokens."""

    def __init__(self, features: int, size: int, pair_size: int) -> None:
        super().__init__()
        self.pair = nn.Linear(features, pair_size)
        self.row, self.column = nn.Linear(size, pair_size, bias=False), nn.Linear(size, pair_size, bias=False)

    def forward(self, features: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        return (self.pair(features) + self.row(rows)[:, :, None] + self.column(columns)[:, None]).relu()


def others(count: int, device: torch.device) -> Tensor:
    """A mask (count, count) of the pairs of two different slots."""
    return ~torch.eye(count, dtype=torch.bool, device=device)
