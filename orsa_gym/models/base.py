"""What every model offers: observe views, decode slots, give a loss, be saved."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor, nn

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike
from orsa_gym.camera import Camera, check_poses
from orsa_gym.models.devices import keep_freed_memory, upload
from orsa_gym.models.frame import SceneFrame, Viewpoints
from orsa_gym.models.repeats import FINGERPRINT_SIZE, fingerprint, is_repeat
from orsa_gym.models.weights import check_replaceable, write_weights

Array = Tensor | NDArray[Any]

MAX_SLOTS = 64
MAX_IMAGE_SIDE = 1024

_CPU_PIXELS_AT_ONCE = 2**18 + 2**17  # more would push the layers' outputs out of the cache


class Memory(NamedTuple):
    """What a model knows of B scenes. Its shape never changes. Only `slots` is public."""

    slots: Tensor  # (B, K, D)
    history: Tensor  # (B, W, K, D), the latest slot sets in the scene frame, oldest first
    filled: Tensor  # (B,), how many of them come from views
    last_view: Tensor  # (B, F), a fingerprint of the latest view that counted

    def detach(self) -> "Memory":
        """The same memory, cut from the autograd graph."""
        return Memory(*(part.detach() for part in self))

    def select(self, rows: Tensor | slice) -> "Memory":
        return Memory(*(part[rows] for part in self))


class Views(NamedTuple):
    rgb: Tensor  # (B, H, W, 3) in 0..1
    masks: Tensor  # (B, K, H, W), summing to 1 over K


class Batch(NamedTuple):
    """V views of each of B scenes. The first `observed` are shown, by default half, and the rest are queried."""

    images: Array  # uint8 (B, V, H, W, 3)
    poses: Array  # (B, V, 7)
    observed: int | None = None
    memory: Memory | None = None


@dataclass(frozen=True)
class ModelConfig:
    preset: str
    camera: Camera
    image_size: tuple[int, int] = (64, 64)
    frame: SceneFrame = field(default_factory=SceneFrame)
    num_slots: int = 7
    slot_size: int = 64
    window: int = 4  # earlier slot sets that the transformer reads
    transformer: bool = True
    width: int = 48  # channels of the image encoder

    def __post_init__(self) -> None:
        for side in self.image_size:
            check_integer("An image's side", side, 8, MAX_IMAGE_SIDE)
        check_integer("num_slots", self.num_slots, 2, MAX_SLOTS)
        check_integer("slot_size", self.slot_size, 32, 512)
        check_integer("window", self.window, 1, 64)
        check_integer("width", self.width, 8, 512)

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> "ModelConfig":
        height, width = entries["image_size"]
        parsed = {"camera": Camera(**entries["camera"]), "frame": SceneFrame(**entries["frame"])}
        return cls(**{**entries, **parsed, "image_size": (height, width)})


class SlotModel(nn.Module, ABC):
    """Checks and converts the caller's arrays. Subclasses see only float tensors in the scene frame.

    Attributes:
        made_with: The settings, seed and versions of its training.
        has_positions: Whether a slot is a position, then numbers in -1..1.
        ignores_repeats: Whether `observe` leaves the memory alone when a view repeats the one before it.
    """

    has_positions: bool
    ignores_repeats: bool

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        keep_freed_memory()
        self.config = config
        self.made_with: dict[str, Any] = {}

    @property
    def camera(self) -> Camera:
        """The camera of the training data, assumed wherever no other is given."""
        return self.config.camera

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def initial_memory(self, batch_size: int, num_slots: int | None = None) -> Memory:
        """The memory of scenes not yet seen. Pass it to `observe` to use another number of slots."""
        num_slots = self.config.num_slots if num_slots is None else num_slots
        check_integer("num_slots", num_slots, 2, MAX_SLOTS)
        history = self._initial_slots(num_slots).expand(batch_size, self.config.window, -1, -1)
        filled, last_view = (
            history.new_zeros(batch_size, dtype=torch.long),
            history.new_zeros(batch_size, FINGERPRINT_SIZE),
        )
        return self._memory(history, filled, last_view, self.camera)

    def observe(
        self,
        images: Array,
        poses: Array,
        memory: Memory | None = None,
        reset: Array | None = None,
        *,
        camera: Camera | None = None,
    ) -> Memory:
        """Fold in one view of each of B scenes: uint8 (B, H, W, 3) and (B, 7). `reset` (B,) marks rows to forget."""
        images = self._images(images, "B")
        viewpoints = self._viewpoints(poses, images.shape[:1], camera)
        before = self._recall(memory, len(images), reset)
        pieces = math.ceil(images[..., 0].numel() / _CPU_PIXELS_AT_ONCE) if images.is_cpu else 1
        if pieces == 1:
            return self._fold_in(images, viewpoints, before)
        size = math.ceil(len(images) / pieces)
        parts = [
            self._fold_in(images[rows], viewpoints.select(rows), before.select(rows))
            for rows in (slice(start, start + size) for start in range(0, len(images), size))
        ]
        return Memory(*map(torch.cat, zip(*parts, strict=True)))

    def decode(
        self, slots: Array, poses: Array, size: int | tuple[int, int] | None = None, *, camera: Camera | None = None
    ) -> Views:
        """Draw slots (B, K, D) from poses (B, 7), at a side or a (height, width); by default the training size."""
        slots = self._tensor(slots).float()
        if slots.ndim != 3 or slots.shape[2] != self.config.slot_size:
            raise OrsaError(f"slots must have shape (B, K, {self.config.slot_size}), not {tuple(slots.shape)}.")
        height, width = np.broadcast_to(self.config.image_size if size is None else size, 2).tolist()
        for side in (height, width):
            check_integer("size", side, 1, MAX_IMAGE_SIDE)
        viewpoints = self._viewpoints(poses, slots.shape[:1], camera)
        if self.has_positions:
            slots = torch.cat([self.config.frame.to_scene(slots[..., :3], viewpoints.camera), slots[..., 3:]], -1)
        rgb, masks = self._decode(slots, viewpoints, height, width)
        return Views(rgb.clamp(0, 1), masks)

    def presence(self, slots: Array) -> Tensor:
        """For slots (..., K, D), how surely (..., K) each holds an object, in 0..1."""
        return self._presence(self._tensor(slots))

    def loss(self, batch: Batch | Mapping[str, Any], *, camera: Camera | None = None) -> Tensor:
        """The training loss, a scalar. A mapping with the fields of `Batch` works too."""
        return self(Batch(**batch) if isinstance(batch, Mapping) else batch, camera)[0]

    def forward(
        self, batch: Batch, camera: Camera | None = None, rng: Generator | None = None
    ) -> tuple[Tensor, Memory]:
        """The loss, and the memory after the observed views."""
        pixels = _to_unit_range(self._images(batch.images, "B", "V"))
        scenes, views = pixels.shape[:2]
        observed = (views + 1) // 2 if batch.observed is None else batch.observed
        check_integer("observed", observed, 1, views)
        viewpoints = self._viewpoints(batch.poses, (scenes, views), camera)
        before = self._recall(batch.memory, scenes, None)
        loss, history, filled = self._loss(pixels, viewpoints, observed, before, rng)
        return loss, self._memory(history, filled, torch.zeros_like(before.last_view), viewpoints.camera)

    def save(self, folder: PathLike) -> None:
        """Write a folder for `load_model`. It may replace a saved model, and nothing else."""
        check_replaceable(Path(folder), "model")
        write_model(self, Path(folder))

    @abstractmethod
    def _initial_slots(self, num_slots: int) -> Tensor:
        """z_0, (K, D)."""

    @abstractmethod
    def _observe(
        self, pixels: Tensor, viewpoints: Viewpoints, history: Tensor, filled: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The history and its count after one more view, (B, H, W, 3) in 0..1."""

    @abstractmethod
    def _decode(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views: ...

    @abstractmethod
    def _presence(self, slots: Tensor) -> Tensor: ...

    @abstractmethod
    def _loss(
        self, pixels: Tensor, viewpoints: Viewpoints, observed: int, before: Memory, rng: Generator | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The loss on views (B, V, H, W, 3) with B * V viewpoints, then the new history and its count."""

    def _fold_in(self, images: Tensor, viewpoints: Viewpoints, before: Memory) -> Memory:
        pixels = _to_unit_range(images)
        history, filled = self._observe(pixels, viewpoints, before.history, before.filled)
        view = fingerprint(pixels, viewpoints)
        if self.ignores_repeats:
            repeated = is_repeat(view, before.last_view) & (before.filled > 0)
            history = torch.where(repeated[:, None, None, None], before.history, history)
            filled = torch.where(repeated, before.filled, filled)
            view = torch.where(repeated[:, None], before.last_view, view)
        return self._memory(history, filled, view, viewpoints.camera)

    def _tensor(self, values: Array) -> Tensor:
        return values.to(self.device) if isinstance(values, Tensor) else upload(values, self.device)

    def _images(self, images: Array, *axes: str) -> Tensor:
        images, expected = self._tensor(images), (*self.config.image_size, 3)
        if images.dtype != torch.uint8 or images.shape[len(axes) :] != expected or not len(images):
            raise OrsaError(
                f"This model takes uint8 images of shape ({', '.join(map(str, axes + expected))}), "
                f"not {str(images.dtype).removeprefix('torch.')} of shape {tuple(images.shape)}."
            )
        return images

    def _viewpoints(self, poses: Array, leading: tuple[int, ...], camera: Camera | None) -> Viewpoints:
        values = poses.detach().float().cpu().numpy() if isinstance(poses, Tensor) else np.asarray(poses, np.float32)
        if values.shape != (*leading, 7):
            raise OrsaError(f"poses must have shape {(*leading, 7)} (position, then quaternion), not {values.shape}.")
        check_poses(values)
        return self.config.frame.viewpoints(self._tensor(poses).float().reshape(-1, 7), camera or self.camera)

    def _recall(self, memory: Memory | None, scenes: int, reset: Array | None) -> Memory:
        """The memory to go on from. Its `slots` are not brought up to date, since only the history is read."""
        memory = self.initial_memory(scenes) if memory is None else memory
        if not isinstance(memory, Memory) or memory.history.shape[:2] != (scenes, self.config.window):
            raise OrsaError(f"memory must be what this model returned for the same {scenes} scenes, or None.")
        if reset is None:
            return memory
        forget = self._tensor(reset).bool()
        if forget.shape != (scenes,):
            raise OrsaError(f"reset must be a mask of shape ({scenes},), not {tuple(forget.shape)}.")
        history = torch.where(forget[:, None, None, None], self._initial_slots(memory.slots.shape[1]), memory.history)
        return memory._replace(history=history, filled=memory.filled * ~forget)

    def _memory(self, history: Tensor, filled: Tensor, last_view: Tensor, camera: Camera) -> Memory:
        slots = history[:, -1]
        positions = self.config.frame.to_world(slots[..., :3], camera) if self.has_positions else slots[..., :3]
        return Memory(torch.cat([positions, slots[..., 3:]], -1), history, filled, last_view)


def _to_unit_range(images: Tensor) -> Tensor:
    return images.float().mul_(1 / 255)


def write_model(model: SlotModel, folder: Path) -> None:
    """Save into a folder that the caller owns."""
    write_weights(folder, "model", model.state_dict(), {"model": asdict(model.config), "made_with": model.made_with})
