"""What every reader offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray
from PIL import Image

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_STORED_SIDE
from orsa_gym.camera import Camera

_MOST_EXAMPLES = 3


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
    depth_scale: float | None = None

    def __post_init__(self) -> None:
        check_integer("height", 8 if self.height is None else self.height, 8, MAX_STORED_SIDE)
        Camera(60 if self.fovy is None else self.fovy, self.axes, self.up)
        if not (
            self.depth_scale is None or (isinstance(self.depth_scale, int | float) and 0 < self.depth_scale < math.inf)
        ):
            raise OrsaError(f"depth_scale must be a positive number, such as 0.001, not {self.depth_scale!r}.")


class Lens(NamedTuple):
    """Intrinsics in shares of a picture's width and height, so that they hold at any resolution."""

    fx: float
    fy: float
    cx: float = 0.5
    cy: float = 0.5


@dataclass(frozen=True)
class Frame:
    """A view at the source's resolution. Its mask and depth (H, W) cover the same view, perhaps at another."""

    place: Path
    picture: Image.Image  # RGB or RGBA
    lens: Lens | None = None
    mask: NDArray[Any] | None = None
    depth: NDArray[Any] | None = None


@dataclass(frozen=True)
class Scene:
    """Frames may be read lazily, so that only one is held at full size."""

    count: int
    frames: Iterable[Frame] = ()
    arrays: dict[str, Any] = field(default_factory=dict)  # a row for each frame
    as_labels: Callable[[NDArray[Any]], NDArray[Any] | None] = lambda masks: masks  # for all masks (T, H, W) at once


class Notes:
    """What the user should know about how a source was read."""

    def __init__(self) -> None:
        self.absent = 0  # frames that are listed, but have no file
        self._examples: dict[str, dict[str, None]] = {}

    def add(self, note: str, *examples: object) -> None:
        """The same note is given once, with its first few examples and a count of the others."""
        self._examples.setdefault(note, {}).update(dict.fromkeys(map(str, examples)))

    def left_out(self, reason: str, examples: Iterable[object]) -> None:
        if examples := list(examples):
            self.add(f"Left out, {reason}", *examples)

    def lines(self) -> list[str]:
        lines = []
        for note, examples in self._examples.items():
            others = len(examples) - _MOST_EXAMPLES
            shown = ", ".join(list(examples)[:_MOST_EXAMPLES]) + (f" and {others:,} more" if others > 0 else "")
            lines.append(f"{note}: {shown}." if examples else note)
        if self.absent:
            lines.append(
                f"{self.absent:,} listed {'frame has' if self.absent == 1 else 'frames have'} no file: left out."
            )
        return sorted(lines)


class Layout(ABC):
    """Opening one only lists its scenes.

    Attributes:
        axes: The camera's, unless the user names others.
        builds_poses: Whether the reader makes the poses itself, with OpenGL axes and z up.
        has_lenses: Whether lenses may differ from scene to scene, so that frames need their own intrinsics.
        has_depths: Whether some scene has depth, so that the scenes before it need the array too.
        places: For each scene, the file or folder to name when it cannot be read.
    """

    consecutive: ClassVar[bool] = False
    has_splits: ClassVar[bool] = False
    axes: ClassVar[str] = "opengl"
    builds_poses: ClassVar[bool] = False
    has_lenses: ClassVar[bool] = False
    has_depths = False
    places: Sequence[Path]

    def __init__(self, source: Path, options: Options) -> None:
        self.source, self.options, self.notes = source, options, Notes()

    @staticmethod
    @abstractmethod
    def recognises(source: Path) -> bool: ...

    @abstractmethod
    def read(self, index: int) -> Scene: ...


def focal_share(radians: float) -> float:
    """The focal length, as a share of the side that spans this angle."""
    return 0.5 / math.tan(radians / 2)


def import_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise OrsaError(f"This layout needs {name} ({error}): run pip install 'orsa-gym[import]'.") from error
