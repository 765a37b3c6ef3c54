"""Run chapters with awkward parameters: python .ci/sweep.py [CHAPTER ...]

tests/sweep/CHAPTER.yml lists the runs, such as no signal, a tiny sample or an extreme cut. Each
must either be refused with an InputError, or make a page with no nan or inf in its text.
"""

import html
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from joblib import cpu_count

from halolib.publishing.kernel import Kernels, PageError
from halolib.publishing.pages import Book, Notebook, Page
from halolib.publishing.parameters import entries
from halolib.publishing.runner import MAX_KERNELS

ROOT = Path(__file__).parents[1]


def runs(chapters: list[str]) -> list[Page]:
    """The runs of these chapters, or of all."""
    book = Book(ROOT)
    files = [ROOT / f"tests/sweep/{name}.yml" for name in chapters]
    return [
        book.page(file.stem).with_settings(entries(settings))
        for file in files or sorted(ROOT.glob("tests/sweep/*.yml"))
        for settings in yaml.compose(file.read_bytes()).value
    ]


def texts(notebook: Notebook) -> list[str]:
    """The words of each output, with its alt text and its findings."""
    found = []
    for output in (output for cell in notebook["cells"] for output in cell.get("outputs", ())):
        data = output.get("data", {})
        markup = re.sub(r"(?s)<style>.*?</style>|<defs>.*</defs>", "", data.get("text/html", ""))
        found += re.findall(r' (?:alt|aria-label)="([^"]*)"', markup)
        found.append(html.unescape(re.sub(r"<[^>]*>", " ", markup)))
        found.append(output.get("text", ""))
        found += [str(data[kind]) for kind in data if kind == "text/plain" or "json" in kind]
    return found


def outcome(page: Page) -> tuple[bool, str]:
    """Whether a run passes, and what became of it."""
    with tempfile.TemporaryDirectory() as results:
        try:
            notebook = Kernels(threads=1).execute(page, Path(results), lambda: None)
        except PageError as error:
            return error.kind == "InputError", str(error)
    pattern = re.compile(r".{0,60}(?<![\w\\])(?:nan|inf)(?![a-z_]).{0,60}")
    faults = {" ".join(m.split()) for text in texts(notebook) for m in pattern.findall(text)}
    return not faults, "\n".join(sorted(faults)) or "ran"


def main(chapters: list[str]) -> int:
    """Make the runs, and return the exit status."""
    pages = runs(chapters)
    failed = 0
    with ThreadPoolExecutor(min(cpu_count(), MAX_KERNELS)) as pool:
        for page, (passed, what) in zip(pages, pool.map(outcome, pages), strict=True):
            print(f"{'ok' if passed else 'FAILED'}: {page.name} {page.changed}: {what}", flush=True)
            failed += not passed
    print(f"sweep: {len(pages) - failed} passed, {failed} failed")
    return 1 if failed or not pages else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
