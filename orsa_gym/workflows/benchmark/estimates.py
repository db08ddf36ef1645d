"""Interquartile means over runs, with stratified bootstrap intervals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from orsa_gym.workflows.benchmark.job import Result

ALL_ROOMS = "all"
MEASURES = ("success_rate", "mean_score", "mean_return")

_RESAMPLES, _CONFIDENCE = 2_000, 0.95


@dataclass(frozen=True)
class Estimate:
    """One figure of a benchmark's table, and one row of its `table.csv`.

    Attributes:
        room: An id, or "all" for the runs of every room together.
        player: A learner, a reference or a stored agent.
        condition: "as trained", or a shift and its side, such as "camera: test".
        measure: A field of `Score`: "success_rate", "mean_score" or "mean_return".
        runs: How many it is taken over.
        iqm: Their interquartile mean.
        low: The lower end of its 95% interval, or None if a room has only one run.
        high: The upper end.
    """

    room: str
    player: str
    condition: str
    measure: str
    runs: int
    iqm: float
    low: float | None
    high: float | None


def iqm_with_interval(strata: Sequence[ArrayLike]) -> tuple[Any, Any, Any]:
    """Over the first axis of all the strata, each of which is resampled by itself. One run gives no interval."""
    samples = [np.asarray(each, float) for each in strata]
    if min(map(len, samples)) < 2:
        return _iqm(*samples, axis=0), None, None
    rng = np.random.default_rng(0)
    result = stats.bootstrap(
        samples, _iqm, n_resamples=_RESAMPLES, confidence_level=_CONFIDENCE, method="percentile", random_state=rng
    )
    return _iqm(*samples, axis=0), *result.confidence_interval


def estimates(results: Sequence[Result]) -> list[Estimate]:
    """Success is also taken over all rooms, for each player that has runs in every one."""
    figures: dict[tuple[str, str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for condition, score in result.scores.items():
            for measure in MEASURES:
                if (value := getattr(score, measure)) is not None:
                    figures[result.player, condition, measure][result.room].append(value)
    rooms, rows = {result.room for result in results}, []
    for key, by_room in figures.items():
        groups = {room: [values] for room, values in by_room.items()}
        if key[2] == "success_rate" and len(by_room) == len(rooms) > 1:
            groups[ALL_ROOMS] = list(by_room.values())
        for room, strata in groups.items():
            iqm, low, high = (None if each is None else float(each) for each in iqm_with_interval(strata))
            rows.append(Estimate(room, *key, sum(map(len, strata)), iqm or 0.0, low, high))
    return rows


def _iqm(*samples: NDArray[np.float64], axis: int) -> Any:
    return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)
