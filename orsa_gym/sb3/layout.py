"""Where an observation keeps its slots, their parts and their frames."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

from orsa_gym._errors import OrsaError
from orsa_gym.spec import SlotSpace, SlotSpec

# What `positions=True` and `traits=True` say of slots that have no spec.
_POSITION_FIRST = {"position": slice(0, 3)}
_GEO_TRAITS, _SMALLEST_GEO_SLOT = {"chromaticity": slice(13, 16), "form": slice(16, 18)}, 60


class SlotLayout:
    """Gymnasium's `FrameStackObservation` stacks frames on a new first axis, and SB3's `VecFrameStack` on the last.

    Attributes:
        frames: How many are stacked, 1 if none.
        spec: Of one slot in one frame.
    """

    def __init__(self, space: spaces.Space[object], spec: SlotSpec | None) -> None:
        keys = space.spaces if isinstance(space, spaces.Dict) else {}
        slots = keys.get("slots")
        if not isinstance(slots, spaces.Box) or len(slots.shape) not in (2, 3):
            raise OrsaError(
                "SlotExtractor needs 'slots' (K, D) in the observation: use make_slot_env or SlotObservation."
            )
        spec = spec or (slots.spec if isinstance(slots, SlotSpace) else None)
        *leading, count, numbers = slots.shape
        presences = math.prod(keys["presence"].shape or ()) if "presence" in keys else None
        self._box, self._frames_first = slots, bool(leading)
        if leading:
            self.frames = leading[0]
        elif presences:
            self.frames = max(presences // count, 1)
        else:
            self.frames = max(numbers // spec.size, 1) if spec else 1
        self.spec = spec or SlotSpec(numbers if leading else max(numbers // self.frames, 1))
        total = self.frames * count
        if total * self.spec.size != math.prod(slots.shape) or presences not in (None, total):
            raise OrsaError(
                f"'slots' of shape {slots.shape} are not {self.frames} frame(s) of {count} slots with "
                f"{self.spec.size} numbers and one 'presence' each."
            )
        if self.frames > 1 and spec is None:
            message = "Stacking dropped the slots' spec, so their positions and colours are taken for a plain code: "
            warnings.warn(message + "pass features_extractor_kwargs={'spec': model.spec}.", stacklevel=3)

    def parts(self, positions: bool, traits: bool) -> Mapping[str, slice]:
        """The spec's parts, with a position or with traits if the caller says that the slots have them."""
        parts = dict(self.spec.parts)
        if traits and not parts.keys() & _GEO_TRAITS:
            if parts or not _shown_by_bounds(self._box)["traits"]:
                raise OrsaError("traits needs slots with a chromaticity or a form, as a geo model's are: leave it out.")
            parts = _POSITION_FIRST | _GEO_TRAITS
        return replace(self.spec, parts=_POSITION_FIRST | parts if positions else parts).parts

    def slots(self, stacked: Tensor) -> Tensor:
        """(B, frames, K, D), oldest first."""
        return self.split(stacked).unflatten(-1, (-1, self.spec.size))

    def split(self, stacked: Tensor) -> Tensor:
        """Any key's numbers, flat: (B, frames, N)."""
        if self._frames_first or self.frames == 1:
            return stacked.reshape(len(stacked), self.frames, -1)
        return stacked.unflatten(-1, (self.frames, -1)).movedim(-2, 1).flatten(2)


def with_released_options(space: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The extractor's options for an agent that 0.1.0 stored, whose slots show their parts only by their bounds."""
    stated = {name: value for name, value in options.items() if value is not None}
    slots = space.get("slots") if isinstance(space, spaces.Dict) else None
    return _shown_by_bounds(slots) | stated if type(slots) is spaces.Box else stated


def _shown_by_bounds(slots: spaces.Box) -> dict[str, bool]:
    placed = bool(np.isinf(slots.high[..., :3]).all() and np.isfinite(slots.high[..., 3:]).all())
    return {"positions": placed, "traits": placed and slots.shape[-1] >= _SMALLEST_GEO_SLOT}
