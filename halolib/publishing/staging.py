"""Lay out, in a scratch folder, all that Jupyter Book reads."""

import json
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import yaml

from halolib.publishing import conclusions
from halolib.publishing.classroom import download_copy
from halolib.publishing.pages import Book, Notebook, Page, tagged, write_notebook
from halolib.publishing.public import Sources, api_overview, write_api
from halolib.publishing.reference import reference_sections, search_keywords
from halolib.publishing.report import mathjax_script
from halolib.publishing.wheel import WHEEL_NAME, write_wheel

_API = "book/reference/api"


@dataclass(frozen=True)
class Copy:
    """How one copy of the book is handed out.

    `site` is the address that it will have, and `repository` that of its sources on GitHub.
    """

    solutions: bool = True
    site: str = ""
    repository: str = ""


def stage(
    book: Book,
    pages: Sequence[Page],
    notebooks: Sequence[Notebook],
    sections: Mapping[str, str],
    copy: Copy,
    to: Path,
) -> None:
    """Write the `pages`, given as executed `notebooks`, and the rest of the book under `to`.

    A line ``<!-- generated: NAME -->`` in a page under ``book/`` becomes ``sections[NAME]``, or the
    section of that name that is made here. Files under ``extra/`` go into the site as they are.
    """
    shutil.copytree(book.root / "book", to / "book", copy_function=shutil.copyfile)
    shutil.copyfile(mathjax_script(), to / "book/_static/mathjax.js")
    write_wheel(to / "extra/downloads", solutions=copy.solutions)
    studies = [page for page in pages if page.heading]
    findings = [
        finding
        for page, notebook in zip(pages, notebooks, strict=True)
        for finding in conclusions.findings_of(page, notebook)
    ]
    generated = {
        "abstract": conclusions.abstract(findings),
        "tally": conclusions.tally(findings),
        "conclusions": conclusions.conclusions(findings),
        "front_figure": conclusions.front_figure(notebooks),
        "install": _install_steps(copy),
        **reference_sections(book, studies, Sources(book.root, to / "extra/source")),
        **sections,
    }
    api_pages = []
    if (to / f"{_API}.md").exists():
        api_pages = [f"{_API}/{name}" for name in write_api(to / _API)]
        generated["api"] = api_overview()
    _fill_in(to, generated)

    children = {"book/case_studies": [page.document for page in studies], _API: api_pages}
    _write_contents(book, children, to)
    origins = {
        page.document: f"notebooks/{page.path.parent.name}/{page.path.name}" for page in pages
    }
    origins |= dict.fromkeys(api_pages, f"{_API}.md") | {"index": "book/index.md"}
    _write_config(book, copy, origins, to)
    for page, notebook in zip(pages, notebooks, strict=True):
        _prepare_page(notebook, _run_box(book, page), copy.solutions)
        write_notebook(notebook, to / f"{page.document}.ipynb")
        download = download_copy(page, copy.solutions, copy.site)
        write_notebook(download, to / f"extra/downloads/{page.name}.ipynb")


def _fill_in(to: Path, generated: Mapping[str, str]) -> None:
    for path in (to / "book").rglob("*.md"):
        text = path.read_text(encoding="utf-8")
        if path == to / "book/index.md":  # it moves up a folder, to be the site's index.html
            path.unlink()
            path, text = to / "index.md", re.sub(r"\]\((?!\w+:|#)", "](book/", text)
        text = re.sub(r"<!-- generated: (\w+) -->", lambda match: generated[match[1]], text)
        path.write_text(text, encoding="utf-8")


def _install_steps(copy: Copy) -> str:
    link = f'<a href="../downloads/{WHEEL_NAME}" download><code>{WHEEL_NAME}</code></a>'
    if copy.site:
        opening, wheel = f"This installs {link}:", f"{copy.site}/downloads/{WHEEL_NAME}"
    else:
        opening, wheel = f"Download {link}. Then, in the folder that holds it:", WHEEL_NAME
    commands = f"python3 -m venv halolib-env\nsource halolib-env/bin/activate\npip install {wheel}"
    return f"{opening}\n\n```bash\n{commands}\n```"


def _write_contents(book: Book, children: Mapping[str, list[str]], to: Path) -> None:
    contents = book.contents()
    contents["root"] = "index"
    for entry in (entry for part in contents["parts"] for entry in part["chapters"]):
        if children.get(entry["file"]):
            entry["sections"] = [{"file": name} for name in children[entry["file"]]]
    (to / "_toc.yml").write_text(yaml.safe_dump(contents), encoding="utf-8")


def _write_config(book: Book, copy: Copy, origins: dict[str, str], to: Path) -> None:
    config = yaml.safe_load((book.root / "_config.yml").read_bytes())
    sphinx = config["sphinx"]["config"]
    sphinx["html_extra_path"] = ["extra"]
    sphinx["halolib_origins"] = origins
    sphinx["halolib_keywords"] = search_keywords(book)
    sphinx["bibtex_bibfiles"] = [f"book/{path.name}" for path in book.root.glob("book/*.bib")]
    if copy.repository:
        # Jupyter Book's own settings for these are lost once html_theme_options is given.
        sphinx["html_theme_options"] |= {
            "repository_url": copy.repository,
            "repository_branch": "main",
            "use_repository_button": True,
            "use_source_button": True,
            "launch_buttons": {
                "notebook_interface": "jupyterlab",
                "binderhub_url": "https://mybinder.org",
                "colab_url": "https://colab.research.google.com",
            },
        }
    (to / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")


def _run_box(book: Book, page: Page) -> dict[str, Any]:
    """A cell that shows the command that makes this page, and links to its notebook."""
    words = ["halolib", "run", page.name]
    own = book.page(page.name).values
    for name, value in page.values.items():
        if value != own[name]:
            words += ["-p", name, value if isinstance(value, str) else json.dumps(value)]
    command = escape(shlex.join([*words, "-o", "out"]))
    html = (
        '<div class="hl-run mathjax_ignore"><p><b>Run this page.</b> '
        '<a href="../../book/install.html">Install halolib</a> and give this command, or '
        f'<a href="../../downloads/{page.name}.ipynb" download>download the notebook</a>.</p>'
        f'<div class="highlight"><pre>{command}</pre></div></div>'
    )
    return {
        "cell_type": "code",
        "id": "run-box",
        "execution_count": None,
        "metadata": {"tags": ["remove-input"]},
        "outputs": [{"output_type": "display_data", "data": {"text/html": html}, "metadata": {}}],
        "source": "# How to run this page",  # MyST-NB skips an empty cell
    }


def _prepare_page(notebook: Notebook, run_box: dict[str, Any], solutions: bool) -> None:
    cells = [cell for cell in notebook["cells"] if solutions or not tagged(cell, "solution")]
    for cell in cells:
        if tagged(cell, "solution"):
            cell["metadata"]["mystnb"] = {
                "code_prompt_show": "Show the solution",
                "code_prompt_hide": "Hide the solution",
            }
        for output in list(cell.get("outputs", ())):
            data = output.get("data", {})
            if conclusions.FINDING_TYPE in data:
                cell["outputs"].remove(output)
            elif "text/html" in data:  # Sphinx rewrites links in Markdown cells, but not in outputs
                link = r'(<a href="[^":]*)\.(?:ipynb|md)(?=["#])'
                data["text/html"] = re.sub(link, r"\1.html", data["text/html"])
    place = next((index for index, cell in enumerate(cells) if tagged(cell, "parameters")), 1)
    cells.insert(place, run_box)
    notebook["cells"] = cells
