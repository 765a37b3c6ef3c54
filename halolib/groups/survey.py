"""What a flux-limited survey sees of the galaxies at each redshift."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.footprint import SQUARE_DEGREES_IN_SKY, Footprint
from halolib.cosmology import distance_modulus, from_h_units
from halolib.errors import InputError
from halolib.published.tables import published_table

#: A typical galaxy's magnitude in each band, less that in r: for our mocks' g − i = 0.9.
COLOURS = {"r": 0.0, "i": -0.327, "Z": -0.509}


@dataclass(frozen=True)
class Survey:
    """A survey's fields, flux limit, k-correction and luminosity function.

    The defaults are for the SDSS r band, so a shallower GAMA is
    ``dataclasses.replace(GAMA, mag_limit=19.4)``. `Survey.from_area` describes a survey by its
    area, band and flux limit. Wherever a survey is asked for, "gama", "sdss" and "2mrs" will do,
    and so will a dict of the arguments of `from_area`.

    Attributes
    ----------
    footprint, given_area
        The fields or, if those are None, only their area in square degrees.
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
        The absolute magnitude in `band` of a typical galaxy's light that is 1 Lsun in r.
    """

    name: str
    footprint: Footprint | None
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
    given_area: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.footprint, Footprint | None):
            raise InputError(
                f"A survey's fields are a Footprint, not {self.footprint!r}. For a survey of which "
                "only the area is known, use Survey.from_area."
            )
        if self.given_area is not None:
            check_area(self.given_area)
        if not 0 < self.mag_limit < 35:
            raise InputError(f"A flux limit is an apparent magnitude, not {self.mag_limit}.")

    @classmethod
    def from_area(
        cls, area: float | None, band: str, mag_limit: float, colour: float | None = None
    ) -> "Survey":
        """A survey of one's own. Group luminosities are moved to the r band, whatever `band` is.

        Parameters
        ----------
        area : float or None
            In square degrees. Finding groups and counting them need it; luminosities do not.
        band : str
            "r", "i" or "Z" (AB), "Ks" (Vega), or any other name with a `colour`.
        mag_limit : float
            The faintest apparent magnitude that is listed.
        colour : float, optional
            A typical galaxy's magnitude in `band` less that in r. The r band's luminosity function
            is moved by this much, and its k-correction is kept.

        Returns
        -------
        Survey

        Examples
        --------
        >>> round(Survey.from_area(500, "r", 18.0).sky_fraction, 4)
        0.0121
        """
        survey = cls(f"{band} < {mag_limit:g}", None, mag_limit, band=band, given_area=area)
        if colour is not None or band in COLOURS:
            return survey._moved(COLOURS[band] if colour is None else colour)
        if band not in ("K", "Ks"):
            raise InputError(
                f"The bands are {', '.join(COLOURS)} and Ks. For {band!r} give its colour too: "
                "a typical galaxy's magnitude in it, less that in r."
            )
        row = published_table("kochanek2001_luminosity_function")[0]
        slope = float(row["k_slope"] / np.log(10))
        return replace(
            survey._moved(float(row["m_star"]) - survey.m_star),
            alpha=float(row["alpha"]),
            phi_star=float(row["phi_star"]),
            k_coefficients=(0.0, slope, -slope / 2, slope / 3),  # the series of ln(1 + z)
            k_pivot=0.0,
            evolution=0.0,
        )

    def _moved(self, colour: float) -> "Survey":
        """The same galaxies, in a band in which each is `colour` magnitudes fainter."""
        return replace(
            self,
            m_star=self.m_star + colour,
            faint_limit=self.faint_limit + colour,
            sun=self.sun + colour,
        )

    @property
    def area(self) -> float:
        """The area in square degrees."""
        if self.footprint is not None:
            return self.footprint.area
        if self.given_area is None:
            raise InputError(f"This needs the area of the survey ({self.name}), in square degrees.")
        return self.given_area

    @property
    def sky_fraction(self) -> float:
        """The area as a fraction of the whole sky."""
        return float(self.area / SQUARE_DEGREES_IN_SKY)

    @property
    def fields(self) -> Footprint:
        """The `footprint`, for work that cannot do without one."""
        if self.footprint is None:
            raise InputError(
                f"This needs the fields of the survey ({self.name}), and not just its area. Give "
                "them as dataclasses.replace(survey, footprint=hl.Footprint(boxes))."
            )
        return self.footprint

    def k_correction(self, z: ArrayLike) -> Array:
        """The k+e correction.

        Parameters
        ----------
        z : array_like
            Redshifts.

        Returns
        -------
        ndarray
            Magnitudes.
        """
        z = np.asarray(z, float)
        return np.polyval(self.k_coefficients[::-1], z - self.k_pivot) - self.evolution * z

    def absolute_magnitude(self, mag: ArrayLike, z: ArrayLike, cosmology: FLRW) -> Array:
        """M = m − 5 log(D_L / 10 pc) − (k+e)(z), for the cosmology's own h.

        Parameters
        ----------
        mag, z : array_like
            Apparent magnitudes and redshifts.
        cosmology : astropy cosmology

        Returns
        -------
        ndarray
            Absolute magnitudes.
        """
        return np.asarray(mag, float) - distance_modulus(z, cosmology) - self.k_correction(z)

    def luminosity(self, mag: ArrayLike, z: ArrayLike, cosmology: FLRW) -> Array:
        """The luminosity of a galaxy.

        Parameters
        ----------
        mag, z : array_like
            Apparent magnitudes and redshifts.
        cosmology : astropy cosmology

        Returns
        -------
        ndarray
            In Lsun.
        """
        return 10 ** (-0.4 * (self.absolute_magnitude(mag, z, cosmology) - self.sun))

    def number_density(self, z: ArrayLike, cosmology: FLRW) -> Array:
        """n(z) of Han's Eq. 30: the density of galaxies above the flux limit.

        Parameters
        ----------
        z : array_like
            Redshifts.
        cosmology : astropy cosmology

        Returns
        -------
        ndarray
            Galaxies per comoving Mpc³.
        """
        density = self.phi_star * self._moment(0, self._limit(z, cosmology))
        return from_h_units(density, 3, cosmology)

    def visible_fraction(self, z: ArrayLike, cosmology: FLRW) -> Array:
        """The fraction of a group's light that is in galaxies above the flux limit.

        It is ∫ L φ dL above the limit at `z`, over the same integral down to `faint_limit`.

        Parameters
        ----------
        z : array_like
            Redshifts.
        cosmology : astropy cosmology

        Returns
        -------
        ndarray
            From 0 to 1.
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


def check_area(area: float) -> None:
    """Refuse what cannot be an area of sky in square degrees."""
    if not 0 < area < 1.001 * SQUARE_DEGREES_IN_SKY:
        raise InputError(f"An area is in square degrees, from 0 to 41,253, and not {area}.")


#: GAMA II as in the G3C v10 catalogue. The fields are G09, G12, G15 and G02.
GAMA = Survey(
    "GAMA",
    Footprint(
        [(129, 141, -2, 3), (174, 186, -3, 2), (211.5, 223.5, -2, 3), (30.2, 38.8, -6.3, -3.7)]
    ),
    mag_limit=19.8,
)


def as_survey(survey: Survey | str | Mapping[str, Any]) -> Survey:
    """A `Survey`, from the name of a built-in one or the arguments of `Survey.from_area`."""
    if isinstance(survey, Survey):
        return survey
    if isinstance(survey, Mapping):
        if "mag_limit" not in survey or survey.keys() - {"area", "band", "mag_limit", "colour"}:
            raise InputError(
                "A survey has a mag_limit, and may have an area, a band and a colour. "
                f"This one has {', '.join(map(str, survey)) or 'nothing'}."
            )
        return Survey.from_area(
            survey.get("area"), survey.get("band", "r"), survey["mag_limit"], survey.get("colour")
        )
    if str(survey).lower() == "gama":
        return GAMA
    for row in published_table("redshift_surveys"):
        if row["name"].lower() == str(survey).lower():
            found = Survey.from_area(float(row["area"]), str(row["band"]), float(row["mag_limit"]))
            return replace(found, name=str(row["name"]))
    raise InputError(
        f"The built-in surveys are 'gama', 'sdss' and '2mrs', not {survey!r}. Describe yours by "
        "its area, band and mag_limit."
    )
