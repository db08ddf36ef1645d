"""LORM's settings."""

from dataclasses import dataclass
from typing import Any

from orsa_gym._errors import check_integer
from orsa_gym._limits import MAX_WIDTH, MAX_WINDOW
from orsa_gym.models.interface.config import ModelConfig


@dataclass(frozen=True)
class LormConfig(ModelConfig):
    window: int = 6  # the latest frames, which are encoded together
    width: int = 48  # channels of the convolutions

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_integer("width", self.width, 8, MAX_WIDTH)

    def hashed(self) -> dict[str, Any]:
        """With an entry of format version 1."""
        return super().hashed() | {"transformer": False}
