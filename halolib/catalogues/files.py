"""A file, a DataFrame or a table, turned into an astropy Table. This module knows no columns."""

import codecs
import contextlib
import csv
import fnmatch
import io
import json
import lzma
import os
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from statistics import mode
from typing import Any

import astropy.units as u
import numpy as np
from astropy.io import ascii, fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.data import get_readable_fileobj

from halolib.catalogues.text import arrow_column, read_text, simplified
from halolib.errors import InputError, advice

#: The most that is read at once. Larger source catalogues go through `stream_sources`.
MAX_ROWS = 200_000_000
MAX_TEXT_BYTES = 2 * 10**9
#: The FITS keyword under which a table's metadata is kept, as JSON.
META_KEYWORD = "HALOLIB"
#: Metadata that results depend on. CSV has no header for them, so each fills a column.
CSV_KEYS = ("stellar_masses", "Om0", "H0")

_PIECE_BYTES = 2**20
_HEAD_BYTES = 200_000
_FITS = b"SIMPLE  ="
_HDF5 = b"\x89HDF"
_ASTROPY_FORMATS = {
    rb"(\\.*\n|\s*\n)*(\|.*\|\s*\n){2,4} ": "ascii.ipac",
    rb"(?s)(?!#).*Byte-by-byte Description": "ascii.mrt",
    rb"# +1 +\w+.*\n# +2 ": "ascii.sextractor",
}
_DAMAGE = (ValueError, OSError, EOFError, TypeError, csv.Error, zlib.error, lzma.LZMAError)

Choice = str | int | None


def load_table(
    source: Any,
    expected: Collection[str] = (),
    labels: Collection[str] = (),
    *,
    table: Choice = None,
) -> Table:
    """Read a path, or wrap a Table, DataFrame or dict without copying its data.

    The `expected` names tell the header in plain text, and the one useful table of several,
    unless `table` names it. In plain text, columns named in `labels` are left as text.
    """
    if not isinstance(source, str | os.PathLike):
        if hasattr(source, "dtypes"):  # A DataFrame; pandas itself is optional.
            named_index = source.index.name is not None and source.index.name not in source
            return _with_cosmology(Table.from_pandas(source, index=named_index))
        try:
            return _with_cosmology(Table(source, copy=False))
        except (ValueError, TypeError) as error:
            raise InputError(f"Expected a path, a Table or a DataFrame. {error}") from error
    path = Path(source).expanduser()
    with reading(path):
        return _with_cosmology(_read_file(path, expected, labels, table))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises into an error that names the file."""
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not FITS, Parquet, HDF5 or UTF-8 text.") from error
    except _DAMAGE as error:
        raise InputError(f"{path.name} cannot be read as a table: {error}") from error


def _with_cosmology(table: Table) -> Table:
    """Restore the metadata that `write_table` stored, with its cosmology as astropy's."""
    if META_KEYWORD in table.meta:
        added = {key: value for key, value in table.meta.items() if not key.isupper()}
        table.meta = json.loads(table.meta[META_KEYWORD]) | added  # A header's keys are capitals.
    for name in CSV_KEYS:
        if name in table.colnames and "H0" in table.colnames and len(table):
            if len(values := np.unique(table[name])) > 1:
                raise InputError(f"Column {name!r} has several values. Give rows with one only.")
            table.meta[name] = values[0].item()
            del table[name]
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
    start = io.BytesIO()
    with get_readable_fileobj(path.resolve(), encoding="binary") as stream:
        # One read would set aside `size` bytes, however short the file.
        while piece := stream.read(min(size - start.tell(), _PIECE_BYTES)):
            start.write(piece)
    return start.getvalue()


def _read_file(
    path: Path, expected: Collection[str], labels: Collection[str], choice: Choice
) -> Table:
    head = _first_bytes(path, _HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    if head.startswith(_FITS):
        return _read_fits(path, expected, choice)
    if head.startswith(_HDF5):
        return _read_hdf5(path, expected, choice)
    if head.startswith(b"PAR1"):
        import pyarrow.parquet

        _check_rows(path, pyarrow.parquet.read_metadata(path).num_rows)
        return parquet_table(pyarrow.parquet.read_table(path))
    data = b"" if path.stat().st_size > MAX_TEXT_BYTES else _first_bytes(path, MAX_TEXT_BYTES + 1)
    if max(len(data), path.stat().st_size) > MAX_TEXT_BYTES:
        raise InputError(
            f"{path.name} is over the limit of {MAX_TEXT_BYTES / 1e9:g} GB for text. "
            "Save it as FITS or Parquet."
        )
    data = data.removeprefix(codecs.BOM_UTF8)
    if head.startswith(b"# %ECSV"):
        return _with_plain_text(_read_ecsv(data))
    if re.match(rb"(?s)\s*<.*<VOTABLE", head):
        return _with_plain_text(_read_votable(path, data, expected, choice))
    text = data.decode()
    for pattern, name in _ASTROPY_FORMATS.items():
        if re.match(pattern, head):
            return _with_plain_text(Table.read(re.split(r"\r?\n", text.rstrip()), format=name))
    if _described_in(readme := path.with_name("ReadMe"), name := path.name.removesuffix(".gz")):
        reader = ascii.Cds(readme=str(readme))
        reader.data.table_name = name
        return _with_plain_text(reader.read(text.rstrip().splitlines()))
    if len(parts := text.split("\n#Table\t")[1:]) > 1:  # VizieR's answer for a whole catalogue
        tables = {part.split(":")[0]: f"#{part}" for part in parts}
        names = {name: re.findall(r"#Column\t(\S+)", part) for name, part in tables.items()}
        text = tables[choose_table(path, names, expected, choice)]
    return read_text(text, expected, labels)


def _described_in(readme: Path, name: str) -> bool:
    """Whether `readme` is a CDS ReadMe that gives the columns of the file `name`."""
    text = readme.read_text("latin-1") if readme.is_file() else ""
    files = " ".join(re.findall(r"(?i)Byte-by-byte Description of file: (.*)", text))
    return any(fnmatch.fnmatch(name, pattern) for pattern in re.split(r"[,\s]+", files))


def _check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"{path.name} has {rows:,} rows, and the limit is {MAX_ROWS:,}. "
            "Read a large source catalogue with stream_sources."
        )


def choose_table(
    path: Path, tables: Mapping[str, Collection[str]], expected: Collection[str], choice: Choice
) -> str:
    """The table to read, of a file's `tables`, which are given with their columns' names.

    `choice` is a name, or a number counted from 1. Without it, only one table may have the
    `expected` columns.
    """
    names, listed = list(tables), ", ".join(map(repr, tables))
    if not names:
        raise InputError(f"{path.name} holds no table.")
    if choice is not None:
        for key, name in [*zip(names, names, strict=True), *enumerate(names, 1)]:
            if str(choice).strip("/").casefold() == str(key).strip("/").casefold():
                return name
        raise InputError(f"{path.name} has no table {choice!r}. Its tables are {listed}.")
    wanted = set(map(simplified, expected))
    useful = [name for name in names if len(wanted & set(map(simplified, tables[name]))) > 1]
    if len(useful or names) > 1:
        sources = "e1" in expected
        raise InputError(
            f"{path.name} holds the tables {listed}. Choose one, as in "
            f"{advice('table', (useful or names)[0], shapes=sources)}."
        )
    return (useful or names)[0]


def table_hdu(hdus: fits.HDUList, expected: Collection[str] = (), choice: Choice = None) -> Any:
    """The extension of a FITS file that `choose_table` picks."""
    tables = {}
    for number, hdu in enumerate(hdus):
        # The LDAC layout, in which KiDS is published, has tables that describe the images.
        images = hdu.name == "LDAC_IMHEAD" or (hdu.name == "FIELDS" and "OBJECTS" in hdus)
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and not images:
            tables[hdu.name if hdu.name and hdu.name not in tables else str(number)] = hdu
    names = {name: hdu.columns.names for name, hdu in tables.items()}
    return tables[choose_table(Path(hdus.filename() or "The file"), names, expected, choice)]


def _read_ecsv(data: bytes) -> Table:
    """Astropy's fast engine takes all but comments among the rows, and some empty columns."""
    if not data.count(b"\n#", re.match(rb"(\s*#.*\n)*", data).end()):  # type: ignore[union-attr]
        with contextlib.suppress(ValueError, TypeError):
            return Table.read(io.BytesIO(data), format="ecsv", engine="pyarrow")
    return Table.read(re.split(r"\r?\n", data.decode()), format="ascii.ecsv")


def _read_votable(path: Path, data: bytes, expected: Collection[str], choice: Choice) -> Table:
    from astropy.io.votable import parse

    found = enumerate(parse(io.BytesIO(data)).iter_tables(), 1)
    tables = {table.name or str(number): table for number, table in found}
    names = {name: [field.name for field in table.fields] for name, table in tables.items()}
    return tables[choose_table(path, names, expected, choice)].to_table(use_names_over_ids=True)


def hdf5_tables(file: Any) -> dict[str, Collection[str]]:
    """The columns of each table: a dataset of records, or a group with a dataset for each."""
    import h5py

    paths, tables = ["/"], {}
    file.visit(paths.append)
    for name in paths:
        if isinstance(node := file[name], h5py.Dataset):
            columns = node.dtype.names or ()
        else:
            arrays = {key: item for key, item in node.items() if getattr(item, "ndim", 0)}
            sizes = {key: len(item) for key, item in arrays.items() if not item.dtype.names}
            rows = mode(sizes.values() or [0])
            columns = [key for key, size in sizes.items() if size == rows]
        if len(columns) > 1:
            tables[name] = columns
    return tables


def _read_hdf5(path: Path, expected: Collection[str], choice: Choice) -> Table:
    import h5py

    with h5py.File(path) as file:
        tables = hdf5_tables(file)
        node = file[name := choose_table(path, tables, expected, choice)]
        if isinstance(node, h5py.Dataset):
            _check_rows(path, len(node))
            return _with_plain_text(Table.read(file, path=name, format="hdf5"))
        table = Table()
        for key in tables[name]:
            _check_rows(path, len(dataset := node[key]))
            unit = dataset.attrs.get("unit", dataset.attrs.get("units"))
            table[key] = dataset[()].astype(bytes) if dataset.dtype.kind == "O" else dataset[()]
            table[key].unit = None if unit is None else u.Unit(unit, parse_strict="silent")
    return _with_plain_text(table)


def _read_fits(path: Path, expected: Collection[str], choice: Choice) -> Table:
    with fits.open(path, memmap=False, character_as_bytes=True) as hdus:
        hdu = table_hdu(hdus, expected, choice)
        _check_rows(path, hdu.header["NAXIS2"])
        table = Table.read(hdu, unit_parse_strict="silent")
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


def parquet_table(arrow: Any) -> Table:
    """Arrow's table of a Parquet file, with the units, masks and metadata that astropy stored."""
    from astropy.table.meta import get_header_from_yaml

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
