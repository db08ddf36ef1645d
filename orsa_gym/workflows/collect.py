"""`collect`: log an environment's trajectories as a dataset."""

from contextlib import ExitStack
from itertools import takewhile
from typing import Any

import gymnasium as gym

from orsa_gym._envs import spread_seeds
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike
from orsa_gym._long_jobs import stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.camera import Camera
from orsa_gym.data.dataset import Dataset, load_dataset
from orsa_gym.data.writer import DatasetWriter
from orsa_gym.workflows.policies import make_recorder, policy_name, prepare_env
from orsa_gym.wrappers.frames import FrameReader, episode_arrays
from orsa_gym.wrappers.inputs import find_camera


def collect(
    env: str | gym.Env[Any, Any],
    out: PathLike,
    *,
    episodes: int = 1000,
    policy: PathLike | None = None,
    split: str | None = None,
    seed: int = 0,
    varied: bool = False,
    max_steps: int | None = None,
    camera: Camera | None = None,
    image_key: str = "image",
    pose_key: str = "pose",
    resume: bool = False,
    progress: bool = True,
) -> Dataset:
    """Record an environment, given as an id or an instance, into the new folder `out`, and open the result.

    Args:
        policy: "views", "explore" or "scripted" in a room; "random" anywhere; or an agent's folder or environment id.
            By default "views" in a room and "random" elsewhere.
        split: "train" (the default) or "test", for a room given by its id.
        varied: Vary a room's objects, colours and light, move things, and disturb some images and poses.
        max_steps: A time limit for episodes. With an id it replaces the environment's own.
        camera: Needed when the environment has no `camera` attribute.
        resume: Keep the episodes that `out` has, and add new ones up to `episodes` in all.
    """
    check_integer("episodes", episodes, 1)
    if max_steps is not None:
        check_integer("max_steps", max_steps, 1)
    check_integer("seed", seed, 0)
    with stopping_safely() as must_stop, ExitStack() as stack:
        made = prepare_env(env, split, varied, max_steps)
        if isinstance(env, str):
            stack.enter_context(made)
        reader = FrameReader(made.observation_space, image_key, pose_key, None)
        camera = camera or find_camera(made)
        if camera is None:
            raise OrsaError("This environment has no `camera`: give its field of view as camera=Camera(fovy_degrees).")
        name = policy_name(made, policy)
        made_with = {
            "env": made.spec and made.spec.id,
            "policy": name,
            "split": split,
            "seed": seed,
            "varied": varied,
            "max_steps": max_steps,
        }
        writer = DatasetWriter(out, camera, consecutive=name != "views", made_with=made_with, resume=resume)
        first = stack.enter_context(writer).episodes
        # A resumed run must not play the first episodes again.
        env_seed, policy_seed = spread_seeds(seed, 2 + 2 * first)[-2:]
        record = make_recorder(made, name, policy_seed)
        report = stack.enter_context(progress_bar("Collecting", progress))
        for episode in takewhile(lambda _: not must_stop(), range(first, episodes)):
            frames = record(env_seed if episode == first else None)
            writer.add_episode(**episode_arrays([reader.read(f.observation, f.info) | f.arrival for f in frames]))
            report((episode + 1) / episodes, f"{episode + 1} episodes")
    return load_dataset(out)
