"""Commands and chapters on a user's own files, at three sizes. Linux only."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import halolib as hl
from benchmarks.timing import SCALES, Cost, growth_row
from benchmarks.untuned import patch

#: A child's peak memory starts from its parent's, so a small process stands between.
WATCHER = """\
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
MAG_LIMIT = 19.4


def write_files(scale: float, folder: Path) -> None:
    """A mock survey's galaxies, its groups, and the shapes behind it."""
    mock = hl.samples.mock_sample("birch", "gama1", 41, patch(scale), found=True)
    galaxies = mock.galaxies["group_id", "ra", "dec", "z", "mag", "log_stellar_mass"]
    hl.write_table(galaxies, folder / "galaxies.fits")
    groups = hl.measure_groups(galaxies, survey=mock.survey)
    hl.write_table(groups, folder / "groups.fits")
    hl.write_table(groups[groups["n_members"] >= 4]["ra", "dec", "z"], folder / "centres.fits")
    haloes = mock.haloes[mock.haloes["log_m200m"] > 12.5]
    shapes = hl.simulate_sources(haloes["ra", "dec", "z"], haloes["log_m200m"], mock.footprint)
    hl.write_table(shapes, folder / "shapes.fits")


def commands(scale: float) -> dict[str, list[str]]:
    """The arguments of each command, by its name in the table."""
    area, box = patch(scale).area, patch(scale).boxes[0]
    survey = ["--area", str(area), "--mag-limit", str(MAG_LIMIT)]
    masses = {
        "--find-groups": ["galaxies.fits", "--find-groups", *survey],
        "--centres": ["galaxies.fits", "--centres", "centres.fits", *survey],
        "--properties": ["groups.fits", "--properties"],
    }
    galaxies, shapes = {"catalogue": "galaxies.fits"}, {"shapes": "shapes.fits"}
    lensing = {"catalogue": "groups.fits"} | shapes
    chapters = {
        "your_catalogue": {"galaxies": "galaxies.fits"} | shapes,
        "recommended_mass": galaxies,
        "clusters": galaxies,
        "halo_mass_function": galaxies | {"fields": json.dumps([box]), "mag_limit": str(MAG_LIMIT)},
        "likelihood": lensing,
        "stacked_profiles": lensing,
        "random_catalogues": lensing,
        "marginal_likelihood": lensing,
    }
    result = {
        f"masses {how}": ["masses", *words, "-o", "out.fits"] for how, words in masses.items()
    }
    for chapter, parameters in chapters.items():
        words = [word for name, value in parameters.items() for word in ("-p", name, value)]
        result[f"run {chapter}"] = ["run", chapter, *words]
    return result


def cost(arguments: list[str], folder: Path) -> Cost:
    """A command's time, and the peak memory of its largest process."""
    command = [sys.executable, "-c", WATCHER, Path(sys.executable).with_name("halolib"), *arguments]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode:
        print(done.stderr, file=sys.stderr)
        if "Traceback" in done.stderr:
            raise SystemExit(f"halolib {' '.join(arguments)} failed.")
    return Cost(seconds, int(done.stdout), refused=done.returncode != 0)


def measure() -> Iterator[dict[str, str]]:
    costs: dict[str, list[Cost]] = {}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            write_files(scale, Path(folder))
            for name, arguments in commands(scale).items():
                costs.setdefault(name, []).append(cost(arguments, Path(folder)))
                print(scale, name, costs[name][-1], file=sys.stderr)
    for name, each in costs.items():
        yield growth_row(f"`halolib {name}`", each)
