"""What the numbers of a slot mean, and the observation space that carries that meaning to an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym.camera import Camera

_PART_SIZES = {"position": 3, "chromaticity": 3, "form": 2}


@dataclass(frozen=True)
class SlotSpec:
    """Names the parts of a model's slot vector: `slots[..., spec.parts["position"]]`.

    A part may have any name. Three have a meaning that `SlotExtractor` uses: `position` (3 numbers, in the caller's
    world), `chromaticity` (3, the colour without its brightness) and `form` (2, roundness and squareness).

    Attributes:
        size: The length of a slot.
        parts: Where each named part lies. Numbers that are in none are a learned code.
        bounded: Whether every number but the position is in -1..1.
        background: Whether slot 0 is always the background.
    """

    size: int
    parts: Mapping[str, slice] = field(default_factory=dict, hash=False)
    bounded: bool = False
    background: bool = False

    def __post_init__(self) -> None:
        check_integer("A slot's size", self.size, 1)
        parts = {}
        for name, part in self.parts.items():
            numbers = range(self.size)[part] if isinstance(part, slice) else range(0)
            if not numbers or numbers.step != 1 or (part.stop or 0) > self.size:
                raise OrsaError(f"The part {name!r} must be a slice of a slot's {self.size} numbers, not {part!r}.")
            if len(numbers) != _PART_SIZES.get(name, len(numbers)):
                raise OrsaError(f"The part {name!r} must have {_PART_SIZES[name]} numbers, not {len(numbers)}.")
            parts[name] = slice(numbers.start, numbers.stop)
        object.__setattr__(self, "parts", parts)


class SlotSpace(spaces.Box):
    """The space of `num_slots` slots: a float32 `Box` (K, D) that also has their `spec`.

    Its `camera`, if it has one, says which way is up in their positions, and how to read the `pose` beside them.
    """

    camera: Camera | None = None

    def __init__(self, spec: SlotSpec, num_slots: int, camera: Camera | None = None) -> None:
        bound = np.full((num_slots, spec.size), 1 if spec.bounded else np.inf, np.float32)
        bound[:, spec.parts.get("position", slice(0))] = np.inf
        super().__init__(-bound, bound, dtype=np.float32)
        self.spec, self.camera = spec, camera


def spec_entries(spec: SlotSpec) -> dict[str, Any]:
    """A spec for a JSON file."""
    return vars(spec) | {"parts": {name: [part.start, part.stop] for name, part in spec.parts.items()}}


def spec_from_entries(entries: Mapping[str, Any]) -> SlotSpec:
    return SlotSpec(**{**entries, "parts": {name: slice(*ends) for name, ends in entries["parts"].items()}})
