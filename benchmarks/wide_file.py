"""GAMA's sky out of a wide FITS file of 5 GB, beside a plain read of the same bytes."""

import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import halolib as hl
from benchmarks import kids_file
from benchmarks.peers import Row, agree, row
from benchmarks.timing import race

#: Of which, as in KiDS-1000, a quarter are near GAMA's fields.
ROWS = 6_100_000


def read_bytes(path: Path) -> int:
    with path.open("rb") as file:
        buffer = bytearray(2**20)
        return sum(iter(lambda: file.readinto(buffer), 0))


def read_sky(path: Path) -> int:
    return len(hl.read_sources(path, survey="kids-1000", footprint=kids_file.NORTH))


def peak_memory(path: Path) -> float:
    """The most that a new process holds while it reads the sky, in GB. It needs Linux."""
    read_sky(path)
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e9


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path, near = Path(folder, "wide.fits"), ROWS // 4
        fields = {kids_file.NORTH: near, kids_file.SOUTH: ROWS - near}
        kids_file.write(path, kids_file.unlensed(fields))
        (ours, kept), (theirs, size) = race(lambda: read_sky(path), lambda: read_bytes(path))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peak = pool.submit(peak_memory, path).result()
    check = agree(kept - near, 0, "{} rows amiss") + f"; {peak:.2f} GB of memory"
    work = f"GAMA's sky out of a FITS file of {size / 1e9:.1f} GB"
    yield row(work, "reading its bytes, from the system's cache", ours, theirs, 0.5, check)


if __name__ == "__main__":
    print(*measure())
