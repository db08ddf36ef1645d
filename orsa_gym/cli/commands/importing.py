"""The command that brings in other people's datasets."""

from pathlib import Path

import orsa_gym
from orsa_gym.cli.output import print_dataset


def import_(
    source: Path,
    /,
    *,
    out: Path,
    layout: str | None = None,
    split: str | None = None,
    height: int | None = None,
    fovy: float | None = None,
    axes: str | None = None,
    up: str = "z",
    image_key: str = "image",
    pose_key: str = "pose",
    depth_scale: float | None = None,
    allow_pickle: bool = False,
    resume: bool = False,
) -> None:
    """Convert someone else's data into a dataset.

    Args:
        source: A file or a folder.
        out: A new folder for the dataset.
        layout: clevr, mulmon, ocloc, nerf, minari, uorf or folders. By default it is told from the files.
        split: Where the source has several; train by default.
        height: Scale the images to so many rows. The presets learn fastest at about 64.
        fovy: The vertical field of view in degrees, where the source has none or a wrong one.
        axes: The camera's axes: opengl or opencv. By default opencv for uorf, and otherwise opengl.
        up: The world's up axis.
        image_key: A Minari observation's key for the image.
        pose_key: A Minari observation's key for the pose.
        depth_scale: What to multiply stored depths by, to get the poses' unit. By default 0.001 for whole numbers.
        allow_pickle: Read arrays that need unpickling, which can run any code.
        resume: Keep the scenes in the folder, and add the rest.
    """
    print_dataset(orsa_gym.import_dataset(**locals()))
