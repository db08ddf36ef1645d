"""Scenes with one object moved, pushed or taken away. Each gives None where there is no room for the change."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.scene import AGENT_RADIUS, ROOM_HALF_WIDTH, Scene

Point = NDArray[np.float64]

_GAP = 0.02  # metres
_TRIES = 30
_SHOVES = np.arange(0.05, 0.8, 0.05)  # metres
_TWIST = 0.5  # radians a metre pushed, the standard deviation
_FAR_AWAY = (100.0, 100.0, -10.0)


def displace(scene: Scene, index: int, distance: float, agent: Point, rng: np.random.Generator) -> Scene | None:
    """Move an object by `distance` in some direction, and give it a new yaw."""
    for angle, twist in rng.uniform(0, math.tau, (_TRIES, 2)):
        moved = _moved(scene, index, distance * np.array([math.cos(angle), math.sin(angle)]), twist)
        if _fits(moved, index) and moved.clearance(agent)[index] > 2 * AGENT_RADIUS:
            return moved
    return None


def push(scene: Scene, start: Point, end: Point, rng: np.random.Generator) -> Scene | None:
    """Slide the object that an agent would walk into just out of its way. This is scripted, and no physics."""
    path = np.linspace(start, end, 5)
    gaps = scene.clearance(path).min(0) - AGENT_RADIUS
    index = int(gaps.argmin())
    if gaps[index] > 0 or (start == end).all():
        return None
    away, twist = scene.positions[index, :2] - start, rng.normal(0, _TWIST)
    for distance in _SHOVES:
        moved = _moved(scene, index, distance * away / np.linalg.norm(away), twist * distance)
        if moved.clearance(path)[:, index].min() > AGENT_RADIUS + _GAP:
            return moved if _fits(moved, index) else None
    return None


def remove(scene: Scene, index: int) -> Scene:
    """The others keep their indices."""
    positions = scene.positions.copy()
    positions[index] = _FAR_AWAY
    return replace(scene, positions=positions)


def _moved(scene: Scene, index: int, offset: Point, twist: float) -> Scene:
    positions, yaws = scene.positions.copy(), scene.yaws.copy()
    positions[index, :2] += offset
    yaws[index] += twist
    return replace(scene, positions=positions, yaws=yaws)


def _fits(scene: Scene, index: int) -> bool:
    centre, reach = scene.positions[index, :2], math.sqrt(2) * scene.half_sizes[index]
    others = np.delete(scene.clearance(centre), index)
    return bool(np.abs(centre).max() + reach < ROOM_HALF_WIDTH and (others > reach + _GAP).all())
