"""The settings of Algorithm 1, whatever its parts."""

from dataclasses import dataclass

from orsa_gym._errors import check_choice, check_integer
from orsa_gym._limits import MAX_WIDTH, MAX_WINDOW
from orsa_gym.models.interface.config import ModelConfig


@dataclass(frozen=True)
class OrsaConfig(ModelConfig):
    window: int = 4  # earlier slot sets that the transformer reads
    transformer: bool = True
    width: int = 48  # channels of the image encoder

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("window", self.window, 1, MAX_WINDOW)
        check_integer("width", self.width, 8, MAX_WIDTH)
        check_choice("value for transformer", self.transformer, (False, True))
