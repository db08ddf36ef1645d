"""`import`: from other people's layouts to a dataset."""

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._files import PathLike, reading
from orsa_gym._long_jobs import stopping_safely
from orsa_gym._progress import progress_bar
from orsa_gym.camera import Camera
from orsa_gym.data.dataset import Dataset, load_dataset
from orsa_gym.data.layouts.base import Layout, Options, Scene
from orsa_gym.data.layouts.clevr import Clevr, Mulmon
from orsa_gym.data.layouts.folders import Folders
from orsa_gym.data.layouts.minari import Minari
from orsa_gym.data.layouts.nerf import Nerf
from orsa_gym.data.layouts.ocloc import Ocloc
from orsa_gym.data.writer import DatasetWriter

# The first that recognises a source reads it.
LAYOUTS: dict[str, type[Layout]] = {
    "clevr": Clevr,
    "mulmon": Mulmon,
    "ocloc": Ocloc,
    "nerf": Nerf,
    "minari": Minari,
    "folders": Folders,
}

_FOVY_TOLERANCE = 0.02
_FAILURES = (OSError, ArithmeticError, AssertionError, MemoryError)  # as other people's libraries report damage


def import_dataset(
    source: PathLike,
    out: PathLike,
    *,
    layout: str | None = None,
    split: str | None = None,
    height: int | None = None,
    fovy: float | None = None,
    axes: str = "opengl",
    up: str = "z",
    image_key: str = "image",
    pose_key: str = "pose",
    allow_pickle: bool = False,
    resume: bool = False,
    progress: bool = True,
) -> Dataset:
    """Convert a file or folder into the new folder `out`, and open the result. It warns of what it leaves out.

    Args:
        layout: "clevr", "mulmon", "ocloc", "nerf", "minari" or "folders". By default it is told from the files.
        split: Where the source has several; by default "train".
        height: Scale the images to so many rows.
        fovy, axes, up: As in `Camera`. `fovy` replaces the source's own field of view, or gives one that it lacks.
        image_key, pose_key: In a Minari dataset's observations.
        allow_pickle: Read arrays that need unpickling, which can run any code.
        resume: Go on after the scenes that `out` already has.
    """
    source, options = Path(source), Options(split, height, fovy, axes, up, image_key, pose_key, allow_pickle)
    name, reader = _open(source, layout, options)
    count, absent = len(reader.places), 0
    made_with = {"source": source.resolve().name, "layout": name, **asdict(options), "allow_pickle": None}
    with stopping_safely() as must_stop, ExitStack() as stack:
        writer, index = None, 0
        report = stack.enter_context(progress_bar("Importing", progress))
        while index < count and not must_stop():
            with _blaming(reader.places[index]):
                scene = reader.read(index)
            if scene.images and writer is None:  # the first scene says what the camera is
                settings: dict[str, Any] = {"consecutive": reader.consecutive, "made_with": made_with, "resume": resume}
                writer = stack.enter_context(DatasetWriter(out, camera := scene.camera, **settings))
                if writer.episodes:
                    index, absent = int(load_dataset(out)[-1]["source_index"][0]) + 1, 0
                    continue
            if scene.images and writer:
                _add(writer, scene, camera, index, reader.places[index])
            index, absent = index + 1, absent + scene.absent
            report(index / count, f"{index} scenes")
    if writer is None:
        raise OrsaError(f"{source} has no image to import: it lists {absent:,}, and none of them is there.")
    if absent:
        reader.notes.add(f"{absent:,} listed {'frame has' if absent == 1 else 'frames have'} no file: left out.")
    for note in sorted(reader.notes):
        warnings.warn(note, stacklevel=2)
    return load_dataset(out)


def _open(source: Path, name: str | None, options: Options) -> tuple[str, Layout]:
    if not source.exists():
        raise OrsaError(f"There is no file or folder {source}: check the path.")
    with _blaming(source):
        name = name or next((name for name, layout in LAYOUTS.items() if layout.recognises(source)), None)
    if name is None:
        raise OrsaError(f"{source} is in none of the layouts {', '.join(LAYOUTS)}. docs/your-own.md describes them.")
    check_choice("layout", name, LAYOUTS)
    if options.split and not (LAYOUTS[name].has_splits and (source.is_dir() or name == "ocloc")):
        raise OrsaError(f"{source} has no splits to choose from: leave that out.")
    with _blaming(source):
        return name, LAYOUTS[name](source, options)


def _add(writer: DatasetWriter, scene: Scene, camera: Camera | None, index: int, place: Path) -> None:
    with _blaming(place, failures=()):  # an OSError here is the disk's
        angles = [one.fovy_degrees if one else 0 for one in (scene.camera, camera)]
        if not math.isclose(*angles, rel_tol=_FOVY_TOLERANCE):
            raise OrsaError("It sees {:.1f}°, and the first scene {:.1f}°: import it apart.".format(*angles))
        writer.add_episode(scene.images, source_index=np.full(len(scene.images), index), **scene.arrays)


@contextmanager
def _blaming(place: Path, failures: tuple[type[Exception], ...] = _FAILURES) -> Iterator[None]:
    with reading(place, *failures):
        try:
            yield
        except OrsaError as error:
            raise OrsaError(str(error) if str(place) in str(error) else f"Cannot import {place}. {error}") from error
