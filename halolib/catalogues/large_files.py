"""Some rows of some columns of a FITS, Parquet or HDF5 file, without the rest in memory."""

import contextlib
import gzip
import json
import os
from collections.abc import Collection, Iterator, Sequence
from itertools import count, pairwise
from pathlib import Path
from typing import Any, Protocol

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table

from halolib.catalogues.files import (
    META_KEYWORD,
    Choice,
    choose_table,
    hdf5_tables,
    parquet_table,
    reading,
)
from halolib.catalogues.text import simplified

#: Rows of FITS pass through a buffer of this size, which stays in the processor's cache.
_BUFFER_BYTES = 2**21
_MOST_READERS = 4


class LargeFile(Protocol):
    """An open table with the columns `names`, stored in `blocks` of so many rows each.

    `readers` is how many threads may read it at once.
    """

    names: list[str]
    blocks: list[int]
    readers: int = 1

    def read(self, rows: slice, names: Sequence[str]) -> Table:
        """A range of rows of the columns `names`."""


def is_gzipped(path: Path) -> bool:
    """Whether a file can only be read from its start."""
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


@contextlib.contextmanager
def open_large(
    path: Path, expected: Collection[str], table: Choice = None
) -> Iterator[LargeFile | None]:
    """Open the `table` of a file, or else the one with the `expected` columns.

    It is None for a format that can only be read whole.
    """
    with reading(path), gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
        magic = stream.read(9)
        stream.seek(0)
        if magic == b"SIMPLE  =":
            header = _fits_header(stream, expected, table)
            yield _Fits(stream, header) if header else None
        elif magic.startswith(b"PAR1"):
            yield _Parquet(stream)
        elif magic.startswith(b"\x89HDF"):
            import h5py

            with h5py.File(path) as file:
                tables = hdf5_tables(file)
                name = choose_table(path, tables, expected, table)
                yield _Hdf5(file[name], list(tables[name]))
        else:
            yield None


def row_ranges(blocks: Sequence[int], size: int) -> list[slice]:
    """Ranges of at most `size` rows that end where blocks do, so that none is decoded twice."""
    edges = [0]
    for start, stop in pairwise(np.cumsum([0, *blocks]).tolist()):
        pieces = -(-(stop - start) // size)
        for edge in np.linspace(start, stop, pieces + 1).astype(int)[1:].tolist():
            if len(edges) > 1 and edge - edges[-2] <= size:
                edges.pop()
            edges.append(edge)
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _fits_header(stream: Any, expected: Collection[str], table: Choice) -> fits.Header | None:
    """Move to the data of a binary table. astropy would unpack a whole gzipped file to find it."""
    wanted = set(map(simplified, expected))
    for index in count():
        if not stream.peek(1):
            break
        header = fits.Header.fromfile(stream)
        if table is None:
            names = {simplified(name) for name in header["TTYPE*"].values()}
            found = len(names & wanted) > 1 or (header.get("NAXIS2", 0) > 10**5 and bool(names))
        else:
            found = str(table).upper() in (str(index), header.get("EXTNAME", "").upper())
        if found and header.get("XTENSION") == "BINTABLE":
            return header
        stream.seek(header.data_size_padded, 1)
    return None


class _Fits(LargeFile):
    def __init__(self, stream: Any, header: fits.Header) -> None:
        self._stream, self._start = stream, stream.tell()
        self._is_packed = isinstance(stream, gzip.GzipFile)
        self.readers = 1 if self._is_packed else min(os.cpu_count() or 1, _MOST_READERS)
        self._meta = json.loads(header.get(META_KEYWORD, "{}"))
        self.blocks = [header["NAXIS2"]]
        header["NAXIS2"] = header["PCOUNT"] = 0
        self._columns = fits.BinTableHDU.fromstring(header.tostring().encode()).columns
        self.names = [column.name for column in self._columns if column.format.format not in "PQ"]

    def read(self, rows: slice, names: Sequence[str]) -> Table:
        stored = self._columns.dtype.newbyteorder(">")
        narrow = np.empty(rows.stop - rows.start, [(name, stored[name]) for name in names])
        buffer = np.empty(1 + _BUFFER_BYTES // stored.itemsize, stored)
        buffered, raw = buffer[list(names)], buffer.view(np.uint8)
        with self._own_stream() as stream:
            stream.seek(self._start + rows.start * stored.itemsize)
            for start in range(0, len(narrow), len(buffer)):
                length = min(len(buffer), len(narrow) - start)
                if stream.readinto(raw[: length * stored.itemsize]) < length * stored.itemsize:
                    raise EOFError("it ends early, as an unfinished download does.")
                narrow[start : start + length] = buffered[:length]

        columns = [_decoded(narrow[name], self._columns[name]) for name in names]
        return Table(columns, names=names, meta=self._meta, copy=False)

    def _own_stream(self) -> contextlib.AbstractContextManager[Any]:
        """A stream that no other thread moves. A packed file must go on from where it is."""
        if self._is_packed:
            return contextlib.nullcontext(self._stream)
        return Path(self._stream.name).open("rb")


def _decoded(stored: np.ndarray, column: fits.Column) -> Column:
    """What a FITS column's bytes stand for."""
    values = stored == ord("T") if column.format.format == "L" else stored
    if column.bscale is not None or column.bzero is not None:
        values = values * np.float64(column.bscale or 1) + (column.bzero or 0)
    unit = u.Unit(column.unit, parse_strict="silent") if column.unit else None
    if column.null is not None:
        return MaskedColumn(values, mask=stored == column.null, unit=unit)
    return Column(values, unit=unit, copy=False)


class _Parquet(LargeFile):
    def __init__(self, stream: Any) -> None:
        import pyarrow.parquet

        self._file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        self.blocks = [group.num_rows for group in groups]
        self.names = self._file.schema_arrow.names

    def read(self, rows: slice, names: Sequence[str]) -> Table:
        import pyarrow

        masks = [f"{name}.mask" for name in names if f"{name}.mask" in self.names]
        columns = list(dict.fromkeys([*names, *masks]))
        edges = np.cumsum([0, *self.blocks])
        groups = np.flatnonzero((edges[1:] > rows.start) & (edges[:-1] < rows.stop)).tolist()
        batches, position = [], edges[groups[0]]
        for batch in self._file.iter_batches(row_groups=groups, columns=columns):
            if position + len(batch) > rows.start:
                batches.append(batch[max(rows.start - position, 0) : rows.stop - position])
            position += len(batch)
            if position >= rows.stop:
                break
        arrow = pyarrow.Table.from_batches(batches)
        return parquet_table(arrow.replace_schema_metadata(self._file.schema_arrow.metadata))


class _Hdf5(LargeFile):
    """A dataset of records, as astropy writes, or a group with a dataset for each column."""

    def __init__(self, node: Any, names: list[str]) -> None:
        from astropy.table.meta import get_header_from_yaml

        self._node, self.names, self._is_group = node, names, hasattr(node, "keys")
        if self._is_group:
            self.blocks, self._meta = [len(node[names[0]])], {}
            self._units = {
                name: node[name].attrs.get("unit") or node[name].attrs.get("units")
                for name in names
            }
        else:
            lines = node.file.get(f"{node.name}.__table_column_meta__")
            header = get_header_from_yaml(line.decode() for line in lines) if lines else {}
            self.blocks, self._meta = [len(node)], header.get("meta", {})
            self._units = {each["name"]: each.get("unit") for each in header.get("datatype", ())}

    def read(self, rows: slice, names: Sequence[str]) -> Table:
        if self._is_group:
            table = Table({name: self._node[name][rows] for name in names}, copy=False)
        else:
            table = Table(self._node.fields(list(names))[rows], meta=self._meta)
        for name in names:
            table[name].unit = self._units.get(name)
        return table
