"""The settings that a saved model is built from."""

from dataclasses import dataclass, field
from typing import Any

from orsa_gym._errors import check_choice, check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE, MAX_SLOTS
from orsa_gym.camera import Camera
from orsa_gym.models.familiar import CameraRange
from orsa_gym.models.frame import SceneFrame


@dataclass(frozen=True)
class ModelConfig:
    preset: str
    camera: Camera | None = None
    image_size: tuple[int, int] = (64, 64)
    frame: SceneFrame = field(default_factory=SceneFrame)
    num_slots: int = 7
    slot_size: int = 64
    window: int = 4  # slot sets in the memory's history
    transformer: bool = True
    width: int = 48  # channels of the image encoder
    appearance: bool = False  # whether a geo decoder learns textures
    camera_range: CameraRange | None = None

    def __post_init__(self) -> None:
        for side in self.image_size:
            check_integer("An image's side", side, 8, MAX_IMAGE_SIDE)
        check_integer("num_slots", self.num_slots, 2, MAX_SLOTS)
        check_integer("slot_size", self.slot_size, 32, 512)
        check_integer("window", self.window, 1, 64)
        check_integer("width", self.width, 8, 512)
        for name in ("transformer", "appearance"):
            check_choice(f"value for {name}", getattr(self, name), (False, True))

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> "ModelConfig":
        height, width = entries["image_size"]
        parsed = {"camera": entries["camera"] and Camera(**entries["camera"]), "frame": SceneFrame(**entries["frame"])}
        parsed["camera_range"] = CameraRange(**ranges) if (ranges := entries.get("camera_range")) else None
        return cls(**{**entries, **parsed, "image_size": (height, width)})
