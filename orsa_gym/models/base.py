"""What every model offers: observe views, decode slots, give a loss, be saved."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike
from orsa_gym._limits import MAX_IMAGE_SIDE, MAX_SLOTS, MAX_STORED_SIDE
from orsa_gym.camera import Camera, as_poses, camera_entries
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.devices import keep_freed_memory, upload
from orsa_gym.models.fitting import fit_camera, fit_images
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.weights import check_replaceable, write_weights
from orsa_gym.spec import SlotSpec

Array = Tensor | NDArray[Any]

_CPU_PIXELS_AT_ONCE = 2**18 + 2**17  # more would push the layers' outputs out of the cache
_FOVY_TOLERANCE = 0.1


class Memory(NamedTuple):
    """What a model knows of B scenes. Its shape never changes. Only `slots` is public."""

    slots: Tensor  # (B, K, D)
    history: Tensor  # (B, W, K, D), the latest slot sets in the scene frame, oldest first
    filled: Tensor  # (B,), how many of them come from views
    recent: Tensor  # (B, F), whatever the model keeps of the latest views themselves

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
    poses: Array | None = None  # (B, V, 7)
    observed: int | None = None
    memory: Memory | None = None
    progress: float = 1.0  # the share of training that is done, for a loss with a schedule


class Lesson(NamedTuple):
    """A checked batch."""

    pixels: Tensor  # (B, V, H, W, 3) in 0..1
    viewpoints: Viewpoints  # B * V
    observed: int
    before: Memory
    progress: float
    rng: Generator | None


class SlotModel(nn.Module, ABC):
    """Checks and converts the caller's arrays. Subclasses see only float tensors in the scene frame.

    Attributes:
        made_with: The settings, seed and versions of its training.
        has_positions: Whether a slot is a position, then numbers in -1..1.
        needs_poses: If not, the model ignores poses and cannot draw from one.
        starts_are_learned: Whether each slot has a start of its own, so that no slot can be added after training.
        suits_any_size: Whether the same weights serve images of any size.
        recent_size: The length of `Memory.recent`.
    """

    needs_poses, recent_size = True, 0
    has_positions = starts_are_learned = suits_any_size = False

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        if self.needs_poses and config.camera is None:
            raise OrsaError(f"{config.preset} needs a camera.")
        keep_freed_memory()
        self.config = config
        self.made_with: dict[str, Any] = {}
        self._has_warned = False

    @property
    def camera(self) -> Camera | None:
        """The camera of the training data, assumed wherever no other is given."""
        return self.config.camera

    @property
    def spec(self) -> SlotSpec:
        """What the numbers of a slot mean."""
        return SlotSpec(self.config.slot_size)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def initial_memory(self, batch_size: int, num_slots: int | None = None) -> Memory:
        """The memory of scenes not yet seen. Pass it to `observe` to use another number of slots."""
        num_slots = self.config.num_slots if num_slots is None else num_slots
        check_integer("num_slots", num_slots, 2, MAX_SLOTS)
        if self.starts_are_learned and num_slots > self.config.num_slots:
            raise OrsaError(
                f"{self.config.preset} learns a start for each of its {self.config.num_slots} slots: "
                f"num_slots cannot be {num_slots}."
            )
        history = self._initial_slots(num_slots).expand(batch_size, self.config.window, -1, -1)
        filled, recent = (
            history.new_zeros(batch_size, dtype=torch.long),
            history.new_zeros(batch_size, self.recent_size),
        )
        return self._with_slots(Memory(history[:, -1], history, filled, recent), None)

    def observe(
        self,
        images: Array,
        poses: Array | None = None,
        memory: Memory | None = None,
        reset: Array | None = None,
        *,
        camera: Camera | None = None,
    ) -> Memory:
        """Fold in one view of each of B scenes: uint8 (B, H, W, 3) and (B, 7). `reset` (B,) marks rows to forget."""
        images, viewpoints = self._views(images, poses, camera, "B")
        before = self._recall(memory, len(images), reset)
        if self.needs_poses and not self._has_warned:
            self._warn_if_unfamiliar(cast(Array, poses), viewpoints)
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
        slots, (height, width) = self._slots(slots), self._size(size)
        viewpoints = self._viewpoints(poses, slots.shape[:1], camera)
        if self.has_positions:
            slots = torch.cat([self.config.frame.to_scene(slots[..., :3], viewpoints.camera), slots[..., 3:]], -1)
        return self._finished(self._decode(slots, viewpoints, height, width), height, width)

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
        images, viewpoints = self._views(batch.images, batch.poses, camera, "B", "V")
        pixels, (scenes, views) = to_unit_range(images), images.shape[:2]
        observed = (views + 1) // 2 if batch.observed is None else batch.observed
        check_integer("observed", observed, 1, views)
        lesson = Lesson(pixels, viewpoints, observed, self._recall(batch.memory, scenes, None), batch.progress, rng)
        loss, memory = self._loss(lesson)
        return loss, self._with_slots(memory, camera)

    def save(self, folder: PathLike) -> None:
        """Write a folder for `load_model`. It may replace a saved model, and nothing else."""
        check_replaceable(Path(folder), "model")
        write_model(self, Path(folder))

    @abstractmethod
    def _initial_slots(self, num_slots: int) -> Tensor:
        """(K, D), or (W, K, D) for a history whose parts differ."""

    @abstractmethod
    def _observe(self, pixels: Tensor, viewpoints: Viewpoints, before: Memory) -> Memory:
        """The memory, but for its `slots`, after one more view: (B, H, W, 3) in 0..1."""

    @abstractmethod
    def _decode(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        """Views of another size are resampled."""

    @abstractmethod
    def _loss(self, lesson: Lesson) -> tuple[Tensor, Memory]: ...

    def _presence(self, slots: Tensor) -> Tensor:
        """The published models have no background slot and no empty one, so every slot counts."""
        return slots.new_ones(slots.shape[:-1])

    def _fold_in(self, images: Tensor, viewpoints: Viewpoints, before: Memory) -> Memory:
        return self._with_slots(self._observe(to_unit_range(images), viewpoints, before), viewpoints.camera)

    def _slots(self, slots: Array) -> Tensor:
        slots = self._tensor(slots).float()
        if slots.ndim != 3 or slots.shape[2] != self.config.slot_size:
            raise OrsaError(f"slots must have shape (B, K, {self.config.slot_size}), not {tuple(slots.shape)}.")
        return slots

    def _size(self, size: int | tuple[int, int] | None) -> tuple[int, int]:
        height, width = np.broadcast_to(self.config.image_size if size is None else size, 2).tolist()
        for side in (height, width):
            check_integer("size", side, 1, MAX_IMAGE_SIDE)
        return height, width

    @staticmethod
    def _finished(views: Views, height: int, width: int) -> Views:
        rgb, masks = (
            part
            if part.shape[2:] == (height, width)
            else functional.interpolate(part, (height, width), mode="bilinear")
            for part in (views.rgb.permute(0, 3, 1, 2), views.masks)
        )
        return Views(rgb.permute(0, 2, 3, 1).clamp(0, 1), masks)

    def _tensor(self, values: Array) -> Tensor:
        return values.to(self.device) if isinstance(values, Tensor) else upload(values, self.device)

    def _views(
        self, images: Array, poses: Array | None, camera: Camera | None, *axes: str
    ) -> tuple[Tensor, Viewpoints]:
        """Images with these leading axes, fitted to the model's size, and their viewpoints."""
        images, target = self._tensor(images), self.config.image_size
        if images.dtype != torch.uint8 or images.shape[len(axes) + 2 :] != (3,) or not images.numel():
            raise OrsaError(
                f"This model takes uint8 images of shape ({', '.join(axes)}, H, W, 3), "
                f"not {str(images.dtype).removeprefix('torch.')} of shape {tuple(images.shape)}."
            )
        if (size := (images.shape[-3], images.shape[-2])) != target:
            for side in size:
                check_integer("An image's side", side, 8, MAX_STORED_SIDE)
            camera = fit_camera(self._camera(camera), size, target) if self.needs_poses else None
        return fit_images(images, target), self._viewpoints(poses, images.shape[: len(axes)], camera)

    def _warn_if_unfamiliar(self, poses: Array, viewpoints: Viewpoints) -> None:
        camera, known, differences = viewpoints.camera, self.config.camera_range, []
        if abs(camera.fovy_degrees / self._camera(None).fovy_degrees - 1) > _FOVY_TOLERANCE:
            differences.append("field of view")
        if known:
            if not viewpoints.positions.is_cpu:  # worked out again, so that the host need not wait for the device
                on_host = torch.tensor(as_poses(_on_host(poses), (len(poses),)))
                viewpoints = self.config.frame.viewpoints(on_host, camera)
            differences += known.differences(viewpoints)
        if differences:
            self._has_warned = True
            warnings.warn(
                f"These cameras differ from the model's training data in {' and '.join(differences)}, so its slots "
                "may be poor. Check the poses' units and axes, or fine-tune it with pretrain --init.",
                stacklevel=3,
            )

    def _viewpoints(self, poses: Array | None, leading: tuple[int, ...], camera: Camera | None) -> Viewpoints:
        if not self.needs_poses:
            return Viewpoints.unknown(math.prod(leading), self.device)
        if poses is None:
            raise OrsaError(f"{self.config.preset} needs a pose for each image.")
        checked = as_poses(_on_host(poses), tuple(leading))
        # A tensor of 7 numbers keeps its gradient.
        kept = poses if isinstance(poses, Tensor) and poses.shape == checked.shape else checked
        return self.config.frame.viewpoints(self._tensor(kept).float().reshape(-1, 7), self._camera(camera))

    def _camera(self, given: Camera | None) -> Camera:
        return cast(Camera, given or self.camera)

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

    def _with_slots(self, memory: Memory, camera: Camera | None) -> Memory:
        slots = memory.history[:, -1]
        places = (
            self.config.frame.to_world(slots[..., :3], self._camera(camera)) if self.has_positions else slots[..., :3]
        )
        return memory._replace(slots=torch.cat([places, slots[..., 3:]], -1))


def _on_host(values: Array) -> NDArray[Any]:
    return values.detach().float().cpu().numpy() if isinstance(values, Tensor) else values


def to_unit_range(images: Tensor) -> Tensor:
    return images.float().mul_(1 / 255)


def write_model(model: SlotModel, folder: Path) -> None:
    """Save into a folder that the caller owns."""
    write_weights(
        folder,
        "model",
        model.state_dict(),
        {"model": asdict(model.config) | {"camera": camera_entries(model.camera)}, "made_with": model.made_with},
    )
