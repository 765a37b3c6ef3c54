"""Lens–source pairs, a chunk of sources at a time, with their exact geometry and efficiency."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
from astropy.table import Table
from numba import uint64
from numpy.typing import NDArray

from halolib.arrays import Array, Indices
from halolib.catalogues.sources import SourceArrays, source_arrays
from halolib.catalogues.streams import SourceStream
from halolib.lensing.cuts import Apertures
from halolib.lensing.efficiency import bin_redshifts, lens_strength, mean_efficiency, nearness
from halolib.lensing.engine.parallel import kernel
from halolib.lensing.engine.sky_index import SkyIndex, gather, south_to_north

Sources: TypeAlias = Table | SourceStream
Chunk = Callable[[], SourceArrays]

_CHUNK_ROWS = 2**18
_PAIRS_IN_CACHE = 2**15
_PAIRS_IN_MEMORY = 2**21


def take(sources: SourceArrays, rows: slice | Indices) -> SourceArrays:
    """Some rows of `sources`."""
    columns = {field.name: getattr(sources, field.name) for field in fields(sources)}
    taken: dict[str, Any] = {
        name: values[rows] if isinstance(rows, slice) else gather(values, rows)
        for name, values in columns.items()
        if isinstance(values, np.ndarray)
    }
    return replace(sources, **taken)


def split(sources: SourceArrays, parts: int) -> list[SourceArrays]:
    """Equal runs of `sources`."""
    rows = len(sources.ra)
    edges = [rows * part // parts for part in range(parts + 1)]
    return [take(sources, slice(*edges[part : part + 2])) for part in range(parts)]


def prepared(sources: Sources) -> SourceArrays | SourceStream:
    """A stream as it is, or a table as arrays."""
    return sources if isinstance(sources, SourceStream) else source_arrays(sources)


def source_count(sources: SourceArrays | SourceStream) -> int:
    """The number of sources."""
    return len(sources if isinstance(sources, SourceStream) else sources.ra)


def source_bands(sources: SourceArrays, shared: bool = True) -> list[Indices]:
    """The rows in bands of declination, so that each is dense and meets few lenses.

    They are small enough to be `shared` evenly among threads, or else as few as memory likes.
    """
    rows = len(sources.ra)
    if shared and rows > 20_000:
        return south_to_north(sources.dec, 4 * -(-rows // (4 * _CHUNK_ROWS)))
    return south_to_north(sources.dec, 1 + rows // (4 * _CHUNK_ROWS))


def source_chunks(
    sources: SourceArrays | SourceStream, client: Any = None, shared: bool = True
) -> list[Chunk]:
    """Calls that each return part of the sources. The parts depend on the catalogue alone.

    A table is cut into its `source_bands`. For a Dask `client`, each call holds only its own rows.
    """
    if isinstance(sources, SourceStream):
        return [functools.partial(_load, chunk) for chunk in sources.chunks]
    bands = source_bands(sources, shared)
    if client is None:
        return [functools.partial(take, sources, band) for band in bands]
    return [functools.partial(take, take(sources, band), slice(None)) for band in bands]


def _load(chunk: Callable[[], Table]) -> SourceArrays:
    return source_arrays(chunk())


@kernel
def direction(
    lx: float, ly: float, lz: float, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """The squared chord from a source to a lens, both unit vectors, and cos 2φ and sin 2φ."""
    dx, dy, dz = lx - x, ly - y, lz - z
    # The way to the lens along the source's own east and north, both times cos(Dec).
    east = x * dy - y * dx
    north = dz * (x * x + y * y) - z * (x * dx + y * dy)
    scale = 1 / (east * east + north * north + 1e-300)
    return dx * dx + dy * dy + dz * dz, (east**2 - north**2) * scale, 2 * east * north * scale


@kernel
def arc_over_chord(square: float) -> float:
    """2 arcsin(chord/2)/chord by its series: exact below 6°, and good to 2×10⁻⁴ at a radian."""
    return 1 + square * (1 / 24 + square * (3 / 640 + square * (5 / 7168)))


@kernel
def _geometry(
    start: Indices,
    lenses: Array,
    x_: Array,
    y_: Array,
    z_: Array,
    angle: Array,
    cos: Array,
    sin: Array,
) -> None:
    for lens in range(len(start) - 1):
        lx, ly, lz = lenses[lens, 0], lenses[lens, 1], lenses[lens, 2]
        for p in range(uint64(start[lens]), uint64(start[lens + 1])):
            angle[p], cos[p], sin[p] = direction(lx, ly, lz, x_[p], y_[p], z_[p])
    wide = 0
    for p in range(len(angle)):
        square = angle[p]
        angle[p] = np.sqrt(square) * (arc_over_chord(square) if square < 0.01 else -1.0)
        wide += square >= 0.01
    for p in range(len(angle) if wide else 0):
        if angle[p] < 0:
            angle[p] = 2 * np.arcsin(min(-angle[p] / 2, 1.0))


@kernel
def _efficiency(start: Indices, source: Indices, strength: Array, q_lens: Array, q: Array) -> Array:
    out = np.empty(len(source))
    for lens in range(len(start) - 1):
        for p in range(start[lens], start[lens + 1]):
            out[p] = strength[lens] * max(q_lens[lens] - q[source[p]], 0.0)
    return out


class Sky:
    """A chunk of sources, sorted for searching, behind a set of lenses.

    `sources` is the chunk in the index's order, and `index.order` maps that back.
    """

    def __init__(self, sources: SourceArrays, apertures: Apertures, per_cell: int = 2) -> None:
        footprint, cosmology = apertures.footprint, apertures.cosmology
        reach = footprint.distance_to_edge(sources.ra, sources.dec) if footprint else None
        self.apertures = apertures
        redshift = sources.z
        if sources.nz is not None:
            redshift = bin_redshifts(sources.nz, apertures.min_dz)[sources.z_bin]
        self.index = SkyIndex(sources.ra, sources.dec, redshift, reach, per_cell)
        self.sources = take(sources, self.index.order)
        self.strength = lens_strength(apertures.z, cosmology)
        self.q_lens = nearness(apertures.z, cosmology)
        if self.sources.z is not None:
            self.q = nearness(self.sources.z, cosmology)
        else:
            bins = [mean_efficiency(apertures.z, *nz, cosmology) for nz in sources.nz or []]
            self.mean, square = np.transpose(bins, (1, 2, 0))
            self.kappa_mean = square / np.where(self.mean > 0, self.mean, 1)

    def pairs(self, batch: int = _PAIRS_IN_CACHE) -> Iterator["Pairs"]:
        """The pairs of one run of lenses after another, about `batch` pairs at a time."""
        a = self.apertures
        for run in self.index.search(a.ra, a.dec, a.inner, a.outer, a.z + a.min_dz, batch):
            yield Pairs(self, *run)


@dataclass(frozen=True)
class Pairs:
    """The pairs of a run of `lenses`: the i-th has the sources source[start[i]:start[i + 1]]."""

    sky: Sky
    lenses: slice
    start: Indices
    source: Indices

    @functools.cached_property
    def _points(self) -> list[Array]:
        return [gather(axis, self.source) for axis in self.sky.index.vectors]

    def repeat(self, values: NDArray) -> NDArray:
        """Spread one value for each of all the lenses over the pairs."""
        return np.repeat(values[self.lenses], np.diff(self.start))

    def sum(self, values: Array) -> Array:
        """Add up one value for each pair, lens by lens."""
        return np.add.reduceat(np.append(values, 0), self.start[:-1]) * (np.diff(self.start) > 0)

    def geometry(self, centres: Array | None = None) -> tuple[Array, Array, Array]:
        """The angle in radians, cos 2φ and sin 2φ, for lenses at the unit vectors `centres`.

        φ is the direction of the lens as seen at the source, from east towards north.
        """
        centres = self.sky.apertures.vectors if centres is None else centres
        angle, cos, sin = np.empty((3, len(self.source)))
        x, y, z = self._points
        _geometry(self.start, centres[self.lenses], x, y, z, angle, cos, sin)
        return angle, cos, sin

    def efficiency(self, q: Array | None = None) -> tuple[Array, Array]:
        """The s in γ = s ΔΣ and the s in κ = s Σ, in pc²/Msun.

        For a source with its own redshift (or the nearness `q` in its place) both are 1/Σ_crit.
        Over an n(z) they are ⟨s⟩ and ⟨s²⟩/⟨s⟩, which gives the mean reduced shear to second order.
        """
        sky = self.sky
        if sky.sources.z_bin is not None:
            where = self.repeat(np.arange(len(sky.mean))), sky.sources.z_bin[self.source]
            return sky.mean[where], sky.kappa_mean[where]
        lens = sky.strength[self.lenses], sky.q_lens[self.lenses]
        s = _efficiency(self.start, self.source, *lens, sky.q if q is None else q)
        return s, s

    def efficiency_over_errors(self) -> tuple[Array, Array]:
        """As `efficiency`, averaged over each source's Gaussian redshift error (Han's Eq. 26)."""
        sources, cosmology = self.sky.sources, self.sky.apertures.cosmology
        if sources.z is None or sources.z_err is None:
            return self.efficiency()
        nodes, weights = np.polynomial.hermite_e.hermegauss(11)
        mean, square = np.zeros((2, len(self.source)))
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            s, _ = self.efficiency(nearness(sources.z + node * sources.z_err, cosmology))
            mean += weight * s
            square += weight * s**2
        return mean, square / np.where(mean > 0, mean, 1)


def whole_pairs(sources: SourceArrays, apertures: Apertures) -> Iterator[Pairs]:
    """The pairs of all the lenses at once, for as many sources at a time as fit in memory."""
    if len(sources.ra) == 0:
        return
    sky, lenses = Sky(sources, apertures), len(apertures.z)
    none = Pairs(sky, slice(0, 0), np.zeros(1, np.uint32), np.zeros(0, np.uint32))
    pairs = next(sky.pairs(max(_PAIRS_IN_MEMORY, 4 * lenses)), none)
    if pairs.lenses.stop == lenses:
        yield pairs
        return
    done = pairs.lenses.stop / lenses
    sources = pairs.sky.sources
    del sky, none, pairs
    for part in split(sources, min(int(np.clip(1.3 / done, 2, 16)), len(sources.ra))):
        yield from whole_pairs(part, apertures)


def pair_table(catalogue: SourceArrays | SourceStream, apertures: Apertures) -> Table:
    """Every pair, with the rows of its lens and source, its geometry and its efficiency."""
    parts, first = [], 0
    if isinstance(catalogue, SourceStream):
        in_order: Iterable[SourceArrays] = map(_load, catalogue.chunks)
    else:
        in_order = split(catalogue, 1 + len(catalogue.ra) // (4 * _CHUNK_ROWS))
    for sources in in_order:
        for pairs in Sky(sources, apertures).pairs() if len(sources.ra) else ():
            angle, cos, sin = pairs.geometry()
            lens, source = (
                pairs.repeat(np.arange(len(apertures.z))),
                pairs.sky.index.order[pairs.source],
            )
            r = angle * apertures.distance[lens]
            parts.append((lens, first + source, r, cos, sin, pairs.efficiency()[0]))
        first += len(sources.ra)
    names = ["lens", "source", "r", "cos_2phi", "sin_2phi", "efficiency"]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return Table(columns, names=names, units={"r": "Mpc", "efficiency": "pc2 / Msun"}, copy=False)
