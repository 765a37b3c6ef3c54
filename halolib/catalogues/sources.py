"""The reader for catalogues of galaxy shapes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.table import Table

from halolib.catalogues.cleaning import (
    ColumnMap,
    clean,
    drop_unusable,
    judge,
    load_columns,
    require,
)
from halolib.catalogues.columns import FIELDS, find_column, floats
from halolib.catalogues.files import load_table
from halolib.catalogues.presets import Preset, survey_preset
from halolib.catalogues.response import SourceArrays, calibrated_arrays
from halolib.errors import InputError

_NEEDED = ("ra", "dec", "e1", "e2")
_NOISE_AND_CALIBRATION = (
    *("sigma_e", "e_rms", "weight"),
    *("m", "c1", "c2", "response", "r11", "r22", "r_selection"),
)
#: Two rows that agree in all of these are the same galaxy.
IDENTITY = ("ra", "dec", "e1", "e2", "z", "z_bin")
#: Reasons for which a catalogue itself sets rows aside.
BY_CHOICE = ("zero weight", "in no bin", "not selected")
#: The largest component of each kind. Noise takes a measured shape beyond 1, but not this far.
_LARGEST = {"shear": 2.5, "distortion": 4.0}


def read_sources(
    source: Any,
    columns: ColumnMap | None = None,
    *,
    survey: str | None = None,
    kind: str | None = None,
    x_axis: str | None = None,
    shape_noise: float | None = None,
    nz: Any = None,
) -> Table:
    """Read a catalogue of galaxy shapes from a path, a Table or a DataFrame.

    It needs ``ra``, ``dec``, ``e1``, ``e2``, and either ``z`` (with ``z_err`` if known) or
    ``z_bin`` and `nz`. It may have ``sigma_e``, ``weight`` and calibration columns.

    `kind` is "shear" or "distortion", and `x_axis`, "east" or "west", is where the x axis of e1
    and e2 points. Neither has a default: give them, or name a `survey`. `shape_noise` is the
    intrinsic scatter of one component, which a distortion needs. `nz` maps each bin's number to a
    table (or path) of ``z`` and ``n``, the density dn/dz; a lone table serves all sources.

    The shapes are left as they are, and the conventions go in ``meta``. Rows that lack a needed
    value or repeat another are dropped, and counted in ``meta["report"]``.
    """
    options = {"kind": kind, "x_axis": x_axis, "shape_noise": shape_noise}
    table, report = read_part(source, columns, survey, nz, **options)
    judge(report, BY_CHOICE)
    return table


def source_arrays(sources: Any) -> SourceArrays:
    """A table from `read_sources` as plain arrays, in the one convention of the lensing code."""
    return calibrated_arrays(read_sources(sources))


def read_part(
    source: Any, columns: ColumnMap | None, survey: str | None = None, nz: Any = None, **given: Any
) -> tuple[Table, dict[str, Any]]:
    """`read_sources` for part of a catalogue, which may be empty. Returns its report as well."""
    preset = survey_preset(survey) if survey else Preset()
    expected = [*_NEEDED, *preset.columns.values(), *filter(None, (columns or {}).values())]
    table = load_table(source, expected)
    if survey and "report" in table.meta and table.meta.get("survey") == survey:  # Read before.
        preset = replace(preset, columns={}, optional={}, z_edges=(), m=(), selection=())
    fields = (*_NEEDED, "z", "z_err", "z_bin", *_NOISE_AND_CALIBRATION)
    present = {ours: name for ours, name in preset.optional.items() if find_column(table, [name])}
    mapping = {**preset.columns, **present, **(columns or {})}
    table, chosen = load_columns(table, fields, mapping)
    meta = table.meta
    meta.update(_conventions(table, preset, given), **({"survey": survey} if survey else {}))
    if nz is not None:
        meta["nz"] = _distributions(nz, preset)
    require(table, _NEEDED, "sources")

    largest = _LARGEST[meta["kind"]]
    shape = replace(FIELDS["e1"], low=-largest, high=largest)
    narrower = {"e1": shape, "e2": shape, "z": replace(FIELDS["z"], high=9.9)}  # 9.99 means none
    for name in fields:
        if name in table.colnames:
            clean(table, name, narrower.get(name))
    unselected = _apply_preset(table, preset)
    if "weight" in table.colnames:
        unselected["zero weight"] = np.asarray(table["weight"]) == 0
    needed = [*_NEEDED, _redshift_column(table)]
    needed += [name for name in _NOISE_AND_CALIBRATION if name in table.colnames]
    table, report = drop_unusable(table, "sources", chosen, needed, IDENTITY, unselected)
    report["notes"] = []
    if absent := ", ".join(name for ours, name in preset.optional.items() if ours not in mapping):
        report["notes"].append(f"The file lacks {absent}, so what depends on them is not applied.")
    if preset.z_edges and "nz" not in meta:
        report["notes"].append("Without `nz`, photo-zs are taken as exact, which biases masses.")
    if "nz" in meta:
        known = list(map(int, meta["nz"]))
        if not (covered := np.isin(np.asarray(table["z_bin"]), known)).all():
            raise InputError(
                f"Some sources are in z_bin {table['z_bin'][~covered][0]:g}, but `nz` has only "
                f"bins {known}. Add that bin's n(z), or remove its sources."
            )
    return table, report


def _conventions(table: Table, preset: Preset, given: Mapping[str, Any]) -> dict[str, Any]:
    """Each convention from the user, or else from the survey, or else from an earlier reading."""
    found: dict[str, Any] = {}
    for name in ("kind", "x_axis", "shape_noise"):
        choices = (given.get(name), getattr(preset, name), table.meta.get(name))
        found[name] = next((choice for choice in choices if choice is not None), None)
    for name, allowed in (("kind", ("shear", "distortion")), ("x_axis", ("east", "west"))):
        if found[name] not in allowed:
            raise InputError(
                f"`{name}` must be {allowed[0]!r} or {allowed[1]!r}, not {found[name]!r}. "
                "It has no default, as a wrong one spoils the signal: give it to read_sources, "
                "or name a survey."
            )
    if found["shape_noise"] is not None:
        found["shape_noise"] = noise = float(found["shape_noise"])
        if not 0 <= noise < 1:
            raise InputError(
                f"`shape_noise` is the scatter of one component, from 0 to 1, not {noise}."
            )
    elif found["kind"] == "distortion" and not {"e_rms", "response"} & set(table.colnames):
        raise InputError(
            "A distortion needs `shape_noise` (about 0.4), which sets its response to shear."
        )
    return found


def _apply_preset(table: Table, preset: Preset) -> dict[str, np.ndarray]:
    """Add the survey's bins and multiplicative bias, and return the rows that it does not use."""
    unselected = {}
    if preset.optional.get("selected") and "selected" in table.colnames:
        unselected["not selected"] = floats(table, "selected") != 1
    if preset.z_edges and "z" in table.colnames:
        # Z_B comes in steps of 0.01 as float32, in which 0.3 lies just above the edge at 0.3.
        index = np.digitize(floats(table, "z").round(5), preset.z_edges, right=True)
        table["z_bin"] = np.take([-1, *preset.bins, -1], index)
    if preset.bins:
        require(table, ["z_bin"], "sources")
        bins = floats(table, "z_bin")
        unselected["in no bin"] = ~np.isin(bins, preset.bins)
        if preset.m and "m" not in table.colnames:
            table["m"] = np.interp(bins, preset.bins, preset.m)
    terms = [
        factor * ((floats(table, name) - edge) / width < 1) / abs(width)
        for name, edge, width, factor in preset.selection
        if name in table.colnames
    ]
    if terms:
        table["m_selection"] = sum(terms)
    return unselected


def _redshift_column(table: Table) -> str:
    """The column that gives redshifts: z_bin if there are distributions, and otherwise z."""
    if "nz" not in table.meta:
        if "z_bin" in table.colnames and "z" not in table.colnames:
            raise InputError("Sources in redshift bins need nz={bin: table of z and n, ...}.")
        require(table, ["z"], "sources")
        return "z"
    if "z_bin" not in table.colnames and len(table.meta["nz"]) == 1:
        table["z_bin"] = np.full(len(table), float(*table.meta["nz"]))
    require(table, ["z_bin"], "sources")
    return "z_bin"


def _by_bin(table: Table) -> dict[int, Any]:
    """A lone n(z), or the bins of a table with Z_MID, BIN1, BIN2..., as surveys publish them."""
    bins = {int(name[3:]): name for name in table.colnames if re.fullmatch(r"BIN\d+", name)}
    if bins and "Z_MID" in table.colnames:
        return {label: {"z": table["Z_MID"], "n": table[name]} for label, name in bins.items()}
    return {0: table}


def _distributions(nz: Any, preset: Preset) -> dict[str, dict[str, list[float]]]:
    """Each bin's redshifts and their probabilities, as plain lists that any header can hold."""
    if isinstance(nz, list | tuple):
        nz = dict(enumerate(nz))
    elif not isinstance(nz, Mapping) or "z" in nz:
        nz = _by_bin(load_table(nz, ("z", "n", "Z_MID", "BIN1")))
    try:
        tables = {int(label): table for label, table in nz.items()}
    except ValueError as error:
        raise InputError(f"The keys of `nz` must be bin numbers, not {list(nz)}.") from error
    if preset.bins and len(tables) == len(preset.bins):  # Counted from 0 or from 1, it is the same.
        tables = dict(zip(map(int, preset.bins), map(tables.get, sorted(tables)), strict=True))
    result = {}
    for label, source in tables.items():
        table = load_columns(source, ("z", "n"), None)[0]
        if not {"z", "n"} <= set(table.colnames):
            raise InputError(
                f"The n(z) of bin {label} has the columns {table.colnames}. Name them z, for the "
                "middle of each step in redshift, and n."
            )
        table = table[np.argsort(floats(table, "z"))]
        z, n = floats(table, "z"), floats(table, "n")
        if not (np.all((z >= 0) & (z <= FIELDS["z"].high) & (n >= 0)) and 0 < n.sum() < np.inf):
            raise InputError(
                f"The n(z) of bin {label} must have z from 0 to {FIELDS['z'].high:g}, "
                "and n that is never negative or missing, and not all 0."
            )
        n = n * np.gradient(z) if np.ptp(z) else n
        result[str(label)] = {"z": z.tolist(), "probability": (n / n.sum()).tolist()}
    return result
