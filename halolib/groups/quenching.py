"""The quenched fraction in the plane of stellar and halo mass: Van Kempen's section 4.2."""

from dataclasses import dataclass

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from halolib.arrays import Array
from halolib.catalogues.columns import as_floats, floats
from halolib.catalogues.readers import read_galaxies
from halolib.errors import InputError
from halolib.groups.estimators import van_kempen
from halolib.groups.properties import member_rows
from halolib.groups.schema import cosmology_metadata, masked

_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
_WIDEST = 3.0  # kernels grow by at most this factor
_CHUNK = 1000  # galaxies whose kernels fit in the processor's cache


def group_members(
    galaxies: Table, cosmology: FLRW, *, stellar_offset: float = 0.0, min_members: int = 3
) -> Table:
    """The members of groups, each with its group's mass from Eq. 11, `log_m200c_top3`.

    Groups are taken as they come: a fragment of a cluster is weighed by its own members.

    Parameters
    ----------
    galaxies : astropy.table.Table
        As for `read_galaxies`, with ``log_stellar_mass``.
    cosmology : astropy.cosmology.FLRW
        The one in which the stellar masses were measured.
    stellar_offset : float
        In dex. It is added to every stellar mass, to bring it to the scale on which the estimator
        was calibrated. Van Kempen et al. add 0.13 to masses from WISE W1.
    min_members : int
        The fewest members of a group.

    Returns
    -------
    astropy.table.Table
        The members' rows, with the offset applied and ``log_m200c_top3`` in log Msun.
    """
    galaxies = read_galaxies(galaxies, cosmology=cosmology)
    rows, members = member_rows(galaxies, min_members)
    table = galaxies[rows]
    table["log_stellar_mass"] = masked(floats(table, "log_stellar_mass") + stellar_offset)
    top3 = members.sum_of_largest(10 ** floats(table, "log_stellar_mass"), 3)
    groups = Table({"log_top3_stellar_mass": np.log10(top3)})
    groups.meta = {**table.meta, **cosmology_metadata(cosmology)}
    table["log_m200c_top3"] = van_kempen("top3").predict(groups)["log_mass"][members.group]
    return table


def is_quenched(
    galaxies: Table,
    threshold: float = -11.0,
    upper_limit: ArrayLike = False,
    undecided: float = 0.0,
) -> Array:
    """Whether each galaxy's specific star formation rate is below a threshold.

    Parameters
    ----------
    galaxies : astropy.table.Table
        With ``sfr`` in Msun/yr and ``log_stellar_mass`` in Msun.
    threshold : float
        In log(1/yr).
    upper_limit : array_like of bool
        Marks rates that are only limits. One below the threshold proves a galaxy quenched.
    undecided : float
        The value for a limit above the threshold, which proves nothing. 0 is the paper's cautious
        choice, and 1 gives the largest fraction that the data allow.

    Returns
    -------
    numpy.ndarray
        1 if quenched, 0 if not, and NaN if the rate or the mass is missing.
    """
    sfr = floats(galaxies, "sfr")
    highest = 10 ** (floats(galaxies, "log_stellar_mass") + threshold)
    above = np.where(np.ma.filled(upper_limit, False), undecided, 0.0)
    return np.where(np.isnan(sfr + highest), np.nan, np.where(sfr < highest, 1.0, above))


@dataclass(frozen=True)
class QuenchedMap:
    """Maps with a row for each `log_halo_mass` and a column for each `log_stellar_mass`.

    `density` is in galaxies per dex². `count` is the number of galaxies under the kernel, each
    weighted by its height over the peak's; `fraction` is NaN where that is too small to trust,
    and more than half a kernel's width beyond the range of either mass.
    """

    log_stellar_mass: Array
    log_halo_mass: Array
    fraction: Array
    density: Array
    count: Array


def quenched_fraction(
    log_stellar_mass: ArrayLike,
    log_halo_mass: ArrayLike,
    quenched: ArrayLike,
    grid: tuple[ArrayLike, ArrayLike],
    *,
    fwhm: tuple[float, float] = (0.15, 0.3),
    sensitivity: float = 0.5,
    min_count: float = 2.0,
) -> QuenchedMap:
    """The ratio of two kernel density estimates, Σ qᵢ Kᵢ / Σ Kᵢ, on a (stellar, halo) `grid`.

    Kᵢ is a Gaussian about galaxy i with the widths λᵢ `fwhm`, in dex. Following Abramson,
    λᵢ = (pᵢ/g)^(−`sensitivity`), where pᵢ is the density from the fixed kernel and g its geometric
    mean. λ is kept from 1 to 3, so that no kernel is narrower than the mass errors behind `fwhm`.

    Parameters
    ----------
    log_stellar_mass, log_halo_mass, quenched : array_like
        For each galaxy: two log masses in Msun, and the result of `is_quenched`. Galaxies that
        lack any of the three are left out.
    grid : tuple of array_like
        The log stellar masses and log halo masses at which to evaluate the map.
    fwhm : tuple of float
        The kernel's full widths at half maximum in those two, in dex.
    sensitivity : float
        0 gives a fixed kernel.
    min_count : float
        The fraction is NaN where fewer galaxies than this lie under the kernel.

    Returns
    -------
    QuenchedMap
        With the arrays ``fraction``, ``density`` (galaxies per dex²) and ``count``.
    """
    values = np.array([as_floats(x) for x in (log_stellar_mass, log_halo_mass, quenched)])
    *points, q = values[:, np.isfinite(values).all(axis=0)]
    if not len(q):
        raise InputError("No galaxy has a stellar mass, a halo mass and a star formation rate.")
    if min(fwhm) <= 0:
        raise InputError(f"The kernel's widths must be positive, not {fwhm}.")
    sigma = np.array(fwhm) / _FWHM_PER_SIGMA
    log_pilot = np.log(_pilot(np.array(points) / sigma[:, None]))
    stretch = np.clip(np.exp(-sensitivity * (log_pilot - log_pilot.mean())), 1, _WIDEST)
    weights = np.array([q / stretch**2, 1 / stretch**2, np.ones(len(q))])

    axes = [np.asarray(axis, float) for axis in grid]
    sums = np.zeros((3, len(axes[1]), len(axes[0])))
    for start in range(0, len(q), _CHUNK):  # a Gaussian factorises, so each sum is a matrix product
        part = slice(start, start + _CHUNK)
        across, up = (
            np.exp(-0.5 * np.minimum(((axis[:, None] - x[part]) / (s * stretch[part])) ** 2, 400))
            for axis, x, s in zip(axes, points, sigma, strict=True)
        )
        sums += (weights[:, None, part] * up) @ across.T
    dead, total, count = sums
    across, up = (
        np.abs(axis - axis.clip(x.min(), x.max())) <= width / 2
        for axis, x, width in zip(axes, points, fwhm, strict=True)
    )
    fraction = np.where((count >= min_count) & across & up[:, None], dead / total, np.nan)
    return QuenchedMap(axes[0], axes[1], fraction, total / (2 * np.pi * sigma.prod()), count)


def _pilot(points: Array) -> Array:
    """The density at each of `points`, up to a constant, under a Gaussian of unit width."""
    step = np.maximum(0.25, np.ptp(points, axis=1) / 1000)
    cells = tuple(((points - points.min(axis=1)[:, None]) / step[:, None]).astype(int))
    counts = np.zeros([cell.max() + 1 for cell in cells])
    np.add.at(counts, cells, 1)
    return gaussian_filter(counts, 1 / step, mode="constant")[cells]
