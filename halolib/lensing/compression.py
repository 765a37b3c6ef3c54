"""Touch every lens–source pair once, and keep only what the likelihood needs.

Between a lens's two cuts, r ΔΣ(r) is smooth in ln r, so its values v at K nodes fix it. The
predicted shapes are then linear in those values, χ̂ = D v, and Han's Eq. 20 becomes

    2 ln(L/L₀) = 2 bᵀv − vᵀF v,    b = DᵀWχ,    F = DᵀWD.

b and F are sums over sources, so chunks add up. F has a K×K block for each lens and for each pair
of lenses that overlap. The nodes are Gauss–Legendre's: a lens's information is spread almost
evenly in ln r, and under that weight their interpolation error cancels to first order.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.sky import separation
from halolib.errors import InputError
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.blocks import BlockMatrix, add_blocks, project
from halolib.lensing.engine.pairs import Chunk, Pairs, noise_ratio, noise_sums, whole_pairs
from halolib.lensing.engine.parallel import ordered_map
from halolib.lensing.engine.sky_index import SkyIndex
from halolib.lensing.shapes import saturation

#: The most numbers that F may hold; compressing then takes about 2 GB for each thread.
MAX_MATRIX_SIZE = 250_000_000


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
        blocks = _overlaps(apertures, used, MAX_MATRIX_SIZE // nodes**2)
        return cls(apertures, (high + low) / 2, half_range, nodes, *blocks)

    @property
    def radii(self) -> Array:
        """The physical radii of the nodes in Mpc, indexed [lens, node]."""
        t, _ = legendre.leggauss(self.nodes)
        log_angle = self.middle[:, None] + self.half_range[:, None] * t
        return np.exp(log_angle) * np.maximum(self.apertures.distance, 1e-9)[:, None]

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
    over the variance that their weights imply: see `pairs.noise_ratio`.
    """

    b: Array
    b_mirrored: Array
    matrix: BlockMatrix
    efficiency: Array
    n_pairs: Indices
    saturation: float
    noise_ratio: float


def _sum_chunk(layout: Layout, over_errors: bool, chunk: Chunk) -> tuple[Mask, dict[str, Array]]:
    """One chunk's share of every sum, and the numbers of the blocks that it touches."""
    n, k = len(layout.middle), layout.nodes
    sources = chunk()
    sums = {
        "b": np.zeros((2, n, k)),
        "moments": np.zeros((3, n)),
        "noise": noise_sums(sources),
        "saturation": np.array([saturation(sources), 1]) * len(sources.ra),
    }
    blocks, touched = np.zeros((len(layout.larger), k, k)), np.zeros(len(layout.larger), bool)
    for pairs in whole_pairs(sources, layout.apertures):
        s, s_kappa = pairs.efficiency_over_errors() if over_errors else pairs.efficiency()
        design, shapes = Design.of(layout, pairs, s), pairs.sky.sources
        for b, sign in zip(sums["b"], (1, -1), strict=True):
            whitened = [design.root_weight * shapes.e1, sign * design.root_weight * shapes.e2]
            design.project(np.column_stack(whitened), b)
        weight = (shapes.weight * shapes.response**2)[pairs.source] * s**2
        sums["moments"] += pairs.sum(weight), pairs.sum(weight * s_kappa), np.diff(pairs.start)
        lists = layout.larger, layout.smaller, pairs.start, pairs.source
        add_blocks(*lists, design.t, *design.along, len(shapes.ra), blocks, touched)
    return touched, sums | {"blocks": blocks[touched]}


def compress(
    layout: Layout, chunks: list[Chunk], *, over_errors: bool = False, client: Any = None
) -> Compressed:
    """Sum b and F over the chunks. With `over_errors`, s is averaged over each redshift's error."""
    blocks = np.zeros((len(layout.larger), layout.nodes, layout.nodes))
    used, totals = np.zeros(len(blocks), bool), dict[str, Any]()
    task = functools.partial(_sum_chunk, layout, over_errors)
    for touched, sums in ordered_map(task, chunks, client):
        blocks[touched] += sums.pop("blocks")
        used |= touched
        totals = {name: totals.get(name, 0) + value for name, value in sums.items()}
    if not used.any():
        raise InputError(
            "No lens–source pair passes the cuts. Check that the two catalogues cover the same "
            "sky, and that sources lie more than Cuts.min_dz behind the lenses."
        )
    blocks = layout.to_legendre.T @ blocks[used] @ layout.to_legendre
    matrix = BlockMatrix.of(blocks, layout.larger[used], layout.smaller[used], len(layout.middle))
    square, cube, n_pairs = totals["moments"]
    efficiency = cube / np.where(square > 0, square, 1)
    means = np.divide(*totals["saturation"]), noise_ratio(totals["noise"])
    b, b_mirrored = totals["b"] @ layout.to_legendre
    return Compressed(b, b_mirrored, matrix, efficiency, n_pairs.astype(int), *means)
