"""The error that bad input raises, and the argument checks that many modules share."""

from collections.abc import Collection
from numbers import Integral


class OrsaError(ValueError):
    """A mistake in an argument, an observation or a file. The message names the cause and the cure."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise OrsaError(f"Unknown {name} {value!r}: choose one of {', '.join(map(repr, choices))}.")


def check_integer(name: str, value: object, lowest: int, highest: int | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or int(value) < lowest or (highest is not None and int(value) > highest):  # type: ignore[call-overload]
        span = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise OrsaError(f"{name} must be a whole number {span}, not {value!r}.")
