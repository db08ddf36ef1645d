"""The fast path on a GPU: a model's step, replayed as a CUDA graph."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from orsa_gym.models.cuda_graph import CudaGraph, signature
from orsa_gym.models.fast.recording import is_recordable
from orsa_gym.models.interface.inputs import Checked
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Memory

_SIZES = 4  # of batch up to the usual one, and as many again up to twice that


class _Graphs:
    """Of one model. They read its weights where they lie, so they follow a change that is made in place."""

    def __init__(self, model: SlotModel) -> None:
        self._weights = [*model.parameters(), *model.buffers()]
        self._addresses, self.by_signature = self._now(), dict[Hashable, CudaGraph]()

    def _now(self) -> list[int]:
        return [weight.data_ptr() for weight in self._weights]

    def are_current(self) -> bool:
        return self._now() == self._addresses


class StepReplays:
    """For about `count` scenes at a time. A batch is padded to one of a few sizes, each with its graph."""

    def __init__(self, count: int) -> None:
        self._count, self._graphs = count, WeakKeyDictionary[SlotModel, _Graphs | None]()

    def serve(self, model: SlotModel) -> bool:
        if model not in self._graphs:
            self._graphs[model] = _Graphs(model) if is_recordable(model) else None
        return (graphs := self._graphs[model]) is not None and graphs.are_current()

    def step(self, model: SlotModel, views: Checked, state: Any) -> tuple[Memory, Tensor]:
        """The memory and its presence."""
        frames, inputs = len(views.images), (views, state)
        size = math.ceil(math.ceil(_SIZES * frames / self._count) * self._count / _SIZES)
        if size > frames:  # the last row stands in for those past the end
            rows = torch.arange(size, device=model.device).clamp(max=frames - 1)
            inputs = tree_map_only(Tensor, lambda part: part[rows], inputs)
        graphs, key = cast(_Graphs, self._graphs[model]).by_signature, signature(*inputs)
        if key not in graphs:
            graphs[key] = CudaGraph(partial(_step, model), inputs, model.device, next(iter(graphs.values()), None))
        outputs = graphs[key](*inputs)
        slots, state, presence = (
            tree_map_only(Tensor, lambda part: part[:frames], outputs) if size > frames else outputs
        )
        return Memory(slots, state), presence


def _step(model: SlotModel, views: Checked, state: Any) -> tuple[Tensor, Any, Tensor]:
    after = model._memory(model.step(state, views.frames()), views.viewpoints.camera)
    return after.slots, after.state, model.read_presence(after.slots)
