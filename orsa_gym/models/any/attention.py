"""Eq. 4: slot attention splits one view among slots of its own, which start where the encoder expects objects."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.any.config import AnyConfig
from orsa_gym.models.any.encoder import Features
from orsa_gym.models.any.pairs import PairAttention, PairEmbedding, others
from orsa_gym.models.layers import mlp

_CANDIDATES_A_SLOT = 3
_PEAK_LOGIT = 4.0  # of a key that is exactly a slot's own


class Grouping(NamedTuple):
    queries: Tensor  # (B, M, 2 C + 1), for `affinities`
    objectness: Tensor  # (B, M), logits of being the one slot of an object
    tokens: Tensor  # (B, M, T)
    attention: Tensor  # (B, M, N), the share of each cell that a slot has won
    first_masks: Tensor  # (B, M, N), before the slots have met


class Cells(NamedTuple):
    """Each cell, with its pixels weighted by how surely they show an object."""

    weights: Tensor  # (B, 4, N), summing to 1 in each cell
    foreground: Tensor  # (B, 1, N), the share of the cell that shows an object
    keys: Tensor  # (B, C, N)

    @classmethod
    def of(cls, features: Features) -> "Cells":
        shown = features.foreground.sigmoid() + 1e-6
        total = shown.sum(1, keepdim=True)
        weights = (shown / total).detach()
        return cls(weights, total / 4, (features.keys * weights[:, None]).sum(2))


class SlotAttention(nn.Module):
    """Two iterations. Between them the slots attend to each other, so that of several on one object only one stays."""

    def __init__(self, config: AnyConfig) -> None:
        super().__init__()
        size, (fine, coarse, *_) = config.token_size, config.widths
        self.embed = mlp(fine + coarse + config.key_size + 3, size, size)
        self.pairs, self.compete = PairEmbedding(5, size, config.pair_size), PairAttention(size, config.pair_size)
        self.update = mlp(size, size, 2 * config.key_size + 2, start_at_zero=True)

    def forward(self, features: Features, cells: Cells, count: int) -> Grouping:
        basis, (place, scores) = expanded(cells.keys), _seeds(features, cells, count)
        log_gains = features.sharpness.take_along_dim(place, 1)[..., None]
        starts = cells.keys.mT.take_along_dim(place[..., None], 1)
        masks = (_queries(starts, log_gains, _PEAK_LOGIT) @ basis).sigmoid() * cells.foreground

        fixed = masks.detach()
        mass = fixed.sum(2, keepdim=True) + 1e-3
        centres, squares = (fixed @ basis[:, :-1].mT / mass).chunk(2, -1)
        spreads = (squares - centres.square()).detach().clamp(min=1e-4).log() / 2 + 3
        summary = [*pooled(features, fixed, mass), spreads, mass.log() / 2, scores[..., None] / 2, log_gains - 3.5]
        tokens = self.embed(torch.cat(summary, -1))

        shared, lead = fixed @ fixed.mT, (scores[..., None] - scores[:, None])
        apart = (centres[:, :, None] - centres[:, None]).detach().square()
        relations = [3 * shared / mass, 3 * shared / mass.mT, (4 * lead).tanh()]
        relations += [(part.sum(-1) * 64).log1p() for part in apart.tensor_split([2], -1)]
        pairs = self.pairs(torch.stack(relations, -1), tokens, tokens)
        tokens = self.compete(tokens, pairs, others(count, tokens.device).expand_as(shared))

        shifts, gains, peak, objectness = self.update(tokens).split([centres.shape[-1], centres.shape[-1], 1, 1], -1)
        queries = _queries(centres + 0.1 * shifts, log_gains + gains, _PEAK_LOGIT + peak)
        objectness = objectness[..., 0] + scores
        with torch.no_grad():
            attention = shares(queries @ basis + functional.logsigmoid(objectness)[..., None]) * cells.foreground
        return Grouping(queries, objectness, tokens, attention, masks)


def expanded(keys: Tensor) -> Tensor:
    """Keys (B, C, N) as (B, 2 C + 1, N), so that a query's product with them falls with a squared distance."""
    return torch.cat([keys, keys.square(), torch.ones_like(keys[:, :1])], 1)


def shares(logits: Tensor) -> Tensor:
    """The softmax over slots (B, M, N), in which "none of them" has the logit 0."""
    return functional.pad(logits, (0, 0, 1, 0)).softmax(1)[:, 1:]


def pooled(features: Features, masks: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    """The mean fine and coarse features under masks (B, M, N)."""
    rows, columns = features.seeds.shape[1:]
    # A product adds neighbouring columns several times faster than `avg_pool2d` does.
    pairs = torch.eye(columns // 2, device=masks.device).repeat_interleave(2, 0).repeat(2, 1)
    patches = (masks.unflatten(2, (rows // 2, 2 * columns)) @ pairs).flatten(2)
    return masks @ features.fine / mass, patches @ features.coarse / mass


def _queries(centres: Tensor, log_gains: Tensor, peak: Tensor | float) -> Tensor:
    gains = log_gains.clamp(max=8).exp().expand_as(centres)
    return torch.cat([2 * gains * centres, -gains, peak - (gains * centres.square()).sum(-1, keepdim=True)], -1)


@torch.no_grad()
def _seeds(features: Features, cells: Cells, count: int) -> tuple[Tensor, Tensor]:
    """The cells (B, M) at which slots start, and their logits: peaks, with those that a higher one would claim last."""
    seeds = features.seeds
    padded = functional.pad(seeds, (1, 1, 1, 1), value=-torch.inf)
    rows = torch.maximum(torch.maximum(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    highest = torch.maximum(torch.maximum(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])
    peaks = (seeds - 20 * (seeds < highest)).flatten(1)
    scores, places = peaks.topk(min(_CANDIDATES_A_SLOT * count, peaks.shape[1]))
    keys = cells.keys.take_along_dim(places[:, None], 2)
    queries = _queries(keys.mT, features.sharpness.take_along_dim(places, 1)[..., None], _PEAK_LOGIT)
    claimed = (queries @ expanded(keys)).sigmoid().triu(1).amax(1)
    best = (scores + (1.05 - claimed).log()).topk(min(count, scores.shape[1])).indices
    best = functional.pad(best, (0, count - best.shape[1]))  # an image may have fewer cells than there are slots
    return places.take_along_dim(best, 1), scores.take_along_dim(best, 1).clamp(min=-8)
