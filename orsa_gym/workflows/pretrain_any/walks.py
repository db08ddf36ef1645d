"""The second stage: the refiner learns by truncated backpropagation through time, on walks through perceived clips."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.any.refiner import forget_absent
from orsa_gym.models.any.track_losses import track_losses, voted
from orsa_gym.models.any.tracks import Tracks
from orsa_gym.models.interface.tensors import map_state
from orsa_gym.workflows.pretrain_any.episodes import FRAMES, Episodes

_WALKERS, _VIEWS_A_STEP, _SLOTS = 48, 6, 12
# A walk goes to and fro through its clip. Every third walker takes long ones, so that the memory learns to last.
_SHORT_STEPS, _LONG_STEPS = (2, 5), (6, 60)
_STRIDES, _PAUSE_CHANCES = (1, 1, 1, 1, 2, 3), (0.0, 0.0, 0.0, 0.2, 0.5, 0.8)


class WalkLessons:
    """The walkers are not saved, so a resumed stage starts new walks."""

    def __init__(self, model: AnyOrsa, episodes: Episodes, seed: int) -> None:
        self._model, self._episodes, self._seed = model, episodes, seed
        self._empty = Tracks.empty(_WALKERS, _SLOTS, model.config, model.device)
        self._tracks = self._empty
        self._votes = torch.zeros(_WALKERS, _SLOTS, episodes.answers.radii.shape[2] + 2, device=model.device)
        self._clips, self._places, self._strides, self._steps_left = np.zeros((4, _WALKERS), np.int64)
        self._pauses = np.zeros(_WALKERS)

    def __call__(self, step: int) -> dict[str, Tensor]:
        model, rng, views = self._model, np.random.default_rng([self._seed, step]), []
        self._restart(rng)
        tracks, votes = self._tracks, self._votes
        for _ in range(_VIEWS_A_STEP):
            earlier = self._current(self._episodes.answers.positions)
            self._places += self._strides * (rng.random(_WALKERS) >= self._pauses)
            found, cameras, around, answers = map_state(self._current, self._episodes)
            refined = model.refine(tracks, found, cameras, around)
            valid, later = found.objectness.sigmoid() > model.config.least_objectness, voted(votes, refined, answers)
            views.append(track_losses(tracks, refined, (votes, later), valid, answers, earlier))
            tracks, votes = forget_absent(refined.tracks, model.config), later
        self._tracks, self._votes = map_state(Tensor.detach, tracks), votes
        return {name: torch.stack([view[name] for view in views]).mean() for name in views[0]}

    def _current(self, values: Tensor) -> Tensor:
        there_and_back = self._places % (2 * FRAMES - 2)
        return values[self._clips, np.minimum(there_and_back, 2 * FRAMES - 2 - there_and_back)]

    def _restart(self, rng: np.random.Generator) -> None:
        ended, draw = self._steps_left == 0, partial(rng.choice, size=_WALKERS)
        lengths = np.where(np.arange(_WALKERS) % 3, draw(range(*_SHORT_STEPS)), draw(range(*_LONG_STEPS)))
        self._steps_left = np.where(ended, lengths, self._steps_left) - 1
        self._clips = np.where(ended, draw(len(self._episodes.answers.names)), self._clips)
        self._places = np.where(ended, draw(2 * FRAMES), self._places)
        self._strides = np.where(ended, draw(_STRIDES), self._strides)
        self._pauses = np.where(ended, draw(_PAUSE_CHANCES), self._pauses)
        rows = (torch.from_numpy(np.flatnonzero(ended)).to(self._votes.device),)
        self._tracks = map_state(lambda old, new: old.index_put(rows, new[rows]), self._tracks, self._empty)
        self._votes = self._votes.index_put(rows, self._votes.new_zeros(()))
