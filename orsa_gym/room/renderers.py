"""Two ways to draw the same picture from the simulations' state."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from orsa_gym._opengl import OffscreenRenderer
from orsa_gym.camera import Camera, half_extent
from orsa_gym.room.physics import Physics, Rows
from orsa_gym.room.raycast_kernel import DRAWN, READY, Stage, draw

Images = NDArray[np.uint8]  # (n, S, S, 3)
States = NDArray[np.int32]  # (n,)
Job = Callable[[int], None]


class Truth(NamedTuple):
    geoms: NDArray[np.int32]  # (n, S, S), -1 where nothing is seen
    depths: NDArray[np.float32]  # (n, S, S), metres along the camera's axis

    @classmethod
    def blank(cls, count: int, size: int) -> "Truth":
        return cls(np.empty((count, size, size), np.int32), np.empty((count, size, size), np.float32))


class Renderer(ABC):
    def __init__(self, physics: Physics) -> None:
        self._batch = physics.batch

    def draw(self, rows: Rows, camera: int, images: Images, truth: Truth | None = None) -> None:
        """Fill `images`, and `truth` if it is given."""
        self.job(rows, camera, images, truth, np.full(len(rows), READY, np.int32))(0)

    @abstractmethod
    def job(self, rows: Rows, camera: int, images: Images, truth: Truth | None, states: States) -> Job:
        """A function that draws those of the pictures whose states are READY. It takes how long to wait for more."""

    @abstractmethod
    def close(self) -> None: ...


def blank_images(count: int, size: int) -> Images:
    return np.empty((count, size, size, 3), np.uint8)


_NO_TRUTH = Truth.blank(0, 0)


class RayCaster(Renderer):
    """Needs no OpenGL, and is safe to fork. Several threads may run one job at once."""

    def __init__(self, physics: Physics) -> None:
        super().__init__(physics)
        batch = physics.batch
        self._groups = physics.model.geom_group
        self._half_views = [half_extent(Camera(fovy), 1, 1)[0] for fovy in physics.model.cam_fovy]
        self._stage = Stage(*(batch.bind(name) if "_x" in name else batch.expand(name) for name in Stage._fields))

    def job(self, rows: Rows, camera: int, images: Images, truth: Truth | None, states: States) -> Job:
        view = (camera, self._half_views[camera])
        return partial(draw, self._stage, self._groups, rows, *view, images, *(truth or _NO_TRUTH), states)

    def close(self) -> None:
        """Nothing is held."""


class MujocoRenderer(Renderer):
    """MuJoCo's OpenGL renderer. A context is made at the first picture, since forking after that hangs."""

    def __init__(self, physics: Physics) -> None:
        super().__init__(physics)
        self._model = copy.copy(physics.model)
        self._data = mujoco.MjData(self._model)
        self._by_size: dict[int, OffscreenRenderer] = {}

    def job(self, rows: Rows, camera: int, images: Images, truth: Truth | None, states: States) -> Job:
        return lambda _: self._open(images.shape[1]).run(partial(self._draw, rows, camera, images, truth, states))

    def close(self) -> None:
        while self._by_size:
            self._by_size.popitem()[1].close()

    def _draw(
        self, rows: Rows, camera: int, images: Images, truth: Truth | None, states: States, renderer: "mujoco.Renderer"
    ) -> None:
        for n in np.flatnonzero(states == READY):
            self._batch.get_model(rows[n], self._model)
            self._batch.get_data(rows[n], self._data)
            mujoco.mj_fwdPosition(self._model, self._data)
            renderer.update_scene(self._data, camera)
            images[n], states[n] = renderer.render(), DRAWN
            if truth:
                renderer.enable_segmentation_rendering()
                truth.geoms[n] = renderer.render()[..., 0]
                renderer.enable_depth_rendering()
                truth.depths[n] = renderer.render()
                renderer.disable_depth_rendering()

    def _open(self, size: int) -> OffscreenRenderer:
        if size not in self._by_size:
            self._by_size[size] = OffscreenRenderer(self._model, size, size, max_geom=self._model.ngeom + 1)
        return self._by_size[size]


RENDERERS: dict[str, type[Renderer]] = {"raycast": RayCaster, "mujoco": MujocoRenderer}
