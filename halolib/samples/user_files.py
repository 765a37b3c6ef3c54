"""The files that a reader gives a lensing chapter beside its catalogue."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table

from halolib.catalogues.cleaning import clean, judge, load_columns
from halolib.catalogues.columns import find_column, floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.redshifts import read_distributions
from halolib.catalogues.sources import BY_CHOICE, SourceReader, read_sources
from halolib.errors import HalolibWarning, InputError
from halolib.paths import cached

_IDS = ("CATAID", "galaxy_id", "id")


def sources_within(sky: Footprint, shapes: str | Path, options: Mapping[str, Any]) -> Table:
    """`read_sources` for part of the sky, kept in the cache until the file changes."""
    known = [*SourceReader.__dataclass_fields__]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"`shape_options` can hold {', '.join(known)}, but not {unknown[0]!r}.")
    path = Path(shapes).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no file of shapes {os.fspath(shapes)!r}.")
    plain = dict(options)
    if plain.get("nz") is not None:  # by its numbers, so that a changed file of n(z) is noticed
        bins = read_distributions(plain["nz"])
        plain["nz"] = {label: _as_density(**each) for label, each in bins.items()}
    status = path.stat()
    sources = _read_once(str(path), status.st_size, status.st_mtime_ns, sky.boxes, plain)
    judge(sources.meta["report"], BY_CHOICE)
    return sources


def _as_density(z: list[float], probability: list[float]) -> dict[str, list[float]]:
    widths = np.gradient(z) if np.ptp(z) else 1
    return {"z": z, "n": np.divide(probability, widths).tolist()}


@cached
def _read_once(path: str, size: int, changed: int, boxes: Any, options: dict[str, Any]) -> Table:
    with warnings.catch_warnings(action="ignore", category=HalolibWarning):  # said on every use
        return read_sources(path, footprint=Footprint(boxes), **options)


def stellar_masses_of(galaxies: Table, path: str | Path) -> MaskedColumn:
    """Each galaxy's log stellar mass from a file that shares its id, masked where there is none."""
    name = Path(path).name
    table = load_columns(path, ["log_stellar_mass"], None)[0]
    if "log_stellar_mass" not in table.colnames:
        raise InputError(
            f"{name} needs a column log_stellar_mass or logmstar, in Msun. It has {table.colnames}."
        )
    shared = [key for key in _IDS if find_column(table, [key]) and find_column(galaxies, [key])]
    if not shared:
        raise InputError(
            f"{name} and the catalogue must share a column of ids: {', '.join(_IDS)}. "
            f"The catalogue has {galaxies.colnames}."
        )
    clean(table, "log_stellar_mass")
    log_mass = floats(table, "log_stellar_mass")
    theirs, ours = (_as_ids(each[find_column(each, shared[:1])]) for each in (table, galaxies))
    known = np.isfinite(log_mass) & (theirs != "")
    pairs = set(zip(theirs[known].tolist(), log_mass[known].tolist(), strict=True))
    by_id = dict(pairs)
    if len(by_id) < len(pairs):
        raise InputError(
            f"{name} gives some {shared[0]} two stellar masses. Keep one row for each."
        )
    found = np.array([by_id.get(key, np.nan) for key in ours.tolist()])
    if np.isnan(found).all():
        raise InputError(f"No {shared[0]} with a stellar mass in {name} is in the catalogue.")
    return MaskedColumn(found, mask=np.isnan(found))


def _as_ids(column: Any) -> np.ndarray:
    """Ids as text, so that 12, 12.0 and "12" match. A missing one is empty."""
    values, missing = np.asarray(column), np.ma.getmaskarray(column)
    if values.dtype.kind == "f":
        missing = missing | ~np.isfinite(values)
        values = np.where(missing, 0, values).astype(np.int64)
    return np.where(missing, "", np.strings.strip(values.astype(str)))
