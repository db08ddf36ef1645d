"""`SlotModel`: the few methods that a model writes, and the calls that it gets for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, cast

import torch
from torch import Generator, Tensor, nn

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike
from orsa_gym._limits import MAX_SLOTS
from orsa_gym.camera import Camera
from orsa_gym.models.devices import in_float32, keep_freed_memory
from orsa_gym.models.fitting import as_size, resized, unfit
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.config import ModelConfig
from orsa_gym.models.interface.inputs import Checked, Inputs
from orsa_gym.models.interface.recipe import Recipe
from orsa_gym.models.interface.tensors import (
    Array,
    Batch,
    Clips,
    Decomposition,
    Frames,
    Memory,
    Views,
    tensors_of,
    where_state,
)
from orsa_gym.models.weights import check_replaceable, write_weights
from orsa_gym.spec import SlotSpec

Config = TypeVar("Config", bound=ModelConfig)
State = TypeVar("State", bound=tuple[Any, ...])

_CPU_PIXELS_AT_ONCE = 2**18 + 2**17  # more would push the layers' outputs out of the cache


class SlotModel(nn.Module, ABC, Generic[Config, State]):
    """A model is a config, a state and a pure step. It holds nothing of an episode, so one serves many environments.

    A subclass writes `initial_state`, `step`, `read_slots`, `training_loss`, and `render` or `decompose`. These see
    only checked float tensors, in the model's own frame. Callers use `observe`, `segment`, `decode`, `presence`,
    `loss` and `save`, which take arrays in their own world.

    Attributes:
        config_class: The dataclass of its settings.
        recipe: How `pretrain` trains it, unless told otherwise.
        needs_poses: If not, it takes images alone.
        reads_depths: Whether `pretrain` and `evaluate` give it a dataset's depths.
        learns_from_labels: Whether its loss reads `Clips.labels`.
        suits_any_world: Whether it knows no units or origin. Its frame is then the caller's with z up, no camera is
            unfamiliar to it, and unless it is given depths, a camera without a `floor` has one at 0.
        starts_are_learned: Whether each slot has a start of its own, so that no slot can be added after training.
        suits_any_size: Whether the same weights serve images of any size.
        has_view_codes: Whether it has `encode` and `draw`, with codes of its own in the place of poses.
        views_at_once: For a model that reads a set of views together, their number. `evaluate` scores each of them
            with the memory of the whole set.
        made_with: The settings, seed and versions of its training.
    """

    config_class: ClassVar[type[ModelConfig]] = ModelConfig
    recipe: ClassVar[Recipe] = Recipe()
    needs_poses: ClassVar[bool] = True
    reads_depths: ClassVar[bool] = False
    learns_from_labels: ClassVar[bool] = False
    suits_any_world: ClassVar[bool] = False
    starts_are_learned: ClassVar[bool] = False
    suits_any_size: ClassVar[bool] = False
    has_view_codes: ClassVar[bool] = False
    views_at_once: int | None = None

    def __init__(self, config: Config) -> None:
        super().__init__()
        if self.needs_poses and config.camera is None:
            raise OrsaError(f"{config.preset or type(self).__name__} needs a camera.")
        keep_freed_memory()
        self.config = config
        self.made_with: dict[str, Any] = {}
        self._on_device = nn.Buffer(torch.empty(0), persistent=False)
        self._has_warned = False
        self._layouts: set[tuple[Any, ...]] = set()  # of its own states, one for each number of slots

    @abstractmethod
    def initial_state(self, batch_size: int, num_slots: int) -> State:
        """The state of scenes not yet seen: a named tuple of tensors, each with a row for each scene."""

    @abstractmethod
    def step(self, state: State, frames: Frames) -> State:
        """The state after one more view of each scene. It has the same shapes, and the old one is left as it was."""

    @abstractmethod
    def read_slots(self, state: State) -> Tensor:
        """The slots (B, K, D) that an agent sees. A part that `spec` calls `position` is in the model's own frame."""

    @abstractmethod
    def training_loss(self, state: State, clips: Clips) -> tuple[Tensor, State]:
        """The loss on clips that begin in this state, and the state after their observed views."""

    def render(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        """Optional: slots (B, K, D) as seen from any B viewpoints. Views of another size are resampled."""
        raise OrsaError(f"{self.config.preset} cannot render its slots from a pose.")

    def decompose(self, state: State, frames: Frames) -> Decomposition:
        """Share out the pixels of frames that the state has seen, at any resolution. By default they are rendered."""
        rgb, masks = self.render(self.read_slots(state), frames.viewpoints, *frames.images.shape[1:3])
        return Decomposition(masks, rgb)

    def read_presence(self, slots: Tensor) -> Tensor:
        """Optional: how surely (..., K) each of the slots (..., K, D) holds an object. By default every one does."""
        return slots.new_ones(slots.shape[:-1])

    def working_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Optional: the height and width to which an image of this size is fitted. By default the config's."""
        return self.config.image_size

    @property
    def spec(self) -> SlotSpec:
        """What the numbers of a slot mean. By default they are one learned code."""
        return SlotSpec(self.config.slot_size)

    @property
    def camera(self) -> Camera | None:
        """The camera of the training data, assumed wherever no other is given."""
        return self.config.camera

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return self._on_device.device

    @property
    def has_positions(self) -> bool:
        """Whether a slot has a position in the caller's world."""
        return self.needs_poses and "position" in self.spec.parts

    @property
    def can_render(self) -> bool:
        """Whether `decode` works."""
        return type(self).render is not SlotModel.render

    def initial_memory(self, batch_size: int, num_slots: int | None = None) -> Memory:
        """The memory of scenes not yet seen. Pass it to `observe` to use another number of slots."""
        num_slots = self.config.num_slots if num_slots is None else num_slots
        check_integer("num_slots", num_slots, 2, MAX_SLOTS)
        if self.starts_are_learned and num_slots > self.config.num_slots:
            raise OrsaError(
                f"{self.config.preset} learns a start for each of its {self.config.num_slots} slots: "
                f"num_slots cannot be {num_slots}."
            )
        with in_float32(self.device):
            return self._memory(self.initial_state(batch_size, num_slots), None)

    def observe(
        self,
        images: Array,
        poses: Array | None = None,
        memory: Memory | None = None,
        reset: Array | None = None,
        *,
        camera: Camera | None = None,
        depths: Array | None = None,
    ) -> Memory:
        """The memory after one more view of each of B scenes.

        Args:
            images: uint8 (B, H, W, 3), fitted to the model's size if they have another.
            poses: (B, 7), or 3x4 or 4x4 matrices.
            memory: What this model last returned for these scenes, or None for new ones.
            reset: A mask (B,) of the scenes to forget first.
            camera: By default that of the training data.
            depths: (B, H, W) along the optical axis, in the poses' unit, for a model that `reads_depths`.
        """
        with in_float32(self.device):
            views, before = self._checked_step(images, poses, memory, reset, camera, depths)
            scenes = len(views.images)
            pieces = math.ceil(views.images[..., 0].numel() / _CPU_PIXELS_AT_ONCE) if views.images.is_cpu else 1
            size = math.ceil(scenes / pieces)
            parts = [
                self._memory(self.step(before.select(rows).state, views.frames(rows)), camera)
                for rows in (slice(start, start + size) for start in range(0, scenes, size))
            ]
        after = parts[0] if len(parts) == 1 else Memory.cat(parts)
        # Elsewhere this check would make the host wait for the device. The wrappers check what they read back.
        if after.slots.is_cpu and not after.slots.isfinite().all():
            raise OrsaError("This view gives slots that are not finite: check its pose, and the poses' units.")
        return after

    def segment(
        self,
        images: Array,
        poses: Array | None,
        memory: Memory,
        *,
        camera: Camera | None = None,
        depths: Array | None = None,
    ) -> Tensor:
        """Masks (B, K, H, W) that share the pixels of these images among the slots of the memory after them."""
        return self.reconstruct(images, poses, memory, camera=camera, depths=depths).masks

    def reconstruct(
        self,
        images: Array,
        poses: Array | None,
        memory: Memory,
        *,
        camera: Camera | None = None,
        depths: Array | None = None,
    ) -> Decomposition:
        """As `segment`, with the model's reconstruction if it makes one.

        Where a model sees only the middle of an image of another shape, the edges of its masks are continued.
        """
        with in_float32(self.device):
            # A model that renders at any size does so for the whole image.
            whole = self.suits_any_size and type(self).decompose is SlotModel.decompose
            frames = self._inputs.views(images, poses, camera, depths, fitted=not whole).frames()
            masks, rgb = self.decompose(self._checked(memory, len(images)).state, frames)
            seen, given = (frames.images.shape[1], frames.images.shape[2]), (images.shape[1], images.shape[2])
            rgb = None if rgb is None else unfit(rgb.movedim(-1, 1), seen, given).movedim(1, -1).clamp(0, 1)
            return Decomposition(unfit(masks, seen, given), rgb)

    def decode(
        self, slots: Array, poses: Array, size: int | tuple[int, int] | None = None, *, camera: Camera | None = None
    ) -> Views:
        """Render slots (B, K, D) from poses (B, 7), at a side or a (height, width); by default the training size."""
        with in_float32(self.device):
            slots, size = (
                self._inputs.slots(slots, self.spec.size),
                as_size(self.config.image_size if size is None else size),
            )
            viewpoints = self._inputs.viewpoints(poses, slots.shape[:1], camera)
            slots = self._moved(slots, self.config.frame.to_scene, camera)
            return self._finished(self.render(slots, viewpoints, *size), size)

    def presence(self, slots: Array) -> Tensor:
        """For slots (..., K, D), how surely (..., K) each holds an object, in 0..1."""
        with in_float32(self.device):
            return self.read_presence(self._inputs.tensor(slots))

    def loss(self, batch: Batch | Mapping[str, Any], *, camera: Camera | None = None) -> Tensor:
        """The training loss, a scalar. A mapping with the fields of `Batch` works too."""
        return self(Batch(**batch) if isinstance(batch, Mapping) else batch, camera)[0]

    def forward(
        self, batch: Batch, camera: Camera | None = None, rng: Generator | None = None
    ) -> tuple[Tensor, Memory]:
        """The loss, and the memory after the observed views."""
        with in_float32(self.device):
            frames = self._inputs.views(batch.images, batch.poses, camera, batch.depths, axes="BV").frames()
            scenes, views = frames.images.shape[:2]
            observed = (views + 1) // 2 if batch.observed is None else batch.observed
            check_integer("observed", observed, 1, views)
            labels = batch.labels and self._inputs.labels(batch.labels, batch.images.shape[:-1], frames)
            clips = Clips(*frames, observed, batch.progress, rng, labels or None)
            loss, state = self.training_loss(self._recall(batch.memory, scenes, None).state, clips)
            return loss, self._memory(state, camera)

    def save(self, folder: PathLike) -> None:
        """Write a folder for `load_model`. It may replace a saved model, and nothing else."""
        check_replaceable(Path(folder), "model")
        write_model(self, Path(folder))

    @property
    def _inputs(self) -> Inputs:
        return Inputs(self.config, self.device, self.working_size, self.needs_poses, self.suits_any_world)

    def _checked_step(
        self,
        images: Array,
        poses: Array | None,
        memory: Memory | None,
        reset: Array | None,
        camera: Camera | None,
        depths: Array | None,
    ) -> tuple[Checked, Memory]:
        views = self._inputs.views(images, poses, camera, depths)
        before = self._recall(memory, len(views.images), reset)
        if self.needs_poses and not (self._has_warned or self.suits_any_world):
            self._has_warned = self._inputs.warn_if_unfamiliar(cast(Array, poses), views.viewpoints)
        return views, before

    @staticmethod
    def _finished(views: Views, size: tuple[int, int]) -> Views:
        return Views(resized(views.rgb.movedim(-1, 1), size).movedim(1, -1).clamp(0, 1), resized(views.masks, size))

    def _memory(self, state: State, camera: Camera | None) -> Memory:
        return Memory(self._moved(self.read_slots(state), self.config.frame.to_world, camera), state)

    def _moved(self, slots: Tensor, move: Callable[[Tensor, Camera], Tensor], camera: Camera | None) -> Tensor:
        """The slots, with their positions in another frame."""
        if not self.needs_poses or not (part := self.spec.parts.get("position")):
            return slots
        before, position, after = slots.tensor_split([part.start, part.stop], -1)
        return torch.cat([before, move(position, self._inputs.camera(camera)), after], -1)

    def _checked(self, memory: Memory, scenes: int) -> Memory:
        if not isinstance(memory, Memory) or len(memory.slots) != scenes or not self._is_own(memory):
            raise OrsaError(f"memory must be what this model returned for the same {scenes} scenes.")
        return memory

    def _is_own(self, memory: Memory) -> bool:
        num_slots, layout = memory.slots.shape[1], _layout(memory.state)
        if layout not in self._layouts:
            self._layouts.add(_layout(self.initial_memory(1, num_slots).state))
        return layout in self._layouts

    def _recall(self, memory: Memory | None, scenes: int, reset: Array | None) -> Memory:
        """The memory to go on from. Its `slots` are not brought up to date, since only the state is read."""
        memory = self.initial_memory(scenes) if memory is None else self._checked(memory, scenes)
        if reset is None:
            return memory
        forget = self._inputs.tensor(reset).bool()
        if forget.shape != (scenes,):
            raise OrsaError(f"reset must be a mask of shape ({scenes},), not {tuple(forget.shape)}.")
        return Memory(
            memory.slots, where_state(forget, self.initial_state(scenes, memory.slots.shape[1]), memory.state)
        )


def _layout(state: Any) -> tuple[Any, ...]:
    return type(state), *(part.shape[1:] for part in tensors_of(state))


def class_path(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def model_entries(model: SlotModel) -> dict[str, Any]:
    """What a JSON file needs to build the model again. Our own classes go by their presets, so they may move."""
    ours = type(model).__module__.startswith("orsa_gym.")
    return {"model": model.config.to_json(), "class": None if ours else class_path(type(model))}


def write_model(model: SlotModel, folder: Path) -> None:
    """Save into a folder that the caller owns."""
    write_weights(folder, "model", model.state_dict(), model_entries(model) | {"made_with": model.made_with})
