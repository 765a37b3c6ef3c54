"""Whole commands, as a user waits for them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import duration
from halolib import paths
from halolib.catalogues.gama import gama_galaxies

HALOLIB = Path(sys.executable).with_name("halolib")
#: Chapters that run MCMC or the marginal fit.
LONG = {
    *("likelihood", "marginal_likelihood", "forecast"),
    *("virial_mass", "stellar_mass_proxy", "halo_mass_function"),
}


def measure() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        caches = {"HALOLIB_CACHE": f"{name}/cache", "NUMBA_CACHE_DIR": f"{name}/numba"}

        def timed(*command: object, cwd: Path = folder) -> float:
            start = time.perf_counter()
            options = {"env": os.environ | caches, "cwd": cwd, "stdout": subprocess.DEVNULL}
            subprocess.run(list(map(str, command)), check=True, **options)
            return time.perf_counter() - start

        def row(work: str, seconds: float, budget: float) -> dict[str, str]:
            return {"command": work, "time": duration(seconds), "budget": duration(budget)}

        yield row("`halolib --help`", min(timed(HALOLIB, "--help") for _ in range(3)), 0.3)
        gama_galaxies().write(folder / "gama.csv")
        masses = min(timed(HALOLIB, "masses", "gama.csv", "-o", f"{i}.ecsv") for i in range(3))
        yield row("`halolib masses` on GAMA, from CSV to ECSV", masses, 4)
        build = HALOLIB, "build", "-p", "catalogue", "gama"
        yield row("`halolib build`, from empty caches", timed(*build), 300)
        yield row("`halolib build`, with nothing changed", timed(*build), 15)

        reruns = {}
        for notebook in sorted(paths.resource("notebooks").glob("*/*.ipynb")):
            seed = ["-p", "seed", 3] if '"seed = ' in notebook.read_text("utf-8") else []
            reruns[notebook.stem] = timed(HALOLIB, "run", notebook.stem, *seed, "-o", notebook.stem)
        for chapters, budget in (reruns.keys() - LONG, 30), (LONG, 90):
            slowest = max(chapters, key=reruns.get)
            work = f"`halolib run {slowest} -p seed 3`, the slowest of {len(chapters)} chapters"
            yield row(
                work + " with MCMC or the marginal fit" * (budget == 90), reruns[slowest], budget
            )
        print({chapter: round(seconds) for chapter, seconds in reruns.items()})
        yield row(
            "`halolib build --edition paper`, after the default one",
            timed(*build, "--edition", "paper"),
            1800,
        )
        yield row("`make test`", timed("make", "test", cwd=paths.resource()), 180)
