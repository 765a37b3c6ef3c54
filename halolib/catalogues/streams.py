"""Source catalogues that are too large for memory, read a chunk at a time."""

import functools
import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from halolib.catalogues.cleaning import ColumnMap, judge, row_hashes
from halolib.catalogues.columns import floats
from halolib.catalogues.faulty_shapes import near_repeats
from halolib.catalogues.files import load_table
from halolib.catalogues.large_files import LargeFile, is_gzipped, open_large, row_ranges
from halolib.catalogues.mean_shape import MeanShape
from halolib.catalogues.response import catalogue_sums
from halolib.catalogues.sources import BY_CHOICE, SourceReader
from halolib.catalogues.writers import write_table
from halolib.errors import HalolibWarning, InputError
from halolib.paths import cache_folder
from halolib.progress import progress_bar

_SUFFIXES = {".parquet", ".parq", ".pq", ".fits", ".fit", ".csv", ".ecsv", ".cat", ".h5", ".hdf5"}
_SAMPLE = 50_000


@dataclass(frozen=True)
class SourceStream:
    """A source catalogue on disk. Calling one of `chunks` reads it as `read_sources` would.

    The chunks can be pickled and read in any order. `report` counts the whole catalogue's rows.
    """

    chunks: list[Callable[[], Table]]
    report: dict[str, Any]

    def __len__(self) -> int:
        return self.report["kept"]

    def __repr__(self) -> str:
        return f"<SourceStream: {len(self):,} sources in {len(self.chunks):,} chunks>"


@dataclass(frozen=True)
class _Part:
    """Some `rows` of the columns `names` of a file, or else all of it, perhaps `unpacked`."""

    file: Path
    rows: slice | None = None
    names: tuple[str, ...] = ()
    unpacked: bool = False

    def read(self, reader: SourceReader) -> tuple[Table, dict[str, Any]]:
        try:
            source: Any = self.file
            if self.rows:
                with open_large(self.file, reader.expected, reader.table) as file:
                    assert file is not None
                    source = file.read(self.rows, self.names)
            elif self.unpacked:
                source = load_table(self.file)
            table, chosen, preset = reader.named(source)
            return reader.checked(table, chosen, preset)
        except InputError as error:
            raise InputError(f"In {self.file.name}: {error}") from error


def stream_sources(
    path: str | os.PathLike[str],
    columns: ColumnMap | None = None,
    *,
    chunk_size: int = 2**20,
    survey: str | None = None,
    kind: str | None = None,
    x_axis: str | None = None,
    shape_noise: float | None = None,
    nz: Any = None,
    table: str | int | None = None,
    missing: Any = (),
) -> SourceStream:
    """Open a catalogue of shapes that is too large for memory.

    It is read through once here, to check it and to take the means that set weights and responses.

    Parameters
    ----------
    path : path
        A FITS, Parquet or HDF5 file, or a folder of tiles. The used columns of gzipped FITS are
        unpacked once, into the cache. A tile of text cannot be split, and makes one chunk.
    columns, survey, kind, x_axis, shape_noise, nz, table, missing
        As for `read_sources`.
    chunk_size : int
        The most rows that are held at a time.

    Returns
    -------
    SourceStream
        It goes wherever sources do in `LensingLikelihood` and `stack`.
    """
    if chunk_size < 1:
        raise InputError(f"`chunk_size` must be a positive number of rows, not {chunk_size}.")
    reader = SourceReader(columns, survey, kind, x_axis, shape_noise, nz, table, missing)
    parts = [part for file in _tiles(Path(path)) for part in _parts(file, int(chunk_size), reader)]
    total: dict[str, Any] = {"table": "sources", "read": 0, "kept": 0}
    total |= {"dropped": Counter(), "masked": Counter()}
    sums: dict[str, Any] = {}
    filled, sample, mean = [], None, MeanShape(reader.preset)
    for part in progress_bar("Checking sources", parts):
        chunk, report = part.read(reader)
        for key in ("read", "kept"):
            total[key] += report[key]
        for key in ("dropped", "masked"):
            total[key].update(report[key])
        if not len(chunk):
            continue
        if total.setdefault("columns", report["columns"]).keys() != report["columns"].keys():
            raise InputError(
                f"{part.file.name} has the columns {list(report['columns'])}, but earlier tiles "
                f"have {list(total['columns'])}. All tiles must have the same."
            )
        total["notes"] = report["notes"]
        filled.append(part)
        sums = {name: sums.get(name, 0) + value for name, value in catalogue_sums(chunk).items()}
        mean.add(chunk)
        sample = _sampled(chunk, sample)
    total |= {key: dict(total[key]) for key in ("dropped", "masked")}
    judge(total, BY_CHOICE)
    _judge_repeats(sample)
    return SourceStream(
        [functools.partial(_chunk, each, reader, sums, mean) for each in filled], total
    )


def _chunk(part: _Part, reader: SourceReader, sums: dict[str, Any], mean: MeanShape) -> Table:
    table = part.read(reader)[0]
    mean.apply(table)
    table.meta["sums"] = sums
    return table


def _sampled(chunk: Table, earlier: Table | None) -> Table:
    """The rows whose rough place and shape hash lowest: a fair sample that holds their repeats."""
    steps = {"ra": 0.1, "dec": 0.1, "e1": 0.1, "e2": 0.1}
    rows = Table({name: floats(chunk, name, copy=False) for name in steps}, copy=False)
    rough = Table({name: np.floor(rows[name] / step) for name, step in steps.items()}, copy=False)
    rows["hash"] = row_hashes(rough, steps)
    if earlier is not None:
        if len(earlier) == _SAMPLE:
            rows = rows[rows["hash"] < earlier["hash"][-1]]
        rows = vstack([earlier, rows])
    return rows[np.argsort(rows["hash"].data)[:_SAMPLE]]


def _judge_repeats(sample: Table) -> None:
    exact = 1 - len(np.unique(row_hashes(sample, ["ra", "dec", "e1", "e2"]))) / len(sample)
    if repeated := max(exact, near_repeats(sample).mean()):
        message = f"About {repeated:.3%} of the sources repeat one in another chunk or tile."
        if repeated > 1e-3:
            raise InputError(f"{message} Trim the tiles so that they do not overlap.")
        warnings.warn(f"{message} They count twice.", HalolibWarning, stacklevel=3)


def _tiles(path: Path) -> list[Path]:
    path = path.expanduser().resolve()
    if not path.is_dir():
        return [path]
    tiles = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and _SUFFIXES.intersection(map(str.lower, file.suffixes[-2:]))
        and not any(name.startswith(".") for name in file.relative_to(path).parts)
    ]
    if not tiles:
        raise InputError(f"{str(path)!r} holds no file ending in {', '.join(sorted(_SUFFIXES))}.")
    return tiles


def _parts(path: Path, chunk_size: int, reader: SourceReader) -> Iterator[_Part]:
    with open_large(path, reader.expected, reader.table) as file:
        if file is None:
            yield _Part(path)
            return
        try:
            names, ranges = reader.used_columns(file), row_ranges(file.blocks, chunk_size)
        except InputError as error:
            raise InputError(f"In {path.name}: {error}") from error
        if is_gzipped(path):
            yield from (_Part(tile, unpacked=True) for tile in _unpacked(path, file, names, ranges))
        else:
            yield from (_Part(path, rows, tuple(names)) for rows in ranges)


def _unpacked(path: Path, file: LargeFile, names: list[str], ranges: list[slice]) -> list[Path]:
    """A file in the cache for each range of rows, since gzip cannot start in the middle."""
    status = path.stat()
    identity = repr((path, status.st_size, status.st_mtime_ns, names, ranges))
    folder = cache_folder() / "unpacked" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    tiles = [folder / f"{path.stem}.{rows.start}.fits" for rows in ranges]
    progress = progress_bar(f"Unpacking {path.name}", ranges)
    for rows, tile in zip(progress, tiles, strict=True):
        if not tile.is_file():
            write_table(file.read(rows, names), tile)
    return tiles
