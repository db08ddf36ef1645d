"""Everything that a run needs to go on, in one safetensors file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from orsa_gym._errors import OrsaError
from orsa_gym._files import reading, write_atomically
from orsa_gym.models.weights import serialize

CHECKPOINT = "checkpoint.safetensors"
NOT_FINITE = "Training has reached numbers that are not finite. The last checkpoint is untouched."

_FORMAT_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    notes: dict[str, Any]  # JSON values
    tensors: dict[str, Tensor]  # named "group/name"

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        path = folder / CHECKPOINT
        with reading(path, SafetensorError), safe_open(path, "pt") as file:
            names, notes = file.keys(), json.loads(file.metadata()["notes"])
            if (version := notes.get("format_version", 1)) > _FORMAT_VERSION:
                raise OrsaError(f"{path} has format version {version}, past {_FORMAT_VERSION}: upgrade orsa-gym.")
            return cls(notes, {name: file.get_tensor(name).clone() for name in names})

    @classmethod
    def of(cls, notes: dict[str, Any], **groups: dict[str, Tensor]) -> "Checkpoint":
        return cls(notes, {f"{group}/{name}": value for group in groups for name, value in groups[group].items()})

    def write(self, folder: Path) -> None:
        if not all(tensor.isfinite().all() for tensor in self.tensors.values()):
            raise OrsaError(NOT_FINITE)
        notes = json.dumps({"format_version": _FORMAT_VERSION} | self.notes)
        write_atomically(folder / CHECKPOINT, serialize(self.tensors, {"notes": notes}))

    def group(self, group: str) -> dict[str, Tensor]:
        prefix = f"{group}/"
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{index}/{name}": value for index in state for name, value in state[index].items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, name = key.split("/")
        state.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
