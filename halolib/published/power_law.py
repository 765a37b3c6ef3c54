"""The power law in which mass–observable relations are published, and fitted."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.columns import is_logarithm


def log_ratio(name: str, values: ArrayLike, pivot: ArrayLike) -> Array:
    """log(x/pivot) for the proxy `name`, NaN where x is missing or not positive.

    A proxy whose name begins with "log" is a logarithm already, and so is its pivot. The redshift
    ``z`` enters as 1 + z.
    """
    values, pivot = np.asarray(values, float), np.asarray(pivot, float)
    shift = 1 if name.lower() == "z" else 0
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_logarithm(name):
            ratio = values - pivot
        else:
            ratio = np.log10(values + shift) - np.log10(pivot + shift)
    return np.where(np.isfinite(ratio), ratio, np.nan)


def power_law(log_mass: Array, slopes: Mapping[str, float], ratios: Mapping[str, Array]) -> Array:
    """log M = `log_mass` + Σ slope × log(x/pivot), given each proxy's `log_ratio`."""
    return sum((slopes[name] * ratio for name, ratio in ratios.items()), log_mass)
