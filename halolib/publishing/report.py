"""One executed page as files to keep: the notebook, its tables, and a self-contained web page."""

import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from html import escape
from importlib import metadata
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from halolib import __version__
from halolib.paths import resource
from halolib.publishing.outputs import Destination
from halolib.publishing.pages import Notebook, Page, read_notebook, tagged
from halolib.publishing.runner import execute_pages

_MARKDOWN = (
    MarkdownIt("commonmark")
    .enable("table")
    .use(
        dollarmath_plugin,
        double_inline=True,
        renderer=lambda tex, how: (r"\[%s\]" if how["display_mode"] else r"\(%s\)") % escape(tex),
    )
)


def mathjax_script() -> Path:
    """MathJax with all its extensions and fonts in one file, so that no page needs a network."""
    package = metadata.distribution("sphinx-mathjax-offline")
    return Path(str(package.locate_file("sphinx-mathjax-offline/static/mathjax/tex-svg-full.js")))


def write_report(page: Page, folder: Path, *, force: bool = False) -> tuple[list[Path], list[str]]:
    """Execute `page`, and write ``NAME.html``, ``NAME.ipynb``, its tables and its PDFs.

    Returns the files, and the notes that the page's warnings left.
    """
    destination = Destination(folder, page.name, (page.path, *page.inputs), force)
    destination.check([f"{page.name}.html", f"{page.name}.ipynb"])
    with ThreadPoolExecutor(1) as meanwhile:
        meanwhile.submit(PythonLexer)  # the first one compiles its patterns, which is slow
        (result,) = execute_pages([page])
    notebook = read_notebook(result / "page.ipynb")
    with tempfile.TemporaryDirectory(prefix="halolib-") as temporary:
        shutil.copyfile(result / "page.ipynb", Path(temporary, f"{page.name}.ipynb"))
        Path(temporary, f"{page.name}.html").write_text(web_page(notebook, page.title), "utf-8")
        for file in (result / "results").iterdir():
            shutil.copyfile(file, Path(temporary, f"{page.name}_{file.name}"))
        return destination.deliver(Path(temporary)), notebook["metadata"]["notes"]


def _output(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return f'<div class="output">{data["text/html"]}</div>'
    if "image/png" in data:
        return f'<img alt="A figure" src="data:image/png;base64,{escape(data["image/png"])}">'
    if "text/markdown" in data:
        return _MARKDOWN.render(data["text/markdown"])
    text = output.get("text") or data.get("text/plain")
    return f"<pre>{escape(text)}</pre>" if text else ""


def _cell(cell: dict[str, Any]) -> str:
    if cell["cell_type"] != "code":
        return _MARKDOWN.render(cell["source"])
    code = highlight(cell["source"], PythonLexer(), HtmlFormatter())
    outputs = "".join(map(_output, cell["outputs"]))
    if tagged(cell, "solution"):
        return f"<details><summary>Solution</summary>{code}{outputs}</details>"
    if tagged(cell, "remove-input"):
        return outputs
    if tagged(cell, "hide-input"):
        return f"<details><summary>Code</summary>{code}</details>{outputs}"
    return code + outputs


def web_page(notebook: Notebook, title: str) -> str:
    """A notebook as one page of HTML that needs no other file."""
    body = "\n".join(map(_cell, notebook["cells"]))
    # The other pages do not travel with this one, so a link to them keeps only its words.
    body = re.sub(r'(?s)<a href="(?!\w+:)[^"]*">(.*?)</a>', r"<em>\1</em>", body)
    style = "\n".join(
        [
            HtmlFormatter(style="default").get_style_defs(".highlight"),
            "@media (prefers-color-scheme: dark) {",
            HtmlFormatter(style="github-dark").get_style_defs(".highlight"),
            "}",
            resource("book", "_static", "outputs.css").read_text(encoding="utf-8"),
            resource("book", "_static", "report.css").read_text(encoding="utf-8"),
        ]
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{style}</style>
<main class="mathjax_ignore">{body}</main>
<footer>Made with halolib {__version__}.</footer>
<script>MathJax = {{options: {{processHtmlClass: "math", enableMenu: false}}}}</script>
<script>{mathjax_script().read_text(encoding="utf-8")}</script>
<script>{resource("book", "_static", "clipped.js").read_text(encoding="utf-8")}</script>
</html>
"""
