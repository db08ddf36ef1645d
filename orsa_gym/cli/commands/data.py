"""The command that records a dataset."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import orsa_gym
from orsa_gym.adapters.base import CameraAdapter
from orsa_gym.adapters.by_name import SimulatorSettings, adapted
from orsa_gym.cli.output import print_dataset
from orsa_gym.cli.settings import AS_FLAGS


def collect(
    env_id: str,
    /,
    *,
    out: Path,
    simulator: Annotated[SimulatorSettings, *AS_FLAGS],
    episodes: int = 1000,
    policy: str | None = None,
    split: str | None = None,
    seed: int = 0,
    varied: bool = False,
    max_steps: int | None = None,
    fovy: float | None = None,
    axes: str = "opengl",
    up: str = "z",
    image_key: str = "image",
    pose_key: str = "pose",
    depth_key: str | None = None,
    no_ground_truth: bool = False,
    resume: bool = False,
    trust_code: bool = False,
) -> None:
    """Log trajectories, with ground truth where the environment has it.

    Args:
        env_id: A Gymnasium id, module:id for one that a module registers, a room's TOML file, module:function for
            a dm_env task, or worlds for clips of random worlds.
        out: A new folder for the dataset.
        episodes: How many episodes, each in a scene of its own.
        policy: views (the default in a room), explore, scripted, random (the default elsewhere), an agent, or
            module:function for your own function from an observation to an action.
        split: train or test; rooms and worlds only. By default the TOML file's, or else train.
        seed: Seeds the scenes and the policy.
        varied: 1 to 6 objects that may move, other colours and light, black frames and noisy poses; rooms only.
        max_steps: A time limit in place of the environment's own.
        fovy: The vertical field of view in degrees, for an environment that has no camera attribute.
        axes: With --fovy, the camera's axes: opengl or opencv.
        up: With --fovy, the world's up axis.
        image_key: The observation's key for the image.
        pose_key: The observation's key for the pose.
        depth_key: Also store depth, from this key of the observation or the info: depth, in a room or with an adapter.
        no_ground_truth: With a MuJoCo camera or in Miniworld, save the time that true masks and positions take.
        resume: Keep the episodes in the folder, and add the rest.
        trust_code: Allow an agent whose folder holds Python code that it needs.
    """
    if fovy is None and (axes, up) != ("opengl", "z"):
        raise orsa_gym.OrsaError("--axes and --up describe a camera together with --fovy: give that too.")
    if env_id == "worlds" and simulator != SimulatorSettings():
        raise orsa_gym.OrsaError("Random worlds have their own cameras: leave out the flags for other simulators.")
    outputs = {"depth": depth_key == "depth", "ground_truth": not no_ground_truth}
    env = None if env_id == "worlds" else adapted(env_id, simulator, max_steps, None, **outputs)
    with env or nullcontext():
        if fovy is not None and isinstance(env, CameraAdapter):
            raise orsa_gym.OrsaError("This camera's field of view is known: leave out --fovy, or give --camera-fovy.")
        if no_ground_truth and not isinstance(env, CameraAdapter):
            raise orsa_gym.OrsaError("--no-ground-truth is for a MuJoCo camera or Miniworld: leave it out.")
        dataset = orsa_gym.collect(
            env or env_id,
            out,
            episodes=episodes,
            policy=policy,
            split=split,
            seed=seed,
            varied=varied,
            max_steps=max_steps,
            camera=None if fovy is None else orsa_gym.Camera(fovy, axes, up),
            image_key=image_key,
            pose_key=pose_key,
            depth_key=depth_key,
            resume=resume,
            trust_code=trust_code,
        )
    print_dataset(dataset)
