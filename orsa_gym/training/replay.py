"""A forward and backward pass as a CUDA graph. A small network's kernels take longer to launch than to run."""

from collections.abc import Hashable
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Clips


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]  # the leaves that it reads
    outputs: tuple[Tensor, Any]  # and what it writes


class Replays:
    """One graph for each shape of batch. They add to the weights' gradients, which must stay where they are."""

    def __init__(self, model: SlotModel, passes: int) -> None:
        self._model, self._passes = model, passes
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._stream, self._pool = torch.cuda.Stream(model.device), torch.cuda.graph_pool_handle()
        self._recordings: dict[Hashable, _Recording] = {}
        for weight in self._weights:
            weight.grad = torch.zeros_like(weight)

    def backpropagate(self, state: Any | None, clips: Clips) -> tuple[Tensor, Any]:
        """The loss and the next state. New scenes have no state, so that the gradient reaches a learned start."""
        progress = torch.full((), clips.progress, device=self._model.device)
        inputs = state, clips._replace(progress=cast(float, progress))
        leaves = tree_leaves(inputs)
        key = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        with torch.cuda.device(self._model.device):
            if key not in self._recordings:
                self._recordings[key] = self._record(*tree_map_only(Tensor, Tensor.clone, inputs))
            graph, places, outputs = self._recordings[key]
            for place, leaf in zip(places, leaves, strict=True):
                if isinstance(leaf, Tensor):
                    place.copy_(leaf)
            graph.replay()
        return tree_map_only(Tensor, Tensor.clone, outputs)  # the graphs share their memory

    def _record(self, state: Any | None, clips: Clips) -> _Recording:
        rng, graph = cast(torch.Generator, clips.rng), torch.cuda.CUDAGraph()
        before = rng.get_state()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._pass(state, clips)  # libraries set themselves up in a first call, which cannot be recorded
        graph.register_generator_state(rng)
        # The thread that pins batches goes on meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs, gradients = self._pass(state, clips)
            torch._foreach_add_([cast(Tensor, weight.grad) for weight in self._weights], gradients)
        rng.set_state(before)
        return _Recording(graph, tree_leaves((state, clips)), outputs)

    def _pass(self, state: Any | None, clips: Clips) -> tuple[tuple[Tensor, Any], tuple[Tensor, ...]]:
        if state is None:
            state = self._model.initial_state(len(clips.images), self._model.config.num_slots)
        loss, state = self._model.training_loss(state, clips)
        gradients = torch.autograd.grad(loss / self._passes, self._weights, materialize_grads=True)
        return tree_map_only(Tensor, Tensor.detach, (loss, state)), gradients
