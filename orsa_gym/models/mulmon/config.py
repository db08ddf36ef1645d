"""MulMON's settings."""

from dataclasses import dataclass
from typing import Any

from orsa_gym._errors import check_integer
from orsa_gym._limits import MAX_WIDTH
from orsa_gym.models.interface.config import ModelConfig


@dataclass(frozen=True)
class MulmonConfig(ModelConfig):
    width: int = 32  # channels of the convolutions
    view_size: int = 32  # the length of an encoded viewpoint

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("width", self.width, 8, MAX_WIDTH)
        check_integer("view_size", self.view_size, 1, MAX_WIDTH)

    def hashed(self) -> dict[str, Any]:
        """With two entries of format version 1. The weights show `view_size`."""
        entries = super().hashed() | {"window": 2, "transformer": False}
        return {name: value for name, value in entries.items() if name != "view_size"}
