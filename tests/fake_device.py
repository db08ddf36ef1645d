"""A stand-in for a GPU: tensors that say they are on another device, and keep their numbers on the CPU.

As CUDA does, it refuses an operation on tensors of both devices, and the conversion of one of its own to NumPy. It goes
by the name "meta", since a CPU build of torch can neither move a tensor to a fake "cuda" nor index one there.
"""

import sys
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_TRANSFERS = {aten._to_copy, aten.copy_}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset(), "dtype": numbers.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, numbers.shape, device=DEVICE, **layout)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        return _run(operation, arguments, keywords or {})


class _Mode(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        return _run(operation, arguments, keywords or {})


def _run(operation, arguments, keywords):
    # Inference mode hands over composite operations, such as `to` and `linear`, before they have been taken apart.
    if torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), _COMPOSITE):
        with _Mode():
            return operation._op_dk(_COMPOSITE, *arguments, **keywords)
    tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor)]
    target = keywords.get("device")
    elsewhere = any(isinstance(tensor, Elsewhere) for tensor in tensors)
    if not elsewhere and (target is None or target != DEVICE):
        return operation(*arguments, **keywords)
    _check_devices(operation, arguments, keywords, tensors)
    plain, named = tree_map_only(Elsewhere, lambda tensor: tensor.numbers, (arguments, keywords))
    result = operation(*plain, **named | ({"device": torch.device("cpu")} if target else {}))
    if torch.Tag.inplace_view in operation.tags:  # such as `squeeze_`, which must reshape the wrapper too
        with torch._C._DisableTorchDispatch():
            return operation(*arguments, **keywords)
    if operation._schema.is_mutable and result is plain[0]:
        return arguments[0]
    if target and target.type == "cpu":
        return result
    with torch.inference_mode(arguments[0].is_inference() if operation.is_view else torch.is_inference_mode_enabled()):
        return tree_map_only(torch.Tensor, Elsewhere, result)


def _check_devices(operation, arguments, keywords, tensors):
    """A lone number may stay on the CPU, and so may indices."""
    if operation.overloadpacket in _TRANSFERS:
        return
    if operation.overloadpacket in _INDEXING and not arguments[0].is_cpu:
        tensors = [arguments[0], *arguments[2:3]]
    if keywords.get("generator") or (any(t.is_cpu and t.ndim for t in tensors) and not all(t.is_cpu for t in tensors)):
        raise RuntimeError(f"{operation} was given tensors on two devices.")


@contextmanager
def fake_device():
    """`torch.tensor` would drop the numbers that it is given for the meta device, before any mode saw them."""
    make = torch.tensor

    def tensor(values, *, device=None, **options):
        return make(values, **options).to(device or "cpu")

    _forget_constants()
    try:
        with patch("torch.tensor", tensor), _Mode():
            yield
    finally:
        _forget_constants()


def _forget_constants():
    """The models cache them by device, and other tests use the true meta device."""
    for name in [name for name in sys.modules if name.startswith("orsa_gym.models.")]:
        for value in vars(sys.modules[name]).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()
