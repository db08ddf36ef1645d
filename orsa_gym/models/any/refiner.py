"""Eq. 5-8: a transformer joins a view's slots to the remembered ones."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.models.any import relations
from orsa_gym.models.any.cameras import Cameras
from orsa_gym.models.any.config import AnyConfig
from orsa_gym.models.any.experience import EXPERIENCE_FEATURES
from orsa_gym.models.any.pairs import NEVER, PairAttention, PairEmbedding, others
from orsa_gym.models.any.perception import Detections, Surroundings
from orsa_gym.models.any.relations import Gaps
from orsa_gym.models.any.tracks import ABSENT, Assignment, Measurements, Tracks, Verdict, assign, split_looks, update
from orsa_gym.models.layers import mlp

_LAYERS = 2


class Refined(NamedTuple):
    tracks: Tracks
    assignment: Assignment
    logits: Tensor  # as in `Verdict`


class Refiner(nn.Module):
    """It decides which slot is which, how far to trust a view, and what is new, has moved or has gone."""

    def __init__(self, config: AnyConfig) -> None:
        super().__init__()
        self.config, size, pair_size = config, config.track_size, config.pair_size
        self.embed_track, self.embed_view = (
            nn.Linear(size + relations.TRACK_FEATURES + EXPERIENCE_FEATURES, size),
            mlp(relations.VIEW_FEATURES + EXPERIENCE_FEATURES, size, size),
        )
        self.embed_pair = mlp(relations.PAIR_FEATURES, pair_size, pair_size)
        self.pairs = nn.ModuleList(PairEmbedding(pair_size, size, pair_size) for _ in range(_LAYERS + 1))
        self.of_tracks = nn.ModuleList(PairAttention(size, pair_size) for _ in range(_LAYERS))
        self.of_view = nn.ModuleList(PairAttention(size, pair_size) for _ in range(_LAYERS))
        self.judge, self.unmatched = nn.Linear(pair_size, 6), mlp(size, size, 2)
        self.gru = nn.GRUCell(2 * size + pair_size + 2, size)
        self.twin_pairs, self.twins = (
            PairEmbedding(relations.TWIN_FEATURES, size, pair_size),
            PairAttention(size, pair_size),
        )
        self.presence = nn.Linear(size, 1)

    def forward(self, tracks: Tracks, found: Detections, cameras: Cameras, around: Surroundings) -> Refined:
        measured = Measurements.of(found, cameras.eyes, self.config.least_objectness)
        with torch.no_grad():
            gaps, (own, framed) = Gaps.of(tracks, measured), relations.of_tracks(tracks, cameras, around)
            features = relations.of_pairs(tracks, measured, gaps)
            experience = tracks.experience.with_view(found.objectness)
        rows = self.embed_track(torch.cat([tracks.hidden, own, experience.features(own.shape[1])], -1))
        seen = relations.of_view(found, cameras)
        columns = self.embed_view(torch.cat([seen, experience.features(seen.shape[1])], -1))
        allowed = tracks.used[..., None] & measured.valid[:, None]
        pairs = self.pairs[0](self.embed_pair(features), rows, columns)
        for of_tracks, of_view, embed in zip(self.of_tracks, self.of_view, self.pairs[1:], strict=True):
            rows, columns = of_tracks(rows, pairs, allowed), of_view(columns, pairs, allowed, over=1)
            pairs = pairs + embed(pairs, rows, columns)

        match, trust, drift, look_gain, *motion_gains = self.judge(pairs).unbind(-1)
        room_to_move = (2 * tracks.log_radii.detach()).exp()[..., None] + gaps.across + gaps.along.square()
        verdict = Verdict(
            torch.cat([torch.where(allowed, 2 * match, NEVER), 2 * self.unmatched(columns).mT], 1),
            2 * trust.sigmoid(),
            room_to_move * 4 * (2 * drift - 6).sigmoid(),
            (look_gain - 1).sigmoid(),
            (torch.stack(motion_gains, -1) - 1).sigmoid(),
        )
        matched, born = assignment = assign(tracks, measured.valid, verdict.logits)
        after = update(tracks, measured, verdict, assignment)

        hits, is_new = matched.sum(2, keepdim=True), born.sum(2, keepdim=True)
        shares = matched / hits.clamp(min=1)
        news = [
            rows * (1 - is_new),
            (shares + born) @ columns,
            (shares[..., None] * pairs).sum(2),
            hits.clamp(max=2),
            is_new,
        ]
        hidden = self.gru(torch.cat(news, -1).flatten(0, 1), (tracks.hidden * (1 - is_new)).flatten(0, 1)).view_as(rows)
        with torch.no_grad():
            twins = relations.of_twins(after)
        rivals = after.used[:, None] & others(rows.shape[1], rows.device)
        presence = 2 * self.presence(self.twins(hidden, self.twin_pairs(twins, hidden, hidden), rivals))[..., 0]
        # What is out of view rests, so that it cannot fade however long the camera looks elsewhere.
        judged = after.used & (framed | (after.unseen == 0))
        dropped = judged & (tracks.presence > 0) & (presence < 0)
        after = after._replace(
            experience=experience.with_outcomes(dropped, after.sightings * (after.unseen == 0)),
            presence=torch.where(judged, presence, tracks.presence),
            hidden=torch.where(judged[..., None], hidden, tracks.hidden),
        )
        return Refined(after, assignment, verdict.logits)


def forget_absent(tracks: Tracks, config: AnyConfig) -> Tracks:
    used = tracks.used & (tracks.presence > math.log(config.forget_below / (1 - config.forget_below)))
    return tracks._replace(used=used, presence=torch.where(used, tracks.presence, ABSENT))


def match_nearest(tracks: Tracks, found: Detections, cameras: Cameras, config: AnyConfig) -> Refined:
    """The simplest rule in the transformer's place: mutual nearest neighbours within a gate, and the same filter.

    A slot's presence rises when it is seen, and falls while its centre is in the image and it is not.
    """
    measured, radii = Measurements.of(found, cameras.eyes, 0.5), tracks.log_radii.exp()[..., None]
    gaps, drift = Gaps.of(tracks, measured), (config.nearest_drift * radii).square()
    unlike = 1 - split_looks(tracks.looks)[2] @ found.codes.mT
    costs = gaps.across / (gaps.across_variance + drift) + gaps.along.square() / (gaps.along_variance + drift)
    costs = torch.where(
        tracks.used[..., None] & measured.valid[:, None], costs + config.nearest_code_weight * unlike, -NEVER
    )
    costs = torch.where(costs <= costs.amin(2, keepdim=True), costs, -NEVER)
    logits = torch.cat([config.nearest_gate**2 - costs, torch.zeros_like(costs[:, :1]), costs[:, :1] * 0 + NEVER], 1)
    ones = torch.ones_like(costs)
    gains = ones / (tracks.sightings.clamp(max=9) + 1)[..., None]
    verdict = Verdict(logits, ones, drift * ones, gains, torch.stack([ones, ones], -1) / 2)
    assignment = assign(tracks, measured.valid, logits)
    after = update(tracks, measured, verdict, assignment)
    framed = cameras.project(after.positions - cameras.eyes[:, None]).abs().amax(-1) < 1
    presence = torch.where(after.unseen == 0, tracks.presence.clamp(min=0) + 1, tracks.presence - 0.25 * framed)
    presence = torch.where(after.sightings + after.unseen == 1, 1, presence.clamp(max=6))
    return Refined(after._replace(presence=torch.where(after.used, presence, ABSENT)), assignment, logits)
