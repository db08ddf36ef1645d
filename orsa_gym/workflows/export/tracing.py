"""From a function of named tensors to the bytes of an ONNX file that ONNX Runtime has run."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr

import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from orsa_gym._errors import OrsaError
from orsa_gym.workflows.export.rewrites import Rewrites
from orsa_gym.workflows.export.step import Tensors

OPSET = 20

_ONLY_FATAL = 4


class _Positional(nn.Module):
    def __init__(self, graph: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.function, self.names = graph, names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with Rewrites():
            return tuple(self.function(dict(zip(self.names, inputs, strict=True))).values())


def to_onnx(graph: nn.Module, example: Tensors, metadata: Mapping[str, str]) -> bytes:
    """Every shape is fixed at the example's."""
    with torch.no_grad(), _quietly():
        # This also fills the models' caches of constants, which would otherwise keep the tracer's fake tensors.
        outputs = graph.eval()(example)
        try:
            proto = _tidied(_traced(graph, example, list(outputs)))
            onnx.helper.set_model_props(proto, dict(metadata))
            content: bytes = proto.SerializeToString()
            _try_out(content, example)
        except Exception as error:  # anyone's model may fail in any way
            raise OrsaError(f"This cannot be written as ONNX ({_first_cause(error)}): see docs/export.md.") from error
    return content


def _traced(graph: nn.Module, example: Tensors, outputs: list[str]) -> onnx.ModelProto:
    """It is not optimised. A runtime folds the constants as it loads the file, and far sooner than the exporter."""
    traced = torch.export.export(_Positional(graph, list(example)), tuple(example.values()), strict=False)
    program = torch.onnx.export(
        traced,
        input_names=list(example),
        output_names=outputs,
        opset_version=OPSET,
        optimize=False,
        verbose=False,
        dynamo=True,
    )
    assert program is not None
    return program.model_proto


def _tidied(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Without stack traces, which hold the user's paths, and without CastLike, for which ONNX Runtime warns."""
    proto = onnx.shape_inference.infer_shapes(proto)
    graph = proto.graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.output, *graph.value_info)}
    types |= {weight.name: weight.data_type for weight in graph.initializer}
    for node in graph.node:
        node.ClearField("metadata_props")
        if node.op_type == "CastLike" and types.get(node.input[1]):
            node.op_type = "Cast"
            node.attribute.append(onnx.helper.make_attribute("to", types[node.input.pop()]))
    graph.ClearField("metadata_props")
    graph.ClearField("value_info")
    return proto


def _try_out(content: bytes, example: Tensors) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ONLY_FATAL
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    session.run(None, {name: values.numpy() for name, values in example.items()})


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints whole graphs when it fails. A distribution's checks read values, which a trace lacks."""
    validates, disabled = Distribution._validate_args, logging.root.manager.disable
    Distribution.set_default_validate_args(False)
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        Distribution.set_default_validate_args(validates)
        logging.disable(disabled)
