"""Execute pages side by side, and keep each result so that an unchanged page is not run again."""

import functools
import hashlib
import json
import math
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from tqdm import tqdm

from halolib import paths
from halolib.publishing.pages import Page, write_notebook

#: Each kernel may take a gigabyte or two, so more cores go to threads and not to more kernels.
MAX_KERNELS = 4
_KEPT_PER_PAGE = 5


@functools.cache
def software_version() -> str:
    """A hash of the library and of the versions of all installed packages."""
    packages = sorted({f"{package.name} {package.version}" for package in metadata.distributions()})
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
    key = json.dumps([page.notebook(), software_version(), states])
    return _history(page) / hashlib.sha256(key.encode()).hexdigest()[:24]


def _last_duration(page: Page) -> float:
    with suppress(OSError, ValueError):
        return float((_history(page) / "seconds").read_text())
    return math.inf


def _store(page: Page, folder: Path, threads: int, bar: tqdm, stop: threading.Event) -> None:
    """Execute `page` into the cache entry `folder`, and drop the page's oldest entries."""
    from halolib.publishing.kernel import execute

    if stop.is_set():
        return
    start = time.monotonic()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as temporary:
        ready = Path(temporary, "ready")
        (ready / "results").mkdir(parents=True)
        notebook = execute(page, ready / "results", threads, bar.update, stop)
        write_notebook(notebook, ready / "page.ipynb")
        try:
            ready.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another process has just stored the same page
                raise
    seconds = time.monotonic() - start
    (folder.parent / "seconds").write_text(f"{seconds:.1f}")
    bar.write(f"  {page.name}: {seconds:.0f} s")
    entries = sorted(folder.parent.glob("[0-9a-f]*"), key=lambda entry: entry.stat().st_mtime)
    for entry in entries[:-_KEPT_PER_PAGE]:
        shutil.rmtree(entry, ignore_errors=True)


def execute_pages(pages: Sequence[Page], jobs: int | None = None) -> list[Path]:
    """Each page's folder in the cache, which holds ``page.ipynb`` and ``results/``.

    Pages that are not there yet run `jobs` at a time, longest first, sharing the cores between
    them. The first failure stops the rest and raises ChildProcessError.
    """
    folders = [_result_folder(page) for page in pages]
    waiting = []
    for page, folder in zip(pages, folders, strict=True):
        if (folder / "page.ipynb").exists():
            folder.touch()
        else:
            shutil.rmtree(folder, ignore_errors=True)
            waiting.append((page, folder))
    print(f"Pages to execute: {len(waiting)}; unchanged: {len(pages) - len(waiting)}", flush=True)
    if not waiting:
        return folders
    from joblib import cpu_count

    kernels = min(jobs or min(cpu_count(), MAX_KERNELS), len(waiting))
    threads = max(cpu_count() // kernels, 1)
    waiting.sort(key=lambda job: -_last_duration(job[0]))
    cells = sum(c["cell_type"] == "code" for page, _ in waiting for c in page.notebook()["cells"])
    stop = threading.Event()
    with (
        tqdm(total=cells, unit="cell", leave=False, disable=None, smoothing=0) as bar,
        ThreadPoolExecutor(kernels) as pool,
    ):
        try:
            for job in as_completed(
                [pool.submit(_store, *job, threads, bar, stop) for job in waiting]
            ):
                job.result()
        finally:
            stop.set()
    return folders
