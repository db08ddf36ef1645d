"""Writing down the operations of one call. Torch's own exporter takes a minute over what this does in a second."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from orsa_gym.models.devices import tracing
from orsa_gym.models.fast import arithmetic, layers, layout
from orsa_gym.models.fast.graph import Graph, Untraceable

Tensors = Mapping[str, Tensor]

# By the name of torch's operator. Each takes the graph, the operator's result, and then its arguments.
_FORMS: dict[str, Callable[..., Any]] = arithmetic.FORMS | layers.FORMS | layout.FORMS
_READ_ONLY_SHAPES = {"new_full", "new_ones", "new_zeros", "ones_like", "zeros_like", "full_like"}


class _Recorder(TorchDispatchMode):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._graph = graph

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Torch would otherwise import its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        graph, kwargs, name = self._graph, kwargs or {}, function.overloadpacket.__name__
        tensors = (each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor))
        if name in _READ_ONLY_SHAPES or not any(map(graph.varies, tensors)):
            return function(*args, **kwargs)
        if name == "nonzero":
            return layout.nonzero(graph, *args)
        in_place = name.endswith("_") and not name.startswith("_")
        if (form := _FORMS.get(name.removesuffix("_") if in_place else name)) is None:
            with self:
                if (result := function.decompose(*args, **kwargs)) is NotImplemented:
                    raise Untraceable(f"{name} has no form in ONNX")
            return result
        # A form must read its first argument as it was.
        names = form(graph, args[0], *args, **kwargs) if in_place else None
        result = function(*args, **kwargs)
        names = names or form(graph, result, *args, **kwargs)
        for tensor, value in zip(tree_leaves(result), tree_leaves(names), strict=False):
            graph.bind(tensor, value, in_place and name != "detach_")
        return result


def trace(function: Callable[[Tensors], Tensors], inputs: Tensors) -> onnx.ModelProto:
    """The function, for inputs of these shapes and types. No value may decide a branch."""
    graph = Graph()
    with torch.inference_mode(), tracing():
        inputs = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in inputs.items()}
        for name, tensor in inputs.items():
            graph.bind(tensor, name)
        with _Recorder(graph):
            outputs = function(inputs)
        return graph.model(inputs, outputs)
