"""Every other piece of work in Python, on a tiny input, a usual one and ten times that."""

import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.table import Table

import halolib as hl
from benchmarks.timing import SCALES, Cost, best_time, growth_row
from halolib.groups import quenched_fraction
from halolib.lensing import unlensed_sources

EDGES = np.geomspace(0.07, 7, 16) * u.Mpc
Job = Callable[[], object]


def patch(scale: float) -> hl.Footprint:
    """A field of `scale` × 180 deg², across RA = 0."""
    half = np.sqrt(180 * scale) / 2
    return hl.Footprint([(360 - half, half, -half, half)])


def reading(scale: float, folder: Path) -> Iterator[tuple[str, Job]]:
    table = unlensed_sources(patch(scale), n=int(100_000 * scale))
    table.meta.clear()
    formats = {"fits": "fits", "parquet": "parquet", "csv": "ascii.csv", "ecsv": "ascii.ecsv"}
    for suffix, name in (formats | {"txt": "ascii.basic"}).items():
        table.write(path := folder / f"shapes.{suffix}", format=name, overwrite=True)
        yield (
            f"read 100,000 sources from .{suffix}",
            lambda path=path: hl.read_sources(path, kind="shear", x_axis="east"),
        )


def groups(scale: float) -> Iterator[tuple[str, Job]]:
    seeds = iter(np.random.default_rng().integers(2**31, size=1000).tolist())  # so none is cached

    def cone() -> hl.mocks.LightCone:
        return hl.mocks.light_cone("alder", "gama1", next(seeds), patch(scale))

    yield "a mock of 180 deg²", cone
    mock = cone()
    yield (
        "find its groups",
        lambda: hl.find_groups(mock.galaxies, mock.survey, cosmology=mock.cosmology),
    )
    yield (
        "measure its groups",
        lambda: hl.measure_groups(mock.galaxies, mock.cosmology, 3, mock.survey),
    )
    table = hl.measure_groups(mock.galaxies, mock.cosmology)
    yield "estimate their masses", lambda: hl.estimate_masses(table)
    centres = table[table["n_members"] >= 5]["ra", "dec", "z"]
    yield (
        "find members about those of five or more",
        lambda: hl.find_members(mock.galaxies, centres),
    )

    table["truth"] = mock.galaxies["log_m200c_true"][table["central_row"]]
    table = table[np.random.default_rng(0).integers(len(table), size=int(10_000 * scale))]
    yield "virial calibration by MCMC, 10,000 groups", lambda: hl.calibrate_virial(table, "truth")
    yield "combined estimator, 10,000 groups", lambda: hl.calibrate_combined(table, "truth")
    grid = np.linspace(8, 12, 81), np.linspace(11.5, 15, 71)
    x, y = np.random.default_rng(0).normal([10, 13], 0.6, (int(30_000 * scale), 2)).T
    yield (
        "quenched fractions by KDE, 30,000 galaxies",
        lambda: quenched_fraction(x, y, x > 10.3, grid),
    )

    giant = Table(
        np.random.default_rng(0).normal(size=(int(10_000 * scale), 4)),
        names=["ra", "dec", "z", "mag"],
    )
    giant["z"], giant["mag"], giant["group_id"] = 0.05 + giant["z"] / 300, 18 + giant["mag"], 1
    yield "measure one cluster of 10,000 members", lambda: hl.measure_groups(giant)


def lensing(scale: float) -> Iterator[tuple[str, Job]]:
    rng, footprint = np.random.default_rng(0), patch(scale)
    lenses = Table(footprint.sample(int(4500 * scale), rng), names=["ra", "dec"])
    lenses["z"], lenses["r50"] = rng.uniform(0.05, 0.4, len(lenses)), 0.2
    lenses["log_mass_guess"] = masses = rng.normal(13.8, 0.4, len(lenses))
    model = hl.PowerLaw(log_mass_guess=13.8)
    yield (
        "simulate shapes: 4,500 lenses on 180 deg²",
        lambda: hl.simulate_sources(lenses, masses, footprint),
    )
    sources = hl.simulate_sources(lenses, masses, footprint, hl.Systematics())
    yield "compress them", lambda: hl.LensingLikelihood(lenses, sources)
    likelihood = hl.LensingLikelihood(lenses, sources)
    yield "fit a power law", lambda: likelihood.fit(model)
    fit = likelihood.fit(model, as_limits=True)
    yield "its random catalogues, 64 of them", lambda: likelihood.calibrate(fit, n=64)
    yield "its posterior", lambda: likelihood.sample(fit)
    yield "the same fit, with its limits", lambda: likelihood.fit(model, as_limits=True).limits(0.9)
    yield "the marginal fit", lambda: likelihood.marginalise(model)
    yield (
        "stack, with covariance and bootstrap",
        lambda: hl.stack(lenses, sources, EDGES, covariance=True, bootstrap=40),
    )
    randoms = Table(footprint.sample(2 * len(lenses), rng), names=["ra", "dec"])
    randoms["z"] = np.tile(lenses["z"], 2)
    yield "stack with randoms", lambda: hl.stack(lenses, sources, EDGES, randoms=randoms)
    binned = hl.ProfileLikelihood(lenses, hl.stack(lenses, sources, EDGES), two_halo=True)
    yield (
        "fit that profile, with scatter and a two-halo term",
        lambda: binned.fit(hl.PowerLaw(), mass_scatter=0.3, as_limits=True),
    )

    deep = unlensed_sources(patch(0.005), "lsst", n=int(560_000 * scale))
    cluster = Table(rows=[(0.0, 0.0, 0.15, 1.0, 15.3)], names=lenses.colnames)
    yield "compress one cluster over 560,000 sources", lambda: hl.LensingLikelihood(cluster, deep)
    near = lenses[:20].copy()
    near["ra"], near["dec"] = patch(0.005).sample(20, rng)
    near["z"] = rng.uniform(0.003, 0.01, 20)
    yield (
        "compress 20 lenses at z < 0.01 that each cover them all",
        lambda: hl.LensingLikelihood(near, deep),
    )


def cost(job: Job, scale: float) -> Cost:
    """A job's best time, and the most memory that it allocates through Python, NumPy and numba."""
    seconds = best_time(job, 0.3, once=3 if scale > 1 else 20)[0]
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Cost(seconds, peak)


def measure() -> Iterator[dict[str, str]]:
    costs: dict[str, list[Cost]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for scale in SCALES:
            for jobs in reading(scale, Path(folder)), groups(scale), lensing(scale):
                for name, job in jobs:
                    costs.setdefault(name, []).append(cost(job, scale))
                    print(scale, name, costs[name][-1], file=sys.stderr)
    for name, each in costs.items():
        yield growth_row(name, each)
