"""Find the points that lie in an annulus about each lens, anywhere on the sphere."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from halolib.arrays import Array, Indices
from halolib.lensing.engine.parallel import kernel

_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))


@kernel
def _sort_into_cells(
    ra: Array, dec: Array, given: Indices, grid: Array, columns: int, start: Indices
) -> Indices:
    """A counting sort that keeps the `given` order in a cell.

    `start` becomes the first sorted point of each cell.
    """
    cell = np.empty(len(ra), np.uint32)
    for i in range(len(ra)):
        cell[i] = int((dec[i] - grid[1]) / grid[2]) * columns + int((ra[i] - grid[0]) / grid[2])
        start[cell[i] + 2] += 1
    for c in range(2, len(start)):
        start[c] += start[c - 1]
    order = np.empty(len(ra), np.int64)
    for i in given:
        order[start[cell[i] + 1]] = i
        start[cell[i] + 1] += 1
    return order


@kernel
def polynomial(coefficients: tuple[Any, ...], x: Any) -> Any:
    """Horner's rule, with the highest power first, in the precision that it is given."""
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@kernel
def _sine(angle: float) -> float:
    """sin(angle) within π/2 of zero, to rounding. Unlike the library's, it vectorises."""
    return angle * polynomial(_SINE_SERIES, angle * angle)


@kernel
def _fill_vectors(ra: Array, dec: Array, x: Array, y: Array, z: Array) -> None:
    """The three components of `unit_vectors`."""
    for i in range(len(ra)):
        along = ra[i] - 360 * np.rint(ra[i] / 360)
        cos_dec = _sine(np.radians(90 - abs(dec[i]))) + 1e-17  # even a pole has an east
        x[i] = cos_dec * _sine(np.radians(90 - abs(along)))
        y[i] = cos_dec * _sine(np.radians(np.copysign(90 - abs(90 - abs(along)), along)))
        z[i] = _sine(np.radians(dec[i]))


@kernel
def _squared_chords(angle: Array) -> Array:
    out = np.empty(len(angle))
    for i in range(len(angle)):
        out[i] = (2 * _sine(min(angle[i], np.pi) / 2)) ** 2
    return out


@kernel
def gather(values: Array, index: Indices) -> Array:
    """values[index], several times faster than NumPy, which checks each index."""
    out = np.empty(len(index), values.dtype)
    for i in range(len(index)):
        out[i] = values[np.uint64(index[i])]
    return out


@kernel
def _select(
    first: int,
    discs: Array,
    points: Array,
    grid: Array,
    columns: int,
    cell_start: Indices,
    start: Indices,
    found: Indices,
) -> int:
    """List each disc's points, from `first` until `found` may overflow. Return the next disc."""
    x, y, z, rank, reach = points[0], points[1], points[2], points[3], points[4]
    rows, count = (len(cell_start) - 2) // columns, np.uint64(0)
    for lens in range(first, discs.shape[1]):
        if count + len(x) > len(found):
            return lens
        lx, ly, lz, ra, dec, height, width, inner, outer, min_rank = discs[:, lens]
        lowest = max(int(np.floor((dec - height - grid[1]) / grid[2])), 0)
        highest = min(int(np.floor((dec + height - grid[1]) / grid[2])), rows - 1)
        done = -1  # the last column searched, so that no cell is searched twice
        for turn in (-360.0, 0.0, 360.0):
            if lowest > highest or outer <= inner:
                break
            left = max(int(np.floor((ra + turn - width - grid[0]) / grid[2])), done + 1)
            right = min(int(np.floor((ra + turn + width - grid[0]) / grid[2])), columns - 1)
            if left > right:
                continue
            done = right
            for row in range(lowest, highest + 1):
                for i in range(
                    cell_start[row * columns + left], cell_start[row * columns + right + 1]
                ):
                    chord = (x[i] - lx) ** 2 + (y[i] - ly) ** 2 + (z[i] - lz) ** 2
                    found[count] = i
                    inside = (chord > inner) & (chord < outer) & (chord < reach[i])
                    count += np.uint64(inside & (rank[i] > min_rank))
        start[lens - first + 1] = count
    return discs.shape[1]


@kernel
def _sort_into_bands(
    dec: Array, south: float, step: float, band: Indices, start: Indices
) -> Indices:
    """A counting sort by the `band` of each `step` in declination, which fills in `start`."""
    for value in dec:
        start[band[int((value - south) / step)] + 2] += 1
    for i in range(2, len(start)):
        start[i] += start[i - 1]
    order = np.empty(len(dec), np.int64)
    for i, value in enumerate(dec):
        place = band[int((value - south) / step)] + 1
        order[start[place]] = i
        start[place] += 1
    return order


def south_to_north(dec: Array, bands: int) -> list[Indices]:
    """The rows of the points in at most so many `bands` of declination, of about equal numbers."""
    south, steps = dec.min(), 2**14
    step, some = (dec.max() - south + 1e-6) / steps, dec[:: 1 + len(dec) // 20_000]
    edges = np.quantile(some, np.arange(1, bands) / bands)
    band = np.searchsorted(edges, south + step * np.arange(steps))
    start = np.zeros(bands + 2, np.int64)
    order = _sort_into_bands(dec, south, step, band, start)
    return [rows for rows in np.split(order, start[1:bands]) if len(rows)]


def squared_chord(angle: Array) -> Array:
    """The squared distance between two unit vectors that are `angle` radians apart."""
    return _squared_chords(np.ravel(angle).astype(float, copy=False)).reshape(np.shape(angle))


class SkyIndex:
    """Points sorted into cells of RA and Dec, so that a disc is a few runs of consecutive points.

    A point is found only by discs whose `min_rank` is below its `rank` (for sources, their
    redshift), and from less than its `reach` in radians. `order` lists the points as sorted, and
    all other arrays and indices here follow that order. `points` has rows of x, y, z, the rank and
    the squared chord of the reach. A cell holds about `per_cell` points, and a large one
    has them roughly in falling order of rank.
    """

    def __init__(
        self,
        ra: Array,
        dec: Array,
        rank: Array | None = None,
        reach: Array | None = None,
        per_cell: int = 2,
    ) -> None:
        west, south = ra.min(), dec.min()
        width, height = ra.max() - west + 1e-6, dec.max() - south + 1e-6
        if per_cell > 2:  # separate fields leave most of the box empty
            some = slice(None, None, 1 + len(ra) // 20_000)
            across = 2 + int(len(ra[some]) ** 0.5 / 3)
            row = ((dec[some] - south) * (across / height)).astype(int)
            column = ((ra[some] - west) * (across / width)).astype(int)
            filled = np.count_nonzero(np.bincount(row * across + column)) / across**2
            per_cell = max(int(per_cell * filled), 2)
        side = max(np.sqrt(per_cell * width * height / len(ra)), max(width, height) / len(ra))
        self._grid = np.array([west, south, side])
        self._columns = int(width / side) + 1
        self._start = np.zeros((int(height / side) + 1) * self._columns + 2, np.uint32)
        given = np.arange(len(ra))
        if per_cell > 16 and rank is not None:
            given = np.argsort((250 - 40 * np.minimum(rank, 6)).astype(np.uint8), kind="stable")
        self.order = _sort_into_cells(ra, dec, given, self._grid, self._columns, self._start)
        self.points = np.empty((5, len(ra)))
        x, y, z = self.vectors
        _fill_vectors(gather(ra, self.order), gather(dec, self.order), x, y, z)
        self.points[3] = np.inf if rank is None else gather(rank, self.order)
        self.points[4] = np.inf if reach is None else squared_chord(gather(reach, self.order))

    @property
    def vectors(self) -> Array:
        """The points' unit vectors, indexed [axis, point]."""
        return self.points[:3]

    def cells(self) -> Indices:
        """The first point of each cell that has one, and then the number of points."""
        return np.unique(self._start).astype(int)

    def search(
        self, ra: Array, dec: Array, inner: Array | None, outer: Array, min_rank: Array, batch: int
    ) -> Iterator[tuple[slice, Indices, Indices]]:
        """Yield (lenses, start, found) for runs of lenses that have about `batch` points in all.

        The points of the run's i-th lens are found[start[i]:start[i + 1]].
        """
        with np.errstate(invalid="ignore"):
            width = np.degrees(np.arcsin(np.sin(outer) / np.cos(np.radians(dec))))
        width = np.where(np.abs(dec) + np.degrees(outer) < 90, width, 180)  # it covers a pole
        low = np.full(len(ra), -1.0) if inner is None else squared_chord(inner)
        x, y, z = np.empty((3, len(ra)))
        _fill_vectors(ra, dec, x, y, z)
        limits = [np.degrees(outer), width, low, squared_chord(outer), min_rank]
        discs, first = np.array([x, y, z, ra, dec, *limits]), 0
        while first < len(ra):
            start = np.empty(len(ra) - first + 1, np.uint32)
            start[0] = 0
            found = np.empty(batch + len(self.order), np.uint32)
            last = _select(
                first, discs, self.points, self._grid, self._columns, self._start, start, found
            )
            yield slice(first, last), start[: last - first + 1], found[: start[last - first]]
            first = last
