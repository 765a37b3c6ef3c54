"""Checks of a lensing measurement: other centres, and catalogues that should give no signal."""

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.sources import read_sources
from halolib.errors import InputError
from halolib.lensing.likelihood import LensingLikelihood
from halolib.seeds import random_stream


def amplitude(likelihood: LensingLikelihood, log_masses: ArrayLike) -> tuple[float, float]:
    """The factor A on the shear of these haloes that best fits the shapes, and its error.

    Unlike a mass it can be negative, so with no signal A over its error is a unit Gaussian. Scaling
    the shear by A in Han's Eq. 20 gives A (TS + S) − A² S, where S is the TS without noise.

    Parameters
    ----------
    likelihood : LensingLikelihood
        The shapes.
    log_masses : array_like
        One log mass in Msun for each lens, or one for all.

    Returns
    -------
    amplitude, error : float
        The error includes structure along the line of sight, if the likelihood's errors do.
    """
    expected = likelihood.noise_free(log_masses).ts(log_masses)
    if not expected > 0:
        raise InputError("No lens with a mass has a source, so there is no amplitude to measure.")
    best = (likelihood.ts(log_masses) + expected) / (2 * expected)
    structure = likelihood._structure_covariance(likelihood._node_values(log_masses)[None])[0, 0]
    return best, float(np.sqrt(likelihood.compressed.noise_ratio * expected + structure) / expected)


def turned_shapes(sources: Table) -> Table:
    """The sources with every shape turned by 45°, which swaps tangential and cross shear.

    Parameters
    ----------
    sources : astropy.table.Table
        From `read_sources`.

    Returns
    -------
    astropy.table.Table
        A copy, in the same convention.
    """
    sources = read_sources(sources)
    turned = sources.copy(copy_data=False)
    for names in [("e1", "e2"), ("c1", "c2")]:
        first, second = (
            floats(sources, name) if name in sources.colnames else np.zeros(len(sources))
            for name in names
        )
        if first.any() or second.any():
            turned[names[0]], turned[names[1]] = -second, first
    return turned


def random_centres(lenses: Table, footprint: Footprint, seed: int = 0, copies: int = 1) -> Table:
    """The same lenses at random places, as a null test or as the `randoms` of a stack.

    Parameters
    ----------
    lenses : astropy.table.Table
        With ``ra`` and ``dec``.
    footprint : Footprint
        Where to put them.
    seed : int
        Chooses the places.
    copies : int
        How many times each lens appears. Copies share sources, so they are not independent: stack
        them together, and the error allows for it.

    Returns
    -------
    astropy.table.Table
        The lenses, `copies` times over, with new ``ra`` and ``dec``. Copies have no ``group_id``.
    """
    if copies < 1:
        raise InputError(f"`copies` must be at least 1, not {copies}.")
    copied = lenses[np.tile(np.arange(len(lenses)), copies)]
    if copies > 1 and "group_id" in copied.colnames:
        copied.remove_column("group_id")
    ra, dec = footprint.sample(len(copied), random_stream(seed, "random centres"))
    return _moved(copied, ra, dec)


def other_centres(lenses: Table) -> list[str]:
    """Each NAME for which the lenses have another centre, in ``ra_NAME`` and ``dec_NAME``.

    Parameters
    ----------
    lenses : astropy.table.Table
        Any table of lenses.

    Returns
    -------
    list of str
        The names, for `recentred`.
    """
    names = [column[3:] for column in lenses.colnames if column.startswith("ra_")]
    return [name for name in names if f"dec_{name}" in lenses.colnames]


def recentred(lenses: Table, name: str) -> Table:
    """The same lenses about one of their `other_centres`, such as "light" or "xray".

    Parameters
    ----------
    lenses : astropy.table.Table
        With ``ra_NAME`` and ``dec_NAME`` in degrees.
    name : str
        That NAME.

    Returns
    -------
    astropy.table.Table
        A copy with those as ``ra`` and ``dec``.
    """
    if name not in other_centres(lenses):
        raise InputError(f"The lenses' other centres are {other_centres(lenses)}, not {name!r}.")
    return _moved(lenses, floats(lenses, f"ra_{name}"), floats(lenses, f"dec_{name}"))


def _moved(lenses: Table, ra: ArrayLike, dec: ArrayLike) -> Table:
    moved = lenses.copy()
    moved["ra"][:], moved["dec"][:] = ra, dec
    return moved
