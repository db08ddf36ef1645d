"""What both LORMs share: slots and view codes from a set of images, and a memory that is a window of frames."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from orsa_gym._errors import OrsaError
from orsa_gym._limits import MAX_SLOTS
from orsa_gym.models.fitting import as_size
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Array, Clips, Decomposition, Frames, Views
from orsa_gym.models.lorm.config import LormConfig

VIEW_SIZE, PATCH = 4, 4


class Encoding(NamedTuple):
    slots: Tensor  # (B, K, D)
    view_codes: Tensor  # (B, V, 4)


class LormState(NamedTuple):
    slots: Tensor  # (B, K, D)
    window: Tensor  # (B, W, H, W, 3), the latest frames, oldest first
    filled: Tensor  # (B,), how many of them are there


class Lorm(SlotModel[LormConfig, LormState]):
    """In place of a pose, each image gets a view code. `encode` finds those, and `draw` takes them.

    Attributes:
        single_view_share: The first part of training, in which a scene is one view.
    """

    config_class = LormConfig
    needs_poses, has_view_codes = False, True
    single_view_share: float
    view_encoder: nn.Module  # images (N, 3, H, W) -> (N, 4)
    slot_encoder: nn.Module  # (images, view codes, starts, weights) -> Attended

    def __init__(self, config: LormConfig) -> None:
        super().__init__(config)
        if any(side % PATCH for side in config.image_size):
            raise OrsaError(
                f"{config.preset} needs image sides that are multiples of {PATCH}: got {config.image_size}."
            )
        self.patches = config.image_size[0] // PATCH, config.image_size[1] // PATCH
        self.views_at_once = config.window
        # Outside training the slots start from the same sample, so that they depend on the images alone.
        self.noise = nn.Buffer(torch.randn(MAX_SLOTS, config.slot_size))

    def encode(self, images: Array, num_slots: int | None = None) -> Encoding:
        """All V views of each of B scenes at once: uint8 (B, V, H, W, 3)."""
        frames = self._inputs.views(images, None, None, axes="BV").frames().images
        return self._encode(frames, self.initial_memory(len(frames), num_slots).slots)

    def draw(self, slots: Array, view_codes: Array, size: int | tuple[int, int] | None = None) -> Views:
        """Slots (B, K, D) from view codes (B, 4), which may be another scene's, or lie between two. K may be 1."""
        slots, view_codes = self._inputs.slots(slots, self.spec.size), self._inputs.tensor(view_codes).float()
        if view_codes.shape != (len(slots), VIEW_SIZE):
            raise OrsaError(f"view_codes must have shape {(len(slots), VIEW_SIZE)}, not {tuple(view_codes.shape)}.")
        return self._finished(self._draw(slots, view_codes), as_size(self.config.image_size if size is None else size))

    @abstractmethod
    def _starts(self, noise: Tensor) -> Tensor:
        """The slots (..., K, D) before any iteration, from standard normal noise of that shape."""

    @abstractmethod
    def _draw(self, slots: Tensor, view_codes: Tensor) -> Views: ...

    @abstractmethod
    def _errors(self, frames: Tensor, starts: Tensor, progress: float, rng: Generator | None) -> tuple[Tensor, Tensor]:
        """The loss on frames (B, V, H, W, 3), and the slots."""

    def _encode(self, frames: Tensor, starts: Tensor, weights: Tensor | None = None) -> Encoding:
        images, codes = self._with_codes(frames)
        return Encoding(self.slot_encoder(images, codes, starts, weights).slots, codes)

    def _with_codes(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Images (B, V, 3, H, W), and their view codes."""
        images = frames.permute(0, 1, 4, 2, 3)
        return images, self.view_encoder(images.flatten(0, 1)).unflatten(0, images.shape[:2])

    def initial_state(self, batch_size: int, num_slots: int) -> LormState:
        slots = self._starts(self.noise[:num_slots]).expand(batch_size, -1, -1)
        window = slots.new_zeros(batch_size, self.config.window, *self.config.image_size, 3)
        return LormState(slots, window, slots.new_zeros(batch_size, dtype=torch.long))

    def step(self, state: LormState, frames: Frames) -> LormState:
        window, filled = self._pushed(state, frames.images[:, None])
        weights = (torch.arange(self.config.window, 0, -1, device=filled.device) <= filled[:, None]) / filled[:, None]
        starts = self._starts(self.noise[: state.slots.shape[1]]).expand_as(state.slots)
        return LormState(self._encode(window, starts, weights).slots, window, filled)

    def read_slots(self, state: LormState) -> Tensor:
        return state.slots

    def decompose(self, state: LormState, frames: Frames) -> Decomposition:
        rgb, masks = self._draw(state.slots, self._with_codes(frames.images[:, None])[1][:, 0])
        return Decomposition(masks, rgb)

    def training_loss(self, state: LormState, clips: Clips) -> tuple[Tensor, LormState]:
        """With no pose to query, every view is observed."""
        frames = clips.images[:, : 1 if clips.progress < self.single_view_share else None]
        noise = torch.randn(state.slots.shape, generator=clips.rng, device=frames.device)
        loss, slots = self._errors(frames, self._starts(noise), clips.progress, clips.rng)
        return loss, LormState(slots, *self._pushed(state, frames))

    def _pushed(self, state: LormState, frames: Tensor) -> tuple[Tensor, Tensor]:
        window = torch.cat([state.window, frames], 1)[:, -self.config.window :].contiguous()
        return window, (state.filled + frames.shape[1]).clamp(max=self.config.window)
