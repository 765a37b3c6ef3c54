"""Sums, medians and centres over the members of many groups at once."""

import numba
import numpy as np
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.catalogues.sky import coordinates, unit_vectors

Index = NDArray[np.intp]


class Members:
    """The layout of arrays that hold each group's members side by side.

    `counts` and `starts` have an entry for each group; `group` and `rank`, the place within the
    group counted from 0, have one for each member. Each method takes an array with a value for
    each member, and but for `order` returns one with a value for each group.

    Parameters
    ----------
    counts : numpy.ndarray of int
        The number of members of each group.
    """

    def __init__(self, counts: Index) -> None:
        self.counts = counts
        self.starts = np.cumsum(counts) - counts
        self.group = np.repeat(np.arange(len(counts)), counts)
        self.rank = np.arange(len(self.group)) - self.starts[self.group]

    def sum(self, values: NDArray) -> Array:
        """The sum over each group."""
        return np.add.reduceat(values, self.starts, dtype=float)

    def max(self, values: Array) -> Array:
        """The largest value in each group, ignoring NaN."""
        return np.fmax.reduceat(values, self.starts)

    def order(self, values: Array) -> Index:
        """The indices that sort `values` within each group, with NaN last."""
        return _order(np.asarray(values, float), self.counts)

    def median(self, values: Array) -> Array:
        """The median of each group."""
        ordered = values[self.order(values)]
        below, above = self.starts + (self.counts - 1) // 2, self.starts + self.counts // 2
        return (ordered[below] + ordered[above]) / 2

    def sum_of_largest(self, values: Array, n: int) -> Array:
        """The sum of each group's `n` largest values that are not NaN; NaN if it has fewer."""
        total = self.sum(np.where(self.rank < n, values[self.order(-values)], 0))
        return np.where(self.counts >= n, total, np.nan)


def gapper_dispersion(velocity: Array, members: Members) -> Array:
    """Van Kempen's Eq. 4 and 5 for each group, or NaN for a single galaxy.

    σ = √(N/(N − 1)) √π / (N (N − 1)) Σ i (N − i) gᵢ, where gᵢ is the i-th gap between the
    ordered velocities.

    Parameters
    ----------
    velocity : numpy.ndarray
        Each member's, in km/s.
    members : Members
        Which of them make each group.

    Returns
    -------
    numpy.ndarray
        Each group's dispersion in km/s.
    """
    gaps = np.diff(velocity[members.order(velocity)], prepend=0)
    weights = members.rank * (members.counts[members.group] - members.rank)
    n = np.where(members.counts > 1, members.counts, np.nan)
    return np.sqrt(np.pi * n / (n - 1)) * members.sum(weights * gaps) / (n * (n - 1))


def median_centre(vectors: Array, members: Members) -> Array:
    """The unit vector to each group's median RA and median Dec.

    RA means little within 10° of a pole, so groups there are turned to the equator and back.
    """
    polar = np.abs(vectors[members.starts, 2:]) > np.sin(np.radians(80))
    ra, dec = coordinates(np.where(polar[members.group], np.roll(vectors, 1, axis=1), vectors))
    first = ra[members.starts]
    east = (ra - first[members.group] + 180) % 360 - 180
    centre = unit_vectors(first + members.median(east), members.median(dec))
    return np.where(polar, np.roll(centre, -1, axis=1), centre)


def iterative_centre(vectors: Array, weights: Array, members: Members) -> Index:
    """The index of each group's central galaxy, as in Han's section 2.1.

    The member furthest from the weighted centre is dropped until two are left, and the one of
    greater weight is chosen. Of two equal ones, it is the nearer to the whole group's centre.
    """
    centre = members.sum(vectors * weights[:, None]) / members.sum(weights)[:, None]
    offsets = vectors - centre[members.group]
    distance = np.linalg.norm(offsets, axis=1)
    order = members.order(-distance)
    return order[_peel(offsets[order], distance[order], weights[order], members.counts)]


@numba.njit(cache=True)
def _sort_rows(values: Array, rows: Index) -> None:
    """Put `rows` in the order of their `values`, with NaN last and ties as they were.

    Most groups are so small that insertion beats any general sort.
    """
    if len(rows) > 32:
        for place, row in enumerate(rows[np.argsort(values[rows], kind="mergesort")]):
            rows[place] = row  # assigning a slice would take seconds to compile
        return
    for end in range(1, len(rows)):
        row, place = rows[end], end
        while place and not np.isnan(values[row]) and not values[rows[place - 1]] <= values[row]:
            rows[place] = rows[place - 1]
            place -= 1
        rows[place] = row


@numba.njit(cache=True)
def _order(values: Array, counts: Index) -> Index:
    order = np.arange(len(values))
    stop = 0
    for count in counts:
        stop += count
        _sort_rows(values, order[stop - count : stop])
    return order


@numba.njit(cache=True)
def _peel(offsets: Array, distance: Array, weights: Array, counts: Index) -> Index:
    """Drop members in turn. They come sorted by falling `distance` from the first centre.

    No member is further from the present centre than its `distance` plus the centre's drift, so
    the search for the furthest stops early, and a rich cluster costs far less than N².
    """
    left = np.arange(len(weights))
    central = np.empty(len(counts), np.intp)
    stop = 0
    for group in range(len(counts)):
        start, stop = stop, stop + counts[group]
        total = x = y = z = 0.0
        for i in range(start, stop):
            total += weights[i]
        for first in range(start, stop - 2):
            drift = np.sqrt(x * x + y * y + z * z)
            furthest, reach = first, 0.0
            for place in range(first, stop):
                i = left[place]
                if distance[i] + drift <= reach:
                    break
                dx, dy, dz = offsets[i, 0] - x, offsets[i, 1] - y, offsets[i, 2] - z
                gap = np.sqrt(dx * dx + dy * dy + dz * dz)
                if gap > reach:
                    furthest, reach = place, gap
            i = left[furthest]
            for place in range(furthest, first, -1):
                left[place] = left[place - 1]
            total -= weights[i]
            pull = weights[i] / max(total, weights[left[stop - 1]])
            x -= pull * (offsets[i, 0] - x)
            y -= pull * (offsets[i, 1] - y)
            z -= pull * (offsets[i, 2] - z)
        outer, inner = left[max(stop - 2, start)], left[stop - 1]
        central[group] = outer if weights[outer] > weights[inner] else inner
    return central
