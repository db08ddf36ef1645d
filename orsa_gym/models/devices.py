"""Choosing where a model runs."""

import torch

from orsa_gym._errors import OrsaError

Device = str | torch.device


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
