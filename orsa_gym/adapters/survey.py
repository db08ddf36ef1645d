"""A first guess at how to see a MuJoCo scene: which camera, and how high the floor is."""

from typing import Any, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np

from orsa_gym.adapters.free_camera import FreeCamera
from orsa_gym.adapters.mujoco_camera import camera_names, model_and_data
from orsa_gym.adapters.mujoco_objects import is_loose

_DOWN = np.array([0.0, 0.0, -1.0])
_OVERVIEW = np.array([0.7, -0.7, 0.7])  # from the scene's middle to a placed camera, in the model's extents


class Survey(NamedTuple):
    camera: str | FreeCamera
    floor: float


def survey(env: gym.Env[Any, Any]) -> Survey:
    """Of a scene that has been reset. Of the cameras that see most loose bodies, it takes the nearest fixed one."""
    model, data = model_and_data(env)
    bodies = [body for body in range(1, model.nbody) if is_loose(model, body)]
    floor = _floor(model, data, bodies)
    above = [name for name in camera_names(env) if data.camera(name).xpos[2] > floor]
    if above:
        return Survey(max(above, key=lambda name: _merit(model, data, name, bodies)), floor)
    middle = np.append(model.stat.center[:2], floor)
    return Survey(FreeCamera(tuple((middle + model.stat.extent * _OVERVIEW).round(3)), tuple(middle.round(3))), floor)


def _floor(model: mujoco.MjModel, data: mujoco.MjData, bodies: list[int]) -> float:
    """What lies under the loose bodies, or else the highest plane, or else the lowest point of anything."""
    drops = [_ray(model, data, data.xipos[body], _DOWN, body) for body in bodies]
    heights = [data.xipos[body, 2] - drop for body, (drop, _) in zip(bodies, drops, strict=True) if drop >= 0]
    planes = data.geom_xpos[model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE), 2]
    lowest = (data.geom_xpos[:, 2] - model.geom_rbound).min(initial=0)
    return round(float(np.median(heights) if heights else planes.max() if len(planes) else lowest), 3) + 0.0


def _merit(model: mujoco.MjModel, data: mujoco.MjData, name: str, bodies: list[int]) -> tuple[int, bool, float]:
    camera, lens, nearness = data.camera(name), np.tan(np.radians(model.camera(name).fovy[0]) / 2), []
    for body in bodies:
        offset = data.xipos[body] - camera.xpos
        right, up, back = offset @ camera.xmat.reshape(3, 3)
        _, struck = _ray(model, data, camera.xpos, offset, -1)
        if max(abs(right), abs(up)) < -back * lens and model.body_rootid[struck] == body:
            nearness.append(1 / (-back * lens))
    return len(nearness), not model.body_weldid[model.camera(name).bodyid[0]], sum(nearness)


def _ray(model: mujoco.MjModel, data: mujoco.MjData, start: Any, direction: Any, without: int) -> tuple[float, int]:
    """How far it goes, or -1, and the body that it meets."""
    geom = np.zeros(1, np.int32)
    distance = mujoco.mj_ray(model, data, start, direction, None, True, without, geom)
    return distance, model.geom_bodyid[geom[0]] if distance >= 0 else 0
