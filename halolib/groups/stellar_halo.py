"""Published relations between a halo's mass and its central galaxy's, read in both directions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Row
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import InputError
from halolib.halos import mass_function
from halolib.published.tables import published_table
from halolib.published.units import from_paper, to_paper

_STEP = 0.002
#: The log M200m, in Msun, over which Eq. 32 is summed.
LOG_HALO_MASSES = np.arange(9, 16.5, _STEP)
#: That grid cannot resolve a narrower scatter than this, in dex.
LEAST_SCATTER = 0.005


@dataclass(frozen=True)
class StellarHaloRelation:
    """Central galaxies whose log stellar mass is Gaussian about a function of their halo's mass.

    Parameters
    ----------
    log_stellar_mass : callable
        The median, as a rising function of log M200m. Both masses are in Msun.
    scatter : float
        The Gaussian's width in dex.
    cosmology : astropy.cosmology.FLRW
    z : float
        The redshift at which haloes are counted.
    model : str
        The mass function, as for `halos.mass_function`. Han's section 5.4 uses Sheth and Tormen's.
    """

    log_stellar_mass: Callable[[ArrayLike], Array] = field(repr=False)
    scatter: float
    cosmology: FLRW
    z: float = 0.0
    model: str = "sheth99"

    def __post_init__(self) -> None:
        if not 0 <= self.scatter <= 1:
            raise InputError(f"The scatter in stellar mass is 0 to 1 dex, not {self.scatter}.")

    def halo_mass_distribution(self, log_stellar_mass: ArrayLike) -> Array:
        """Han's Eq. 32: the distribution of the halo's mass, given its central galaxy's.

        Parameters
        ----------
        log_stellar_mass : array_like
            In Msun.

        Returns
        -------
        numpy.ndarray
            The probability per dex at each of `LOG_HALO_MASSES`, along a last axis. It is NaN for
            a stellar mass that lighter haloes would share, or that none can reach.
        """
        median = self.log_stellar_mass(LOG_HALO_MASSES)
        given = np.asarray(log_stellar_mass, float)[..., None]
        low, high = median[[0, -1]] + 5 * self.scatter
        given = np.where((given >= low) & (given <= high), given, np.nan)
        haloes = mass_function(LOG_HALO_MASSES, self.z, self.cosmology, "200m", model=self.model)
        joint = haloes * np.exp(-(((given - median) / max(self.scatter, LEAST_SCATTER)) ** 2) / 2)
        return joint / (joint.sum(axis=-1, keepdims=True) * _STEP)

    def log_halo_mass(self, log_stellar_mass: ArrayLike) -> Array:
        """Han's Eq. 33: the mean log M200m of the haloes whose centrals have this stellar mass.

        Parameters
        ----------
        log_stellar_mass : array_like
            In Msun.

        Returns
        -------
        numpy.ndarray
            In Msun. With no scatter, it is the inverse of the median relation.
        """
        if self.scatter < LEAST_SCATTER:
            median = self.log_stellar_mass(LOG_HALO_MASSES)
            given = np.asarray(log_stellar_mass, float)
            return np.interp(given, median, LOG_HALO_MASSES, left=np.nan, right=np.nan)
        return self.halo_mass_distribution(log_stellar_mass) @ LOG_HALO_MASSES * _STEP


def _double_power_law(row: Row, log_mass: Array) -> Array:
    """Han's Eq. 40: M* = A M / [(M/M₀)^α + (M/M₀)^β]^γ."""
    x = 10 ** (log_mass - row["log_M0"])
    return log_mass + np.log10(row["A"] / (x ** row["alpha"] + x ** row["beta"]) ** row["gamma"])


def _behroozi(row: Row, log_mass: Array) -> Array:
    """The inverse of log M = log M₁ + β log x + x^δ/(1 + x^−γ) − 1/2, where x = M*/M₀."""
    log_x = np.linspace(-10, 2, 12_001)
    turn = 10 ** (row["delta"] * log_x) / (1 + 10 ** (-row["gamma"] * log_x))
    halo = row["log_M1"] + row["beta"] * log_x + turn - 0.5
    return row["log_M0"] + np.interp(log_mass, halo, log_x)


def _converted(
    form: Callable[[Row, Array], Array], row: Row, cosmology: FLRW, x: ArrayLike
) -> Array:
    """A `form` that was published for halo masses in Msun/h and stellar masses in Msun/h²."""
    log_stellar_mass = form(row, to_paper(x, "log_mass", cosmology))
    return from_paper(log_stellar_mass, "log_stellar_mass", cosmology)


def stellar_halo_relations(cosmology: FLRW = DEFAULT_COSMOLOGY) -> dict[str, StellarHaloRelation]:
    """The four models of Han's Table 2, then "Hudson13" and "Leauthaud12" of their Fig. 9.

    Parameters
    ----------
    cosmology : astropy.cosmology.FLRW
        The one to whose h they are converted.

    Returns
    -------
    dict
        A `StellarHaloRelation` for each name.

    Examples
    --------
    >>> list(stellar_halo_relations())[-2:]
    ['Hudson13', 'Leauthaud12']
    """
    forms = {
        "han2015_table2": _double_power_law,
        "hudson2013_relation": _double_power_law,
        "leauthaud2012_relation": _behroozi,
    }
    return {
        str(row["name"]): StellarHaloRelation(
            functools.partial(_converted, form, row, cosmology), float(row["scatter"]), cosmology
        )
        for name, form in forms.items()
        for row in published_table(name)
    }
