"""The ``halolib`` command. Heavy imports wait until a command needs them, so help is instant."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
import warnings

from halolib import __version__
from halolib.commands import book, masses
from halolib.errors import HalolibWarning, InputError


def _parser(
    width: int | None = None,
) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser, and each command's own."""
    parser = argparse.ArgumentParser(
        prog="halolib", description="Weigh the dark matter haloes of galaxy groups."
    )
    parser.add_argument("--version", action="version", version=f"halolib {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=width),
        )
        own.set_defaults(action=action)
        return own

    book.add_commands(command)
    masses.add_commands(command)
    parser.set_defaults(helps=_helps)
    return parser, commands.choices


def _helps() -> dict[str, str]:
    """Each command's help, as the book prints it."""
    return {name: command.format_help() for name, command in _parser(width=80)[1].items()}


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser()[0].parse_args(book.shielded(sys.argv[1:] if argv is None else argv))
    gc.set_threshold(100_000)  # imports and Sphinx make millions of objects, and few are garbage
    atexit.register(gc.freeze)  # nor need they be searched once more on the way out
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", HalolibWarning)
            warnings.showwarning = lambda message, *_: print(f"Note: {message}", file=sys.stderr)
            args.action(args)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"halolib: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("halolib: interrupted", file=sys.stderr)
        return 130
    return 0
