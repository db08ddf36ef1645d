"""The settings that a saved model is built from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from orsa_gym._errors import check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE, MAX_SLOT_SIZE, MAX_SLOTS
from orsa_gym._settings import checked
from orsa_gym.camera import Camera, as_camera, camera_entries
from orsa_gym.models.familiar import CameraRange
from orsa_gym.models.frame import SceneFrame


@dataclass(frozen=True)
class ModelConfig:
    """What every model has. A model adds its own settings in a frozen dataclass that inherits from this one.

    Put every number that changes the model's output there, with a type and a default. It is then saved with the
    weights, and `pretrain` can set it through `model_args`.

    Attributes:
        preset: The name under which the model is registered, or its `module:Class`.
        camera: The camera of the training data.
        image_size: The height and width to which images are fitted.
        frame: The origin and scale of the model's own coordinates. `pretrain` fits it to the training poses.
        num_slots: How many slots a memory has, unless another number is asked for.
        slot_size: The length of a slot.
        camera_range: Where the training cameras stood, so that the model can warn of others.
    """

    preset: str = ""
    camera: Camera | None = None
    image_size: tuple[int, int] = (64, 64)
    frame: SceneFrame = field(default_factory=SceneFrame)
    num_slots: int = 7
    slot_size: int = 64
    camera_range: CameraRange | None = None

    def __post_init__(self) -> None:
        for side in self.image_size:
            check_integer("An image's side", side, 8, MAX_IMAGE_SIDE)
        check_integer("num_slots", self.num_slots, 2, MAX_SLOTS)
        check_integer("slot_size", self.slot_size, 2, MAX_SLOT_SIZE)

    def to_json(self) -> dict[str, Any]:
        entries: dict[str, Any] = msgspec.to_builtins(self)
        return entries | {"camera": camera_entries(self.camera)}

    @classmethod
    def from_json(cls, entries: Mapping[str, Any]) -> Self:
        values = checked(cls, {**entries, "camera": None})
        values["camera"] = as_camera(entries["camera"])
        return cls(**values)

    def for_more_training(self) -> Self:
        """The config with which `pretrain --init` goes on. It may switch on parts that these weights lack."""
        return self

    def hashed(self) -> dict[str, Any]:
        """The entries that decide the model's slots. Stored agents hold their hash, so they must never change."""
        return {name: value for name, value in self.to_json().items() if name != "camera_range"}
