"""How well estimated masses match true ones. A residual is the estimate minus the truth, in dex."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike, NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import as_floats

ONE_SIGMA = 0.6827
#: The multiplicities at which a new bin starts.
MULTIPLICITY_BINS = (2, 3, 4, 5, 7, 10, 20)
#: A bin with fewer groups than this says little about a percentile.
LEAST_GROUPS = 30
_LEAST_REACH = 0.01  # dex


def binned_percentiles(x: ArrayLike, y: ArrayLike, edges: ArrayLike) -> Table:
    """The 16th, 50th and 84th percentiles of `y` in the bins of `x` that are full enough.

    Parameters
    ----------
    x, y : array_like
        A pair for each group. Pairs with a missing value are left out.
    edges : array_like
        Of the bins of `x`.

    Returns
    -------
    astropy.table.Table
        `x` (its median), `low`, `median`, `high` and `n`, for each bin of 30 or more.
    """
    x, y = as_floats(x), as_floats(y)
    bins = np.where(np.isfinite(x + y), np.digitize(x, np.asarray(edges)), 0)
    counts, rows = np.bincount(bins)[: np.size(edges)], []
    for number in np.flatnonzero(counts[1:] >= LEAST_GROUPS) + 1:
        inside = bins == number
        percentiles = np.percentile(y[inside], [15.87, 50, 84.13])
        rows.append([np.median(x[inside]), *percentiles, counts[number]])
    names = "x", "low", "median", "high", "n"
    return Table(rows=rows or None, names=names, dtype=(*[float] * 4, int))


def accuracy(estimate: ArrayLike, truth: ArrayLike) -> dict[str, float]:
    """The residuals' median (bias), half their 16–84% range (scatter), and their rms.

    Parameters
    ----------
    estimate, truth : array_like
        Log masses. Groups that lack either are left out.

    Returns
    -------
    dict
        "groups", and in dex "bias", "scatter", "rms", "binned bias" and "binned scatter". The last
        two are the first two again, averaged over 0.25 dex bins of the estimate.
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
    """The fraction of intervals that hold the truth, among the groups that have one.

    Parameters
    ----------
    low, high, truth : array_like
        Each group's bounds and true value.

    Returns
    -------
    float
        NaN if no group has an interval.
    """
    low, high, truth = as_floats(low), as_floats(high), as_floats(truth)
    inside = ((low <= truth) & (truth <= high))[np.isfinite(low + truth)]
    return float(inside.mean()) if len(inside) else np.nan


@dataclass(frozen=True)
class Intervals:
    """A 68% interval in dex, for the multiplicities from each `n_members` on.

    Its middle lies `offset` above the estimate; with no offsets it is centred on it.
    """

    n_members: Sequence[int]
    half_width: Sequence[float]
    offset: Sequence[float] = ()

    def __call__(self, n_members: Array) -> Array:
        """The half-width for each group. An unknown multiplicity counts as three."""
        return np.asarray(self.half_width)[self._bins(n_members)]

    def reach(self, n_members: Array) -> tuple[Array, Array]:
        """How far each group's interval reaches below its estimate, and above."""
        offset = np.asarray(self.offset)[self._bins(n_members)] if self.offset else 0
        return self(n_members) - offset, self(n_members) + offset

    def header(self) -> dict[str, list]:
        """The fields as a file keeps them."""
        return {name: list(values) for name, values in vars(self).items() if values}

    def _bins(self, n_members: Array) -> NDArray[np.intp]:
        return np.digitize(np.nan_to_num(n_members, nan=3), self.n_members[1:])


def measure_intervals(
    samples: Sequence[tuple[Array, Array]],
    *,
    lopsided: bool = False,
    shares: Sequence[float] | None = None,
) -> Intervals:
    """The intervals that hold 68% of the residuals, from each model's (multiplicity, residual).

    Every model counts equally, or by its entry in `shares`, so the spread between models widens
    the intervals as scatter does. So does a bias, unless they are `lopsided`: they then run from
    the 16th to the 84th percentile, moved if need be to reach the estimate. A sparse bin joins the
    next poorer one.
    """
    n = np.nan_to_num(np.concatenate([n for n, _ in samples]), nan=3)
    excess = -np.concatenate([residual for _, residual in samples])
    model = np.repeat(np.arange(len(samples)), [len(n) for n, _ in samples])
    n, excess, model = (values[np.isfinite(excess)] for values in (n, excess, model))
    share = np.ones(len(samples)) if shares is None else np.asarray(shares)
    ends, stop = {}, np.inf
    for start in (*MULTIPLICITY_BINS[:0:-1], 0):
        inside = (n >= start) & (n < stop)
        if inside.sum() >= LEAST_GROUPS or (start == 0 and inside.any()):
            counts = np.maximum(np.bincount(model[inside], minlength=len(share)), LEAST_GROUPS)
            weights = (share / counts)[model[inside]]
            ends[int(n[inside].min())], stop = _ends(excess[inside], weights, lopsided), start
    low, high = np.transpose([ends[start] for start in sorted(ends)])
    offset = np.round((high + low) / 2, 3).tolist() if lopsided else ()
    return Intervals(sorted(ends), np.round((high - low) / 2, 3).tolist(), offset)


def _ends(excess: Array, weights: Array, lopsided: bool) -> tuple[float, float]:
    """The ends of a range that holds zero and 68% of the weight."""
    quantile = functools.partial(np.quantile, weights=weights, method="inverted_cdf")
    if not lopsided:
        width = float(quantile(np.abs(excess), ONE_SIGMA))
        return -width, width
    below_zero = np.average(excess < 0, weights=weights)
    start = np.clip((1 - ONE_SIGMA) / 2, below_zero - ONE_SIGMA, below_zero)
    low, high = quantile(excess, [start, min(start + ONE_SIGMA, 1)])
    return min(low, -_LEAST_REACH), max(high, _LEAST_REACH)
