"""What each ``halolib`` command does. Heavy imports wait until it runs, so help is instant."""

import argparse
from collections.abc import Callable

#: Adds a command, given its name, its action and its summary, and returns its parser.
NewCommand = Callable[[str, Callable[[argparse.Namespace], None], str], argparse.ArgumentParser]


def positive(text: str) -> int:
    """An option's value as a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)
