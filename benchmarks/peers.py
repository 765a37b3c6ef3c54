"""halolib beside the other ways to do the same work, with a check that the answers agree."""

import os
from collections.abc import Iterator

import astropy.units as u
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table

import halolib as hl
from benchmarks.plain import PlainLikelihood
from benchmarks.timing import Row, agree, best_time, paper_sample, race, row
from halolib.catalogues.gama import gama_galaxies
from halolib.catalogues.sources import source_arrays


def likelihood_rows(sample: hl.samples.LensSample, size: str) -> Iterator[Row]:
    likelihood, linear = sample.likelihood(), sample.likelihood(reduced_shear=False)
    plain, fit = PlainLikelihood(sample, linear), linear.fit(sample.model)
    (ours, _), (theirs, ts) = race(
        lambda: likelihood.ts(fit.log_masses), lambda: plain.ts(fit.log_masses)
    )
    check = agree(ts - fit.ts, 0.05, "TS within {:.1g}")
    yield row(f"one likelihood step, {size}", "NumPy pair sum", ours, theirs, check)
    if size != "paper size":
        return

    rng, start = np.random.default_rng(0), list(fit.values.values())
    reduced = likelihood.fit(sample.model)
    shapes = plain.random_shapes(fit.log_masses, rng)
    (making, _), (fitting, minuit), (ours, _) = race(
        lambda: plain.random_shapes(fit.log_masses, rng),
        lambda: plain.fit(start, shapes),
        lambda: likelihood.calibrate(reduced, n=1000, progress=False),
    )
    difference = np.abs(np.subtract(plain.fit([13.4, 1.0]).values, start)).max()
    check = agree(difference, 0.003, "parameters within {:.1g}")
    theirs = making + fitting * 35 / minuit.nfcn
    peer = "NumPy and Minuit, 35 steps"
    yield row("one random catalogue, made and fitted", peer, ours / 1000, theirs, check)


def stack_row(sample: hl.samples.LensSample, size: str) -> Row:
    from dsigma.jackknife import compute_jackknife_fields, jackknife_resampling
    from dsigma.precompute import precompute
    from dsigma.stacking import excess_surface_density

    cosmology, shapes = sample.cosmology, source_arrays(sample.sources)
    edges = np.geomspace(0.05, 5, 16) / cosmology.h * u.Mpc
    columns = [
        shapes.ra,
        shapes.dec,
        shapes.z,
        shapes.z - 0.3,
        shapes.e1,
        -shapes.e2,
        shapes.weight,
    ]
    sources = Table(columns, names=["ra", "dec", "z", "z_l_max", "e_1", "e_2", "w"])

    def dsigma(nside: int) -> np.ndarray:
        lenses = Table({name: np.array(sample.lenses[name]) for name in ("ra", "dec", "z")})
        lenses["w_sys"] = 1.0
        precompute(lenses, sources, edges, cosmology=cosmology, nside=nside, n_jobs=os.cpu_count())
        compute_jackknife_fields(lenses, 100, weights=np.sum(lenses["sum 1"], axis=1))
        jackknife_resampling(excess_surface_density, lenses)
        return np.array(excess_surface_density(lenses)) * cosmology.h / shapes.response[0]

    nside = min((128, 256), key=lambda n: best_time(lambda: dsigma(n), once=0)[0])
    (ours, profile), (theirs, expected) = race(
        lambda: hl.stack(sample.lenses, sample.sources, edges), lambda: dsigma(nside)
    )
    difference = np.abs((profile["delta_sigma"] - expected) / profile["error"]).max()
    check = agree(difference, 0.01, "within {:.1g} of the error")
    work = f"stacked ΔΣ with its covariance, {size}"
    return row(work, "dsigma with its jackknife", ours, theirs, check)


def groups_row() -> Row:
    from nessie import FlatCosmology, RedshiftCatalog

    galaxies, cosmology = gama_galaxies(), FlatLambdaCDM(100, 0.25)
    ours, groups = best_time(
        lambda: hl.estimate_masses(hl.measure_groups(galaxies, cosmology, 2, survey="gama"))
    )
    ra, dec, z, mag = (
        np.ma.filled(galaxies[name], 19.0).data for name in ("ra", "dec", "z", "mag")
    )
    ra, dec, z = np.array(ra), np.array(dec), np.maximum(z, 1e-4)
    catalogue = RedshiftCatalog(ra, dec, z, np.ones_like, FlatCosmology(1.0, 0.25))
    catalogue.group_ids = np.array(np.ma.filled(galaxies["group_id"], -1))
    absolute = np.clip(hl.GAMA.absolute_magnitude(np.array(mag), z, cosmology), -30, -5)
    theirs, table = best_time(lambda: catalogue.calculate_group_table(absolute, np.zeros(len(z))))
    sigma = dict(zip(table["group_id"], table["velocity_dispersion_gap"], strict=True))
    same = np.isclose([sigma[i] for i in groups["group_id"]], groups["sigma_v"], rtol=0.005)
    agree(1 - same.mean(), 0.02, "{:.1%} of the dispersions")
    check = f"σ within 0.5% for {same.mean():.1%}"
    return row("GAMA's groups: properties, neighbours and masses", "nessie", ours, theirs, check)


def nfw_row() -> Row:
    import pyccl

    rng, halo = np.random.default_rng(0), hl.NFW()
    log_mass, z = rng.uniform([12, 0.05], [15, 0.5], (4500, 2)).T
    r = 10 ** rng.uniform(-1.5, 0.5, (4500, 223))
    ours, answer = best_time(lambda: halo.excess_surface_density(r, log_mass[:, None], z[:, None]))

    theirs = pyccl.Cosmology(Omega_c=0.25, Omega_b=0.05, h=0.7, sigma8=0.8, n_s=0.96)
    profile = pyccl.halos.HaloProfileNFW(
        mass_def="200m",
        concentration=pyccl.halos.ConcentrationDuffy08(mass_def="200m"),
        projected_analytic=True,
        cumul2d_analytic=True,
        truncated=False,
    )

    def ccl() -> np.ndarray:
        lenses = zip(r * (1 + z[:, None]), 10**log_mass, 1 / (1 + z), strict=True)
        rows = [
            profile.cumul2d(theirs, *lens) - profile.projected(theirs, *lens) for lens in lenses
        ]
        return np.array(rows) * (1 + z[:, None]) ** 2 / 1e12

    seconds, expected = best_time(ccl)
    difference = np.percentile(np.abs(expected / answer.value - 1), 99.9)
    check = agree(difference, 1e-3, "within {:.1g}")
    return row("NFW ΔΣ for 10⁶ pairs", "pyccl", ours, seconds, check)


def measure() -> Iterator[Row]:
    for depth, size in [(1, "paper size"), (10, "10× the sources")]:
        sample = paper_sample(depth)
        yield from likelihood_rows(sample, size)
        yield stack_row(sample, size)
    yield groups_row()
    yield nfw_row()
