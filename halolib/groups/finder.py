"""Friends-of-friends groups, found by nessie, the finder of GAMA and WAVES."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import SQUARE_DEGREES_IN_SKY
from halolib.catalogues.readers import read_galaxies
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import HalolibWarning, InputError
from halolib.groups.members import Index, Members
from halolib.groups.membership import Places, assign_members, densest_place
from halolib.groups.survey import Survey, as_survey, check_area
from halolib.progress import progress_bar

_SMOOTHING = 40.0  # h⁻¹ Mpc, as in nessie's own density function
_STRIPE = 4000  # galaxies
_GALAXIES_IN_CELL = 30  # enough that clustering leaves few cells of a survey empty
_HEAVIEST = 1e15  # Msun
#: A cluster sets its own linking length if it has this many members, and this share of the
#: galaxies within `_SMOOTHING` of it. No cluster could in a catalogue of more than `_SURVEY`.
_RICH, _SHARE, _SURVEY = 20, 0.2, 20_000


def find_groups(
    galaxies: Any,
    survey: Survey | str | Mapping[str, Any] | float,
    *,
    b0: float = 0.075,
    r0: float = 24.0,
    cosmology: FLRW = DEFAULT_COSMOLOGY,
    columns: dict[str, str] | None = None,
) -> Table:
    """Link the galaxies of a survey into friends-of-friends groups.

    Two galaxies are friends if they are within `b0` n^(−1/3) across the line of sight, and about
    `r0` times that along it, where n(z) is the catalogue's own mean density (Robotham et al. 2011).
    In one cluster's field n is the cluster's own density, and the links are far too short. So a
    cluster that dominates the catalogue is held together by `find_members`, with a warning.

    Parameters
    ----------
    galaxies : path, Table or DataFrame
        Every galaxy of the survey, as for `read_galaxies`. Those at z ≤ 0 stay alone. Where the
        sampling varies over the sky, give each galaxy's in a column ``completeness``, on any
        scale: n is then proportional to it.
    survey : Survey, str, dict or float
        The survey, or just its area in square degrees.
    b0, r0 : float
        The defaults reproduce G3C v10 from its galaxies. GAMA's later b0 = 0.06 and R0 = 32 were
        set with nessie at h = 0.7, and are b0 = 0.086 here.
    cosmology : astropy cosmology
        The links depend on its Ωm, and not on h.
    columns : dict, optional
        Our column names to yours.

    Returns
    -------
    Table
        A copy of `galaxies` with a ``group_id``, which is masked for a galaxy with no friend.

    Examples
    --------
    >>> sky = {"ra": [10, 10.01, 14], "dec": [0, 0.01, 3], "z": [0.05, 0.0502, 0.08]}
    >>> find_groups(sky, 25.0)["group_id"].tolist()
    [1, 1, None]
    """
    import nessie_py  # nessie's compiled core, which is far quicker to import

    area = as_survey(survey).area if isinstance(survey, Survey | str | Mapping) else survey
    check_area(area)
    if not (b0 > 0 and r0 > 0):
        raise InputError(f"The linking parameters must be positive, not b0 = {b0} and r0 = {r0}.")
    galaxies = read_galaxies(galaxies, columns=columns, need_groups=False).copy()
    ra, dec, z = (floats(galaxies, name) for name in ("ra", "dec", "z"))
    rows = np.flatnonzero(z > 0)
    if len(rows) < 2:
        raise InputError("The finder needs at least two galaxies with a positive redshift.")
    _check_coverage(ra, dec, area)
    # nessie's linking lengths are b0 mean separations only in units where h = 1.
    universe = cosmology.Om0, 0.0, 1 - cosmology.Om0, 100.0  # Ωm, Ωk, ΩΛ and H₀
    distance = np.array(nessie_py.comoving_distances_at_z(z[rows].tolist(), *universe))
    sampling = np.ones(len(rows))
    if "completeness" in galaxies.colnames:
        sampling = floats(galaxies, "completeness")[rows]
        if not np.all(sampling > 0):
            raise InputError("Column 'completeness' must be positive in every row, or be removed.")
    density = sampling * _mean_density(distance, 1 / sampling, area / SQUARE_DEGREES_IN_SKY)

    # The linking lengths are nessie's: neither exceeds what a halo of 10¹⁵ Msun could span.
    grid = np.linspace(z[rows].min(), z[rows].max(), 200)
    widest = np.interp(z[rows], grid, nessie_py.calculate_max_rvirs(_HEAVIEST, grid, *universe))
    fastest = np.interp(z[rows], grid, nessie_py.calculate_max_sigmas(_HEAVIEST, grid, *universe))
    across = np.minimum(b0 / np.cbrt(density), widest)
    stretch = (1 + z[rows]) / np.sqrt(cosmology.Om0 * (1 + z[rows]) ** 3 + 1 - cosmology.Om0)
    along = np.minimum(r0 * across, fastest / 100) * stretch

    friends = rows[_links(ra[rows], dec[rows], distance, across / distance, along)]
    cluster = _dominant_cluster(galaxies, cosmology)
    i, j = np.concatenate([friends, [cluster[:-1], cluster[1:]]], axis=1)
    _, label = connected_components(coo_array((np.ones(len(i)), (i, j)), (len(z),) * 2), False)
    shared = np.bincount(label) > 1
    galaxies["group_id"] = MaskedColumn(np.cumsum(shared)[label], mask=~shared[label])
    return galaxies


def _check_coverage(ra: Array, dec: Array, area: float) -> None:
    """Warn if the galaxies fill far less sky than `area`, as a part of a built-in survey does."""
    cell = _GALAXIES_IN_CELL * area / len(ra)
    height = np.degrees(np.sin(np.radians(dec)))  # so that all cells have one area
    column, row = np.floor(np.array([ra, height]) / np.sqrt(cell))
    covered = cell * len(np.unique(row * (column.max() + 1) + column))
    if covered < area / 2:
        message = (
            f"The galaxies cover at most {covered:,.0f} square degrees, not {area:,.0f}, so the "
            "links are too long. Give the area that they cover."
        )
        warnings.warn(message, HalolibWarning, stacklevel=3)


def _dominant_cluster(galaxies: Table, cosmology: FLRW) -> Index:
    """The rows of the members of a cluster that sets the mean density at its redshift, if any."""
    none = np.array([], np.intp)
    if not _RICH <= len(galaxies) <= _SURVEY:
        return none
    places = Places.of(galaxies)
    centre = densest_place(places)
    members = np.flatnonzero(assign_members(places, centre, cosmology) == 0)
    around = np.sum(np.abs(places.velocity(centre.z)) < 100 * _SMOOTHING)
    if len(members) < max(_RICH, _SHARE * around):
        return none
    message = (
        f"One cluster holds {len(members):,} of the {around:,} galaxies near z = "
        f"{centre.z[0]:.3f}. It is kept whole, but the links of any other group at that redshift "
        "are too short. For a cluster's field, find its members and not its groups."
    )
    warnings.warn(message, HalolibWarning, stacklevel=3)
    return members


def _links(ra: Array, dec: Array, distance: Array, angle: Array, along: Array) -> Index:
    """The two indices of each pair of friends, for linking lengths `angle` (radians) and `along`.

    nessie tries every pair at a similar distance, so it is given one stripe of Dec at a time.
    A galaxy enters each stripe that its linking length reaches, which loses no link.
    """
    from nessie_py import fof_links_fast

    reach = np.degrees(np.arcsin(np.minimum(angle, 1)))
    edges = np.sort(dec)[_STRIPE::_STRIPE]
    first, last = np.searchsorted(edges, [dec - reach, dec + reach])
    galaxy = np.repeat(np.arange(len(dec)), last - first + 1)
    stripe = first[galaxy] + Members(last - first + 1).rank
    ends = np.cumsum(np.bincount(stripe))[:-1]
    stripes, links = np.split(galaxy[np.argsort(stripe, kind="stable")], ends), []
    for inside in progress_bar("Linking galaxies", stripes):
        if len(inside) < 2:
            continue
        # nessie reads a list much faster than an array.
        columns = [values[inside].tolist() for values in (ra, dec, distance, angle, along)]
        pairs = fof_links_fast(*columns)
        links.append(inside[np.array([pairs["i"], pairs["j"]], np.intp) - 1])
    return np.concatenate(links, axis=1)


def _mean_density(distance: Array, weights: Array, sky_fraction: float) -> Array:
    """The smoothed number of galaxies over the smoothed volume, at each galaxy's distance.

    Both stop where the catalogue does, so a cut in redshift does not thin the density beside it.
    """
    edges = np.arange(distance.min(), distance.max() + 2, 1.0)
    shells = np.histogram(distance, edges, weights=weights)[0], 4 / 3 * np.pi * np.diff(edges**3)
    number, volume = gaussian_filter1d(shells, _SMOOTHING, mode="constant")
    return np.interp(distance, edges[:-1] + 0.5, number / (volume * sky_fraction))
