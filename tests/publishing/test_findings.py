"""Leads, checked statements, exercises and damaged caches, through `halolib run`."""

from pathlib import Path

import nbformat
from astropy.table import Table
from nbformat.v4 import new_code_cell

from halolib.cli import main
from halolib.publishing.outputs import hashes

STATEMENTS = """\
from halolib import plots
plots.lead(plots.checked(seed == 7, "It is seven.", "It is not seven."))
plots.finding("seven", paper="Han", claim="Seven", result=f"{seed}", data="Dice", verdict="differs")
plots.show(plots.figure()[0], "Empty axes.", data="analytic", alt="nothing")"""

SOLUTION = """\
import warnings
from halolib import HalolibWarning
warnings.warn("only the exercise minds", HalolibWarning)
1 / 0"""


def add_cell(book, source, *tags):
    path = book.chapters["second"].path
    notebook = nbformat.read(path, 4)
    notebook.cells.append(new_code_cell(source, metadata={"tags": list(tags)}))
    nbformat.write(notebook, path)


def test_a_false_statement_fails_the_books_run_and_gives_way_in_a_readers(book, capsys):
    add_cell(book, STATEMENTS, "hide-input")
    assert main(["run", "second"]) == 1
    assert "does not hold for the run: It is seven." in capsys.readouterr().err

    assert main(["run", "second", "-p", "seed", "1"]) == 0
    notebook = nbformat.read("out/second.ipynb", 4)
    nbformat.validate(notebook)
    assert notebook.cells[0].source == "# Second"
    assert notebook.cells[1].outputs[0].data["text/plain"] == "It is not seven."
    page = Path("out/second.html").read_text(encoding="utf-8")
    assert page.count("<p>It is not seven.") == 1
    assert page.index("It is not seven.") < page.index("for draws")
    assert list(Table.read("out/second_findings.ecsv")["verdict", "result"][0]) == ["differs", "1"]


def test_an_exercise_fails_the_books_run_and_never_troubles_a_reader(book, capsys):
    add_cell(book, SOLUTION, "solution", "hide-cell")
    add_cell(book, "print('went', 'on')")
    assert main(["run", "second"]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().err

    assert main(["run", "second", "-p", "seed", "1"]) == 0
    console = capsys.readouterr()
    assert "Note" not in console.out and not console.err
    page = Path("out/second.html").read_text(encoding="utf-8")
    assert "does not suit this run (ZeroDivisionError" in page
    assert "went on" in page


def test_a_damaged_cache_entry_or_record_is_made_again(book, tmp_path, capsys):
    assert main(["run", "first"]) == 0
    good = hashes(Path("out"))
    (table,) = (tmp_path / "cache").rglob("table.ecsv")
    record = Path("out/.halolib-first.json")
    for damage in (lambda: table.write_text("{"), table.unlink, lambda: record.write_text("")):
        damage()
        assert main(["run", "first"]) == 0
        assert hashes(Path("out")) == good

    record.write_text("[]")
    Path("out/first.html").write_text("mine")
    assert main(["run", "first"]) == 1
    assert "record is damaged" in capsys.readouterr().err
    assert Path("out/first.html").read_text() == "mine"
