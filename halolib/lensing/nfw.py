"""The projected NFW halo (Han 3.2)."""

import functools
from dataclasses import dataclass

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from halolib import halos
from halolib.arrays import Array
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import InputError
from halolib.lensing.engine.projection import ProfileTable

SURFACE_DENSITY = u.Msun / u.pc**2


def nfw_shapes(x: ArrayLike) -> tuple[Array, Array]:
    """Σ and ΔΣ in units of 2ρₛrₛ at x = r/rₛ > 0 (Wright and Brainerd 2000).

    With F = arcsech(x)/√(1 − x²), continued past x = 1, they are f = (1 − F)/(x² − 1) and
    g = 2(F + ln(x/2))/x² − f. Both subtract nearly equal numbers near x = 1 and at small x, where
    series stand in.

    Parameters
    ----------
    x : array_like
        The projected radius over the scale radius.

    Returns
    -------
    f, g : numpy.ndarray
    """
    x = np.asarray(x, float)
    y = (1 - x) * (1 + x)
    root, log = np.sqrt(np.abs(y)), np.log(x / 2)
    with np.errstate(all="ignore"):
        big_f = np.where(y > 0, np.log((1 + root) / x), np.arctan(root)) / root
        near_one = np.abs(y) < 0.1
        f = np.where(near_one, polyval(y, 1 / np.arange(3, 37, 2)), (big_f - 1) / y)
        big_f = np.where(near_one, 1 + y * f, big_f)
        small_x = 1 / 2 + x**2 * (13 / 16 + 3 / 4 * log + x**2 * (9 / 8 + 5 / 4 * log))
        return f, np.where(x < 0.005, small_x, 2 * (big_f + log) / x**2 - f)


@functools.cache
def nfw_table() -> ProfileTable:
    """`nfw_shapes`, tabulated."""
    return ProfileTable.of(nfw_shapes)


@dataclass(frozen=True)
class Pivots:
    """ln(R/Mpc) and ln c of a halo of 1 Msun, and d ln c/d ln M. Both are power laws of mass."""

    log_radius: Array
    log_concentration: Array
    slope: float


@dataclass(frozen=True)
class NFW:
    """An NFW halo, whose one free parameter is its mass.

    Parameters
    ----------
    definition : {"200m", "200c", "500c", "vir"}
        What its mass and radius mean.
    concentration : float, optional
        R/rₛ, the same for all haloes. By default it follows Duffy et al. (2008), which for M200m
        is Han's Eq. 14.

    Examples
    --------
    >>> print(f"{NFW('200c', concentration=4).excess_surface_density(0.5, 14, 0.2):.1f}")
    60.6 solMass / pc2
    """

    definition: str = "200m"
    concentration: float | None = None

    def __post_init__(self) -> None:
        halos.check_definition(self.definition)
        if self.concentration is not None and not 0 < self.concentration < np.inf:
            raise InputError(f"The concentration must be positive, not {self.concentration}.")

    @property
    def table(self) -> ProfileTable:
        """The projected profile in units of 2ρₛrₛ, against r/rₛ."""
        return nfw_table()

    def _enclosed(self, log_x: Array) -> Array:
        """The mass within x scale radii, over 4πρₛrₛ³."""
        return halos.nfw_enclosed(np.exp(log_x))

    def concentrations(
        self, log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW = DEFAULT_COSMOLOGY
    ) -> Array:
        """c = R/rₛ for each halo of this `log_mass`, in log10(M/Msun), and redshift `z`."""
        if self.concentration is None:
            return halos.duffy_concentration(log_mass, z, cosmology, self.definition)
        return np.full(
            np.broadcast_shapes(np.shape(log_mass), np.shape(z)), self.concentration, float
        )

    def scales(
        self, log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW, boost: ArrayLike = 1.0
    ) -> tuple[Array, Array]:
        """ln(rₛ/Mpc), and 2ρₛrₛ in Msun/pc², with the concentration multiplied by `boost`."""
        return self.scales_from(self.pivots(z, cosmology), log_mass, boost)

    def pivots(self, z: ArrayLike, cosmology: FLRW) -> Pivots:
        """What `scales_from` needs of the redshifts, which a fit finds once for all its trials."""
        log_radius = np.log(halos.halo_radius(0, z, cosmology, self.definition))
        slope = 0.0 if self.concentration else halos.DUFFY[self.definition][1]
        return Pivots(log_radius, np.log(self.concentrations(0, z, cosmology)), slope)

    def scales_from(
        self, pivots: Pivots, log_mass: ArrayLike, boost: ArrayLike = 1.0
    ) -> tuple[Array, Array]:
        """`scales`, from `pivots`."""
        ln_mass = np.log(10) * np.asarray(log_mass, float)
        log_c = pivots.log_concentration + pivots.slope * ln_mass + np.log(boost)
        log_scale = pivots.log_radius + ln_mass / 3 - log_c
        amplitude = np.exp(ln_mass - 2 * log_scale) / self._enclosed(log_c)
        return log_scale, amplitude / (2e12 * np.pi)

    def surface_density(
        self,
        r: ArrayLike,
        log_mass: ArrayLike,
        z: ArrayLike,
        cosmology: FLRW = DEFAULT_COSMOLOGY,
        *,
        offset_width: ArrayLike | None = None,
        offset_share: float = 1.0,
    ) -> u.Quantity:
        """The surface density Σ.

        Parameters
        ----------
        r : array_like or Quantity
            The physical projected radius, in Mpc if it has no unit.
        log_mass, z : array_like
            log10(M/Msun) in the halo's definition, and the redshift. Arguments broadcast.
        cosmology : astropy.cosmology.FLRW
        offset_width : array_like or Quantity, optional
            Average over centres that are offset by a Gaussian this wide on each axis, as `r`.
        offset_share : float
            The share of centres that are offset, if there is a width.

        Returns
        -------
        astropy.units.Quantity
            In Msun/pc².
        """
        return self._projected(0, r, log_mass, z, cosmology, offset_width, offset_share)

    def excess_surface_density(
        self,
        r: ArrayLike,
        log_mass: ArrayLike,
        z: ArrayLike,
        cosmology: FLRW = DEFAULT_COSMOLOGY,
        *,
        offset_width: ArrayLike | None = None,
        offset_share: float = 1.0,
    ) -> u.Quantity:
        """The excess surface density ΔΣ = Σ(<r) − Σ(r).

        Parameters
        ----------
        r : array_like or Quantity
            The physical projected radius, in Mpc if it has no unit.
        log_mass, z : array_like
            log10(M/Msun) in the halo's definition, and the redshift. Arguments broadcast.
        cosmology : astropy.cosmology.FLRW
        offset_width : array_like or Quantity, optional
            Average over centres that are offset by a Gaussian this wide on each axis, as `r`.
        offset_share : float
            The share of centres that are offset, if there is a width.

        Returns
        -------
        astropy.units.Quantity
            In Msun/pc².
        """
        return self._projected(1, r, log_mass, z, cosmology, offset_width, offset_share)

    def _projected(
        self,
        which: int,
        r: ArrayLike,
        log_mass: ArrayLike,
        z: ArrayLike,
        cosmology: FLRW,
        offset_width: ArrayLike | None,
        offset_share: float,
    ) -> u.Quantity:
        log_scale, amplitude = self.scales(check_log_masses(log_mass), z, cosmology)
        log_x = _log_length(r) - log_scale
        shape = self.table.centred(which, log_x)
        if offset_width is not None:
            if not 0 <= offset_share <= 1:
                raise InputError(f"offset_share is 0 to 1, not {offset_share}.")
            offset = self.table.smoothed(which, log_x, _log_length(offset_width) - log_scale)
            shape = (1 - offset_share) * shape + offset_share * offset
        return (shape * amplitude) << SURFACE_DENSITY


def in_mpc(length: ArrayLike) -> Array:
    """A length as floats. Bare numbers are Mpc already, and are not made into a Quantity."""
    if isinstance(length, float) or type(length) is np.ndarray:
        return np.asarray(length, float)
    return np.asarray(u.Quantity(length, u.Mpc).value)


def _log_length(length: ArrayLike) -> Array:
    """ln(length/Mpc)."""
    mpc = in_mpc(length)
    if (mpc < 0).any():
        raise InputError("A projected radius or an offset's width cannot be negative.")
    return np.log(np.maximum(mpc, 1e-300))


def check_log_masses(log_mass: ArrayLike) -> Array:
    """Return log masses as floats, NaN where masked, and refuse masses that are not logarithms."""
    log_mass = np.where(np.ma.getmask(log_mass), np.nan, np.asarray(log_mass, float))
    if np.any(log_mass > 20):
        raise InputError(
            f"A log mass of {np.nanmax(log_mass):g} is impossible: give log10(M/Msun)."
        )
    return log_mass
