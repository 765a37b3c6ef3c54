"""Source catalogues that are too large for memory, read a chunk at a time."""

import functools
import os
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from tqdm import tqdm

from halolib.catalogues.cleaning import ColumnMap, judge, row_hashes
from halolib.catalogues.files import layout, load_rows
from halolib.catalogues.response import catalogue_sums
from halolib.catalogues.sources import BY_CHOICE, IDENTITY, read_part
from halolib.errors import HalolibWarning, InputError

#: A chunk of a file with many columns has fewer rows, so as to stay under this size.
MAX_CHUNK_BYTES = 200_000_000

_SUFFIXES = {".parquet", ".parq", ".pq", ".fits", ".fit", ".csv", ".ecsv", ".cat"}
_SAMPLE = 50_000

Part = tuple[Path, slice | None]


@dataclass(frozen=True)
class SourceStream:
    """A source catalogue on disk. Calling one of `chunks` reads it as `read_sources` would.

    The chunks can be pickled and read in any order. `report` counts the whole catalogue's rows.
    """

    chunks: list[Callable[[], Table]]
    report: dict[str, Any]

    def __len__(self) -> int:
        return self.report["kept"]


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
) -> SourceStream:
    """Open a Parquet or FITS file, or a folder of tiles, in chunks of at most `chunk_size` rows.

    The other arguments are those of `read_sources`. The catalogue is read through once here, to
    check it and to take the means that set weights and responses. A tile of text or of compressed
    FITS cannot be split, and makes one chunk.
    """
    if chunk_size < 1:
        raise InputError(f"`chunk_size` must be a positive number of rows, not {chunk_size}.")
    options = {"columns": columns, "survey": survey, "nz": nz}
    options |= {"kind": kind, "x_axis": x_axis, "shape_noise": shape_noise}
    parts = [part for file in _tiles(Path(path)) for part in _parts(file, int(chunk_size))]
    total: dict[str, Any] = {"table": "sources", "read": 0, "kept": 0}
    total |= {"dropped": Counter(), "masked": Counter()}
    sums: dict[str, Any] = {}
    filled, sample = [], np.empty(0, np.uint64)
    for part in tqdm(parts, "Checking sources", delay=2, leave=False, disable=None):
        table, report = _read(part, options)
        for key in ("read", "kept"):
            total[key] += report[key]
        for key in ("dropped", "masked"):
            total[key].update(report[key])
        if not len(table):
            continue
        if total.setdefault("columns", report["columns"]).keys() != report["columns"].keys():
            raise InputError(
                f"{part[0].name} has the columns {list(report['columns'])}, but earlier tiles have "
                f"{list(total['columns'])}. All tiles must have the same."
            )
        total["notes"] = report["notes"]
        filled.append(part)
        sums = {name: sums.get(name, 0) + value for name, value in catalogue_sums(table).items()}
        # The rows with the smallest hashes are a fair sample, which holds all copies of a row.
        hashes = row_hashes(table, [name for name in IDENTITY if name in table.colnames])
        sample = np.sort(np.append(sample, hashes))[:_SAMPLE].copy()
    total |= {key: dict(total[key]) for key in ("dropped", "masked")}
    judge(total, BY_CHOICE)
    if repeated := np.mean(np.append(False, sample[1:] == sample[:-1])):
        message = f"About {repeated:.3%} of the sources repeat one in another chunk or tile."
        if repeated > 1e-3:
            raise InputError(f"{message} Trim the tiles so that they do not overlap.")
        warnings.warn(f"{message} They count twice.", HalolibWarning, stacklevel=2)
    return SourceStream([functools.partial(_chunk, part, options, sums) for part in filled], total)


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


def _parts(file: Path, chunk_size: int) -> list[Part]:
    """Ranges of rows that end where the file's own blocks do, so that none is decoded twice."""
    if (found := layout(file)) is None:
        return [(file, None)]
    blocks, row_bytes = found
    size = max(1, min(chunk_size, MAX_CHUNK_BYTES // row_bytes))
    edges = [0]
    for start, stop in pairwise(np.cumsum([0, *blocks]).tolist()):
        for edge in np.linspace(start, stop, 1 - (start - stop) // size).astype(int)[1:].tolist():
            if len(edges) > 1 and edge - edges[-2] <= size:
                edges.pop()
            edges.append(edge)
    return [(file, slice(start, stop)) for start, stop in pairwise(edges)]


def _read(part: Part, options: dict[str, Any]) -> tuple[Table, dict[str, Any]]:
    file, rows = part
    try:
        return read_part(file if rows is None else load_rows(file, rows), **options)
    except InputError as error:
        raise InputError(f"In {file.name}: {error}") from error


def _chunk(part: Part, options: dict[str, Any], sums: dict[str, Any]) -> Table:
    table = _read(part, options)[0]
    table.meta["sums"] = sums
    return table
