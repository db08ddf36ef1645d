"""The agent's camera in any Miniworld environment."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._opengl import check_not_forked
from orsa_gym.adapters.base import CameraAdapter, Size, Truth, View, image_shape
from orsa_gym.camera import Camera, look_at

_SAMPLES = 4  # the most that software OpenGL has
_SKY_DEPTH = 99.0  # its far plane is at 100


class MiniworldCameraObservation(CameraAdapter, RecordConstructorArgs):
    """Gives a Miniworld environment the `image` and `pose` of its agent's camera, in place of its own image.

    y is up, and the floor is at 0. With `domain_rand` the field of view stays at its default, since models and datasets
    take one lens. The objects are the entities that are not static.

    Args:
        size: A side, or a height and a width.
        depth: Add `depth` to observations: distances along the optical axis, and 0 for the sky.
        ground_truth: Add `segmentation`, `robot_mask`, `depth`, `object_present`, `object_positions` and
            `object_radii` to `info`. It draws each frame once more for each object.
        max_objects: The number of rows in the arrays about objects.
    """

    # All the Miniworlds of a process keep their walls in one OpenGL display list, which each reset overwrites.
    _whose_walls: ClassVar["weakref.ref[Any] | None"] = None

    def __init__(
        self,
        env: gym.Env[Any, Any],
        size: Size = 64,
        *,
        depth: bool = False,
        ground_truth: bool = False,
        max_objects: int = 16,
    ) -> None:
        RecordConstructorArgs.__init__(self, size=size, depth=depth, ground_truth=ground_truth, max_objects=max_objects)
        if not is_miniworld(env):
            raise OrsaError("This is no Miniworld environment: use MujocoCameraObservation or PoseObservation.")
        from miniworld.opengl import FrameBuffer

        self._world = cast(Any, env.unwrapped)
        self._fovy = self._world.params.sample(None, "cam_fov_y")
        height, width = image_shape(size)
        super().__init__(
            env, None, [Camera(self._fovy, up="y", floor=0)], (height, width), depth, ground_truth, max_objects
        )
        self._world.shadow_window.switch_to()
        self._buffer = FrameBuffer(width, height, _SAMPLES)
        self._objects: list[Any] = []
        self._is_bare = _ignores_images(env) and isinstance(env.observation_space, gym.spaces.Box)
        MiniworldCameraObservation._whose_walls = None

    def reset(self, **arguments: Any) -> Any:
        check_not_forked()
        return super().reset(**arguments)

    def step(self, action: Any) -> Any:
        if not self._is_bare:
            return super().step(action)
        # Its own image would be thrown away, and costs half of a step.
        world, draw = self._world, self._world.render_obs
        blank = np.zeros((world.obs_fb.height, world.obs_fb.width, 3), np.uint8)
        with _replaced(world, "render_obs", lambda buffer=None: blank if buffer is None else draw(buffer)):
            return super().step(action)

    def _begin_episode(self) -> None:
        self._objects = []
        MiniworldCameraObservation._whose_walls = None

    def _view(self, index: int) -> View:
        world = self._world
        if not (self._whose_walls and self._whose_walls() is world):
            world.shadow_window.switch_to()
            world._render_static()
            MiniworldCameraObservation._whose_walls = weakref.ref(world)
        with _replaced(world.agent, "cam_fov_y", self._fovy):
            image = world.render_obs(self._buffer)
        return View(image, look_at(world.agent.cam_pos, world.agent.cam_pos + world.agent.cam_dir, up="y"))

    def _depth(self, index: int) -> NDArray[np.float32]:
        world = self._world
        with _replaced(world.agent, "cam_fov_y", self._fovy), _replaced(self._buffer, "bind", self._bind_centred):
            depth = world.render_depth(self._buffer)[..., 0]
        return np.where(depth < _SKY_DEPTH, depth, 0).astype(np.float32)

    def _bind_centred(self) -> None:
        """With multisampling on, a pixel's depth is that of its first sample, which is 0.4 pixels off its centre."""
        from pyglet import gl

        type(self._buffer).bind(self._buffer)
        gl.glDisable(gl.GL_MULTISAMPLE)

    def _truth(self, depth: NDArray[np.float32]) -> Truth:
        world = self._world
        self._objects += [one for one in world.entities if not (one.is_static or one in (world.agent, *self._objects))]
        self._check_count(len(self._objects))
        present = np.array([one in world.entities for one in self._objects], bool)
        segmentation = np.zeros(depth.shape, np.uint8)
        # Miniworld draws no masks: an object's pixels are those whose depth changes without it.
        for index in np.flatnonzero(present):
            with _replaced(world, "entities", [one for one in world.entities if one is not self._objects[index]]):
                segmentation[self._depth(0) != depth] = index + 1
        positions = np.reshape([np.add(one.pos, (0, one.height / 2, 0)) for one in self._objects], (-1, 3))
        radii = np.array([one.radius for one in self._objects])
        return Truth(segmentation, np.zeros(depth.shape, bool), present, positions, radii)


def is_miniworld(env: gym.Env[Any, Any]) -> bool:
    return any(kind.__name__ == "MiniWorldEnv" for kind in type(env.unwrapped).__mro__)


def _ignores_images(env: gym.Env[Any, Any]) -> bool:
    """Whether it is one of Miniworld's own tasks, in no wrapper but those that `gym.make` adds."""
    if isinstance(env, gym.Wrapper):
        return isinstance(env, (OrderEnforcing, PassiveEnvChecker, TimeLimit)) and _ignores_images(env.env)
    return type(env).__module__.startswith("miniworld.")


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    kept = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, kept)
