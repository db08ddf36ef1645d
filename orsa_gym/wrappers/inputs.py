"""Finding the images, poses and camera of anyone's environment."""

import os
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import Env, Wrapper, spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import Autoreset

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera, camera_entries, is_pose_shape

_ADD_A_CAMERA = "For a MuJoCo env without images, add a camera with MujocoCameraObservation."


def check_view_keys(space: spaces.Space[Any], image_key: str, pose_key: str | None) -> spaces.Dict:
    """Refuse an observation space that lacks a uint8 RGB image or, if a key is given for one, a pose."""
    keys = {"image_key": image_key} | ({} if pose_key is None else {"pose_key": pose_key})
    if not isinstance(space, spaces.Dict):
        wanted = " and ".join(map(repr, keys.values()))
        raise OrsaError(f"Observations must be a Dict with {wanted}, not a {type(space).__name__}. {_ADD_A_CAMERA}")
    for argument, key in keys.items():
        if not isinstance(key, Hashable) or key not in space.spaces:
            has_images = any(len(part.shape or ()) == 3 for part in space.values())
            cure = f"set {argument}." if has_images else f"set {argument}. {_ADD_A_CAMERA}"
            raise OrsaError(f"Observations have no key {key!r}, only {list(space.spaces)}: {cure}")
    image = space[image_key]
    if image.dtype != np.uint8 or len(image.shape or ()) != 3 or (image.shape or ())[-1] != 3:
        raise OrsaError(f"{image_key!r} must be uint8 of shape (H, W, 3), not {image.dtype} of shape {image.shape}.")
    if pose_key is not None and not is_pose_shape(shape := space[pose_key].shape):
        raise OrsaError(f"{pose_key!r} must be 7 numbers, or a 3x4 or 4x4 matrix, not of shape {shape}.")
    return space


def check_depth_key(space: spaces.Dict, depth_key: str, image_key: str) -> None:
    if not isinstance(depth_key, Hashable) or depth_key not in space.spaces:
        raise OrsaError(f"Observations have no key {depth_key!r}, only {list(space.spaces)}: set depth_key.")
    size, shape = (space[image_key].shape or ())[:2], space[depth_key].shape
    if shape not in (size, (*size, 1)):
        raise OrsaError(f"{depth_key!r} must have the image's height and width, {size}, not the shape {shape}.")


def find_camera(env: Env[Any, Any] | VectorEnv[Any, Any, Any]) -> Camera | None:
    """The `Camera` in the `camera` attribute of an environment or one of its wrappers, if there is one."""
    if isinstance(env, Env):
        found = env.get_wrapper_attr("camera") if env.has_wrapper_attr("camera") else None
    elif hasattr(env, "camera"):
        found = env.camera
    elif hasattr(env, "env"):
        return find_camera(env.env)
    elif isinstance(env, SyncVectorEnv | AsyncVectorEnv) and all(env.call("has_wrapper_attr", "camera")):
        found = env.get_attr("camera")[0]
    else:
        return None
    return found if isinstance(found, Camera) else None


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    # Gymnasium writes the mode into metadata that all envs of a class share, so a later vector env can overwrite it.
    stated = getattr(env.unwrapped, "autoreset_mode", None)
    return AutoresetMode(stated or env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def resets_itself(env: Env[Any, Any]) -> bool:
    """Whether the step after an episode's end gives the first frame of the next."""
    return isinstance(env, Autoreset) or (isinstance(env, Wrapper) and resets_itself(env.env))


def spec_arguments(**arguments: Any) -> dict[str, Any]:
    """A wrapper's arguments for `env.spec`, in forms that survive JSON."""
    paths = {name: os.fspath(value) for name, value in arguments.items() if isinstance(value, os.PathLike)}
    numbers = {name: value.item() for name, value in arguments.items() if isinstance(value, np.generic)}
    cameras = {name: camera_entries(value) for name, value in arguments.items() if isinstance(value, Camera)}
    device = {"device": str(arguments["device"])} if "device" in arguments else {}
    return arguments | paths | numbers | cameras | device
