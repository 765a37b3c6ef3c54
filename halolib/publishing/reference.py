"""The generated parts of the reference pages: parameters, case studies, the map and the errata."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import yaml
from docutils.nodes import make_id

from halolib.publishing.pages import Book, Page
from halolib.publishing.public import Sources

#: The kinds of erratum, each with its heading.
KINDS = {"slip": "Slips", "ambiguity": "Ambiguities", "choice": "Our choices"}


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


def _source_link(address: str, name: str) -> str:
    wrappable = re.sub(r"(?<=[._])", "<wbr>", name).replace("_", "&#95;")
    return f'<a href="../../source/{address}"><code>{wrappable}</code></a>'


def _functions(entry: dict[str, Any], sources: Sources) -> list[str]:
    return [
        _source_link(sources.function(name), name.removeprefix("halolib."))
        for name in listed(entry.get("function"))
    ]


def _tests(entry: dict[str, Any], sources: Sources) -> list[str]:
    return [
        _source_link(sources.test(test), test.partition("::")[2])
        for test in listed(entry.get("test"))
    ]


def _place(book: Book, entry: dict[str, Any]) -> str:
    """A link to the entry's chapter, or to its section there."""
    page = book.chapters[entry["chapter"]]
    if "section" not in entry:
        return page.link
    address = f"../../{page.document}.html#{make_id(entry['section'])}"
    return f'<a href="{address}">{page.title} › {entry["section"]}</a>'


def _map(book: Book, sources: Sources) -> str:
    sections: dict[str, list[list[str]]] = {}
    for entry in sorted(map_entries(book, "items"), key=lambda e: _natural_order(e["item"])):
        paper, _, item = entry["item"].partition(" ")
        badge = f'<br><span class="hl-verdict hl-{entry["status"]}">{entry["status"]}</span>'
        code = _functions(entry, sources) + _tests(entry, sources)
        row = [
            item.replace(" ", "&nbsp;") + badge,
            f"{entry['what']}<br>{_place(book, entry)}",
            "<br>".join(code),
        ]
        sections.setdefault(paper, []).append(row)
    header = ["Item", "What, and where", "Function and test"]
    return "\n".join(f"## {paper}\n\n{_table(header, rows)}" for paper, rows in sections.items())


def _errata(book: Book, sources: Sources) -> str:
    sections = dict.fromkeys(KINDS, "")
    for entry in sorted(map_entries(book, "errata"), key=lambda e: _natural_order(e["where"])):
        tests = ", ".join(_tests(entry, sources))
        sections[entry["kind"]] += (
            f"\n**{entry['where']}.** {entry['what'].strip().rstrip('.')}.\n\n"
            f"> **Here:** {' '.join(entry['choice'].split()).rstrip('.')}.<br>"
            f"<small>Chapter: {_place(book, entry)}. Test: {tests}</small>\n"
        )
    return "\n".join(f"## {KINDS[kind]}\n{text}" for kind, text in sections.items() if text)


def search_keywords(book: Book) -> dict[str, list[str]]:
    """For each page, the words by which search finds the papers' numbered items in it.

    "Han Eq. 25" gives "haneq25" and "eq25", as ``book/_static/search.js`` spells a query.
    """
    keywords: dict[str, list[str]] = {}
    for kind, field, listing in [("items", "item", "map"), ("errata", "where", "errata")]:
        for entry in map_entries(book, kind):
            if found := re.match(r"(\w+) (eq|fig|table)\.? (\w+)", entry[field].lower()):
                paper, sort, number = found.groups()
                for page in (book.chapters[entry["chapter"]].document, f"book/reference/{listing}"):
                    keywords.setdefault(page, []).extend([paper + sort + number, sort + number])
    return keywords


def _parameters(book: Book) -> str:
    text = ""
    for page in book.chapters.values():
        rows = [[f"`{p.name}`", f"`{p.default!r}`", p.meaning] for p in page.declared.values()]
        table = _table(["Parameter", "Default", "Unit and meaning"], rows)
        text += f"### `{page.name}`\n\n{page.link}\n\n{table}\n"
    return text


def _case_studies(book: Book, built: Sequence[Page]) -> str:
    rows = [
        [
            page.link if built else page.title,
            book.chapters[page.path.stem].link,
            f"`{page.name}`",
        ]
        for page in book.case_studies.values()
    ]
    state = "includes them" if built else "was built without them"
    return f"This copy of the book {state}.\n\n" + _table(["Case study", "Chapter", "Name"], rows)


def reference_sections(book: Book, studies: Sequence[Page], sources: Sources) -> dict[str, str]:
    """Markdown for each generated section, by name. `studies` are the case studies being built."""
    return {
        "case_studies": _case_studies(book, studies),
        "errata": _errata(book, sources),
        "map": _map(book, sources),
        "parameters": _parameters(book),
    }
