"""Who learns which room in the table of agents, and how a learning rate is chosen."""

from typing import Any, NamedTuple

import numpy as np

Record = dict[str, Any]  # a finished run

ROOMS = ("Partial", "Full", "Shape", "OddOneOut", "Recall", "Push")
TUNED_ON = "Partial"
STEPS = 200_000


class Learner(NamedTuple):
    title: str
    algorithm: str
    observation: str
    rates: tuple[float, ...]
    rooms: tuple[str, ...] = ROOMS
    seeds: int = 1
    traits: bool = True


_SLOT_RATES, _PIXEL_RATES = (2.5e-3, 1e-3, 6e-3), (1e-3, 4e-4, 2.5e-3)

LEARNERS = {
    "slots": Learner("Slots", "ppo", "slots", _SLOT_RATES, seeds=3),
    "cleared": Learner("Slots, memory cleared", "ppo", "slots-no-memory", _SLOT_RATES),
    "state": Learner("True state", "ppo", "state", _SLOT_RATES),
    "cnn": Learner("Pixels, CNN", "ppo", "pixels", _PIXEL_RATES, ("Partial", "Recall")),
    "lstm": Learner("Pixels, CNN and LSTM", "ppo-lstm", "pixels", _PIXEL_RATES, ("Partial", "Recall")),
    "plain": Learner("Slots, traits=False", "ppo", "slots", _SLOT_RATES, ("Partial",), seeds=3, traits=False),
    "random": Learner("Random", "random", "state", _SLOT_RATES[:1]),
}


def trials(records: list[Record], learner: str) -> dict[float, float]:
    """For each rate tried, the success over the last tenth of training. No test scene has a say."""
    return {
        run["rate"]: float(np.mean([success for steps, success in run["curve"] if steps > 0.9 * STEPS] or [0]))
        for run in records
        if (run["room"], run["learner"], run["seed"]) == (TUNED_ON, learner, 0)
    }


def best_rate(records: list[Record], learner: str) -> float | None:
    tried = trials(records, learner)
    return max(tried, key=tried.__getitem__, default=None)
