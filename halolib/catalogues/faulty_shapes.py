"""Rows of a shape catalogue that look sound and are not: failed shapes, and galaxies listed twice.

Both are told by a coincidence that shape noise makes all but impossible, so neither is looked for
in shapes that have no noise, such as a model's prediction.
"""

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import floats

#: Two rows are one galaxy if they are this close in degrees, and in each component of their shape.
_SAME_PLACE, _SAME_SHAPE = 1 / 3600, 0.002
#: Chance gives up to 2e-7 of a deep survey such a neighbour. A share below this, or a lone
#: pair in a large table, is left alone.
_CHANCE = 1e-5
#: The side of the cells into which shapes are sorted.
_CELL = 0.02
#: Real galaxies have a median |e| of about 0.3.
_LEAST_NOISE = 0.1


def failed_shapes(table: Table) -> NDArray[np.bool_]:
    """Where e1 = e2 = 0, which pipelines write for a shape that they could not measure."""
    e1, e2 = floats(table, "e1", copy=False), floats(table, "e2", copy=False)
    zero = (e1 == 0) & (e2 == 0)
    return zero & (zero.any() and _is_noisy(e1, e2))


def near_repeats(table: Table) -> NDArray[np.bool_]:
    """Rows that have an earlier row within an arcsecond, with the same shape."""
    ra, dec, e1, e2 = (floats(table, name, copy=False) for name in ("ra", "dec", "e1", "e2"))
    repeated = np.zeros(len(table), bool)
    if not _is_noisy(e1, e2):
        return repeated
    by_chance = min(len(table) / 1000, 2) + _CHANCE * len(table)
    for shift in (0.13, 0.46, 0.79):  # A pair can straddle the edges of two grids, but not three.
        # In this order, a repeat lies within a few rows of its original.
        cell = np.floor(e1 / _CELL + shift) * 512 + np.floor(e2 / _CELL + shift)
        key = cell * 256 + dec
        order = np.argsort(key)
        key = key[order]
        first, lag = np.flatnonzero(np.diff(key) < _SAME_PLACE), 1
        while first.size:
            a, b = order[first], order[first + lag]
            alike = (np.abs(e1[a] - e1[b]) < _SAME_SHAPE) & (np.abs(e2[a] - e2[b]) < _SAME_SHAPE)
            a, b = a[alike], b[alike]
            east = ((ra[a] - ra[b] + 180) % 360 - 180) * np.cos(np.radians(dec[a]))
            close = np.hypot(east, dec[a] - dec[b]) < _SAME_PLACE
            repeated[np.maximum(a, b)[close]] = True
            lag += 1
            first = first[first + lag < len(key)]
            first = first[key[first + lag] - key[first] < _SAME_PLACE]
        if repeated.sum() < by_chance:
            return np.zeros(len(table), bool)
    return repeated


def _is_noisy(e1: Array, e2: Array) -> bool:
    step = 1 + len(e1) // 10_000
    size = np.hypot(e1[::step], e2[::step])
    size = size[size > 0]
    return bool(size.size and np.median(size) > _LEAST_NOISE)
