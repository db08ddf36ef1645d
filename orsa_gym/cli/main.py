"""Choosing a command, and turning a user's mistake into one line."""

import io
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from functools import partial, wraps

import tyro
from rich.text import Text

from orsa_gym._errors import OrsaError
from orsa_gym.cli.commands import agents, benchmarking, data, exporting, importing, machine, models
from orsa_gym.cli.settings import CONSTRUCTORS

_COMMANDS = (
    agents.demo,
    data.collect,
    importing.import_,
    models.pretrain,
    models.pretrain_any,
    models.evaluate,
    models.show,
    models.walk,
    models.reproduce,
    agents.train,
    agents.play,
    benchmarking.benchmark,
    exporting.export,
    machine.doctor,
)
_INTERRUPTED = 130  # as shells report Ctrl-C


def main(arguments: Sequence[str] | None = None) -> int:
    sys.path.append("")  # for the modules of a user's own task or environment, after all installed ones
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            _parse(arguments)()
    except (OrsaError, OSError) as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        _say("interrupted.")
        return _INTERRUPTED
    return 0


def _parse(arguments: Sequence[str] | None) -> Callable[[], None]:
    """The chosen command, with its arguments bound."""
    binders = {each.__name__.rstrip("_").replace("_", "-"): _binder(each) for each in _COMMANDS}
    try:
        with redirect_stderr(io.StringIO()) as complaint, CONSTRUCTORS:
            return tyro.extras.subcommand_cli_from_dict(
                binders,
                prog="orsa-gym",
                description="MuJoCo rooms, a pretrained object memory, and agents that learn from its slots.",
                args=arguments,
                config=(tyro.conf.FlagCreatePairsOff,),
            )
    except SystemExit as end:
        if not end.code:  # after the help
            raise
        _, *lines = Text.from_ansi(complaint.getvalue()).plain.splitlines()  # a box, with a title
        raise OrsaError(re.sub("─+", "-", " ".join(lines[:-1]).replace("│", ""))) from end


def _binder(command: Callable[..., None]) -> Callable[..., Callable[[], None]]:
    return wraps(command)(lambda *given, **named: partial(command, *given, **named))


def _say(text: str) -> None:
    print("orsa-gym:", *text.split(), file=sys.stderr)
