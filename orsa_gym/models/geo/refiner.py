"""Eq. 5-8: one transformer layer over [I, the window of earlier slot sets, the update]."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.belief import SIZE, variances
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.sight import visibility
from orsa_gym.models.geo.slots import COVARIANCE, EVIDENCE, OBJECTNESS, lowered_slowly, object_rows, size_of
from orsa_gym.models.layers import mlp
from orsa_gym.models.orsa.algorithm import Update

_HEADS = 2
_LARGEST_CHANGE = 0.1


class Refiner(nn.Module):
    """Corrects the objects in view. A slot finds its own past by a bias and not by a label, so any number works.

    Each head's key and value projections are folded into `query` and `mix`. The heads thus read the earlier slots as
    they are stored, and no layer runs on the history.
    """

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        size = config.slot_size
        self.initial_token = nn.Parameter(0.1 * torch.randn(size))
        self.block_embedding = nn.Parameter(0.3 * torch.randn(config.window + 2, 1, size))
        self.own_bias = nn.Parameter(torch.linspace(0, 6, _HEADS)[:, None])
        self.embed = nn.Linear(size + SIZE, size)
        self.gains = nn.Buffer(torch.ones(size).index_fill(0, torch.arange(3, 8), 8.0), persistent=False)
        self.query = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, _HEADS * size))
        self.mix = nn.Linear(_HEADS * size, size)
        self.feed = nn.Sequential(nn.LayerNorm(size), mlp(size, 2 * size, size))
        self.read = mlp(size, size_of(slice(COVARIANCE.start), size), start_at_zero=True)

    def forward(self, history: Tensor, filled: Tensor, update: Update) -> Tensor:
        slots = update.slots
        blocks = torch.cat([self.initial_token.expand_as(slots)[:, None], history, slots[:, None]], 1)
        blocks = self.block_embedding.addcmul(blocks, self.gains)  # Eq. 5-6
        # Only the update's block is read, so only it asks.
        spread = variances(slots).sqrt()
        latest = self.embed(torch.cat([slots * self.gains, spread.log() + 3], -1))
        latest = latest + self._attend(latest, blocks, filled)  # Eq. 7
        change = self.read(latest + self.feed(latest))  # Eq. 8

        shown = visibility(update.log_attention.detach().exp())
        # A solid moves within the doubt about it.
        limits = functional.pad(2 * spread, (0, change.shape[-1] - SIZE), value=_LARGEST_CHANGE)
        change = change.tanh() * (limits * ((shown / (shown + 1)).square() * object_rows(slots)))
        before, doubt, after = change.tensor_split([OBJECTNESS.start, OBJECTNESS.stop], -1)
        doubt = lowered_slowly(0 * doubt, doubt, history[:, -1, :, EVIDENCE])
        return slots + functional.pad(torch.cat([before, doubt, after], -1), (0, -COVARIANCE.start))

    def _attend(self, latest: Tensor, blocks: Tensor, filled: Tensor) -> Tensor:
        scenes, count, num_slots, size = blocks.shape
        place = torch.arange(count, device=blocks.device)
        unfilled = (place > 0) & (place < count - 1 - filled[:, None])
        own = self.own_bias * torch.eye(num_slots, device=blocks.device)[:, None]
        bias = torch.where(unfilled[:, None, :, None], -torch.inf, own.view(-1, 1, num_slots)).flatten(2)
        context, queries = blocks.flatten(1, 2), self.query(latest).view(scenes, -1, size)
        weights = torch.baddbmm(bias, queries, context.mT, alpha=size**-0.5).softmax(-1)
        return self.mix((weights @ context).view(scenes, num_slots, -1))
