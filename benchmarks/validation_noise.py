"""Do lensing errors match the scatter, with structure along the line of sight and without?"""

import sys
from collections.abc import Iterator

import numpy as np

import halolib as hl
from benchmarks.validation import row
from halolib import lensing
from tests.lensing import skies

EDGES = [0.1, 0.3, 1, 2, 4]
#: The width in degrees, the lenses, their log mass and the sources per arcmin².
FIELDS = {"one cluster": (0.8, 1, 15.2, 8), "120 groups": (1.2, 120, 13.9, 6)}


def listed(ratios: np.ndarray) -> str:
    return ", ".join(f"{ratio:.2f}" for ratio in np.atleast_1d(ratios))


def simulated_fields(surveys: int) -> Iterator[dict[str, str]]:
    """The structure is three times the usual power, as these sources are sparser than COSMOS's."""
    for name, (width, n, log_mass, density) in FIELDS.items():
        rng = np.random.default_rng(1)
        lenses = skies.groups(width, n, rng, log_mass=log_mass)
        table = skies.lensed(lenses, width, density, rng)
        lenses["log_proxy"] = lenses["true"]
        model = hl.PowerLaw(log_proxy=log_mass).fixing(log_proxy=1) if n > 1 else hl.PowerLaw()
        for sky, strength in {"GalSim's structure": 3, "shape noise alone": 0}.items():
            values, errors, shape_errors = [], [], []
            for seed in range(surveys):
                shear = skies.cosmic_shear(table, width, seed, strength) if strength else (0, 0)
                sources = skies.noisy(table, rng, shear)
                cuts = hl.Cuts.annulus(0.3, 2)
                fit = hl.LensingLikelihood(lenses, sources, cuts, boost=False).fit(model)
                profile = hl.stack(lenses, sources, EDGES, boost=False)
                values.append([fit.values["log_mass"], *profile["delta_sigma"]])
                errors.append([fit.errors["log_mass"], *profile["error"]])
                shape_errors.append(profile["error_shape"])
            pulls = (values - np.mean(values, axis=0)) / np.array(errors)
            ratios, chance = pulls.std(axis=0, ddof=1), (2 * surveys) ** -0.5
            before = np.std(values, axis=0, ddof=1)[1:] / np.mean(shape_errors, axis=0)
            measured = f"fit {listed(ratios[0])}; rings {listed(ratios[1:])}; each ± {chance:.2f}"
            measured += f" (over shape noise: {listed(before)})" * bool(strength)
            yield row(f"scatter over error: {name}, {sky}", measured, "0.9 to 1.1")


def cosmos(sets: int) -> Iterator[dict[str, str]]:
    sample = hl.samples.lens_sample("cosmos")
    pulls = []
    for seed in range(sets):
        moved = lensing.random_centres(sample.lenses, sample.footprint, seed)
        value, error = lensing.amplitude(sample.likelihood(lenses=moved, boost=False), 13.4)
        profile = hl.stack(moved, sample.sources, [0.1, 0.3, 1, 3], False, boost=False)
        pulls.append([value / error, *(profile["delta_sigma"] / profile["error"])])
    ratios = np.std(pulls, axis=0, ddof=1)
    measured = (
        f"fit {listed(ratios[0])}; rings {listed(ratios[1:])}; each ± {(2 * sets) ** -0.5:.2f}"
    )
    yield row("scatter over error: random centres in COSMOS", measured, "0.8 to 1.2")


def null_tests(clusters: int) -> Iterator[dict[str, str]]:
    """The likelihood chapter's test, on flawless clusters: eight random centres in one stack."""
    rng, pulls = np.random.default_rng(2), []
    lens = skies.groups(0.5, 1, rng, log_mass=14.9)
    table = skies.lensed(lens, 0.5, 20, rng)
    for seed in range(clusters):
        elsewhere = lensing.random_centres(lens, skies.square(0.5), seed, copies=8)
        sources = skies.noisy(table, rng)
        null = hl.stack(elsewhere, sources, [0.1, 0.3, 1, 2], False, boost=False)
        template = 1 / null["r"].value
        weights = np.linalg.solve(null.meta["covariance"], template)
        pulls.append(weights @ null["delta_sigma"].value / np.sqrt(weights @ template))
    measured = f"{np.sum(np.abs(pulls) > 3)} of {clusters}; scatter over error {np.std(pulls):.2f}"
    yield row("single clusters that fail the null test at 3σ", measured, "0 or 1")


def measure(surveys: int = 150) -> Iterator[dict[str, str]]:
    yield from simulated_fields(surveys)
    yield from cosmos(surveys // 3)
    yield from null_tests(60)


if __name__ == "__main__":
    for result in measure(*map(int, sys.argv[1:])):
        print(*result.values(), sep=" | ", flush=True)
