"""Names for models: `pretrain --preset NAME`, and the way from a stored config back to its class."""

import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._settings import checked
from orsa_gym.models.interface.config import ModelConfig
from orsa_gym.models.interface.model import SlotModel, class_path
from orsa_gym.models.interface.recipe import Recipe

# Format version 1 stored these for every model, whether it read them or not.
_ONCE_SHARED = ("window", "transformer", "width", "appearance")


@dataclass(frozen=True)
class Preset:
    name: str
    network: type[SlotModel]
    recipe: Recipe
    options: dict[str, Any] = field(default_factory=dict)  # fields of its config


PRESETS: dict[str, Preset] = {}


def register_model(name: str, network: type[SlotModel], *, recipe: Recipe | None = None, **config: Any) -> None:
    """Give a model a name, for `pretrain(preset=name)`, or `--preset module:name` where `module` makes this call.

    A model needs no name: `module:Class` is a preset too.

    Args:
        name: The preset's name.
        network: A subclass of `SlotModel`.
        recipe: How it is trained, in the place of the class's own.
        **config: Fields of its config, in the place of their defaults.
    """
    if not isinstance(name, str) or not name or ":" in name:
        raise OrsaError(f"A model's name must be text without a colon, not {name!r}.")
    _check_network(network, repr(network))
    # The same class may come again, as when a notebook's cell is run twice.
    if name in PRESETS and class_path(PRESETS[name].network) != class_path(network):
        raise OrsaError(f"The name {name!r} is taken by {class_path(PRESETS[name].network)}: choose another.")
    PRESETS[name] = Preset(name, network, recipe or network.recipe, checked(network.config_class, config))


def find_preset(name: str) -> Preset:
    """For a registered name, `module:name` or `module:Class`."""
    if name in PRESETS:
        return PRESETS[name]
    module, _, rest = name.rpartition(":")
    if module:
        try:
            import_module(module)
        except (ImportError, TypeError) as error:
            raise OrsaError(
                f"Cannot import the model {name!r} ({error}): name it as module:Class, with the module installed or "
                "under the current folder."
            ) from error
    if module and (rest not in PRESETS or hasattr(import_module(module), rest)):
        try:
            network = pkgutil.resolve_name(name)
        except (AttributeError, ValueError) as error:
            raise OrsaError(f"The module {module} has no model {rest!r}.") from error
        _check_network(network, name)
        return Preset(name, network, network.recipe)
    if rest not in PRESETS:
        raise OrsaError(f"Unknown preset {name!r}: choose one of {', '.join(PRESETS)}, or name yours as module:Class.")
    return PRESETS[rest]


def class_name(network: type[SlotModel]) -> str:
    """A class as a preset. It is kept under that name, since one made in a function cannot be imported."""
    _check_network(network, class_path(network))
    name = class_path(network)
    PRESETS[name] = Preset(name, network, network.recipe)
    return name


def new_model(preset: str, **config: Any) -> SlotModel:
    """An untrained model. `config` holds fields of its config."""
    chosen = find_preset(preset)
    return chosen.network(chosen.network.config_class(preset=chosen.name, **(chosen.options | config)))


def preset_of(network: type[SlotModel], name: str) -> Preset:
    """The preset of a model at hand, whether or not this process has registered its name."""
    registered = PRESETS.get(name)
    return registered if registered and registered.network is network else Preset(name, network, network.recipe)


def model_from_entries(entries: Mapping[str, Any], folder: Path) -> SlotModel:
    """An untrained model from what `model_entries` gave, in any format version."""
    config, path = entries["model"], entries.get("class")
    registered = PRESETS.get(config["preset"])
    if registered and path == class_path(registered.network):  # it need not be importable, then
        network = registered.network
    elif path is None:
        check_choice("preset", config["preset"], PRESETS)
        network = PRESETS[config["preset"]].network
    else:
        try:
            network = find_preset(path).network
        except OrsaError as error:
            raise OrsaError(f"The model in {folder} needs its class. {error}") from error
    if "class" not in entries:
        unread = set(_ONCE_SHARED) - network.config_class.__dataclass_fields__.keys()
        config = {name: value for name, value in config.items() if name not in unread}
    return network(network.config_class.from_json(config))


def _check_network(network: Any, name: str) -> None:
    if not (inspect.isclass(network) and issubclass(network, SlotModel)):
        raise OrsaError(f"{name} is no SlotModel: a model is a class that inherits from orsa_gym.SlotModel.")
    missing = sorted(network.__abstractmethods__)
    if network.render is SlotModel.render and network.decompose is SlotModel.decompose:
        missing.append("render or decompose")
    if missing:
        raise OrsaError(f"{name} is no complete SlotModel: it lacks {', '.join(missing)}.")
    if not (inspect.isclass(network.config_class) and issubclass(network.config_class, ModelConfig)):
        raise OrsaError(f"The config_class of {name} must be a dataclass that inherits from orsa_gym.ModelConfig.")
