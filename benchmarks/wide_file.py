"""GAMA's sky out of a wide FITS file of 5 GB, beside a read of the same bytes. Linux only."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import halolib as hl
from benchmarks import kids_file
from benchmarks.timing import Row, agree, best_time, peak_gigabytes, row

#: Of which, as in KiDS-1000, a quarter are near GAMA's fields.
ROWS = 6_100_000


def read_bytes(path: Path) -> int:
    with path.open("rb") as file:
        buffer = bytearray(2**20)
        return sum(iter(lambda: file.readinto(buffer), 0))


def read_sky(path: Path) -> int:
    return len(hl.read_sources(path, survey="kids-1000", footprint=kids_file.NORTH))


def from_disk(read: Callable[[Path], int], path: Path) -> tuple[float, int]:
    """The time to `read` a file of which the system remembers nothing, as on its first use."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.perf_counter()
    result = read(path)
    return time.perf_counter() - start, result


def peak_memory(path: Path) -> float:
    """The most that a new process holds while it reads the sky, in GB."""
    read_sky(path)
    return peak_gigabytes()


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path, near = Path(folder, "wide.fits"), ROWS // 4
        fields = {kids_file.NORTH: near, kids_file.SOUTH: ROWS - near}
        kids_file.write(path, kids_file.unlensed(fields))
        ours_cached, kept = best_time(lambda: read_sky(path), budget=1)
        theirs_cached, size = best_time(lambda: read_bytes(path), budget=1)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peak = pool.submit(peak_memory, path).result()
        ours, theirs = from_disk(read_sky, path)[0], from_disk(read_bytes, path)[0]
    check = agree(kept - near, 0, "{} rows amiss") + f"; {peak:.2f} GB of memory"
    work = f"GAMA's sky out of a FITS file of {size / 1e9:.1f} GB"
    yield row(work, "reading its bytes from disk", ours, theirs, check)
    yield row(work, "reading them from memory", ours_cached, theirs_cached, check)


if __name__ == "__main__":
    print(*measure(), sep="\n")
