"""A file, a DataFrame or a table, turned into an astropy Table. This module knows no columns."""

import contextlib
import csv
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.data import get_readable_fileobj

from halolib.catalogues.text import arrow_column, read_text
from halolib.errors import InputError

#: The most that is read at once. Larger source catalogues go through `stream_sources`.
MAX_ROWS = 200_000_000
MAX_TEXT_BYTES = 2 * 10**9
#: The FITS keyword under which a table's metadata is kept, as JSON.
META_KEYWORD = "HALOLIB"

_HEAD_BYTES = 200_000
_FITS = b"SIMPLE  ="
_ASTROPY_FORMATS = {
    rb"# %ECSV": "ascii.ecsv",
    rb"(?s)\s*<.*<VOTABLE": "votable",
    rb"(\\.*\n)*\|.*\|\s*\n\|": "ascii.ipac",
    rb"(?s).*Byte-by-byte Description": "ascii.mrt",
    rb"# +1 +\w+.*\n# +2 ": "ascii.sextractor",
}


def load_table(source: Any, expected: Collection[str] = (), labels: Collection[str] = ()) -> Table:
    """Read a path, or wrap a Table, DataFrame or dict without copying its data.

    In plain text the header is the line that holds most of the `expected` names, and columns
    named in `labels` are left as text.
    """
    if not isinstance(source, str | os.PathLike):
        if hasattr(source, "dtypes"):  # A DataFrame; pandas itself is optional.
            named_index = source.index.name is not None and source.index.name not in source
            return Table.from_pandas(source, index=named_index)
        try:
            return Table(source, copy=False)
        except (ValueError, TypeError) as error:
            raise InputError(f"Expected a path, a Table or a DataFrame. {error}") from error
    path = Path(source).expanduser()
    with _reading(path):
        return _with_cosmology(_read_file(path, expected, labels))


def layout(path: Path) -> tuple[list[int], int] | None:
    """The rows in each block of a FITS or Parquet file, and about how many bytes a row takes.

    It is None for any other file, or a compressed one: those can only be read whole.
    """
    with _reading(path), path.open("rb") as stream:
        magic = stream.read(9)
        if magic.startswith(b"PAR1"):
            import pyarrow.parquet

            meta = pyarrow.parquet.read_metadata(path)
            blocks = [meta.row_group(block).num_rows for block in range(meta.num_row_groups)]
            return blocks, 8 * meta.num_columns
        if magic == _FITS:
            with fits.open(path) as hdus:
                header = _table_hdu(hdus).header
                return [header["NAXIS2"]], header["NAXIS1"]
    return None


def load_rows(path: Path, rows: slice) -> Table:
    """A range of rows of a file that has a `layout`. No other row is kept in memory."""
    with _reading(path):
        return (_read_fits if _first_bytes(path, 9) == _FITS else _read_parquet)(path, rows)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises into an error that names the file."""
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not FITS, Parquet or text saved as UTF-8.") from error
    except (ValueError, OSError, EOFError, TypeError, csv.Error) as error:
        raise InputError(f"{path.name} cannot be read as a table: {error}") from error


def _with_cosmology(table: Table) -> Table:
    """Turn the numbers that `write_table` stored back into an astropy cosmology."""
    stored = table.meta.get("cosmology")
    if isinstance(stored, dict) and "class" in stored:
        from astropy.cosmology import Cosmology

        numbers = {name: value for name, value in stored.items() if name != "class"}
        with contextlib.suppress(
            KeyError
        ):  # Not one of astropy's own classes: it stays as numbers.
            table.meta["cosmology"] = Cosmology.from_format(
                numbers, format="mapping", cosmology=stored["class"]
            )
    return table


def _first_bytes(path: Path, size: int) -> bytes:
    """The start of a file, uncompressed."""
    with get_readable_fileobj(path.resolve(), encoding="binary") as stream:
        return stream.read(size)


def _read_file(path: Path, expected: Collection[str], labels: Collection[str]) -> Table:
    head = _first_bytes(path, _HEAD_BYTES)
    if head.startswith((_FITS, b"PAR1")):
        if (found := layout(path)) and sum(found[0]) > MAX_ROWS:
            raise InputError(
                f"{path.name} has {sum(found[0]):,} rows, and the limit is {MAX_ROWS:,}. "
                "Read a large source catalogue with stream_sources."
            )
        if head.startswith(_FITS):
            return _read_fits(path, None)
        return _read_parquet(path, slice(0, MAX_ROWS))
    data = b"" if path.stat().st_size > MAX_TEXT_BYTES else _first_bytes(path, MAX_TEXT_BYTES + 1)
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
    return read_text(data.decode("utf-8-sig"), expected, labels)


def _table_hdu(hdus: fits.HDUList) -> Any:
    for hdu in hdus:
        # The LDAC layout, in which KiDS is published, puts an image header first.
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and hdu.name != "LDAC_IMHEAD":
            return hdu
    raise InputError(f"{hdus.filename()} is a FITS file without a table.")


def _read_fits(path: Path, rows: slice | None) -> Table:
    with fits.open(path, memmap=False, character_as_bytes=True) as hdus:
        hdu = _table_hdu(hdus)
        header = hdu.header
        if rows and not header["PCOUNT"]:
            # Slicing the HDU would touch the whole file, so make a new one from these rows' bytes.
            header["NAXIS2"], width = rows.stop - rows.start, header["NAXIS1"]
            with path.open("rb") as stream:
                stream.seek(hdu.fileinfo()["datLoc"] + rows.start * width)
                data = stream.read(header["NAXIS2"] * width)
            hdu, rows = type(hdu).fromstring(header.tostring().encode() + data, uint=True), None
        table = Table.read(hdu, unit_parse_strict="silent")
    table = table[rows] if rows else table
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


def _read_parquet(path: Path, rows: slice) -> Table:
    """Rows of a Parquet file, with the units, masks and metadata that astropy stores in it."""
    import pyarrow.parquet
    from astropy.table.meta import get_header_from_yaml

    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        batches, position = [], 0
        for block in range(file.num_row_groups):
            if position + (size := file.metadata.row_group(block).num_rows) <= rows.start:
                position += size
            elif position < rows.stop:
                for batch in file.iter_batches(row_groups=[block]):
                    if position + len(batch) > rows.start:
                        batches.append(batch[max(rows.start - position, 0) : rows.stop - position])
                    if (position := position + len(batch)) >= rows.stop:
                        break
        arrow = pyarrow.Table.from_batches(batches, file.schema_arrow)
    table = Table({name: arrow_column(arrow[name]) for name in arrow.column_names}, copy=False)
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
