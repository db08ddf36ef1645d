"""Finding and loading saved models."""

import copy
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, bundled, index_path, reading
from orsa_gym._trust import guarding_imports
from orsa_gym.models.devices import Device, in_float32, resolve_device
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.registry import model_from_entries
from orsa_gym.models.weights import digest, read_saved, serialize

DEFAULT_MODEL = "orsa-t-geo-room-v1"

ModelSource = PathLike | SlotModel | None


def shipped_models() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(bundled("assets", "models").glob("*/config.json"))}


def load_model(
    name_or_folder: PathLike | None = None, device: Device = "auto", *, trust_code: bool = False
) -> SlotModel:
    """Load a shipped model by its name, or any from its folder; with neither, the default one.

    A user's model imports the module of its class. If that lies inside the model's folder, it needs `trust_code`.
    """
    target, shipped = resolve_device(device), shipped_models()
    name = DEFAULT_MODEL if name_or_folder is None else name_or_folder
    if not isinstance(name, str | os.PathLike):
        raise OrsaError(f"{type(name).__name__} is no SlotModel: give one, a model's folder or a shipped name.")
    folder = shipped[name] if isinstance(name, str) and name in shipped else Path(name)
    if not folder.exists():
        raise OrsaError(f"Unknown model {str(name)!r}: give a model's folder, or one of {', '.join(shipped)}.")
    index, weights = read_saved(folder, "model")
    with reading(index_path(folder, "model"), RuntimeError):
        model = build_stored(index, folder, trust_code)
        model.load_state_dict(weights)
        model.made_with = index["made_with"]
    return model.to(target).eval()


def build_stored(entries: Mapping[str, Any], folder: Path, trust_code: bool) -> SlotModel:
    """An untrained model, as a file in this folder describes it."""
    # Building draws starting weights, which must not move the caller's generator.
    with guarding_imports(folder, trust_code), torch.random.fork_rng(devices=[]), in_float32(torch.device("cpu")):
        return model_from_entries(entries, folder)


def obtain_model(source: ModelSource, device: Device, trust_code: bool = False) -> SlotModel:
    """Load a model, or share a loaded one. That is never moved: it is copied if another device is named."""
    if not isinstance(source, SlotModel):
        return load_model(source, device, trust_code=trust_code)
    if device == "auto" or torch.empty(0, device=resolve_device(device)).device == source.device:
        return source
    return copy.deepcopy(source).to(device)


def model_hash(model: SlotModel) -> str:
    """Equal for two models only if they give the same slots. Stored agents hold it, so it must never change."""
    return digest(json.dumps(model.config.hashed(), sort_keys=True).encode() + serialize(model.state_dict()))
