"""A model's forward and backward pass as CUDA graphs."""

from collections.abc import Hashable
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from orsa_gym.models.cuda_graph import CudaGraph, signature
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Clips


class Replays:
    """One graph for each shape of batch. They add to the weights' gradients, which must stay where they are."""

    def __init__(self, model: SlotModel, passes: int) -> None:
        self._model, self._passes, self._graphs = model, passes, dict[Hashable, CudaGraph]()
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._gradients = [torch.zeros_like(weight) for weight in self._weights]
        for weight, gradient in zip(self._weights, self._gradients, strict=True):
            weight.grad = gradient

    def backpropagate(self, state: Any | None, clips: Clips) -> tuple[Tensor, Any]:
        """The loss and the next state. New scenes have no state, so that the gradient reaches a learned start."""
        device, rng = self._model.device, cast(torch.Generator, clips.rng)
        clips = clips._replace(progress=cast(float, torch.full((), clips.progress, device=device)))
        if (key := signature(state, clips)) not in self._graphs:
            gradients, drawn = [gradient.clone() for gradient in self._gradients], rng.get_state()
            sibling = next(iter(self._graphs.values()), None)
            self._graphs[key] = CudaGraph(self._pass, (state, clips), device, sibling, rng)
            torch._foreach_copy_(self._gradients, gradients)
            rng.set_state(drawn)
        return self._graphs[key](state, clips)

    def _pass(self, state: Any | None, clips: Clips) -> tuple[Tensor, Any]:
        if state is None:
            state = self._model.initial_state(len(clips.images), self._model.config.num_slots)
        loss, state = self._model.training_loss(state, clips)
        gradients = torch.autograd.grad(loss / self._passes, self._weights, materialize_grads=True)
        torch._foreach_add_(self._gradients, gradients)
        return tree_map_only(Tensor, Tensor.detach, (loss, state))
