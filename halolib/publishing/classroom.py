"""Copies of the notebooks for a class, or a reader of the site, to work in."""

import posixpath
import re
import tempfile
from pathlib import Path

from halolib.publishing.outputs import Destination
from halolib.publishing.pages import LINK, Book, Notebook, Page, tagged, write_notebook
from halolib.publishing.wheel import WHEEL_NAME


def _working_copy(page: Page, solutions: bool, site: str, *, alone: bool) -> Notebook:
    """A page with its drawing code folded as JupyterLab folds it, and with no dead link.

    A link to a page that does not come with it leads to the `site`, or keeps only its words if the
    site's address is not known. Other notebooks do not come with one that is `alone`.
    """

    def relink(link: re.Match[str]) -> str:
        if link["suffix"] == ".ipynb" and not alone:
            return link[0]
        if not site:
            return f"*{link['words']}*"
        document = posixpath.normpath(f"{page.document}/../{link['document']}")
        return f"[{link['words']}]({site}/{document}.html{link['anchor']})"

    notebook = page.notebook()
    for cell in notebook["cells"]:
        cell["source"] = LINK.sub(relink, cell["source"])
        if tagged(cell, "solution") and not solutions:
            cell.update(source="# Your answer", metadata={})
        elif tagged(cell, "solution") or tagged(cell, "hide-input"):
            # JupyterLab shows the first line of a folded cell.
            label = "Solution" if tagged(cell, "solution") else "Display"
            cell["source"] = f"# {label} (click to unfold)\n{cell['source']}"
            cell["metadata"]["jupyter"] = {"source_hidden": True}
    return notebook


def download_copy(page: Page, solutions: bool, site: str) -> Notebook:
    """The notebook that the `site` offers for a page. Its first code installs the site's wheel."""
    notebook = _working_copy(page, solutions, site, alone=True)
    if site:
        source = (
            f"# Run this once, to install halolib.\n%pip install -q {site}/downloads/{WHEEL_NAME}"
        )
    else:
        source = (
            "# Put the wheel from the book's install page beside this notebook. Run this once.\n"
            f"%pip install -q {WHEEL_NAME}"
        )
    install: dict[str, object] = {
        "cell_type": "code",
        "id": "install",
        "execution_count": None,
        "metadata": {},
        "outputs": [],
        "source": source,
    }
    notebook["cells"].insert(1, install)
    return notebook


def copy_notebooks(
    book: Book, folder: Path, *, solutions: bool = True, site: str = "", force: bool = False
) -> list[Path]:
    """Copy every chapter to `folder`, with its solutions folded or replaced by an empty cell.

    If that would replace a notebook that has been edited, nothing is copied.
    """
    originals = tuple(chapter.path for chapter in book.chapters.values())
    with tempfile.TemporaryDirectory(prefix="halolib-") as temporary:
        for page in book.chapters.values():
            notebook = _working_copy(page, solutions, site, alone=False)
            write_notebook(notebook, Path(temporary, page.path.parent.name, page.path.name))
        return Destination(folder, "notebooks", originals, force).deliver(Path(temporary))
