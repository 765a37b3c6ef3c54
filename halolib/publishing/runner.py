"""Execute pages side by side, and keep each result so that an unchanged page is not run again."""

import functools
import hashlib
import json
import math
import shutil
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from halolib import paths
from halolib.publishing.kernel import Kernels
from halolib.publishing.outputs import hashes
from halolib.publishing.pages import Page, write_notebook

#: Each kernel may take a gigabyte or two, so more cores go to threads and not to more kernels.
MAX_KERNELS = 4
_KEPT_PER_PAGE = 5
_MANIFEST = "hashes.json"


@functools.cache
def software_version() -> str:
    """A hash of the library and of the versions of all installed packages."""
    # These folders are named NAME-VERSION. To parse the metadata in them is far slower.
    packages = sorted({path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")})
    return hashlib.sha256(repr((paths.code_version(), packages)).encode()).hexdigest()


def _history(page: Page) -> Path:
    return paths.cache_folder() / "pages" / page.name


def _result_folder(page: Page) -> Path:
    """The cache entry for this notebook, these parameters, this software and these input files."""
    files = [file for path in page.inputs for file in [path, *sorted(path.rglob("*"))]]
    states = [
        (str(f.resolve()), f.stat().st_size, f.stat().st_ctime_ns, f.stat().st_mtime_ns)
        for f in files
        if f.is_file()
    ]
    key = json.dumps([page.notebook(), page.strict, software_version(), states])
    return _history(page) / hashlib.sha256(key.encode()).hexdigest()[:24]


def _last_duration(page: Page) -> float:
    with suppress(OSError, ValueError):
        return float((_history(page) / "seconds").read_text())
    return math.inf


def _is_whole(folder: Path) -> bool:
    """Whether a cache entry still holds just the files that were stored in it."""
    try:
        stored = json.loads((folder / _MANIFEST).read_bytes())
        found = hashes(folder)
    except (OSError, ValueError):
        return False
    del found[_MANIFEST]
    return found == stored


def _store(page: Page, folder: Path, kernels: Kernels, bar: tqdm) -> None:
    """Execute `page` into the cache entry `folder`, and drop the page's oldest entries."""
    start = time.monotonic()
    try:
        with paths.written_whole(folder) as ready:
            (ready / "results").mkdir(parents=True)
            notebook = kernels.execute(page, ready / "results", bar.update)
            write_notebook(notebook, ready / "page.ipynb")
            (ready / _MANIFEST).write_text(json.dumps(hashes(ready)))
    except OSError:
        if not _is_whole(folder):  # otherwise another process has just stored the same page
            raise
    seconds = time.monotonic() - start
    (folder.parent / "seconds").write_text(f"{seconds:.1f}")
    bar.write(f"  {page.name}: {seconds:.0f} s")
    entries = sorted(folder.parent.glob("[0-9a-f]*"), key=lambda entry: entry.stat().st_mtime)
    for entry in entries[:-_KEPT_PER_PAGE]:
        shutil.rmtree(entry, ignore_errors=True)


def _shared_cores(pages: int, jobs: int | None) -> tuple[int, int | None]:
    """How many kernels run at once, and the threads of each. A lone page has no limit."""
    if pages == 1:
        return 1, None
    from joblib import cpu_count

    at_once = min(jobs or min(cpu_count(), MAX_KERNELS), pages)
    return at_once, max(cpu_count() // at_once, 1)


def execute_pages(pages: Sequence[Page], jobs: int | None = None) -> list[Path]:
    """Each page's folder in the cache, which holds ``page.ipynb`` and ``results/``.

    Pages that are absent or damaged run `jobs` at a time, longest first, sharing the cores between
    them. The first failure stops the rest and raises ChildProcessError.
    """
    folders = [_result_folder(page) for page in pages]
    waiting = []
    for page, folder in zip(pages, folders, strict=True):
        if _is_whole(folder):
            folder.touch()
        else:
            shutil.rmtree(folder, ignore_errors=True)
            waiting.append((page, folder))
    print(f"Pages to execute: {len(waiting)}; unchanged: {len(pages) - len(waiting)}", flush=True)
    if not waiting:
        return folders
    at_once, threads = _shared_cores(len(waiting), jobs)
    kernels = Kernels(threads)
    waiting.sort(key=lambda job: -_last_duration(job[0]))
    cells = sum(c["cell_type"] == "code" for page, _ in waiting for c in page.notebook()["cells"])
    with (
        tqdm(total=cells, unit="cell", leave=False, disable=None, smoothing=0) as bar,
        ThreadPoolExecutor(at_once) as pool,
    ):
        try:
            started = [pool.submit(_store, page, folder, kernels, bar) for page, folder in waiting]
            for job in as_completed(started):
                job.result()
        finally:
            kernels.stop()
    return folders
