"""The coverage of binned fits and of limits, over many simulated surveys."""

from collections.abc import Iterator

import astropy.units as u
import numpy as np
from astropy.table import Table

import halolib as hl

FIELD = hl.Footprint([(150, 153, 0, 3)])
MODEL = hl.PowerLaw(luminosity=2e11)
TRUTH = {"log_mass": 14.5, "luminosity": 1.0}
EDGES = np.geomspace(0.15, 1.5, 6) * u.Mpc


def binned_lenses(seed=0, n=90):
    rng = np.random.default_rng(seed)
    lenses = Table(FIELD.sample(n, rng), names=["ra", "dec"])
    lenses["z"] = rng.uniform(0.15, 0.35, n)
    lenses["luminosity"] = 2e11 * 10 ** rng.normal(0, 0.35, n)
    lenses["bin"] = np.digitize(lenses["luminosity"], [2.5e11])
    return hl.read_lenses(lenses)


def survey(lenses, seed, **options):
    log_mass = TRUTH["log_mass"] + np.log10(lenses["luminosity"] / 2e11)
    return hl.simulate_sources(lenses, log_mass, FIELD, imaging="kids", seed=seed, **options)


def fit_stacks(lenses, sources):
    stacks = {
        label: hl.stack(lenses[lenses["bin"] == label], sources, EDGES, False, min_dz=0.1)
        for label in np.unique(lenses["bin"]).tolist()
    }
    return hl.ProfileLikelihood(lenses, stacks, two_halo=False).fit(MODEL)


def upper_limits(log_mass, surveys, n=3600):
    """The 95% upper limit of one halo at z = 0.2 in each survey, and its significance."""
    lens = hl.read_lenses({"ra": [150.0], "dec": [0.0], "z": [0.2]})
    field, cuts = hl.Footprint([(149.8, 150.2, -0.2, 0.2)]), hl.Cuts.annulus(0.1, 2)
    for seed in range(surveys):
        sources = hl.simulate_sources(lens, log_mass, field, imaging="kids", n=n, seed=seed)
        likelihood = hl.LensingLikelihood(lens, sources, cuts, structure=False)  # too small to tell
        fit = likelihood.fit(hl.PowerLaw(), as_limits=True)
        yield fit.limits(0.9)["log_mass"][1], fit.significance


def measure() -> Iterator[dict[str, str]]:
    def row(check, measured, expected):
        return {"check": check, "measured": measured, "expected": expected}

    fits = []
    for seed in range(160):
        lenses = binned_lenses(seed)
        fits.append(fit_stacks(lenses, survey(lenses, seed, n=40_000)))
    for name, truth in TRUTH.items():
        misses = np.array([fit.values[name] - truth for fit in fits])
        covered = np.mean(np.abs(misses) < [fit.errors[name] for fit in fits])
        measured = f"{covered:.0%}; median error {np.median(misses):+.3f}"
        yield row(f"stacks, then a binned fit: 68% coverage of {name}", measured, "61% to 75%")
    for log_mass, depth in [(13.7, 1), (13.7, 3), (13.0, 1), (14.5, 1)]:
        surveys = 250 if log_mass == 13.7 else 100
        limits, sigmas = np.transpose(list(upper_limits(log_mass, surveys, 3600 * depth)))
        measured = f"{np.mean(limits < log_mass):.1%} of {surveys}, at {np.median(sigmas):.1f}σ"
        expected = "2% to 8%" if log_mass == 13.7 else "at most 8%"
        check = f"95% limits below a halo of log M = {log_mass}, at {depth}× KiDS's density"
        yield row(check, measured, expected)


if __name__ == "__main__":
    for result in measure():
        print(result)
