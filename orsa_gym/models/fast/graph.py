"""An ONNX graph as it is being written, in which every size but one is known."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor

_OPSETS = {"": 20, "com.microsoft": 1}
_IR_VERSION = 9

# While tracing, a mask always selects so many rows. It is a prime, by which the sizes that follow from it are told.
SOME_ROWS = 257


class Untraceable(Exception):
    """The traced function did something that a graph cannot repeat."""


class Node(NamedTuple):
    op: str  # with its domain and a dot before it, if it has one
    inputs: tuple[str, ...]
    outputs: int
    attributes: tuple[tuple[str, Any], ...]


class _Value(NamedTuple):
    name: str
    tensor: Tensor  # kept, so that its id and its memory are not given to another
    writes: int


def onnx_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(_numpy_type(dtype))


def _numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    return np.dtype(str(dtype).removeprefix("torch."))


class Graph:
    """Values go by name. A tensor that has none does not depend on the inputs, and becomes a constant."""

    def __init__(self) -> None:
        self._values: dict[int, _Value] = {}
        self._writes: Counter[int] = Counter()  # of each storage
        self._nodes: dict[Node, list[str]] = {}
        self._constants: dict[tuple[Any, ...], tuple[str, NDArray[Any]]] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._reshaped: dict[str, str] = {}
        self.rows: str | None = None  # the true number of selected rows, as a vector of one integer

    def bind(self, tensor: Tensor, name: str, in_place: bool = False) -> None:
        self._writes[_storage(tensor)] += in_place
        self._values[id(tensor)] = _Value(name, tensor, self._writes[_storage(tensor)])
        self._shapes[name] = tuple(tensor.shape)

    def varies(self, tensor: Tensor) -> bool:
        return id(tensor) in self._values or self._writes[_storage(tensor)] > 0

    def name(self, value: Tensor | float, dtype: torch.dtype | None = None) -> str:
        """Of a tensor or a number, as this type."""
        if not isinstance(value, Tensor):
            return self.constant(np.array(value, _numpy_type(dtype or torch.float32)))
        if not self.varies(value):
            if value.ndim and self._counts_rows(len(value)):
                if not (value == value[:1]).all():
                    raise Untraceable("a constant differs among the selected rows")
                return self.op("Expand", self.name(value[:1], dtype), self.sizes(value.shape))
            return self.constant(value.detach().to(dtype or value.dtype).numpy())
        known = self._values.get(id(value))
        if known is None or known.writes != self._writes[_storage(value)]:
            raise Untraceable("a tensor was changed in place through another view of it")
        return known.name if dtype in (None, value.dtype) else self.op("Cast", known.name, to=onnx_type(dtype))

    def constant(self, array: NDArray[Any]) -> str:
        key = array.dtype, array.shape, array.tobytes()
        return self._constants.setdefault(key, (f"c{len(self._constants)}", array.copy()))[0]

    def integers(self, values: Sequence[int] | int) -> str:
        return self.constant(np.array(values, np.int64))

    def sizes(self, shape: Sequence[int]) -> str:
        """A shape, with the true number of selected rows."""
        scaled = [self._counts_rows(size) for size in shape]
        if self.rows is None or not any(scaled):
            return self.integers(shape)
        factors, rest = np.where(scaled, np.array(shape) // SOME_ROWS, 0), np.where(scaled, 0, shape)
        return self.op("Add", self.op("Mul", self.rows, self.constant(factors)), self.constant(rest))

    def _counts_rows(self, size: int) -> bool:
        return self.rows is not None and size > 0 and size % SOME_ROWS == 0

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(1, op, *inputs, **attributes)[0]

    def ops(self, outputs: int, op: str, *inputs: str, **attributes: Any) -> list[str]:
        """The outputs of a node. One that is already there is not added again."""
        names = [f"n{len(self._nodes)}_{n}" for n in range(outputs)]
        return self._nodes.setdefault(Node(op, inputs, outputs, tuple(attributes.items())), names)

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        """A chain of these is one node, or none."""
        source = self._reshaped.get(name, name)
        if self._shapes.get(source) == tuple(shape):
            return source
        sizes = self.integers([-1 if self._counts_rows(size) else size for size in shape])
        self._reshaped[result := self.op("Reshape", source, sizes, allowzero=1)] = source
        return result

    def model(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> onnx.ModelProto:
        """With only the nodes that the outputs need."""
        nodes = [helper.make_node("Identity", [self.name(tensor)], [name]) for name, tensor in outputs.items()]
        needed = {node.input[0] for node in nodes}
        for node, names in reversed(self._nodes.items()):
            if not needed.isdisjoint(names):
                domain, _, op = node.op.rpartition(".")
                nodes.append(helper.make_node(op, node.inputs, names, domain=domain, **dict(node.attributes)))
                needed.update(node.inputs)
        constants = [numpy_helper.from_array(array, name) for name, array in self._constants.values() if name in needed]
        ends = (
            [helper.make_tensor_value_info(name, onnx_type(each.dtype), each.shape) for name, each in end.items()]
            for end in (inputs, outputs)
        )
        graph = helper.make_graph(nodes[::-1], "step", next(ends), next(ends), constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
