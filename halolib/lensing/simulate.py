"""Simulated source galaxies behind any table of lenses."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.sources import read_sources, source_arrays
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.lensing.cuts import Apertures
from halolib.lensing.field import masses_for, shear_field
from halolib.lensing.shapes import saturation
from halolib.lensing.systematics import NO_SYSTEMATICS, Systematics

#: The most sources that are simulated at once; they take about 10 GB.
MAX_SOURCES = 60_000_000


@dataclass(frozen=True)
class Imaging:
    """A lensing survey, in round numbers.

    It has `density` sources per arcmin², with n(z) ∝ z² exp(−(z/`z0`)^`steepness`) and redshift
    errors of `z_err` × (1 + z). `sigma_e` is the median measurement error of a shape.
    """

    density: float
    z0: float
    steepness: float
    z_err: float
    kind: str
    shape_noise: float
    sigma_e: float


#: "sdss" has the paper's 560,000 sources on GAMA's 180 deg², with their redshifts peaking at 0.5.
IMAGING = {
    "sdss": Imaging(560_000 / 180 / 3600, 0.5, 2.0, 0.11, "distortion", 0.4, 0.15),
    "kids": Imaging(6.2, 0.5, 1.5, 0.07, "shear", 0.25, 0.1),
    "lsst": Imaging(27.0, 0.11, 0.68, 0.05, "shear", 0.24, 0.1),
}


def unlensed_sources(
    footprint: Footprint,
    imaging: str | Imaging = "sdss",
    *,
    n: int | None = None,
    thin: float = 1,
    seed: int = 0,
) -> Table:
    """Sources at random places in the `footprint`, whose shapes are pure Gaussian noise (Han 4.2).

    There are `n` of them, or as many as the survey's density gives. With `thin`, each row is the
    mean of that many galaxies: the table is shorter and holds nearly the same information.
    """
    if not isinstance(imaging, Imaging):
        if imaging.lower() not in IMAGING:
            raise InputError(f"The simulated surveys are {list(IMAGING)}, not {imaging!r}.")
        imaging = IMAGING[imaging.lower()]
    n = round((imaging.density * 3600 * footprint.area if n is None else n) / thin)
    if not 0 < n <= MAX_SOURCES:
        raise InputError(f"That is {n:,} sources; 1 to {MAX_SOURCES:,} can be simulated at once.")
    rng = np.random.default_rng([seed, 1])
    ra, dec = footprint.sample(n, rng)
    z = imaging.z0 * rng.standard_gamma(3 / imaging.steepness, n) ** (1 / imaging.steepness)
    z = np.minimum(z, 6)
    sigma_e = imaging.sigma_e * np.exp(0.35 * rng.standard_normal(n).clip(-3, 3))
    noise = np.hypot(imaging.shape_noise, sigma_e)
    e1, e2 = noise * rng.standard_normal((2, n))
    columns = {"ra": ra, "dec": dec, "z": z, "z_err": imaging.z_err * (1 + z)}
    kind, shape_noise = imaging.kind, imaging.shape_noise
    if thin != 1:  # a mean of galaxies is an estimate of the shear itself
        scale = np.sqrt(thin) * (2 * (1 - shape_noise**2) if kind == "distortion" else 1)
        e1, e2, sigma_e, shape_noise = e1 / scale, e2 / scale, sigma_e / scale, shape_noise / scale
        kind = "shear"
    table = Table(columns | {"e1": e1, "e2": e2, "sigma_e": sigma_e}, copy=False)
    table.meta["provenance"] = "simulated"
    return read_sources(table, kind=kind, x_axis="east", shape_noise=shape_noise)


def true_lenses(
    lenses: Table,
    log_mass: ArrayLike,
    systematics: Systematics,
    seed: int = 0,
    cosmology: FLRW | None = None,
) -> Table:
    """The haloes that `lens_sources` draws with this seed: ``ra``, ``dec``, ``z``, ``log_mass``."""
    lenses = read_lenses(lenses)
    cosmology = cosmology or cosmology_of(lenses)
    apertures = Apertures.between(lenses, 0.0, 0.0, cosmology)
    given = masses_for(lenses, log_mass), systematics.offset_scale(lenses)
    ra, dec, true = systematics.true_haloes(apertures, *given, np.random.default_rng([seed, 2]))
    columns = {"ra": ra, "dec": dec, "z": apertures.z, "log_mass": true}
    return Table(columns, meta={"cosmology": cosmology})


def lens_sources(
    sources: Table,
    lenses: Table,
    log_mass: ArrayLike,
    systematics: Systematics = NO_SYSTEMATICS,
    *,
    noise: bool = True,
    seed: int = 0,
    cosmology: FLRW | None = None,
    **field: Any,
) -> Table:
    """A copy of `sources` with the shear of the lenses added to their shapes (Han's Eq. 7).

    The shear comes from true masses, centres and redshifts, drawn about the given ones by the
    `systematics`. Without `noise`, the shapes are the model's prediction alone. `field` goes to
    `shear_field`: ``halo``, ``reduced_shear``, ``reach``.
    """
    sources = read_sources(sources)
    arrays, haloes = (
        source_arrays(sources),
        true_lenses(lenses, log_mass, systematics, seed, cosmology),
    )
    true = arrays
    if priors := systematics.redshift_priors(arrays):
        true = replace(arrays, z=np.random.default_rng([seed, 3]).normal(*priors))
    g1, g2, _ = shear_field(
        haloes, haloes["log_mass"], true, saturation=saturation(arrays), **field
    )
    lensed, mirror = sources.copy(copy_data=False), -1 if sources.meta["x_axis"] == "west" else 1
    for name, sign, g, own in [("e1", 1, g1, arrays.e1), ("e2", mirror, g2, arrays.e2)]:
        change = arrays.response * g - (0 if noise else own)
        lensed.replace_column(name, floats(sources, name) + sign * change, copy=False)
    lensed.meta = sources.meta | {"provenance": "simulated"}
    return lensed


def simulate_sources(
    lenses: Table,
    log_mass: ArrayLike,
    footprint: Footprint | None = None,
    systematics: Systematics = NO_SYSTEMATICS,
    *,
    imaging: str | Imaging = "sdss",
    n: int | None = None,
    thin: float = 1,
    seed: int = 0,
    **field: Any,
) -> Table:
    """Simulate a lensing survey behind `lenses` of the given masses.

    This is `unlensed_sources` and then `lens_sources`. With no `footprint`, the sources fill boxes
    that reach half a degree beyond the lenses.
    """
    lenses = read_lenses(lenses)
    footprint = footprint or Footprint.around(floats(lenses, "ra"), floats(lenses, "dec"), 0.5)
    sources = unlensed_sources(footprint, imaging, n=n, thin=thin, seed=seed)
    return lens_sources(sources, lenses, log_mass, systematics, seed=seed, **field)
