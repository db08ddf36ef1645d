"""Arguments as JSON, so that they come back as they were without unpickling."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from torch import nn

from orsa_gym._errors import OrsaError
from orsa_gym.camera import Camera, camera_entries
from orsa_gym.spec import SlotSpec, spec_entries, spec_from_entries


def to_json(value: Any, name: str) -> Any:
    """What JSON has no type for becomes a table with one key, such as {"$tuple": [1, 2]}."""
    if isinstance(value, np.generic):
        return to_json(value.item(), name)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [to_json(part, name) for part in value]
    if isinstance(value, Mapping):
        if all(type(key) is str and key not in _READERS for key in value):
            return {key: to_json(part, f"{name}.{key}") for key, part in value.items()}
        return {"$dict": [to_json([key, part], name) for key, part in value.items()]}
    if type(value) is tuple:
        return {"$tuple": to_json(list(value), name)}
    if isinstance(value, range):
        return {"$range": [value.start, value.stop, value.step]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"$array": [value.tolist(), value.dtype.name]}
    if isinstance(value, os.PathLike):
        return {"$path": os.fspath(value)}
    if isinstance(value, Camera):
        return {"$camera": json.loads(json.dumps(camera_entries(value)))}
    if isinstance(value, SlotSpec):
        return {"$spec": spec_entries(value)}
    if isinstance(value, type) and issubclass(value, nn.Module):
        return {"$module": class_path(value)}
    raise OrsaError(f"Cannot store {name}, a {type(value).__name__}, without pickling: give it as plain values.")


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(part) for part in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (tag := next(iter(value))) in _READERS:
        return _READERS[tag](from_json(value[tag]))
    return {key: from_json(part) for key, part in value.items()}


def class_path(given: type) -> str:
    if "<locals>" in given.__qualname__:
        raise OrsaError(f"Cannot store the class {given.__name__} by its name: define it at the top level of a module.")
    return f"{given.__module__}:{given.__qualname__}"


def find_class(path: str, base: type) -> Any:
    """Import "module:Class". Since a config may name it, it must be a subclass of `base`."""
    try:
        found = resolve_name(path)
    except OrsaError:
        raise
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        cure = "name it as module:Class, in a module that Python can import"
        if path.startswith("sb3_contrib"):
            cure = "run pip install sb3-contrib"
        elif path.startswith("__main__:"):
            cure = "it was defined in a script, so define or import it in this script too"
        raise OrsaError(f"Cannot import {path} ({error}): {cure}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise OrsaError(f"{path} is not a subclass of {base.__name__}.")
    return found


_READERS: dict[str, Any] = {
    "$dict": dict,
    "$tuple": tuple,
    "$range": lambda ends: range(*ends),
    "$array": lambda parts: np.array(*parts),
    "$path": Path,
    "$camera": lambda entries: Camera(**entries),
    "$spec": spec_from_entries,
    "$module": lambda path: find_class(path, nn.Module),
}
