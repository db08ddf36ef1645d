"""What both LORMs share: slots and view codes from a set of images, and a memory that is a window of frames."""

import math
from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from orsa_gym._errors import OrsaError
from orsa_gym._limits import MAX_SLOTS
from orsa_gym.models.base import Array, Lesson, Memory, SlotModel, Views, to_unit_range
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.frame import Viewpoints

VIEW_SIZE, PATCH = 4, 4


class Encoding(NamedTuple):
    slots: Tensor  # (B, K, D)
    view_codes: Tensor  # (B, V, 4)


class Lorm(SlotModel):
    """In place of a pose, each image gets a view code. `encode` finds those, and `draw` takes them.

    Attributes:
        single_view_share: The first part of training, in which a scene is one view.
        background_slots: How many of the first slots always hold the room.
    """

    needs_poses = False
    single_view_share: float
    background_slots = 0
    view_encoder: nn.Module  # images (N, 3, H, W) -> (N, 4)
    slot_encoder: nn.Module  # (images, view codes, starts, weights) -> Attended

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        if any(side % PATCH for side in config.image_size):
            raise OrsaError(
                f"{config.preset} needs image sides that are multiples of {PATCH}: got {config.image_size}."
            )
        self.patches = config.image_size[0] // PATCH, config.image_size[1] // PATCH
        self.recent_size = config.window * 3 * math.prod(config.image_size)
        # Outside training the slots start from the same sample, so that they depend on the images alone.
        self.noise = nn.Buffer(torch.randn(MAX_SLOTS, config.slot_size))

    def encode(self, images: Array, num_slots: int | None = None) -> Encoding:
        """All V views of each of B scenes at once: uint8 (B, V, H, W, 3)."""
        frames = to_unit_range(self._views(images, None, None, "B", "V")[0])
        return self._encode(frames, self.initial_memory(len(frames), num_slots).slots)

    def draw(self, slots: Array, view_codes: Array, size: int | tuple[int, int] | None = None) -> Views:
        """Slots (B, K, D) from view codes (B, 4), which may be another scene's, or lie between two. K may be 1."""
        slots, view_codes = self._slots(slots), self._tensor(view_codes).float()
        if view_codes.shape != (len(slots), VIEW_SIZE):
            raise OrsaError(f"view_codes must have shape {(len(slots), VIEW_SIZE)}, not {tuple(view_codes.shape)}.")
        return self._finished(self._draw(slots, view_codes), *self._size(size))

    @abstractmethod
    def _starts(self, noise: Tensor) -> Tensor:
        """The slots (..., K, D) before any iteration, from standard normal noise of that shape."""

    @abstractmethod
    def _draw(self, slots: Tensor, view_codes: Tensor) -> Views: ...

    @abstractmethod
    def _errors(self, frames: Tensor, starts: Tensor, progress: float, rng: Generator | None) -> tuple[Tensor, Tensor]:
        """The loss on frames (B, V, H, W, 3), and the slots."""

    def _initial_slots(self, num_slots: int) -> Tensor:
        return self._starts(self.noise[:num_slots])

    def _encode(self, frames: Tensor, starts: Tensor, weights: Tensor | None = None) -> Encoding:
        images, codes = self._with_codes(frames)
        return Encoding(self.slot_encoder(images, codes, starts, weights).slots, codes)

    def _with_codes(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Images (B, V, 3, H, W), and their view codes."""
        images = frames.permute(0, 1, 4, 2, 3)
        return images, self.view_encoder(images.flatten(0, 1)).unflatten(0, images.shape[:2])

    def _observe(self, pixels: Tensor, viewpoints: Viewpoints, before: Memory) -> Memory:
        window, (scenes, num_slots, _) = self.config.window, before.slots.shape
        filled, recent = (before.filled + 1).clamp(max=window), _pushed(before.recent, pixels)
        weights = (torch.arange(window, 0, -1, device=pixels.device) <= filled[:, None]) / filled[:, None]
        starts = self._initial_slots(num_slots).expand(scenes, -1, -1)
        slots = self._encode(recent.view(scenes, window, *pixels.shape[1:]), starts, weights).slots
        return Memory(slots, slots[:, None].expand_as(before.history), filled, recent)

    def _decode(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        raise OrsaError(f"{self.config.preset} knows no poses: give `draw` a view code from `encode`.")

    def _loss(self, lesson: Lesson) -> tuple[Tensor, Memory]:
        """With no pose to query, every view is observed."""
        frames, before = lesson.pixels[:, : 1 if lesson.progress < self.single_view_share else None], lesson.before
        noise = torch.randn(before.slots.shape, generator=lesson.rng, device=frames.device)
        loss, slots = self._errors(frames, self._starts(noise), lesson.progress, lesson.rng)
        filled = (before.filled + frames.shape[1]).clamp(max=self.config.window)
        return loss, Memory(slots, slots[:, None].expand_as(before.history), filled, _pushed(before.recent, frames))


def _pushed(recent: Tensor, frames: Tensor) -> Tensor:
    return torch.cat([recent, frames.flatten(1)], 1)[:, -recent.shape[1] :].contiguous()
