"""The error and the warning that halolib raises itself, and how their remedies are spelled."""

import contextlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

_COMMAND_OPTIONS: ContextVar[Collection[str] | None] = ContextVar("options", default=None)


class InputError(ValueError):
    """A file, table or parameter cannot be used. The message names the cause and the remedy."""


class HalolibWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""


@contextlib.contextmanager
def interface(command: str, options: Collection[str]) -> Iterator[None]:
    """Have `advice` speak of the flags of a `command`, which offers the readers' `options`."""
    token = _COMMAND_OPTIONS.set(options)
    try:
        yield
    finally:
        _COMMAND_OPTIONS.reset(token)


def advice(option: str, value: Any, *, shapes: bool = False) -> str:
    """How to give a reader's `option` this `value`: in Python, to a command, or to a chapter.

    A chapter passes the options for its `shapes` through one parameter, ``shape_options``.
    """
    python = f"{option}={value!r}"
    flags = _COMMAND_OPTIONS.get()
    parameters = os.environ.get("HALOLIB_PARAMETERS")  # Set in the kernel of `halolib run`.
    if flags is None and parameters is None:
        return python
    if flags is not None and option in flags:
        if isinstance(value, Mapping):
            return " ".join(f"--column {ours}={theirs or ''}" for ours, theirs in value.items())
        return f"--{option} {value}"
    name, setting = ("shape_options", {option: value}) if shapes else (option, value)
    if name in json.loads(parameters or "{}"):
        return f"-p {name} '{json.dumps(setting)}'"
    return f"{python} in Python, and save the table for this command with write_table"
