"""The variance of each source's shape, and its response to shear."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.errors import InputError

#: Sources with their own redshifts share a calibration in slices of this depth, up to z = 3.
_SLICE, _SLICES = 0.1, 31
#: For each direction of the x axis, the signs that turn e1 and e2 into those with x east, y north.
AXIS_SIGNS = {"east": (1, 1), "west": (1, -1), "north": (-1, 1), "south": (-1, -1)}


@dataclass(frozen=True)
class SourceArrays:
    """Shapes with the x axis east and additive bias removed: E[e] = `response` × reduced shear.

    `weight` is the inverse variance of one component; `relative_weights` says that its scale was
    estimated from the shapes. Redshifts are either `z` (with `z_err` or None) or `z_bin`, an index
    into `nz`, which holds (z, probability) for each bin. `kind` is "shear" or "distortion".
    """

    ra: Array
    dec: Array
    e1: Array
    e2: Array
    weight: Array
    response: Array
    z: Array | None
    z_err: Array | None
    z_bin: NDArray[np.intp] | None
    nz: list[tuple[Array, Array]] | None
    relative_weights: bool
    kind: str

    def __post_init__(self) -> None:
        """Compiled loops check no index, and read only this machine's order of bytes."""
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):
                if len(values) != len(self.ra):
                    raise InputError(f"{len(self.ra):,} sources have {len(values):,} of {name}.")
                native = values.astype(values.dtype.newbyteorder("="), copy=False)
                object.__setattr__(self, name, native)


def catalogue_sums(table: Table) -> dict[str, Array]:
    """The sums behind a catalogue's means. Those of its parts add up to those of the whole."""
    e1, e2 = _corrected_shapes(table)
    weight = floats(table, "weight", default=1.0, copy=False)
    sums: dict[str, Any] = {"rows": np.array(len(table))}
    if "sigma_e" not in table.colnames:
        sums["scatter"] = np.sum(weight * (e1**2 + e2**2) / 2)
    elif not _noise_is_known(table):
        error = floats(table, "sigma_e", copy=False) ** 2
        trust = (0.1 + error) ** -2  # about the inverse variance, so that no outlier can rule
        sums["intrinsic"] = np.array([trust @ ((e1**2 + e2**2) / 2 - error), trust.sum()])
    if "z_err" in table.colnames:
        z_err = floats(table, "z_err", copy=False)
        known = np.isfinite(z_err)
        sums["z_err"] = np.array([np.sum(z_err, where=known), np.count_nonzero(known)])
    if "nz" in table.meta:
        cell, size = _cells(table)
        sums["in_bin"] = np.bincount(cell, minlength=size)
    if calibration := _calibration(table):
        cell, size = _cells(table)
        if "weight" not in table.colnames and "sigma_e" in table.colnames:
            weight = 1 / (
                floats(table, "e_rms", default=table.meta["shape_noise"] or 0.3, copy=False) ** 2
                + floats(table, "sigma_e", copy=False) ** 2
            )
        for name, values in {"weight": np.ones(1), **calibration}.items():
            sums[name] = np.bincount(cell, weight * values, size)
    return sums


def calibrated_arrays(table: Table) -> SourceArrays:
    """The arrays of a table that has been read. A chunk brings its catalogue's ``meta["sums"]``.

    The response is R (1 + ⟨m⟩)(1 + ⟨m_selection⟩), with R = ⟨response⟩ if the catalogue has one,
    2 (1 − ⟨shape noise²⟩) for a distortion, and otherwise 1. Means are weighted, and taken in each
    redshift bin: one galaxy's own calibration is noisy, and correlated with its shape.
    """
    meta, names = table.meta, set(table.colnames)
    sums = meta.get("sums") or catalogue_sums(table)
    noise = meta["shape_noise"]
    noise_known = _noise_is_known(table)
    relative = "sigma_e" not in names and ("weight" in names or not noise_known)
    if relative:
        variance = sums["scatter"] / sums["rows"] / floats(table, "weight", default=1.0, copy=False)
    elif noise_known:
        variance = (
            floats(table, "e_rms", default=noise, copy=False) ** 2
            + floats(table, "sigma_e", default=0.0, copy=False) ** 2
        )
    else:
        variance = max(np.divide(*sums["intrinsic"]), 0) + floats(table, "sigma_e", copy=False) ** 2
    if not np.all(variance > 0):
        raise InputError(
            "Some shapes have no variance. Give read_sources a positive `shape_noise`."
        )

    response: Any = 2 * (1 - (noise or 0) ** 2) if meta["kind"] == "distortion" else 1.0
    if "weight" in sums:
        filled = np.asarray(sums["weight"]) > 0
        total = np.where(filled, sums["weight"], 1)
        mean = {name: np.asarray(sums[name]) / total for name in _calibration(table[:0])}
        if "e_rms" in mean and meta["kind"] == "distortion":
            response = 2 * (1 - mean["e_rms"])
        response = mean.get("response", response) + mean.get("r_selection", 0)
        response = response * (1 + mean.get("m", 0)) * (1 + mean.get("m_selection", 0))
        response = np.broadcast_to(response, total.shape)[_cells(table)[0]]

    z = z_err = z_bin = nz = None
    if "nz" in meta:
        # A bin that holds no source is left out, or the cuts might keep it as the furthest.
        used = np.asarray(sums["in_bin"]) > 0
        z_bin = (np.cumsum(used) - 1)[_cells(table)[0]]
        labels = itertools.compress(sorted(meta["nz"], key=int), used)
        bins = [meta["nz"][label] for label in labels]
        nz = [
            (np.array(b["z"]), np.divide(b["probability"], np.sum(b["probability"]))) for b in bins
        ]
    else:
        z = _for_kernels(floats(table, "z", copy=False))
        if "z_err" in sums and sums["z_err"][1]:
            given = floats(table, "z_err", copy=False)
            z_err = np.where(np.isnan(given), np.divide(*sums["z_err"]), given)
    e1, e2 = _corrected_shapes(table)
    sign_1, sign_2 = AXIS_SIGNS[meta["x_axis"]]
    return SourceArrays(
        ra=_for_kernels(floats(table, "ra", copy=False)),
        dec=_for_kernels(floats(table, "dec", copy=False)),
        e1=_for_kernels(e1 if sign_1 > 0 else -e1),
        e2=_for_kernels(e2 if sign_2 > 0 else -e2),
        weight=np.full(len(table), 1 / variance),
        response=np.full(len(table), response),
        z=z,
        z_err=z_err,
        z_bin=z_bin,
        nz=nz,
        relative_weights=relative,
        kind=meta["kind"],
    )


def _noise_is_known(table: Table) -> bool:
    return table.meta["shape_noise"] is not None or "e_rms" in table.colnames


def _for_kernels(values: Array) -> Array:
    return np.require(values, requirements=("C", "W", "A"))


def _corrected_shapes(table: Table) -> tuple[Array, Array]:
    """e − c, in the catalogue's own frame, which is the one in which c was measured."""
    e1, e2 = (
        floats(table, e, copy=False) - floats(table, c, copy=False)
        if c in table.colnames
        else floats(table, e, copy=False)
        for e, c in (("e1", "c1"), ("e2", "c2"))
    )
    return e1, e2


def _calibration(table: Table) -> dict[str, Array]:
    """The quantities whose means make up the response; for ``e_rms``, that is its square."""
    names = ("m", "m_selection", "response", "r_selection", "e_rms")
    values = {name: floats(table, name, copy=False) for name in names if name in table.colnames}
    if "e_rms" in values:
        values["e_rms"] = values["e_rms"] ** 2
    if {"r11", "r22"} <= set(table.colnames):
        values["response"] = (
            floats(table, "r11", copy=False) + floats(table, "r22", copy=False)
        ) / 2
    return values


def _cells(table: Table) -> tuple[NDArray[np.intp], int]:
    """Each source's redshift bin or slice, counted from 0, and how many there are."""
    if "nz" in table.meta:
        labels = sorted(map(int, table.meta["nz"]))
        return np.searchsorted(labels, floats(table, "z_bin", copy=False)), len(labels)
    slices = np.ceil(
        floats(table, "z", copy=False) / _SLICE - 1e-4
    )  # Upper edges are included, as in KiDS.
    return slices.clip(0, _SLICES - 1).astype(np.intp), _SLICES
