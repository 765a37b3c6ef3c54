"""What lies around each group: the galaxies near it, whether or not they are its members.

A finder often cuts a cluster into pieces. A piece looks like a small group from within, but its
surroundings are crowded, fast and lopsided. Surroundings that the catalogue does not show are
missing, and never taken for empty.
"""

import numba
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import NDArray

from halolib.arrays import Array, Mask
from halolib.catalogues.columns import floats
from halolib.catalogues.sky import coordinates
from halolib.cosmology import C_LIGHT, angular_diameter_distance, comoving_volume
from halolib.groups.members import Index, Members
from halolib.groups.schema import DESCRIPTIONS
from halolib.published.units import from_paper

#: The radius (Mpc at h = 0.7) and the half-depth (km/s) of each cylinder in which we count.
RADII, DEPTHS = (0.25, 0.5, 1.0, 2.0), (500.0, 1000.0, 1000.0, 1500.0)
#: Velocities are gathered this far, in km/s, from the group's.
REACH = 2000.0
#: A flux-limited survey has a third or more of its galaxies in no group. With under this share,
#: the catalogue lists members only.
LEAST_ALONE = 0.1
#: A catalogue that ends all round a group within this many Mpc is one cluster's field.
FIELD_RADIUS = 5.0
COLUMNS = tuple(name for name in DESCRIPTIONS if name.startswith("near_"))

#: The mean density is that within this share of a group's velocity, or at least so many km/s.
_SHELL_SHARE, _LEAST_SHELL = 0.3, 3000.0
#: What lies within `_MIDDLE` km/s of the group is discounted by this much.
_MIDDLE, _DISCOUNT = 1000.0, 0.9

_SUMS = np.dtype(
    [("counts", float, len(RADII)), ("weights", float, len(RADII)), ("pull", float, 3)]
    + [(name, float) for name in ("outsiders", "rival", "n", "velocity", "square")]
)


class SkyCover:
    """The sky that a catalogue covers, judged from its galaxies alone.

    The sky is cut into cells that hold about a hundred galaxies each, and the part of a cell that
    counts as observed is the smallest box about its galaxies.
    """

    def __init__(self, ra: Array, dec: Array) -> None:
        height = np.degrees(np.sin(np.radians(dec)))
        stride = len(ra) // 20_000 + 1
        self.side = 22.5
        while self.side > 0.01:
            if len(ra) < 200 * len(np.unique(self._cell(ra[::stride], height[::stride]))):
                break
            self.side /= 2
        cell = self._cell(ra, height)
        order = np.argsort(cell)
        starts = np.flatnonzero(np.diff(cell[order], prepend=-1))
        self.cells = cell[order[starts]]
        counts = np.diff(starts, append=len(ra))
        self.ra = self._extent(ra[order], starts, counts)
        self.height = self._extent(height[order], starts, counts)
        area = np.sum(np.diff(self.ra, axis=0) * np.diff(self.height, axis=0))
        self.sky_fraction = area / (360 * np.degrees(2))

    def rim_inside(self, ra: Array, dec: Array, angle: Array) -> Array:
        """The share of eight points, `angle` radians from each position, that are covered."""
        bearing = np.linspace(0, 2 * np.pi, 8, endpoint=False)[:, None]
        step, cos_dec = np.degrees(angle), np.cos(np.radians(dec))
        east = (ra + np.sin(bearing) * (step / cos_dec)) % 360
        height = np.degrees(np.sin(np.radians(dec))) + np.cos(bearing) * (step * cos_dec)
        cell = self._cell(east, height)
        box = np.minimum(np.searchsorted(self.cells, cell), len(self.cells) - 1)
        inside = self.cells[box] == cell
        for value, (low, high) in ((east, self.ra), (height, self.height)):
            inside &= (low[box] <= value) & (value <= high[box])
        return inside.mean(axis=0)

    def cell_of(self, ra: Array, dec: Array) -> Index:
        """The number of the cell that holds each position."""
        return self._cell(ra, np.degrees(np.sin(np.radians(dec))))

    def _cell(self, ra: Array, height: Array) -> Index:
        row = ((height + 90) / self.side).astype(int)
        return row * 100_000 + (ra / self.side).astype(int)

    def _extent(self, values: Array, starts: Index, counts: Index) -> Array:
        """The ends of each box. The outermost galaxy falls short of the true edge by chance."""
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        margin = (high - low) / np.maximum(counts - 1, 1)
        return np.array([low - margin, high + margin])


def surroundings(
    galaxies: Table,
    sky: Array,
    rows: Index,
    members: Members,
    kept: Mask,
    central: Index,
    z_group: Array,
    cosmology: FLRW,
) -> dict[str, Array]:
    """The `COLUMNS` for each group, or NaN where its surroundings are unknown.

    `sky` has the unit vector of each of the `galaxies`. `rows` and `members` are those of
    `member_rows`; `kept` marks the groups' cores among them, and `central` their centres.
    """
    columns = {name: np.full(len(z_group), np.nan) for name in COLUMNS}
    if _share_alone(galaxies) < LEAST_ALONE:
        return columns
    ra, dec, z = (floats(galaxies, name) for name in ("ra", "dec", "z"))
    cover, centres = SkyCover(ra, dec), sky[rows[central]]
    mpc = float(from_paper(1, "length", cosmology, h=0.7))
    angle = mpc / angular_diameter_distance(np.maximum(z_group, 1e-4), cosmology)
    # Searches are several times faster when each begins where the last one ended.
    ra_group, dec_group = coordinates(centres)
    by_sky, covered = np.argsort(cover.cell_of(ra_group, dec_group)), np.empty((3, len(angle)))
    for share, radius in zip(covered, (1, 2, FIELD_RADIUS), strict=True):
        share[by_sky] = cover.rim_inside(
            ra_group[by_sky], dec_group[by_sky], radius * angle[by_sky]
        )
    inner, outer, far = covered
    known = np.flatnonzero((z_group > 0) & (inner > 0.7) & (far > 0.2))
    known = known[np.argsort(z_group[known])]

    velocity, v_group = C_LIGHT * np.log1p(z), C_LIGHT * np.log1p(z_group[known])
    weight, group = _weights(galaxies), np.full(len(z), -1)
    group[rows] = members.group
    sums = _gather(sky, velocity, weight, group, known, centres[known], v_group, angle[known])

    heaviest = members.max(weight[rows] * kept)[known]
    heaviest[heaviest == 0] = np.nan
    n = np.maximum(sums["n"], 1)
    mean = sums["velocity"] / n
    offset = np.linalg.norm(sums["pull"], axis=1) / np.maximum(sums["counts"][:, -1], 1)
    front, back = np.clip([v_group - DEPTHS[-1], v_group + DEPTHS[-1]], *_span(velocity))
    found = {
        **{f"near_{radius * 1000:.0f}": sums["counts"][:, i] for i, radius in enumerate(RADII)},
        "near_outsiders": sums["outsiders"],
        "near_sigma": np.sqrt(np.maximum(sums["square"] / n - mean**2, 0)),
        "near_velocity": np.abs(mean),
        "near_offset": offset / angle[known] * mpc,
        "near_weight_500": sums["weights"][:, 1] / heaviest,
        "near_weight_1000": sums["weights"][:, 2] / heaviest,
        "near_rival": sums["rival"] / heaviest,
        "near_volume": cover.sky_fraction * _volume_per_galaxy(velocity, v_group, cosmology),
        "near_coverage": outer[known] * (back - front) / (2 * DEPTHS[-1]),
    }
    for name, values in found.items():
        columns[name][known] = values
    return columns


def _share_alone(galaxies: Table) -> float:
    """The share of the galaxies that have no group, or one to themselves."""
    ids = np.ma.asarray(galaxies["group_id"]).compressed()
    counts = np.unique(np.asarray(ids), return_counts=True)[1]
    return 1 - counts[counts > 1].sum() / len(galaxies)


def _weights(galaxies: Table) -> Array:
    """Stellar masses, or fluxes if many more galaxies have those; 0 where there is none."""
    stellar = 10 ** floats(galaxies, "log_stellar_mass", default=np.nan)
    flux = 10 ** (-0.4 * floats(galaxies, "mag", default=np.nan))
    return np.nan_to_num(stellar if np.sum(stellar > 0) >= 0.8 * np.sum(flux > 0) else flux)


def _span(velocity: Array) -> tuple[float, float]:
    return max(velocity.min(), 0), velocity.max()


def _volume_per_galaxy(velocity: Array, v_group: Array, cosmology: FLRW) -> Array:
    """The all-sky volume of a shell about each group, over the catalogue's galaxies in it.

    The middle of the shell counts for little. In a small field it is filled by the group itself and
    by the structure that holds it, and a cluster would be judged against its own density.
    """
    ordered, span = np.sort(velocity), _span(velocity)

    def within(half_depth: Array | float) -> tuple[Array, Index]:
        ends = np.clip([v_group - half_depth, v_group + half_depth], *span)
        near, far = comoving_volume(np.expm1(ends / C_LIGHT), cosmology)
        first, last = np.searchsorted(ordered, ends)
        return far - near, last - first

    volume, count = within(np.maximum(_SHELL_SHARE * v_group, _LEAST_SHELL))
    middle_volume, middle_count = within(_MIDDLE)
    return (volume - _DISCOUNT * middle_volume) / np.maximum(count - _DISCOUNT * middle_count, 1)


def _gather(
    sky: Array,
    velocity: Array,
    weight: Array,
    group: Index,
    labels: Index,
    centres: Array,
    v_group: Array,
    angle: Array,
) -> NDArray[np.void]:
    """Sort the galaxies into slabs of velocity, and along the sky's widest axis within each."""
    axis = int(np.argmax(sky[:: len(sky) // 1000 + 1].std(axis=0)))
    key = 10 * np.floor(velocity / REACH) + sky[:, axis]
    order = np.argsort(key)
    slabs = 10 * (np.floor(v_group / REACH)[:, None] + [-1, 0, 1])
    half = np.minimum(RADII[-1] * angle, 2)[:, None]
    key, middle = key[order], slabs + centres[:, axis, None]
    first, last = np.searchsorted(key, middle - half), np.searchsorted(key, middle + half)
    sums = np.zeros(len(centres), _SUMS)
    _add_neighbours(
        sky.take(order, axis=0),
        velocity[order],
        weight[order],
        group[order],
        first,
        last,
        labels,
        centres,
        v_group,
        angle,
        sums,
    )
    return sums


@numba.njit(cache=True)
def _add_neighbours(
    sky: Array,
    velocity: Array,
    weight: Array,
    group: Index,
    first: Index,
    last: Index,
    labels: Index,
    centres: Array,
    v_group: Array,
    angle: Array,
    sums: NDArray,
) -> None:
    """Add to each group's `sums` the galaxies from its `first` to its `last` in each slab."""
    for g in range(len(centres)):
        total = sums[g]
        x, y, z = centres[g]
        widest = (RADII[-1] * angle[g]) ** 2
        for slab in range(3):
            for i in range(first[g, slab], last[g, slab]):
                dx, dy, dz = sky[i, 0] - x, sky[i, 1] - y, sky[i, 2] - z
                square = dx * dx + dy * dy + dz * dz
                if square > widest:
                    continue
                radius, dv = np.sqrt(square) / angle[g], velocity[i] - v_group[g]
                for k in range(len(RADII)):
                    if radius <= RADII[k] and abs(dv) <= DEPTHS[k]:
                        total.counts[k] += 1
                        total.weights[k] += weight[i]
                if abs(dv) <= DEPTHS[-1]:
                    total.pull[0] += dx
                    total.pull[1] += dy
                    total.pull[2] += dz
                if radius <= RADII[2] and abs(dv) <= REACH:
                    total.n += 1
                    total.velocity += dv
                    total.square += dv * dv
                    if abs(dv) <= DEPTHS[2] and group[i] != labels[g]:
                        total.outsiders += 1
                        total.rival = max(total.rival, weight[i])
