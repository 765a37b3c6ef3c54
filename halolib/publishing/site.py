"""Render executed pages and the book's own pages into a static site, with Jupyter Book."""

import hashlib
import io
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from pathlib import Path

from halolib.paths import file_hash
from halolib.publishing import wheel
from halolib.publishing.outputs import Destination
from halolib.publishing.pages import Book, Notebook, Page, read_notebook
from halolib.publishing.runner import execute_pages, software_version
from halolib.publishing.staging import Copy, stage

#: What Python and numba leave beside the source.
_COMPILED = (".pyc", ".nbi", ".nbc")


def build_book(
    book: Book,
    pages: Sequence[Page],
    folder: Path,
    sections: Callable[[Sequence[Notebook]], Mapping[str, str]],
    copy: Copy,
    *,
    jobs: int | None = None,
    force: bool = False,
) -> Path:
    """Build the book in ``folder/html`` and return its front page. A failure changes nothing.

    `sections` takes the executed pages, and gives Markdown for the sections that the caller writes.
    """
    inputs = tuple(path for page in pages for path in page.inputs)
    destination = Destination(folder / "html", "book", inputs, force)
    destination.check(["index.html"])
    results = execute_pages(pages, jobs)
    notebooks = [read_notebook(result / "page.ipynb") for result in results]
    written = sections(notebooks)
    executed = [(page, result.name) for page, result in zip(pages, results, strict=True)]
    made_from = repr((software_version(), _source_hashes(book), executed, written, copy))
    stamp = hashlib.sha256(made_from.encode()).hexdigest()
    if not destination.is_current(stamp):
        print("Rendering the book", flush=True)
        with tempfile.TemporaryDirectory(prefix="halolib-") as temporary:
            source, html = Path(temporary, "source"), Path(temporary, "html")
            stage(book, pages, notebooks, written, copy, source)
            render(source, html)
            destination.deliver(html, stamp)
    return destination.folder / "index.html"


def _source_hashes(book: Book) -> list[str]:
    """The name and hash of every file that the site is made from, or that its wheel holds."""
    own = [book.root / name for name in ("_config.yml", "_toc.yml", "book", "notebooks", "tests")]
    tops = [*own, *wheel.sources().values()]
    files = {file for top in tops for file in (top, *top.rglob("*"))}
    kept = [file for file in sorted(files) if file.is_file() and file.suffix not in _COMPILED]
    return [f"{file} {file_hash(file)}" for file in kept]


def render(source: Path, html: Path) -> None:
    """Run Jupyter Book with warnings as errors and references checked (``-W -n``)."""
    from jupyter_book.sphinx import build_sphinx
    from sphinx.util.console import nocolor

    nocolor()
    with redirect_stderr(io.StringIO()) as warnings:
        status = build_sphinx(
            source,
            html,
            noconfig=True,
            path_config=source / "_config.yml",
            confoverrides={
                "external_toc_path": (source / "_toc.yml").as_posix(),
                "latex_individualpages": False,
                "nitpicky": True,
            },
            quiet=True,
            warningiserror=True,
            keep_going=True,
        )
    if status:
        report = warnings.getvalue().replace(f"{source}/", "").strip()
        raise ChildProcessError(f"Jupyter Book could not render the pages:\n{report}")
    (html / ".nojekyll").touch()
