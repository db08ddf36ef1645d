"""Training batches. Each is a function of the seed and its own number, so a resumed run needs no sampler state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym.data.dataset import Dataset, Episode
from orsa_gym.models.interface.recipe import Recipe
from orsa_gym.models.interface.tensors import LABEL_NAMES, Batch
from orsa_gym.training.teacher import Teacher

_WALK_VIEWS, _BATCHES_PER_WALK = 4, 20
# The chance that a walker stays on its frame for a step. Some all but stand still, as agents at a wall do.
_PAUSE_CHANCES = (0.0, 0.0, 0.3, 0.9)


class Sampler:
    """Batches of unordered views, interleaved with batches that continue walks with their memory carried over.

    Every episode is equally likely, whichever dataset it is in.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        recipe: Recipe,
        seed: int,
        process: int = 0,
        *,
        depths: bool = False,
        labels: bool = False,
        teacher: Teacher | None = None,
    ) -> None:
        self._datasets, self._recipe, self._seed, self._key = datasets, recipe, seed, (seed, process)
        self._teacher = teacher
        self._names = ["images"] + ["poses"] * all("poses" in dataset.names for dataset in datasets)
        self._names += ["depths"] * (depths and all(dataset.has_depths for dataset in datasets))
        self._labels = [name for name in LABEL_NAMES if labels and all(name in dataset.names for dataset in datasets)]
        self._episodes = [episode for dataset in datasets for episode in dataset]
        self._walks = [episode for dataset in datasets if dataset.consecutive for episode in dataset]
        self._walk_share = recipe.walk_share if self._walks else 0.0
        self._walk, self._walks_to_choose = -1, 0

    def refresh(self) -> None:
        """Take up the episodes that have been added to the datasets."""
        for dataset in self._datasets:
            known = len(dataset)
            dataset.refresh()
            added = dataset[known:]
            self._episodes += added
            self._walks += added if dataset.consecutive else []
        if self._teacher:
            self._teacher.label(self._datasets)

    def is_walk(self, number: int) -> bool:
        return self._walks_before(number + 1) > self._walks_before(number)

    def goes_on(self, number: int) -> bool:
        """Whether this batch starts from the memory that the latest walk batch left."""
        return self.is_walk(number) and self._walks_before(number) % _BATCHES_PER_WALK > 0

    def batch(self, number: int) -> Batch:
        rng = np.random.default_rng([*self._key, 0, number])
        if self.is_walk(number):
            return self._walk_batch(self._walks_before(number), rng)
        fewest, most = self._recipe.observed
        # Every process shows the same number of views, so that none waits for another.
        observed = int(np.random.default_rng([self._seed, 0, 2, number]).integers(fewest, most + 1))
        episodes, views = self._choose(self._episodes, rng), self._recipe.views(observed)
        return self._read(episodes, [_shuffled(episode, observed, views, rng) for episode in episodes], observed)

    def _walks_before(self, number: int) -> int:
        return int(number * self._walk_share)

    def _choose(self, episodes: list[Episode], rng: np.random.Generator) -> list[Episode]:
        return [episodes[index] for index in rng.integers(len(episodes), size=self._recipe.batch_size)]

    def _walk_batch(self, number: int, rng: np.random.Generator) -> Batch:
        walk, part = divmod(number, _BATCHES_PER_WALK)
        walk_rng = np.random.default_rng([*self._key, 1, walk])
        if walk != self._walk:  # episodes that arrive during a walk must not change whose it is
            self._walk, self._walks_to_choose = walk, len(self._walks)
        episodes, frames = self._choose(self._walks[: self._walks_to_choose], walk_rng), []
        for episode in episodes:
            so_far = _path(len(episode), walk_rng)[: (part + 1) * _WALK_VIEWS]
            arrangements = episode.arrangements()[so_far]
            queried = rng.choice(
                so_far[arrangements == arrangements[-1]], 1 if self._recipe.queried is None else self._recipe.queried
            )
            frames.append(np.concatenate([so_far[-_WALK_VIEWS:], queried]))
        return self._read(episodes, frames, _WALK_VIEWS)

    def _read(self, episodes: list[Episode], frames: Sequence[NDArray[np.int64]], observed: int) -> Batch:
        def stacked(names: list[str]) -> dict[str, Any]:
            pairs = list(zip(episodes, frames, strict=True))
            return {name: np.stack([episode.rectified(name, chosen) for episode, chosen in pairs]) for name in names}

        labels = self._teacher.read(episodes, frames) if self._teacher else stacked(self._labels)
        return Batch(**stacked(self._names), observed=observed, labels=labels or None)


def _shuffled(episode: Episode, observed: int, views: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Frames in a random order, but that changes of the scene come in theirs, and queries show its latest state."""
    arrangements, frames = episode.arrangements(), rng.permutation(len(episode))
    shown = np.resize(frames, observed)
    shown = shown[arrangements[shown].argsort(kind="stable")]
    others = np.roll(frames, -observed)
    return np.concatenate([shown, np.resize(others[arrangements[others] == arrangements[shown[-1]]], views - observed)])


def _path(length: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Frames of one walk: from a random start, with pauses, turning back at the episode's ends."""
    moves = rng.random(_WALK_VIEWS * _BATCHES_PER_WALK) >= rng.choice(_PAUSE_CHANCES)
    there_and_back = (rng.integers(length) + moves.cumsum()) % (2 * length)
    return np.minimum(there_and_back, 2 * length - 1 - there_and_back)
