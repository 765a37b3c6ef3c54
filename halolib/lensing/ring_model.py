"""The model of a binned profile: the weighted mean of its own lenses' profiles."""

from dataclasses import dataclass

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy import sparse

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.profiles import bin_labels
from halolib.cosmology import angular_diameter_distance
from halolib.errors import InputError
from halolib.lensing.efficiency import critical_surface_density
from halolib.lensing.nfw import NFW
from halolib.lensing.profiles import Offsets, Profiles
from halolib.lensing.two_halo import LensBias, two_halo_excess_surface_density

MAX_CELLS = 5_000_000  # lenses × rings


@dataclass(frozen=True)
class RingProfiles(Profiles):
    """Each lens's mean ΔΣ in each ring, averaged over a log-normal `mass_scatter` in dex.

    Given a `bias`, that times `correlated`, indexed [lens, ring], is added.
    """

    bias: LensBias | None = None
    correlated: Array | None = None
    mass_scatter: float = 0.0

    def __call__(
        self,
        log_mass: Array,
        boost: ArrayLike = 1.0,
        point_mass: Array | None = None,
        lenses: slice | Indices = slice(None),
        offsets: Offsets | None = None,
    ) -> Array:
        """ΔΣ, indexed [lens, case, ring], for median masses indexed [lens, case]."""
        points = 3 + int(4 * self.mass_scatter) if self.mass_scatter else 1
        deviates, chances = np.polynomial.hermite_e.hermegauss(points)
        v, bias = np.zeros(()), np.zeros_like(log_mass)
        for deviate, chance in zip(deviates, chances / chances.sum(), strict=True):
            true = log_mass + self.mass_scatter * deviate
            v = v + chance * super().__call__(true, boost, point_mass, lenses, offsets)
            if self.bias is not None:
                bias += chance * self.bias(true)
        if self.correlated is not None:
            v += bias[..., None] * self.correlated[:, None]
        return v


@dataclass(frozen=True)
class RingModel:
    """Ring k of a lens counts towards the table's `row`[lens, k], with a `weight`[lens, k]."""

    profiles: RingProfiles
    row: Indices
    weight: Array
    n_rows: int

    @classmethod
    def of(
        cls,
        lenses: Table,
        table: Table,
        halo: NFW,
        cosmology: FLRW,
        two_halo: dict[str, float] | None,
    ) -> "RingModel":
        """The model of a `table` from `read_profiles`.

        The `lenses` are from `with_stack_weights`, or have at least ``z`` and ``weight``.
        `two_halo` has ``sigma8`` and ``ns``.
        """
        z = np.asarray(lenses["z"])
        row, used = _rows_of(lenses, table)
        r, shares, area = _ring_points(lenses, table, row)
        weight = np.asarray(lenses["weight"])[:, None] * area * used
        if "lenses" in table.meta:  # a stack knows the mean radius that its pairs really had
            total = np.bincount(row.ravel(), weight.ravel(), len(table))
            moment = np.bincount(
                row.ravel(), (weight * np.sum(r * shares, axis=2)).ravel(), len(table)
            )
            r = (
                r
                * np.where(total > 0, table["r"] * total / np.maximum(moment, 1e-300), 1)[row, None]
            )
        length, density = _to_our_units(z, table, cosmology)
        r, shares = r * length[:, None, None], shares * density[:, None, None]

        bias = correlated = None
        if two_halo:
            bias = LensBias.of(z, cosmology, halo.definition, **two_halo)
            unit_bias = two_halo_excess_surface_density(r, z[:, None, None], cosmology, **two_halo)
            correlated = np.sum(shares * unit_bias.value, axis=2)
        efficiency = np.array(lenses.columns.get("efficiency", np.zeros(len(z))), float)
        profiles = RingProfiles(
            halo, z, cosmology, efficiency, 0.0, np.log(r), shares, bias, correlated
        )
        return cls(profiles, row, weight, len(table))

    def averages(self, present: Mask) -> sparse.csr_array:
        """The matrix that takes v, flattened, to each row's mean over the lenses `present`."""
        row, weight = self.row.ravel(), (self.weight * present[:, None]).ravel()
        total = np.bincount(row, weight, self.n_rows)
        cells = np.flatnonzero(weight)
        shares = weight[cells] / total[row[cells]]
        return sparse.csr_array((shares, (row[cells], cells)), shape=(self.n_rows, len(row)))


def lens_labels(lenses: Table, table: Table) -> np.ndarray:
    """The profile in `table` that each lens belongs to. A lone profile needs no names."""
    names = np.unique(bin_labels(table))
    if "bin" in lenses.colnames and "bin" in table.colnames:
        return bin_labels(lenses)
    if len(names) > 1:
        raise InputError(
            f"The lenses need a column 'bin', to say which of the profiles {names.tolist()} "
            "each is in."
        )
    return np.full(len(lenses), names[0])


def with_stack_weights(lenses: Table, table: Table) -> Table:
    """The `lenses` with the weights, annuli and efficiency that they had in the stacks `table`."""
    stored, labels = table.meta["lenses"], lens_labels(lenses, table)
    order = np.concatenate([np.flatnonzero(labels == name) for name in stored["bins"]])
    if len(order) != len(stored["weight"]):
        raise InputError(
            f"The profiles were stacked on {len(stored['weight']):,} lenses, but their bins hold "
            f"{len(order):,} of these. Give the lenses that were stacked, in the same order."
        )
    if not np.allclose(lenses["z"][order], stored["z"], atol=1e-4):
        raise InputError(
            "These lenses' redshifts are not those of the lenses that were stacked. Give the same "
            "lenses, in the same order."
        )
    lenses = lenses.copy(copy_data=False)
    for name in ("weight", "r_min", "r_max", "efficiency"):
        values = np.zeros(len(lenses))
        values[order] = stored[name]
        lenses[name] = values
    area = lenses["r_max"] ** 2 - lenses["r_min"] ** 2
    lenses["weight"] = lenses["weight"] / np.where(area > 0, area, np.inf)
    return lenses


def _rows_of(lenses: Table, table: Table) -> tuple[Indices, Mask]:
    """The rows of each lens's profile, padded to one length, and which of those are real."""
    labels, theirs = lens_labels(lenses, table), bin_labels(table)
    names, counts = np.unique(theirs, return_counts=True)
    if len(lenses) * counts.max() > MAX_CELLS:
        raise InputError(
            f"Lenses times rings may be at most {MAX_CELLS:,}. A random share of the lenses gives "
            "the same mean profiles."
        )
    row = np.full((len(lenses), counts.max()), -1)
    for name, count in zip(names, counts, strict=True):
        row[labels == name, :count] = np.flatnonzero(theirs == name)
    return np.maximum(row, 0), row >= 0


def _ring_points(lenses: Table, table: Table, row: Indices) -> tuple[Array, Array, Array]:
    """Radii [lens, ring, point] and their shares that average by area, and each ring's area."""
    if "r_min" not in table.colnames:
        r = np.asarray(table["r"])[row, None]
        return r, np.ones_like(r), np.ones(row.shape)
    inner, outer = np.asarray(table["r_min"]), np.asarray(table["r_max"])
    points = 2 + int(np.sum(np.min(inner / outer) < np.array([0.6, 0.3, 0.15, 0.05, 0.02])))
    low, high = inner[row], outer[row]
    if "lenses" in table.meta:
        low = np.clip(np.asarray(lenses["r_min"])[:, None], inner[row], outer[row])
        high = np.clip(np.asarray(lenses["r_max"])[:, None], low, outer[row])
    t, weights = np.polynomial.legendre.leggauss(points)
    r = np.maximum(low[..., None] + (high - low)[..., None] * (t + 1) / 2, 1e-9)
    shares = weights * r
    return r, shares / shares.sum(axis=2, keepdims=True), high**2 - low**2


def _to_our_units(z: Array, table: Table, ours: FLRW) -> tuple[Array, Array]:
    """Each lens's physical Mpc for each of the table's, and the table's ΔΣ for each of ours.

    What was measured is a shear at an angle. Σ_crit's ratio between two cosmologies hardly depends
    on the sources' redshift, which is taken to be 0.5 more than the lens's.
    """
    theirs = table.meta.get("cosmology", ours)
    if "h" in table.meta:
        theirs = type(theirs)(**{**theirs.parameters, "H0": 100 * table.meta["h"]})
    stretch = 1 + z * table.meta["comoving"]
    length = angular_diameter_distance(z, ours) / angular_diameter_distance(z, theirs)
    density = critical_surface_density(z, z + 0.5, theirs) / critical_surface_density(
        z, z + 0.5, ours
    )
    return length / stretch, density.value / stretch**2
