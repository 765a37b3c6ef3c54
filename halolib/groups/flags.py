"""What calls for care in a group's masses."""

import warnings

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import NDArray

from halolib.arrays import Array, Mask
from halolib.catalogues.columns import floats
from halolib.catalogues.group_ids import MAX_RADIUS, MAX_SIGMA, is_unbound
from halolib.errors import HalolibWarning
from halolib.groups.formulae import SIGMA_FLOOR
from halolib.halos import halo_radius

#: Below this radius in Mpc the members overlap, and the correction of Eq. 9 runs away.
TINY_RADIUS = 0.01
#: A core of this many galaxies is a cluster, however many interlopers its list has.
CLUSTER_CORE = 15
#: Below this redshift a peculiar velocity of 300 km/s moves a distance by over 14%.
NEARBY = 0.007


def _column(groups: Table, name: str) -> Array:
    return floats(groups, name, default=np.nan)


def not_one_halo(groups: Table) -> tuple[Mask, Mask]:
    """The lists too hot or too wide to be one halo; and those of them with no cluster inside."""
    sigma = np.fmax(_column(groups, "sigma_v"), _column(groups, "sigma_v_corrected"))
    mixed = is_unbound(sigma, _column(groups, "r_max"))
    cluster = _column(groups, "n_core") >= CLUSTER_CORE
    cluster &= ~is_unbound(_column(groups, "sigma_core"), _column(groups, "r_field"))
    unbound = mixed & ~cluster
    if unbound.any():
        ids = groups["group_id"] if "group_id" in groups.colnames else np.arange(len(groups))
        first = ", ".join(map(str, ids[unbound][:5]))
        message = (
            f"Groups with a dispersion over {MAX_SIGMA:,} km/s or a radius over {MAX_RADIUS} Mpc "
            f"get no mass: {unbound.sum():,}, beginning with {first}. "
            "Look for a wrong redshift or position, or an id that unrelated galaxies share."
        )
        warnings.warn(message, HalolibWarning, stacklevel=3)
    return mixed, unbound


def group_flags(groups: Table, log_m200c: Array, cosmology: FLRW) -> dict[str, Mask]:
    """The flags that follow from a group's properties and its recommended mass."""
    n, z, sigma = (_column(groups, name) for name in ("n_members", "z", "sigma_v"))
    corrected, with_stars = (
        _column(groups, "sigma_v_corrected"),
        _column(groups, "n_stellar_masses"),
    )
    inflated = corrected > 1.1 * _column(groups, "sigma_core")
    r200 = halo_radius(log_m200c, np.where(z > 0, z, 0), cosmology, "200c")
    # Where the surroundings are known, the catalogue goes on beyond the members.
    isolated = np.isnan(_column(groups, "near_1000")) & (_column(groups, "n_core") >= CLUSTER_CORE)
    return {
        "sigma_floor": sigma <= SIGMA_FLOOR,
        "tiny_radius": _column(groups, "r_max") < TINY_RADIUS,
        "missing_stellar_mass": (with_stars > 0) & (with_stars < n),
        "interlopers": (_column(groups, "n_interlopers") > 0) & inflated,
        "small_field": isolated & (_column(groups, "r_field") < 0.8 * r200),
        "velocity_errors": corrected < sigma / np.sqrt(2),
        "nearby": z < NEARBY,
    }


def as_text(flags: dict[str, Mask]) -> NDArray[np.str_]:
    """The names of each group's flags, joined by spaces."""
    codes = sum(raised.astype(int) << bit for bit, raised in enumerate(flags.values()))
    found, index = np.unique(codes, return_inverse=True)
    texts = [" ".join(name for bit, name in enumerate(flags) if code >> bit & 1) for code in found]
    return np.array(texts, str)[index]
