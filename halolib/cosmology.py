"""Distances and densities from an astropy cosmology, as plain floats in Mpc, Msun and km/s.

Distances are astropy's, tabulated once for each cosmology, and right to a part in 10⁸.
"""

import functools
from dataclasses import dataclass, field

import astropy.constants as const
import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW, FlatLambdaCDM
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.errors import InputError

DEFAULT_COSMOLOGY = FlatLambdaCDM(H0=70, Om0=0.3, name="halolib")
#: Newton's constant in Mpc (km/s)² / Msun.
G: float = const.G.to_value(u.Mpc * (u.km / u.s) ** 2 / u.Msun)
#: The speed of light in km/s.
C_LIGHT: float = const.c.to_value(u.km / u.s)
MAX_REDSHIFT = 30.0

_LOG_GRID = np.linspace(0, np.log1p(MAX_REDSHIFT), 16385)


def cosmology_of(table: Table, default: FLRW = DEFAULT_COSMOLOGY) -> FLRW:
    """The cosmology in which a table was measured. A FITS header keeps only H0 and Om0."""
    meta = {str(key).lower(): value for key, value in table.meta.items()}
    if isinstance(meta.get("cosmology"), FLRW):
        return meta["cosmology"]
    return FlatLambdaCDM(meta["h0"], meta.get("om0", default.Om0)) if "h0" in meta else default


def stated_cosmology(table: Table) -> FLRW | None:
    """`cosmology_of` a table, or None if it states none."""
    keys = {str(key).lower() for key in table.meta}
    return cosmology_of(table) if keys & {"cosmology", "h0"} else None


@dataclass(frozen=True)
class _Key:
    """Lets a cosmology, which cannot be hashed, be looked up by its identity."""

    identity: int
    cosmology: FLRW = field(compare=False)


@functools.lru_cache(maxsize=32)
def _distance_table(key: _Key) -> Array:
    """Comoving distance over ln(1 + z), which is smooth and finite down to z = 0."""
    from scipy.integrate import cumulative_simpson

    cosmology = key.cosmology
    z = np.expm1(_LOG_GRID)
    slope = cosmology.hubble_distance.to_value(u.Mpc) * (1 + z) * cosmology.inv_efunc(z)
    return np.append(slope[0], cumulative_simpson(slope, x=_LOG_GRID) / _LOG_GRID[1:])


def comoving_distance(z: ArrayLike, cosmology: FLRW) -> Array:
    """The line-of-sight comoving distance to redshift `z`, in Mpc."""
    z = np.asarray(z, float)
    if np.any(z > MAX_REDSHIFT):
        raise InputError(f"Redshifts reach {np.nanmax(z):g}; the limit is {MAX_REDSHIFT:g}.")
    table = _distance_table(_Key(id(cosmology), cosmology))
    log = np.log1p(z)
    position = log / _LOG_GRID[1]
    index = np.fmin(np.fmax(position, 0), len(table) - 2).astype(np.intp)
    below, above = table.take(index), table[1:].take(index)
    return log * (below + (above - below) * (position - index))


def redshift_at_distance(distance: ArrayLike, cosmology: FLRW) -> Array:
    """The redshift at a line-of-sight comoving `distance` in Mpc."""
    distance = np.asarray(distance, float)
    table = _distance_table(_Key(id(cosmology), cosmology))
    return np.expm1(distance / np.interp(distance, table * _LOG_GRID, table))


def curvature(cosmology: FLRW) -> float:
    """Ω_k (H₀/c)² in Mpc⁻², positive for an open universe."""
    return float(cosmology.Ok0 * (100 * cosmology.h / C_LIGHT) ** 2)


def transverse_distance(z: ArrayLike, cosmology: FLRW) -> Array:
    """The comoving length in Mpc that subtends one radian at redshift `z`."""
    distance, k = comoving_distance(z, cosmology), curvature(cosmology)
    if k == 0:
        return distance
    root = np.sqrt(abs(k))
    return (np.sinh if k > 0 else np.sin)(root * distance) / root


def angular_diameter_distance(z: ArrayLike, cosmology: FLRW) -> Array:
    """The physical length in Mpc that subtends one radian at redshift `z`."""
    return transverse_distance(z, cosmology) / (1 + np.asarray(z, float))


def distance_modulus(z: ArrayLike, cosmology: FLRW) -> Array:
    """5 log(D_L / 10 pc)."""
    return 5 * np.log10(transverse_distance(z, cosmology) * (1 + np.asarray(z, float))) + 25


def comoving_volume(z: ArrayLike, cosmology: FLRW) -> Array:
    """The comoving volume of the whole sky out to redshift `z`, in Mpc³."""
    if curvature(cosmology) == 0:
        return 4 / 3 * np.pi * comoving_distance(z, cosmology) ** 3
    return cosmology.comoving_volume(np.asarray(z, float)).to_value(u.Mpc**3)


def critical_density(z: ArrayLike, cosmology: FLRW) -> Array:
    """3H²/(8πG) at redshift `z`, in Msun/Mpc³."""
    hubble = 100 * cosmology.h * cosmology.efunc(np.asarray(z, float))
    return 3 * hubble**2 / (8 * np.pi * G)


def mean_density(z: ArrayLike, cosmology: FLRW) -> Array:
    """The physical mean density of matter at redshift `z`, in Msun/Mpc³."""
    today = 3 * (100 * cosmology.h) ** 2 / (8 * np.pi * G)
    return cosmology.Om0 * today * (1 + np.asarray(z, float)) ** 3


def from_h_units(value: ArrayLike, power: float, cosmology: FLRW, h: float = 1.0) -> Array:
    """Convert a `value` that scales as h^`power`, published at `h`, to the cosmology's own h.

    Lengths and halo masses have power −1; luminosities and observed stellar masses have −2.
    """
    return np.asarray(value, float) * (cosmology.h / h) ** power
