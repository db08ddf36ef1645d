"""A folder of safetensors weights and a JSON config: how models and agents are stored."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from orsa_gym._errors import OrsaError
from orsa_gym._files import Kind, check_vacant, index_path, read_index, reading, write_atomically, write_index


def serialize(state: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Cloned, because safetensors refuses tensors that share storage, as a policy's shared extractor does.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()}
    return safetensors.torch.save(tensors, metadata)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_replaceable(folder: Path, kind: Kind) -> None:
    """Refuse a folder that holds anything but an earlier save of the same kind."""
    if index_path(folder, kind).exists():
        read_index(folder, kind)
    else:
        check_vacant(folder)


def write_weights(folder: Path, kind: Kind, state: Mapping[str, Tensor], entries: dict[str, Any]) -> None:
    """The weights' file is named for its hash and the config is written last, so a stopped save leaves the old one."""
    content = serialize(state)
    sha256 = digest(content)
    path = _weights_path(folder, sha256)
    write_atomically(path, content)
    write_index(folder, kind, {**entries, "sha256": sha256})
    for older in set(folder.glob(_weights_path(folder, "?" * 12).name)) - {path}:
        older.unlink()


def read_weights(folder: Path, config: dict[str, Any]) -> dict[str, Tensor]:
    path = _weights_path(folder, config["sha256"])
    with reading(path, SafetensorError):
        content = path.read_bytes()
        if digest(content) != config["sha256"]:
            raise ValueError("its hash is not the one in config.json")
        return safetensors.torch.load(content)


def read_saved(folder: Path, kind: Kind) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The config and its weights. A run may replace both meanwhile, and then the newer ones are read."""
    index = read_index(folder, kind)
    while True:
        try:
            with reading(index_path(folder, kind)):
                return index, read_weights(folder, index)
        except OrsaError:
            if index == (index := read_index(folder, kind)):
                raise


def _weights_path(folder: Path, sha256: str) -> Path:
    return folder / f"weights-{sha256[:12]}.safetensors"
