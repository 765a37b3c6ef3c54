"""The mock universes, and the surveys that observe them."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from numpy.typing import ArrayLike

from halolib import halos
from halolib.arrays import Array
from halolib.catalogues.footprint import Footprint
from halolib.groups.survey import GAMA, Survey


@dataclass(frozen=True)
class Model:
    """A cosmology, and the rules by which galaxies occupy its haloes.

    The stellar-to-halo mass relation is not among the rules. It is solved for, so that every model
    has the observed stellar mass function. Vary a model with ``dataclasses.replace``.

    Attributes
    ----------
    stellar_scatter
        The scatter of a galaxy's log stellar mass at fixed halo mass, in dex.
    cluster_slope
        d log M* / d log M of central galaxies in haloes above 10¹³ Msun.
    satellites
        How many satellites that fell in with over 1% of its mass survive in a 10¹³ Msun halo.
    satellite_growth
        The dex by which a satellite's stellar mass exceeds that of a central of its infall mass.
    satellite_concentration, velocity_bias
        The satellites' concentration over the dark matter's, and their speeds over those of
        equilibrium.
    quenching_stellar_mass, quenching_halo_mass
        The log stellar mass at which 1 − 1/e of galaxies have quenched themselves, and the log
        M200m of a halo that quenches half of the rest of its satellites.
    halo_quenches_central
        Whether the halo acts on its central galaxy too.
    log_mass_to_light
        The zero point of log M*/L in the i band, fitted to the number of galaxies in GAMA.
    """

    name: str
    h: float
    omega_m: float
    omega_b: float
    sigma8: float
    ns: float
    stellar_scatter: float
    cluster_slope: float
    satellites: float
    satellite_growth: float
    satellite_concentration: float
    velocity_bias: float
    quenching_stellar_mass: float
    quenching_halo_mass: float
    halo_quenches_central: bool
    log_mass_to_light: float

    @property
    def cosmology(self) -> FlatLambdaCDM:
        """The model's astropy cosmology."""
        return _flat(self.h, self.omega_m, self.omega_b)

    @property
    def spectrum(self) -> dict[str, float]:
        """The power spectrum's parameters, as the functions of `halolib.halos` take them."""
        return {"sigma8": self.sigma8, "ns": self.ns}

    def mass_function(self, log_mass: ArrayLike, z: float, definition: str = "200m") -> Array:
        """The input halo mass function: Tinker et al.'s (2008) in M200m, converted as each halo is.

        Parameters
        ----------
        log_mass : array_like
            In log Msun.
        z : float
            The redshift.
        definition : str
            That of `log_mass`, such as "200m" or "200c".

        Returns
        -------
        ndarray
            Haloes per comoving Mpc³ per dex.
        """
        below, at, above = (
            halos.convert_mass(np.add(log_mass, step), z, self.cosmology, definition, "200m")
            for step in (-0.01, 0, 0.01)
        )
        phi = halos.mass_function(at, z, self.cosmology, "200m", sigma8=self.sigma8, ns=self.ns)
        return phi * (above - below) / 0.02


@functools.cache
def _flat(h: float, omega_m: float, omega_b: float) -> FlatLambdaCDM:
    return FlatLambdaCDM(H0=round(100 * h, 10), Om0=omega_m, Ob0=omega_b)


#: The first calibrates and the others test. Their cosmologies are those of the three simulations
#: of Van Kempen et al.; their galaxies are not.
MODELS = {
    model.name: model
    for model in [
        # The middle course: galaxies quench themselves, and haloes quench their satellites.
        Model(
            name="alder",
            h=0.6751,
            omega_m=0.3121,
            omega_b=0.0491,
            sigma8=0.815,
            ns=0.9653,
            stellar_scatter=0.16,
            cluster_slope=0.28,
            satellites=5.5,
            satellite_growth=0.1,
            satellite_concentration=0.8,
            velocity_bias=1.0,
            quenching_stellar_mass=10.7,
            quenching_halo_mass=13.6,
            halo_quenches_central=False,
            log_mass_to_light=-0.62,
        ),
        # Satellites are soon destroyed and feed the central; the survivors are fast and far out.
        Model(
            name="birch",
            h=0.70,
            omega_m=0.27,
            omega_b=0.0469,
            sigma8=0.82,
            ns=0.95,
            stellar_scatter=0.11,
            cluster_slope=0.42,
            satellites=4.0,
            satellite_growth=0.0,
            satellite_concentration=0.4,
            velocity_bias=1.1,
            quenching_stellar_mass=11.3,
            quenching_halo_mass=12.6,
            halo_quenches_central=True,
            log_mass_to_light=-0.6,
        ),
        # Satellites survive, go on growing, sink and slow down; the halo quenches almost nothing.
        Model(
            name="cedar",
            h=0.73,
            omega_m=0.25,
            omega_b=0.045,
            sigma8=0.8,
            ns=1.0,
            stellar_scatter=0.19,
            cluster_slope=0.38,
            satellites=6.5,
            satellite_growth=0.2,
            satellite_concentration=1.3,
            velocity_bias=0.9,
            quenching_stellar_mass=10.5,
            quenching_halo_mass=16.0,
            halo_quenches_central=False,
            log_mass_to_light=-0.61,
        ),
    ]
}

#: For each band, i subtracted from it as (constant, slope) in the rest-frame colour g − i.
BANDS = {"r": (0.03, 0.33), "i": (0.0, 0.0), "Z": (-0.02, -0.18)}


def _survey(name: str, footprint: Footprint, band: str, limit: float, z_max: float) -> Survey:
    return replace(Survey.from_area(None, band, limit), name=name, footprint=footprint, z_max=z_max)


_WIDE = Footprint([(157.25, 225, -3.95, 3.95), (330, 51.6, -35.6, -27)])

SELECTIONS = {
    "gama1": _survey("GAMA I", Footprint(GAMA.fields.boxes[:3]), "r", 19.4, GAMA.z_max),
    "gama2": replace(GAMA, name="GAMA II"),
    "gama-like": _survey("GAMA-like", _WIDE, "i", 19.2, 0.1),
    "waves-like": _survey("WAVES-like", Footprint([(353, 7, -35.6, -27)]), "Z", 21.2, 0.3),
}
