import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from halolib import commands
from halolib.paths import resource
from halolib.publishing.pages import Book

CONTENTS = """
format: jb-book
root: book/index
parts:
  - caption: Part
    chapters:
      - file: notebooks/part/first
      - file: notebooks/part/second
      - file: book/case_studies
      - file: book/conclusions
      - file: book/install
"""

FRONT = """# Front

[Go](../notebooks/part/first.ipynb)

<!-- generated: abstract -->

<!-- generated: front_figure -->

<!-- generated: this_copy -->"""

FIRST = """\
catalogue = "mock"  # which groups
name = "plain"  # a label
mass = 1e13  # Msun
shapes = ""  # a file
fail = False  # whether to raise"""

FIRST_CODE = """\
import html, os, pathlib, sys, warnings
from IPython.display import HTML
from halolib.errors import HalolibWarning

with open("executions.txt", "a") as log:
    print("first", sys.executable, file=log)
if fail:
    1 / 0
warnings.warn("mere noise")
warnings.warn("mind the <gap>", HalolibWarning)
table = pathlib.Path(os.environ["HALOLIB_RESULTS"], "table.ecsv")
table.write_text(os.environ["HALOLIB_PARAMETERS"])
print(repr(name), mass, catalogue)
HTML('<span class="math">\\\\(y\\\\)</span> <a href="second.ipynb">onwards</a>')"""


@pytest.fixture
def book(tmp_path, monkeypatch):
    """A book of two quick chapters, which the command takes for the real one."""
    root = tmp_path / "source"
    shutil.copytree(resource("book", "_static"), root / "book/_static")
    shutil.copy(resource("_config.yml"), root)
    for name in ("conclusions.md", "install.md"):
        (root / "book" / name).write_text(f"# Page\n\n<!-- generated: {name[:-3]} -->")
    for name, text in {
        "_toc.yml": CONTENTS,
        "book/index.md": FRONT,
        "book/case_studies.md": "# Case studies\n\n<!-- generated: case_studies -->",
        "book/case_studies/heavy.yml": "chapter: first\ntitle: Heavy\nparameters: {mass: 1e15}",
        "book/editions/paper.yml": "seed: 9",
    }.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    chapters = {
        "first": [
            new_markdown_cell("# First\n\n$x^2$, and [the next](second.ipynb)."),
            new_code_cell(FIRST, metadata={"tags": ["parameters"]}),
            new_code_cell(FIRST_CODE),
            new_code_cell("answer = 42", metadata={"tags": ["solution", "hide-cell"]}),
        ],
        "second": [
            new_markdown_cell("# Second"),
            new_code_cell("seed = 0  # for draws", metadata={"tags": ["parameters"]}),
            new_code_cell(
                'with open("executions.txt", "a") as log:\n    print("second", file=log)'
            ),
        ],
    }
    (root / "notebooks/part").mkdir(parents=True)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    for name, cells in chapters.items():
        nbformat.write(
            new_notebook(cells=cells, metadata=kernel), root / f"notebooks/part/{name}.ipynb"
        )
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HALOLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(commands.book, "_book", lambda: Book(root))
    return Book(root)
