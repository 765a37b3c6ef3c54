"""What a flux-limited survey sees of the galaxies at each redshift."""

from dataclasses import dataclass

import numpy as np
from astropy.cosmology import FLRW
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.footprint import Footprint
from halolib.cosmology import distance_modulus, from_h_units
from halolib.errors import InputError


@dataclass(frozen=True)
class Survey:
    """A survey's fields, flux limit, k-correction and luminosity function.

    The defaults are for the SDSS r band, so a shallower GAMA is
    ``dataclasses.replace(GAMA, mag_limit=19.4)``.

    Attributes
    ----------
    mag_limit, z_max
        Galaxies brighter than this apparent magnitude, and below this redshift, are listed.
    k_coefficients, k_pivot, evolution
        The k+e correction Σ aᵢ (z − `k_pivot`)ⁱ − Q z, with Q = `evolution`. The defaults are
        those of Robotham et al. (2011).
    m_star, alpha, phi_star
        Schechter's M* − 5 log h, faint slope, and φ* in h³ Mpc⁻³. The defaults are those of
        Blanton et al. (2003).
    faint_limit
        A group's luminosity counts galaxies down to this M − 5 log h.
    sun
        The Sun's absolute magnitude in `band`.
    """

    name: str
    footprint: Footprint
    mag_limit: float
    z_max: float = 0.6
    band: str = "r"
    k_coefficients: tuple[float, ...] = (0.20848, 1.0226, 0.52366, 3.5902, 2.3843)
    k_pivot: float = 0.2
    evolution: float = 1.75
    m_star: float = -20.44
    alpha: float = -1.05
    phi_star: float = 0.0149
    faint_limit: float = -14.0
    sun: float = 4.67

    def k_correction(self, z: ArrayLike) -> Array:
        """The k+e correction in magnitudes."""
        z = np.asarray(z, float)
        return np.polyval(self.k_coefficients[::-1], z - self.k_pivot) - self.evolution * z

    def absolute_magnitude(self, mag: ArrayLike, z: ArrayLike, cosmology: FLRW) -> Array:
        """M = m − 5 log(D_L / 10 pc) − (k+e)(z), for the cosmology's own h."""
        return np.asarray(mag, float) - distance_modulus(z, cosmology) - self.k_correction(z)

    def luminosity(self, mag: ArrayLike, z: ArrayLike, cosmology: FLRW) -> Array:
        """The luminosity in Lsun of a galaxy of apparent magnitude `mag`."""
        return 10 ** (-0.4 * (self.absolute_magnitude(mag, z, cosmology) - self.sun))

    def number_density(self, z: ArrayLike, cosmology: FLRW) -> Array:
        """n(z) of Han's Eq. 30: galaxies above the flux limit per comoving Mpc³."""
        density = self.phi_star * self._moment(0, self._limit(z, cosmology))
        return from_h_units(density, 3, cosmology)

    def visible_fraction(self, z: ArrayLike, cosmology: FLRW) -> Array:
        """The fraction of a group's light that is in galaxies above the flux limit.

        It is ∫ L φ dL above the limit at `z`, over the same integral down to `faint_limit`.
        """
        seen = self._moment(1, self._limit(z, cosmology))
        return np.minimum(seen / self._moment(1, self.faint_limit), 1)

    def _limit(self, z: ArrayLike, cosmology: FLRW) -> Array:
        """M − 5 log h of a galaxy at the flux limit."""
        return self.absolute_magnitude(self.mag_limit, z, cosmology) - 5 * np.log10(cosmology.h)

    def _moment(self, order: int, limit: ArrayLike) -> Array:
        """∫ x^(α + order) e⁻ˣ dx over galaxies brighter than `limit`, with x = L/L*.

        It is summed on a grid because SciPy's incomplete gamma function needs α + order > −1.
        """
        step = 0.002
        ln_x = np.arange(4, -20, -step)
        integral = np.cumsum(np.exp((self.alpha + order + 1) * ln_x - np.exp(ln_x))) * step
        depth = 0.4 * np.log(10) * (np.asarray(limit, float) - self.m_star)
        return np.exp(np.interp(depth, step / 2 - ln_x, np.log(integral)))


#: GAMA II as in the G3C v10 catalogue. The fields are G09, G12, G15 and G02.
GAMA = Survey(
    "GAMA",
    Footprint(
        [(129, 141, -2, 3), (174, 186, -3, 2), (211.5, 223.5, -2, 3), (30.2, 38.8, -6.3, -3.7)]
    ),
    mag_limit=19.8,
)


def as_survey(survey: Survey | str) -> Survey:
    """`survey` itself, or the built-in survey of that name."""
    if isinstance(survey, Survey):
        return survey
    if str(survey).lower() != "gama":
        raise InputError(
            f"The only built-in survey is 'gama', not {survey!r}. Describe yours with a Survey."
        )
    return GAMA
