"""What the agent is asked to do: a cue, a reward and an end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.scene import COLORS, ROOM, SHAPES, Rectangle, Scene

GOAL_SIZE = len(COLORS) + len(SHAPES)
FORWARD, LEFT, RIGHT = range(3)


class _StateArrays(NamedTuple):
    agent_positions: NDArray[np.float64]  # (n, 2)
    target_positions: NDArray[np.float64]  # (n, 2)
    targets: NDArray[np.int64]  # (n,)
    touched: NDArray[np.bool_]  # (n, M), during this step


class State(_StateArrays):
    """n rooms after a step, padded to M objects. It unpacks as its four arrays."""

    physics: Sequence[RoomPhysics]


class Task(ABC):
    """Subclass this and name the class in a TOML file for `register_env`.

    By default the agent must touch the target and nothing else, and progress is getting nearer to it.

    Attributes:
        fewest_objects: A room with fewer is refused.
        movable: Whether the objects are free bodies that the agent can push.
        destination: If objects are movable, the x and y to which the target is to be pushed. `train` shows agents
            each slot's line to it. None if there is no one such place.
        opening_turns: For so many steps the agent turns left whatever it does, and sees no cue.
        dark: Whether every image is black once the cue is shown.
        has_goal: Whether the observation has a `goal`.
        passing_score: If it is given, `info` has the `score`, and `is_success` is true while that is at least this.
        bounds: Where the outer walls stand.
        extra_objects: How many objects `arrange` may add to those that `objects` counts.
        most_walls: How many `walls` a scene may have within the bounds.
        most_marks: How many `marks` a scene may have.
        most_parts: How many `parts` an object may have.
    """

    fewest_objects: ClassVar[int] = 1
    movable: ClassVar[bool] = False
    destination: ClassVar[tuple[float, float] | None] = (0.0, 0.0)
    opening_turns: ClassVar[int] = 0
    dark: ClassVar[bool] = False
    has_goal: ClassVar[bool] = True
    passing_score: ClassVar[float | None] = None
    bounds: ClassVar[Rectangle] = ROOM
    extra_objects: ClassVar[int] = 0
    most_walls: ClassVar[int] = 0
    most_marks: ClassVar[int] = 0
    most_parts: ClassVar[int] = 0

    def arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Change a sampled scene to suit the task. `rng` depends on the scene's seed alone."""
        return scene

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

    def begin(self, physics: RoomPhysics, rng: np.random.Generator) -> None:  # noqa: B027
        """Start an episode in one room, once its scene, target and agent are in place."""

    def after_step(self, physics: RoomPhysics, touched: NDArray[np.bool_]) -> float:
        """Change one room after its step has been judged, and give what to add to either kind of reward."""
        return 0.0

    def observation_spaces(self) -> dict[str, spaces.Box]:
        """The keys that `observe` adds to the observation."""
        return {}

    def observe(self, physics: RoomPhysics) -> dict[str, Any]:
        """One room's values for those keys."""
        return {}

    def score(self, physics: RoomPhysics) -> float:
        """How well one room's episode has gone so far. It is read only if there is a `passing_score`."""
        return 0.0

    def solve(self, physics: RoomPhysics) -> list[int] | None:
        """The scripted solver's next actions. It asks again when they run out. None leaves it to its own plans."""
        return None


class TouchColor(Task):
    """Touch the object of the cued colour. Where colours repeat, the target has one that no other object has."""

    def choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        return _one_of(_color_counts(scene) == 1, rng)

    def cue(self, scene: Scene, target: int) -> tuple[int | None, int | None]:
        return int(scene.colors[target]), None


class TouchColorAndShape(Task):
    """Each colour comes in the same two shapes, so that no object stands out without the whole cue."""

    fewest_objects = 4

    def arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        pairs, sides = np.divmod(rng.permutation(len(scene.colors)), 2)
        return scene.restyled(scene.colors[pairs], rng.permutation(len(SHAPES))[sides])

    def choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        return _one_of(_color_counts(scene) == 2, rng)

    def cue(self, scene: Scene, target: int) -> tuple[int | None, int | None]:
        return int(scene.colors[target]), int(scene.shapes[target])


class TouchOddOneOut(TouchColor):
    """One object has a colour of its own. The others share theirs, in groups of two or more."""

    fewest_objects = 3

    def arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        others = len(scene.colors) - 1
        groups = 1 + np.arange(others) % rng.integers(1, others // 2 + 1)
        return scene.restyled(scene.colors[rng.permutation([0, *groups])])

    def cue(self, scene: Scene, target: int) -> tuple[int | None, int | None]:
        return None, None


class RecallColor(TouchColor):
    """One look all round, then the cue, and then darkness."""

    opening_turns, dark = 12, True


class PushToMiddle(TouchColor):
    """Bring the centre of the cued object to `destination`, the middle of the room. Others may be pushed too."""

    movable = True
    destination: ClassVar[tuple[float, float]]
    _REACHED, _NEAREST_START, _BEHIND = 0.5, 1.0, 0.6  # metres
    _PUSH_WEIGHT = 3.0

    def arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Spread the objects in the rare scene where none could be a target."""
        farthest = self._way_left(scene.positions[_color_counts(scene) == 1]).max()
        spread = max(1, 1.001 * self._NEAREST_START / farthest)
        centre = (*self.destination, 0)
        return replace(scene, positions=(scene.positions - centre) * (spread, spread, 1) + centre)

    def choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        return _one_of((_color_counts(scene) == 1) & (self._way_left(scene.positions) >= self._NEAREST_START), rng)

    def distance(self, state: State) -> NDArray[np.float64]:
        """The agent's way to the far side of the target, and then the target's way to the destination."""
        offsets = state.target_positions - self.destination
        radii = np.hypot(*offsets.T)
        behind = offsets * (1 + self._BEHIND / radii.clip(min=self._REACHED))[:, None] + self.destination
        return np.hypot(*(behind - state.agent_positions).T) + self._PUSH_WEIGHT * radii

    def outcome(self, state: State) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        return self._way_left(state.target_positions) <= self._REACHED, np.zeros(len(state.targets), bool)

    def _way_left(self, positions: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.hypot(*(positions[:, :2] - self.destination).T)


def _color_counts(scene: Scene) -> NDArray[np.intp]:
    """For each object, how many have its colour."""
    return np.bincount(scene.colors)[scene.colors]


def _one_of(mask: NDArray[np.bool_], rng: np.random.Generator) -> int:
    candidates = np.flatnonzero(mask)
    return int(candidates[rng.integers(len(candidates))])
