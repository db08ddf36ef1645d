"""The one batched slot encoder behind all three wrappers, with a memory for each environment."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera
from orsa_gym.models.base import Memory
from orsa_gym.models.devices import Device, upload
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.spec import SlotSpace
from orsa_gym.wrappers.inputs import check_view_keys

Observation = dict[str, Any]


class SlotOptions(TypedDict, total=False):
    """The keyword arguments that every wrapper takes after `model`. `SlotObservation` describes them."""

    device: Device
    image_key: str
    pose_key: str
    camera: Camera | None
    num_slots: int | None
    keep_image: bool
    memory: bool


class SlotEncoder:
    """Observations come and go batched, one row an environment. A call that fails leaves the memory as it was."""

    def __init__(
        self,
        space: spaces.Space[Any],
        count: int,
        env_camera: Camera | None,
        model: ModelSource = None,
        *,
        device: Device = "auto",
        image_key: str = "image",
        pose_key: str = "pose",
        camera: Camera | None = None,
        num_slots: int | None = None,
        keep_image: bool = False,
        memory: bool = True,
    ) -> None:
        self.model = obtain_model(model, device)
        space = check_view_keys(space, image_key, pose_key if self.model.needs_poses else None)
        if taken := sorted({"slots", "presence"} & space.spaces.keys()):
            raise OrsaError(f"Observations already have {taken[0]!r}: wrap an environment only once.")
        if camera is not None and not isinstance(camera, Camera):
            raise OrsaError(f"camera must be an orsa_gym.Camera, not {camera!r}.")
        self.camera, self._image_shape = camera or env_camera or self.model.camera, space[image_key].shape
        self.image_key, self.pose_key, self.keep_image, self.remembers = image_key, pose_key, keep_image, memory
        with torch.no_grad():
            self._memory = Memory(*(part.clone() for part in self.model.initial_memory(count, num_slots)))
        self._to_forget = np.ones(count, bool)

        self.num_slots = self._memory.slots.shape[1]
        slots = SlotSpace(self.model.spec, self.num_slots)
        presence = spaces.Box(0, 1, (self.num_slots,), np.float32)
        self.observation_space = spaces.Dict(self._joined(space.spaces, slots, presence))

    def forget(self, mask: NDArray[np.bool_] | bool = True) -> None:
        """The next frame of these environments starts an episode."""
        self._to_forget |= mask

    def encode(self, observations: Observation, only: NDArray[np.bool_] | None = None) -> Observation:
        """Observe a frame of each environment, or `only` of some; the others repeat their last slots."""
        images, poses = self._view(observations)
        if only is None:
            self._memory = self._observe(images, poses, self._memory, self._to_forget)
            self._to_forget[:] = False
        else:
            rows = np.flatnonzero(only)
            memory = self._observe(images[rows], poses[rows], self._rows(rows), self._to_forget[rows])
            index = (upload(rows, self.model.device),)
            self._memory = Memory(*(old.index_put(index, new) for old, new in zip(self._memory, memory, strict=True)))
            self._to_forget[rows] = False
        return self._joined(observations, *self._read(self._memory.slots))

    def encode_with_finals(
        self, observations: Observation, finals: Mapping[int, Observation]
    ) -> tuple[Observation, dict[int, Observation]]:
        """For a step in which the environments in `finals` ended and were reset at once.

        Their last frames join the same batch, with the memory of the episode that they end.
        """
        if not finals:
            return self.encode(observations), {}
        count, ended = len(self._to_forget), list(finals)
        views = [self._view(observations), *(self._view(final, np.newaxis) for final in finals.values())]
        rows = np.array([*range(count), *ended])
        forget = self._to_forget[rows]
        forget[ended] = True
        try:
            images, poses = (np.concatenate(part) for part in zip(*views, strict=True))
            memory = self._observe(images, poses, self._rows(rows), forget)
        finally:
            self._to_forget[ended] = True
        self._memory, self._to_forget[:] = memory.select(slice(count)), False
        slots, presence = self._read(memory.slots)
        last = {row: self._joined(finals[row], slots[n], presence[n]) for n, row in enumerate(ended, count)}
        return self._joined(observations, slots[:count], presence[:count]), last

    def encode_one(self, observation: Observation) -> Observation:
        """For a single environment, whose observation has no batch axis."""
        images, poses = self._view(observation, np.newaxis)
        encoded = self.encode({self.image_key: images, self.pose_key: poses})
        return self._joined(observation, encoded["slots"][0], encoded["presence"][0])

    def _view(self, observation: Observation, index: slice | None = slice(None)) -> tuple[NDArray[Any], NDArray[Any]]:
        """For a model that needs none, the poses are empty."""
        for key in (self.image_key, self.pose_key)[: 1 + self.model.needs_poses]:
            if key not in observation:
                raise OrsaError(f"An observation lacks the key {key!r}, which its space declares.")
        images = np.asarray(observation[self.image_key])[index]
        if images.shape[1:] != self._image_shape:
            raise OrsaError(f"{self.image_key!r} has shape {images.shape[1:]}, and its space says {self._image_shape}.")
        poses = np.asarray(observation[self.pose_key])[index] if self.model.needs_poses else np.empty((len(images), 0))
        return images, poses

    def _rows(self, rows: NDArray[Any]) -> Memory:
        return self._memory.select(upload(rows, self.model.device))

    @torch.inference_mode()
    def _observe(self, images: NDArray[Any], poses: NDArray[Any], memory: Memory, forget: NDArray[Any]) -> Memory:
        forget = forget | (not self.remembers)
        return self.model.observe(images, poses, memory, forget if forget.any() else None, camera=self.camera)

    def _read(self, slots: torch.Tensor) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The one place where the host waits for the device."""
        both = torch.cat([slots, self.model.presence(slots)[..., None]], -1).float().cpu().numpy()
        return both[..., :-1].copy(), both[..., -1].copy()

    def _joined(self, entries: Mapping[str, Any], slots: Any, presence: Any) -> Observation:
        kept = {key: value for key, value in entries.items() if self.keep_image or key != self.image_key}
        return {**kept, "presence": presence, "slots": slots}
