"""Find the points that lie in an annulus about each lens, anywhere on the sphere."""

from collections.abc import Iterator

import numpy as np

from halolib.arrays import Array, Indices
from halolib.catalogues.sky import unit_vectors
from halolib.lensing.engine.parallel import kernel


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
def _fill_vectors(ra: Array, dec: Array, points: Array) -> None:
    """`unit_vectors` in the first three rows. The compiler gets each sine and cosine together."""
    for i in range(len(ra)):
        along, up = np.radians(ra[i]), np.radians(dec[i])
        points[0, i] = np.cos(up) * np.cos(along)
        points[1, i] = np.cos(up) * np.sin(along)
        points[2, i] = np.sin(up)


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
    for lens in range(first, len(discs)):
        if count + len(x) > len(found):
            return lens
        lx, ly, lz, ra, dec, height, width, inner, outer, min_rank = discs[lens]
        lowest = max(int(np.floor((dec - height - grid[1]) / grid[2])), 0)
        highest = min(int(np.floor((dec + height - grid[1]) / grid[2])), rows - 1)
        done = -1  # the last column searched, so that no cell is searched twice
        for turn in (-360.0, 0.0, 360.0):
            left = max(int(np.floor((ra + turn - width - grid[0]) / grid[2])), done + 1)
            right = min(int(np.floor((ra + turn + width - grid[0]) / grid[2])), columns - 1)
            if left > right or outer <= inner:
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
    return len(discs)


def south_to_north(dec: Array, bands: int) -> Indices:
    """The order of the points by `bands` of declination. Within a band it is unchanged."""
    grid = np.array([0, dec.min(), (np.ptp(dec) + 1e-6) / bands])
    return _sort_into_cells(
        np.zeros(len(dec)), dec, np.arange(len(dec)), grid, 1, np.zeros(bands + 3, np.uint32)
    )


def squared_chord(angle: Array) -> Array:
    """The squared distance between two unit vectors that are `angle` radians apart."""
    return (2 * np.sin(np.minimum(angle, np.pi) / 2)) ** 2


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
        width, height = np.ptp(ra) + 1e-6, np.ptp(dec) + 1e-6
        if per_cell > 2:  # separate fields leave most of the box empty
            some = slice(None, None, 1 + len(ra) // 20_000)
            counts = np.histogram2d(ra[some], dec[some], 2 + int(len(ra[some]) ** 0.5 / 3))[0]
            per_cell = max(int(per_cell * np.mean(counts > 0)), 2)
        side = max(np.sqrt(per_cell * width * height / len(ra)), max(width, height) / len(ra))
        self._grid = np.array([ra.min(), dec.min(), side])
        self._columns = int(width / side) + 1
        self._start = np.zeros((int(height / side) + 1) * self._columns + 2, np.uint32)
        given = np.arange(len(ra))
        if per_cell > 16 and rank is not None:
            given = np.argsort((250 - 40 * np.minimum(rank, 6)).astype(np.uint8), kind="stable")
        self.order = _sort_into_cells(ra, dec, given, self._grid, self._columns, self._start)
        self.points = np.empty((5, len(ra)))
        _fill_vectors(ra[self.order], dec[self.order], self.points)
        self.points[3] = np.inf if rank is None else rank[self.order]
        self.points[4] = np.inf if reach is None else squared_chord(reach[self.order])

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
        limits = [ra, dec, np.degrees(outer), width, low, squared_chord(outer), min_rank]
        discs, first = np.column_stack([unit_vectors(ra, dec), *limits]), 0
        while first < len(discs):
            start = np.empty(len(discs) - first + 1, np.uint32)
            start[0] = 0
            found = np.empty(batch + len(self.order), np.uint32)
            last = _select(
                first, discs, self.points, self._grid, self._columns, self._start, start, found
            )
            yield slice(first, last), start[: last - first + 1], found[: start[last - first]]
            first = last
