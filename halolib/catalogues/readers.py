"""Readers for catalogues of group members and of lenses."""

from dataclasses import replace
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.arrays import Array
from halolib.catalogues import group_ids, placeholders
from halolib.catalogues.checked import is_checked, remember
from halolib.catalogues.cleaning import (
    ColumnMap,
    clean,
    clean_proxy,
    drop_unusable,
    judge,
    load_columns,
    require,
    store,
)
from halolib.catalogues.columns import FIELDS, file_names, floats, is_logarithm, named
from halolib.catalogues.repeats import near_repeats
from halolib.catalogues.text import simplified
from halolib.cosmology import C_LIGHT
from halolib.errors import InputError, advice

GALAXY_VALUES = ("ra", "dec", "z", "cz", "mag", "log_stellar_mass", "sfr", "velocity_error")
_LENS_VALUES = ("ra", "dec", "z", "cz", "n_members", "r50", "log_mass_guess")
#: How far two entries of one galaxy, or of one lens, may differ. A lens's z may be rounded.
_SAME_GALAXY = {"z": 0.002, "mag": 0.1, "log_stellar_mass": 0.1}
_SAME_LENS = {"z": 0.0051}
#: Two columns hold the same redshifts if they typically differ by less than a change of frame.
_SAME_REDSHIFT = 0.002
#: Over the whole sky a change of frame varies by less than this, and the best photo-z by more.
_FRAME_SPREAD = 0.0007
_SPECTROSCOPIC = ("zspec", "zsp", "specz")


def read_galaxies(
    source: Any,
    columns: ColumnMap | None = None,
    *,
    need_groups: bool = True,
    table: str | int | None = None,
    missing: Any = (),
    cosmology: FLRW | None = None,
) -> Table:
    """Read a catalogue of galaxies, each with the id of its group.

    Parameters
    ----------
    source : path, astropy.table.Table or pandas.DataFrame
        It needs ``group_id``, ``ra``, ``dec`` (degrees) and ``z`` or ``cz`` (km/s), and may have
        ``mag``, ``log_stellar_mass`` (Msun), ``sfr`` (Msun/yr) and ``velocity_error`` (km/s).
        A column with another unit is converted. Other columns are kept.
    columns : dict, optional
        Maps our names to the source's. The columns of a file with no header are "col1", "col2"
        and so on. None in place of a name leaves a column unused.
    need_groups : bool
        Whether to refuse a catalogue that has no ``group_id``.
    table : str or int, optional
        The name or number of the table to read, in a file that holds several.
    missing : value, list or dict, optional
        What the catalogue writes for "no value": in all columns, or as ``{column: values}``.
    cosmology : astropy.cosmology.FLRW, optional
        Gives h, which is needed if a unit has a factor of it.

    Returns
    -------
    astropy.table.Table
        Galaxies in no group stay, with ``group_id`` masked. Rows that lack a position or a
        redshift, or that repeat another, are dropped and counted in ``meta["report"]``.

    Examples
    --------
    >>> members = {"grp": [1, 1], "ra": [150.0, 150.1], "dec": [2.0, 2.1], "cz": [9100, 9350]}
    >>> read_galaxies(members, columns={"group_id": "grp"}).colnames
    ['group_id', 'ra', 'dec', 'cz', 'z']
    """
    if _nothing_to_do(source, "galaxies", columns, missing):
        require(source, ["group_id"] * need_groups, "galaxies")
        return Table(source, copy=False)
    galaxies, chosen = load_columns(
        source,
        ("group_id", *GALAXY_VALUES),
        columns,
        table=table,
        missing=missing,
        cosmology=cosmology,
    )
    redshift = _choose_redshift(galaxies, chosen, columns)
    require(galaxies, ["group_id"] * need_groups + ["ra", "dec", redshift], "galaxies")
    first_time = "report" not in galaxies.meta
    grouped = "group_id" in galaxies.colnames
    group = np.zeros(len(galaxies), np.intp)
    if grouped:
        group_ids.clean_ids(galaxies)
        group = group_ids.labels(galaxies["group_id"])
        if galaxies["ra"].unit is None and galaxies["ra"].dtype.kind in "fiu":
            group_ids.refuse_hours(galaxies, group)
        _mask_stray_ra(galaxies, group)
    _mask_redshifts(galaxies, redshift, group if grouped else None)
    _clean_all(galaxies, GALAXY_VALUES, redshift)
    for name in galaxies.colnames:
        if is_logarithm(name) and name not in FIELDS:
            clean_proxy(galaxies, name)
    if grouped:
        group_ids.mask_field_galaxies(galaxies, first_time)
        group = np.where(np.ma.getmaskarray(galaxies["group_id"]), -1, group)
        if first_time:
            group_ids.refuse_shared_ids(galaxies, group)
    repeats = {}
    origins = galaxies.meta.get("stellar_masses"), galaxies.meta.get("provenance")
    if "simulated" not in origins:  # A simulation takes no spectra.
        repeats["repeated"] = near_repeats(galaxies, _SAME_GALAXY, group)
    identity = [name for name in ("group_id", *GALAXY_VALUES) if name != "cz"]
    place = ("ra", "dec", "z")
    galaxies, report = drop_unusable(galaxies, "galaxies", chosen, place, identity, repeats)
    judge(report)
    remember(galaxies, "galaxies")
    return galaxies


def read_lenses(
    source: Any,
    columns: ColumnMap | None = None,
    *,
    table: str | int | None = None,
    missing: Any = (),
    cosmology: FLRW | None = None,
) -> Table:
    """Read a catalogue of lenses, such as the result of `measure_groups`.

    Parameters
    ----------
    source : path, astropy.table.Table or pandas.DataFrame
        It needs ``ra``, ``dec`` (degrees) and ``z`` or ``cz`` (km/s). The paper's cuts also need
        ``r50`` (comoving Mpc) and ``log_mass_guess`` (M200m in Msun). Any other column can serve
        as a proxy for mass.
    columns, table, missing, cosmology
        As for `read_galaxies`.

    Returns
    -------
    astropy.table.Table
        Proxies are masked where they are missing. Rows that lack a position or a positive
        redshift, or that repeat another's, are dropped and counted in ``meta["report"]``.

    Examples
    --------
    >>> lenses = read_lenses({"RAJ2000": ["13:27:57"], "DEJ2000": ["-31:29:42"], "z": [0.048]})
    >>> print(f"{lenses['ra'][0]:.2f} {lenses['dec'][0]:.3f}")
    201.99 -31.495
    """
    if _nothing_to_do(source, "lenses", columns, missing):
        return Table(source, copy=False)
    lenses, chosen = load_columns(
        source, _LENS_VALUES, columns, table=table, missing=missing, cosmology=cosmology
    )
    redshift = _choose_redshift(lenses, chosen, columns)
    require(lenses, ("ra", "dec", redshift), "lenses")
    _mask_redshifts(lenses, redshift, None)
    if redshift == "cz":
        clean(lenses, "cz", replace(FIELDS["cz"], suspects=(99,)))
    _clean_all(lenses, _LENS_VALUES, redshift)
    clean(lenses, "z", replace(FIELDS["z"], low=1e-6))
    for name in lenses.colnames:
        if name not in (*_LENS_VALUES, "group_id", "bin"):
            clean_proxy(lenses, name)
    _refuse_log_luminosity(lenses)
    bins = group_ids.labels(lenses.columns.get("bin", np.zeros(len(lenses)))) + 1
    repeats = {}
    if lenses.meta.get("provenance") != "simulated":
        repeats["repeated"] = near_repeats(lenses, _SAME_LENS, bins)
    place = ("ra", "dec", "z")
    lenses, report = drop_unusable(lenses, "lenses", chosen, place, (*place, "bin"), repeats)
    judge(report)
    remember(lenses, "lenses")
    return lenses


def _nothing_to_do(source: Any, what: str, columns: ColumnMap | None, missing: Any) -> bool:
    no_placeholders = missing is None or np.size(missing) == 0
    return not columns and no_placeholders and is_checked(source, what)


def _choose_redshift(table: Table, chosen: dict[str, str], columns: ColumnMap | None) -> str:
    """Settle on the column z or cz. Any that could be the redshift, and differs, is renamed.

    Unless the user has mapped one, all must agree, and the one with the finest values is used.
    """
    kinds = {}
    for name in table.colnames:
        for ours, others in (("z", _SPECTROSCOPIC), ("cz", ())):
            if simplified(name) in map(simplified, (ours, *FIELDS[ours].aliases, *others)):
                kinds[name] = ours
    if not kinds or [*kinds] in (["z"], ["cz"]):
        return next(iter(kinds), "z")
    redshifts = {name: _as_redshifts(table, name, kind) for name, kind in kinds.items()}
    mapped = [name for name in ("z", "cz") if (columns or {}).get(name)]
    if mapped:
        best = mapped[0]
    elif "z" in kinds and "report" in table.meta:
        best = "z"
    else:
        best = max(kinds, key=lambda name: (len(np.unique(redshifts[name])), name == "z"))
    rivals = [name for name in kinds if _disagree(redshifts[name], redshifts[best])]
    names = file_names(table)
    if rivals and not mapped:
        choices = [advice("columns", {kinds[name]: names[name]}) for name in (best, rivals[0])]
        raise InputError(
            f"The columns {names[best]!r} and {names[rivals[0]]!r} could each be the redshift, "
            f"and they disagree. Choose with {' or '.join(choices)}."
        )
    ours = kinds[best]
    for name in {*rivals, ours, "z"} & {*kinds} - {best}:
        table[f"{name}_unused"] = table[name]
        del table[name]
        chosen.pop(name, None)
    chosen[ours] = names[ours] = names[best]
    if best != ours:
        table.rename_column(best, ours)
    return ours


def _as_redshifts(table: Table, name: str, kind: str) -> Array:
    """A column that may hold the redshift, as z, with NaN wherever it holds none."""
    try:
        values = floats(table, name)
    except InputError:  # It is refused later, if it is the one to use.
        return np.full(len(table), np.nan)
    values[placeholders.matches(values, placeholders.USUAL)] = np.nan
    return values / C_LIGHT if kind == "cz" else values


def _disagree(first: Array, second: Array) -> bool:
    gaps = first - second
    gaps = gaps[np.isfinite(gaps)]
    if not gaps.size:
        return False
    spread = np.median(np.abs(gaps - np.median(gaps)))
    return bool(np.median(np.abs(gaps)) > _SAME_REDSHIFT or spread > _FRAME_SPREAD)


def _mask_redshifts(table: Table, name: str, group: group_ids.Labels | None) -> None:
    """Mask the placeholders that repeat, or that stand far from the rest of their group."""
    values = floats(table, name)
    suspect = placeholders.matches(values, placeholders.USUAL)
    if not suspect.any():
        return
    missing = np.isnan(values) | placeholders.repeating(values, placeholders.USUAL)
    if name == "z":
        missing |= placeholders.far_from_column(values, (9.99, 9.999))
    if group is not None:
        velocity = values * (C_LIGHT if name == "z" else 1)
        missing |= placeholders.far_from_group(velocity, suspect & (group >= 0), group + 1)
    store(table, name, values, missing)


def _mask_stray_ra(table: Table, group: group_ids.Labels) -> None:
    """Mask a placeholder in RA where the galaxy's fellow members are all over 10° from it."""
    ra = floats(table, "ra")
    suspect = placeholders.matches(ra, (0, -1, 99, -99)) & (group >= 0)
    if not suspect.any():
        return
    sound, missing = ~suspect & np.isfinite(ra), np.isnan(ra)
    cos_dec = np.cos(np.radians(floats(table, "dec")))
    has_fellows = np.bincount(group + 1, sound) > 0
    for value in np.unique(ra[suspect]):
        near = np.abs((ra - value + 180) % 360 - 180) * cos_dec < 10
        stray = has_fellows & (np.bincount(group + 1, sound & near) == 0)
        missing |= suspect & (ra == value) & stray[group + 1]
    store(table, "ra", ra, missing)


def _clean_all(table: Table, names: tuple[str, ...], redshift: str) -> None:
    for name in names:
        if name in table.colnames and (name != "cz" or redshift == "cz"):
            clean(table, name)
    if redshift == "cz":
        table["z"] = floats(table, "cz") / C_LIGHT
        clean(table, "z")


def _refuse_log_luminosity(lenses: Table) -> None:
    """A luminosity may be in any unit, such as 10¹⁰ Lsun, but in none does it span only 7 to 15."""
    for name in lenses.colnames:
        if simplified(name) == "luminosity" and lenses[name].dtype.kind in "fiu":
            values = np.ma.compressed(lenses[name].value)
            unit_allows = lenses[name].unit in (None, FIELDS["luminosity"].unit)
            if unit_allows and values.size and values.min() > 7 and values.max() < 15:
                raise InputError(
                    f"Column {named(lenses, name)} runs from {values.min():.3g} to "
                    f"{values.max():.3g}, like a logarithm. If it is one, name it log_luminosity. "
                    "If not, give it in Lsun."
                )
