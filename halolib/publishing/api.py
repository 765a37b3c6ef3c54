"""The API pages, made from the source's signatures and docstrings without importing it."""

import ast
from collections import defaultdict
from dataclasses import dataclass
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt

import halolib

_PACKAGE = Path(halolib.__file__).parent

# Docstrings hold plain-text equations, in which * and _ are not emphasis.
_DOCSTRING = MarkdownIt("zero").enable(["backticks", "code", "list"])

Definition = ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Api:
    """The API's `pages`, each dotted name's address in them, and a table of top-level names."""

    pages: list[str]
    addresses: dict[str, str]
    overview: str


def _public(body: list[ast.stmt]) -> list[Definition]:
    return [node for node in body if isinstance(node, Definition) and not node.name.startswith("_")]


def _arguments(node: Definition) -> str | None:
    """What a function or a class is called with, or None for a property."""
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                return _arguments(member)
        fields = [ast.unparse(member) for member in node.body if isinstance(member, ast.AnnAssign)]
        return ", ".join(field for field in fields if field[0] != "_" and "ClassVar" not in field)
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return None
    first, _, rest = (arguments := ast.unparse(node.args)).partition(", ")
    return rest if first in ("self", "cls") else arguments


def _entry(node: Definition, parent: str, names: list[str]) -> str:
    """HTML for one definition. Its dotted name, and those of its members, are added to `names`."""
    name = f"{parent}.{node.name}"
    names.append(name)
    arguments = _arguments(node)
    signature = f"<b>{node.name}</b>" + ("" if arguments is None else f"({escape(arguments)})")
    text = _DOCSTRING.render(ast.get_docstring(node) or "")
    if isinstance(node, ast.ClassDef):
        signature = f"class {signature}"
        text += "".join(_entry(member, name, names) for member in _public(node.body))
    elif node.returns:
        signature += f" → {escape(ast.unparse(node.returns))}"
    return f'<dl class="hl-api"><dt id="{name}">{signature}</dt><dd>{text}</dd></dl>'


def _raw(html: str) -> str:
    return f"`````{{raw}} html\n{html}\n`````\n"


def api_pages(folder: Path) -> Api:
    """Write a page for each subpackage, as ``folder/api/NAME.md``."""
    texts: dict[str, list[str]] = defaultdict(list)
    addresses, summaries = {}, {}
    for path in sorted(_PACKAGE.rglob("*.py"), key=lambda path: (len(path.parts), path)):
        parts = path.relative_to(_PACKAGE).with_suffix("").parts
        if parts[0] in ("__init__", "cli", "resources"):
            continue
        tree = ast.parse(path.read_bytes())
        page = f"api/{parts[0] if len(parts) > 1 else 'core'}"
        module = ".".join(["halolib", *parts]).removesuffix(".__init__")
        introduction = _DOCSTRING.render(ast.get_docstring(tree) or "")
        if not texts[page]:
            texts[page].append(f"# {parts[0].capitalize() if len(parts) > 1 else 'Foundations'}\n")
        if parts[-1] == "__init__":
            texts[page].insert(1, _raw(introduction))
            names = []
            addresses[module] = f"{page}.html"
        else:
            names = [module]
            entries = "".join(_entry(node, module, names) for node in _public(tree.body))
            html = f'<div id="{module}">{introduction}</div>{entries}'
            texts[page].append(f"## {module.removeprefix('halolib.')}\n\n{_raw(html)}")
        addresses |= {name: f"{page}.html#{name}" for name in names}
        summaries[module] = ast.get_docstring(tree)
        summaries |= {f"{module}.{n.name}": ast.get_docstring(n) for n in _public(tree.body)}
    (folder / "api").mkdir(exist_ok=True)
    for page, text in texts.items():
        (folder / f"{page}.md").write_text("\n".join(text), encoding="utf-8")

    rows = ""
    for node in ast.parse((_PACKAGE / "__init__.pyi").read_bytes()).body:
        if isinstance(node, ast.ImportFrom):
            module, short = ".".join(filter(None, ["halolib", node.module])), node.names[0].name
            name = f"{module}.{short}" if f"{module}.{short}" in addresses else module
            summary = _DOCSTRING.renderInline((summaries.get(name) or "").partition("\n\n")[0])
            link = f'<a href="{addresses.get(name, "")}"><code>hl.{short}</code></a>'
            rows += f"<tr><td>{link}</td><td>{summary}</td></tr>\n"
    return Api(list(texts), addresses, _raw(f'<table class="table">{rows}</table>'))
