"""Write a table whole or not at all, with what is needed to understand it later."""

import csv
import dataclasses
import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.io import ascii
from astropy.table import Column, MaskedColumn, Table

from halolib import __version__
from halolib.catalogues.files import CSV_KEYS, META_KEYWORD
from halolib.catalogues.text import FORMULA
from halolib.errors import InputError
from halolib.paths import written_whole

_FORMATS = {
    ".ecsv": "ascii.ecsv",
    ".fits": "fits",
    ".fit": "fits",
    ".parquet": "parquet",
    ".csv": "ascii.csv",
}


def write_table(
    table: Table,
    path: str | os.PathLike[str],
    *,
    cosmology: FLRW | None = None,
    parameters: Mapping[str, Any] | None = None,
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> Path:
    """Write ECSV, FITS, Parquet or CSV, as the suffix says, whole or not at all.

    Parameters
    ----------
    table : astropy.table.Table
        Its metadata, units and masks are kept. CSV holds only values, with H0 and Om0 as columns.
    path : path
        An earlier file is replaced only once the new one is complete.
    cosmology : astropy.cosmology.FLRW, optional
        For the header. By default it is the table's own.
    parameters : dict, optional
        For the header, which also records halolib's version.
    inputs : iterable of paths
        Files that must not be overwritten.

    Returns
    -------
    pathlib.Path
        The file that was written.
    """
    path = Path(path).expanduser()
    if (kind := _FORMATS.get(path.suffix.lower())) is None:
        raise InputError(f"{path.name!r} must end in one of {', '.join(_FORMATS)}.")
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError(
            f"{str(path)!r} is an input, and is never overwritten. Choose another name."
        )
    table = Table(table, copy=False)
    added = {"cosmology": cosmology, "parameters": parameters, "halolib_version": __version__}
    if isinstance(cosmology := cosmology or table.meta.get("cosmology"), FLRW):
        added |= {"H0": 100 * cosmology.h, "Om0": cosmology.Om0}
    meta = _plain({**table.meta, **{key: item for key, item in added.items() if item is not None}})
    if kind == "ascii.csv" and "H0" in meta:
        for key in filter(meta.__contains__, reversed(CSV_KEYS)):
            table[key] = np.full(len(table), meta[key])
    table.meta = {} if kind == "ascii.csv" else meta
    options = _prepare_fits(table) if kind == "fits" else {}
    try:
        with written_whole(path) as partial:
            if kind.startswith("ascii"):
                _write_text(table, kind, partial)
            else:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "The unit .* could not be saved in native")
                    table.write(partial, format=kind, **options)
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be written: {error.strerror or error}.") from error
    return path


def _is_text(column: Any) -> bool:
    return isinstance(column, Column) and column.dtype.kind in "UO"


def _write_text(table: Table, kind: str, path: Path) -> None:
    """Astropy writes the header. Arrow writes the rows of plain columns, many times faster."""
    import pyarrow as pa
    import pyarrow.csv

    plain = all(
        isinstance(column, Column) and column.ndim == 1 and column.dtype.kind in "biufU"
        for column in table.itercols()
    )
    if kind == "ascii.csv":
        _disarm_formulae(table)
    style = ascii.Ecsv if kind == "ascii.ecsv" else ascii.Csv
    writer = ascii.get_writer(style, fast_writer=False, delimiter=",")
    writer.data.splitter.quoting = csv.QUOTE_ALL  # Unquoted, a row that begins with # is a comment.
    with path.open("wb") as file:
        file.write(("\n".join(writer.write(table[:0] if plain else table)) + "\n").encode())
        if plain:
            cells = {}
            for name, column in table.columns.items():
                native = str if column.dtype.kind == "b" else column.dtype.newbyteorder("=")
                cells[name] = pa.array(np.asarray(column, native), mask=np.ma.getmaskarray(column))
            pyarrow.csv.write_csv(
                pa.table(cells), file, pyarrow.csv.WriteOptions(include_header=False)
            )


def _disarm_formulae(table: Table) -> None:
    """Put a ' before text that a spreadsheet would run. Our readers take it off again."""
    for name in filter(lambda name: _is_text(table[name]), table.colnames):
        text, index = np.unique(np.asarray(table[name]).astype(str), return_inverse=True)
        safe = [f"'{cell}" if re.match(FORMULA, cell) else cell for cell in text]
        table[name] = MaskedColumn(np.array(safe, str)[index], mask=np.ma.getmaskarray(table[name]))


def _prepare_fits(table: Table) -> dict[str, Any]:
    """FITS has flat, ASCII headers and byte strings, and marks a masked integer by a value."""
    keywords = {"halolib_version": "VERSION", "cosmology": "COSMO", "parameters": "PARAMS"}
    header = {}
    for key, value in table.meta.items():  # For other programs: halolib reads only META_KEYWORD.
        if key in (*keywords, "H0", "Om0"):
            header[keywords.get(key, key.upper())] = (
                _card(value) if isinstance(value, dict) else value
            )
    table.meta = {**header, META_KEYWORD: _card(table.meta)}
    methods = {}
    for name in table.colnames:
        column = table[name]
        if _is_text(column):
            text = np.where(np.ma.getmaskarray(column), "", np.asarray(column).astype(str))
            table[name] = np.strings.encode(text, "utf-8")
        elif isinstance(column, MaskedColumn) and column.dtype.kind == "i":
            table[name] = MaskedColumn(column, fill_value=np.iinfo(column.dtype).min)
        elif isinstance(column, MaskedColumn) and column.dtype.kind != "f":
            methods[name] = "data_mask"
    return {"serialize_method": methods}


def _card(value: Any) -> str:
    # Quotes and ampersands are special where a long FITS string continues on the next card.
    return json.dumps(value).replace("'", r"\u0027").replace("&", r"\u0026")


def _plain(value: Any) -> Any:
    """`value` as dicts, lists, text and numbers, which any program can read back."""
    if isinstance(value, FLRW):
        numbers = {name: getattr(item, "value", item) for name, item in value.parameters.items()}
        return _plain({"class": type(value).__name__, **numbers})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain(vars(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, u.Quantity):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)
