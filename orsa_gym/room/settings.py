"""The arguments of every room environment, checked once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from inspect import isabstract, signature
from pkgutil import resolve_name
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE
from orsa_gym.room.scene import MAX_OBJECTS, ROOM, SCENE_SEEDS
from orsa_gym.room.shifts import checked_shifts, more_objects
from orsa_gym.room.task_checks import check_rules
from orsa_gym.room.tasks import Task

_PRESENTATION = ("observation", "renderer", "look", "image_size", "ground_truth", "render_mode")
_VECTOR_ONLY = ("num_threads", "default_autoreset_mode")


@dataclass(frozen=True)
class RoomSettings:
    """docs/environments.md describes each."""

    task: str = "orsa_gym.room.tasks:TouchColor"
    view: str = "partial"
    observation: str = "image"
    renderer: str = "raycast"
    objects: int | Sequence[int] = (3, 4)
    image_size: int = 64
    reward: str = "dense"
    continuous: bool = False
    ground_truth: bool = False
    render_mode: str | None = None
    split: str = "train"
    scene_seeds: Sequence[int] | None = None
    look: str = "plain"
    num_threads: int | None = None
    # A TOML file's `autoreset_mode`. A single room must pass over that, yet refuse a keyword that it cannot obey.
    default_autoreset_mode: str = AutoresetMode.NEXT_STEP.value
    shifts: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.task, str):
            raise OrsaError(f"task must be a name such as 'module:Class', not {self.task!r}.")
        if self.num_threads is not None:
            check_integer("num_threads", self.num_threads, 1)
        check_choice("autoreset_mode", self.default_autoreset_mode, [mode.value for mode in AutoresetMode])
        check_choice("view", self.view, ("partial", "full"))
        check_choice("observation", self.observation, ("image", "state"))
        check_choice("renderer", self.renderer, ("raycast", "mujoco"))
        check_choice("look", self.look, ("plain", "wild"))
        check_choice("reward", self.reward, ("dense", "sparse"))
        check_choice("render_mode", self.render_mode, (None, "rgb_array"))
        check_choice("split", self.split, SCENE_SEEDS)
        check_choice("value for continuous", self.continuous, (False, True))
        check_choice("value for ground_truth", self.ground_truth, (False, True))
        check_integer("image_size", self.image_size, 8, MAX_IMAGE_SIDE)
        fewest, most = self.object_counts
        check_integer("objects", fewest, 1, MAX_OBJECTS)
        check_integer("The largest count of objects", most, fewest, MAX_OBJECTS)
        if self.scene_seeds is not None:
            seeds = tuple(self.scene_seeds) if isinstance(self.scene_seeds, Iterable) else ()
            if not seeds:
                raise OrsaError(f"scene_seeds must be a list of one or more seeds, not {self.scene_seeds!r}.")
            for seed in seeds:
                check_integer("Each of scene_seeds", seed, 0, 2**63 - 1)
            object.__setattr__(self, "scene_seeds", seeds)
        if self.shifts is not None:
            object.__setattr__(self, "shifts", checked_shifts(self.shifts) or None)

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> "RoomSettings":
        if "autoreset_mode" in arguments:
            raise OrsaError(
                "A single room has no autoreset_mode. Give it to gym.make_vec: as a keyword for the rooms' own vector "
                "form, or in vector_kwargs for 'sync' and 'async'."
            )
        for name in arguments:
            check_choice("argument", name, [field.name for field in fields(cls)])
        return cls(**arguments)

    @property
    def object_counts(self) -> tuple[int, int]:
        """The fewest and the most objects in a scene."""
        if not isinstance(self.objects, Iterable):
            return self.objects, self.objects
        if isinstance(self.objects, range) and self.objects and self.objects.step == 1:
            return self.objects[0], self.objects[-1]
        pair = self.objects.tolist() if isinstance(self.objects, np.ndarray) else self.objects
        if not isinstance(pair, Sequence) or isinstance(pair, range | str) or len(pair) != 2:
            raise OrsaError(f"objects must be a count, a pair (fewest, most) or a range, not {self.objects!r}.")
        return pair[0], pair[1]

    def side(self, shift: str) -> str | None:
        return self.shifts.get(shift) if self.shifts else None

    def sampled_counts(self, task: Task) -> tuple[int, int]:
        """`object_counts` under the shifts."""
        if self.side("count") == "test":
            return more_objects(self.object_counts[1], MAX_OBJECTS - task.extra_objects)
        return self.object_counts

    @cached_property
    def episode_settings(self) -> dict[str, Any]:
        """The settings that make this room differ from another, as opposed to how it is shown."""
        names = [one.name for one in fields(self) if one.name not in _PRESENTATION + _VECTOR_ONLY]
        return {name: getattr(self, name) for name in names} | {"objects": self.object_counts}

    def make_task(self) -> Task:
        try:
            task_class = resolve_name(self.task)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise OrsaError(f"Cannot import the task {self.task!r} ({error}): name it as 'module:Class'.") from error
        if not (isinstance(task_class, type) and issubclass(task_class, Task)):
            raise OrsaError(f"The task {self.task!r} must be a subclass of orsa_gym.Task.")
        if isabstract(task_class):
            raise OrsaError(
                f"The task {self.task!r} must define {' and '.join(sorted(task_class.__abstractmethods__))}."
            )
        try:
            signature(task_class).bind()
        except TypeError as error:
            raise OrsaError(f"The task {self.task!r} is made without arguments, but is {error}.") from error
        check_rules(task := task_class())
        if self.object_counts[0] < task.fewest_objects:
            raise OrsaError(f"This task needs at least {task.fewest_objects} objects, not {self.objects!r}.")
        if self.object_counts[1] > (most := MAX_OBJECTS - task.extra_objects):
            raise OrsaError(f"This task takes at most {most} objects, not {self.objects!r}.")
        if self.view == "full" and (task.bounds != ROOM or task.most_walls):
            raise OrsaError("The view 'full' cannot show all of a room with other bounds or inner walls: leave it out.")
        return task
