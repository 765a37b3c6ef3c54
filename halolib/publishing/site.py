"""Render executed pages and the book's own pages into a static site, with Jupyter Book."""

import hashlib
import io
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from halolib.publishing.api import api_pages
from halolib.publishing.outputs import Destination, hashes
from halolib.publishing.pages import Book, Page, read_notebook, tagged, write_notebook
from halolib.publishing.reference import reference_sections
from halolib.publishing.runner import execute_pages, software_version


def mathjax_script() -> Path:
    """MathJax with all its extensions and fonts in one file, so that no page needs a network."""
    package = metadata.distribution("sphinx-mathjax-offline")
    return Path(str(package.locate_file("sphinx-mathjax-offline/static/mathjax/tex-svg-full.js")))


def build_book(
    book: Book,
    pages: Sequence[Page],
    folder: Path,
    sections: Mapping[str, str],
    *,
    jobs: int | None = None,
    force: bool = False,
) -> Path:
    """Build the book in ``folder/html`` and return its front page. A failure changes nothing.

    A line ``<!-- generated: NAME -->`` in a page under ``book/`` becomes ``sections[NAME]``, or the
    reference section of that name.
    """
    inputs = tuple(path for page in pages for path in page.inputs)
    destination = Destination(folder / "html", "book", inputs, force)
    destination.check(["index.html"])
    with tempfile.TemporaryDirectory(prefix="halolib-") as temporary:
        source, html = Path(temporary, "source"), Path(temporary, "html")
        _stage_book(book, pages, sections, source)
        for page, result in zip(pages, execute_pages(pages, jobs), strict=True):
            _stage_page(result / "page.ipynb", source / f"{page.document}.ipynb")
        stamp = hashlib.sha256(repr((software_version(), hashes(source))).encode()).hexdigest()
        if not destination.is_current(stamp):
            print("Rendering the book", flush=True)
            _render(source, html)
            destination.deliver(html, stamp)
    return destination.folder / "index.html"


def _stage_book(book: Book, pages: Sequence[Page], sections: Mapping[str, str], to: Path) -> None:
    """Lay out all that Jupyter Book reads except the notebooks."""
    shutil.copytree(book.root / "book", to / "book", copy_function=shutil.copyfile)
    shutil.copyfile(book.root / "_config.yml", to / "_config.yml")
    (to / "book/_static").mkdir(exist_ok=True)
    shutil.copyfile(mathjax_script(), to / "book/_static/mathjax.js")

    api = api_pages(to / "book/reference") if (to / "book/reference/api.md").exists() else None
    studies = [page for page in pages if page.heading]
    generated = {**reference_sections(book, studies, api), **sections}
    for path in (to / "book").rglob("*.md"):
        text = path.read_text(encoding="utf-8")
        text = re.sub(r"<!-- generated: (\w+) -->", lambda match: generated[match[1]], text)
        path.write_text(text, encoding="utf-8")

    # The front page moves up a folder, to be the site's index.html.
    front = (to / "book/index.md").read_text(encoding="utf-8")
    (to / "index.md").write_text(re.sub(r"\]\((?!\w+:|#)", "](book/", front), encoding="utf-8")
    (to / "book/index.md").unlink()

    children = {
        "book/case_studies": [page.document for page in studies],
        "book/reference/api": [f"book/reference/{name}" for name in (api.pages if api else ())],
    }
    contents = book.contents()
    contents["root"] = "index"
    for entry in (entry for part in contents["parts"] for entry in part["chapters"]):
        if children.get(entry["file"]):
            entry["sections"] = [{"file": name} for name in children[entry["file"]]]
    (to / "_toc.yml").write_text(yaml.safe_dump(contents), encoding="utf-8")


def _stage_page(executed: Path, to: Path) -> None:
    notebook = read_notebook(executed)
    for cell in notebook["cells"]:
        if tagged(cell, "solution"):
            prompts = {
                "code_prompt_show": "Show the solution",
                "code_prompt_hide": "Hide the solution",
            }
            cell["metadata"]["mystnb"] = prompts
        for data in (output.get("data", {}) for output in cell.get("outputs", ())):
            data.pop("application/vnd.halolib.finding+json", None)
            if "text/html" in data:  # Sphinx rewrites links in Markdown cells, but not in outputs
                link = r'(<a href="[^":]*)\.(?:ipynb|md)(?=["#])'
                data["text/html"] = re.sub(link, r"\1.html", data["text/html"])
    write_notebook(notebook, to)


def _render(source: Path, html: Path) -> None:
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


def setup(app: Any) -> dict[str, bool]:
    """As a Sphinx extension, load MathJax on every page: Sphinx cannot see maths in an output."""
    app.set_html_assets_policy("always")
    app.add_config_value("comments_config", {}, "")  # Jupyter Book sets it, used or not
    return {"parallel_read_safe": True, "parallel_write_safe": True}
