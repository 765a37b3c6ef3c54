"""Six chapters on a 2 GB file in KiDS-1000's layout.

python -m benchmarks.kids_layout [FILE [CHAPTER...]]

colossus lenses the shapes, behind GAMA's groups, with M200m in proportion to luminosity. Each
chapter must give that relation back, name the file, and stay under 2 GB. A FILE is kept, or used
if it is there.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from astropy.table import Table

import halolib as hl
from benchmarks import kids_file
from halolib.cosmology import DEFAULT_COSMOLOGY, distance_modulus
from halolib.published import from_paper, to_paper

#: log M200m in Msun at Han's pivot. The slope is 1.
LOG_MASS = 13.55
PIVOT = float(from_paper(2e11, "luminosity", DEFAULT_COSMOLOGY))
#: The central galaxy's log stellar mass there, and the slope of the halo's mass against it.
LOG_STARS, STELLAR_SLOPE = 11.1, 2.0

#: What a chapter found, and its error, less the input.
Offset = tuple[float, float]


def make(shapes: Path, stellar_masses: Path) -> None:
    sample = hl.samples.lens_sample("gama", n=100)
    groups, members = sample.lenses, sample.parent.galaxies
    log_mass = LOG_MASS + np.log10(np.asarray(groups["luminosity"]) / PIVOT)
    galaxies = kids_file.unlensed({kids_file.NORTH: 2_000_000, kids_file.SOUTH: 500_000})
    kids_file.lens(galaxies, groups, log_mass, sample.cosmology)
    kids_file.write(shapes, galaxies)

    magnitude = members["mag"].data - distance_modulus(
        np.maximum(members["z"], 0.002), sample.cosmology
    )
    stars = np.clip(2.2 - 0.4 * np.asarray(magnitude), 6, 12.5)
    stars[groups["central_row"]] = LOG_STARS + (log_mass - LOG_MASS) / STELLAR_SLOPE
    # Without some scatter, stellar mass and luminosity could not be fitted together.
    stars += np.random.default_rng(0).normal(0, 0.03, len(stars))
    Table({"CATAID": members["CATAID"], "logmstar": stars}).write(stellar_masses, overwrite=True)


def of_fit(table: Table) -> Offset:
    (row,) = table[table["parameter"] == "log_mass"]
    return row["value"] - LOG_MASS, row["error"]


def of_table_1(table: Table) -> Offset:
    offset, error = of_fit(table[table["relation"] == "luminosity"])
    return from_paper(offset, "log_mass", DEFAULT_COSMOLOGY), error


def of_estimators(table: Table) -> Offset:
    (printed,) = table["this run"][table["relation"] == "$L$"]
    words = printed.split()
    return float(words[0]) - to_paper(LOG_MASS, "log_mass", DEFAULT_COSMOLOGY), float(words[-1])


def of_ratio(table: Table) -> Offset:
    return table["log_mass_to_light"][0] - LOG_MASS + np.log10(PIVOT), table["error"][0]


def of_stellar_bins(points: Table) -> Offset:
    points = points[points["detected"]]
    offsets = points["value"] - LOG_MASS - STELLAR_SLOPE * (points["x"] - LOG_STARS)
    weights = points["error"] ** -2.0
    return np.average(offsets, weights=weights), weights.sum() ** -0.5


#: Each chapter's result table, and how to find in it the mass before any correction for scatter.
CHAPTERS: dict[str, tuple[str, Callable[[Table], Offset]]] = {
    "likelihood": ("fit", of_fit),
    "random_catalogues": ("correction", of_fit),
    "scaling_relations": ("table1_parameters", of_table_1),
    "lensing_estimators": ("estimators", of_estimators),
    "mass_to_light": ("overall", of_ratio),
    "stellar_halo_relation": ("groups_points", of_stellar_bins),
}


def run(chapter: str, shapes: Path, stellar_masses: Path, out: Path) -> dict[str, str]:
    command = [str(Path(sys.executable).with_name("halolib")), "run", chapter, "-o", str(out)]
    command += ["-p", "shapes", str(shapes), "-p", "shape_options", "{survey: kids-1000}"]
    if chapter in ("scaling_relations", "lensing_estimators", "stellar_halo_relation"):
        command += ["-p", "stellar_masses", str(stellar_masses)]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)  # with its kernel's usage
    seconds, memory = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
    if status:
        return {"chapter": chapter, "passes": "no: it failed"}
    name, recovered = CHAPTERS[chapter]
    offset, error = recovered(Table.read(out / f"{chapter}_{name}.ecsv"))
    named = shapes.name in (out / f"{chapter}.html").read_text("utf-8")
    return {
        "chapter": chapter,
        "log M, less the input": f"{offset:+.3f} ± {error:.3f}",
        "memory": f"{memory:.2f} GB",
        "time": f"{seconds:.0f} s",
        "passes": "yes" if abs(offset) < min(3 * error, 0.1) and named and memory < 2 else "no",
    }


def measure(kept: Path | None = None, chapters: tuple[str, ...] = ()) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        shapes = kept or Path(folder, "kids_like.fits")
        stellar_masses = shapes.with_name(f"{shapes.stem}_stellar_masses.fits")
        if not shapes.exists():
            # A child's peak memory starts from its parent's, so the file is made elsewhere.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(make, shapes, stellar_masses).result()
        for chapter in chapters or CHAPTERS:
            yield run(chapter, shapes, stellar_masses, Path(folder, "out"))


if __name__ == "__main__":
    rows = []
    for result in measure(Path(sys.argv[1]) if sys.argv[1:] else None, tuple(sys.argv[2:])):
        print(result, flush=True)
        rows.append(result)
    sys.exit(any(result["passes"] != "yes" for result in rows))
