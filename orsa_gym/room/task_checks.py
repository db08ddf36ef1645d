"""Checks on what a user's task gives. The compiled kernels would read past their arrays without a word."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym.room.scene import COLORS, MAX_OBJECTS, ROOM_HALF_WIDTH, SHAPES, Rectangle, Scene, Solid
from orsa_gym.room.tasks import PushToMiddle, Task

_PER_OBJECT = {"positions": (3,), "half_sizes": (), "yaws": (), "colors": (), "shapes": (), "albedos": (3,)}
_LIGHTING = ("lamp_position", "lamp_strength", "ambient", "floor_brightness", "wall_brightness", "tint")
_MOST_GEOMS = {"most_walls": 64, "most_marks": 64, "most_parts": 8}
_LONGEST_SIDE = 30.0  # metres, as far as MuJoCo's renderer sees


def check_rules(task: Task) -> None:
    name = type(task).__name__
    check_integer(f"{name}.fewest_objects", task.fewest_objects, 0, MAX_OBJECTS)
    check_integer(f"{name}.opening_turns", task.opening_turns, 0)
    check_choice(f"value for {name}.movable", task.movable, (False, True))
    check_choice(f"value for {name}.dark", task.dark, (False, True))
    check_choice(f"value for {name}.has_goal", task.has_goal, (False, True))
    check_integer(f"{name}.extra_objects", task.extra_objects, 0, MAX_OBJECTS - 1)
    for attribute, limit in _MOST_GEOMS.items():
        check_integer(f"{name}.{attribute}", getattr(task, attribute), 0, limit)
    if task.passing_score is not None:
        checked_number(task, "passing_score", task.passing_score)
    _check_rectangle(f"{name}.bounds", task.bounds)
    if not ROOM_HALF_WIDTH <= min(task.bounds.half_sizes) <= max(task.bounds.half_sizes) <= _LONGEST_SIDE / 2:
        raise OrsaError(f"{name}.bounds must be {2 * ROOM_HALF_WIDTH} to {_LONGEST_SIDE} m a side, not {task.bounds}.")
    point = np.asarray((0, 0) if task.destination is None and not isinstance(task, PushToMiddle) else task.destination)
    if point.shape != (2,) or point.dtype.kind not in "fiu" or not (np.abs(point) <= ROOM_HALF_WIDTH).all():
        raise OrsaError(f"{name}.destination must be an x and a y within the room, not {task.destination!r}.")


def check_scene(scene: Scene, source: str, most_objects: int, palette_only: bool) -> None:
    """`palette_only` is for true state, whose one-hot colours have no place for another index."""
    if not isinstance(scene, Scene):
        raise OrsaError(f"{source} must be a Scene, not {type(scene).__name__}.")
    count = np.size(scene.shapes)
    if not 1 <= count <= most_objects:
        raise OrsaError(f"{source} has {count} objects, but this room holds 1 to {most_objects}: raise `objects`.")
    for name, shape in _PER_OBJECT.items():
        if (found := np.shape(getattr(scene, name))) != (count, *shape):
            raise OrsaError(
                f"{source} has {count} shapes, so its {name} need the shape {(count, *shape)}, not {found}."
            )
    for name in (*_PER_OBJECT, *_LIGHTING):
        if not np.isfinite(getattr(scene, name)).all():
            raise OrsaError(f"{source} has {name} = {np.asarray(getattr(scene, name)).tolist()}, which is not finite.")
    for shape_index in np.asarray(scene.shapes).tolist():
        check_integer(f"{source}: a shape index", shape_index, 0, len(SHAPES) - 1)
    for color_index in np.asarray(scene.colors).tolist():
        check_integer(f"{source}: a colour index", color_index, 0, len(COLORS) - 1 if palette_only else None)
    if np.min(scene.half_sizes) <= 0:
        raise OrsaError(f"{source} has half_sizes = {np.asarray(scene.half_sizes).tolist()}: all must be above 0.")


def check_furniture(task: Task, scene: Scene, source: str) -> None:
    if scene.bounds != task.bounds:
        raise OrsaError(f"{source} has other bounds than the task: set them as {type(task).__name__}.bounds.")
    for name in ("walls", "starts", "marks", "parts"):
        if not isinstance(getattr(scene, name), tuple):
            raise OrsaError(f"{source} must have its {name} in a tuple, not a {type(getattr(scene, name)).__name__}.")
    if len(scene.parts) not in (0, len(scene.shapes)) or any(type(parts) is not tuple for parts in scene.parts):
        raise OrsaError(f"{source} has {len(scene.shapes)} objects, so its parts must be that many tuples, or none.")
    counts = {"walls": len(scene.walls), "marks": len(scene.marks), "parts": max(map(len, scene.parts), default=0)}
    for name, count in counts.items():
        if count > getattr(task, f"most_{name}"):
            raise OrsaError(f"{source} has {count} {name}: raise {type(task).__name__}.most_{name}.")
    for rectangle in (*scene.walls, *scene.starts):
        _check_rectangle(f"{source}: each of walls and starts", rectangle)
    for solid in scene.solids:
        _check_solid(source, solid)


def _check_rectangle(name: str, value: Any) -> None:
    if not (isinstance(value, Rectangle) and _are_numbers(value, 4) and min(value.half_sizes) > 0):
        raise OrsaError(f"{name} must be a Rectangle whose west and south are below its east and north: got {value!r}.")


def _check_solid(source: str, solid: Any) -> None:
    if not (isinstance(solid, Solid) and _are_numbers(solid.size, 3) and _are_numbers(solid.position, 3)):
        raise OrsaError(f"{source}: a mark or a part must be a Solid with a size and a position, not {solid!r}.")
    check_choice("shape of a Solid", solid.shape, SHAPES)
    check_integer(f"{source}: a Solid's color", solid.color, 0, len(COLORS) - 1)
    across = solid.size[: {"cube": 1, "cylinder": 2, "sphere": 3}[solid.shape]]
    if min(solid.size) <= 0 or min(across) != max(across):
        raise OrsaError(f"{source} has {solid}: its size must be above 0, and the same across a round shape.")


def _are_numbers(values: Any, count: int) -> bool:
    try:
        return len(values) == count and math.isfinite(math.fsum(values))
    except (TypeError, ValueError):
        return False


def checked_number(task: Task, member: str, value: Any) -> float:
    if not isinstance(value, float | Real) or not math.isfinite(value):
        raise OrsaError(f"{type(task).__name__}.{member} must give a finite number, not {value!r}.")
    return float(value)


def checked_plan(task: Task, plan: Any) -> list[int]:
    if not isinstance(plan, list | tuple):
        raise OrsaError(f"{type(task).__name__}.solve must return a list of actions, or None: got {plan!r}.")
    return [_index(f"An action from {type(task).__name__}.solve", action, 3) for action in plan]


def checked_target(task: Task, scene: Scene, target: Any, method: str = "choose_target") -> int:
    name = f"{type(task).__name__}.{method}"
    target = _index(f"In scene {scene.seed}, the index from {name}", target, len(scene.shapes))
    if scene.positions[target, 2] <= 0:
        raise OrsaError(f"In scene {scene.seed}, {name} gave object {target}, which is below the floor.")
    return int(target)


def checked_cue(task: Task, cue: Any) -> list[int]:
    """The entries of `goal` that the cue sets to 1."""
    name = f"{type(task).__name__}.cue"
    try:
        color, shape = cue
    except (TypeError, ValueError):
        raise OrsaError(
            f"{name} must return a colour index and a shape index, or None for each: got {cue!r}."
        ) from None
    colors = [] if color is None else [_index(f"The colour index from {name}", color, len(COLORS))]
    shapes = [] if shape is None else [len(COLORS) + _index(f"The shape index from {name}", shape, len(SHAPES))]
    return colors + shapes


def checked_outcome(task: Task, outcome: Any, count: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    name = f"{type(task).__name__}.outcome"
    try:
        succeeded, failed = map(np.asarray, outcome)
    except (TypeError, ValueError):
        raise OrsaError(f"{name} must return two arrays, of successes and of failures: got {outcome!r}.") from None
    kinds = {succeeded.dtype.kind, failed.dtype.kind}
    if succeeded.shape != (count,) or failed.shape not in ((count,), ()) or not kinds <= set("biu"):
        raise OrsaError(
            f"{name} must return two boolean arrays of shape ({count},), one entry a room: got {outcome!r}."
        )
    return succeeded, failed


def checked_distances(task: Task, distances: Any, count: int) -> NDArray[np.float64]:
    values = np.asarray(distances)
    if values.shape not in ((count,), ()) or values.dtype.kind not in "fiub" or not math.isfinite(values.sum()):
        raise OrsaError(
            f"{type(task).__name__}.distance must return finite numbers of shape ({count},), one a room: "
            f"got {distances!r}."
        )
    return values


def _index(name: str, value: Any, count: int) -> int:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    check_integer(name, value, 0, count - 1)
    return int(value)
