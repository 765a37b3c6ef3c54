"""Tables in plain text. This finds the header and the separator, and pyarrow parses the rest."""

import csv
import functools
import re
import warnings
from collections.abc import Collection
from statistics import mode
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, MaskedColumn, Table

from halolib.errors import HalolibWarning, InputError

#: Ways of writing "no value" in a text cell, in lower case.
BLANKS = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "...", "?")
#: Text that a spreadsheet would run. In CSV it is kept as text by a ' in front.
FORMULA = r"'*[=+\-@\t\r]"

_NUMBER = re.compile(r"[-+−]?[\d.,]*\d\.?([eEdD][-+]?\d+)?").fullmatch
_COMMENT = re.compile(r"\s*#(?!N/A)").match  # #N/A is a spreadsheet's empty cell
_NAME_AND_UNIT = re.compile(r"(.*?)(?:\s*\[(.*)\]|\s+\((.*)\)|\((deg|km/s)\))?", re.DOTALL)
_SURE_UNITS = {"deg", "degree", "degrees", "rad", "km/s", "h:m:s"}


@functools.lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    """A column name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _name_and_unit(cell: str) -> tuple[str, str]:
    name, *units = _NAME_AND_UNIT.fullmatch(cell).groups("")  # type: ignore[union-attr]
    return name, "".join(units)


def _header(lines: list[str], expected: Collection[str]) -> tuple[int, str, list[str]]:
    """The number of lines above the rows, the delimiter, and the header's cells.

    The header is the line that holds most of the `expected` names. With none, they are col1, col2…
    """
    wanted = set(map(simplified, expected))
    plain = [number for number, line in enumerate(lines) if not _COMMENT(line)][:40]
    sample = [lines[number] for number in plain[:-21:-1]] or lines[-1:]
    ranked = {}
    for preference, delimiter in enumerate(" ,|;\t"):
        width = mode(len(_cells(line, delimiter)) for line in sample)
        numbered = [f"col{number + 1}" for number in range(width)]
        if width > 1 and any(map(_NUMBER, _cells(sample[0], delimiter))):
            asked = not wanted.isdisjoint(numbered)
            ranked[asked, 0, False, -1, preference] = (0, delimiter, numbered)
        for number, line in enumerate(lines[: plain[-1] + 1] if plain else lines):
            cells = _cells(line.lstrip("# "), delimiter)
            known = len(wanted & {simplified(_name_and_unit(cell)[0]) for cell in cells})
            fits = len(cells) == width and (width > 1 or known > 0)
            if known > 1 or (fits and not any(map(_NUMBER, cells))):
                rank = (fits and known > 0, known, not _COMMENT(line), preference, -number)
                ranked[rank] = (number + 1, delimiter, cells)
    if not ranked:
        raise InputError("The file has no header, and no columns of numbers.")
    return ranked[max(ranked)]


def _without_comments(lines: list[str], delimiter: str, width: int) -> list[str]:
    """Drop the lines that begin with #, unless all the rows do, as when the ids are #1, #2..."""
    rest, rows = [line for line in lines if not _COMMENT(line)], []
    for line in filter(_COMMENT, lines):
        cells = _cells(line, delimiter)
        if len(cells) - (cells[0] == "#") == width and len([*filter(_NUMBER, cells)]) > 1:
            rows.append(line)
    if rows and rest:
        message = (
            f"Rows that begin with # are left out as comments: {len(rows):,}. If # is part of a "
            "name, put that name in double quotes."
        )
        warnings.warn(message, HalolibWarning, stacklevel=2)
    return rest or rows


def read_text(text: str, expected: Collection[str], labels: Collection[str]) -> Table:
    """Delimited text. Every cell is read as text first, so that no id loses a digit."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    every_line = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = [line for line in every_line if line.strip(' \t,;|-+=:`"')]  # Not empty, nor a rule.
    if not lines:
        raise InputError("The file is empty: it has no header and no rows.")
    start, delimiter, header = _header(lines[:2000], expected)
    names, units = zip(*map(_name_and_unit, header), strict=True)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"The header names {repeated[0]!r} more than once. Rename one of them.")
    below = _cells("".join(lines[start : start + 1]).lstrip("#"), delimiter)
    stated = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in below]
    has_units = _SURE_UNITS & set(map(str.lower, stated)) and not any(map(_NUMBER, below))
    if has_units and len(stated) == len(names):
        units = tuple(cell or unit for cell, unit in zip(stated, units, strict=True))
        start += 1
    rows = lines[start:]
    if "#" in text:
        rows = _without_comments(rows, delimiter, len(names))
    if _ends_in_totals(rows, delimiter):
        message = "The last row begins with 'Total', so it is left out."
        warnings.warn(message, HalolibWarning, stacklevel=2)
        rows = rows[:-1]
    body = "\n".join([" ".join(row.split()) for row in rows] if delimiter == " " else rows)
    keys = [str(index) for index in range(len(names))]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode() + b"\n"),
        pyarrow.csv.ReadOptions(column_names=keys),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values='"' in body),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    if len(cells) < len(rows):
        _refuse_open_quote(every_line, delimiter, len(names))
    # A comma before exactly three digits proves nothing: it may separate thousands.
    commas = delimiter != "," and bool(re.search(r"\d,(\d\d?|\d{4,})(?!\d)", body[:200_000]))
    if commas and "." in body:
        _refuse_thousands(body[:200_000], delimiter)
    as_text = set(map(simplified, labels))
    table = Table()
    for name, unit, column in zip(names, units, cells.columns, strict=True):
        if name:
            column = pc.utf8_trim_whitespace(column)
            column = column if simplified(name) in as_text else _typed(column, commas)
            if pa.types.is_string(column.type) and "'" in body:
                column = pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")
            table.add_column(arrow_column(column), name=name, copy=False)
            table[name].unit = u.Unit(unit, parse_strict="silent") if unit else None
    return table


def _ends_in_totals(rows: list[str], delimiter: str) -> bool:
    """Whether a spreadsheet's sums follow the data. They would pass for one more object."""
    last_cells = _cells(rows[-1], delimiter) if rows else []
    return bool(last_cells) and simplified(last_cells[0]) in ("total", "totals", "grandtotal")


def _refuse_open_quote(lines: list[str], delimiter: str, width: int) -> None:
    """A quoted cell may hold a line break, but not go on to swallow whole rows."""
    for number, line in enumerate(lines[:-1], 1):
        cells = next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True), [""])
        if cells and cells[-1].endswith("\n") and not _COMMENT(line):
            swallowed = f"{cells[-1].strip()} {lines[number]}".split('"')[0]
            if len(_cells(swallowed, delimiter)) >= width:
                raise InputError(f'Line {number} opens a quotation mark (") and does not close it.')


def _refuse_thousands(body: str, delimiter: str) -> None:
    """Where one cell is 9,5, another that is 9.371 may well mean nine thousand."""
    cells = [cell.strip('" ') for cell in re.split(f"[{delimiter}\n]", body)]
    commas = [cell for cell in cells if re.fullmatch(r"[-+]?\d+,\d+", cell)]
    points = [cell for cell in cells if re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", cell)]
    if points and len(commas) > len(cells) / 10:
        raise InputError(
            f"The file has decimal commas, as in {commas[0]}, and also {points[0]}. Save it with "
            "no thousands separator, and with one mark for decimals."
        )


def _typed(text: Any, decimal_comma: bool) -> Any:
    """A pyarrow column of text as integers or floats, if every cell is one and loses no digit."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(BLANKS)), None, text)
    if decimal_comma:
        cells = pc.replace_substring(cells, ",", ".")
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:100].cast(kind)  # A cast that fails is slow, so try a few cells first.
            return cells.cast(kind)
        except pa.ArrowInvalid:
            if pc.all(pc.utf8_is_digit(cells)).as_py():
                break
    return text


def arrow_column(cells: Any) -> Column:
    """A pyarrow column as an astropy one, masked where it is null."""
    import pyarrow as pa

    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.string(), pa.large_string(), pa.binary()):
        return Column(cells.cast(pa.large_string()).fill_null("").to_numpy().astype(str))
    if cells.null_count and (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return MaskedColumn(cells.fill_null(0).to_numpy(), mask=cells.is_null().to_numpy())
    return Column(np.require(cells.to_numpy(), requirements="W"), copy=False)
