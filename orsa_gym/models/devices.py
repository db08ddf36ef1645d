"""Choosing where a model runs, and getting arrays there."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError

Device = str | torch.device

_TRACING = ContextVar("tracing", default=False)


def resolve_device(device: Device) -> torch.device:
    """Turn "auto" into CUDA when there is one and the CPU otherwise, and refuse a device that is not here."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise OrsaError(f"Unknown device {device!r}: use 'auto', 'cpu', 'cuda' or 'cuda:N'.") from error
    if resolved.type != "cpu":
        here = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        if here is None or here.type != resolved.type or (resolved.index or 0) >= torch.accelerator.device_count():
            raise OrsaError(f"The device {str(device)!r} is not available on this machine: use 'auto' or 'cpu'.")
    return resolved


def upload(values: NDArray[Any], device: torch.device) -> torch.Tensor:
    """An array as a tensor of the same dtype. It goes to a GPU through pinned memory, so the host does not wait."""
    # Torch takes neither read-only arrays nor negative strides, which flipped images have.
    tensor = torch.from_numpy(np.require(np.asarray(values), requirements=("C", "W")))
    if tensor.dtype == torch.float64 and not has_float64(device):
        tensor = tensor.float()
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def is_eager_on_cpu(values: torch.Tensor) -> bool:
    """Whether the host may read these values for nothing, and let them decide shapes. A traced graph has none."""
    return values.is_cpu and not (_TRACING.get() or torch.compiler.is_compiling())


@contextmanager
def tracing() -> Iterator[None]:
    token = _TRACING.set(True)
    try:
        yield
    finally:
        _TRACING.reset(token)


def is_known_empty(mask: torch.Tensor) -> bool:
    """Whether work on the masked rows can be skipped. It is False wherever finding out would cost a wait."""
    return is_eager_on_cpu(mask) and not mask.any()


def has_float64(device: torch.device) -> bool:
    return device.type != "mps"


def as_float64(values: torch.Tensor) -> torch.Tensor:
    """On the CPU, if their own device has no such type."""
    return (values if has_float64(values.device) else values.cpu()).double()


@contextmanager
def in_float32(device: torch.device) -> Iterator[None]:
    """Set aside the caller's autocast and default dtype. Geometry needs float32, and the weights are in it."""
    default, can_autocast = torch.get_default_dtype(), torch.amp.is_autocast_available(device.type)
    torch.set_default_dtype(torch.float32)
    try:
        with torch.autocast(device.type, enabled=False) if can_autocast else nullcontext():
            yield
    finally:
        torch.set_default_dtype(default)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16 itself. Emulating it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if not hasattr(torch.cpu, "get_capabilities"):  # an older torch
        return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Sharp softmaxes make denormal numbers, on which some processors are very slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def keep_freed_memory() -> None:
    """Stop glibc from returning a step's temporaries to the system, only to fault them in again at the next step.

    It keeps twice the size of the largest block yet freed, up to 32 MB (see mallopt(3)). This one is never touched.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
