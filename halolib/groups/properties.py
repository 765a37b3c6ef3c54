"""The properties of groups, measured from their members."""

import warnings
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.arrays import Array, Mask
from halolib.catalogues.columns import floats
from halolib.catalogues.readers import read_galaxies
from halolib.catalogues.sky import coordinates, separation, unit_vectors
from halolib.cosmology import (
    C_LIGHT,
    DEFAULT_COSMOLOGY,
    G,
    angular_diameter_distance,
    distance_modulus,
    from_h_units,
    transverse_distance,
)
from halolib.errors import HalolibWarning, InputError
from halolib.groups.core import find_core, peak_redshift
from halolib.groups.members import (
    Index,
    Members,
    gapper_dispersion,
    iterative_centre,
    median_centre,
)
from halolib.groups.schema import DESCRIPTIONS, UNITS, cosmology_metadata, log10, masked
from halolib.groups.surroundings import surroundings
from halolib.groups.survey import Survey, as_survey

#: A_dyn = a + b/√N + c/√z, as the G3C v10 table has it.
DYNAMICAL_FACTOR = (1.9818, 17.881, 1.5346)
#: log A_lum = a + b/√N + c z in h Msun/Lsun: a median fit to M_dyn/L of G3C v10's groups.
LUMINOSITY_FACTOR = (2.834, -0.895, 0.236)
#: A luminosity is not extrapolated from a smaller fraction of a group's light than this.
LEAST_VISIBLE_FRACTION = 1e-3
#: A core's stellar masses are used if at least this share of its galaxies have one.
LEAST_WITH_STELLAR_MASS = 0.6


def dynamical_mass(sigma_v: Array, r50: Array, n_members: Index, z: Array) -> Array:
    """Han's Eq. 1 in Msun: M = A_dyn(N, z) σ² R₅₀ / G, for σ in km/s and comoving R₅₀ in Mpc."""
    a, b, c = DYNAMICAL_FACTOR
    return (a + b / np.sqrt(n_members) + c / np.sqrt(z)) * sigma_v**2 * r50 / G


def luminosity_mass(luminosity: Array, n_members: Index, z: Array, cosmology: FLRW) -> Array:
    """Han's Eq. 2 in Msun: M = A_lum(N, z) L, for L in Lsun."""
    a, b, c = LUMINOSITY_FACTOR
    return from_h_units(10 ** (a + b / np.sqrt(n_members) + c * z), 1, cosmology) * luminosity


def measure_groups(
    galaxies: Any,
    cosmology: FLRW = DEFAULT_COSMOLOGY,
    min_members: int = 3,
    survey: Survey | str | None = None,
) -> Table:
    """A row for each group of at least `min_members` galaxies, in the order of their ids.

    Parameters
    ----------
    galaxies : path, Table or DataFrame
        Anything that `read_galaxies` takes. Keep the galaxies that are in no group: they are the
        groups' surroundings. Measure light cones that share a sky one at a time.
    cosmology : astropy.cosmology.FLRW
        For distances. Stellar masses must already be for it.
    min_members : int
        The least multiplicity to list.
    survey : Survey or str, optional
        Needed for the luminosities, the multiplicity volume and the luminosity mass.

    Returns
    -------
    astropy.table.Table
        In Mpc, km/s, Msun and Lsun. Each column's `description` defines it, a property whose
        inputs are missing is masked, and `meta` keeps the cosmology.

    Examples
    --------
    >>> triplet = {"ra": [10, 10.02, 10], "dec": [0, 0, 0.03], "z": [0.05, 0.051, 0.0505]}
    >>> groups = measure_groups(Table(triplet | {"group_id": [7, 7, 7]}))
    >>> print(f"{groups['sigma_v'][0]:.0f} km/s")
    207 km/s
    """
    if not isinstance(cosmology, FLRW):
        raise InputError(
            f"cosmology must be astropy's, such as FlatLambdaCDM(70, 0.3), not {cosmology!r}."
        )
    if min_members < 1:
        raise InputError(f"min_members must be at least 1, not {min_members}.")
    survey = None if survey is None else as_survey(survey)
    galaxies = read_galaxies(galaxies)
    rows, members = member_rows(galaxies, min_members)
    z, mag, stellar, error = (
        floats(galaxies, name, default=np.nan)[rows]
        for name in ("z", "mag", "log_stellar_mass", "velocity_error")
    )
    sky = unit_vectors(floats(galaxies, "ra"), floats(galaxies, "dec"))
    vectors = sky[rows]
    z_group = members.median(z)
    distant = np.where(z_group > 0, z_group, np.nan)

    # As in the G3C, each member is at its own redshift's distance; but not in a group so near that
    # orbital velocities would move it by more than a tenth.
    z_member = np.clip(z, 0.9 * distant[members.group], 1.1 * distant[members.group])
    dimming = np.nan_to_num(distance_modulus(z_member, cosmology))
    weights = _weights(10 ** (-0.4 * (mag - dimming)), 10**stellar, members)
    central = iterative_centre(vectors, weights, members)
    brightest = members.order(-weights)[members.starts]
    median = median_centre(vectors, members)
    angle = separation(vectors, vectors[central][members.group])
    r50 = members.median(angle) * transverse_distance(distant, cosmology)
    r_max = members.max(separation(vectors, median[members.group]))
    r_max[r_max < 1e-12] = 0  # rounding, for members that share one position
    r_max *= angular_diameter_distance(distant, cosmology)

    sigma_v = gapper_dispersion(C_LIGHT * z, members) / (1 + z_group)
    variance = members.sum(np.nan_to_num(error) ** 2) / np.maximum(members.sum(error >= 0), 1)
    corrected = np.sqrt(np.maximum(sigma_v**2 - variance, 0))

    luminosity = volume = np.full(len(z_group), np.nan)
    if survey is not None:
        _check_depth(floats(galaxies, "mag", default=np.nan), survey)
        luminosity, volume = _light(mag, z_member, distant, members, survey, cosmology)
    log_mass_luminosity = log10(luminosity_mass(luminosity, members.counts, distant, cosmology))

    columns: dict[str, Any] = {
        "n_members": members.counts,
        "ra": floats(galaxies, "ra")[rows[central]],
        "dec": floats(galaxies, "dec")[rows[central]],
        "z": z_group,
        "sigma_v": sigma_v,
        "sigma_v_corrected": corrected,
        "r50": r50,
        "r_max": r_max,
        "luminosity": luminosity,
        "multiplicity_volume": volume,
        "log_mass_dynamical": log10(dynamical_mass(corrected, r50, members.counts, distant)),
        "log_mass_luminosity": log_mass_luminosity,
        "log_mass_guess": log_mass_luminosity,
        "log_central_stellar_mass": stellar[central],
        "log_top3_stellar_mass": log10(members.sum_of_largest(10**stellar, 3)),
        "n_stellar_masses": members.sum(np.isfinite(stellar)).astype(int),
        "central_row": rows[central],
    }
    light = members.sum(vectors * weights[:, None])
    for name, centre in {"brightest": vectors[brightest], "light": light, "median": median}.items():
        columns[f"ra_{name}"], columns[f"dec_{name}"] = coordinates(centre)

    kept, core = _core_motions(angle, z, variance, members, cosmology)
    columns |= core | _core_stars(stellar, kept, members)
    columns |= _core_light(mag, kept, core["z_core"], members, survey, cosmology)
    columns |= surroundings(galaxies, sky, rows, members, kept, central, core["z_core"], cosmology)

    groups = Table(
        {"group_id": np.asarray(galaxies["group_id"])[rows[members.starts]]}
        | {k: masked(v, UNITS.get(k), DESCRIPTIONS.get(k)) for k, v in columns.items()},
        copy=False,
    )
    groups.meta.update(cosmology_metadata(cosmology))
    if survey is not None:
        groups.meta.update(survey=survey.name, band=survey.band)
    if "stellar_masses" in galaxies.meta:
        groups.meta["stellar_masses"] = galaxies.meta["stellar_masses"]
    return groups


def member_rows(galaxies: Table, min_members: int = 3) -> tuple[Index, Members]:
    """The rows of the galaxies in groups, ordered as `measure_groups` orders its groups.

    Parameters
    ----------
    galaxies : astropy.table.Table
        From `read_galaxies`.
    min_members : int
        The least multiplicity to include.

    Returns
    -------
    rows : numpy.ndarray
        Each group's rows side by side.
    members : Members
        Which of them make each group.
    """
    rows = np.flatnonzero(~np.ma.getmaskarray(galaxies["group_id"]))
    ids = np.asarray(galaxies["group_id"])[rows]
    _, group, counts = np.unique(ids, return_inverse=True, return_counts=True)
    if not np.any(counts >= min_members):
        raise InputError(
            f"No group has {min_members} or more members; the largest has {counts.max(initial=0)}. "
            "Check that group_id names the group, not the galaxy, or lower min_members."
        )
    order = np.argsort(group, kind="stable")
    return rows[order[counts[group[order]] >= min_members]], Members(counts[counts >= min_members])


def _weights(light: Array, stellar_mass: Array, members: Members) -> Array:
    """Each member's weight in its group's centre: light, or stellar mass if more members have it.

    One without a value counts for a little less than the least of the others.
    """
    by_light = members.sum(light > 0) >= members.sum(stellar_mass > 0)
    weights = np.where(by_light[members.group], light, stellar_mass)
    least = np.nan_to_num(-members.max(-weights), nan=1)
    return np.where(weights > 0, weights, 0.99 * least[members.group])


def _light(
    mag: Array, z: Array, z_group: Array, members: Members, survey: Survey, cosmology: FLRW
) -> tuple[Array, Array]:
    """Each group's total luminosity, and its multiplicity volume (Han's Eq. 30).

    Members fainter than the flux limit are left out of both, since the correction stands for them.
    """
    listed = ~(mag > survey.mag_limit)
    seen = members.sum(listed * survey.luminosity(mag, z, cosmology))
    count, fraction = members.sum(listed), survey.visible_fraction(z_group, cosmology)
    usable = np.where((count > 0) & (fraction > LEAST_VISIBLE_FRACTION), 1, np.nan)
    return usable * seen / fraction, usable * count / survey.number_density(z_group, cosmology)


def _core_motions(
    angle: Array, z: Array, variance: Array, members: Members, cosmology: FLRW
) -> tuple[Mask, dict[str, Array]]:
    """Which members are in their group's core, and its size and dispersion."""
    peak = peak_redshift(angle, z, members)
    # A group with no distance is still clipped in velocity.
    scale = angular_diameter_distance(np.maximum(peak, 0), cosmology)
    radius = angle * scale[members.group]
    velocity = C_LIGHT * (z - peak[members.group]) / (1 + peak[members.group])
    core = find_core(radius, velocity, members, cosmology.H0.value * cosmology.efunc(peak))
    radius[radius < 1e-9] = 0  # rounding, for members that share one position
    radius[peak[members.group] <= 0] = np.nan
    n_core = members.sum(core.kept)
    return core.kept, {
        "n_core": n_core.astype(int),
        "n_interlopers": members.sum(~core.comoving_with).astype(int),
        "z_core": peak + core.velocity * (1 + peak) / C_LIGHT,
        "sigma_core": np.sqrt(np.maximum(core.sigma**2 - variance, core.sigma**2 / 4)),
        "r_core": members.sum(radius * core.kept) / np.maximum(n_core, 1),
        "r_field": members.max(radius),
    }


def _core_stars(stellar: Array, kept: Mask, members: Members) -> dict[str, Array]:
    stellar = np.where(kept, stellar, np.nan)
    enough = members.sum(np.isfinite(stellar)) >= LEAST_WITH_STELLAR_MASS * members.sum(kept)
    stellar[~enough[members.group]] = np.nan
    return {
        "log_total_stellar_mass": log10(members.sum(np.nan_to_num(10**stellar))),
        "log_heaviest_stellar_mass": members.max(stellar),
        "log_lightest_stellar_mass": -members.max(-stellar),
    }


def _core_light(
    mag: Array, kept: Mask, z: Array, members: Members, survey: Survey | None, cosmology: FLRW
) -> dict[str, Array]:
    """The core's light, corrected for the flux limit, and that of its brightest galaxy."""
    total = brightest = np.full(len(z), np.nan)
    if survey is not None:
        z = np.where(z > 0, z, np.nan)
        flux = np.where(kept & ~(mag > survey.mag_limit), 10 ** (-0.4 * mag), 0)
        per_flux = survey.luminosity(0, z, cosmology)
        fraction, seen = survey.visible_fraction(z, cosmology), members.sum(flux)
        per_flux[~((seen > 0) & (fraction > LEAST_VISIBLE_FRACTION))] = np.nan
        total, brightest = per_flux * seen / fraction, per_flux * members.max(flux)
    return {"luminosity_core": total, "luminosity_brightest": brightest}


def _check_depth(mag: Array, survey: Survey) -> None:
    """Warn if a large catalogue stops well short of the survey's flux limit."""
    mag = mag[np.isfinite(mag)]
    if len(mag) >= 1000 and mag.max() < survey.mag_limit - 0.2:
        warnings.warn(
            f"The faintest galaxy has magnitude {mag.max():.2f}, but {survey.name}'s limit is "
            f"{survey.mag_limit}. If the catalogue was cut, give a survey with that limit: "
            f"dataclasses.replace(survey, mag_limit={mag.max():.1f}), or --mag-limit for "
            "halolib masses.",
            HalolibWarning,
            stacklevel=3,
        )
