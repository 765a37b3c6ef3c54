"""Which galaxies share a group, and whether what shares an id can be a group at all."""

import warnings

import numpy as np
from astropy.table import Column, MaskedColumn, Table
from numpy.typing import ArrayLike, NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import floats, named
from halolib.catalogues.sky import separation, unit_vectors
from halolib.catalogues.text import BLANKS
from halolib.cosmology import C_LIGHT
from halolib.errors import HalolibWarning, InputError, advice

#: No bound system has a larger velocity dispersion, in km/s, or radius, in Mpc.
MAX_SIGMA, MAX_RADIUS = 3000, 10

_UNGROUPED = (-1, -99, -999, -9999)
_FIRST_GAMA_ID = 100_001
#: Good enough to tell a group from a survey, in km/s/Mpc.
_ROUGH_H0 = 70

Labels = NDArray[np.intp]


def is_unbound(sigma: ArrayLike, radius: ArrayLike) -> NDArray[np.bool_]:
    """Whether a velocity dispersion in km/s, or a radius in Mpc, is too large for one group."""
    return (np.asarray(sigma) > MAX_SIGMA) | (np.asarray(radius) > MAX_RADIUS)


def labels(column: Column) -> Labels:
    """Each row's id as a number counted from 0, or −1 where it is masked."""
    index = np.unique(np.asarray(column), return_inverse=True)[1]
    return np.where(np.ma.getmaskarray(column), -1, index)


def clean_ids(table: Table) -> None:
    """Make the ids int64 if that loses nothing and text otherwise, masked for no group."""
    ids, blank = np.asarray(table["group_id"]), np.ma.getmaskarray(table["group_id"])
    if ids.dtype.kind == "f":
        blank = blank | ~np.isfinite(ids)
        ids = np.where(blank, -1, ids)
        if np.abs(ids).max(initial=0) > 2 ** (np.finfo(ids.dtype).nmant + 1):
            raise InputError(
                f"Column {named(table, 'group_id')} is stored as {ids.dtype.name}, which cannot "
                "hold ids this long, so groups may have merged. Store them as integers or as text."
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
        if not _all_numbers(names[~empty]):
            empty &= names != "NA"  # Among names it may be one: see `mask_field_galaxies`.
        blank, ids = empty[index], _as_integers(names, empty)[index]
    if ids.dtype.kind == "i":
        blank = blank | np.isin(ids, _UNGROUPED)
    table["group_id"] = MaskedColumn(ids, mask=blank) if blank.any() else Column(ids)


def _all_numbers(names: np.ndarray) -> bool:
    return not names.size or bool(np.all(np.strings.strip(names, "0123456789.-") == ""))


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


def mask_field_galaxies(table: Table, first_time: bool) -> None:
    """The ids 0 and NA mean "no group", unless their galaxies can be one bound system."""
    ids, blank = np.asarray(table["group_id"]), np.ma.getmaskarray(table["group_id"])
    for doubtful in (0,) if ids.dtype.kind == "i" else ("0", "NA"):
        rows = (ids == doubtful) & ~blank
        if not rows.any():
            continue
        sigma, radius = _extents(table, np.where(rows, 0, -1))
        in_field = is_unbound(sigma, radius).any() or (doubtful == "NA" and rows.sum() == 1)
        if doubtful == 0 and named(table, "group_id").startswith("'GroupID'"):
            in_field |= np.all(ids[~rows & ~blank] >= _FIRST_GAMA_ID)
        if in_field:
            blank = blank | rows
            table["group_id"] = MaskedColumn(ids, mask=blank)
        elif doubtful == "NA" and first_time:
            message = (
                f"The {rows.sum():,} galaxies with the id NA lie together, and are taken as a "
                f"group. If NA means no group, read the table with {advice('missing', 'NA')}."
            )
            warnings.warn(message, HalolibWarning, stacklevel=3)


def _extents(table: Table, group: Labels) -> tuple[Array, Array]:
    """Each group's rms velocity in km/s and, roughly, its largest radius in Mpc."""
    ra, dec, z = (floats(table, name, copy=False) for name in ("ra", "dec", "z"))
    rows = (group >= 0) & np.isfinite(ra + dec + z)
    group, z, vectors = group[rows], z[rows], unit_vectors(ra[rows], dec[rows])
    z_mean = _mean(z, group)
    sigma = C_LIGHT * np.sqrt(_mean((z - z_mean[group]) ** 2, group)) / (1 + z_mean)
    centre = np.stack([_mean(axis, group) for axis in vectors.T], axis=-1)
    angle = np.zeros(len(z_mean))
    np.maximum.at(angle, group, separation(vectors, centre[group]))
    return sigma, angle * C_LIGHT / _ROUGH_H0 * z_mean / (1 + z_mean)


def _mean(values: Array, group: Labels) -> Array:
    return np.bincount(group, values) / np.maximum(np.bincount(group), 1)


def refuse_shared_ids(table: Table, group: Labels) -> None:
    """Refuse a catalogue in which many ids belong to galaxies that are nowhere near each other."""
    vast = np.flatnonzero(_extents(table, group)[1] > 10 * MAX_RADIUS)
    if len(vast) > max(1, 0.05 * np.count_nonzero(np.bincount(group + 1)[1:] > 1)):
        example = table["group_id"][group == vast[0]][0]
        raise InputError(
            f"In column {named(table, 'group_id')}, {len(vast):,} ids, such as {example}, are "
            f"shared by galaxies over {10 * MAX_RADIUS} Mpc apart. If each field counts its groups "
            "afresh, put the field's name into the id, as in north-12."
        )


def refuse_hours(table: Table, group: Labels) -> None:
    """Refuse an RA with no unit if the groups are all 15 times narrower in it than in Dec."""
    ra, dec = floats(table, "ra"), floats(table, "dec")
    rows = (group >= 0) & (ra >= 0) & (ra <= 24) & np.isfinite(dec)
    if not rows.any() or np.count_nonzero(ra > 24) > 0.05 * len(ra):
        return
    group, ra, dec = group[rows], ra[rows], dec[rows]
    east = (ra - _mean(ra, group)[group]) * np.cos(np.radians(dec))
    north = dec - _mean(dec, group)[group]
    width, height = (np.sqrt(_mean(offsets**2, group)) for offsets in (east, north))
    measured = (width > 1e-9) & (height > 1e-9)
    if not measured.any():
        return
    ratio, freedom = width[measured] / height[measured], np.bincount(group)[measured] - 1
    # In a round group, ratio² follows an F distribution. This is the log of the odds on hours.
    evidence = np.sum(freedom * np.log(15 * (1 + ratio**2) / (1 + (15 * ratio) ** 2)))
    if evidence > np.log(1e4):
        raise InputError(
            f"Column {named(table, 'ra')} seems to be in hours: the groups are "
            f"{1 / np.median(ratio):.0f} times narrower in RA than in Dec. Multiply it by 15, or "
            "state its unit, as in a header 'ra [h]' or 'ra [deg]'."
        )
