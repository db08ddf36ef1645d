"""The settings of the geometric ORSA-T."""

from dataclasses import dataclass, replace
from typing import Any, Self

from orsa_gym._errors import check_choice, check_integer
from orsa_gym.models.geo.slots import SMALLEST_SLOT
from orsa_gym.models.orsa.config import OrsaConfig


@dataclass(frozen=True)
class GeoConfig(OrsaConfig):
    appearance: bool = False  # whether the decoder learns textures

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer(f"slot_size of {self.preset}", self.slot_size, SMALLEST_SLOT)
        check_choice("value for appearance", self.appearance, (False, True))

    def for_more_training(self) -> Self:
        return replace(self, appearance=True)

    def hashed(self) -> dict[str, Any]:
        """The weights show `appearance`."""
        return {name: value for name, value in super().hashed().items() if name != "appearance"}
