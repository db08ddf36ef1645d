"""Finding the images, poses and camera of anyone's environment."""

import os
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium import Env, Wrapper, spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import Autoreset

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera, camera_entries, is_pose_shape
from orsa_gym.wrappers.images import ImageFormat

_ADD_A_CAMERA = "For a MuJoCo env without images, add a camera with MujocoCameraObservation."


def check_view_keys(space: spaces.Space[Any], image_key: str, pose_key: str | None) -> spaces.Dict:
    """Refuse an observation space that lacks an RGB image or, if a key is given for one, a pose."""
    keys = {"image_key": image_key} | ({} if pose_key is None else {"pose_key": pose_key})
    if not isinstance(space, spaces.Dict):
        wanted = " and ".join(map(repr, keys.values()))
        raise OrsaError(f"Observations must be a Dict with {wanted}, not a {type(space).__name__}. {_ADD_A_CAMERA}")
    has_images = any(len(part.shape or ()) == 3 for part in space.values())
    for argument, key in keys.items():
        check_key(space, key, f"set {argument}." if has_images else f"set {argument}. {_ADD_A_CAMERA}")
    ImageFormat.of(image_key, space[image_key])
    if pose_key is not None and not is_pose_shape(shape := space[pose_key].shape):
        raise OrsaError(f"{pose_key!r} must be 7 numbers, or a 3x4 or 4x4 matrix, not of shape {shape}.")
    return space


def check_key(space: spaces.Dict, key: str, cure: str) -> None:
    if not isinstance(key, Hashable) or key not in space.spaces:
        raise OrsaError(f"Observations have no key {key!r}, only {list(space.spaces)}: {cure}")


def numbered(key: str, camera: int) -> str:
    """The keys of several cameras are `image`, `image_1`, `image_2` and so on."""
    return f"{key}_{camera}" if camera else key


def find_camera(env: Env[Any, Any] | VectorEnv[Any, Any, Any]) -> Camera | None:
    """The `Camera` in the `camera` attribute of an environment or one of its wrappers, if there is one."""
    found = _attribute(env, "camera")
    return found if isinstance(found, Camera) else None


def find_cameras(env: Env[Any, Any] | VectorEnv[Any, Any, Any]) -> Sequence[Camera]:
    return as_cameras(_attribute(env, "cameras"), _attribute(env, "camera"))


def as_cameras(cameras: object, camera: object) -> Sequence[Camera]:
    """From an environment's attributes of these names, which may also hold something of its own."""
    if isinstance(cameras, list | tuple) and cameras and all(isinstance(each, Camera) for each in cameras):
        return cameras
    return [camera] if isinstance(camera, Camera) else []


def _attribute(env: Env[Any, Any] | VectorEnv[Any, Any, Any], name: str) -> object:
    if isinstance(env, Env):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    if hasattr(env, name):
        return getattr(env, name)
    if hasattr(env, "env"):
        return _attribute(env.env, name)
    if isinstance(env, SyncVectorEnv | AsyncVectorEnv) and all(env.call("has_wrapper_attr", name)):
        return env.get_attr(name)[0]
    return None


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    # Gymnasium writes the mode into metadata that all envs of a class share, so a later vector env can overwrite it.
    stated = getattr(env.unwrapped, "autoreset_mode", None)
    return AutoresetMode(stated or env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def resets_itself(env: Env[Any, Any]) -> bool:
    """Whether the step after an episode's end gives the first frame of the next."""
    return isinstance(env, Autoreset) or (isinstance(env, Wrapper) and resets_itself(env.env))


def spec_arguments(**arguments: Any) -> dict[str, Any]:
    """A wrapper's arguments for `env.spec`, in forms that survive JSON."""
    return {name: str(value) if name == "device" else _plain(value) for name, value in arguments.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    return camera_entries(value) if isinstance(value, Camera) else value
