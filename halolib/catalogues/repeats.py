"""Rows that list the same object twice, with numbers that differ a little."""

from collections.abc import Mapping

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.sky import unit_vectors

#: Two entries of one object lie within this angle. Chance pairs are counted out to ten times it.
RADIUS = np.radians(2 / 3600)
_NEIGHBOURS = 8


def near_repeats(
    table: Table, tolerances: Mapping[str, float], labels: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Rows within `RADIUS` of an earlier one that has their label, and their values.

    Two values of a column agree if they differ by at most its entry in `tolerances`, or if one is
    missing. A negative label is never matched. If chance could explain all the pairs, only those
    at the very same position count.
    """
    from scipy.spatial import KDTree
    from scipy.special import pdtrc

    repeated = np.zeros(len(table), bool)
    ra, dec, z = (floats(table, name, copy=False) for name in ("ra", "dec", "z"))
    rows = np.flatnonzero((labels >= 0) & np.isfinite(ra + dec + z))
    rows = rows[_may_have_neighbour(ra[rows], dec[rows], 10 * RADIUS)]
    if len(rows) < 2:
        return repeated
    points = unit_vectors(ra[rows], dec[rows])
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    angle, neighbour = tree.query(points, _NEIGHBOURS, distance_upper_bound=10 * RADIUS)
    later, rank = np.nonzero(neighbour < np.arange(len(rows))[:, None])
    angle = angle[later, rank]
    close = angle < RADIUS
    earlier, later = rows[neighbour[later, rank]], rows[later]
    alike = labels[earlier] == labels[later]
    for name, tolerance in tolerances.items():
        values = floats(table, name, default=np.nan, copy=False)
        alike &= ~(np.abs(values[earlier] - values[later]) > tolerance)
    # Even where the density rises as 1/r, as in a group's core, the ring holds nine times as many.
    by_chance = np.count_nonzero(alike & ~close) / 9
    found = np.count_nonzero(alike & close)
    if found and pdtrc(found - 1, by_chance) > 1e-3:
        close = angle < RADIUS / 40
    repeated[later[alike & close]] = True
    return repeated


def _may_have_neighbour(ra: Array, dec: Array, angle: float) -> NDArray[np.bool_]:
    """A quick sieve that passes every position within `angle` radians of another, and a few more.

    Such a pair shares a stripe of Dec in one of two staggered sets, and is close in RA there.
    """
    height, ra = 2.01 * np.degrees(angle), ra % 360
    width = height / np.cos(np.radians(np.minimum(np.abs(dec) + height, 90))) / 2
    passed = (ra < width) | (ra > 360 - width)
    for stagger in (0, 0.5):
        key = 1000 * np.floor(dec / height + stagger) + ra
        order = np.argsort(key)
        gaps = np.diff(key[order], prepend=-np.inf, append=np.inf)
        passed[order] |= np.minimum(gaps[:-1], gaps[1:]) < width[order]
    return passed
