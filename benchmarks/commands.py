"""Whole commands, as a user waits for them, beside the same commands of release 0.1.0."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.timing import baseline, duration
from halolib import paths
from halolib.catalogues import gama_galaxies

MAIN = "import sys; from halolib.cli import main; sys.exit(main())"


@dataclass(frozen=True)
class Copy:
    """The source of one version, and the empty `folder` that holds its caches and outputs."""

    source: Path
    folder: Path

    def time(self, *arguments: str) -> float:
        self.folder.mkdir(exist_ok=True)
        environment = os.environ | {
            "PYTHONPATH": str(self.source),
            "HALOLIB_CACHE": str(self.folder / "cache"),
            "NUMBA_CACHE_DIR": str(self.folder / "numba"),
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy has its bytecode
        command = [sys.executable, "-c", MAIN, *arguments]
        start = time.perf_counter()
        subprocess.run(command, check=True, env=environment, cwd=self.folder, capture_output=True)
        return time.perf_counter() - start

    def chapters(self) -> list[str]:
        return sorted(notebook.stem for notebook in self.source.glob("notebooks/*/*.ipynb"))

    def rerun(self, chapter: str, seed: int) -> float:
        """The time of a chapter with a new seed, or out of the cache if it draws nothing."""
        (notebook,) = self.source.glob(f"notebooks/*/{chapter}.ipynb")
        if '"seed = ' in notebook.read_text("utf-8"):
            return self.time("run", chapter, "-p", "seed", str(seed), "-o", chapter)
        for executed in (self.folder / "cache" / "pages" / chapter).glob("*/page.ipynb"):
            executed.unlink()
        return self.time("run", chapter, "-o", chapter)


def row(work: str, now: float, before: float | None = None) -> dict[str, str]:
    return {
        "command": work,
        "time": duration(now),
        "0.1.0": duration(before) if before else "–",
        "ratio": f"{before / now:.2f}×" if before else "–",
    }


def measure() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        new, old = Copy(paths.resource(), folder / "new"), Copy(baseline(), folder / "old")

        def both(work: str, *arguments: str, repeats: int = 1) -> dict[str, str]:
            now = min(new.time(*arguments) for _ in range(repeats))
            before = min(old.time(*arguments) for _ in range(repeats))
            return row(work, now, before)

        yield both("`halolib --help`", "--help", repeats=3)
        build = "build", "-p", "catalogue", "gama"
        yield both("`halolib build`, from empty caches", *build)
        yield both("`halolib build`, with nothing changed", *build)
        gama_galaxies().write(folder / "gama.csv")
        masses = "masses", str(folder / "gama.csv"), "-o", "masses.ecsv"
        yield both("`halolib masses` on GAMA, from CSV to ECSV", *masses, repeats=2)

        released = {}
        # No two share a seed, so that none finds the mocks of another in the cache.
        for seed, chapter in enumerate(new.chapters(), 101):
            now = new.rerun(chapter, seed)
            before = old.rerun(chapter, seed) if chapter in old.chapters() else None
            if before:
                released[chapter] = now, before
            yield row(f"`halolib run {chapter}`", now, before)
        now, before = map(geometric_mean, zip(*released.values(), strict=True))
        yield row(f"Geometric mean of the {len(released)} chapters that both have", now, before)
