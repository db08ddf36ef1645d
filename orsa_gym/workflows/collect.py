"""`collect`: log an environment's trajectories as a dataset."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import gymnasium as gym

from orsa_gym._envs import check_same_env, env_fingerprint, spread_seeds
from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import PathLike, index_path
from orsa_gym._long_jobs import stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.camera import Camera, as_camera
from orsa_gym.data.dataset import Dataset, load_dataset
from orsa_gym.data.writer import DatasetWriter
from orsa_gym.workflows.collect_worlds import WORLDS, collect_worlds
from orsa_gym.workflows.policies import Actor, EnvSource, choose_policy, make_recorder, policy_name, prepare_env
from orsa_gym.wrappers.frames import FrameReader, episode_arrays
from orsa_gym.wrappers.inputs import find_camera


def collect(
    env: EnvSource,
    out: PathLike,
    *,
    episodes: int = 1000,
    policy: PathLike | Actor | None = None,
    split: str | None = None,
    seed: int = 0,
    varied: bool = False,
    max_steps: int | None = None,
    camera: Camera | None = None,
    image_key: str = "image",
    pose_key: str | None = "pose",
    depth_key: str | None = None,
    resume: bool = False,
    trust_code: bool = False,
    progress: bool = True,
) -> Dataset:
    """Record an environment into the new folder `out`, and open the result.

    Args:
        env: An id, a room's TOML file, one Gymnasium environment, or "worlds" for clips of random worlds.
        out: A new or empty folder.
        episodes: How many the dataset is to have.
        policy: "views", "explore" or "scripted" in a room; "random" anywhere; an agent's folder or environment id; or
            a function from an observation to an action, itself or as "module:function". If it has a `reset()` method,
            that is called at the start of each episode. By default "views" in a room and "random" elsewhere.
        split: "train" or "test", for a room given by its id or file. By default the file's, or else "train".
        seed: Seeds the scenes, and every policy but a function.
        varied: Vary a room's objects, colours and light, move things, and disturb some images and poses.
        max_steps: A time limit for episodes. With an id it replaces the environment's own.
        camera: Needed when the environment has no `camera` attribute.
        image_key: The observation's key for the image.
        pose_key: The observation's key for the pose, or None to record none.
        depth_key: The key, in the observation or else in the info, of a depth image to store; "depth" in a room.
        resume: Keep the episodes that `out` has, and add new ones up to `episodes` in all.
        trust_code: Allow an agent whose folder holds Python code that it needs.
        progress: Show a progress bar.
    """
    check_integer("episodes", episodes, 1)
    if max_steps is not None:
        check_integer("max_steps", max_steps, 1)
    check_integer("seed", seed, 0)
    check_choice("value for varied", varied, (False, True))
    if env == WORLDS:
        if (policy, varied, image_key, pose_key) != (None, False, "image", "pose"):
            raise OrsaError("Random worlds take no policy, varied, image_key or pose_key: leave them out.")
        return collect_worlds(out, episodes, split, seed, max_steps, as_camera(camera), depth_key, resume, progress)
    if hasattr(env, "num_envs"):
        raise OrsaError("collect plays one environment. To log a vector env, wrap it in RecordEpisodes.")
    with stopping_safely() as must_stop, ExitStack() as stack:
        made = prepare_env(env, split, varied, max_steps)
        chosen = choose_policy(made, policy)
        if not isinstance(env, gym.Env):
            stack.enter_context(made)
            if chosen == "explore" and made.spec and made.spec.max_episode_steps is None:
                raise OrsaError("This environment has no time limit, and 'explore' ends no episode: set max_steps.")
        reader = FrameReader(made.observation_space, image_key, pose_key, depth_key)
        camera = as_camera(camera) or find_camera(made)
        if camera is None and pose_key is not None:
            raise OrsaError("This environment has no `camera`: give its field of view as camera=Camera(fovy_degrees).")
        made_with: dict[str, Any] = {
            "env": made.spec and made.spec.id,
            "policy": policy_name(chosen),
            "split": split,
            "seed": int(seed),
            "varied": bool(varied),
            "max_steps": max_steps and int(max_steps),
        }
        keys = {"image_key": image_key, "pose_key": pose_key, "depth_key": depth_key}
        made_with |= _fingerprint_entry(_fingerprint(made) | keys, Path(out), resume)
        writer = DatasetWriter(out, camera, consecutive=chosen != "views", made_with=made_with, resume=resume)
        first = stack.enter_context(writer).episodes
        # A resumed run must not play the first episodes again.
        env_seed, policy_seed = spread_seeds(seed, 2 + 2 * first)[-2:]
        record = make_recorder(made, chosen, policy_seed, trust_code)
        report = stack.enter_context(progress_bar("Collecting", progress))
        for episode in takewhile(lambda _: not must_stop(), range(first, episodes)):
            frames = record(env_seed if episode == first else None)
            writer.add_episode(**episode_arrays([reader.read(f.observation, f.info) | f.arrival for f in frames]))
            report((episode + 1) / episodes, f"{episode + 1} episodes")
    return load_dataset(out)


def _fingerprint(env: gym.Env[Any, Any]) -> dict[str, Any]:
    if (spec := env.spec) is None:
        return {"class": type(env.unwrapped).__qualname__}
    entries = env_fingerprint(spec)
    for number, wrapper in enumerate(spec.additional_wrappers, 1):
        made_as = replace(spec, entry_point=wrapper.entry_point, kwargs=wrapper.kwargs or {}, max_episode_steps=None)
        entries |= {
            f"{name} in wrapper {number}": value
            for name, value in env_fingerprint(made_as).items()
            if value is not None
        }
    return entries


def _fingerprint_entry(now: dict[str, Any], out: Path, resume: bool) -> dict[str, Any]:
    """The manifest's entry. A resumed dataset keeps its own, and those of 0.1.0 have none."""
    if not (resume and index_path(out, "dataset").exists()):
        return {"fingerprint": now}
    if before := load_dataset(out).made_with.get("fingerprint"):
        check_same_env(before, now, out)
    return {}
