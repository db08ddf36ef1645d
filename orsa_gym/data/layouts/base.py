"""What every reader offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_STORED_SIDE
from orsa_gym.camera import Camera


@dataclass(frozen=True)
class Options:
    """`import_dataset` describes each."""

    split: str | None = None
    height: int | None = None
    fovy: float | None = None
    axes: str = "opengl"
    up: str = "z"
    image_key: str = "image"
    pose_key: str = "pose"
    allow_pickle: bool = False

    def __post_init__(self) -> None:
        check_integer("height", 8 if self.height is None else self.height, 8, MAX_STORED_SIDE)
        self.camera(60)

    def camera(self, fovy: float | None = None) -> Camera | None:
        """`fovy` is the source's own, which the user's replaces."""
        chosen = fovy if self.fovy is None else self.fovy
        return None if chosen is None else Camera(chosen, self.axes, self.up)


@dataclass(frozen=True)
class Scene:
    images: Sequence[NDArray[Any]]  # each uint8 (H, W, 3), already at the chosen height
    camera: Camera | None = None
    arrays: dict[str, Any] = field(default_factory=dict)  # a row for each image
    absent: int = 0  # frames that are listed, but have no file


class Layout(ABC):
    """Opening one only lists its scenes.

    Attributes:
        places: For each scene, the file or folder to name when it cannot be read.
        notes: What the user should know about how the source was read.
    """

    consecutive: ClassVar[bool] = False
    has_splits: ClassVar[bool] = False
    places: Sequence[Path]

    def __init__(self, source: Path, options: Options) -> None:
        self.source, self.options = source, options
        self.notes: set[str] = set()

    @staticmethod
    @abstractmethod
    def recognises(source: Path) -> bool: ...

    @abstractmethod
    def read(self, index: int) -> Scene: ...

    def given_camera(self) -> Camera | None:
        """For a source that has poses, but does not say what its camera sees."""
        if self.options.fovy is None:
            self.notes.add("The poses were left out, since the source has no field of view: give fovy to keep them.")
        return self.options.camera()


def fovy_from_side(degrees: float, side: float, height: float) -> float:
    """From the angle across another side of the picture."""
    return 2 * math.degrees(math.atan(math.tan(math.radians(degrees) / 2) * height / side))


def import_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise OrsaError(f"This layout needs {name} ({error}): run pip install 'orsa-gym[import]'.") from error
