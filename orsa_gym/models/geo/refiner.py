"""The paper's Eq. 5-8: one transformer layer over [I, the window of earlier scenes, the updated scene]."""

import math

import torch
from torch import Tensor, nn

from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.functions import constant, saturating
from orsa_gym.models.geo.kalman import variances
from orsa_gym.models.geo.readout import PARTS, part_size, to_slots
from orsa_gym.models.geo.state import SOLID_SIZE, Scene, Tracks, objectness_change
from orsa_gym.models.layers import mlp

_HEADS = 2
_OUTPUTS = ("position", "shape", "color", "softness", "objectness", "chromaticity", "form", "code")
_FIRST_TOKEN_STD, _FIRST_EMBEDDING_STD, _FIRST_OWN_BIAS = 0.1, 0.3, 6.0


class Refiner(nn.Module):
    """Corrects the tracks in view. A track finds its own past by a bias and not by a label, so any number works.

    A token is a slot. Each head's key and value projections are folded into `query` and `mix`, so the heads read the
    history as it is stored, and no layer runs on it.
    """

    def __init__(self, config: GeoConfig) -> None:
        super().__init__()
        self.config, size = config, config.slot_size
        self.initial_token = nn.Parameter(_FIRST_TOKEN_STD * torch.randn(size))
        self.block_embedding = nn.Parameter(_FIRST_EMBEDDING_STD * torch.randn(config.window + 2, 1, size))
        self.own_bias = nn.Parameter(torch.linspace(0, _FIRST_OWN_BIAS, _HEADS)[:, None])
        self.embed = nn.Linear(size + SOLID_SIZE, size)
        self.gains = constant(
            torch.ones(size).index_fill(0, torch.arange(size)[PARTS["shape"]], config.refiner_shape_gain)
        )
        self.query = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, _HEADS * size))
        self.mix = nn.Linear(_HEADS * size, size)
        self.feed = nn.Sequential(nn.LayerNorm(size), mlp(size, 2 * size, size))
        self.sizes = [part_size(name, config) for name in _OUTPUTS]
        self.read = mlp(size, sum(self.sizes), start_at_zero=True)

    def forward(self, history: Tensor, filled: Tensor, scene: Scene, evidence: Tensor, visible: Tensor) -> Tracks:
        """`evidence` (B, M, 1) is from before the view, and `visible` (B, M, 1) is in tokens."""
        config, tracks, slots = self.config, scene.tracks, to_slots(scene)
        blocks = torch.cat([self.initial_token.expand_as(slots)[:, None], history, slots[:, None]], 1)
        blocks = torch.addcmul(self.block_embedding, self.gains, blocks)  # the paper's Eq. 5-6
        # Only the updated tracks are read, so only they ask.
        std = variances(tracks.covariance, config.least_variance).sqrt()
        latest = self.embed(torch.cat([self.gains * slots[:, 1:], std.log() + config.refiner_log_std_offset], -1))
        latest = latest + self._attend(latest, blocks, filled)  # the paper's Eq. 7
        outputs = self.read(latest + self.feed(latest))  # the paper's Eq. 8

        outputs = outputs.tanh() * saturating(visible.detach(), config.seen_half).square()
        change = dict(zip(_OUTPUTS, (config.refiner_limit * outputs).split(self.sizes, -1), strict=True))
        mean = tracks.solid.mean + config.refiner_solid_limit * std * outputs[..., :SOLID_SIZE]
        return tracks.with_solid(tracks.solid._replace(mean=mean))._replace(
            color=tracks.color + change["color"],
            softness=tracks.softness + change["softness"],
            objectness=tracks.objectness + objectness_change(change["objectness"], evidence),
            code=tracks.code + change["code"],
        )

    def _attend(self, latest: Tensor, blocks: Tensor, filled: Tensor) -> Tensor:
        scenes, count, num_slots, size = blocks.shape
        place = torch.arange(count, device=blocks.device)
        unfilled = (place > 0) & (place < count - 1 - filled[:, None])
        own = self.own_bias * torch.eye(num_slots, device=blocks.device)[1:, None]
        bias = torch.where(unfilled, -torch.inf, 0)[:, None, :, None] + own.view(-1, 1, num_slots)
        context, queries = blocks.flatten(1, 2), self.query(latest).view(scenes, -1, size)
        weights = (queries @ context.mT / math.sqrt(size) + bias.flatten(2)).softmax(-1)
        return self.mix((weights @ context).view(scenes, num_slots - 1, -1))
