"""How well slots follow the objects of B scenes through their frames. Distances are horizontal, in metres."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SEEN_PIXELS, PRESENT = 40, 0.5
NEAR = 0.15

_OWNING_DISTANCE = 0.6  # under half the least spacing of the rooms' objects
_NO_SLOT = -1


class Tracks:
    """Call `add` for each frame. The arrays are (B, M), for M objects, unless they say otherwise.

    Attributes:
        seen: Whether an object is in the scene and has covered 40 pixels of a frame.
        errors: The distance to the nearest present slot, which is infinite if there is none.
        owners: That slot if it is within 0.6 m, or else -1.
        switches: How often a seen object has lost its slot or changed it.
        counted: (B,), whether the present slots are at least the objects seen and at most those that have shown a
            pixel, and no two are nearest to the same object.
    """

    def __init__(self, scenes: int, objects: int) -> None:
        self.seen, self._glimpsed = np.zeros((2, scenes, objects), bool)
        self.errors, self.owners = np.full((scenes, objects), np.inf), np.full((scenes, objects), _NO_SLOT)
        self.switches, self.counted = np.zeros((scenes, objects), int), np.zeros(scenes, bool)

    def add(
        self,
        places: NDArray[Any],
        presence: NDArray[Any],
        objects: NDArray[Any],
        there: NDArray[Any],
        masks: NDArray[Any],
    ) -> None:
        """Slots' places (B, K, 2) and presence (B, K); objects' places (B, M, 2), which exist, and masks (B, H, W)."""
        count = self.seen.shape[1]
        pixels = np.stack([np.bincount(mask.ravel(), minlength=count + 1)[1:] for mask in masks])
        present, distances = presence > PRESENT, np.linalg.norm(objects[:, :, None] - places[:, None], axis=-1)
        distances[~(there[..., None] & present[:, None])] = np.inf
        self.errors = distances.min(2)
        owners = np.where(self.errors < _OWNING_DISTANCE, distances.argmin(2), _NO_SLOT)
        self.switches += self.seen & there & (self.owners != _NO_SLOT) & (owners != self.owners)
        self.owners, self.seen = owners, (self.seen | (pixels >= SEEN_PIXELS)) & there
        self._glimpsed = (self._glimpsed | (pixels > 0)) & there

        claims = ((distances.argmin(1)[:, None] == np.arange(count)[:, None]) & present[:, None]).sum(2)
        slots = present.sum(1)
        self.counted = (self.seen.sum(1) <= slots) & (slots <= self._glimpsed.sum(1)) & (claims <= 1).all(1)

    @property
    def kept(self) -> NDArray[np.bool_]:
        """For each seen object, whether it has a slot and has never had another."""
        return ((self.switches == 0) & (self.owners != _NO_SLOT))[self.seen]
