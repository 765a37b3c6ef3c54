"""Readers for catalogues of group members and of lenses."""

from dataclasses import replace
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table
from numpy.typing import NDArray

from halolib.catalogues.cleaning import (
    SENTINELS,
    ColumnMap,
    clean,
    clean_proxy,
    drop_unusable,
    judge,
    load_columns,
    require,
    store,
)
from halolib.catalogues.columns import FIELDS, floats, is_logarithm
from halolib.catalogues.sky import unit_vectors
from halolib.catalogues.text import BLANKS
from halolib.cosmology import C_LIGHT
from halolib.errors import InputError

GALAXY_VALUES = ("ra", "dec", "z", "cz", "mag", "log_stellar_mass", "sfr", "velocity_error")
_LENS_VALUES = ("ra", "dec", "z", "cz", "n_members", "r50", "log_mass_guess")
_UNGROUPED = (-1, -99, -999, -9999)
#: Values that are possible in a column, and how near another member must be to vouch for one.
_AMBIGUOUS = {
    "ra": ((0, 99, -99), 10),
    "cz": ((0, *SENTINELS), 3000),
    "z": ((0, 9.99, 9.999), 0.01),
}


def read_galaxies(
    source: Any, columns: ColumnMap | None = None, *, need_groups: bool = True
) -> Table:
    """Read a catalogue of galaxies, each with the id of its group.

    `source` is a path, a Table or a DataFrame, and `columns` maps our names to its own. It needs
    ``group_id`` (unless `need_groups` is false), ``ra``, ``dec`` and ``z`` or ``cz``, and may have
    ``mag``, ``log_stellar_mass``, ``sfr`` and ``velocity_error``. Other columns are kept.

    Galaxies in no group stay, with ``group_id`` masked. Rows that lack a position or a redshift,
    or that repeat another, are dropped and counted in ``meta["report"]``.
    """
    table, chosen = load_columns(source, ("group_id", *GALAXY_VALUES), columns)
    redshift = _choose_redshift(table, columns)
    require(table, ["group_id"] * need_groups + ["ra", "dec", redshift], "galaxies")
    grouped = "group_id" in table.colnames
    if grouped:
        table["group_id"] = _group_ids(table["group_id"])
        for name in ("ra", redshift):
            _mask_isolated(table, name)
    _clean_all(table, GALAXY_VALUES, redshift)
    for name in table.colnames:
        if is_logarithm(name) and name not in FIELDS:
            clean_proxy(table, name)
    if grouped:
        _mask_group_zero(table, always=chosen["group_id"] == "GroupID")
    identity = [name for name in ("group_id", *GALAXY_VALUES) if name != "cz"]
    table, report = drop_unusable(table, "galaxies", chosen, ("ra", "dec", "z"), identity)
    judge(report)
    return table


def read_lenses(source: Any, columns: ColumnMap | None = None) -> Table:
    """Read a catalogue of lenses, such as the result of `measure_groups`.

    It needs ``ra``, ``dec`` and ``z`` or ``cz``. The paper's cuts also need ``r50`` (comoving) and
    ``log_mass_guess`` (M200m). Any other column can serve as a proxy, and is masked where missing.
    Rows that lack a position or a positive redshift, or that repeat another's, are dropped.
    """
    table, chosen = load_columns(source, _LENS_VALUES, columns)
    redshift = _choose_redshift(table, columns)
    require(table, ("ra", "dec", redshift), "lenses")
    if redshift == "cz":
        clean(table, "cz", replace(FIELDS["cz"], suspects=(99,)))
    _clean_all(table, _LENS_VALUES, redshift)
    clean(table, "z", replace(FIELDS["z"], low=1e-6))
    for name in table.colnames:
        if name not in (*_LENS_VALUES, "group_id"):
            clean_proxy(table, name)
    place = ("ra", "dec", "z")
    table, report = drop_unusable(table, "lenses", chosen, place, place)
    judge(report)
    return table


def _choose_redshift(table: Table, columns: ColumnMap | None) -> str:
    """The column to use: z, unless the table has only cz or the user has mapped only cz."""
    mapped = {ours for ours, theirs in (columns or {}).items() if theirs}
    if "z" in table.colnames and mapped & {"z", "cz"} == {"cz"}:
        table.rename_column("z", "z_unused")
    return "cz" if "cz" in table.colnames and "z" not in table.colnames else "z"


def _clean_all(table: Table, names: tuple[str, ...], redshift: str) -> None:
    for name in names:
        if name in table.colnames and (name != "cz" or redshift == "cz"):
            clean(table, name)
    if redshift == "cz":
        table["z"] = floats(table, "cz") / C_LIGHT
        clean(table, "z")


def _group_ids(column: Column) -> Column:
    """Ids as int64 if that loses nothing and as text otherwise, masked for no group."""
    ids, blank = np.asarray(column), np.ma.getmaskarray(column)
    if ids.dtype.kind == "f":
        blank = blank | ~np.isfinite(ids)
        ids = np.where(blank, -1, ids)
        if np.abs(ids).max(initial=0) > 2 ** (np.finfo(ids.dtype).nmant + 1):
            raise InputError(
                f"Column 'group_id' is stored as {ids.dtype.name}, which cannot hold ids this "
                "long, so groups may have merged. Store the ids as integers or as text."
            )
        if np.all(ids == np.round(ids)):
            ids = ids.astype(np.int64)
    if ids.dtype.kind in "iu" and ids.max(initial=0) < 2**63:
        ids = ids.astype(np.int64)
    else:
        if ids.dtype.kind == "S":
            ids = np.strings.decode(ids, "utf-8")
        names, index = np.unique(np.where(blank, "", ids.astype(str)), return_inverse=True)
        names = np.strings.strip(names)
        empty = np.isin(np.strings.lower(names), (*BLANKS, *map(str, _UNGROUPED)))
        blank, ids = empty[index], _as_integers(names, empty)[index]
    if ids.dtype.kind == "i":
        blank = blank | np.isin(ids, _UNGROUPED)
    return MaskedColumn(ids, mask=blank) if blank.any() else Column(ids)


def _as_integers(names: np.ndarray, empty: NDArray[np.bool_]) -> np.ndarray:
    """`names` as integers if every one is the plain spelling of an int64, or else unchanged."""
    digits = np.where(empty, "-1", names)
    if digits.size and np.all(np.strings.endswith(digits, ".0") | empty):  # pandas writes 12.0
        digits = np.where(empty, "-1", np.strings.rpartition(digits, ".")[0])
    try:
        numbers = digits.astype(np.int64)
    except (ValueError, OverflowError):
        return names
    return numbers if np.all(numbers.astype(str) == digits) else names


def _mask_isolated(table: Table, name: str) -> None:
    """Mask a value such as cz = 99 only where the galaxy's fellow members are all far from it."""
    candidates, tolerance = _AMBIGUOUS[name]
    values = floats(table, name)
    suspect = np.isin(values.astype(np.float32), np.array(candidates, np.float32))
    if not suspect.any():
        return
    group = np.unique(np.asarray(table["group_id"]), return_inverse=True)[1]
    sound = ~suspect & np.isfinite(values)
    missing = np.isnan(values)
    for value in np.unique(values[suspect]):
        gap = values - value
        if name == "ra":
            gap = ((gap + 180) % 360 - 180) * np.cos(np.radians(floats(table, "dec")))
        isolated = (np.bincount(group, sound) > 0) & (
            np.bincount(group, sound & (np.abs(gap) < tolerance)) == 0
        )
        missing |= (values == value) & isolated[group] & ~np.ma.getmaskarray(table["group_id"])
    store(table, name, values, missing)


def _mask_group_zero(table: Table, always: bool) -> None:
    """Id 0 means no group in GAMA's own column, or if its galaxies cannot be one bound system."""
    ids = table["group_id"]
    zero = np.asarray(ids) == (0 if ids.dtype.kind == "i" else "0")
    zero &= ~np.ma.getmaskarray(ids)
    ra, dec, z = (floats(table, name)[zero] for name in ("ra", "dec", "z"))
    placed = np.isfinite(ra + dec + z)
    if placed.any() and not always:
        z, directions = z[placed], unit_vectors(ra[placed], dec[placed])
        velocity = C_LIGHT * np.std(z) / (1 + z.mean())
        # The Hubble velocity across the group; 500 km/s is about 7 Mpc.
        width = C_LIGHT * z.mean() / (1 + z.mean()) * np.linalg.norm(directions.std(axis=0))
        always = velocity > 3000 or width > 500
    if always and zero.any():
        table["group_id"] = MaskedColumn(ids, mask=zero | np.ma.getmaskarray(ids))
