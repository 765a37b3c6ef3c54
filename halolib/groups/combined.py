"""The recommended estimator, trained further on a user's own simulation."""

from dataclasses import replace

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.errors import InputError
from halolib.groups.accuracy import LEAST_GROUPS, measure_intervals
from halolib.groups.estimators import INPUTS, MEMBERSHIPS, property_ranges
from halolib.groups.features import (
    COLUMNS,
    LOG_PIVOT,
    H,
    feature_matrix,
    network_inputs,
    weighable,
    with_gaps,
)
from halolib.groups.network import Examples, Network
from halolib.groups.recommended import (
    NetworkEstimator,
    feature_limits,
    recommended_estimator,
    scaled_residuals,
)
from halolib.groups.training import training_set
from halolib.seeds import random_stream

#: The intervals are set on each of this many parts of the groups, with the others trained on.
FOLDS = 3
#: Each group is shown this many times, but no more examples than `MOST_EXAMPLES` in all.
ROUNDS, MOST_EXAMPLES = 30, 300_000
#: The step size for a large training set. A small one gets less, and so stays near the start.
RATE, LARGE = 2e-3, 3000


def calibrate_combined(
    groups: Table, true_log_mass: ArrayLike | str, *, definition: str | None = None, seed: int = 0
) -> NetworkEstimator:
    """Calibrate an estimator that uses everything a group has, its surroundings included.

    It starts as the network behind `log_m200c` and goes on learning from these groups, so a few
    hundred are enough. Its intervals are set by cross-validation, and hold in this simulation:
    they make no allowance for another.

    Parameters
    ----------
    groups : astropy.table.Table
        At least 30, found and measured as the real ones will be. A column `is_fragment`, as from
        `groups.true_hosts`, calibrates `p_fragment` too.
    true_log_mass, definition
        As for `calibrate_virial`.
    seed : int
        For the order of the examples.

    Returns
    -------
    NetworkEstimator
        Given to `estimate_masses`, it makes `log_m200c_combined`, and `log_m200c` too.
    """
    training = training_set(groups, true_log_mass, (), definition, inputs=COLUMNS, h=H)
    features = feature_matrix(training.x)
    has = weighable(features)
    if has.sum() < LEAST_GROUPS:
        raise InputError(
            f"Only {has.sum()} groups have a dispersion, a stellar mass or a luminosity; "
            f"{LEAST_GROUPS} are needed."
        )
    features, value = features[has], training.truth[has] - LOG_PIVOT
    start = min(
        map(recommended_estimator, MEMBERSHIPS),
        key=lambda estimator: np.std(estimator.outputs(features).mean - value),
    )
    label = floats(Table(groups, copy=False), "is_fragment", default=np.nan)[training.usable][has]
    label = np.where(np.isnan(label), start.outputs(features).probability, label)
    limits = {
        name: (min(low, start.limits[name][0]), max(high, start.limits[name][1]))
        for name, (low, high) in feature_limits(features).items()
    }
    start = replace(start, limits=limits)

    rng = random_stream(seed, "calibration")
    # The pieces of one halo share its mass, and must not be on both sides of a split.
    masses, halo = np.unique(value, return_inverse=True)
    if len(masses) < LEAST_GROUPS:
        masses, halo = value, np.arange(len(value))
    fold = rng.permutation(len(masses))[halo] % FOLDS
    residuals = np.empty(len(value))
    for left_out in (fold == k for k in range(FOLDS)):
        fit = _trained(start, features[~left_out], value[~left_out], label[~left_out], rng)
        residuals[left_out] = scaled_residuals(fit.outputs(features[left_out]), value[left_out])
    return replace(
        _trained(start, features, value, label, rng),
        name="combined",
        definition=training.definition,
        ranges=property_ranges(training.x, INPUTS),
        stretch=measure_intervals([(training.x["n_members"][has], residuals)]),
    )


def _trained(
    start: NetworkEstimator, features: Array, value: Array, label: Array, rng: np.random.Generator
) -> NetworkEstimator:
    """Half of the examples are whole groups, and half have gaps."""
    size = min(len(value), MOST_EXAMPLES // ROUNDS)

    def draw() -> Examples:
        rows = rng.choice(len(value), size, replace=False)
        shown = features[rows]
        shown[::2] = with_gaps(shown[::2], rng)
        inputs = network_inputs(shown, start.membership == "true").astype(np.float32)
        return Examples(inputs, value[rows], label[rows])

    rate = RATE * min(len(value) / LARGE, 1) ** 0.5
    network = _unbiased(start, features, value).network.trained(draw, ROUNDS, rate)
    return _unbiased(replace(start, network=network), features, value)


def _unbiased(estimator: NetworkEstimator, features: Array, value: Array) -> NetworkEstimator:
    """The same estimator, moved to leave no mean residual."""
    *hidden, last = estimator.network.layers
    last = last.copy()
    last[-1, 0] += np.mean(value - estimator.outputs(features).mean)
    return replace(estimator, network=Network([*hidden, last]))
