"""Searches among walls and objects, compiled. As in `step_kernels`, they fill the caller's arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym.world.kernels.compiled import compiled, inlined

Array = NDArray[Any]

_HEADINGS, _POINTS = 12, 8  # in a full turn, and along a stride
_CELL = 0.2  # metres; stances within one cell count as the same
_MARGIN = 0.03  # metres
_ALIGNMENT_A_STEP = 0.02  # how much better aimed a push must be, as a cosine, to be worth one more step
_HUGE = 1e9  # compiled code takes every number to be finite
_TOUCHING, _BLOCKED, _FREE = range(3)


@inlined
def _gap(obstacles: Array, index: int, x: float, y: float) -> float:
    """An obstacle is a rounded rectangle: centre, cosine and sine of the yaw, half sizes and rounding."""
    east, north = x - obstacles[index, 0], y - obstacles[index, 1]
    cos, sin = obstacles[index, 2], obstacles[index, 3]
    along = max(abs(east * cos + north * sin) - obstacles[index, 4], 0.0)
    across = max(abs(north * cos - east * sin) - obstacles[index, 5], 0.0)
    return math.sqrt(along * along + across * across) - obstacles[index, 6]


@compiled
def _stride(obstacles: Array, target: int, radius: float, x: float, y: float, east: float, north: float) -> Any:
    """What a forward step comes to, and the share of it that is done when it meets the target."""
    result, met, length = _FREE, 1.0, math.sqrt(east * east + north * north)
    for index in range(len(obstacles)):
        start = _gap(obstacles, index, x, y) - radius
        if start > length + _MARGIN:
            continue
        least, first = _HUGE, 1.0
        for point in range(_POINTS, 0, -1):
            gap = _gap(obstacles, index, x + east * point / _POINTS, y + north * point / _POINTS) - radius
            least, first = min(least, gap), (point - 1) / _POINTS if gap < 0 else first
        if index == target and least < min(start, 0.0) - _MARGIN:
            result, met = _TOUCHING, first
        elif least < min(start, _MARGIN) - 1e-9:  # an agent that is already at an obstacle may move away from it
            return _BLOCKED, met
    return result, met


@compiled
def _aim(obstacles: Array, target: int, x: float, y: float, cos: float, sin: float, way: Array) -> float:
    """Contacts have no friction, so a push from (x, y) is along the normal of the surface that it meets."""
    here = _gap(obstacles, target, x, y)
    east = (_gap(obstacles, target, x - 1e-3, y) - here) / 1e-3
    north = (_gap(obstacles, target, x, y - 1e-3) - here) / 1e-3
    return max(east * cos + north * sin, 0.0) * (east * way[0] + north * way[1])


@compiled
def search(
    obstacles: Array, bounds: Array, target: int, stance: Array, radius: float, stride: float, way: Array, plan: Array
) -> int:
    """Breadth first, the actions that walk into one obstacle and touch no other. It fills `plan`, and gives the count.

    With a `way` (2,) of zero they are the fewest. Otherwise they weigh their number against pushing along that way.
    """
    columns, rows = int((bounds[2] - bounds[0]) / _CELL) + 1, int((bounds[3] - bounds[1]) / _CELL) + 1
    visited = np.zeros((columns, rows, _HEADINGS), np.bool_)
    points, links = np.empty((visited.size + 1, 2)), np.empty((visited.size + 1, 4), np.int32)
    angles = stance[2] + np.arange(_HEADINGS) * (2 * math.pi / _HEADINGS)
    cosines, sines, pushing = np.cos(angles), np.sin(angles), way[0] != 0 or way[1] != 0
    points[0], links[0] = stance[:2], 0  # a link is the heading, the stance before, the action since, and the depth
    count, best, best_worth = 1, -1, -_HUGE
    for node in range(len(points)):
        if node == count or links[node, 3] == len(plan) or 1 - _ALIGNMENT_A_STEP * links[node, 3] <= best_worth:
            break
        x, y, heading, depth = points[node, 0], points[node, 1], links[node, 0], links[node, 3]
        cos, sin = cosines[heading], sines[heading]
        result, met = _stride(obstacles, target, radius, x, y, stride * cos, stride * sin)
        if result == _TOUCHING:
            aim = _aim(obstacles, target, x + met * stride * cos, y + met * stride * sin, cos, sin, way)
            worth = (aim if pushing else 1.0) - _ALIGNMENT_A_STEP * depth
            if worth > best_worth:
                best, best_worth = node, worth
        for action in range(0 if result == _FREE else 1, 3):
            to_x, to_y = (x, y) if action else (x + stride * cos, y + stride * sin)
            turned = (heading + (0, 1, _HEADINGS - 1)[action]) % _HEADINGS
            column = min(max(int((to_x - bounds[0]) / _CELL), 0), columns - 1)
            row = min(max(int((to_y - bounds[1]) / _CELL), 0), rows - 1)
            if not visited[column, row, turned]:
                visited[column, row, turned] = True
                points[count, 0], points[count, 1] = to_x, to_y
                links[count, 0], links[count, 1], links[count, 2], links[count, 3] = turned, node, action, depth + 1
                count += 1
    if best < 0:
        return 0
    length = links[best, 3] + 1
    plan[length - 1] = 0
    for step in range(length - 2, -1, -1):
        plan[step], best = links[best, 2], links[best, 1]
    return length


@compiled
def free_share(walls: Array, x: float, y: float, east: float, north: float) -> float:
    """The share, up to 1, of a move from (x, y) that is done when it first enters one of the rectangles (W, 4)."""
    share, per_x, per_y = 1.0, 1 / (east if east else 1e-12), 1 / (north if north else 1e-12)
    for index in range(len(walls)):
        x_from, x_to = (walls[index, 0] - x) * per_x, (walls[index, 2] - x) * per_x
        y_from, y_to = (walls[index, 1] - y) * per_y, (walls[index, 3] - y) * per_y
        enter, leave = max(min(x_from, x_to), min(y_from, y_to)), min(max(x_from, x_to), max(y_from, y_to))
        if 0 <= enter < leave:
            share = min(share, enter)
    return share


@compiled
def shortest_via(walls: Array, waypoints: Array, onwards: Array, x: float, y: float) -> float:
    """The least way from (x, y) to one of the waypoints (P, 2) in sight plus its way `onwards` (P,), or else -1."""
    least = -1.0
    for index in range(len(waypoints)):
        east, north = waypoints[index, 0] - x, waypoints[index, 1] - y
        way = math.sqrt(east * east + north * north) + onwards[index]
        if (least < 0 or way < least) and free_share(walls, x, y, east, north) == 1:
            least = way
    return least


@compiled
def measure_fan(walls: Array, stance: Array, reach: float, distances: Array) -> None:
    """Fill `distances` (D,) with how far the walls are, up to `reach`, from the heading round to the left."""
    for index in range(len(distances)):
        angle = stance[2] + 2 * math.pi * index / len(distances)
        distances[index] = reach * free_share(
            walls, stance[0], stance[1], reach * math.cos(angle), reach * math.sin(angle)
        )
