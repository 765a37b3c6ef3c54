"""Reading a table, beside release 0.1.0. Each side runs in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from astropy.table import Table

import halolib as hl
from benchmarks.timing import Row, agree, baseline, row

ROWS = 200_000

_TIMER = """
import json, sys, time
import halolib as hl

def best(work):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result

reader = getattr(hl, sys.argv[1])
first, table = best(lambda: reader(sys.argv[2]))
again, _ = best(lambda: reader(table))
print(json.dumps({"first": first, "again": again, "sum": float(table["z"].sum())}))
"""


def _timed(source: Path, reader: str, file: Path) -> dict[str, float]:
    command = [sys.executable, "-P", "-c", _TIMER, reader, str(file)]
    environment = {**os.environ, "PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output(command, env=environment))


def _catalogues() -> dict[str, Table]:
    """Simulated galaxies as `halolib masses` takes them, and groups as it writes them."""
    galaxies = hl.mocks.light_cone("alder", "gama2").galaxies[:ROWS]
    groups = hl.estimate_masses(hl.measure_groups(galaxies, min_members=2))
    return {"read_galaxies": galaxies, "read_lenses": groups[np.argsort(groups["z"])[100:]]}


def measure(released: Path | None = None) -> Iterator[Row]:
    released, ours = released or baseline(), Path(hl.__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        for reader, table in _catalogues().items():
            table.meta.pop("report", None)
            file = hl.write_table(table, Path(folder, "table.ecsv"))
            new, old = _timed(ours, reader, file), _timed(released, reader, file)
            check = agree(new["sum"] / old["sum"] - 1, 1e-9, "sum of z within {:.1g}")
            size = f"`{reader}`, {len(table):,} rows of {len(table.colnames)} columns"
            yield row(f"reading ECSV: {size}", "0.1.0", new["first"], old["first"], check)
            yield row("reading that table again", "0.1.0", new["again"], old["again"], check)


if __name__ == "__main__":
    for line in measure(Path(sys.argv[1]) if sys.argv[1:] else None):
        print(*line.values(), sep=" | ")
