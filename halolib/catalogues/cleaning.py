"""The steps that all readers share: find the columns, mask what is missing, drop and report."""

import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import (
    FIELDS,
    Field,
    find_column,
    floats,
    is_logarithm,
    project_unit,
)
from halolib.catalogues.files import load_table
from halolib.catalogues.text import simplified
from halolib.errors import HalolibWarning, InputError

#: Our name for a column, and the file's; None or "" leaves a column of that name unused.
ColumnMap = Mapping[str, str | None]

SENTINELS = (99, -99, 999, -999, 9999, -9999, -1)


def load_columns(
    source: Any, fields: Iterable[str], columns: ColumnMap | None
) -> tuple[Table, dict[str, str]]:
    """The table with our names on its columns, and the name that each of them had before.

    A column that would take one of our names, but is not the one chosen, gets the suffix _unused.
    """
    columns = dict(columns or {})
    names = {ours: (ours, *FIELDS.get(ours, Field()).aliases) for ours in fields}
    expected = [*sum(names.values(), ()), *filter(None, columns.values())]
    table = load_table(source, expected, labels=[columns.get("group_id") or "group_id"])
    for ours in columns.keys() - names.keys():
        if near := difflib.get_close_matches(ours.lower(), names, 1, 0.9):
            raise InputError(f"`columns` maps {ours!r}. Did you mean {near[0]!r}?")
    chosen = {}
    for ours, theirs in columns.items():
        if not theirs:
            continue
        if not (found := find_column(table, [theirs])):
            raise InputError(
                f"There is no column {theirs!r} to use as {ours!r}. The columns found are "
                f"{_listed(table)}. A mapping reads {{'our name': 'name in your file'}}."
            )
        chosen[ours] = found
    for ours in names:
        found = None if ours in columns else find_column(table, names[ours])
        if found and found not in chosen.values():
            chosen[ours] = found
    result = Table()
    result.meta = dict(table.meta)
    unused = {simplified(name) for ours in columns.keys() - chosen for name in names.get(ours, ())}
    for name in table.colnames:
        targets = [ours for ours, theirs in chosen.items() if theirs == name]
        clashes = name in chosen or simplified(name) in unused
        for target in targets or [f"{name}_unused" if clashes else name]:
            result.add_column(table[name], name=target, copy=False, rename_duplicate=True)
    return result, chosen


def _listed(table: Table) -> str:
    more = f" and {len(table.colnames) - 100} more" if len(table.colnames) > 100 else ""
    return ", ".join(map(repr, table.colnames[:100])) + more


def require(table: Table, names: Iterable[str], what: str) -> None:
    """Refuse a table that lacks one of the columns `names`."""
    if absent := [name for name in names if name not in table.colnames]:
        raise InputError(
            f"The {what} have no column {' or '.join(map(repr, absent))}. The columns found are "
            f"{_listed(table)}. Map yours with columns={{{absent[0]!r}: 'its name'}}, or on the "
            f"command line with --column {absent[0]}=NAME."
        )


def store(table: Table, name: str, values: Array, missing: NDArray[np.bool_] | None) -> None:
    """Put floats in the project's unit into a column, masked where they are `missing`."""
    details = {"unit": project_unit(table, name), "description": table[name].info.description}
    if missing is None or not missing.any():
        column = Column(values, copy=False, **details)
    else:
        column = MaskedColumn(np.where(missing, np.nan, values), mask=missing, **details)
    table.replace_column(name, column, copy=False)


def clean(table: Table, name: str, field: Field | None = None) -> None:
    """Convert a column to the project's unit and mask the values that it cannot take."""
    field = field or FIELDS[name]
    values = floats(table, name, copy=False)
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    missing = None
    if not field.low <= low <= high <= field.high:  # NaN fails this too
        missing = ~((values >= field.low) & (values <= field.high))
        stray = values[missing & np.isfinite(values)]
        stray = stray[~np.isin(stray, SENTINELS) & (stray != 0)]
        counts = np.unique(stray, return_counts=True)[1]
        # One value, however often it comes, is that catalogue's way to write "missing".
        varied = stray.size - counts.max(initial=0)
        if varied > max(1, 0.05 * len(values)) or 0 < stray.size == len(values):
            raise InputError(
                f"Column {name!r} has {stray.size:,} impossible values, from {stray.min():g} to "
                f"{stray.max():g}. {field.hint}"
            )
        high = values.max(initial=0, where=~missing)
    if field.suspects and high >= min(field.suspects):
        missing = _apart(values, field.suspects, 3) | (False if missing is None else missing)
    if (
        field.reach
        and 0 < np.nanmax(values, initial=0, where=~np.isin(values, SENTINELS)) < field.reach
    ):
        raise InputError(f"Column {name!r} never reaches {field.reach:g}. {field.hint}")
    if name == "ra" and not 0 <= low <= high < 360:  # Twice, as −1e-20 first becomes 360.
        values = np.where(missing if missing is not None else False, 0, values) % 360 % 360
    if missing is not None or not (name == "n_members" and table[name].dtype.kind in "iu"):
        store(table, name, values, missing)


def clean_proxy(table: Table, name: str) -> None:
    """Mask NaN, and sentinels that stand apart, in a numeric column of unknown meaning.

    A richness of 99 stays, and so does a velocity of −99 among others like it.
    """
    column = table[name]
    if not isinstance(column, Column) or column.ndim != 1 or column.dtype.kind not in "fiu":
        return
    values = np.ma.filled(np.ma.asarray(column.data).astype(float), np.nan)
    missing = ~np.isfinite(values) | _apart(values, (99,), 1000) | _apart(values, (999, 9999), 3)
    missing |= _apart(values, (-99, -999, -9999), 2)
    if is_logarithm(name):
        missing |= np.isin(values, SENTINELS[:-1])
        small = np.isin(values, (0, -1))
        if (ordinary := values[~missing & ~small]).size and np.abs(ordinary).min() > 4:
            missing |= small
        if np.sum(values[~missing] > 1000) > np.sum(~missing) / 2:
            raise InputError(f"Column {name!r} reaches {np.nanmax(values):g}: is it a logarithm?")
    if np.any(missing & ~np.ma.getmaskarray(column)):
        table[name] = MaskedColumn(column, mask=missing)


def _apart(values: Array, sentinels: tuple[float, ...], factor: float) -> NDArray[np.bool_]:
    """Where `values` is one of `sentinels`, and no ordinary value is within `factor` of it."""
    found = np.isin(values, sentinels)
    if not found.any():
        return found
    others = values[~found & np.isfinite(values)]
    for sentinel in np.unique(values[found]):
        ratio = others / sentinel
        if np.any((ratio > 1 / factor) & (ratio < factor)) or (sentinel > 0 and not others.any()):
            found &= values != sentinel
    return found


def row_hashes(table: Table, names: Iterable[str]) -> NDArray[np.uint64]:
    """One 64-bit hash for each row of the columns `names`."""
    hashes = np.zeros(len(table), np.uint64)
    for name in names:
        if name == "group_id":
            bits = np.unique(np.asarray(table[name]), return_inverse=True)[1].astype(np.uint64)
        else:
            bits = floats(table, name, copy=False).view(np.uint64)
        hashes ^= bits
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # as in SplitMix64
            hashes ^= hashes >> 31
            hashes *= multiplier
    return hashes


def _repeats(table: Table, names: list[str]) -> NDArray[np.bool_]:
    """Rows that equal an earlier row in all the columns `names`."""
    hashes = row_hashes(table, names)
    ordered = np.sort(hashes)
    repeated = np.zeros(len(table), bool)
    if (shared := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        rows = np.flatnonzero(np.isin(hashes, shared))
        repeated[np.delete(rows, np.unique(hashes[rows], return_index=True)[1])] = True
    return repeated


def drop_unusable(
    table: Table,
    what: str,
    chosen: dict[str, str],
    needed: Iterable[str],
    identity: Iterable[str],
    unselected: Mapping[str, NDArray[np.bool_]] | None = None,
) -> tuple[Table, dict[str, Any]]:
    """Drop rows that are `unselected`, lack a `needed` value or repeat another's `identity`.

    Returns the rows kept and a report, which counts each dropped row under its first reason. The
    report is also in ``meta["report"]``, unless the table was read before and loses nothing now.
    """
    earlier = table.meta.get("report")
    earlier = earlier if isinstance(earlier, dict) else {}
    unchanged = (earlier.get("table"), earlier.get("kept")) == (what, len(table))
    reasons = dict(unselected or {})
    reasons |= {name: table[name].mask for name in needed if np.ma.is_masked(table[name])}
    if not (unchanged and what == "sources"):
        reasons["repeated"] = _repeats(table, [name for name in identity if name in table.colnames])
    drop, dropped = np.zeros(len(table), bool), {}
    for reason, rows in reasons.items():
        if count := np.count_nonzero(rows & ~drop):
            dropped[reason] = int(count)
            drop |= rows
    if dropped:
        table = table[~drop]
        for name in needed:
            if isinstance(table[name], MaskedColumn):
                table[name] = table[name].filled()
    masked = {
        name: int(np.ma.count_masked(table[name])) for name in chosen if name in table.columns
    }
    report = {
        "table": what,
        "read": len(drop),
        "kept": len(table),
        "dropped": dropped,
        "masked": {name: count for name, count in masked.items() if count},
        "columns": chosen,
    }
    table.meta["report"] = earlier if unchanged and not dropped else report
    return table, report


def judge(report: Mapping[str, Any], by_choice: Iterable[str] = ()) -> None:
    """Refuse a catalogue that is empty or mostly unusable, and warn of rows dropped and of notes.

    Rows dropped for the reasons `by_choice` were never meant for use, and are not held against it.
    """
    what, read, kept = report["table"], report["read"], report["kept"]
    if not read:
        raise InputError(f"The table of {what} has no rows.")
    counts = ", ".join(f"{reason}: {count:,}" for reason, count in report["dropped"].items())
    unusable = sum(n for why, n in report["dropped"].items() if why not in (*by_choice, "repeated"))
    if not kept or unusable > kept:
        hints = " ".join(f"{n}: {FIELDS[n].hint}" for n in report["dropped"] if n in FIELDS)
        raise InputError(
            f"Only {kept:,} of the {read:,} {what} are usable (rows lost by column: {counts}). "
            f"Check the columns and their units, or remove those rows first. {hints}".strip()
        )
    losses = [f"Dropped {read - kept:,} of the {read:,} {what} ({counts})."] if kept < read else []
    for message in (*losses, *report.get("notes", ())):
        warnings.warn(message, HalolibWarning, stacklevel=3)
