"""What the sections share: a clock, a row of results, and a sample of Han et al.'s size."""

import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import halolib as hl

#: The commit of release 0.1.0.
RELEASE = "6b2c514"


@functools.cache
def baseline() -> Path:
    """The source of release 0.1.0: the folder ``HALOLIB_BASELINE``, or a copy from git."""
    if folder := os.environ.get("HALOLIB_BASELINE"):
        return Path(folder)
    folder = Path(tempfile.gettempdir(), f"halolib-{RELEASE}")
    if not folder.is_dir():
        subprocess.run(["git", "clone", "-q", Path(__file__).parents[1], folder], check=True)
        subprocess.run(["git", "checkout", "-q", RELEASE], cwd=folder, check=True)
    return folder


def best_time(work: Callable[[], Any], budget: float = 3.0, once: float = 20) -> tuple[float, Any]:
    """The shortest wall time of `work` in seconds, over as many runs as fit in `budget`.

    The first run, which may compile or load code, counts only if it takes over `once` seconds.
    """
    start = time.perf_counter()
    result, times = work(), []
    if (first := time.perf_counter() - start) > once:
        return first, result
    while sum(times) < budget and len(times) < 500:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def race(*works: Callable[[], Any]) -> list[tuple[float, Any]]:
    """`best_time` for each of `works`, taken in turns so that a busy moment favours none."""
    rounds = [[best_time(work, 0.5, once=3) for work in works] for _ in range(3)]
    return [min(times, key=lambda time: time[0]) for times in zip(*rounds, strict=True)]


def duration(seconds: float) -> str:
    """A time to two or three figures."""
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms" if seconds > 0.01 else f"{seconds * 1e3:.2g} ms"
    return f"{seconds:.3g} s" if seconds < 600 else f"{seconds / 60:.0f} min"


def paper_sample(depth: int = 1) -> hl.samples.LensSample:
    """4,500 of GAMA's groups, with `depth` × 560,000 simulated sources."""
    sample = hl.samples.lens_sample("gama", n=depth * 560_000)
    rows = np.random.default_rng(0).choice(len(sample.lenses), 4500, replace=False)
    return replace(sample, lenses=sample.lenses[np.sort(rows)])


Row = dict[str, str]


def row(work: str, peer: str, ours: float, theirs: float, agreement: str) -> Row:
    return {
        "work": work,
        "against": peer,
        "halolib": duration(ours),
        "peer": duration(theirs),
        "ratio": f"{theirs / ours:.3g}×" if theirs < 999 * ours else f"{theirs / ours:,.0f}×",
        "agreement": agreement,
    }


#: The sizes at which work is timed, over its usual one.
SCALES = (0.01, 1, 10)


@dataclass(frozen=True)
class Cost:
    """The time that some work took, its peak memory in bytes, and whether it ended in a refusal."""

    seconds: float
    memory: float
    refused: bool = False

    def __str__(self) -> str:
        megabytes = self.memory / 1e6
        size = f"{megabytes:,.0f}" if megabytes > 10 else f"{megabytes:.2g}"
        return f"{duration(self.seconds)}, {size} MB" + " (refused)" * self.refused


def growth_row(work: str, costs: Sequence[Cost]) -> Row:
    """The `costs` at each of the `SCALES`, and the factors by which the last exceeds the usual."""
    tiny, usual, large = costs
    growth = f"{large.seconds / usual.seconds:.1f}×, {large.memory / usual.memory:.1f}×"
    return {
        "work (usual size)": work,
        "÷ 100": str(tiny),
        "usual": str(usual),
        "× 10": str(large),
        "growth": growth,
    }


def agree(difference: float, tolerance: float, text: str) -> str:
    if not abs(difference) <= tolerance:
        raise SystemExit(f"The answers differ: {text.format(abs(difference))}")
    return text.format(abs(difference))


def peak_gigabytes() -> float:
    """This process's peak memory, on Linux. `resource` would give its parent's, if larger."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
