"""The real book's sources: its notebooks, its case studies and its map of the papers."""

import ast
import pkgutil
import re

import pytest
from bs4 import BeautifulSoup
from pybtex.database import parse_file

import halolib
from halolib.commands.book import _with_settings
from halolib.paths import resource
from halolib.publishing.pages import Book, read_notebook, tagged
from halolib.publishing.public import Sources, public_names
from halolib.publishing.reference import KINDS, listed, map_entries

BOOK = Book(resource())

STATUSES = ("measured", "reproduced", "analogue")
PAPERS = {
    "Han Eq.": [*range(1, 9), *range(13, 46)],  # the paper's numbering skips 9 to 12
    "Han Fig.": range(1, 17),
    "Han Table": [1, 2],
    "VK Eq.": range(1, 17),
    "VK Fig.": [*range(1, 8), "A8", "B9"],
    "VK Table": [1, 2],
}


def test_the_map_has_every_equation_figure_and_table_and_no_other():
    wanted = {f"{kind} {number}" for kind, numbers in PAPERS.items() for number in numbers}
    items = [re.match(r"\w+ (Eq\.|Fig\.|Table) \w+", e["item"]) for e in map_entries(BOOK, "items")]
    assert {item[0] for item in items if item} == wanted


def exists(function):
    try:
        pkgutil.resolve_name(function)
    except (ImportError, AttributeError, ValueError):
        return False
    return True


def is_a_test(address):
    file, _, name = address.partition("::")
    body = ast.parse(resource(file).read_bytes()).body if resource(file).is_file() else []
    return name.partition("[")[0] in [n.name for n in body if isinstance(n, ast.FunctionDef)]


def test_no_entry_of_the_map_or_the_errata_dangles():
    entries = map_entries(BOOK, "items") + map_entries(BOOK, "errata")
    assert entries
    assert [e["chapter"] for e in entries if e["chapter"] not in BOOK.chapters] == []
    assert [f for e in entries for f in listed(e.get("function")) if not exists(f)] == []
    assert [t for e in entries for t in listed(e.get("test")) if not is_a_test(t)] == []


def test_every_erratum_has_a_choice_and_a_test():
    errata = map_entries(BOOK, "errata")
    assert errata
    assert [e["where"] for e in errata if not (e.get("choice") and e.get("test"))] == []


def test_every_item_has_a_status_and_a_section_and_every_erratum_a_kind():
    items, errata = map_entries(BOOK, "items"), map_entries(BOOK, "errata")
    assert [e["item"] for e in items if e.get("status") not in STATUSES] == []
    assert [e["where"] for e in errata if e.get("kind") not in KINDS] == []
    headings = {
        (page.name, heading)
        for page in BOOK.chapters.values()
        for cell in read_notebook(page.path)["cells"]
        for heading in re.findall(r"(?m)^##+ (.*)", cell["source"])
    }
    assert [e["item"] for e in items if (e["chapter"], e.get("section")) not in headings] == []


def test_the_bibliography_has_every_work_that_is_cited():
    entries = parse_file(resource("book", "references.bib")).entries.values()
    known = {
        (str(author).strip("{}").split()[-1], entry.fields["year"])
        for entry in entries
        for author in entry.persons["author"]
    }
    patterns = [
        "notebooks/*/*.ipynb",
        "book/**/*.md",
        "book/**/*.yml",
        "data/*.ecsv",
        "halolib/**/*.py",
    ]
    texts = [path.read_text("utf-8") for pattern in patterns for path in resource().glob(pattern)]
    authors = r"(?:([A-Z][\w-]+) et al\.(?:'s)?|[A-Z]\w+ (?:&|and) ([A-Z]\w+))"
    citations = re.findall(
        rf"{authors} \(?((?:19|20)\d\d[ab]?)\b", " ".join(" ".join(texts).split())
    )
    assert len(citations) > 50
    assert {(first or last, year) for first, last, year in citations} - known == set()


def test_the_contents_hold_every_notebook():
    in_contents = {page.path for page in BOOK.chapters.values()}
    assert in_contents == set(resource("notebooks").glob("*/*.ipynb"))


@pytest.mark.parametrize("page", BOOK.chapters.values(), ids=BOOK.chapters)
def test_a_chapter_follows_the_template(page):
    cells = read_notebook(page.path)["cells"]
    assert cells[0]["source"].startswith("# ")
    assert not any(cell.get("outputs") for cell in cells)
    assert sum(tagged(cell, "parameters") for cell in cells) == 1
    assert sum("plots.lead(" in cell["source"] for cell in cells) == 1
    assert all(parameter.meaning for parameter in page.declared.values())
    assert sum(tagged(cell, "solution") and tagged(cell, "hide-cell") for cell in cells) >= 2


def test_case_studies_and_the_paper_edition_set_parameters_that_exist():
    assert all(page.changed for page in BOOK.case_studies.values())
    edition = BOOK.edition("paper")
    pages = [_with_settings(page, edition) for page in BOOK.chapters.values()]
    assert set(edition) == {name for page in pages for name in page.changed}
    assert {page.values.get("n_random") for page in pages} == {None, 1000}
    assert {page.values.get("n_mocks") for page in pages} == {None, 9}


def test_case_studies_of_one_data_set_link_to_each_other():
    opening = BOOK.page("likelihood_cosmos").notebook()["cells"][0]["source"]
    assert "(../systematics/marginal_likelihood_cosmos.ipynb)" in opening
    assert "_sage" not in opening


def test_the_api_has_each_public_name_once_and_no_machinery():
    modules = public_names()
    top = {name for name in halolib.__all__ if f"halolib.{name}" not in modules}
    assert set(modules["halolib"]) == top
    assert "stack" not in modules["halolib.lensing"] and "Fit" in modules["halolib.lensing"]
    assert not any("engine" in module or "publishing" in module for module in modules)


def test_a_source_link_leads_to_the_definitions_line(tmp_path):
    sources = Sources(resource(), tmp_path)
    own = "test_a_source_link_leads_to_the_definitions_line"
    for name, address in {
        "written_whole": sources.function("halolib.paths.written_whole"),
        own: sources.test(f"tests/publishing/test_book.py::{own}"),
    }.items():
        file, _, line = address.partition("#L-")
        page = BeautifulSoup((tmp_path / file).read_bytes(), "html.parser")
        lines = [page.find(id=f"L-{int(line) + step}").get_text() for step in (0, 1)]
        assert f"def {name}(" in "".join(lines)
