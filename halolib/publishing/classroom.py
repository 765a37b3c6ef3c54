"""Copies of the notebooks for a class to work in."""

import tempfile
from pathlib import Path

from halolib.publishing.outputs import Destination
from halolib.publishing.pages import Book, read_notebook, tagged, write_notebook


def copy_notebooks(
    book: Book, folder: Path, *, solutions: bool = True, force: bool = False
) -> list[Path]:
    """Copy every chapter to `folder`, with drawing code folded as JupyterLab folds it.

    Solutions are folded too, or replaced by an empty cell. If that would replace a notebook that
    has been edited, nothing is copied.
    """
    originals = tuple(chapter.path for chapter in book.chapters.values())
    with tempfile.TemporaryDirectory(prefix="halolib-") as temporary:
        for path in originals:
            notebook = read_notebook(path)
            for cell in notebook["cells"]:
                if tagged(cell, "solution") and not solutions:
                    cell.update(source="# Your answer", metadata={})
                elif tagged(cell, "solution") or tagged(cell, "hide-input"):
                    # JupyterLab shows the first line of a folded cell.
                    label = "Solution" if tagged(cell, "solution") else "Display"
                    cell["source"] = f"# {label} (click to unfold)\n{cell['source']}"
                    cell["metadata"]["jupyter"] = {"source_hidden": True}
            write_notebook(notebook, Path(temporary, path.parent.name, path.name))
        return Destination(folder, "notebooks", originals, force).deliver(Path(temporary))
