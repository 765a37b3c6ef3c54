"""Leads, checked statements, exercises and damaged caches, through the commands."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
from astropy.table import Table
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell

from halolib.cli import main
from halolib.publishing.outputs import hashes
from halolib.publishing.wheel import WHEEL_NAME, write_wheel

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


def add_cell(book, source, *tags, chapter="second"):
    path = book.chapters[chapter].path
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
    assert Path("out/second_figure_1.pdf").read_bytes().startswith(b"%PDF")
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


WEIGHING = """\
from halolib import plots
verdict = "differs" if shapes else "confirmed on the sky"
plots.finding("heavy", paper="VK", claim="Haloes are heavy", result=f"They weigh {mass:g}",
              data=plots.text(shapes or "its own"), verdict=verdict, abstract=f"We find {mass:g}.")
plots.show(plots.figure()[0], plots.text(shapes), data="observed", alt="nothing")"""


def read(path):
    return BeautifulSoup(Path("_build/html", path).read_bytes(), "html.parser")


def test_a_published_copy_on_a_readers_shapes_with_no_solutions(book, capsys):
    add_cell(book, WEIGHING, "hide-input", "front-page", chapter="first")
    command = (
        "build --case-studies --no-solutions -p catalogue groups.fits -p shapes my_kids.fits "
        "--site https://example.org/b/ --repository https://github.com/someone/halolib"
    )
    assert main(command.split()) == 0
    assert "Measured with the shapes in my_kids.fits: first.\n" in capsys.readouterr().out
    front = read("index.html").article
    assert [item.get_text() for item in front("li", limit=2)] == ["We find 1e+15. More", "First"]
    assert front.figure.img["alt"] == "nothing"

    (claim,) = read("book/conclusions.html")(class_="hl-claim")
    assert [item.get_text() for item in claim("li")] == [
        "confirmed on the sky They weigh 1e+15.Data: its own. See Heavy.",
        "differs They weigh 1e+13.Data: my_kids.fits. See First.",
    ]

    first, study = read("notebooks/part/first.html"), read("notebooks/part/heavy.html")
    assert first.find(class_="hl-run").pre.get_text() == (
        "halolib run first -p catalogue groups.fits -p shapes my_kids.fits -o out"
    )
    assert study.find(class_="hl-run").pre.get_text() == "halolib run heavy -o out"
    for host in ("github.com/someone/halolib/blob", "mybinder.org", "colab.research.google.com"):
        assert "notebooks/part/first.ipynb" in study.select_one(f"a[href*='{host}']")["href"]
    assert "answer" not in first.get_text()
    index = Path("_build/html/searchindex.js").read_text()
    assert '"pathlib"' in index and '"verdict"' not in index  # visible code, and folded code

    download = Path("_build/html/downloads/first.ipynb").read_text()
    assert f"%pip install -q https://example.org/b/downloads/{WHEEL_NAME}" in download
    assert "[the next](https://example.org/b/notebooks/part/second.html)" in download
    assert "answer = 42" not in download
    with zipfile.ZipFile(f"_build/html/downloads/{WHEEL_NAME}") as wheel:
        chapter = wheel.read("halolib/resources/notebooks/likelihood/likelihood.ipynb")
    assert b'"parameters"' in chapter and b'"solution"' not in chapter


def test_an_installed_wheel_makes_the_same_wheel(tmp_path):
    write_wheel(tmp_path / "first")
    with zipfile.ZipFile(tmp_path / "first" / WHEEL_NAME) as wheel:
        wheel.extractall(tmp_path / "installed")
    code = (
        "import pathlib, halolib.publishing.wheel as w; assert 'installed' in w.__file__;"
        "w.write_wheel(pathlib.Path('second'))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert hashes(tmp_path / "second") == hashes(tmp_path / "first")
