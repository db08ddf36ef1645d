"""What goes into a model, and what comes out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from orsa_gym.models.frame import Viewpoints

Array = Tensor | NDArray[Any]

LABEL_NAMES = ("masks", "robot_mask", "object_positions", "object_radii", "object_present")


@dataclass(frozen=True, eq=False)
class Memory:
    """What a model knows of B scenes. It is a value: no call changes it, and its shapes stay the same.

    Iterating over it gives all its tensors.

    Attributes:
        slots: (B, K, D), read out of the state, with any position in the caller's world.
        state: The model's own named tuple of tensors, each with a row for each scene. It may hold named tuples too.
    """

    slots: Tensor
    state: Any

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.slots, *tensors_of(self.state)))

    def _replace(self, **changes: Any) -> "Memory":
        """Programs written against 0.1.0 may take a memory for a named tuple."""
        return replace(self, **changes)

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
    slots, states = zip(*((memory.slots, memory.state) for memory in memories), strict=True)
    return Memory(function(*slots), map_state(function, *states))


def tensors_of(state: Any) -> list[Tensor]:
    return [state] if isinstance(state, Tensor) else [tensor for part in state for tensor in tensors_of(part)]


def map_state(function: Callable[..., Tensor], *states: Any) -> Any:
    """A state whose every tensor is the function of those in its place."""
    if isinstance(states[0], Tensor):
        return function(*states)
    return type(states[0])(*(map_state(function, *parts) for parts in zip(*states, strict=True)))


def where_state(mask: Tensor, chosen: Any, other: Any) -> Any:
    """A state that is `chosen` where a mask over its leading axes holds, and `other` elsewhere."""
    return map_state(lambda a, b: torch.where(mask[(..., *(a.ndim - mask.ndim) * [None])], a, b), chosen, other)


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


class Labels(NamedTuple):
    """What is known of N objects in V views of B scenes. All but the masks may be None.

    Attributes:
        masks: Integers (B, V, H, W): 0 for the background, n + 1 for object n, and -1 where a pixel must not count.
        positions: (B, V, N, 3), in the model's own frame.
        radii: (B, V, N), in its unit.
        present: Booleans (B, V, N), whether the object exists.
    """

    masks: Tensor
    positions: Tensor | None = None
    radii: Tensor | None = None
    present: Tensor | None = None


class Clips(NamedTuple):
    """V views of each of B scenes, for training. The first `observed` are shown, and the rest are queried.

    Attributes:
        images: float32 (B, V, H, W, 3) in 0..1.
        viewpoints: The B * V cameras, scene by scene.
        depths: float32 (B, V, H, W) as in `Frames`, or None.
        observed: How many of the views are shown.
        progress: The share of training that is done, for a loss with a schedule.
        rng: The generator to take random numbers from, so that a resumed run repeats an unbroken one.
        labels: Only for a model that `learns_from_labels`, and only when the user asks for them.
    """

    images: Tensor
    viewpoints: Viewpoints
    depths: Tensor | None
    observed: int
    progress: float
    rng: Generator | None
    labels: Labels | None = None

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
        labels: Arrays (B, V, ...) under a dataset's names: `masks`, and any of `robot_mask`, `object_positions`,
            `object_radii` and `object_present`.
    """

    images: Array
    poses: Array | None = None
    observed: int | None = None
    memory: Memory | None = None
    progress: float = 1.0
    depths: Array | None = None
    labels: Mapping[str, Array] | None = None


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
