"""The observations and the score that a task adds, checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.task_checks import checked_number
from orsa_gym.room.tasks import Task

_TAKEN = ("agent", "goal", "pose", "image", "slots", "presence", "free_distance")


def extra_spaces(task: Task) -> dict[str, spaces.Box]:
    name, added = f"{type(task).__name__}.observation_spaces", task.observation_spaces()
    if not isinstance(added, Mapping) or not all(isinstance(space, spaces.Box) for space in added.values()):
        raise OrsaError(f"{name} must return a dictionary of Gymnasium's Box spaces, not {added!r}.")
    for key in added:
        if not isinstance(key, str) or key in _TAKEN:
            raise OrsaError(f"{name} cannot add {key!r}: choose a name that is none of {', '.join(_TAKEN)}.")
    return dict(added)


def extra_observations(
    task: Task, added: Mapping[str, spaces.Box], rooms: Sequence[RoomPhysics]
) -> dict[str, NDArray[Any]]:
    name = f"{type(task).__name__}.observe"
    batch = {key: np.empty((len(rooms), *space.shape), space.dtype) for key, space in added.items()}
    for row, physics in enumerate(rooms):
        seen = task.observe(physics)
        if not isinstance(seen, Mapping) or seen.keys() != added.keys():
            raise OrsaError(f"{name} must return a dictionary with the keys {list(added)}, not {seen!r}.")
        for key, value in seen.items():
            if (array := np.asarray(value)).shape != added[key].shape or array.dtype.kind not in "biuf":
                raise OrsaError(f"{name} must give {key} as numbers of shape {added[key].shape}, not {value!r}.")
            batch[key][row] = array
    for key, values in batch.items():
        if not ((added[key].low <= values) & (values <= added[key].high)).all():
            raise OrsaError(f"{name} gave a {key} that is not within its space, {added[key]}: {values.tolist()}.")
    return batch


def scores(task: Task, rooms: Sequence[RoomPhysics]) -> NDArray[np.float64]:
    return np.array([checked_number(task, "score", task.score(physics)) for physics in rooms])
