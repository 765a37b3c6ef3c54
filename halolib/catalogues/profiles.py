"""The reader of binned ΔΣ profiles, from a paper or from `stack`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table, vstack
from scipy.linalg import block_diag

from halolib.arrays import Array, Indices
from halolib.catalogues.cleaning import ColumnMap, load_columns, require
from halolib.catalogues.columns import as_floats, floats
from halolib.catalogues.units import understood, without_h
from halolib.cosmology import DEFAULT_COSMOLOGY, stated_cosmology
from halolib.errors import InputError

MAX_ROWS = 5000

_DENSITY = u.Msun / u.pc**2
_UNITS = {"r": u.Mpc, "r_min": u.Mpc, "r_max": u.Mpc, "delta_sigma": _DENSITY, "error": _DENSITY}
_PLACEHOLDERS = (-99, -999, -9999)


def read_profiles(
    source: Any,
    columns: ColumnMap | None = None,
    *,
    comoving: bool | None = None,
    covariance: Any = None,
    h: float | None = None,
    cosmology: FLRW | None = None,
) -> Table:
    """Read profiles of the excess surface density ΔΣ, for `ProfileLikelihood`.

    Parameters
    ----------
    source : path, Table, DataFrame, or dict of Tables or paths
        It needs ``delta_sigma``, ``error``, and either ``r`` or ``r_min`` and ``r_max``. ``bin``
        tells several profiles apart. Bare values are in Mpc and Msun/pc². A dict gives each bin
        its own `stack`.
    columns : dict, optional
        Maps our names to the file's.
    comoving : bool
        Whether radii and densities are comoving or physical. It has no default, unless the
        table's metadata says.
    covariance : array_like, Quantity or path, optional
        The covariance of all the rows, in place of ``error``. Bare values are in the square of
        the unit of ``delta_sigma``. A `stack` brings its own.
    h : float, optional
        The h that the numbers assume: 1 if they are in Mpc/h and h Msun/pc².
    cosmology : astropy.cosmology.FLRW, optional
        The one in which they were measured. Without this or `h`, it is taken to be the fit's.

    Returns
    -------
    astropy.table.Table
        The rows that have a value, still in the paper's h and cosmology. Rows may be sliced out of
        it: ``row`` is each one's place in ``meta["correlation"]``.

    Examples
    --------
    >>> rows = {"r": [100, 400] * u.kpc, "delta_sigma": [60, 20], "error": [9, 3]}
    >>> read_profiles(rows, comoving=False)["r"].tolist()
    [0.1, 0.4]
    """
    whole = Table | str | os.PathLike
    if isinstance(source, Mapping) and all(isinstance(part, whole) for part in source.values()):
        source = _joined(source, columns, comoving)
        columns = None
    given, _ = load_columns(source, ("bin", *_UNITS), columns)
    meta = {str(key).lower(): value for key, value in given.meta.items()}
    if not 0 < len(given) <= MAX_ROWS:
        raise InputError(f"The profiles have {len(given):,} rows; they may have 1 to {MAX_ROWS:,}.")
    table = Table(meta=_conventions(given, meta, comoving, h, cosmology))
    edges = {"r_min", "r_max"} <= set(given.colnames)
    require(given, ["delta_sigma"] if edges else ["r", "delta_sigma"], "profiles")
    if "bin" in given.colnames:
        table["bin"] = given["bin"]
    for name, unit in _UNITS.items():
        if name in given.colnames and (edges or name not in ("r_min", "r_max")):
            table[name] = floats(_numbers(given, name), name) * _scale(given, name, table) * unit
    if "r" not in table.colnames:
        table["r"] = (table["r_min"].quantity + table["r_max"].quantity) / 2

    matrix = _stored_covariance(given, meta) if covariance is None else _matrix(covariance, given)
    if matrix is not None:
        error = np.sqrt(np.maximum(np.diag(matrix), 0))
        if covariance is not None or "error" not in table.colnames:
            table["error"] = error * _scale(given, "delta_sigma", table) * _DENSITY
        size = np.where(error > 0, error, np.inf)
        table.meta["correlation"] = np.nan_to_num(matrix) / np.outer(size, size)
        table["row"] = np.arange(len(table))
    require(table, ["error"], "profiles")
    if isinstance(meta.get("lenses"), Mapping):
        bins = list(dict.fromkeys(bin_labels(table).tolist()))
        table.meta["lenses"] = {"bins": bins, **meta["lenses"]}
    return _usable(table)


def bin_labels(table: Table) -> np.ndarray:
    """Each row's ``bin`` as text, in which 1 and 1.0 are the same. It is empty for no bin."""
    if "bin" not in table.colnames:
        return np.full(len(table), "")
    values = np.asarray(table["bin"])
    text = np.strings.mod("%.15g", values) if values.dtype.kind == "f" else values.astype(str)
    return np.where(np.ma.getmaskarray(table["bin"]), "", np.strings.strip(text))


def covariance_of(profiles: Table) -> Array:
    """The covariance of the rows that `read_profiles` gave, in (Msun/pc²)²."""
    error = np.asarray(profiles["error"])
    if "correlation" not in profiles.meta:
        return np.diag(error**2)
    return _among(profiles.meta["correlation"], profiles["row"]) * np.outer(error, error)


def _among(matrix: Array, rows: Indices) -> Array:
    return np.asarray(matrix, float)[np.ix_(rows, rows)]


def _joined(stacks: Mapping[Any, Any], columns: ColumnMap | None, comoving: bool | None) -> Table:
    """One table from a profile for each bin. Different bins are taken to be independent."""
    parts = [read_profiles(part, columns, comoving=comoving) for part in stacks.values()]
    if len({(part.meta["comoving"], repr(part.meta.get("cosmology"))) for part in parts}) != 1:
        raise InputError("The stacks must all be comoving or all physical, in one cosmology.")
    meta = {
        key: value for key, value in parts[0].meta.items() if key in ("comoving", "cosmology", "h")
    }
    meta["covariance"] = block_diag(*map(covariance_of, parts))
    if all("lenses" in part.meta for part in parts):
        names = parts[0].meta["lenses"].keys() - {"bins"}
        meta["lenses"] = {
            name: np.concatenate([part.meta["lenses"][name] for part in parts]) for name in names
        }
    for label, part in zip(stacks, parts, strict=True):
        part["bin"], part.meta = label, {}
    table = vstack(parts, join_type="inner")
    table.meta = meta
    return table


def _conventions(
    given: Table,
    meta: dict[str, Any],
    comoving: bool | None,
    h: float | None,
    cosmology: FLRW | None,
) -> dict[str, Any]:
    """What the numbers mean, from the arguments and the table's own metadata."""
    stated = meta.get("comoving", comoving)
    if not isinstance(stated, bool | np.bool_):
        raise InputError(
            "Say whether the radii and densities are comoving or physical, with "
            "read_profiles(..., comoving=True) or comoving=False."
        )
    if comoving not in (None, stated):
        raise InputError(f"The table says comoving={stated}, so it cannot be read otherwise.")
    cosmology = cosmology or stated_cosmology(given)
    h = meta.get("h") if h is None else h
    if h is not None and not 0.2 < h < 1.5:
        raise InputError(f"h is H0/100, such as 0.7 or 1, not {h}.")
    known = {"comoving": bool(stated), "h": h, "cosmology": cosmology}
    known |= {key: meta.get(key) for key in ("citation", "licence", "note")}
    return {key: value for key, value in known.items() if value is not None}


def _numbers(given: Table, name: str) -> Table:
    """One column without its unit, which `_scale` converts."""
    return Table({name: np.ma.asarray(getattr(given[name], "value", given[name]))})


def _scale(given: Table, name: str, read: Table) -> float:
    """The factor that takes a column to Mpc or Msun/pc², at the h of the table being `read`."""
    unit = given[name].unit or (given["delta_sigma"].unit if name == "error" else None)
    if understood(unit) is None:
        return 1.0
    cosmology = read.meta.get("cosmology")
    if "h" in read.meta:
        cosmology = DEFAULT_COSMOLOGY.clone(H0=100 * read.meta["h"])
    try:
        return without_h(1 * understood(unit), cosmology).to_value(_UNITS[name])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Column {name!r} is in {str(unit)!r}, which cannot be converted to {_UNITS[name]}. If "
            "it has a factor of h, give read_profiles h=1."
        ) from error


def _matrix(covariance: Any, given: Table) -> Array:
    """A user's covariance, in the square of the unit of ``delta_sigma``."""
    try:
        if isinstance(covariance, str | os.PathLike):
            with Path(covariance).open(encoding="utf-8-sig") as lines:
                covariance = np.loadtxt((line.replace(",", " ") for line in lines), ndmin=2)
        if isinstance(covariance, u.Quantity):
            covariance = covariance.to_value((given["delta_sigma"].unit or _DENSITY) ** 2)
        matrix = as_floats(covariance)
    except (OSError, ValueError) as error:
        raise InputError(f"The covariance must be a square array of numbers: {error}") from error
    if matrix.shape != (len(given), len(given)):
        raise InputError(
            f"The covariance has the shape {matrix.shape}, but the profiles have {len(given)} rows."
        )
    return matrix


def _stored_covariance(given: Table, meta: dict[str, Any]) -> Array | None:
    """The covariance that a table carries, though stacks were joined or rows sliced out."""
    if "covariance" in meta:
        stored = np.array(meta["covariance"], float)
    elif "correlation" in meta and "row" in given.colnames:
        return _among(meta["correlation"], given["row"])
    elif "covariance" in given.colnames:
        stored = as_floats(given["covariance"])
    else:
        return None
    if stored.ndim == 2 and len(stored) % stored.shape[1] == 0:
        matrix = block_diag(*np.split(stored, len(stored) // stored.shape[1]))
        if len(matrix) == len(given):
            return matrix
        if "error" in given.colnames:  # a row's error tells which it was
            gaps = np.abs(floats(given, "error", default=0)[:, None] ** 2 - np.diag(matrix))
            return _among(matrix, np.nan_to_num(gaps, nan=np.inf).argmin(axis=1))
    raise InputError(
        "The table's covariance does not match its rows. Read each stack whole, as in "
        "read_profiles({'low': first, 'high': second}), and slice rows out of the result."
    )


def _usable(table: Table) -> Table:
    """The rows that have a value, once they are known to make sense."""
    signal, error = np.asarray(table["delta_sigma"]), np.asarray(table["error"])
    table = table[np.isfinite(signal + error) & ~np.isin(signal, _PLACEHOLDERS)]
    if not len(table):
        raise InputError("No row of the profiles has both a delta_sigma and an error.")
    if not np.all(table["error"] > 0):
        raise InputError("Every error must be positive. Leave an empty ring's cells blank.")
    r = np.asarray(table["r"])
    if not np.all((r > 0) & (r < 200)):
        raise InputError(
            f"The radii run from {r.min():g} to {r.max():g}, and must be positive and in Mpc. "
            "Give the column a unit if they are in kpc."
        )
    if "r_min" in table.colnames and not np.all(
        (table["r_min"] >= 0) & (table["r_min"] < table["r_max"])
    ):
        raise InputError("Each ring needs both its edges, with 0 ≤ r_min < r_max.")
    if np.median(table["error"]) > 1e6:
        raise InputError("delta_sigma must be in Msun/pc². Give it a unit if it is per Mpc².")
    if len(set(zip(bin_labels(table), r, strict=True))) < len(table):
        raise InputError("A radius is listed twice in one profile. Tell profiles apart with `bin`.")
    if "correlation" in table.meta:
        correlation = _among(table.meta["correlation"], table["row"])
        lopsided = not np.allclose(correlation, correlation.T, atol=1e-3)
        if lopsided or np.linalg.eigvalsh(correlation)[0] < 1e-10:
            raise InputError(
                "The covariance is not symmetric and positive definite. A jackknife needs more "
                "patches than there are rows: use fewer rows, or the errors alone."
            )
    return table
