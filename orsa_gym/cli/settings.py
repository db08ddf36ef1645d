"""Flags from a dataclass of settings."""

import tomllib
from typing import Any

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

# For a parameter of a command, `Annotated[SomeSettings, *AS_FLAGS]`, whose fields become the command's own flags.
AS_FLAGS = (tyro.conf.arg(name=""), tyro.conf.DisallowNone)

CONSTRUCTORS = ConstructorRegistry()


@CONSTRUCTORS.primitive_rule
def _table_rule(kind: PrimitiveTypeInfo) -> PrimitiveConstructorSpec[dict[str, Any]] | None:
    if kind.type != dict[str, Any] | None:
        return None
    return PrimitiveConstructorSpec(
        nargs="*",
        metavar="NAME=VALUE [NAME=VALUE ...]",
        instance_from_str=_table,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda table: [f"{name}={value}" for name, value in (table or {}).items()],
    )


def _table(pairs: list[str]) -> dict[str, Any]:
    """Each pair is a line of TOML, in which text needs no quotes, and True and False may be written as in Python."""
    lines = []
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise ValueError(f"{pair!r} is not NAME=VALUE")
        lines.append(f"{name.replace('-', '_')} = {_toml_value(value)}")
    return tomllib.loads("\n".join(lines))


def _toml_value(text: str) -> str:
    text = text.lower() if text in ("True", "False") else text
    try:
        tomllib.loads(f"value = {text}")
    except tomllib.TOMLDecodeError:
        return f"'{text}'"
    return text
