"""Train the recommended mass, and measure every estimator's intervals and accuracy.

    HALOLIB_DATA=FOLDER python scripts/train_recommended.py

It writes recommended_mass.ecsv, estimator_intervals.ecsv and estimator_scores.ecsv in data/, in
about five minutes. Run it again after changing the mocks, the finders or the features, and then
run scripts/describe_estimators.py.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from simulated_groups import SEED, UNIVERSES, simulated_groups

import halolib as hl
from halolib.catalogues.columns import floats
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.groups.accuracy import (
    MULTIPLICITY_BINS,
    Intervals,
    accuracy,
    coverage,
    measure_intervals,
)
from halolib.groups.estimators import MEMBERSHIPS, published_intervals
from halolib.groups.features import (
    COLUMNS,
    LOG_PIVOT,
    H,
    feature_matrix,
    network_inputs,
    with_gaps,
)
from halolib.groups.network import Examples, Network
from halolib.groups.recommended import NetworkEstimator, feature_limits, scaled_residuals
from halolib.halos import convert_mass
from halolib.paths import resource
from halolib.seeds import random_stream

HIDDEN = (64, 48)
#: Training draws this many examples, this many times.
EXAMPLES, ROUNDS, RATE = 50_000, 140, 3e-3
#: Each universe's share of the examples. ECO has real N-body haloes, and SAGE has only a few.
UNIVERSE_SHARES = {"alder": 0.19, "birch": 0.19, "cedar": 0.19, "sage": 0.05, "eco": 0.38}
KIND_SHARES = {"found": 0.6, "true": 0.14, "members": 0.1, "field": 0.08, "rescaled": 0.08}
MULTIPLICITIES = {"2": (2, 2), "3-4": (3, 4), "5-9": (5, 9), "10+": (10, np.inf), "3+": (3, np.inf)}
PAPERS = {
    "virial": "log_m200c_virial",
    "calibrated": "log_m200c_calibrated",
    "top3": "log_m200c_top3",
    "luminosity": "log_m200m_luminosity",
}
_STARS = [name for name in COLUMNS if name.endswith("stellar_mass")]
_NEAR = [name for name in COLUMNS if name.startswith("near_")]
_LIGHT = [name for name in COLUMNS if name.startswith(("luminosity", "multiplicity"))]
#: The columns that each kind of catalogue lacks.
CATALOGUES = {
    "everything": [],
    "no stellar masses": _STARS,
    "no magnitudes": _LIGHT,
    "members only": _NEAR,
    "redshifts only": [*_STARS, *_LIGHT, *(n for n in _NEAR if "weight" in n or "rival" in n)],
    "dispersion alone": [name for name in COLUMNS if name != "sigma_v"],
}


def features_of(table: Table) -> np.ndarray:
    """The feature matrix of a table from `simulated_groups`."""
    return feature_matrix({name: floats(table, name) for name in COLUMNS})


def chances(table: Table) -> np.ndarray:
    """How often each group of one universe is shown. Rich groups are rare, and are favoured.

    That biases no answer for which the multiplicity is known.
    """
    n = floats(table, "n_members")
    chance = np.where(n < 3, 0.15, np.minimum(n / 3, 50) ** 0.6) * table["trained_on"]
    for kind, share in KIND_SHARES.items():
        if (rows := table["kind"] == kind).any():
            chance[rows] *= share / chance[rows].sum()
    return chance / chance.sum()


def train(tables: dict[str, Table]) -> NetworkEstimator:
    """A network trained on these universes, with its own intervals."""
    rng, table = random_stream(SEED, "training"), vstack(list(tables.values()))
    chance = np.concatenate([UNIVERSE_SHARES[name] * chances(t) for name, t in tables.items()])
    features, true = features_of(table), np.asarray(table["kind"] == "true")
    value, label = floats(table, "log_m200c_true") - LOG_PIVOT, floats(table, "is_fragment")

    def draw() -> Examples:
        rows = rng.permutation(np.repeat(np.arange(len(table)), rng.multinomial(EXAMPLES, chance)))
        inputs = network_inputs(with_gaps(features[rows], rng), true[rows])
        return Examples(inputs.astype(np.float32), value[rows], label[rows])

    chance /= chance.sum()
    network = Network.untrained(2 * features.shape[1] + 1, HIDDEN, rng)
    return NetworkEstimator(
        name="recommended",
        h=H,
        definition="200c",
        ranges={"z": (0.0, 0.55), "log_top3_stellar_mass": (8.0, 12.7)},
        network=network.trained(draw, ROUNDS, RATE, batch=512),
        limits=feature_limits(features[chance > 0]),
        stretch=Intervals([1], [1.0]),
    )


def benchmark(table: Table, membership: str) -> Table:
    """The groups of a universe's unperturbed catalogues."""
    return table[table["benchmark"] & (table["kind"] == membership)]


def stretch(tables: dict[str, Table], strangers: dict[str, NetworkEstimator]) -> Intervals:
    """The factor that makes the intervals hold in a universe that the network has never seen.

    It is the median of what the five universes need, so that no one of them sets it.
    """
    rng, needed = random_stream(SEED, "intervals"), []
    for name, table in tables.items():
        found = benchmark(table, "found")
        out = strangers[name].outputs(with_gaps(features_of(found), rng))
        residuals = scaled_residuals(out, floats(found, "log_m200c_true") - LOG_PIVOT)
        needed.append(measure_intervals([(floats(found, "n_members"), residuals)]))
    starts = np.array(MULTIPLICITY_BINS)
    factors = np.median([intervals(starts) for intervals in needed], axis=0)
    return Intervals(starts.tolist(), np.maximum(factors, 1).tolist())


def paper_masses(groups: Table, membership: str) -> dict[str, list[np.ndarray]]:
    """Each of the papers' estimates and its two bounds, as M200c."""
    masses, found = hl.estimate_masses(groups, membership=membership), {}
    for name, column in PAPERS.items():
        values = [floats(masses, column + end) for end in ("", "_lo", "_hi")]
        if np.isfinite(values[0]).any():
            z, definition = floats(groups, "z"), column[5:9]
            found[name] = [
                convert_mass(v, z, DEFAULT_COSMOLOGY, definition, "200c") for v in values
            ]
    return found


def paper_intervals(tables: dict[str, Table]) -> Table:
    """The papers' intervals. The two finders count equally: ECO's own, and ours on the rest.

    Those of true groups are for z < 0.1, where Van Kempen et al. calibrated on such groups.
    """
    rows = []
    for membership in MEMBERSHIPS:
        groups = {name: benchmark(table, membership) for name, table in tables.items()}
        if membership == "true":
            groups = {name: table[table["z"] < 0.1] for name, table in groups.items()}
        masses = {name: paper_masses(table, membership) for name, table in groups.items()}
        for estimator in PAPERS:
            names = [name for name in tables if estimator in masses[name]]
            samples = [
                (
                    floats(groups[name], "n_members"),
                    masses[name][estimator][0] - floats(groups[name], "log_m200c_true"),
                )
                for name in names
            ]
            own_finder = len(names) - 1 if membership == "found" else 1
            shares = [own_finder if name == "eco" else 1 for name in names]
            found = measure_intervals(samples, lopsided=True, shares=shares)
            ends = zip(found.n_members, found.half_width, found.offset, strict=True)
            rows += [(estimator, membership, *row) for row in ends]
    table = Table(rows=rows, names=("estimator", "membership", "n_members", "half_width", "offset"))
    table.meta = {
        "source": "Measured by scripts/train_recommended.py on simulations; not from the papers",
        "interval": "estimate + offset -/+ half_width, in dex, from n_members to the next row's",
    }
    return table


def score_rows(groups: Table, masses: list[np.ndarray], **labels: str) -> list[dict]:
    """The accuracy and coverage at each multiplicity, of an estimate and its two bounds."""
    n, truth, rows = groups["n_members"], floats(groups, "log_m200c_true"), []
    for label, (least, most) in MULTIPLICITIES.items():
        inside = (n >= least) & (n <= most) & np.isfinite(masses[0])
        if inside.sum() >= 10:
            estimate, low, high = (values[inside] for values in masses)
            score = accuracy(estimate, truth[inside])
            score["coverage"] = coverage(low, high, truth[inside])
            score["half_width"] = float(np.median(high - low) / 2)
            keys = ("groups", "bias", "scatter", "rms", "coverage", "half_width")
            rows.append(labels | {"n_members": label} | {key: round(score[key], 3) for key in keys})
    return rows


def network_rows(estimator: NetworkEstimator, groups: Table, **labels: str) -> list[dict]:
    """`score_rows` for a network, from each kind of catalogue."""
    rows = []
    for catalogue, lacking in CATALOGUES.items():
        poorer = groups.copy(copy_data=False)
        poorer.remove_columns(lacking)
        predicted = estimator.predict(poorer)
        masses = [floats(predicted, "log_mass" + end) for end in ("", "_lo", "_hi")]
        rows += score_rows(groups, masses, estimator="recommended", catalogue=catalogue, **labels)
    return rows


def scores(
    tables: dict[str, Table], strangers: dict[str, NetworkEstimator], final: NetworkEstimator
) -> Table:
    """Every estimator on every universe, for found and for true groups."""
    rows = []
    for membership in MEMBERSHIPS:
        for name, table in tables.items():
            groups, labels = (
                benchmark(table, membership),
                {"universe": name, "membership": membership},
            )
            stranger = replace(strangers[name], stretch=final.stretch, membership=membership)
            rows += network_rows(stranger, groups, test="left out", **labels)
            for paper, masses in paper_masses(groups, membership).items():
                rows += score_rows(
                    groups,
                    masses,
                    estimator=paper,
                    catalogue="everything",
                    test="published",
                    **labels,
                )
            if name == "eco":
                other_boxes = groups[~groups["trained_on"]]
                at_home = replace(final, membership=membership)
                rows += network_rows(at_home, other_boxes, test="in-family", **labels)
    table = Table(rows)
    table.meta = {
        "source": "Measured by scripts/train_recommended.py on simulations, in dex of M200c",
        "test": "left out: by a network that never saw this universe. in-family: by the shipped "
        "network, on boxes that it never saw of a universe that it did",
    }
    return table


def main(folder: Path) -> None:
    """Train once without each universe, to set the intervals, and then once on all."""
    tables, strangers = {}, {}
    for name in UNIVERSES:
        tables[name] = simulated_groups(name, folder)
        print(f"{name}: {len(tables[name]):,} groups", flush=True)
    for name in UNIVERSES:
        strangers[name] = train({other: t for other, t in tables.items() if other != name})
        print(f"trained without {name}", flush=True)
    final = replace(train(tables), stretch=stretch(tables, strangers))
    final.save(resource("data", "recommended_mass.ecsv"))
    hl.write_table(paper_intervals(tables), resource("data", "estimator_intervals.ecsv"))
    published_intervals.cache_clear()
    hl.groups.van_kempen.cache_clear()
    hl.write_table(scores(tables, strangers, final), resource("data", "estimator_scores.ecsv"))
    print(f"The intervals were stretched by {final.stretch}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the recommended mass.")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the simulated groups")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().keep or Path(scratch))
