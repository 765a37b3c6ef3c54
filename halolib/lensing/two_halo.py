"""The lensing of the matter that is correlated with a halo (Han's Appendix B)."""

import functools
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy import special

from halolib import halos
from halolib.arrays import Array
from halolib.cosmology import DEFAULT_COSMOLOGY, mean_density
from halolib.errors import InputError
from halolib.lensing.nfw import SURFACE_DENSITY, in_mpc
from halolib.lensing.profiles import LOG_MASS_RANGE

MAX_RADIUS = 100.0  # comoving Mpc

_LOG_RADII = np.linspace(np.log(1e-3), np.log(MAX_RADIUS), 116)
_LOG_1_PLUS_Z = np.linspace(0, np.log(16), 200)
_BIAS_TERMS = 11


@functools.lru_cache(maxsize=8)
def _tables(universe: halos.Universe) -> tuple[Array, Array]:
    """ln ΔΣ today at `_LOG_RADII`, and ln of the factor on it at `_LOG_1_PLUS_Z`."""
    cosmology, spectrum = universe.cosmology, {"sigma8": universe.sigma8, "ns": universe.ns}
    log_x, step = np.linspace(-12, 7, 6000, retstep=True)  # x = kR
    x = np.exp(log_x)
    log_k = np.linspace(-17, 14, 1500)
    log_power = np.log(halos.matter_power(np.exp(log_k), 0, cosmology, **spectrum))
    power = np.exp(
        np.interp(log_x - _LOG_RADII[:, None], log_k, log_power) - 2 * _LOG_RADII[:, None]
    )
    # The taper stops the last oscillations of J₂ from leaving a remainder.
    today = power @ (x**2 * special.jv(2, x) * np.exp(-((x / 300) ** 2))) * step
    today *= mean_density(0, cosmology) / (2e12 * np.pi)
    growth = halos.growth_factor(np.expm1(_LOG_1_PLUS_Z), cosmology, **spectrum)
    return np.log(today), 2 * (np.log(growth) + _LOG_1_PLUS_Z)


def two_halo_excess_surface_density(
    r: ArrayLike,
    z: ArrayLike,
    cosmology: FLRW = DEFAULT_COSMOLOGY,
    *,
    sigma8: float = 0.81,
    ns: float = 0.96,
) -> u.Quantity:
    """The physical ΔΣ of the matter that is correlated with a halo of unit bias, in linear theory.

    It is (1 + z)² ρ̄ ∫ k P(k, z) J₂(kR) dk/2π, where ρ̄ is today's mean density and R = (1 + z) `r`
    is the comoving radius. Multiply by `halos.halo_bias`.

    Parameters
    ----------
    r : array_like or Quantity
        The physical radius, in Mpc if it has no unit. R may reach 100 Mpc.
    z : array_like
        The halo's redshift. Arguments broadcast.
    cosmology : astropy.cosmology.FlatLambdaCDM
    sigma8, ns : float
        The amplitude and tilt of the power spectrum.

    Returns
    -------
    astropy.units.Quantity
        In Msun/pc².
    """
    z = np.asarray(z, float)
    comoving = in_mpc(r) * (1 + z)
    if ((comoving <= 0) | (comoving > MAX_RADIUS)).any():
        raise InputError(f"The two-halo term is tabulated from 0 to {MAX_RADIUS:g} comoving Mpc.")
    today, evolution = _tables(halos.Universe.of(cosmology, sigma8, ns))
    log = np.interp(np.log(comoving), _LOG_RADII, today)
    return np.exp(log + np.interp(np.log1p(z), _LOG_1_PLUS_Z, evolution)) << SURFACE_DENSITY


@dataclass(frozen=True)
class LensBias:
    """Each lens's bias at any mass, from a Chebyshev series of ln b indexed [term, lens, 1]."""

    series: Array

    @classmethod
    def of(cls, z: Array, cosmology: FLRW, definition: str, sigma8: float, ns: float) -> "LensBias":
        """The bias of Tinker et al. (2010) at the redshifts `z`."""
        t = chebyshev.chebpts1(2 * _BIAS_TERMS)
        log_mass = np.interp(t, (-1, 1), LOG_MASS_RANGE)
        grid = np.linspace(z.min(), z.max(), 2 + int(np.ptp(z) / 0.05))
        bias = [
            halos.halo_bias(log_mass, at, cosmology, definition, sigma8=sigma8, ns=ns)
            for at in grid
        ]
        series = chebyshev.chebfit(t, np.log(bias).T, _BIAS_TERMS - 1)
        return cls(np.array([np.interp(z, grid, term) for term in series])[..., None])

    def __call__(self, log_mass: Array) -> Array:
        """b for `log_mass` indexed [lens, case], and 0 where that is NaN."""
        t = np.interp(log_mass, LOG_MASS_RANGE, (-1, 1))
        return np.nan_to_num(np.exp(chebyshev.chebval(t, self.series, tensor=False)))
