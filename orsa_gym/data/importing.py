"""`import`: from other people's layouts to a dataset."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._files import PathLike, index_path, reading
from orsa_gym._long_jobs import stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.data.dataset import Dataset, load_dataset
from orsa_gym.data.fitting import Fitter
from orsa_gym.data.layouts.base import Layout, Options
from orsa_gym.data.layouts.clevr import Clevr, Mulmon
from orsa_gym.data.layouts.folders import Folders
from orsa_gym.data.layouts.minari import Minari
from orsa_gym.data.layouts.nerf import Nerf
from orsa_gym.data.layouts.ocloc import Ocloc
from orsa_gym.data.layouts.uorf import Uorf
from orsa_gym.data.writer import DatasetWriter

# The first that recognises a source reads it.
LAYOUTS: dict[str, type[Layout]] = {
    "clevr": Clevr,
    "mulmon": Mulmon,
    "ocloc": Ocloc,
    "nerf": Nerf,
    "minari": Minari,
    "uorf": Uorf,
    "folders": Folders,
}

_FAILURES = (OSError, ArithmeticError, AssertionError, MemoryError)  # as other people's libraries report damage


def import_dataset(
    source: PathLike,
    out: PathLike,
    *,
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
    progress: bool = True,
) -> Dataset:
    """Convert a file or folder into the new folder `out`, and open the result. It warns of what it leaves out.

    Args:
        layout: "clevr", "mulmon", "ocloc", "nerf", "minari", "uorf" or "folders". By default the files tell.
        split: Where the source has several; by default "train".
        height: Scale the images to so many rows.
        fovy, axes, up: As in `Camera`. `fovy` replaces the source's own field of view, or gives one that it lacks.
            The axes are by default "opencv" for uORF, and "opengl" for the others.
        image_key, pose_key: In a Minari dataset's observations.
        depth_scale: What to multiply stored depths by, to get the poses' unit. By default it is what the source says,
            or else 0.001 for whole numbers and 1 for floats.
        allow_pickle: Read arrays that need unpickling, which can run any code.
        resume: Go on after the scenes that `out` already has.
    """
    source, out = Path(source), Path(out)
    name = _recognise(source, layout)
    axes = LAYOUTS[name].axes if axes is None else axes
    options = Options(split, height, fovy, axes, up, image_key, pose_key, allow_pickle, depth_scale)
    reader = _open(source, name, options)
    made_with = {"source": source.resolve().name, "layout": name, **asdict(options), "allow_pickle": None}
    settings: dict[str, Any] = {"consecutive": reader.consecutive, "made_with": made_with, "resume": resume}
    begun = load_dataset(out) if resume and index_path(out, "dataset").exists() else None
    fitter, count = Fitter(reader, begun), len(reader.places)
    writer = None
    try:
        with stopping_safely() as must_stop, ExitStack() as stack:
            if begun:
                writer = stack.enter_context(DatasetWriter(out, begun.camera, **settings))
            report = stack.enter_context(progress_bar("Importing", progress))
            first = _scenes_done(begun, reader, fitter) if begun else 0
            for index in takewhile(lambda _: not must_stop(), range(first, count)):
                if episode := _episode(reader, fitter, index):
                    # The first scene says what the camera is.
                    writer = writer or stack.enter_context(DatasetWriter(out, fitter.camera, **settings))
                    with _blaming(reader.places[index], failures=()):  # an OSError here is the disk's
                        writer.add_episode(**episode)
                report((index + 1) / count, f"{index + 1} scenes")
    finally:
        # Also after a failure, since a resumed import does not read the earlier scenes again.
        for line in reader.notes.lines() if writer and writer.episodes else ():
            warnings.warn(line, stacklevel=2)
    if writer is None:
        raise OrsaError(
            f"{source} has no image to import: it lists {reader.notes.absent:,}, and none of them is there."
        )
    return load_dataset(out)


def _recognise(source: Path, name: str | None) -> str:
    if not source.exists():
        raise OrsaError(f"There is no file or folder {source}: check the path.")
    with _blaming(source):
        name = name or next((name for name, layout in LAYOUTS.items() if layout.recognises(source)), None)
    if name is None:
        raise OrsaError(f"{source} is in none of the layouts {', '.join(LAYOUTS)}. docs/datasets.md describes them.")
    check_choice("layout", name, LAYOUTS)
    return name


def _open(source: Path, name: str, options: Options) -> Layout:
    layout = LAYOUTS[name]
    if options.split and not (layout.has_splits and (source.is_dir() or name != "mulmon")):
        raise OrsaError(f"{source} has no splits to choose from: leave that out.")
    if layout.builds_poses and (options.axes, options.up) != ("opengl", "z"):
        raise OrsaError(f"The cameras of the {name} layout have known axes: leave axes and up out.")
    with _blaming(source):
        reader = layout(source, options)
    if name != "minari" and (options.image_key, options.pose_key) != (Options.image_key, Options.pose_key):
        reader.notes.add("image_key and pose_key were not used, since they are for Minari.")
    return reader


def _episode(reader: Layout, fitter: Fitter, index: int) -> dict[str, Any] | None:
    with _blaming(reader.places[index]):
        scene = reader.read(index)
        return (
            fitter.fit(replace(scene, arrays=scene.arrays | {"source_index": np.full(scene.count, index)}))
            if scene.count
            else None
        )


def _scenes_done(begun: Dataset, reader: Layout, fitter: Fitter) -> int:
    """Reads the last imported scene again, to be sure that the source is still the same."""
    with reading(index_path(begun.folder, "dataset")):
        last = int(begun[-1]["source_index"][0])
    again = _episode(reader, fitter, last) if 0 <= last < len(reader.places) else None
    # Lossy pictures decode a little differently from one version of Pillow to the next.
    if (
        not again
        or again["images"].shape != begun[-1].images.shape
        or any(
            np.abs(new.astype(int) - old).mean() > 1 for new, old in zip(again["images"], begun[-1].images, strict=True)
        )
    ):
        raise OrsaError(f"{begun.folder} was begun from other scenes than {reader.source} has: choose another folder.")
    return last + 1


@contextmanager
def _blaming(place: Path, failures: tuple[type[Exception], ...] = _FAILURES) -> Iterator[None]:
    with reading(place, *failures):
        try:
            yield
        except OrsaError as error:
            raise OrsaError(str(error) if str(place) in str(error) else f"Cannot import {place}. {error}") from error
