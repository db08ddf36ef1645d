"""The sizes of the small ORSA-T."""

from dataclasses import dataclass

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_WIDTH
from orsa_gym.models.orsa.config import OrsaConfig


@dataclass(frozen=True)
class SmallConfig(OrsaConfig):
    width: int = 32
    token_size: int = 64
    hidden_size: int = 256  # of the MLPs that work on slots
    iterations: int = 1  # of the attention, before the one that is differentiated
    transformer_size: int = 96
    transformer_layers: int = 2
    heads: int = 4
    decoder_width: int = 48
    pixels: int = 64  # of each view, on which the loss is taken
    read_out: bool = False  # whether a slot also has a position and a presence, fitted to labels

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("token_size", "hidden_size", "transformer_size", "decoder_width"):
            check_integer(name, getattr(self, name), 8, 4 * MAX_WIDTH)
        for name, least in (("iterations", 0), ("transformer_layers", 1), ("heads", 1)):
            check_integer(name, getattr(self, name), least, 32)
        check_integer("pixels", self.pixels, 2, 2**16)
        if self.transformer_size % (2 * self.heads):
            raise OrsaError(f"transformer_size must be a multiple of twice the {self.heads} heads.")
