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
from orsa_gym.room.raycast_kernel import DRAWABLE, DRAWN, READY, Stage, draw
from orsa_gym.room.scene import Scene
from orsa_gym.world.from_mujoco import is_drawn, type_name, undrawable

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
    textures: str | None = None  # the split whose textures a look takes, if not the scene's own

    def __init__(self, physics: Physics) -> None:
        self._batch = physics.batch

    @staticmethod  # noqa: B027
    def extend(spec: "mujoco.MjSpec", most_geoms: int) -> None:
        """Add to the room's model whatever this renderer needs in it."""

    def load(self, row: int, scene: Scene) -> None:  # noqa: B027
        """Hear of the scene that a simulation now holds."""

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


def _check_drawable(model: "mujoco.MjModel") -> None:
    for geom in filter(partial(is_drawn, model), range(model.ngeom)):
        material = model.geom_matid[geom]
        if model.geom_type[geom] not in DRAWABLE:
            raise undrawable(model, geom, f"of type {type_name(model, geom)}")
        if model.geom_rgba[geom, 3] < 1:
            raise undrawable(model, geom, "translucent")
        if material >= 0 and model.mat_texid[material].max() >= 0:
            raise undrawable(model, geom, "textured")


class RayCaster(Renderer):
    """Needs no OpenGL, and is safe to fork. Several threads may run one job at once."""

    def __init__(self, physics: Physics) -> None:
        super().__init__(physics)
        _check_drawable(physics.model)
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

    _EXTRA_GEOMS = 0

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
            self._paint(rows[n], renderer)
            images[n], states[n] = renderer.render(), DRAWN
            if truth:
                renderer.enable_segmentation_rendering()
                truth.geoms[n] = renderer.render()[..., 0]
                renderer.enable_depth_rendering()
                truth.depths[n] = renderer.render()
                renderer.disable_depth_rendering()

    def _paint(self, row: int, renderer: "mujoco.Renderer") -> None:
        """Change the scene that is about to be drawn."""

    def _open(self, size: int) -> OffscreenRenderer:
        if size not in self._by_size:
            geoms = self._model.ngeom + 1 + self._EXTRA_GEOMS
            self._by_size[size] = OffscreenRenderer(self._model, size, size, max_geom=geoms)
        return self._by_size[size]


RENDERERS: dict[str, type[Renderer]] = {"raycast": RayCaster, "mujoco": MujocoRenderer}
