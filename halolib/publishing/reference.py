"""The generated parts of the reference pages: parameters, case studies, the map and the errata."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import yaml

from halolib.publishing.api import Api
from halolib.publishing.pages import Book, Page


def map_entries(book: Book, kind: str) -> list[dict[str, Any]]:
    """The "items" or "errata" of every ``book/map/CHAPTER.yml``, each with its chapter's name."""
    return [
        entry | {"chapter": path.stem}
        for path in sorted(book.root.glob("book/map/*.yml"))
        for entry in yaml.safe_load(path.read_bytes()).get(kind) or ()
    ]


def listed(value: str | list[str] | None) -> list[str]:
    """A map entry's functions or tests, of which it may give none, one or a list."""
    return [value] if isinstance(value, str) else value or []


def _natural_order(text: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def _link(page: Page) -> str:
    return f"[{page.title}](/{page.document}.ipynb)"


def _tests(entry: dict[str, Any]) -> str:
    tests = (test.removeprefix("tests/").replace("::", " ") for test in listed(entry.get("test")))
    return "<br>".join(f"`{test}`" for test in tests)


def _map(book: Book, addresses: dict[str, str]) -> str:
    def function(name: str) -> str:
        code = f"<code>{name.removeprefix('halolib.').replace('.', '.<wbr>')}</code>"
        return f'<a href="{addresses[name]}">{code}</a>' if name in addresses else code

    sections: dict[str, list[list[str]]] = {}
    for entry in sorted(map_entries(book, "items"), key=lambda e: _natural_order(e["item"])):
        paper, _, item = entry["item"].partition(" ")
        code = [*map(function, listed(entry.get("function"))), _tests(entry)]
        what = f"{entry['what']}<br>{_link(book.chapters[entry['chapter']])}"
        row = [item.replace(" ", "&nbsp;"), what, "<br>".join(filter(None, code))]
        sections.setdefault(paper, []).append(row)
    header = ["Item", "What, and the chapter", "Function and test"]
    return "\n".join(f"## {paper}\n\n{_table(header, rows)}" for paper, rows in sections.items())


def _errata(book: Book) -> str:
    sections: dict[str, str] = {}
    for entry in sorted(map_entries(book, "errata"), key=lambda e: _natural_order(e["where"])):
        paper = entry["where"].partition(" ")[0]
        test = f" Test: {_tests(entry)}" if entry.get("test") else ""
        sections[paper] = sections.get(paper, f"## {paper}\n") + (
            f"\n**{entry['where']}.** {entry['what'].strip().rstrip('.')}.\n\n"
            f"> **Here:** {' '.join(entry['choice'].split()).rstrip('.')}.<br>"
            f"<small>Chapter: {_link(book.chapters[entry['chapter']])}.{test}</small>\n"
        )
    return "\n".join(sections.values())


def _parameters(book: Book) -> str:
    text = ""
    for page in book.chapters.values():
        rows = [[f"`{p.name}`", f"`{p.default!r}`", p.meaning] for p in page.declared.values()]
        table = _table(["Parameter", "Default", "Unit and meaning"], rows)
        text += f"### `{page.name}`\n\n{_link(page)}\n\n{table}\n"
    return text


def _case_studies(book: Book, built: Sequence[Page]) -> str:
    rows = [
        [
            _link(page) if built else page.title,
            _link(book.chapters[page.path.stem]),
            f"`{page.name}`",
        ]
        for page in book.case_studies()
    ]
    state = "includes them" if built else "was built without them"
    return f"This copy of the book {state}.\n\n" + _table(["Case study", "Chapter", "Name"], rows)


def reference_sections(book: Book, studies: Sequence[Page], api: Api | None) -> dict[str, str]:
    """Markdown for each generated section, by name. `studies` are the case studies being built."""
    return {
        "api": api.overview if api else "",
        "case_studies": _case_studies(book, studies),
        "errata": _errata(book),
        "map": _map(book, api.addresses if api else {}),
        "parameters": _parameters(book),
    }
