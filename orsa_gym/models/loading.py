"""Finding and loading saved models."""

import copy
import json
from dataclasses import asdict
from pathlib import Path

import torch

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, bundled, index_path, read_index, reading
from orsa_gym.camera import camera_entries
from orsa_gym.models.base import SlotModel
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.devices import Device, resolve_device
from orsa_gym.models.presets import find_preset
from orsa_gym.models.weights import digest, read_weights, serialize

DEFAULT_MODEL = "orsa-t-geo-room-v1"

_NOT_HASHED = ("appearance", "camera_range")  # the weights show the first, and the second only warns

ModelSource = PathLike | SlotModel | None


def shipped_models() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(bundled("assets", "models").glob("*/config.json"))}


def load_model(name_or_folder: PathLike | None = None, device: Device = "auto") -> SlotModel:
    """Load a shipped model by its name, or any from its folder; with neither, the default one."""
    target, shipped = resolve_device(device), shipped_models()
    name = DEFAULT_MODEL if name_or_folder is None else name_or_folder
    folder = shipped[name] if isinstance(name, str) and name in shipped else Path(name)
    if not folder.exists():
        raise OrsaError(f"Unknown model {str(name)!r}: give a model's folder, or one of {', '.join(shipped)}.")
    index = read_index(folder, "model")
    with reading(index_path(folder, "model"), RuntimeError):
        config = ModelConfig.from_json(index["model"])
        with torch.random.fork_rng(devices=[]):  # building draws starting weights from the caller's generator
            model = find_preset(config.preset).network(config)
        model.load_state_dict(read_weights(folder, index))
        model.made_with = index["made_with"]
    return model.to(target).eval()


def obtain_model(source: ModelSource, device: Device) -> SlotModel:
    """Load a model, or share a loaded one. That is never moved: it is copied if another device is named."""
    if not isinstance(source, SlotModel):
        return load_model(source, device)
    if device == "auto" or torch.empty(0, device=resolve_device(device)).device == source.device:
        return source
    return copy.deepcopy(source).to(device)


def model_hash(model: SlotModel) -> str:
    """Equal for two models only if they give the same slots. Stored agents hold it, so it must never change."""
    settings = {name: value for name, value in asdict(model.config).items() if name not in _NOT_HASHED}
    settings["camera"] = camera_entries(model.camera)
    return digest(json.dumps(settings, sort_keys=True).encode() + serialize(model.state_dict()))
