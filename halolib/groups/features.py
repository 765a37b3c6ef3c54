"""What the recommended estimator is told about a group: numbers near zero, or NaN if unknown.

The distance is not among them, because a redshift means another depth in every survey. Nor is
the survey's volume, from which a network takes a cluster in a small field for a nearby group.
"""

from dataclasses import dataclass

import numpy as np

from halolib.arrays import Array, Mask
from halolib.groups import surroundings
from halolib.groups.estimators import INPUTS, Inputs
from halolib.groups.schema import log10

#: The h at which properties are given to the network, and the log mass that its zero stands for.
H, LOG_PIVOT = 0.7, 13.0


@dataclass(frozen=True)
class Feature:
    """log[(column + `floor`) / `pivot`], or for a ``log_`` column its excess over log `pivot`.

    `kind` says what must have been observed. A feature of a `summary` is one that a table of
    properties may have; it is passed over for a group whose core was measured.
    """

    kind: str
    pivot: float
    floor: float = 0.0
    summary: bool = False


FEATURES = {
    "n_members": Feature("count", 5, summary=True),
    "sigma_v": Feature("dispersion", 200, 20, summary=True),
    "r_max": Feature("radius", 0.3, 0.02, summary=True),
    "r50": Feature("half_radius", 0.2, 0.02, summary=True),
    "log_top3_stellar_mass": Feature("stars", 1e11, summary=True),
    "luminosity": Feature("light", 1e11, summary=True),
    "n_core": Feature("count", 5),
    "core_share": Feature("count", 1),
    "sigma_core": Feature("dispersion", 200, 20),
    "r_core": Feature("radius", 0.15, 0.01),
    "r_field": Feature("radius", 0.3, 0.02),
    "log_total_stellar_mass": Feature("stars", 1e11),
    "log_heaviest_stellar_mass": Feature("stars", 5e10),
    "log_lightest_stellar_mass": Feature("stars", 5e9),
    "luminosity_core": Feature("light", 1e11),
    "luminosity_brightest": Feature("light", 3e10),
    "survey_volume": Feature("light", 200),
    "near_250": Feature("near", 4, 1),
    "near_500": Feature("near", 6, 1),
    "near_1000": Feature("near", 8, 1),
    "near_2000": Feature("near", 16, 1),
    "near_outsiders": Feature("near", 3, 1),
    "near_sigma": Feature("near", 300, 50),
    "near_velocity": Feature("near", 150, 50),
    "near_offset": Feature("near", 0.3, 0.1),
    "near_volume": Feature("near", 200),
    "near_coverage": Feature("near", 1.2, 0.2),
    "near_weight_500": Feature("near_weight", 2, 0.1),
    "near_weight_1000": Feature("near_weight", 3, 0.1),
    "near_rival": Feature("near_weight", 0.5, 0.1),
}
_DERIVED = ("core_share", "survey_volume")
#: The columns from which they are made.
COLUMNS = tuple(
    dict.fromkeys(
        [*INPUTS, "sigma_v_corrected", "multiplicity_volume", *surroundings.COLUMNS]
        + [name for name in FEATURES if name not in _DERIVED]
    )
)
KINDS = np.array([feature.kind for feature in FEATURES.values()])
_SUMMARY = np.array([feature.summary for feature in FEATURES.values()])
#: How often training hides each kind from a measured group, and from a summary.
_HIDDEN = {
    "count": (0, 0.3),
    "dispersion": (0, 0.2),
    "radius": (0, 0.5),
    "half_radius": (0, 0.6),
    "stars": (0.1, 0.3),
    "light": (0.5, 0.6),
    "near": (0.35, 1),
    "near_weight": (0.1, 1),
}
_AS_SUMMARY = 0.2


def feature_matrix(x: Inputs) -> Array:
    """A row for each group and a column for each of the `FEATURES`, from its `COLUMNS` at `H`."""
    x = x | {
        "sigma_v": np.where(np.isnan(x["sigma_v"]), x["sigma_v_corrected"], x["sigma_v"]),
        "core_share": x["n_core"] / x["n_members"],
        "survey_volume": x["multiplicity_volume"] / x["n_members"],
    }
    logs = [
        (x[name] if name.startswith("log_") else log10(x[name] + f.floor)) - np.log10(f.pivot)
        for name, f in FEATURES.items()
    ]
    return np.array(logs).T


def _column(features: Array, name: str) -> Array:
    return features[:, list(FEATURES).index(name)]


def weighable(features: Array) -> Mask:
    """The groups that have a dispersion, a stellar mass or a luminosity."""
    telling = np.isin(KINDS, ["dispersion", "stars", "light"])
    return np.isfinite(features[:, telling]).sum(axis=1) > 0


def network_inputs(features: Array, true_membership: Mask | bool) -> Array:
    """Each feature, or 0; then whether each is known; then whether the membership is true."""
    known = np.isfinite(features)
    known &= ~(_column(known, "n_core")[:, None] & _SUMMARY)
    values = np.where(known, 2 * features, 0)
    true = np.broadcast_to(true_membership, len(features))
    return np.column_stack([values, known, true])


def with_gaps(features: Array, rng: np.random.Generator) -> Array:
    """A copy with kinds of feature hidden at random, as a poorer catalogue would lack them.

    Some groups are reduced to a summary, but none that clipping changed much, since a published
    dispersion has had its interlopers removed.
    """
    n = len(features)
    clean = ~(_column(features, "core_share") < np.log10(0.7))
    summary = clean & (rng.random(n) < _AS_SUMMARY)
    hide = {kind: rng.random(n) < np.where(summary, b, a) for kind, (a, b) in _HIDDEN.items()}
    hide["near_weight"] |= hide["near"]
    # A dispersion quoted with no multiplicity is taken to rest on at least three members, and on
    # more if it is high: 6 at 600 km/s, and 16 at 1,000.
    members, sigma = (
        FEATURES[k].pivot * 10 ** _column(features, k) for k in ("n_members", "sigma_v")
    )
    hide["count"] &= members > np.fmax(2.5, (sigma / 250) ** 2)
    hidden = np.array([hide[kind] for kind in KINDS]).T | (summary[:, None] & ~_SUMMARY)
    thinned = np.where(hidden, np.nan, features)
    return np.where(weighable(thinned)[:, None], thinned, features)
