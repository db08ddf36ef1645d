"""A model's step as a function of named tensors, with its whole state in one of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orsa_gym.camera import Camera
from orsa_gym.models.fitting import Size
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.inputs import Inputs
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Array, map_state, tensors_of

Tensors = dict[str, Tensor]

_POSE = (1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0)  # any will do, since a graph does not depend on values


class Source(NamedTuple):
    """The names of one camera's inputs."""

    image_key: str
    pose_key: str
    depth_key: str | None
    camera: Camera | None


class _UncheckedPoses(Inputs):
    """A graph cannot raise, so it takes its poses on trust."""

    def viewpoints(self, poses: Array | None, leading: tuple[int, ...], camera: Camera | None) -> Viewpoints:
        if not isinstance(poses, Tensor):
            return super().viewpoints(poses, leading, camera)
        return self.config.frame.viewpoints(poses, self.camera(camera))


class Step(nn.Module):
    """A row of the memory is a 1 and then the state's tensors, flat. A row of zeros stands for a new scene."""

    def __init__(self, model: SlotModel, sources: Sequence[Source], num_slots: int | None) -> None:
        super().__init__()
        self.model, self.sources, self._inputs = model, sources, _UncheckedPoses(**vars(model._inputs))
        with torch.no_grad():
            self._empty = model.initial_memory(1, num_slots).state
            self.first = nn.Buffer(_packed(self._empty))

    def example(self, batch_size: int, size: Size) -> Tensors:
        inputs = {}
        for image_key, pose_key, depth_key, _ in self.sources:
            inputs[image_key] = torch.zeros(batch_size, *size, 3, dtype=torch.uint8)
            if self.model.needs_poses:
                inputs[pose_key] = torch.tensor(batch_size * [_POSE])
            if depth_key:
                inputs[depth_key] = torch.ones(batch_size, *size)
        return inputs | {"memory": torch.zeros(batch_size, self.first.shape[1])}

    def forward(self, inputs: Tensors) -> Tensors:
        memory = torch.where(inputs["memory"][:, :1] > 0, inputs["memory"], self.first)
        parts = iter(memory[:, 1:].split([math.prod(part.shape) for part in tensors_of(self._empty)], 1))
        state = map_state(lambda like: next(parts).reshape(len(memory), *like.shape[1:]).to(like.dtype), self._empty)
        for image_key, pose_key, depth_key, camera in self.sources:
            poses = inputs[pose_key] if self.model.needs_poses else None
            views = self._inputs.views(inputs[image_key], poses, camera, inputs[depth_key] if depth_key else None)
            state = self.model.step(state, views.frames())
        slots = self.model._memory(state, camera).slots
        return {"slots": slots, "presence": self.model.read_presence(slots), "next_memory": _packed(state)}


def _packed(state: tuple[Tensor, ...]) -> Tensor:
    parts = [part.reshape(len(part), -1).float() for part in tensors_of(state)]
    return torch.cat([parts[0].new_ones(len(parts[0]), 1), *parts], 1)
