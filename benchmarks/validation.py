"""The statistical checks that are too long for the test suite."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

import halolib as hl
from benchmarks.timing import paper_sample
from halolib.groups.han import han_relations
from halolib.lensing.systematics import NO_SYSTEMATICS

SURVEYS = 200


def row(check: str, measured: str, expected: str) -> dict[str, str]:
    return {"check": check, "measured": measured, "expected": expected}


def random_catalogues() -> Iterator[dict[str, str]]:
    sample = paper_sample()
    paper = han_relations(sample.cosmology)["luminosity_mass_ratio"]
    model = hl.PowerLaw(**paper.pivots).fixing(**paper.fixed)
    masses = paper.log_m200m(sample.lenses, corrected=False)

    def calibrate(systematics: hl.Systematics, **changes: object):
        likelihood = sample.likelihood(**changes).noise_free(masses)
        return likelihood.calibrate(likelihood.fit(model), systematics, 1000, progress=False)

    clean = calibrate(NO_SYSTEMATICS)
    bias = f"{clean.bias['log_mass']:+.3f} ± {clean.monte_carlo_errors['log_mass']:.3f}"
    yield row("no systematics: bias in log mass", bias, "0")
    ratio = clean.spread["log_mass"] / clean.fit.errors["log_mass"]
    yield row("no systematics: scatter over the Hessian's error", f"{ratio:.2f}", "0.9 to 1.1")
    p = stats.kstest(clean.delta_ts, stats.chi2(1).cdf).pvalue
    measured = f"b = {clean.dilution:.2f}, Kolmogorov–Smirnov p = {p:.2f}"
    yield row("no systematics: 2 ln[L(best)/L(input)] against χ²", measured, "b = 1")

    doubled = sample.sources.copy()
    doubled["z_err"] *= 2
    photo_z, more = replace(NO_SYSTEMATICS, photo_z=True), "more than the row above"
    for name, systematics, expected, changes in [
        ("photo-z errors", photo_z, "+0.02 (Han 5.1)", {}),
        ("photo-z errors, doubled", photo_z, more, {"sources": doubled}),
        ("centre offsets", replace(NO_SYSTEMATICS, centre_offset=0.2), "+0.08 (Han 5.1)", {}),
        ("centre offsets, doubled", replace(NO_SYSTEMATICS, centre_offset=0.4), more, {}),
        ("0.5 dex of scatter", replace(NO_SYSTEMATICS, mass_scatter=0.5), "−0.17 (Han 5.1)", {}),
        ("all three", hl.Systematics(), "−0.09 (Han 5.1)", {}),
        ("0.7 dex of scatter", replace(NO_SYSTEMATICS, mass_scatter=0.7), "−0.32 (Han 5.1)", {}),
        ("all three, with 0.7 dex", hl.Systematics(mass_scatter=0.7), "above the row before", {}),
    ]:
        result = calibrate(systematics, **changes)
        bias = f"{result.bias['log_mass']:+.3f} ± {result.monte_carlo_errors['log_mass']:.3f}"
        yield row(f"bias Δ from {name}", bias.replace("-", "−"), expected)


def marginal_fits() -> Iterator[dict[str, str]]:
    """Whole simulated surveys of a twelfth of the paper's area, with as many sources as it has."""
    sample = hl.samples.lens_sample("gama", n=1000)
    footprint = hl.Footprint([(129, 132, -2, 3)])
    inside = footprint.contains(sample.lenses["ra"], sample.lenses["dec"])
    lenses = hl.read_lenses(sample.lenses[inside])
    truth, fits = sample.truth["log_mass"], []
    masses = replace(sample, lenses=lenses).input_masses
    for seed in range(SURVEYS):
        sources = hl.simulate_sources(
            lenses, masses, footprint, hl.Systematics(), n=560_000, thin=20, seed=seed
        )
        likelihood = hl.LensingLikelihood(lenses, sources, hl.Cuts(footprint=footprint))
        result = likelihood.marginalise(sample.model, seed=seed)
        plain = likelihood.fit(sample.model)
        fits.append(
            (result.values["log_mass"], result.errors["log_mass"], plain.values["log_mass"])
        )
    marginal, errors, plain = np.transpose(fits)
    for name, offset, expected in [
        ("marginal", marginal - truth, "within 0.03"),
        ("plain", plain - truth, "high"),
    ]:
        measured = (
            f"mean {offset.mean():+.3f} ± {stats.sem(offset):.3f}, median {np.median(offset):+.3f}"
        )
        yield row(f"{name} fit minus the true amplitude", measured.replace("-", "−"), expected)
    covered = np.mean(np.abs(marginal - truth) < errors)
    yield row("marginal fit: coverage of the 68% interval", f"{covered:.0%}", "61% to 75%")


def measure() -> Iterator[dict[str, str]]:
    yield from random_catalogues()
    yield from marginal_fits()
