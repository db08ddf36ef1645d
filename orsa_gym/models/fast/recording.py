"""A model's step as a session of ONNX Runtime, for one set of weights, one camera and inputs of one shape."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from orsa_gym.camera import Camera
from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.devices import in_float32
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.geo.model import GeoOrsa
from orsa_gym.models.interface.inputs import Checked
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import map_state, tensors_of
from orsa_gym.models.loading import model_hash
from orsa_gym.models.orsa.small.model import SmallOrsa

Arrays = list[NDArray[Any]]

_KEPT = 24  # recordings in a process
_ONLY_ERRORS = 3

_recordings = OrderedDict[tuple[Any, ...], "Recording"]()


def is_recordable(model: SlotModel) -> bool:
    """A recording leaves out whatever Python does beside the tensors, as a subclass, a hook or a patch may."""
    watched = any(
        part._forward_hooks or part._forward_pre_hooks or any(map(callable, vars(part).values()))
        for part in model.modules()
    )
    return type(model) in (GeoOrsa, AnyOrsa, SmallOrsa) and model.device.type == "cpu" and not watched


class Weights:
    """A model's weights as they are now."""

    def __init__(self, model: SlotModel) -> None:
        self.hash, self._tensors = model_hash(model), [*model.parameters(), *model.buffers()]
        self._counted = [tensor for tensor in self._tensors if not tensor.is_inference()]
        # Torch does not count a change that is made through `.data`.
        self._firsts = [tensor.detach().numpy().reshape(-1)[:4].data for tensor in self._tensors]
        self._stamp = self._now()

    def _now(self) -> tuple[Any, ...]:
        places, writes = [each.data_ptr() for each in self._tensors], [each._version for each in self._counted]
        return places, writes, b"".join(self._firsts)

    def are_unchanged(self) -> bool:
        return self._now() == self._stamp


class Recording:
    """From images, positions, rotations, any depths and the state's tensors, to presence, slots and the next state."""

    def __init__(self, model: SlotModel, camera: Camera, state: Any, example: Arrays) -> None:
        import onnxruntime

        from orsa_gym.models.fast.tracer import trace

        def step(inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
            images, positions, rotations, *rest = inputs.values()
            depths = rest.pop(0) if len(rest) > len(tensors_of(state)) else None
            frames = Checked(images, Viewpoints(positions, rotations, camera), depths).frames()
            after = model._memory(model.step(map_state(lambda _: rest.pop(0), state), frames), camera)
            return {f"output{n}": part for n, part in enumerate([model.read_presence(after.slots), *after])}

        self._names = [f"input{n}" for n in range(len(example))]
        with in_float32(model.device):
            graph = trace(step, dict(zip(self._names, map(torch.from_numpy, example), strict=True)))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _ONLY_ERRORS
        self._session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in graph.graph.output]

    def run(self, inputs: Arrays) -> Arrays:
        # The session's own arrays would keep its whole arena alive.
        return [part.copy() for part in self._session.run(self._outputs, dict(zip(self._names, inputs, strict=True)))]


def recording_of(model: SlotModel, weights_hash: str, camera: Camera, state: Any, inputs: Arrays) -> Recording:
    """Wrappers of equal models share it."""
    key = weights_hash, camera, *(part.shape for part in inputs)
    _recordings[key] = recording = _recordings.pop(key, None) or Recording(model, camera, state, inputs)
    if len(_recordings) > _KEPT:
        _recordings.popitem(last=False)
    return recording
