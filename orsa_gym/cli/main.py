"""Choosing a command, and turning a user's mistake into one line."""

import sys
from collections.abc import Sequence

import tyro

from orsa_gym._errors import OrsaError
from orsa_gym.cli import commands

_COMMANDS = (
    commands.demo,
    commands.collect,
    commands.pretrain,
    commands.evaluate,
    commands.show,
    commands.reproduce,
    commands.train,
    commands.play,
)
_INTERRUPTED = 130  # as shells report Ctrl-C


def main(arguments: Sequence[str] | None = None) -> int:
    sys.path.append("")  # for the modules of a user's own task or environment, after all installed ones
    try:
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for command in _COMMANDS},
            prog="orsa-gym",
            description="MuJoCo rooms, a pretrained object memory, and agents that learn from its slots.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (OrsaError, OSError) as error:
        print("orsa-gym:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("orsa-gym: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    return 0
