"""What the agent is asked to do: a cue, a reward and an end."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.scene import COLORS, SHAPES, Scene

GOAL_SIZE = len(COLORS) + len(SHAPES)


class State(NamedTuple):
    """n rooms after a step, padded to M objects."""

    agent_positions: NDArray[np.float64]  # (n, 2)
    target_positions: NDArray[np.float64]  # (n, 2)
    targets: NDArray[np.int64]  # (n,)
    touched: NDArray[np.bool_]  # (n, M), during this step


class Task(ABC):
    """Subclass this and name the class in a TOML file for `register_env`.

    By default the agent must touch the target and nothing else, and progress is getting nearer to it.
    """

    @abstractmethod
    def choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        """The index of the object that this episode is about."""

    @abstractmethod
    def cue(self, scene: Scene, target: int) -> tuple[int | None, int | None]:
        """The colour index and the shape index that `goal` shows; None leaves that part at zero."""

    def distance(self, state: State) -> NDArray[np.float64]:
        """Metres (n,) still to go. The dense reward pays for each one gained."""
        return np.hypot(*(state.target_positions - state.agent_positions).T)

    def outcome(self, state: State) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which rooms (n,) succeeded, and which failed. Either ends the episode."""
        on_target = state.touched[np.arange(len(state.targets)), state.targets]
        failed = state.touched.sum(1) > on_target
        return on_target & ~failed, failed


class TouchColor(Task):
    """Touch the object of the cued colour. Where colours repeat, the target has one that no other object has."""

    def choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        candidates = np.flatnonzero(np.bincount(scene.colors)[scene.colors] == 1)
        return int(candidates[rng.integers(len(candidates))])

    def cue(self, scene: Scene, target: int) -> tuple[int | None, int | None]:
        return int(scene.colors[target]), None
