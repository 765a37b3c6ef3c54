"""The steps that all readers share: find the columns, mask what is missing, drop and report."""

import contextlib
import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Column, MaskedColumn, Table
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.catalogues import placeholders
from halolib.catalogues.columns import (
    FIELDS,
    Field,
    as_floats,
    file_names,
    find_column,
    floats,
    is_logarithm,
    mass_definition,
    named,
    project_unit,
)
from halolib.catalogues.files import load_table
from halolib.catalogues.text import simplified
from halolib.catalogues.units import h_factor, understood, without_h
from halolib.errors import HalolibWarning, InputError, advice

#: Our name for a column, and the file's; None or "" leaves a column of that name unused.
ColumnMap = Mapping[str, str | None]


def load_columns(
    source: Any,
    fields: Iterable[str],
    columns: ColumnMap | None,
    *,
    table: str | int | None = None,
    missing: Any = (),
    cosmology: FLRW | None = None,
) -> tuple[Table, dict[str, str]]:
    """The table with our names on its columns, and the name that each of them had before.

    A column that would take one of our names, but is not the one chosen, gets the suffix _unused.
    The keywords are those of `read_galaxies`. Without a `cosmology`, factors of h are left for
    `floats` to refuse, if their column is ever used.
    """
    columns = dict(columns or {})
    names = {ours: (ours, *FIELDS.get(ours, Field()).aliases) for ours in fields}
    expected = [*sum(names.values(), ()), *filter(None, columns.values())]
    labels = [columns.get("group_id") or "group_id", *FIELDS["group_id"].aliases]
    loaded = load_table(source, expected, labels, table=table)
    _join_sexagesimal(loaded)
    chosen = _choose_columns(loaded, names, columns)
    unused = {simplified(name) for ours in columns.keys() - chosen for name in names.get(ours, ())}
    result = Table()
    result.meta = dict(loaded.meta)
    result.file_names = {}
    for name in loaded.colnames:
        targets = [ours for ours, theirs in chosen.items() if theirs == name]
        clashes = name in chosen or simplified(name) in unused
        for target in targets or [f"{name}_unused" if clashes else name]:
            result.add_column(loaded[name], name=target, copy=False, rename_duplicate=True)
            result.file_names[result.colnames[-1]] = name
    _mask_stated(result, missing)
    if cosmology is not None:
        _remove_h(result, cosmology)
    return result, chosen


def _join_sexagesimal(table: Table) -> None:
    """Add degrees to a journal's table, which has a column for each part of an angle."""
    layouts = {"RAdeg": ("RAh", "RAm", "RAs"), "DEdeg": ("DEd", "DEm", "DEs")}
    for name, parts in layouts.items():
        if name not in table.colnames and {*parts[:2]} <= {*table.colnames}:
            whole, minutes, seconds = (as_floats(table.columns.get(part, 0)) for part in parts)
            angle = np.abs(whole) + minutes / 60 + seconds / 3600
            south = np.signbit(whole) | (np.asarray(table.columns.get("DE-", "+"), str) == "-")
            table[name] = (
                15 * angle if name == "RAdeg" else np.where(south, -angle, angle)
            ) * u.deg


def _choose_columns(
    table: Table, names: Mapping[str, Iterable[str]], columns: ColumnMap
) -> dict[str, str]:
    """The table's column for each of ours: the one in `columns`, or else one of its `names`."""
    chosen = {}
    for ours, theirs in columns.items():
        if ours not in names and (near := difflib.get_close_matches(ours.lower(), names, 1, 0.9)):
            raise InputError(f"The columns map {ours!r}. Did you mean {near[0]!r}?")
        if not theirs:
            continue
        if not (found := find_column(table, [theirs])):
            raise InputError(
                f"There is no column {theirs!r} to use as {ours!r}. {_listed(table, theirs)} "
                f"A mapping gives our name first, as in {advice('columns', {'ra': 'YOURS'})}."
            )
        wanted, stated = mass_definition(ours), mass_definition(found)
        if wanted and stated not in (None, wanted, "vir"):  # SAGE's Mvir is an M200c.
            raise InputError(
                f"By its name, column {found!r} is an M{stated}, but {ours!r} is an M{wanted}. "
                "Map it to a name with its own definition, or convert it."
            )
        chosen[ours] = found
    for ours in names:
        found = None if ours in columns else find_column(table, names[ours])
        if found and found not in chosen.values():
            chosen[ours] = found
    return chosen


def _mask_stated(table: Table, missing: Any) -> None:
    """Mask the values that the user says are `missing`."""
    if not isinstance(missing, Mapping):
        missing = dict.fromkeys(table.colnames if np.size(missing) else (), missing)
    ours = {theirs: name for name, theirs in file_names(table).items()}
    for given, stated in missing.items():
        name = given if given in table.colnames else ours.get(given)
        if name is None:
            raise InputError(f"`missing` names no column {given!r}. {_listed(table, given)}")
        words = [str(value) for value in np.array(stated, object, ndmin=1) if value is not None]
        values = np.asarray(table[name])
        if values.dtype.kind in "fiu":
            numbers = []
            for word in words:
                with contextlib.suppress(ValueError):
                    numbers.append(float(word))
            found = placeholders.matches(values, numbers)
        else:
            found = np.isin(np.strings.strip(values.astype(str)), words)
        if found.any():
            table[name] = MaskedColumn(table[name], mask=found | np.ma.getmaskarray(table[name]))


def _remove_h(table: Table, cosmology: FLRW) -> None:
    """Work out the factors of h in every column's unit."""
    for name in table.colnames:
        unit = understood(getattr(table[name], "unit", None))
        if h_factor(unit) is None or table[name].dtype.kind not in "fiu":
            continue
        if is_logarithm(name) and not isinstance(unit, u.DexUnit):
            unit = u.dex(unit)
        mask = np.ma.getmaskarray(table[name])
        values = np.asarray(table[name], float)
        # Once scaled, −99 could not be recognised.
        mask = mask | placeholders.among_proxies(values, isinstance(unit, u.DexUnit))
        plain = without_h(values * unit, cosmology)
        column = MaskedColumn(plain.value, mask=mask, unit=plain.unit)
        table[name] = column if mask.any() else column.filled()


def _listed(table: Table, wanted: str) -> str:
    """The file's own names. Of very many, those that look most like the `wanted` one."""
    names = list(dict.fromkeys(file_names(table).values()))
    if names == [f"col{number + 1}" for number in range(len(names))]:
        return f"The file has no header, so its columns are called col1 to col{len(names)}."
    if len(names) <= 100:
        return f"The columns found are {', '.join(map(repr, names))}."
    names.sort(key=lambda name: -difflib.SequenceMatcher(None, wanted, name.lower()).ratio())
    names.sort(key=lambda name: simplified(wanted) not in simplified(name))
    return f"Of {len(names):,} columns, the likeliest are {', '.join(map(repr, names[:40]))}."


def require(table: Table, names: Iterable[str], what: str) -> None:
    """Refuse a table that lacks one of the columns `names`."""
    if absent := [name for name in names if name not in table.colnames]:
        mapping = advice("columns", dict.fromkeys(absent, "NAME"), shapes=what == "sources")
        raise InputError(
            f"The {what} have no column {' or '.join(map(repr, absent))}. "
            f"{_listed(table, absent[0])} Name yours with {mapping}."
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
        stray = stray[~placeholders.matches(stray, placeholders.USUAL)]
        counts = np.unique(stray, return_counts=True)[1]
        # One value, however often it comes, is that catalogue's way to write "missing".
        varied = stray.size - counts.max(initial=0)
        if varied > max(1, 0.05 * len(values)) or 0 < stray.size == len(values):
            raise InputError(
                f"Column {named(table, name)} has {stray.size:,} impossible values, from "
                f"{stray.min():g} to {stray.max():g}. {field.hint}"
            )
        high = values.max(initial=0, where=~missing)
    if field.suspects and high >= min(field.suspects):
        found = placeholders.far_from_column(values, field.suspects)
        found |= placeholders.repeating(values, field.suspects)
        missing = found if missing is None else missing | found
    if field.reach:
        ordinary = ~placeholders.matches(values, placeholders.USUAL)
        if 0 < np.nanmax(values, initial=0, where=ordinary) < field.reach:
            raise InputError(
                f"Column {named(table, name)} never reaches {field.reach:g}. {field.hint}"
            )
    if name == "ra" and not 0 <= low <= high < 360:  # Twice, as −1e-20 first becomes 360.
        values = np.where(missing if missing is not None else False, 0, values) % 360 % 360
    if missing is not None or not (name == "n_members" and table[name].dtype.kind in "iu"):
        store(table, name, values, missing)


def clean_proxy(table: Table, name: str) -> None:
    """Mask NaN and placeholders in a numeric column of unknown meaning.

    A richness of 99 stays, and so does a velocity of −99 among others like it.
    """
    column = table[name]
    if not isinstance(column, Column) or column.ndim != 1 or column.dtype.kind not in "fiu":
        return
    values = as_floats(column.data)
    missing = ~np.isfinite(values) | placeholders.among_proxies(values, is_logarithm(name))
    if is_logarithm(name) and np.sum(values[~missing] > 1000) > np.sum(~missing) / 2:
        raise InputError(
            f"Column {named(table, name)} reaches {np.nanmax(values):g}: is it a logarithm?"
        )
    if np.any(missing & ~np.ma.getmaskarray(column)):
        table[name] = MaskedColumn(column, mask=missing)


def row_hashes(table: Table, names: Iterable[str]) -> NDArray[np.uint64]:
    """One 64-bit hash for each row of the columns `names`."""
    hashes = np.zeros(len(table), np.uint64)
    for name in names:
        if name in ("group_id", "bin"):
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
        exact = _repeats(table, [name for name in identity if name in table.colnames])
        reasons["repeated"] = exact | reasons.pop("repeated", False)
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
    theirs = dict(report.get("columns", {}))
    if "cz" in theirs:
        theirs.setdefault("z", theirs["cz"])
    counts = ", ".join(f"{theirs.get(why, why)}: {n:,}" for why, n in report["dropped"].items())
    unusable = sum(n for why, n in report["dropped"].items() if why not in (*by_choice, "repeated"))
    if not kept or unusable > kept:
        hints = " ".join(
            f"{theirs.get(n, n)}: {FIELDS[n].hint}" for n in report["dropped"] if n in FIELDS
        )
        raise InputError(
            f"Only {kept:,} of the {read:,} {what} are usable (rows lost by column: {counts}). "
            f"Check the columns and their units, or remove those rows first. {hints}".strip()
        )
    losses = [f"Dropped {read - kept:,} of the {read:,} {what} ({counts})."] if kept < read else []
    for message in (*losses, *report.get("notes", ())):
        warnings.warn(message, HalolibWarning, stacklevel=3)
