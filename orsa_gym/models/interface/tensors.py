"""What goes into a model, and what comes out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from orsa_gym.models.frame import Viewpoints

Array = Tensor | NDArray[Any]


@dataclass(frozen=True, eq=False)
class Memory:
    """What a model knows of B scenes. It is a value: no call changes it, and its shapes stay the same.

    Iterating over it gives all its tensors.

    Attributes:
        slots: (B, K, D), read out of the state, with any position in the caller's world.
        state: The model's own named tuple of tensors, each with a row for each scene.
    """

    slots: Tensor
    state: Any

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.slots, *self.state))

    def detach(self) -> "Memory":
        """The same memory, cut from the autograd graph."""
        return _mapped(Tensor.detach, self)

    def clone(self) -> "Memory":
        """A copy that shares no storage."""
        return _mapped(Tensor.clone, self)

    def to(self, device: str | torch.device) -> "Memory":
        """The same memory on another device."""
        return _mapped(lambda part: part.to(device), self)

    def select(self, rows: Tensor | slice) -> "Memory":
        """The memory of some of the scenes."""
        return _mapped(lambda part: part[rows], self)

    def put(self, rows: Tensor, other: "Memory") -> "Memory":
        """This memory, with the scenes of `other` in the place of these rows."""
        return _mapped(lambda old, new: old.index_put((rows,), new), self, other)

    @staticmethod
    def cat(memories: Sequence["Memory"]) -> "Memory":
        """The scenes of several memories, one after another."""
        return _mapped(lambda *parts: torch.cat(parts), *memories)


def _mapped(function: Callable[..., Tensor], *memories: Memory) -> Memory:
    slots, *state = map(function, *memories)
    return Memory(slots, type(memories[0].state)(*state))


class Frames(NamedTuple):
    """One view of each of B scenes, checked, at the model's size and on its device.

    Attributes:
        images: float32 (B, H, W, 3) in 0..1.
        viewpoints: The B cameras in the model's own frame. They hold no numbers for a model that needs no poses.
        depths: float32 (B, H, W), along the optical axis and in the frame's unit; 0 where unknown. None if not given.
    """

    images: Tensor
    viewpoints: Viewpoints
    depths: Tensor | None = None


class Clips(NamedTuple):
    """V views of each of B scenes, for training. The first `observed` are shown, and the rest are queried.

    Attributes:
        images: float32 (B, V, H, W, 3) in 0..1.
        viewpoints: The B * V cameras, scene by scene.
        depths: float32 (B, V, H, W) as in `Frames`, or None.
        observed: How many of the views are shown.
        progress: The share of training that is done, for a loss with a schedule.
        rng: The generator to take random numbers from, so that a resumed run repeats an unbroken one.
    """

    images: Tensor
    viewpoints: Viewpoints
    depths: Tensor | None
    observed: int
    progress: float
    rng: Generator | None

    def frames(self, view: int) -> Frames:
        """That view of every scene."""
        viewpoints = self.viewpoints.select(slice(view, None, self.images.shape[1]))
        return Frames(self.images[:, view], viewpoints, None if self.depths is None else self.depths[:, view])


class Batch(NamedTuple):
    """A caller's arrays for `SlotModel.loss`: V views of each of B scenes.

    Attributes:
        images: uint8 (B, V, H, W, 3).
        poses: (B, V, 7).
        observed: How many views are shown, by default half. The rest are queried.
        memory: What is already known of these scenes.
        progress: The share of training that is done, for a loss with a schedule.
        depths: (B, V, H, W), along the optical axis and in the poses' unit.
    """

    images: Array
    poses: Array | None = None
    observed: int | None = None
    memory: Memory | None = None
    progress: float = 1.0
    depths: Array | None = None


class Views(NamedTuple):
    """Rendered slots.

    Attributes:
        rgb: (B, H, W, 3) in 0..1.
        masks: (B, K, H, W), summing to 1 over the slots.
    """

    rgb: Tensor
    masks: Tensor


class Decomposition(NamedTuple):
    """A view that the model has seen, shared among its slots.

    Attributes:
        masks: (B, K, H, W), summing to 1 over the slots.
        rgb: The reconstruction (B, H, W, 3) in 0..1, or None from a model that reconstructs no pixels.
    """

    masks: Tensor
    rgb: Tensor | None = None
