"""Two ways to draw the same picture from the simulations' state."""

import copy
import os
import weakref
from functools import lru_cache
from typing import NamedTuple, Protocol

import mujoco
import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera, pixel_rays
from orsa_gym.room.physics import Physics, Rows
from orsa_gym.room.raycast_kernel import Stage, draw


class Truth(NamedTuple):
    geoms: NDArray[np.int32]  # (n, S, S), -1 where nothing is seen
    depths: NDArray[np.float32]  # (n, S, S), metres along the camera's axis


class Frames(NamedTuple):
    images: NDArray[np.uint8]  # (n, S, S, 3)
    truth: Truth | None


class Renderer(Protocol):
    def __init__(self, physics: Physics) -> None: ...
    def draw(self, rows: Rows, camera: int, size: int, *, truth: bool = False) -> Frames: ...
    def close(self) -> None: ...


@lru_cache(maxsize=8)
def _planar_rays(fovy_degrees: float, size: int) -> NDArray[np.float32]:
    return np.ascontiguousarray(pixel_rays(Camera(fovy_degrees), size, size).T)


class RayCaster:
    """Needs no OpenGL, and is safe to fork."""

    def __init__(self, physics: Physics) -> None:
        batch = physics.batch
        self._groups, self._fields_of_view = physics.model.geom_group, physics.model.cam_fovy
        self._stage = Stage(*(batch.bind(name) if "_x" in name else batch.expand(name) for name in Stage._fields))

    def draw(self, rows: Rows, camera: int, size: int, *, truth: bool = False) -> Frames:
        shape, flat = (len(rows), size, size), (len(rows), size * size)
        images, geoms, depths = np.empty((*flat, 3), np.uint8), np.empty(flat, np.int32), np.empty(flat, np.float32)
        rays = _planar_rays(self._fields_of_view[camera], size)
        draw(self._stage, self._groups, rows, camera, rays, images, geoms, depths)
        return Frames(images.reshape(*shape, 3), Truth(geoms.reshape(shape), depths.reshape(shape)) if truth else None)

    def close(self) -> None:
        """Nothing is held."""


class MujocoRenderer:
    """MuJoCo's OpenGL renderer. A context is made at the first picture, since forking after that hangs."""

    def __init__(self, physics: Physics) -> None:
        self._batch = physics.batch
        self._model = copy.copy(physics.model)
        self._data = mujoco.MjData(self._model)
        self._by_size: dict[int, mujoco.Renderer] = {}

    def draw(self, rows: Rows, camera: int, size: int, *, truth: bool = False) -> Frames:
        renderer = self._open(size)
        images, geoms, depths = [], [], []
        for row in rows:
            self._batch.get_model(row, self._model)
            self._batch.get_data(row, self._data)
            mujoco.mj_fwdPosition(self._model, self._data)
            renderer.update_scene(self._data, camera)
            images.append(renderer.render())
            if truth:
                renderer.enable_segmentation_rendering()
                geoms.append(renderer.render()[..., 0])
                renderer.enable_depth_rendering()
                depths.append(renderer.render())
                renderer.disable_depth_rendering()
        return Frames(np.stack(images), Truth(np.stack(geoms), np.stack(depths)) if truth else None)

    def close(self) -> None:
        while self._by_size:
            self._by_size.popitem()[1].close()

    def _open(self, size: int) -> "mujoco.Renderer":
        if size not in self._by_size:
            try:
                self._by_size[size] = mujoco.Renderer(self._model, size, size, max_geom=self._model.ngeom + 1)
            except Exception as error:  # each OpenGL back end fails with types of its own
                raise OrsaError(
                    f"MuJoCo's renderer could not start OpenGL with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')!r} "
                    f"({' '.join(str(error).split())}). With no display, set MUJOCO_GL=egl or MUJOCO_GL=osmesa "
                    "before Python starts and install that library, or use renderer='raycast'."
                ) from error
            # Left to the interpreter's last clean-up, a renderer finds OpenGL gone and prints a traceback.
            weakref.finalize(self, self._by_size[size].close)
        return self._by_size[size]


RENDERERS: dict[str, type[Renderer]] = {"raycast": RayCaster, "mujoco": MujocoRenderer}
