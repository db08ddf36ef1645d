"""The settings of `orsa-t-any`."""

from dataclasses import dataclass

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE, MAX_SLOTS, MAX_WIDTH
from orsa_gym.models.interface.config import ModelConfig

SHAPE_SIZE, FAN_SIZE = 6, 9
FIXED_SIZE = 17 + SHAPE_SIZE + FAN_SIZE  # the numbers of a slot before its code


@dataclass(frozen=True)
class AnyConfig(ModelConfig):
    """`image_size` gives only the least that the shorter side may be: an image keeps its aspect."""

    num_slots: int = 16
    slot_size: int = 48
    largest_side: int = 128  # an image whose shorter side is longer is scaled down to this
    widths: tuple[int, int, int, int] = (24, 48, 80, 112)  # the encoder's channels, from 1/2 to 1/16 of the image
    key_size: int = 8  # a pixel's vote for its object's middle, then a free embedding
    token_size: int = 96  # of a view's slot
    track_size: int = 48  # of a remembered slot's recurrent state
    pair_size: int = 32  # of a pair of slots, in the attention between them
    view_slots: int = 12  # the fewest slots into which a view is split; more if the memory has more
    least_objectness: float = 0.2  # below this probability, a view's slot never reaches the memory
    forget_below: float = 0.02  # below this presence, a remembered slot is freed
    transformer: bool = True  # if not, the nearest neighbour is matched
    nearest_gate: float = 3.0  # how many standard deviations away that neighbour may be
    nearest_code_weight: float = 10.0  # what a unit of cosine distance between codes adds to its squared distance
    nearest_drift: float = 0.3  # how far it may move between views, in radii

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer(f"slot_size of {self.preset}", self.slot_size, FIXED_SIZE + 2)
        for size in (*self.widths, self.token_size, self.track_size, self.pair_size):
            check_integer("A layer's width", size, 4, MAX_WIDTH)
        check_integer("largest_side", self.largest_side, 8, MAX_IMAGE_SIDE)
        check_integer("key_size", self.key_size, 3, MAX_WIDTH)
        check_integer("view_slots", self.view_slots, 1, MAX_SLOTS)
        check_choice("value for transformer", self.transformer, (False, True))
        if not (0 < self.least_objectness < 1 and 0 < self.forget_below < 1):
            raise OrsaError("least_objectness and forget_below must lie between 0 and 1.")

    @property
    def code_size(self) -> int:
        return self.slot_size - FIXED_SIZE
