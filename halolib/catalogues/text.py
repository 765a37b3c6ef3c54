"""Tables in plain text, with any usual separator, and with titles, comments and units."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Column, MaskedColumn, Table

from halolib.errors import HalolibWarning, InputError

#: Ways of writing "no value" in a text cell, in lower case.
BLANKS = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "...", "?")

#: A comma before exactly three digits proves nothing: it may separate thousands.
_DECIMAL_COMMA = re.compile(r"\d,(\d\d?|\d{4,})(?!\d)")
_COMMENT = re.compile(r"(?m)^[ \t]*#(?!N/A).*")  # #N/A is a spreadsheet's empty cell
_NAME_WITH_UNIT = re.compile(r"(.+?)(?:\s*\[(.*)\]|\s+\((.*)\)|\((deg|km/s)\))")


def simplified(name: str) -> str:
    """A column name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def _split(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+−]?[\d.,]*\d\.?([eEdD][-+]?\d+)?", cell) is not None


def _name_and_unit(cell: str) -> tuple[str, str]:
    match = _NAME_WITH_UNIT.fullmatch(cell)
    return (match[1], match[2] or match[3] or match[4] or "") if match else (cell, "")


def _find_header(lines: list[str], expected: Collection[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter and the header's cells."""
    wanted = set(map(simplified, expected))
    plain = [n for n, line in enumerate(lines) if line.strip(" \t,;|")[:1] not in ("", "#")][:40]
    data = [lines[n] for n in plain]
    candidates = []
    for preference, delimiter in enumerate(" ,|;\t"):
        widths = Counter(len(_split(line, delimiter)) for line in reversed(data[-20:]))
        for number, line in enumerate(lines[: plain[-1] + 1] if plain else lines):
            cells = _split(line.lstrip("# "), delimiter)
            if len(cells) < 2:
                continue
            known = len(wanted & {simplified(_name_and_unit(cell)[0]) for cell in cells})
            fits_data = not widths or len(cells) == widths.most_common(1)[0][0]
            comment = line.lstrip().startswith("#")
            if known > 1 or (fits_data and not any(map(_is_number, cells))):
                rank = (fits_data and known > 0, known, not comment, preference, -number)
                candidates.append((rank, number, delimiter, cells))
    if not candidates:
        raise InputError("The file has no header. Its first line must name the columns.")
    return max(candidates)[1:]


def _without_comments(body: str, delimiter: str, width: int) -> str:
    """Drop the lines that begin with #, unless all the rows do, as when the ids are #1, #2..."""
    rest, lines = _COMMENT.sub("", body), _COMMENT.findall(body)
    cells = [_split(line, delimiter) for line in lines]
    rows = [
        line
        for line, row in zip(lines, cells, strict=True)
        if len(row) - (row[0] == "#") == width and sum(map(_is_number, row)) > 1
    ]
    if rows and not rest.strip():
        return "\n".join(rows)
    if rows:
        message = (
            f"Rows that begin with # are left out as comments: {len(rows):,}. If # is part of a "
            "name, put that name in double quotes."
        )
        warnings.warn(message, HalolibWarning, stacklevel=2)
    return rest


def read_text(text: str, expected: Collection[str], labels: Collection[str]) -> Table:
    """Delimited text. Every cell is read as text first, so that no id loses a digit."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text[:2_000_000].split("\n")[:2000]
    number, delimiter, header = _find_header(lines, expected)
    names, units = map(list, zip(*map(_name_and_unit, header), strict=True))
    below = _split(lines[number + 1].lstrip("# "), delimiter) if number + 1 < len(lines) else []
    if len(below) == len(names) and any(below) and not any(map(_is_number, below)):
        stated = [cell.strip("[]()- ") for cell in below]
        if {"deg", "degree", "degrees", "rad", "km/s"} & set(map(str.lower, stated)):
            units = [cell or unit for cell, unit in zip(stated, units, strict=True)]
            number += 1
        elif lines[number + 1].startswith("#") or set("".join(below)) <= set("-=:"):
            number += 1
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"The header names {repeated[0]!r} more than once. Rename one of them.")
    body = text[sum(len(line) + 1 for line in lines[: number + 1]) :]
    if "#" in body:
        body = _without_comments(body, delimiter, len(names))
    if delimiter == " ":
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))

    def skip_or_refuse(row: Any) -> str:
        return "error" if row.text.strip(" \t,;|-+=`") else "skip"

    keys = [str(index) for index in range(len(names))]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode() or b"\n"),
        pyarrow.csv.ReadOptions(column_names=keys),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values='"' in body, invalid_row_handler=skip_or_refuse
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    cells = pa.table([pc.utf8_trim_whitespace(column) for column in cells.columns], keys)
    filled = np.any([pc.binary_length(column).to_numpy() for column in cells.columns], axis=0)
    if not filled.all():
        cells = cells.filter(filled)
    decimal_comma = delimiter != "," and bool(_DECIMAL_COMMA.search(body[:200_000]))
    as_text = set(map(simplified, labels))
    table = Table()
    for name, unit, column in zip(names, units, cells.columns, strict=True):
        if name:
            typed = column if simplified(name) in as_text else _typed(column, decimal_comma)
            table.add_column(arrow_column(typed), name=name, copy=False)
            table[name].unit = u.Unit(unit, parse_strict="silent") if unit else None
    return table


def _typed(text: Any, decimal_comma: bool) -> Any:
    """A pyarrow column of text as integers or floats, if every cell is one and loses no digit."""
    import pyarrow as pa
    import pyarrow.compute as pc

    blanks = pa.array([form for blank in BLANKS for form in (blank, blank.upper())] + ["NaN"])
    cells = pc.if_else(pc.is_in(text, blanks), None, text)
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
