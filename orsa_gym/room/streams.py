"""Saving and restoring a random stream, many times faster than `deepcopy` does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

StreamState = Mapping[str, Any]


def rewound(rng: np.random.Generator, state: StreamState) -> np.random.Generator:
    """A generator at `state`, which is another's `bit_generator.state`. It is `rng` itself if they are of one kind."""
    if type(rng.bit_generator).__name__ != state["bit_generator"]:
        rng = np.random.Generator(getattr(np.random, state["bit_generator"])())
    rng.bit_generator.state = state
    return rng
