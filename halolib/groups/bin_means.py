"""Van Kempen et al.'s measures of accuracy, which count each bin of mass once."""

import numpy as np
from numpy.typing import ArrayLike

from halolib.catalogues.columns import as_floats

_BIN_WIDTH = 0.25


def mean_over_bins(estimate: ArrayLike, truth: ArrayLike) -> tuple[float, float]:
    """The paper's mean Δ and mean σ, as we reconstruct them.

    Every occupied bin of the estimate, 0.25 dex wide, counts equally. A bin of one group has no
    scatter, so σ is smaller than the error of a typical group, which `accuracy` gives.

    Parameters
    ----------
    estimate, truth : array_like
        Log masses. Groups that lack either are left out.

    Returns
    -------
    bias, scatter : float
        The means of each bin's median residual, and of half its 16–84% range, in dex.

    Examples
    --------
    >>> bias, scatter = mean_over_bins([12.1, 12.1, 12.1, 14.1], [12.0, 12.0, 12.0, 14.4])
    >>> print(f"{bias:.2f} {scatter:.2f}")
    -0.10 0.00
    """
    estimate, truth = as_floats(estimate), as_floats(truth)
    known = np.isfinite(estimate + truth)
    residual, bins = (estimate - truth)[known], np.floor(estimate[known] / _BIN_WIDTH)
    ranges = [np.percentile(residual[bins == each], [16, 50, 84]) for each in np.unique(bins)]
    low, median, high = np.mean(ranges, axis=0)
    return float(median), float(high - low) / 2
