"""How well estimated masses match true ones. A residual is the estimate minus the truth, in dex."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.columns import as_floats

ONE_SIGMA = 0.6827
#: The multiplicities at which a new bin starts.
MULTIPLICITY_BINS = (2, 3, 4, 5, 7, 10, 20)
#: A bin with fewer groups than this says little about a percentile.
LEAST_GROUPS = 30


def binned_percentiles(x: ArrayLike, y: ArrayLike, edges: ArrayLike) -> Table:
    """The 16th, 50th and 84th percentiles of `y` in the bins of `x` that are full enough."""
    x, y = as_floats(x), as_floats(y)
    bins = np.where(np.isfinite(x + y), np.digitize(x, np.asarray(edges)), 0)
    table = Table(names=("x", "low", "median", "high", "n"), dtype=(*[float] * 4, int))
    for inside in (bins == i for i in range(1, np.size(edges))):
        if inside.sum() >= LEAST_GROUPS:
            percentiles = np.percentile(y[inside], [15.87, 50, 84.13])
            table.add_row([np.median(x[inside]), *percentiles, inside.sum()])
    return table


def accuracy(estimate: ArrayLike, truth: ArrayLike) -> dict[str, float]:
    """The residuals' median (bias), half their 16–84% range (scatter), and their rms.

    "binned bias" and "binned scatter" are Van Kempen's mean Δ and mean σ: the first two again,
    averaged over 0.25 dex bins of the estimate.
    """
    residual = as_floats(estimate) - as_floats(truth)
    bins = binned_percentiles(estimate, residual, np.arange(6, 17, 0.25))
    residual = residual[np.isfinite(residual)]
    low, median, high = np.percentile(residual, [15.87, 50, 84.13]).tolist()
    return {
        "groups": len(residual),
        "bias": median,
        "scatter": (high - low) / 2,
        "rms": float(np.sqrt(np.mean(residual**2))),
        "binned bias": float(np.mean(bins["median"])) if bins else np.nan,
        "binned scatter": float(np.mean(bins["high"] - bins["low"])) / 2 if bins else np.nan,
    }


def coverage(low: ArrayLike, high: ArrayLike, truth: ArrayLike) -> float:
    """The fraction of intervals that hold the truth, among the groups that have one."""
    low, high, truth = as_floats(low), as_floats(high), as_floats(truth)
    inside = ((low <= truth) & (truth <= high))[np.isfinite(low + truth)]
    return float(inside.mean()) if len(inside) else np.nan


@dataclass(frozen=True)
class Intervals:
    """The half-width in dex of a 68% interval, for the multiplicities from each `n_members` on."""

    n_members: Sequence[int]
    half_width: Sequence[float]

    def __call__(self, n_members: Array) -> Array:
        """The half-width for each group. An unknown multiplicity counts as three."""
        index = np.digitize(np.nan_to_num(n_members, nan=3), self.n_members[1:])
        return np.asarray(self.half_width)[index]


def measure_intervals(samples: Sequence[tuple[Array, Array]]) -> Intervals:
    """The half-widths that hold 68% of the residuals, from each model's (multiplicity, residual).

    The intervals are centred on the estimate and every model counts equally, so a bias and the
    spread between models widen them as scatter does. A sparse bin joins the next poorer one.
    """
    n = np.nan_to_num(np.concatenate([n for n, _ in samples]), nan=3)
    size = np.abs(np.concatenate([residual for _, residual in samples]))
    model = np.repeat(np.arange(len(samples)), [len(n) for n, _ in samples])
    n, size, model = (values[np.isfinite(size)] for values in (n, size, model))
    widths, stop = {}, np.inf
    for start in (*MULTIPLICITY_BINS[:0:-1], 0):
        inside = (n >= start) & (n < stop)
        if inside.sum() >= LEAST_GROUPS or (start == 0 and inside.any()):
            weights = 1 / np.maximum(np.bincount(model[inside]), LEAST_GROUPS)[model[inside]]
            width = np.quantile(size[inside], ONE_SIGMA, weights=weights, method="inverted_cdf")
            widths[int(n[inside].min())], stop = round(float(width), 3), start
    return Intervals(sorted(widths), [widths[start] for start in sorted(widths)])
