"""Ways in which a room at test can differ from the room in training. docs/benchmark.md describes each."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice
from orsa_gym.room.scene import COLORS, SHAPES, Scene

SHIFTS = ("pairs", "textures", "count", "camera", "pose_noise", "pose_drift")
SIDES = ("train", "test")
HELD_OUT_PAIRS = (("red", "cube"), ("green", "sphere"), ("blue", "cylinder"), ("yellow", "sphere"))
CAMERA_RISE, CAMERA_FOVY = 0.4, 75.0  # metres higher, and degrees

_MORE_OBJECTS = (1, 2)  # than the most in training
_TRIES = 5_000
_HELD_OUT = np.array([[(color, shape) in HELD_OUT_PAIRS for shape in SHAPES] for color in COLORS])


def checked_shifts(shifts: Any) -> dict[str, str]:
    if not isinstance(shifts, Mapping):
        raise OrsaError(f"shifts must give each shift's side, as in {{'camera': 'test'}}, not {shifts!r}.")
    for name, side in shifts.items():
        check_choice("name in shifts", name, SHIFTS)
        check_choice(f"side of the shift {name}", side, SIDES)
    return dict(shifts)


def more_objects(most: int, limit: int) -> tuple[int, int]:
    """The fewest and the most objects on the test side of `count`."""
    if most >= limit:
        raise OrsaError(f"The shift count needs more than {most} objects, and this room holds {limit}: lower objects.")
    return most + _MORE_OBJECTS[0], min(most + _MORE_OBJECTS[1], limit)


def held_out(scene: Scene) -> NDArray[np.bool_]:
    """Which objects (n,) have a held-out pair of colour and shape."""
    return (scene.colors < len(COLORS)) & _HELD_OUT[np.minimum(scene.colors, len(COLORS) - 1), scene.shapes]


def arrange_pairs(
    side: str, arrange: Callable[..., Scene], choose: Callable[..., int], scene: Scene, rng: np.random.Generator
) -> Scene:
    """Draws colours and shapes until the scene has no held-out pair or, at test, one that can be the target."""
    count = len(scene.shapes)
    for _ in range(_TRIES):
        colors, shapes = np.resize(rng.permutation(len(COLORS)), count), rng.integers(len(SHAPES), size=count)
        if side == "test":
            shapes = np.where(_HELD_OUT[colors].any(1), _HELD_OUT[colors].argmax(1), shapes)
        arranged = arrange(scene.copy().restyled(colors, shapes), rng)
        if held_out(arranged)[choose(arranged, rng)] if side == "test" else not held_out(arranged).any():
            return arranged
    raise OrsaError(f"Scene {scene.seed} cannot be arranged for the {side} side of the shift pairs: leave it out.")


def held_out_target(choose: Callable[..., int], scene: Scene, rng: np.random.Generator) -> int:
    for _ in range(_TRIES):
        if held_out(scene)[target := choose(scene, rng)]:
            return target
    raise OrsaError(f"In scene {scene.seed}, the task chooses no target that has a held-out pair.")
