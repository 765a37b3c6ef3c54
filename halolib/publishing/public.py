"""The library's public names: pages on which autodoc describes each once, and links to sources."""

import ast
import inspect
import pkgutil
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

import halolib
from halolib.publishing.parameters import require_known

#: Members that a class has from these are not ours to describe.
_FOREIGN_BASES = "object, tuple, dict, Mapping, BaseException"


def _members(module: ModuleType) -> dict[str, object]:
    """What a module lists in ``__all__``, or else the functions and classes that it defines."""
    if hasattr(module, "__all__"):
        return {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__
    }


def public_names() -> dict[str, dict[str, object]]:
    """Each public module's members by name. A thing is only under the shortest name that it has."""
    found: dict[str, dict[str, object]] = {}
    seen: set[tuple[str, int]] = set()
    modules = {"halolib": halolib}
    while modules:
        path = next(iter(modules))
        found[path] = {}
        for name, value in _members(modules.pop(path)).items():
            if isinstance(value, ModuleType):
                modules[f"{path}.{name}"] = value
            elif (name, id(value)) not in seen:
                seen.add((name, id(value)))
                found[path][name] = value
    return found


def _constant_comment(name: str, value: object) -> str:
    """The ``#:`` comment on a constant, from whichever of our modules defines it."""
    from sphinx.pycode import ModuleAnalyzer

    for path, module in list(sys.modules.items()):
        has_it = path.startswith("halolib.") and vars(module).get(name) is value
        if has_it and f"\n{name}" in inspect.getsource(module):
            return "\n".join(ModuleAnalyzer.for_module(path).find_attr_docs().get(("", name), []))
    return ""


def _entries(module: str, members: dict[str, object]) -> Iterator[str]:
    yield f"{module}\n{'=' * len(module)}\n\n.. automodule:: {module}\n"
    for name, value in members.items():
        if inspect.isclass(value):
            yield f".. autoclass:: {name}\n   :members:\n   :inherited-members: {_FOREIGN_BASES}\n"
        elif inspect.isroutine(inspect.unwrap(value) if callable(value) else value):
            yield f".. autofunction:: {name}\n"
        else:
            comment = textwrap.indent(_constant_comment(name, value), "   ")
            yield f".. py:data:: {name}\n\n{comment}\n"


def write_api(folder: Path) -> list[str]:
    """Write a page for each public module in `folder`, and return the pages' names."""
    folder.mkdir(exist_ok=True)
    modules = public_names()
    for module, members in modules.items():
        (folder / f"{module}.rst").write_text("\n".join(_entries(module, members)), "utf-8")
    return sorted(modules)


def api_overview() -> str:
    """A Markdown table of the top-level names, each with the first line of its docstring."""
    rows = "| Name | What it is |\n|---|---|\n"
    for name, value in public_names()["halolib"].items():
        text = inspect.getdoc(value) if callable(value) else _constant_comment(name, value)
        summary = " ".join((text or "").partition("\n\n")[0].split()).replace("|", r"\|")
        rows += f"| {{py:obj}}`hl.{name} <halolib.{name}>` | {summary} |\n"
    return rows


class Sources:
    """Highlighted copies of source files, in `folder`, for links to a function or a test.

    `root` holds ``tests/``.
    """

    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root
        self._folder = folder

    def function(self, name: str) -> str:
        """The address, under the folder, of the definition that has this dotted name."""
        thing = pkgutil.resolve_name(name)
        thing = getattr(thing, "fget", None) or getattr(thing, "func", thing)  # a property
        thing = inspect.unwrap(thing) if callable(thing) else thing
        if inspect.isroutine(thing) or inspect.isclass(thing):
            line = inspect.getsourcelines(thing)[1]
        else:
            line = 1
            if not inspect.ismodule(thing):  # a constant
                thing = pkgutil.resolve_name(name.rpartition(".")[0])
        file = Path(inspect.getfile(thing))
        return self._address(file, file.relative_to(Path(halolib.__file__).parents[1]), line)

    def test(self, address: str) -> str:
        """The address, under the folder, of a test given as ``tests/FILE::NAME``."""
        file, _, name = address.partition("::")
        body = ast.parse((self._root / file).read_bytes()).body
        lines = {node.name: node.lineno for node in body if isinstance(node, ast.FunctionDef)}
        name = name.partition("[")[0]
        require_known(name, lines, f"book/map names a test that {file} lacks:")
        return self._address(self._root / file, Path(file), lines[name])

    def _address(self, file: Path, relative: Path, line: int) -> str:
        copy = self._folder / f"{relative}.html"
        if not copy.exists():
            formatter = HtmlFormatter(linespans="L")
            code = highlight(file.read_text("utf-8"), PythonLexer(), formatter)
            copy.parent.mkdir(parents=True, exist_ok=True)
            page = _SOURCE_PAGE.format(
                name=relative.as_posix(), style=formatter.get_style_defs(".highlight"), code=code
            )
            copy.write_text(page, "utf-8")
        return f"{relative.as_posix()}.html#L-{line}"


_SOURCE_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{name}</title>
<style>{style}
pre {{ white-space: pre-wrap; overflow-wrap: anywhere }}
:target {{ display: block; background: #ffe9a8; scroll-margin: 3em }}</style>
<main><p><code>{name}</code></p>{code}</main>
</html>
"""
