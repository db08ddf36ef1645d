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
from orsa_gym.workflows.policies import Frame, make_recorder, policy_name, prepare_env
from orsa_gym.wrappers.inputs import check_view_keys, find_camera

_GROUND_TRUTH = {"segmentation": "masks"} | {
    name: name
    for name in ("scene_seed", "target", "object_present", "object_positions", "object_colors", "object_shapes")
}
_FROM_INFO = _GROUND_TRUTH | {"arrangement": "arrangement"}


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
        check_view_keys(made.observation_space, image_key, pose_key)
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
            writer.add_episode(**_columns(record(env_seed if episode == first else None), image_key, pose_key))
            report((episode + 1) / episodes, f"{episode + 1} episodes")
    return load_dataset(out)


def _columns(frames: list[Frame], image_key: str, pose_key: str) -> dict[str, Any]:
    columns = {
        "images": [frame.observation[image_key] for frame in frames],
        "poses": [frame.observation[pose_key] for frame in frames],
    }
    for key, name in _FROM_INFO.items():
        if all(key in frame.info for frame in frames):
            columns[name] = [frame.info[key] for frame in frames]
    for key in ("agent", "goal"):
        if key in frames[0].observation and not isinstance(frames[0].observation[key], str | dict):
            columns[key] = [frame.observation[key] for frame in frames]
    return columns | {name: [frame.arrival[name] for frame in frames] for name in frames[0].arrival}
