"""One order of precedence for every command: a flag or keyword, then a TOML file, then the default.

A command's settings are one dataclass, in which None means "not stated". A resumed run keeps the settings that it
began with, and a stated one that contradicts them is refused.
"""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

import msgspec
import numpy as np

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, read_toml

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound="DataclassInstance")


def read_settings(kind: type[Settings], config: PathLike | None, given: Mapping[str, Any]) -> Settings:
    """What a TOML file and the caller state, checked. A table is merged key by key."""
    in_file = {} if config is None else read_toml(Path(config))
    in_file = checked(kind, {name.replace("-", "_"): value for name, value in in_file.items()}, f" in {config}")
    return kind(**_merged(in_file, checked(kind, {name: value for name, value in given.items() if value is not None})))


def checked(kind: type[Any], values: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """Values for some fields of a dataclass, converted to the types that it declares."""
    hints = get_type_hints(kind)
    types = {one.name: hints[one.name] for one in fields(kind)}
    converted = {}
    for name, value in values.items():
        check_known(name, types, where)
        try:
            converted[name] = msgspec.convert(_plain(value), types[name])
        except msgspec.ValidationError as error:
            cause = str(error).replace("`", "").replace(" | null", "")
            raise OrsaError(f"The setting {name}{where} cannot be {value!r}: {cause[0].lower()}{cause[1:]}.") from error
    return converted


def check_known(name: str, names: Collection[str], where: str = "") -> None:
    if name not in names:
        near = get_close_matches(str(name), names, 1)
        cure = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(names)}."
        raise OrsaError(f"Unknown setting {name!r}{where}: {cure}")


def stated(settings: "DataclassInstance") -> dict[str, Any]:
    return {name: value for name, value in vars(settings).items() if value is not None}


def with_defaults(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    return replace(settings, **_merged(defaults, stated(settings)))


def resumed(settings: Settings, stored: Mapping[str, Any], folder: Path, changeable: Collection[str] = ()) -> Settings:
    """The settings of a stored run, with those of `changeable` that are stated anew."""
    for name, value in stated(settings).items():
        before = stored.get(name)
        after = _merged({name: before}, {name: value})[name]
        if name not in changeable and as_json(after) != as_json(before):
            raise OrsaError(
                f"The run in {folder} began with {name} = {before!r}, so it cannot be resumed with {value!r}: "
                "leave that setting out, or start a new run."
            )
    return with_defaults(settings, checked(type(settings), stored, f" in {folder}"))


def _merged(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    tables = [name for name in stronger if isinstance(weaker.get(name), dict) and isinstance(stronger[name], dict)]
    return {**weaker, **stronger, **{name: _merged(weaker[name], stronger[name]) for name in tables}}


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_plain))
