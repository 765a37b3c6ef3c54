"""Open every page and notebook under the given folders in Chromium, at a phone's width.

A fault is a script error, a network request, unrendered maths, a broken link or image, a figure
without alt text, a page wider than the screen, something clipped that does not say so, or a dead
slider or contents button. A book must also have its abstract, conclusions, wheel, run boxes and
search. A notebook to work in must be folded, and install halolib only if the site offers it.
"""

import json
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import nbformat
from playwright.sync_api import BrowserContext, Error, Page, Route, sync_playwright

from halolib.publishing.pages import LINK, read_notebook, tagged
from halolib.publishing.report import web_page

#: Listings of source code are many and alike, so they are only read for their anchors.
LISTINGS = {"_modules", "source"}

#: What each of a book's pages must show, by a pattern for its path.
REQUIRED = {
    "index.html": {
        "the abstract's results": "#abstract li:has-text('More')",
        "the abstract's figure": "#abstract figure img",
    },
    "book/conclusions.html": {"a verdict": ".hl-claim .hl-verdict"},
    "book/install.html": {"the wheel": "a[download][href$='.whl']"},
    "book/bibliography.html": {"a reference": ".citation"},
    "book/reference/errata.html": {"slips": "#slips", "our choices": "#our-choices"},
    "book/reference/map.html": {
        "a status": "td .hl-verdict",
        "a link to a section": "td a[href*='notebooks/'][href*='#']",
        "a link to a function": "td a[href*='source/halolib/']",
        "a link to a test": "td a[href*='source/tests/']",
    },
    "book/reference/api/halolib.html": {
        "parameters": "dl.py dt:has-text('Parameters')",
        "a link to the source": ".viewcode-link",
    },
    "notebooks/*/*.html": {
        "its result under its title": "h1 + .cell .hl-lead",
        "its command": ".hl-run pre:has-text('halolib run')",
        "its notebook": ".hl-run a[download]",
    },
}

#: Queries, each with a pattern for the first result's address, or None if nothing may be found.
SEARCHES = {
    "Han Eq. 23": r"/likelihood\.html",
    "Eq. 25": r"/notebooks/",
    "VK figure 3": r"/notebooks/",
    "Table 2": r"/notebooks/",
    "Eq. 999": None,
    "stack": r"#halolib\.stack$",
    "estimate_masses": r"#halolib\.estimate_masses$",
    "xlabel": None,  # only folded code has it
}

INSPECT = r"""async () => {
    document.querySelectorAll("details").forEach(fold => fold.open = true);
    await window.MathJax?.startup?.promise;
    for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
    const all = selector => [...document.querySelectorAll(selector)];
    const faults = [
        ...all(".math:not(:has(mjx-container))").map(e => "unrendered maths: " + e.textContent),
        ...all("[data-mjx-error]").map(e => "bad maths: " + e.dataset.mjxError),
        ...all("mjx-container [data-mml-node=mtext][fill=red]").map(
            e => "unknown macro in: " + e.closest("mjx-container").textContent),
        ...all("img").filter(e => !e.naturalWidth).map(e => "broken image: " + e.src.slice(0, 80)),
        ...all("main img").filter(e => !e.alt).map(() => "a figure has no alt text"),
    ];
    const prose = document.querySelector("main").cloneNode(true);
    prose.querySelectorAll("pre, code, script, style, .math, dl.py").forEach(e => e.remove());
    for (const [tex] of prose.textContent.matchAll(/\$[^$\s][^$\n]*\$|\\[a-zA-Z(\[].{0,30}/g))
        faults.push("unrendered maths: " + tex);
    if (document.documentElement.scrollWidth > document.documentElement.clientWidth + 1)
        faults.push("the page is wider than the screen");
    for (const box of all("main :is(table, mjx-container[display], :has(> table), div.math)")) {
        const scrolls = /auto|scroll/.test(getComputedStyle(box).overflowX);
        if (scrolls && box.scrollWidth > box.clientWidth + 3 && !box.matches(":has(+ .hl-more)"))
            faults.push("clipped with no sign of it: " + box.textContent.trim().slice(0, 40));
    }
    for (const caption of all("figure.hl:has(> img) > figcaption"))
        if (!getComputedStyle(caption, "::after").content.includes("enlarge"))
            faults.push("a figure does not say that it enlarges");
    if (all("#commands-and-parameters").some(page => /[“”‘’]/.test(page.textContent)))
        faults.push("curly quotes, which fail when pasted");
    return {faults, links: all("a[href]").map(e => e.href), ids: all("[id]").map(e => e.id)};
}"""


def slider_faults(page: Page) -> Iterator[str]:
    """Move each slider from one end to the other with the keyboard, and see its picture change."""
    for figure in page.locator("figure:has(input[type=range])").all():
        states = []
        for key in ("Home", "End"):
            figure.locator("input").press(key)
            picture = figure.locator(":scope > svg").screenshot()
            states.append((picture, figure.locator("output").inner_text()))
        if any(first == last for first, last in zip(*states, strict=True)):
            yield f"dead slider: {figure.locator('label').inner_text()}"


def contents_faults(page: Page) -> Iterator[str]:
    """Open the contents as a reader on a phone would, if the page is one of a book."""
    if page.locator(".bd-docs-nav").count():
        try:
            page.locator("button.primary-toggle:visible").first.click()
            page.locator(".bd-docs-nav a").last.click(trial=True)
        except Error:
            yield "the contents do not open"


def missing_parts(page: Page, path: Path) -> Iterator[str]:
    """Look for what the page must show, if it is one of a book."""
    site = next((folder for folder in path.parents if (folder / "searchindex.js").exists()), None)
    for pattern, parts in REQUIRED.items():
        if site and path.match(f"{site}/{pattern}"):
            for name, selector in parts.items():
                if not page.locator(selector).count():
                    yield f"it lacks {name}"
    if page.locator(".hl-run").count() and page.locator(".btn-source-file-button").count():
        for host in ("mybinder.org", "colab.research.google.com"):
            if not page.locator(f"a[href*='{host}']").count():
                yield f"it has a source button but none for {host}"


def search_faults(page: Page, path: Path) -> Iterator[str]:
    """Try each query, if this is the search page."""
    for query, first in SEARCHES.items() if path.name == "search.html" else ():
        page.goto(f"{path.as_uri()}?q={quote(query)}")
        page.wait_for_selector(".search-summary:not(:empty)")
        found = page.locator("#search-results li > a").evaluate_all("all => all.map(a => a.href)")
        if not (found and re.search(first, found[0]) if first else not found):
            yield f"a search for {query!r} gives {found[:3]}"


def notebook_faults(path: Path) -> Iterator[str]:
    """Check a notebook that is handed out: by the site, or by ``halolib notebooks``."""
    nbformat.validate(json.loads(path.read_bytes()))
    cells = read_notebook(path)["cells"]
    offered = path.parent.name == "downloads"
    wheels = [wheel.name for wheel in path.parent.glob("*.whl")]
    installs = [cell["source"] for cell in cells if "%pip install" in cell["source"]]
    if len(installs) != offered or not all(text.endswith(tuple(wheels)) for text in installs):
        yield f"wrong cells install halolib: {installs}"
    for cell in cells:
        folded = cell["metadata"].get("jupyter", {}).get("source_hidden")
        if (tagged(cell, "hide-input") or tagged(cell, "solution")) and not folded:
            yield "a cell is not folded"
        for link in LINK.finditer(cell["source"]):
            if not (path.parent / (link["document"] + link["suffix"])).is_file():
                yield f"dead link: {link[0]}"


def visit_notebooks(browser: BrowserContext, paths: list[Path]) -> dict[Path, dict[str, list[str]]]:
    """Each notebook's faults. For speed, the prose of a folder's notebooks is drawn as one page."""
    found = {path: {"faults": list(notebook_faults(path))} for path in paths}
    cells = [cell for path in paths for cell in read_notebook(path)["cells"]]
    prose = {cell["source"]: cell for cell in cells if cell["cell_type"] == "markdown"}
    if prose:
        with tempfile.TemporaryDirectory() as scratch:
            drawn = Path(scratch, "notebooks.html")
            drawn.write_text(web_page({"cells": list(prose.values())}, "Notebooks"), "utf-8")
            found[paths[0].parent] = {"faults": visit(browser, drawn)["faults"]}
    return found


def wheel_faults(path: Path) -> Iterator[str]:
    """See that a wheel is whole, and holds the command and the book."""
    with zipfile.ZipFile(path) as wheel:
        if wheel.testzip():
            yield "it is damaged"
        for ending in ("entry_points.txt", "resources/_toc.yml", "resources/pyproject.toml"):
            if not any(name.endswith(ending) for name in wheel.namelist()):
                yield f"it lacks {ending}"


def visit(browser: BrowserContext, path: Path) -> dict[str, list[str]]:
    """A page's faults, the addresses that it links to, and its elements' ids."""
    faults = []

    def block(route: Route) -> None:
        faults.append(f"network request: {route.request.url}")
        route.abort()

    page = browser.new_page()
    page.route(lambda url: not url.startswith(("file:", "data:", "blob:")), block)
    page.on("pageerror", lambda error: faults.append(f"script error: {error.message}"))
    page.on("requestfailed", lambda request: faults.append(f"failed to load: {request.url}"))
    page.on("console", lambda m: faults.append(f"error: {m.text}") if m.type == "error" else None)
    page.goto(path.as_uri())
    found = page.evaluate(INSPECT)
    found["sliders"] = page.locator("figure input[type=range]").all_inner_texts()
    faults += found["faults"]
    faults += missing_parts(page, path)
    faults += slider_faults(page)
    faults += contents_faults(page)
    faults += search_faults(page, path)
    page.close()
    return found | {"faults": faults}


def visit_folder(browser: BrowserContext, folder: Path) -> dict[Path, dict[str, list[str]]]:
    """What is found in each of a folder's pages, wheels and notebooks."""
    pages = {}
    for path in sorted(folder.rglob("*.html")):
        top = path.relative_to(folder).parts[0]
        if top in LISTINGS:
            pages[path] = {
                "faults": [],
                "ids": re.findall(r' id="([^"]+)"', path.read_text("utf-8")),
            }
        elif top != "_static":
            pages[path] = visit(browser, path)
    pages |= {path: {"faults": list(wheel_faults(path))} for path in folder.rglob("*.whl")}
    # One that `halolib run` wrote has been seen already, as its web page.
    handed_out = [p for p in sorted(folder.rglob("*.ipynb")) if p.with_suffix(".html") not in pages]
    return pages | visit_notebooks(browser, handed_out)


def main(folders: list[str]) -> int:
    """Check the pages, and return the exit status."""
    pages = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=[
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-quic",
            ],
        ).new_context(viewport={"width": 390, "height": 800}, reduced_motion="reduce")
        for folder in folders:
            pages |= visit_folder(browser, Path(folder).resolve())
    for path, page in pages.items():
        for link in map(urlsplit, set(page.get("links", ()))):
            target, anchor = Path(unquote(link.path)), unquote(link.fragment)
            lost = anchor and target in pages and anchor not in pages[target].get("ids", ())
            if link.scheme == "file" and (lost or not target.is_file()):
                page["faults"].append(f"broken link: {link.geturl()}")
        for fault in page["faults"]:
            print(f"{path.name}: {fault}")
    failed = sum(bool(page["faults"]) for page in pages.values())
    print(f"Moved {sum(len(page.get('sliders', ())) for page in pages.values())} sliders.")
    print(f"pages: {len(pages) - failed} passed, {failed} failed")
    return 1 if failed or not pages else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
