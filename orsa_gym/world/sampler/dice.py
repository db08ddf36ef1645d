"""Seeded draws. Python's generator is several times faster than NumPy's for one number at a time."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import TypeVar

from orsa_gym.world.scene import Quaternion

T = TypeVar("T")


class Dice:
    """All draws come from `Random.random`, the one method whose sequence every version of Python keeps.

    Attributes:
        split: Names the stock of textures and hulls, so that splits share none.
    """

    def __init__(self, split: str, *seed: object) -> None:
        self.split = split
        self.random = Random("/".join(map(str, (split, *seed)))).random

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def log(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return low * (high / low) ** self.random()

    def within(self, limit: float) -> float:
        return limit * (2 * self.random() - 1)

    def near(self, spread: float) -> float:
        """About 0, with this standard deviation, and never past 2.5 times it."""
        return spread * 2.45 * (self.random() - self.random())

    def integer(self, low: int, high: int) -> int:
        """Both ends included."""
        return low + int((high - low + 1) * self.random())

    def sign(self) -> int:
        return 1 if self.random() < 0.5 else -1

    def angle(self) -> float:
        return math.tau * self.random()

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(len(choices) * self.random())]

    def weighted(self, weights: Mapping[T, float]) -> T:
        left = self.random() * sum(weights.values())
        for choice, weight in weights.items():
            left -= weight
            if left < 0:
                return choice
        return max(weights, key=weights.__getitem__)

    def rotation(self) -> Quaternion:
        share, a, b = self.random(), self.angle(), self.angle()
        p, q = math.sqrt(share), math.sqrt(1 - share)
        return p * math.cos(a), p * math.sin(a), q * math.cos(b), q * math.sin(b)
