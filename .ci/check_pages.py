"""Open every page under the given folders in Chromium, at a phone's width, and report its faults.

A fault is a script error, a network request, unrendered maths, a broken link or image, a figure
without alt text, a page wider than the screen, a dead slider or a dead contents button.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.sync_api import Browser, Error, Page, Route, sync_playwright

INSPECT = r"""async () => {
    document.querySelectorAll("details").forEach(fold => fold.open = true);
    await window.MathJax?.startup?.promise;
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
    prose.querySelectorAll("pre, code, script, style, .math, .hl-api").forEach(e => e.remove());
    for (const [tex] of prose.textContent.matchAll(/\$[^$\s][^$\n]*\$|\\[a-zA-Z(\[].{0,30}/g))
        faults.push("unrendered maths: " + tex);
    if (document.documentElement.scrollWidth > document.documentElement.clientWidth + 1)
        faults.push("the page is wider than the screen");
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


def visit(browser: Browser, path: Path) -> dict[str, list[str]]:
    """A page's faults, the addresses that it links to, and its elements' ids."""
    faults = []

    def block(route: Route) -> None:
        faults.append(f"network request: {route.request.url}")
        route.abort()

    page = browser.new_page(viewport={"width": 390, "height": 800}, reduced_motion="reduce")
    page.route(lambda url: not url.startswith(("file:", "data:", "blob:")), block)
    page.on("pageerror", lambda error: faults.append(f"script error: {error.message}"))
    page.on("requestfailed", lambda request: faults.append(f"failed to load: {request.url}"))
    page.on("console", lambda m: faults.append(f"error: {m.text}") if m.type == "error" else None)
    page.goto(path.as_uri())
    found = page.evaluate(INSPECT)
    faults += [*found["faults"], *slider_faults(page), *contents_faults(page)]
    found["sliders"] = page.locator("figure input[type=range]").all_inner_texts()
    page.close()
    return found | {"faults": faults}


def main(folders: list[str]) -> int:
    """Check the pages, and return the exit status."""
    paths = [path for folder in folders for path in sorted(Path(folder).resolve().rglob("*.html"))]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=[
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-quic",
            ],
        )
        pages = {path: visit(browser, path) for path in paths if "_static" not in path.parts}
    for path, page in pages.items():
        for link in map(urlsplit, set(page["links"])):
            target, anchor = Path(unquote(link.path)), unquote(link.fragment)
            lost = anchor and target in pages and anchor not in pages[target]["ids"]
            if link.scheme == "file" and (lost or not target.is_file()):
                page["faults"].append(f"broken link: {link.geturl()}")
        for fault in page["faults"]:
            print(f"{path.name}: {fault}")
    failed = sum(bool(page["faults"]) for page in pages.values())
    print(f"Moved {sum(len(page['sliders']) for page in pages.values())} sliders.")
    print(f"pages: {len(pages) - failed} passed, {failed} failed")
    return 1 if failed or not pages else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
