"""Fit and stack 50 million sources from a folder of tiles, in a process whose memory is watched."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import astropy.units as u
import numpy as np

import halolib as hl
from benchmarks.timing import duration, peak_gigabytes

TILES, TILE_ROWS = 50, 1_000_000


def write_tiles(folder: Path) -> None:
    """Each tile is a strip of one GAMA field, of the same depth."""
    sample = hl.samples.lens_sample("gama", n=1000)
    masses = sample.input_masses
    for tile in range(TILES):
        start, stop, *dec = sample.footprint.boxes[tile % 3]
        strips = np.linspace(start, stop, len(range(tile % 3, TILES, 3)) + 1)
        strip = hl.Footprint([(*strips[tile // 3 :][:2], *dec)])
        sources = hl.simulate_sources(sample.lenses, masses, strip, n=TILE_ROWS, seed=tile)
        for name in ("z", "z_err", "e1", "e2", "sigma_e"):
            sources[name] = sources[name].astype(np.float32)
        hl.write_table(sources, folder / "tiles" / f"{tile:03}.parquet")
    hl.write_table(sample.lenses, folder / "lenses.ecsv")


def analyse(folder: Path) -> list[tuple[str, float, float, str]]:
    """Each step's name, its time, the process's peak memory so far in GB, and its result."""
    steps, clock = [], time.perf_counter()

    def done(name: str, result: str = "") -> None:
        nonlocal clock
        steps.append((name, time.perf_counter() - clock, peak_gigabytes(), result))
        clock = time.perf_counter()

    lenses, sources = hl.read_lenses(folder / "lenses.ecsv"), hl.stream_sources(folder / "tiles")
    done("check the catalogue", f"{len(sources):,} sources")
    likelihood = hl.LensingLikelihood(lenses, sources)
    fit = likelihood.fit(hl.PowerLaw(luminosity=4e11))
    done("compress and fit", f"{likelihood.n_pairs.sum():,} pairs, TS = {fit.ts:,.0f}")
    profile = hl.stack(lenses, sources, np.geomspace(0.05, 5, 16) / 0.7 * u.Mpc)
    done("stack", f"{profile['n_pairs'].sum():,} pairs")
    return steps


def measure() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        for job in write_tiles, analyse:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                steps = process.submit(job, Path(folder)).result()
    for name, seconds, memory, result in steps:
        yield {
            "step": name,
            "time": duration(seconds),
            "peak memory": f"{memory:.2f} GB",
            "result": result,
            "estimate for 10⁹ sources": duration(seconds * 1e9 / (TILES * TILE_ROWS)),
        }
