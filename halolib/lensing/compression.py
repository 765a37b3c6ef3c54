"""Touch every lens–source pair once, and keep only what the likelihood needs.

Between a lens's two cuts, r ΔΣ(r) is smooth in ln r, so its values v at K nodes fix it. The
predicted shapes are then linear in those values, χ̂ = D v, and Han's Eq. 20 becomes

    2 ln(L/L₀) = 2 bᵀv − vᵀF v,    b = DᵀWχ,    F = DᵀWD.

b and F are sums over sources, so chunks add up. F has a K×K block for each lens and for each pair
of lenses that overlap. The nodes are Gauss–Legendre's: a lens's information is spread almost
evenly in ln r, and under that weight their interpolation error cancels to first order.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.sky import separation
from halolib.errors import InputError
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.blocks import BlockMatrix, add_blocks, project
from halolib.lensing.engine.grid import SkyGrid
from halolib.lensing.engine.pairs import Chunk, Pairs, whole_pairs
from halolib.lensing.engine.parallel import kernel, ordered_map
from halolib.lensing.engine.sky_index import SkyIndex
from halolib.lensing.noise import NoiseSums
from halolib.lensing.shapes import saturation
from halolib.lensing.source_map import MapPart, SourceMap
from halolib.progress import progress_bar

#: The most numbers that F may hold; compressing then takes about 2 GB for each thread.
MAX_MATRIX_SIZE = 250_000_000
#: Sources are counted in this many rings about each lens, evenly spaced in ln r.
RINGS = 8


def choose_nodes(half_range: Array, outer: Array) -> int:
    """The fewest nodes that keep TS right to 0.05, or to a part in 10⁵, at any signal.

    The NFW profile is analytic within π of the real ln r axis, so the interpolation error falls by
    a known factor ρ with each node. Lenses count by their area, as their signal roughly does. A few
    lenses cost nothing, may be strong and do not average out, so they get a far tighter tolerance.
    """
    height = np.pi / half_range
    rho, share = height + np.hypot(1, height), outer**2 / np.sum(outer**2)
    tolerance = 6e-5 if 1 / np.sum(share**2) > 300 else 1e-6
    return next((k for k in range(4, 24) if share @ rho ** (-2.0 * k) < tolerance**2), 24)


@dataclass(frozen=True)
class Layout:
    """Where the nodes are, and which lenses overlap.

    A pair at an angle θ has the coordinate t = (ln θ − `middle`)/`half_range`, from −1 to 1.
    Block i joins lens `larger[i]` to lens `smaller[i]`, which may be itself.
    """

    apertures: Apertures
    middle: Array
    half_range: Array
    nodes: int
    larger: Indices
    smaller: Indices

    @classmethod
    def of(cls, apertures: Apertures, nodes: int | None = None) -> "Layout":
        """The layout for some apertures, with `nodes` chosen if it is not given."""
        used = apertures.outer > apertures.inner
        if not used.any():
            raise InputError(
                "The cuts leave no lens an annulus: check n_members, r50 and log_mass_guess."
            )
        low = np.log(np.where(used, apertures.inner, 0.1))
        high = np.log(np.where(used, apertures.outer, 1))
        half_range = (high - low) / 2
        nodes = nodes or choose_nodes(
            half_range[used], (apertures.outer * apertures.distance)[used]
        )
        larger, smaller = _overlaps(apertures, used, MAX_MATRIX_SIZE // nodes**2)
        return cls(apertures, (high + low) / 2, half_range, nodes, larger, smaller)

    def take(self, lenses: Indices) -> tuple["Layout", Indices]:
        """The layout of some `lenses`, given in rising order, and which blocks it keeps."""
        place = np.full(len(self.middle), -1)
        place[lenses] = np.arange(len(lenses))
        larger, smaller = place[self.larger], place[self.smaller]
        kept = np.flatnonzero((larger >= 0) & (smaller >= 0))
        part = replace(
            self,
            apertures=self.apertures.take(lenses),
            middle=self.middle[lenses],
            half_range=self.half_range[lenses],
            larger=larger[kept],
            smaller=smaller[kept],
        )
        return part, kept

    @property
    def radii(self) -> Array:
        """The physical radii of the nodes in Mpc, indexed [lens, node]."""
        t, _ = legendre.leggauss(self.nodes)
        log_angle = self.middle[:, None] + self.half_range[:, None] * t
        return np.exp(log_angle) * np.maximum(self.apertures.distance, 1e-9)[:, None]

    @property
    def ring_edges(self) -> Array:
        """The angles that bound the `RINGS`, indexed [lens, edge], or 0 if there is no annulus."""
        t = np.linspace(-1, 1, RINGS + 1)
        used = self.apertures.outer > self.apertures.inner
        return np.exp(self.middle[:, None] + self.half_range[:, None] * t) * used[:, None]

    @functools.cached_property
    def to_legendre(self) -> Array:
        """The matrix that turns node values into the coefficients of Legendre polynomials."""
        t, _ = legendre.leggauss(self.nodes)
        return np.linalg.inv(legendre.legvander(t, self.nodes - 1)).astype(float)


def _overlaps(apertures: Apertures, used: Mask, limit: int) -> tuple[Indices, Indices]:
    """Each lens with itself and with every smaller lens whose disc meets its own."""
    outer, index = apertures.outer, SkyIndex(apertures.ra, apertures.dec)
    size = np.argsort(np.argsort(outer, kind="stable"))
    reach, anywhere = np.where(used, 2 * outer, 0), np.full(len(outer), -np.inf)
    larger, smaller, count = [], [], 0
    for run, start, found in index.search(
        apertures.ra, apertures.dec, None, reach, anywhere, 2**18
    ):
        a, b = np.repeat(np.arange(run.start, run.stop), np.diff(start)), index.order[found]
        apart = separation(apertures.vectors[a], apertures.vectors[b])
        keep = used[a] & used[b] & (size[b] <= size[a]) & (apart < outer[a] + outer[b])
        larger.append(a[keep])
        smaller.append(b[keep])
        count += keep.sum()
        if count > limit:
            raise InputError(
                f"More than {limit:,} pairs of lenses overlap, which is the limit. Use a smaller "
                "outer cut, drop the nearest lenses, or fit one region at a time."
            )
    return np.concatenate(larger), np.concatenate(smaller)


@dataclass(frozen=True)
class Design:
    """One chunk's rows of W^½ D: each pair's coordinate `t`, and its weights on χ₁ and χ₂."""

    layout: Layout
    pairs: Pairs
    t: Array
    along: tuple[Array, Array]
    root_weight: Array

    @classmethod
    def of(cls, layout: Layout, pairs: Pairs, efficiency: Array) -> "Design":
        """The design for `pairs` whose shear is `efficiency` × ΔΣ."""
        sources, (angle, cos, sin) = pairs.sky.sources, pairs.geometry()
        t = (np.log(angle) - pairs.repeat(layout.middle)) / pairs.repeat(layout.half_range)
        root_weight = np.sqrt(sources.weight)
        # Han's Eq. 13 and 16. The minus sign makes the stretch tangential.
        size = -(root_weight * sources.response)[pairs.source] * efficiency
        size /= angle * pairs.repeat(layout.apertures.distance)
        return cls(layout, pairs, t, (size * cos, size * sin), root_weight)

    def project(self, whitened: Array, out: Array) -> None:
        """Add to `out` the b, as Legendre coefficients, of rows (χ₁, χ₂) over their noise."""
        project(self.pairs.start, self.pairs.source, self.t, *self.along, whitened, out)


@dataclass(frozen=True)
class Compressed:
    """All that the likelihood keeps of the sources.

    `b_mirrored` is b with the sign of χ₂ reversed, as in the other axis convention. `efficiency`
    is each lens's Σws³/Σws², for its reduced shear. `noise_ratio` is the variance of the shapes
    over the variance that their weights imply: see `NoiseSums.ratio`. `sum_ws` is each lens's Σws,
    and `sum_ws2` its Σws² in each of the `RINGS`.
    """

    b: Array
    b_mirrored: Array
    matrix: BlockMatrix
    efficiency: Array
    n_pairs: Indices
    saturation: float
    noise_ratio: float
    sum_ws: Array
    sum_ws2: Array


@kernel
def _add_moments(
    start: Indices,
    source: Indices,
    t: Array,
    weight: Array,
    s: Array,
    s_kappa: Array,
    sum_ws: Array,
    sum_ws2: Array,
    sum_ws3: Array,
) -> None:
    for lens in range(len(start) - 1):
        first = third = 0.0
        for p in range(start[lens], start[lens + 1]):
            ws = weight[source[p]] * s[p]
            first += ws
            third += ws * s[p] * s_kappa[p]
            sum_ws2[lens, min(max(int((t[p] + 1) * RINGS / 2), 0), RINGS - 1)] += ws * s[p]
        sum_ws[lens] += first
        sum_ws3[lens] += third


@dataclass(frozen=True)
class _LensSums:
    """The sums that each lens has, with the lens first. `b` is indexed [lens, mirrored, order]."""

    b: Array
    ws: Array
    ws2: Array
    ws3: Array
    pairs: Indices

    @classmethod
    def zeros(cls, layout: Layout) -> "_LensSums":
        n = len(layout.middle)
        b = np.zeros((2, n, layout.nodes)).transpose(1, 0, 2)  # each half is contiguous
        return cls(b, np.zeros(n), np.zeros((n, RINGS)), np.zeros(n), np.zeros(n, int))

    def add(self, lenses: Indices, part: "_LensSums") -> None:
        for name, total in vars(self).items():
            total[lenses] += getattr(part, name)


@dataclass(frozen=True)
class _ChunkSums:
    """One chunk's share of the `sums` of some `lenses`, of the `touched` blocks, and of the map."""

    lenses: Indices
    sums: _LensSums
    touched: Indices
    blocks: Array
    maps: list[MapPart]
    noise: NoiseSums
    rows: int
    saturation: float


def _sum_chunk(whole: Layout, grid: SkyGrid | None, over_errors: bool, chunk: Chunk) -> _ChunkSums:
    sources = chunk()
    lenses = whole.apertures.reaching(sources.dec)
    layout, numbers = whole.take(lenses)
    sums, touched = _LensSums.zeros(layout), np.zeros(len(numbers), bool)
    blocks, maps = np.zeros((len(numbers), layout.nodes, layout.nodes)), []
    for pairs in whole_pairs(sources, layout.apertures):
        s, s_kappa = pairs.efficiency_over_errors() if over_errors else pairs.efficiency()
        design, shapes = Design.of(layout, pairs, s), pairs.sky.sources
        for mirrored, sign in enumerate((1, -1)):
            whitened = [design.root_weight * shapes.e1, sign * design.root_weight * shapes.e2]
            design.project(np.column_stack(whitened), sums.b[:, mirrored])
        start, source, t = pairs.start, pairs.source, design.t
        weight = shapes.weight * shapes.response**2
        _add_moments(start, source, t, weight, s, s_kappa, sums.ws, sums.ws2, sums.ws3)
        sums.pairs[:] += np.diff(start)
        a1, a2 = design.along
        add_blocks(
            layout.larger, layout.smaller, start, source, t, a1, a2, len(weight), blocks, touched
        )
        if grid:
            pixels, slot = grid.locate(pairs.sky.index.vectors)
            maps.append(MapPart.of(pairs.sky.sources, whole.apertures, pixels, slot))
    return _ChunkSums(
        lenses=lenses,
        sums=sums,
        touched=numbers[touched],
        blocks=blocks[touched],
        maps=maps,
        noise=NoiseSums.of(sources),
        rows=len(sources.ra),
        saturation=saturation(sources),
    )


def compress(
    layout: Layout,
    chunks: list[Chunk],
    source_map: SourceMap | None = None,
    *,
    over_errors: bool = False,
    client: Any = None,
) -> Compressed:
    """Sum b and F over the chunks, and fill the `source_map` on the way.

    With `over_errors`, s is averaged over each redshift's error.
    """
    blocks = np.zeros((len(layout.larger), layout.nodes, layout.nodes))
    used, totals = np.zeros(len(blocks), bool), _LensSums.zeros(layout)
    noise, rows, saturating = NoiseSums(), 0, 0.0
    task = functools.partial(
        _sum_chunk, layout, source_map.grid if source_map else None, over_errors
    )
    for part in progress_bar("Summing pairs", ordered_map(task, chunks, client), len(chunks)):
        blocks[part.touched] += part.blocks
        used[part.touched] = True
        totals.add(part.lenses, part.sums)
        noise += part.noise
        rows += part.rows
        saturating += part.saturation * part.rows
        if source_map:
            for each in part.maps:
                source_map.add(each)
    if not used.any():
        raise InputError(
            "No lens–source pair passes the cuts. Check that the two catalogues cover the same "
            "sky, and that sources lie more than Cuts.min_dz behind the lenses."
        )
    # One product of matrices takes every block from Legendre polynomials to the nodes.
    to_nodes = np.kron(layout.to_legendre, layout.to_legendre)
    blocks = (blocks[used].reshape(-1, len(to_nodes)) @ to_nodes).reshape(-1, *blocks.shape[1:])
    square = totals.ws2.sum(axis=1)
    b, b_mirrored = totals.b.transpose(1, 0, 2) @ layout.to_legendre
    return Compressed(
        b=b,
        b_mirrored=b_mirrored,
        matrix=BlockMatrix.of(blocks, layout.larger[used], layout.smaller[used], len(square)),
        efficiency=totals.ws3 / np.where(square > 0, square, 1),
        n_pairs=totals.pairs,
        saturation=saturating / rows,
        noise_ratio=noise.ratio(source_map.lensed_share if source_map else 0),
        sum_ws=totals.ws,
        sum_ws2=totals.ws2,
    )
