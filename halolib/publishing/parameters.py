"""A chapter's parameters: read from its cell, checked by name and type, and written back.

What the user wrote is kept as text (a YAML node) until the parameter's default says which type is
wanted. So ``1e14`` is a number, ``007`` and ``no`` can be strings, and nothing is ever evaluated.
"""

import ast
import difflib
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from halolib.errors import InputError

#: Parameter names, each with what was typed after ``-p`` or written in a parameter file.
Settings = Mapping[str, str | yaml.Node]

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    list: "a list such as [1, 2]",
    tuple: "a list such as [1, 2]",
    dict: "a mapping such as {name: value, other: value}",
}


@dataclass(frozen=True)
class Parameter:
    """One line of a parameters cell. The default's type is the parameter's type."""

    name: str
    default: Any
    meaning: str

    def parse(self, written: str | yaml.Node) -> Any:
        """The value that the user means by `written`, in this parameter's type."""
        try:
            node = _node(written, self.default) if isinstance(written, str) else written
            return _value(node, self.default)
        except yaml.YAMLError:
            problem = f"needs {_KINDS[type(self.default)]}, not {written!r}"
        except ValueError as error:
            problem = str(error)
        raise InputError(f"The parameter {self.name} {problem}. Its default is {self.default!r}.")

    def line(self, value: Any) -> str:
        """The line of Python that gives this parameter `value`."""
        shown = repr(value)
        if isinstance(value, str) and '"' not in value:
            shown = f'"{shown[1:-1]}"'
        elif isinstance(value, float) and abs(value) >= 1e6 and float(f"{value:g}") == value:
            shown = f"{value:g}".replace("+", "")
        return f"{self.name} = {shown}" + (f"  # {self.meaning}" if self.meaning else "")


def declared_parameters(source: str) -> dict[str, Parameter]:
    """The parameters that a cell's `source` declares, each as ``name = literal  # meaning``."""
    lines = source.split("\n")
    parameters = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                with suppress(ValueError):
                    default = ast.literal_eval(value)
                    if type(default) in _KINDS:
                        own = lines[statement.lineno - 1 : statement.end_lineno]
                        rest = own[-1].encode()[statement.end_col_offset :].decode()
                        meaning = rest or " ".join(line.partition("  #")[2] for line in own)
                        parameters[name] = Parameter(name, default, meaning.strip(" #"))
                        continue
        raise InputError(
            f"A parameters cell may only assign literals other than None: {ast.unparse(statement)}"
        )
    return parameters


def read_settings(path: Path) -> dict[str, yaml.Node]:
    """The ``name: value`` entries of a YAML file."""
    try:
        node = yaml.compose(path.read_bytes())
        return {} if node is None else entries(node)
    except (yaml.YAMLError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} must hold YAML lines of 'name: value': {reason}") from None


def entries(node: yaml.Node) -> dict[str, yaml.Node]:
    """A YAML mapping's values by name. A repeated name is refused."""
    if not isinstance(node, yaml.MappingNode):
        raise ValueError("found no mapping")
    found = {_value(key, ""): value for key, value in node.value}
    if len(found) < len(node.value):
        raise ValueError("a name is repeated")
    return found


def require_known(name: str, known: Collection[str], problem: str) -> None:
    """Refuse a `name` that is not `known`, giving the `problem` and the nearest right name."""
    if name not in known:
        nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
        choices = ", ".join(sorted(known)) or "none"
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The choices are: {choices}."
        raise InputError(f"{problem} {name!r}. {hint}")


def _node(text: str, default: Any) -> yaml.Node:
    """The node for a command-line value. A list may come as [1, 2], (1, 2) or 1,2."""
    if isinstance(default, list | tuple) and not text.lstrip().startswith("["):
        text = f"[{text.strip().removeprefix('(').removesuffix(')')}]"
    node = yaml.compose(text) if isinstance(default, list | tuple | dict) else None
    return node or yaml.ScalarNode("", text)


def _value(node: yaml.Node, like: Any) -> Any:
    """Convert `node` to the type of `like`, or to the type that it looks like if that is None."""
    if isinstance(node, yaml.SequenceNode) and isinstance(like, list | tuple | None):
        kinds = {type(item) for item in like or ()}
        item = like[0] if like and len(kinds) == 1 else 0.0 if kinds == {int, float} else None
        items = [_value(child, item) for child in node.value]
        return tuple(items) if isinstance(like, tuple) else items
    if isinstance(node, yaml.MappingNode) and isinstance(like, dict | None):
        pairs = [(_value(key, None), value) for key, value in node.value]
        if any(isinstance(key, list | dict) for key, _ in pairs):
            raise ValueError(f"needs {_KINDS[dict]}")
        return {key: _value(value, (like or {}).get(key)) for key, value in pairs}
    if not isinstance(node, yaml.ScalarNode):
        found = "list" if isinstance(node, yaml.SequenceNode) else "mapping"
        raise ValueError(f"needs {_KINDS[type(like)]}, not a {found}")
    text = node.value
    if like is None and not (text or node.style):
        raise ValueError("has a name without a value (write 'name: value', with the space)")
    if isinstance(like, str) or (like is None and node.style):
        return text
    if isinstance(like, bool) or (like is None and text.lower() in ("true", "false")):
        if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
    elif isinstance(like, int | float | None):
        if re.fullmatch(r"[-+]?\d+", text) and not isinstance(like, float):
            return int(text)
        with suppress(ValueError):
            number = float(text)
            if isinstance(like, int) and number.is_integer():
                return int(number)
            if not isinstance(like, int) and math.isfinite(number):
                return number
    if like is None:
        return text
    raise ValueError(f"needs {_KINDS[type(like)]}, not {text!r}")
