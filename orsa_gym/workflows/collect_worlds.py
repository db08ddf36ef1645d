"""`collect("worlds")`: clips of random worlds as a dataset."""

from itertools import takewhile
from typing import Any

from orsa_gym._errors import check_choice, check_integer
from orsa_gym._files import PathLike
from orsa_gym._limits import MAX_EPISODE_FRAMES
from orsa_gym._long_jobs import stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.camera import Camera
from orsa_gym.data.dataset import Dataset, load_dataset
from orsa_gym.data.writer import DatasetWriter

WORLDS = "worlds"

_FOVY_DEGREES = 60
_STEPS = 11
_EPISODES_A_SEED = 2**32
_STORED = ("images", "poses", "masks", "robot_mask", "object_positions", "object_radii", "object_present")


def collect_worlds(
    out: PathLike,
    episodes: int,
    split: str | None,
    seed: int,
    max_steps: int | None,
    camera: Camera | None,
    depth_key: str | None,
    resume: bool,
    progress: bool,
) -> Dataset:
    """A dataset has one camera, so every world is seen through the same lens."""
    from orsa_gym.world.clips import SPLITS, as_lens, sample_clip  # numba is slow to import

    split, steps = "train" if split is None else split, int(max_steps or _STEPS)
    check_choice("split", split, SPLITS)
    check_choice("depth_key", depth_key, (None, "depth"))
    check_integer("max_steps", steps, 1, MAX_EPISODE_FRAMES - 1)
    camera = as_lens(camera or Camera(_FOVY_DEGREES))
    names = (*_STORED, "free_distances", *(["depths"] if depth_key else []))
    made_with: dict[str, Any] = {"env": WORLDS, "split": split, "seed": int(seed), "max_steps": steps}
    with (
        stopping_safely() as must_stop,
        DatasetWriter(
            out, camera, consecutive=True, made_with=made_with | {"depth_key": depth_key}, resume=resume
        ) as writer,
        progress_bar("Collecting", progress) as report,
    ):
        for episode in takewhile(lambda _: not must_stop(), range(writer.episodes, episodes)):
            clip = sample_clip(int(seed) * _EPISODES_A_SEED + episode, split, steps + 1, camera=camera)
            # In a dataset, `object_colors` are indices into the rooms' palette.
            writer.add_episode(**{name: getattr(clip, name) for name in names}, object_rgb=clip.object_colors)
            report((episode + 1) / episodes, f"{episode + 1} episodes")
    return load_dataset(out)
