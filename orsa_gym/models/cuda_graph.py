"""A function of tensors as a CUDA graph. A small network's kernels take longer to launch one by one than to run."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import torch
from torch import Generator, Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


def signature(*inputs: Any) -> Hashable:
    """Inputs of one signature can share a graph."""
    return tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in tree_leaves(inputs))


class CudaGraph:
    """The function must read no value back, and copy none from the host. It is called twice before it is recorded.

    Args:
        function: It takes and gives tensors, which may be nested in tuples.
        inputs: An example.
        device: The GPU.
        sibling: A graph to share working memory with.
        rng: A generator that the function draws from. Each replay takes up its state at that time.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: tuple[Any, ...],
        device: torch.device,
        sibling: "CudaGraph | None" = None,
        rng: Generator | None = None,
    ) -> None:
        inputs, stream = tree_map_only(Tensor, Tensor.clone, inputs), _side_stream(device)
        self._graph, self._places, self._device = torch.cuda.CUDAGraph(), tree_leaves(inputs), device
        with torch.cuda.device(device):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function(*inputs)  # libraries and caches set themselves up, which cannot be recorded
                with _Borrowed() as self._borrowed:
                    function(*inputs)
            if rng:
                self._graph.register_generator_state(rng)
            pool: Any = sibling and sibling._graph.pool()
            # Other threads may go on using the GPU meanwhile.
            with torch.cuda.graph(self._graph, pool, stream, capture_error_mode="thread_local"):
                self._outputs = function(*inputs)

    def __call__(self, *inputs: Any) -> Any:
        with torch.cuda.device(self._device):
            for place, leaf in zip(self._places, tree_leaves(inputs), strict=True):
                if isinstance(leaf, Tensor):
                    place.copy_(leaf)
            self._graph.replay()
            return tree_map_only(Tensor, Tensor.clone, self._outputs)


class _Borrowed(TorchDispatchMode):
    """Holds the tensors that were read but not made. A graph knows only their addresses, and a cache may drop them."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []
        self._known: set[int] = set()

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result, given = operation(*arguments, **keywords or {}), _by_address((arguments, keywords))
        self.tensors += [given[address] for address in given.keys() - self._known]
        self._known |= given.keys() | _by_address(result).keys()
        return result


def _by_address(tree: Any) -> dict[int, Tensor]:
    return {leaf.untyped_storage().data_ptr(): leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
