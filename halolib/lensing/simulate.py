"""Simulated source galaxies behind any table of lenses."""

from dataclasses import replace
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.catalogues import sky
from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.response import AXIS_SIGNS, calibrated_arrays
from halolib.catalogues.sources import read_sources, with_shapes
from halolib.cosmology import angular_diameter_distance, cosmology_of
from halolib.errors import InputError
from halolib.lensing.field import field_of, masses_for
from halolib.lensing.imaging import IMAGING, BinnedImaging, Imaging
from halolib.lensing.shapes import saturation
from halolib.lensing.systematics import NO_SYSTEMATICS, Systematics
from halolib.seeds import random_stream

#: The most sources that are simulated at once; they take about 10 GB.
MAX_SOURCES = 60_000_000


def unlensed_sources(
    footprint: Footprint,
    imaging: str | Imaging | BinnedImaging = "sdss",
    *,
    n: int | None = None,
    thin: float = 1,
    seed: int = 0,
) -> Table:
    """Simulate sources at random places, whose shapes are pure Gaussian noise (Han 4.2).

    Parameters
    ----------
    footprint : Footprint
        Where the sources are.
    imaging : str
        "sdss", "kids" or "lsst", or a changed copy of one of the surveys in `IMAGING`.
    n : int, optional
        The number of galaxies. By default the survey's density sets it.
    thin : float
        Each row is the mean of this many galaxies: the table is shorter, and holds nearly the
        same information.
    seed : int
        For the positions, redshifts and shapes.

    Returns
    -------
    Table
        Sources as `read_sources` gives them, marked as simulated.
    """
    if isinstance(imaging, str):
        if imaging.lower() not in IMAGING:
            raise InputError(f"The simulated surveys are {list(IMAGING)}, not {imaging!r}.")
        imaging = IMAGING[imaging.lower()]
    if not thin >= 1:
        raise InputError(f"thin is the number of galaxies to a row, 1 or more, not {thin}.")
    galaxies = imaging.density * 3600 * footprint.area if n is None else n
    rows = round(galaxies / thin)
    if not 0 < rows <= MAX_SOURCES:
        raise InputError(
            f"That is {rows:,} sources; 1 to {MAX_SOURCES:,} can be simulated at once."
        )
    rng = random_stream(seed, "simulated sources")
    ra, dec = footprint.sample(rows, rng)
    columns = imaging.draw(rows, rng)
    kind = imaging.kind
    shape_noise = imaging.shape_noise
    if thin != 1:  # a mean of galaxies is an estimate of the shear itself
        response = 2 * (1 - shape_noise**2) if kind == "distortion" else 1
        columns["sigma_e"] /= response * thin**0.5
        shape_noise /= response * thin**0.5
        kind = "shear"
    e1, e2 = np.sqrt(shape_noise**2 + columns["sigma_e"] ** 2) * rng.standard_normal((2, rows))
    table = Table({"ra": ra, "dec": dec, "e1": e1, "e2": e2} | columns, copy=False)
    table.meta["provenance"] = "simulated"
    return read_sources(table, kind=kind, x_axis="east", shape_noise=shape_noise, nz=imaging.nz)


def true_lenses(
    lenses: Table,
    log_mass: ArrayLike,
    systematics: Systematics,
    seed: int = 0,
    cosmology: FLRW | None = None,
) -> Table:
    """The haloes that `simulate_sources` and `lens_sources` draw with this seed.

    Parameters
    ----------
    lenses, log_mass, systematics, seed, cosmology
        As for `lens_sources`.

    Returns
    -------
    Table
        Each halo's true ``ra`` and ``dec`` in degrees, ``z``, and ``log_mass`` in Msun.
    """
    return _true_haloes(read_lenses(lenses), log_mass, systematics, seed, cosmology)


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
    """Add the shear of some lenses to the shapes of any sources (Han's Eq. 7).

    Parameters
    ----------
    sources, lenses : Table
        As `read_sources` and `read_lenses` give them.
    log_mass : float or array
        log10 of each lens's mass in Msun. NaN means no halo.
    systematics : Systematics
        The shear comes from true masses, centres and redshifts, which these draw about the
        given ones.
    noise : bool
        If false, the shapes are the model's prediction alone.
    seed : int
        For the systematics.
    cosmology : astropy.cosmology.FLRW, optional
        By default that of the lenses.
    **field
        For `shear_field`: ``halo``, ``reduced_shear``, ``reach``.

    Returns
    -------
    Table
        A copy of `sources` with new shapes, marked as simulated.
    """
    haloes = true_lenses(lenses, log_mass, systematics, seed, cosmology)
    return _lensed(read_sources(sources), haloes, systematics, seed, noise=noise, **field)


def simulate_sources(
    lenses: Table,
    log_mass: ArrayLike,
    footprint: Footprint | None = None,
    systematics: Systematics = NO_SYSTEMATICS,
    *,
    imaging: str | Imaging | BinnedImaging = "sdss",
    n: int | None = None,
    thin: float = 1,
    seed: int = 0,
    cosmology: FLRW | None = None,
    **field: Any,
) -> Table:
    """Simulate a lensing survey behind some lenses: `unlensed_sources`, then `lens_sources`.

    Parameters
    ----------
    lenses : Table
        With ``ra``, ``dec`` and ``z``.
    log_mass : float or array
        log10 of each lens's mass in Msun. NaN means no halo.
    footprint : Footprint, optional
        Where the sources are. By default, boxes that reach half a degree beyond the lenses.
    systematics : Systematics
        How the true masses, centres and redshifts differ from the given ones. By default not at
        all.
    imaging, n, thin
        As for `unlensed_sources`.
    seed : int
        For the sources and the systematics.
    cosmology : astropy.cosmology.FLRW, optional
        By default that of the lenses.
    **field
        For `lens_sources` and `shear_field`: ``noise``, ``halo``, ``reduced_shear``, ``reach``.

    Returns
    -------
    Table
        Sources as `read_sources` gives them, marked as simulated.

    Examples
    --------
    >>> import halolib as hl
    >>> cluster = hl.read_lenses({"ra": [150.0], "dec": [2.0], "z": [0.2]})
    >>> sources = hl.simulate_sources(cluster, 15.0, imaging="kids", n=1000)
    >>> len(sources), sources.meta["provenance"]
    (1000, 'simulated')
    """
    lenses = read_lenses(lenses)
    haloes = _true_haloes(lenses, log_mass, systematics, seed, cosmology)
    footprint = footprint or Footprint.around(floats(lenses, "ra"), floats(lenses, "dec"), 0.5)
    sources = unlensed_sources(footprint, imaging, n=n, thin=thin, seed=seed)
    return _lensed(sources, haloes, systematics, seed, **field)


def _true_haloes(
    lenses: Table, log_mass: ArrayLike, systematics: Systematics, seed: int, cosmology: FLRW | None
) -> Table:
    cosmology = cosmology or cosmology_of(lenses)
    z = floats(lenses, "z")
    distance = np.maximum(angular_diameter_distance(z, cosmology), 1e-9)
    width = systematics.offset_scale(lenses) / distance
    east, north, scatter = systematics.halo_errors(width, random_stream(seed, "true haloes"))
    ra, dec = sky.offset(floats(lenses, "ra"), floats(lenses, "dec"), east, north)
    columns = {"ra": ra, "dec": dec, "z": z, "log_mass": masses_for(lenses, log_mass) + scatter}
    return Table(columns, meta={"cosmology": cosmology})


def _lensed(
    sources: Table,
    haloes: Table,
    systematics: Systematics,
    seed: int,
    noise: bool = True,
    **field: Any,
) -> Table:
    """`lens_sources`, for tables that have been checked."""
    given = true = calibrated_arrays(sources)
    if systematics.blurs(given):
        errors = random_stream(seed, "true redshifts").standard_normal(len(sources))
        true = replace(given, z=np.asarray(given.z) + errors * np.asarray(given.z_err))
    g1, g2, _ = field_of(haloes, haloes["log_mass"], true, saturation=saturation(given), **field)
    change1 = given.response * g1 - (0 if noise else given.e1)
    change2 = given.response * g2 - (0 if noise else given.e2)
    sign1, sign2 = AXIS_SIGNS[sources.meta["x_axis"]]
    e1 = floats(sources, "e1", copy=False) + sign1 * change1
    e2 = floats(sources, "e2", copy=False) + sign2 * change2
    lensed = with_shapes(sources, e1, e2)
    lensed.meta["provenance"] = "simulated"
    lensed.meta["predicted_rows"] = 0 if noise else len(lensed)  # these need no boost
    return lensed
