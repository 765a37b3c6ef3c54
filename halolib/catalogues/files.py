"""A file, a DataFrame or a table, turned into an astropy Table. This module knows no columns."""

import csv
import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.data import get_readable_fileobj

from halolib.errors import InputError

#: The most that is read at once. Larger source catalogues go through `stream_sources`.
MAX_ROWS = 200_000_000
MAX_TEXT_BYTES = 2 * 10**9
#: The FITS keyword under which a table's metadata is kept, as JSON.
META_KEYWORD = "HALOLIB"
#: Ways of writing "no value" in a text cell, in lower case.
BLANKS = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "...", "?")

_HEAD_BYTES = 200_000
_ASTROPY_FORMATS = {
    rb"# %ECSV": "ascii.ecsv",
    rb"(?s)\s*<.*<VOTABLE": "votable",
    rb"(\\.*\n)*\|.*\|\s*\n\|": "ascii.ipac",
    rb"(?s).*Byte-by-byte Description": "ascii.mrt",
    rb"# +1 +\w+.*\n# +2 ": "ascii.sextractor",
}
_NAME_WITH_UNIT = re.compile(r"(.+?)(?:\s*\[(.*)\]|\s+\((.*)\)|\((deg|km/s)\))")


def simplified(name: str) -> str:
    """A column name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def load_table(source: Any, expected: Collection[str] = (), labels: Collection[str] = ()) -> Table:
    """Read a path, or wrap a Table, DataFrame or dict without copying its data.

    In plain text the header is the line that holds most of the `expected` names, and columns
    named in `labels` are left as text.
    """
    if not isinstance(source, str | os.PathLike):
        if hasattr(source, "dtypes"):  # A DataFrame; pandas itself is optional.
            named_index = source.index.name is not None and source.index.name not in source
            return Table.from_pandas(source, index=named_index)
        return Table(source, copy=False)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        return _read_file(path, expected, labels)
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not FITS, Parquet or text saved as UTF-8.") from error
    except (ValueError, OSError, EOFError, TypeError, csv.Error) as error:
        raise InputError(f"{path.name} cannot be read as a table: {error}") from error


def first_bytes(path: Path, size: int = _HEAD_BYTES) -> bytes:
    """The start of a file, uncompressed."""
    with get_readable_fileobj(path.resolve(), encoding="binary") as stream:
        return stream.read(size)


def _read_file(path: Path, expected: Collection[str], labels: Collection[str]) -> Table:
    head = first_bytes(path)
    if head.startswith((b"SIMPLE  =", b"PAR1")):
        if (rows := count_rows(path)) > MAX_ROWS:
            raise InputError(
                f"{path.name} has {rows:,} rows, and the limit is {MAX_ROWS:,}. "
                "Read a large source catalogue with stream_sources."
            )
        if head.startswith(b"SIMPLE"):
            return read_fits(path)
        import pyarrow.parquet

        return from_arrow(pyarrow.parquet.read_table(path))
    data = b"" if path.stat().st_size > MAX_TEXT_BYTES else first_bytes(path, MAX_TEXT_BYTES + 1)
    if max(len(data), path.stat().st_size) > MAX_TEXT_BYTES:
        raise InputError(
            f"{path.name} is over the limit of {MAX_TEXT_BYTES / 1e9:g} GB for text. "
            "Save it as FITS or Parquet."
        )
    for pattern, name in _ASTROPY_FORMATS.items():
        if re.match(pattern, head.removeprefix(b"\xef\xbb\xbf")):
            if name == "votable":
                return _with_plain_text(Table.read(path, format=name, use_names_over_ids=True))
            lines = re.split(r"\r?\n", data.decode("utf-8-sig"))
            return _with_plain_text(Table.read(lines, format=name))
    return _read_text(data.decode("utf-8-sig"), expected, labels)


def count_rows(path: Path) -> int:
    """The number of rows of a FITS or Parquet file, from its header."""
    if first_bytes(path, 4) == b"PAR1":
        import pyarrow.parquet

        return pyarrow.parquet.read_metadata(path).num_rows
    with fits.open(path) as hdus:
        return _table_hdu(hdus).header["NAXIS2"]


def _table_hdu(hdus: fits.HDUList) -> Any:
    for hdu in hdus:
        # The LDAC layout, in which KiDS is published, puts an image header first.
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and hdu.name != "LDAC_IMHEAD":
            return hdu
    raise InputError(f"{hdus.filename()} is a FITS file without a table.")


def read_fits(path: Path, start: int = 0, stop: int | None = None) -> Table:
    """Rows `start` to `stop` of the first table in a FITS file. No other row is loaded."""
    with fits.open(path, character_as_bytes=True) as hdus, warnings.catch_warnings():
        warnings.simplefilter("ignore", u.UnitsWarning)
        hdu = _table_hdu(hdus)
        hdu.data = hdu.data[start:stop].copy()
        table = Table.read(hdu)
    if META_KEYWORD in table.meta:
        table.meta = json.loads(table.meta[META_KEYWORD])
    return _with_plain_text(table)


def _with_plain_text(table: Table) -> Table:
    """Text columns as str, with empty cells empty: most formats read them back as masked."""
    for name in table.colnames:
        column = table[name]
        if isinstance(column, Column) and column.dtype.kind in "SU":
            text = np.ma.filled(np.ma.asarray(column.data), "")
            if text.dtype.kind == "S":
                text = np.strings.decode(text, "utf-8")
            table[name] = Column(text, description=column.description)
    return table


def from_arrow(arrow: Any) -> Table:
    """A pyarrow table, with the units, masks and metadata that astropy stores in Parquet."""
    from astropy.table.meta import get_header_from_yaml

    table = Table(
        {name: _from_arrow_column(arrow[name]) for name in arrow.column_names}, copy=False
    )
    if text := (arrow.schema.metadata or {}).get(b"table_meta_yaml"):
        header = get_header_from_yaml(text.decode().splitlines())
        table.meta = dict(header.get("meta", {}))
        table.meta.pop("__serialized_columns__", None)
        for entry in header["datatype"]:
            name = entry["name"]
            if f"{name}.mask" in table.colnames:
                table[name] = MaskedColumn(table[name], mask=table[f"{name}.mask"])
                del table[f"{name}.mask"]
            if "unit" in entry and name in table.colnames:
                table[name].unit = u.Unit(entry["unit"], parse_strict="silent")
    return table


def _from_arrow_column(cells: Any) -> Column:
    import pyarrow as pa

    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.string(), pa.large_string(), pa.binary()):
        return Column(cells.cast(pa.large_string()).fill_null("").to_numpy().astype(str))
    if cells.null_count and (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return MaskedColumn(cells.fill_null(0).to_numpy(), mask=cells.is_null().to_numpy())
    return Column(np.require(cells.to_numpy(), requirements="W"), copy=False)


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
    data = [line for line in lines if line.strip(" \t,;|") and not line.lstrip().startswith("#")]
    candidates = []
    for preference, delimiter in enumerate(" ,|;\t"):
        widths = Counter(len(_split(line, delimiter)) for line in reversed(data[-20:]))
        for number, line in enumerate(lines):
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


def _read_text(text: str, expected: Collection[str], labels: Collection[str]) -> Table:
    """Delimited text, parsed by pyarrow, whose first column types are then chosen here."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text[: 10 * _HEAD_BYTES].split("\n")[:500]
    number, delimiter, header = _find_header(lines, expected)
    names, units = map(list, zip(*map(_name_and_unit, header), strict=True))
    below = _split(lines[number + 1], delimiter) if number + 1 < len(lines) else []
    if len(below) == len(names) and any(below) and not any(map(_is_number, below)):
        units = [cell.strip("#[]() ") or unit for cell, unit in zip(below, units, strict=True)]
        number += 1
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"The header names {repeated[0]!r} more than once. Rename one of them.")
    body = text[sum(len(line) + 1 for line in lines[: number + 1]) :]
    if delimiter == " ":
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))

    def skip_or_refuse(row: Any) -> str:
        content = row.text.strip(" \t,;|-+=")
        return "skip" if not content or content.startswith("#") else "error"

    keys = [str(index) for index in range(len(names))]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode() or b"\n"),
        pyarrow.csv.ReadOptions(column_names=keys),
        pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=skip_or_refuse),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    cells = pa.table([pc.utf8_trim_whitespace(column) for column in cells.columns], keys)
    filled = sum(pc.binary_length(column).to_numpy() for column in cells.columns) > 0
    if not filled.all():
        cells = cells.filter(filled)
    decimal_comma = delimiter != "," and not re.search(r"\d\.\d", body[:_HEAD_BYTES])
    as_text = set(map(simplified, labels))
    table = Table()
    for name, unit, column in zip(names, units, cells.columns, strict=True):
        if name:
            typed = column if simplified(name) in as_text else _typed(column, decimal_comma)
            table.add_column(_from_arrow_column(typed), name=name, copy=False)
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
