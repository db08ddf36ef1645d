"""Plans for the scripted solvers of rooms with any bounds and walls. They are quick enough to run in every reset."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orsa_gym.room.physics import STRIDE
from orsa_gym.room.route_kernels import search
from orsa_gym.room.scene import AGENT_RADIUS, SHAPES, Scene

_LONGEST_PLAN = 120


def plan_route(scene: Scene, target: int, stance: NDArray[np.float64], way: ArrayLike = (0.0, 0.0)) -> list[int]:
    """Actions that touch the target alone: the fewest, or a push along the unit vector `way`; none if stuck."""
    walls, cubes = scene.all_walls, scene.shapes == SHAPES.index("cube")
    obstacles = np.zeros((len(cubes) + len(walls), 7))
    objects, others = obstacles[: len(cubes)], obstacles[len(cubes) :]
    objects[:, :2], objects[:, 2], objects[:, 3] = scene.positions[:, :2], np.cos(scene.yaws), np.sin(scene.yaws)
    objects[:, 4:6], objects[:, 6] = (scene.half_sizes * cubes)[:, None], scene.half_sizes * ~cubes
    others[:, :2], others[:, 2], others[:, 4:6] = (
        (walls[:, 2:] + walls[:, :2]) / 2,
        1,
        (walls[:, 2:] - walls[:, :2]) / 2,
    )
    plan, bounds = np.empty(_LONGEST_PLAN, np.int64), np.array(scene.bounds, float)
    length = search(obstacles, bounds, target, stance, AGENT_RADIUS, STRIDE, np.array(way, float), plan)
    return plan[:length].tolist()
