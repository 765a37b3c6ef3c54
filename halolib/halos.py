"""What a halo mass means, and how many haloes there are.

A mass definition names the mean density inside a halo's edge: "200m" is 200 times the mean density
of matter, "200c" and "500c" are multiples of the critical density, and "vir" is that of Bryan and
Norman (1998). Masses are log Msun and lengths are Mpc, with no factors of h.
"""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.cosmology import FLRW, FlatLambdaCDM
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.cosmology import critical_density, mean_density
from halolib.errors import InputError

#: Duffy et al. (2008), all haloes at z = 0–2: c = A (M / 2×10¹² h⁻¹ Msun)^B (1 + z)^C.
#: They give none for 500c: ours is their 200c halo, to 1% from log M = 12.5 to 15.3 and z < 1.
DUFFY = {
    "200m": (10.14, -0.081, -1.01),
    "200c": (5.71, -0.084, -0.47),
    "500c": (3.72, -0.092, -0.51),
    "vir": (7.85, -0.081, -0.71),
}


def check_definition(definition: str) -> str:
    """Return `definition` if it is one that halolib knows."""
    if definition not in DUFFY:
        raise InputError(f"The mass definition is one of {list(DUFFY)}, not {definition!r}.")
    return definition


def threshold_density(z: ArrayLike, cosmology: FLRW, definition: str) -> Array:
    """The mean physical density inside a halo's edge, in Msun/Mpc³.

    Parameters
    ----------
    z : array_like
        The redshift.
    cosmology : astropy.cosmology.FLRW
    definition : {"200m", "200c", "500c", "vir"}

    Returns
    -------
    numpy.ndarray
        In Msun/Mpc³.
    """
    if check_definition(definition) == "200m":
        return 200 * mean_density(z, cosmology)
    critical = critical_density(z, cosmology)
    if definition == "vir":
        x = mean_density(z, cosmology) / critical - 1
        return (18 * np.pi**2 + 82 * x - 39 * x**2) * critical
    return int(definition.removesuffix("c")) * critical


def halo_radius(log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW, definition: str) -> Array:
    """The physical radius R in Mpc for which M = (4π/3) R³ × `threshold_density`.

    Parameters
    ----------
    log_mass : array_like
        log10(M/Msun).
    z : array_like
        The redshift.
    cosmology : astropy.cosmology.FLRW
    definition : {"200m", "200c", "500c", "vir"}

    Returns
    -------
    numpy.ndarray
        In Mpc.
    """
    mass = 10 ** np.asarray(log_mass, float)
    return np.cbrt(3 * mass / (4 * np.pi * threshold_density(z, cosmology, definition)))


def duffy_concentration(
    log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW, definition: str
) -> Array:
    """The concentration of Duffy et al. (2008); for "200m" it is Han's Eq. 14.

    Parameters
    ----------
    log_mass : array_like
        log10(M/Msun).
    z : array_like
        The redshift.
    cosmology : astropy.cosmology.FLRW
    definition : {"200m", "200c", "500c", "vir"}

    Returns
    -------
    numpy.ndarray
        R/rₛ.
    """
    amplitude, mass_slope, redshift_slope = DUFFY[check_definition(definition)]
    mass = 10 ** np.asarray(log_mass, float) * cosmology.h / 2e12
    return amplitude * mass**mass_slope * (1 + np.asarray(z, float)) ** redshift_slope


def nfw_enclosed(x: ArrayLike) -> Array:
    """μ(x) = ln(1 + x) − x/(1 + x), the NFW mass within x scale radii over 4πρₛrₛ³."""
    x = np.asarray(x, float)
    return np.log1p(x) - x / (1 + x)


def convert_mass(
    log_mass: ArrayLike, z: ArrayLike, cosmology: FLRW, source: str, target: str
) -> Array:
    """Convert log masses from the definition `source` to `target`.

    The halo is NFW with the M200m concentration of Han's Eq. 14 whichever way the conversion runs,
    so that converting there and back returns the mass.

    Parameters
    ----------
    log_mass : array_like
        log10(M/Msun).
    z : array_like
        The redshift.
    cosmology : astropy.cosmology.FLRW
    source, target : {"200m", "200c", "500c", "vir"}

    Returns
    -------
    numpy.ndarray
        log10(M/Msun).
    """
    log_mass = np.asarray(log_mass, float)
    if check_definition(source) == check_definition(target):
        return log_mass
    outermost = threshold_density(z, cosmology, "200m")

    def log_fraction(log_m200m: Array, definition: str) -> Array:
        """log(M/M200m)."""
        if definition == "200m":
            return np.zeros_like(log_m200m)
        ratio = threshold_density(z, cosmology, definition) / outermost
        c = duffy_concentration(log_m200m, z, cosmology, "200m")
        x, goal = c, np.log(ratio * nfw_enclosed(c) / c**3)
        for _ in range(4):  # Newton's method on the mean density inside x, in logarithms
            mu = nfw_enclosed(x)
            x = x * np.exp((goal - np.log(mu / x**3)) / ((x / (1 + x)) ** 2 / mu - 3))
        return np.log10(nfw_enclosed(x) / nfw_enclosed(c))

    log_m200m = log_mass
    for _ in range(5):  # the fraction hardly depends on mass, so each pass gains over a digit
        log_m200m = log_mass - log_fraction(log_m200m, source)
    return log_m200m + log_fraction(log_m200m, target)


@dataclass(frozen=True)
class Universe:
    """A flat ΛCDM `cosmology` and its power spectrum, in a form that a cache can look up."""

    hubble: float
    matter: float
    baryons: float
    sigma8: float
    ns: float
    cosmology: FLRW = field(compare=False)

    @classmethod
    def of(cls, cosmology: FLRW, sigma8: float, ns: float) -> "Universe":
        """Refuse any other kind of cosmology, which colossus would be told was this kind."""
        flat_lambda = isinstance(cosmology, FlatLambdaCDM) or (
            cosmology.is_flat and np.all(cosmology.w(np.array([0.0, 1.0])) == -1)
        )
        if not flat_lambda:
            raise InputError(
                "Halo abundances and clustering are worked out for flat ΛCDM only, which this "
                f"{type(cosmology).__name__} is not. Give a FlatLambdaCDM."
            )
        return cls(100 * cosmology.h, cosmology.Om0, cosmology.Ob0 or 0.049, sigma8, ns, cosmology)


@functools.lru_cache(maxsize=8)
def _colossus_cosmology(universe: Universe) -> Any:
    from colossus.cosmology.cosmology import Cosmology

    return Cosmology(
        name="halolib",
        flat=True,
        H0=universe.hubble,
        Om0=universe.matter,
        Ob0=universe.baryons,
        sigma8=universe.sigma8,
        ns=universe.ns,
        relspecies=False,
        persistence="",
    )


@contextlib.contextmanager
def _colossus(cosmology: FLRW, sigma8: float, ns: float) -> Iterator[Any]:
    """Make `cosmology` colossus's global one for a while, and then put the user's back."""
    from colossus.cosmology import cosmology as colossus

    ours = _colossus_cosmology(Universe.of(cosmology, sigma8, ns))
    theirs = colossus.current_cosmo
    colossus.setCurrent(ours)
    try:
        yield ours
    finally:
        colossus.setCurrent(theirs)


def mass_function(
    log_mass: ArrayLike,
    z: float,
    cosmology: FLRW,
    definition: str,
    *,
    model: str = "tinker08",
    sigma8: float = 0.81,
    ns: float = 0.96,
) -> Array:
    """Haloes per comoving Mpc³ per dex of mass, for a flat ΛCDM `cosmology`.

    `model` is one of colossus's. "sheth99" is for friends-of-friends masses, which are taken to be
    M200m as in Han's section 5.4.

    Parameters
    ----------
    log_mass : array_like
        log10(M/Msun).
    z : float
        The redshift.
    cosmology : astropy.cosmology.FLRW
    definition : {"200m", "200c", "500c", "vir"}
    model : str
    sigma8, ns : float
        The amplitude and tilt of the power spectrum.

    Returns
    -------
    numpy.ndarray
        In Mpc⁻³ dex⁻¹.
    """
    from colossus.lss import mass_function as colossus

    mdef = check_definition(definition)
    if model == "sheth99" and definition == "200m":
        mdef = "fof"
    mass = 10 ** np.asarray(log_mass, float) * cosmology.h
    with _colossus(cosmology, sigma8, ns):
        per_ln = colossus.massFunction(mass, z, mdef=mdef, model=model, q_out="dndlnM")
    return per_ln * np.log(10) * cosmology.h**3


def halo_bias(
    log_mass: ArrayLike,
    z: float,
    cosmology: FLRW,
    definition: str,
    *,
    sigma8: float = 0.81,
    ns: float = 0.96,
) -> Array:
    """The linear bias of Tinker et al. (2010).

    Parameters
    ----------
    log_mass : array_like
        log10(M/Msun).
    z : float
        The redshift.
    cosmology : astropy.cosmology.FLRW
    definition : {"200m", "200c", "500c", "vir"}
    sigma8, ns : float
        The amplitude and tilt of the power spectrum.

    Returns
    -------
    numpy.ndarray
        Without a unit.
    """
    from colossus.lss import bias

    mass = 10 ** np.asarray(log_mass, float) * cosmology.h
    with _colossus(cosmology, sigma8, ns):
        return bias.haloBias(mass, z, mdef=check_definition(definition), model="tinker10")


def growth_factor(
    z: ArrayLike, cosmology: FLRW, *, sigma8: float = 0.81, ns: float = 0.96
) -> Array:
    """The linear growth of density contrasts, 1 today.

    Parameters
    ----------
    z : array_like
        The redshift.
    cosmology : astropy.cosmology.FLRW
    sigma8, ns : float
        The amplitude and tilt of the power spectrum.

    Returns
    -------
    numpy.ndarray
        Without a unit.
    """
    with _colossus(cosmology, sigma8, ns) as colossus:
        return colossus.growthFactor(np.asarray(z, float))


def matter_power(
    k: ArrayLike, z: float, cosmology: FLRW, *, sigma8: float = 0.81, ns: float = 0.96
) -> Array:
    """The linear power spectrum in Mpc³, at comoving wavenumbers `k` in Mpc⁻¹.

    Parameters
    ----------
    k : array_like
    z : float
        The redshift.
    cosmology : astropy.cosmology.FLRW
    sigma8, ns : float
        The amplitude and tilt of the power spectrum.

    Returns
    -------
    numpy.ndarray
        In Mpc³.
    """
    h = cosmology.h
    with _colossus(cosmology, sigma8, ns) as colossus:
        return colossus.matterPowerSpectrum(np.asarray(k, float) / h, z) / h**3


def matter_correlation(
    r: ArrayLike, z: float, cosmology: FLRW, *, sigma8: float = 0.81, ns: float = 0.96
) -> Array:
    """The linear correlation function at comoving separations `r` in Mpc.

    Parameters
    ----------
    r : array_like
    z : float
        The redshift.
    cosmology : astropy.cosmology.FLRW
    sigma8, ns : float
        The amplitude and tilt of the power spectrum.

    Returns
    -------
    numpy.ndarray
        Without a unit.
    """
    r = np.asarray(r, float) * cosmology.h
    with _colossus(cosmology, sigma8, ns) as colossus:
        return colossus.correlationFunction(r, z)
