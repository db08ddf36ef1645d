"""Giving someone else's environment the `image`, `pose` and `camera` that the rest of orsa-gym reads."""

from collections.abc import Callable
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE
from orsa_gym._opengl import OffscreenRenderer
from orsa_gym.camera import Camera, as_poses

_POSES = spaces.Box(-np.inf, np.inf, (7,), np.float32)


class _Extended(gym.ObservationWrapper[Any, Any, Any]):
    """An observation that is no dictionary goes under `key`."""

    def __init__(self, env: gym.Env[Any, Any], key: str, camera: Camera, **added: spaces.Space[Any]) -> None:
        super().__init__(env)
        own = env.observation_space
        self.camera, self._key = camera, None if isinstance(own, spaces.Dict) else key
        kept = own.spaces if isinstance(own, spaces.Dict) else {key: own}
        if taken := sorted(kept.keys() & added.keys()):
            raise OrsaError(f"Observations already have {taken[0]!r}: wrap an environment only once.")
        self.observation_space = spaces.Dict({**kept, **added})

    def _joined(self, observation: Any, **added: Any) -> dict[str, Any]:
        return {**({self._key: observation} if self._key else observation), **added}


class PoseObservation(_Extended, RecordConstructorArgs):
    """Adds `pose` to an environment that gives images. An observation that is a bare image becomes `image`.

    Args:
        read_pose: Takes the unwrapped environment, and gives its camera's pose: 7 numbers, or a 3x4 or 4x4 matrix.
        camera: Describes those poses.
    """

    def __init__(self, env: gym.Env[Any, Any], read_pose: Callable[[Any], ArrayLike], camera: Camera) -> None:
        if not isinstance(camera, Camera):
            raise OrsaError(f"camera must be an orsa_gym.Camera, not {camera!r}.")
        RecordConstructorArgs.__init__(self, read_pose=read_pose, camera=camera)
        super().__init__(env, "image", camera, pose=_POSES)
        self._read_pose = read_pose

    def observation(self, observation: Any) -> dict[str, Any]:
        return self._joined(observation, pose=as_poses(self._read_pose(self.unwrapped), ()).copy())


class MujocoCameraObservation(_Extended, RecordConstructorArgs):
    """Adds the `image` and `pose` of a camera, to an environment with MuJoCo's `model` and `data`. It needs OpenGL.

    An observation that is no dictionary becomes `state`.

    Args:
        name: The camera's name in the MuJoCo model.
        size: A side, or a height and a width.
    """

    def __init__(self, env: gym.Env[Any, Any], name: str, size: int | tuple[int, int] = 64) -> None:
        RecordConstructorArgs.__init__(self, name=name, size=size)
        self._simulation = cast(Any, env.unwrapped)
        if not hasattr(model := getattr(self._simulation, "model", None), "ncam"):
            raise OrsaError("This environment has no MuJoCo `model` and `data`: use PoseObservation.")
        check_choice("camera", name, [model.camera(n).name for n in range(model.ncam)])  # type: ignore[union-attr]
        self._id, self._renderer = self._simulation.model.camera(name).id, None
        self._size: list[int] = np.broadcast_to(size, 2).tolist()
        for side in self._size:
            check_integer("size", side, 8, MAX_IMAGE_SIDE)
        camera, images = Camera(self._simulation.model.cam_fovy[self._id]), (*self._size, 3)
        super().__init__(env, "state", camera, image=spaces.Box(0, 255, images, np.uint8), pose=_POSES)

    def observation(self, observation: Any) -> dict[str, Any]:
        model, data = self._simulation.model, self._simulation.data
        # A context is made at the first picture, since forking after that hangs.
        renderer = self._renderer = self._renderer or OffscreenRenderer(model, *self._size)
        renderer.run(lambda opened: opened.update_scene(data, self._id))
        matrix = np.column_stack([data.cam_xmat[self._id].reshape(3, 3), data.cam_xpos[self._id]])
        return self._joined(observation, image=renderer.run(lambda r: r.render()), pose=as_poses(matrix, ()))

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None
        super().close()
