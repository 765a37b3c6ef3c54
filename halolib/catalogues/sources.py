"""The reader for catalogues of galaxy shapes."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from halolib.arrays import Array
from halolib.catalogues.checked import is_checked, remember
from halolib.catalogues.cleaning import (
    ColumnMap,
    clean,
    drop_unusable,
    judge,
    load_columns,
    require,
)
from halolib.catalogues.columns import FIELDS, find_column, floats
from halolib.catalogues.faulty_shapes import failed_shapes, near_repeats
from halolib.catalogues.files import load_table
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.large_files import LargeFile, open_large, row_ranges
from halolib.catalogues.mean_shape import MeanShape
from halolib.catalogues.presets import Preset, survey_preset
from halolib.catalogues.redshifts import read_distributions
from halolib.catalogues.response import AXIS_SIGNS, SourceArrays, calibrated_arrays
from halolib.errors import InputError, advice
from halolib.progress import progress_bar
from halolib.published.tables import published_table

_NEEDED = ("ra", "dec", "e1", "e2")
_NOISE = ("sigma_e", "e_rms", "weight")
_CALIBRATION = ("m", "c1", "c2", "response", "r11", "r22", "r_selection")
_FIELDS = (*_NEEDED, "z", "z_err", "z_bin", *_NOISE, *_CALIBRATION)
#: Two rows that agree in all of these are the same galaxy.
IDENTITY = ("ra", "dec", "e1", "e2", "z", "z_bin")
#: Reasons for which a catalogue itself sets rows aside.
BY_CHOICE = ("zero weight", "in no bin", "not selected", "e1 = e2 = 0")
#: The largest component of each kind. Noise takes a measured shape beyond 1, but not this far.
_LARGEST = {"shear": 2.5, "distortion": 4.0}
_SCAN_ROWS = 2**19


def read_sources(
    source: Any,
    columns: ColumnMap | None = None,
    *,
    survey: str | None = None,
    kind: str | None = None,
    x_axis: str | None = None,
    shape_noise: float | None = None,
    nz: Any = None,
    footprint: Footprint | None = None,
    table: str | int | None = None,
    missing: Any = (),
) -> Table:
    """Read a catalogue of galaxy shapes.

    Parameters
    ----------
    source : path, Table or DataFrame
        It needs ``ra`` and ``dec`` in degrees, ``e1``, ``e2``, and either ``z`` (with ``z_err`` if
        known) or ``z_bin`` and `nz`. It may have ``sigma_e``, ``weight`` and calibration columns.
    columns : dict, optional
        Our name for a column, and the file's.
    survey : str, optional
        A preset, such as "kids-1000", which sets the columns, conventions and calibration.
    kind : {"shear", "distortion"}
        What the shapes are. It has no default.
    x_axis : {"east", "west", "north", "south"}
        Where the x axis points, along which e1 is positive. The y axis is north for the first two
        and east for the others. It has no default.
    shape_noise : float, optional
        The intrinsic scatter of one component, which a distortion needs.
    nz : dict, list, Table or path, optional
        For each bin's number, a table or file of ``z`` and ``n``, the density dn/dz. A lone table
        serves all sources, unless it has a column for each bin.
    footprint : Footprint, optional
        Keep only this part of the sky, and only the columns that are used. A FITS, Parquet or HDF5
        file of any size then takes only the memory of what is kept.
    table : str or int, optional
        The extension of a FITS file, or the path in an HDF5 file.
    missing : value, list or dict, optional
        What the file writes for a missing value, as for `read_galaxies`.

    Returns
    -------
    astropy.table.Table
        The shapes as they were, with their conventions in ``meta``. Rows that lack a needed value,
        have e1 = e2 = 0 or repeat another are dropped, and counted in ``meta["report"]``.

    Examples
    --------
    >>> shapes = {"ra": [10.0], "dec": [0.0], "e1": [0.1], "e2": [-0.2], "z": [0.8]}
    >>> read_sources(shapes, kind="shear", x_axis="west").meta["x_axis"]
    'west'
    """
    reader = SourceReader(columns, survey, kind, x_axis, shape_noise, nz, table, missing)
    if footprint is None:
        whole, chosen, preset = reader.named(source)
        mean = MeanShape(preset)
        mean.add(whole)
    else:
        whole, chosen, preset, mean = _within(footprint, source, reader)
    sources, report = reader.checked(whole, chosen, preset)
    judge(report, BY_CHOICE)
    mean.apply(sources)
    remember(sources, "sources", _conventions(sources))
    return sources


def source_arrays(sources: Any) -> SourceArrays:
    """Sources as plain arrays, in the one convention of the lensing code.

    Parameters
    ----------
    sources : astropy.table.Table
        From `read_sources`. It is checked again only if it has changed since.

    Returns
    -------
    SourceArrays
        ``ra``, ``dec``, ``e1`` and ``e2`` with the x axis east and the additive bias removed, each
        source's inverse variance ``weight`` and its ``response`` to shear, and the redshifts.
    """
    if not (isinstance(sources, Table) and is_checked(sources, "sources", _conventions(sources))):
        sources = read_sources(sources)
    return calibrated_arrays(sources)


def with_shapes(sources: Table, e1: Array, e2: Array) -> Table:
    """A table that has been read, with other shapes. If they are sound, it needs no new check."""
    changed = sources.copy(copy_data=False)
    changed.replace_column("e1", e1, copy=False)
    changed.replace_column("e2", e2, copy=False)
    changed.meta = dict(sources.meta)
    largest = _LARGEST[sources.meta["kind"]]
    if np.all((np.abs(e1) < largest) & (np.abs(e2) < largest) & (e1 != 0)):
        remember(changed, "sources", _conventions(changed))
    return changed


def _conventions(sources: Table) -> str:
    stated = [sources.meta.get(name) for name in ("kind", "x_axis", "shape_noise")]
    return repr([*stated, *sources.meta.get("nz", ())])


@dataclass(frozen=True)
class SourceReader:
    """The arguments of `read_sources`, and its steps for any part of a catalogue."""

    columns: ColumnMap | None
    survey: str | None
    kind: str | None
    x_axis: str | None
    shape_noise: float | None
    nz: Any
    table: str | int | None
    missing: Any

    @property
    def preset(self) -> Preset:
        """The survey's conventions."""
        return survey_preset(self.survey) if self.survey else Preset()

    @property
    def expected(self) -> list[str]:
        """Names by which to know the table of shapes among others."""
        mapped = filter(None, (self.columns or {}).values())
        return [*_NEEDED, *self.preset.columns.values(), *mapped]

    def named(self, source: Any) -> tuple[Table, dict[str, str], Preset]:
        """The table with our names and conventions, its own names, and what is left to apply."""
        table, preset = load_table(source, self.expected, table=self.table), self.preset
        if self.survey and "report" in table.meta and table.meta.get("survey") == self.survey:
            preset = Preset(preset.kind, preset.x_axis, preset.shape_noise, bins=preset.bins)
        present = {
            ours: name for ours, name in preset.optional.items() if find_column(table, [name])
        }
        mapping = {**preset.columns, **present, **(self.columns or {})}
        table, chosen = load_columns(table, _FIELDS, mapping, missing=self.missing)
        self._set_conventions(table, preset)
        require(table, _NEEDED, "sources")
        return table, chosen, preset

    def used_columns(self, file: LargeFile) -> list[str]:
        """The file's names for the columns that matter. A mistake shows in its first rows."""
        if not (rows := sum(file.blocks)):
            raise InputError("The table of sources has no rows.")
        head = file.read(slice(0, min(rows, 100)), file.names)
        used = {*self.named(head)[1].values(), "m_selection"}
        used.update(filter(None, (self.columns or {}).values()))
        return [name for name in file.names if name in used]

    def checked(
        self, table: Table, chosen: dict[str, str], preset: Preset
    ) -> tuple[Table, dict[str, Any]]:
        """The usable rows of what `named` gave, which may be none, and a report."""
        meta, earlier = table.meta, table.meta.get("report")
        if self.nz is not None:
            meta["nz"] = read_distributions(self.nz, preset.bins)
        elif preset.nz and "nz" not in meta:
            meta["nz"] = read_distributions(published_table(preset.nz), preset.bins)

        largest = _LARGEST[meta["kind"]]
        shape = replace(FIELDS["e1"], low=-largest, high=largest)
        narrower = {"e1": shape, "e2": shape, "z": replace(FIELDS["z"], high=9.9)}  # 9.99 is none
        for name in _FIELDS:
            if name in table.colnames:
                clean(table, name, narrower.get(name))
        unselected = _apply_preset(table, preset)
        if "weight" in table.colnames:
            unselected["zero weight"] = np.asarray(table["weight"]) == 0
        unselected["e1 = e2 = 0"] = failed_shapes(table)
        needed = [*_NEEDED, _redshift_column(table)]
        needed += [name for name in (*_NOISE, *_CALIBRATION) if name in table.colnames]
        table, report = drop_unusable(table, "sources", chosen, needed, IDENTITY, unselected)

        is_new = not isinstance(earlier, dict) or earlier.get("kept") != report["read"]
        if is_new and (repeats := near_repeats(table)).any():
            table = table[~repeats]
            report["dropped"]["repeated"] = report["dropped"].get("repeated", 0) + int(
                repeats.sum()
            )
            report["kept"] = len(table)
            table.meta["report"] = report
        report["notes"] = []
        mapped = {*chosen, *(self.columns or {})}
        if absent := ", ".join(
            name for ours, name in preset.optional.items() if ours not in mapped
        ):
            report["notes"].append(
                f"The file lacks {absent}, so what depends on them is not applied."
            )
        _require_distributions(table)
        return table, report

    def _set_conventions(self, table: Table, preset: Preset) -> None:
        """Take each from the user, or else from the survey, or else from an earlier reading."""
        meta = table.meta
        for name in ("kind", "x_axis", "shape_noise"):
            choices = (getattr(self, name), getattr(preset, name), meta.get(name))
            meta[name] = next((choice for choice in choices if choice is not None), None)
        if self.survey:
            meta["survey"] = self.survey
        if self.survey and meta["x_axis"] is None:
            raise InputError(
                f"Catalogues of {self.survey} shapes differ in their axes, and the wrong one "
                f"erases the signal. Give {advice('x_axis', 'north', shapes=True)} if e1 > 0 is "
                "north–south, as in the catalogue that Han et al. used, or 'east' if it is not."
            )
        for name, allowed in (("kind", _LARGEST), ("x_axis", AXIS_SIGNS)):
            if meta[name] not in allowed:
                raise InputError(
                    f"`{name}` must be {' or '.join(map(repr, allowed))}, not {meta[name]!r}. It "
                    "has no default, as a wrong one spoils the signal. Give it, or name a survey, "
                    f"as in {advice('survey', 'kids-1000', shapes=True)}."
                )
        if meta["shape_noise"] is not None:
            meta["shape_noise"] = noise = float(meta["shape_noise"])
            if not 0 <= noise < 1:
                raise InputError(
                    f"`shape_noise` is the scatter of one component, from 0 to 1, not {noise}."
                )
        elif meta["kind"] == "distortion" and not {"e_rms", "response"} & set(table.colnames):
            raise InputError(
                "A distortion needs `shape_noise` (about 0.4), which sets its response to shear."
            )


@dataclass(frozen=True)
class _Selection:
    """What `SourceReader.named` gives for part of the sky, and the `mean` shape of all the sky."""

    table: Table
    chosen: dict[str, str]
    preset: Preset
    mean: MeanShape

    @classmethod
    def of(cls, source: Any, footprint: Footprint, reader: SourceReader) -> "_Selection":
        table, chosen, preset = reader.named(source)
        mean = MeanShape(preset)
        mean.add(table)
        table.keep_columns([name for name in table.colnames if name in (*chosen, "m_selection")])
        ra, dec = floats(table, "ra", copy=False), floats(table, "dec", copy=False)
        return cls(table[np.flatnonzero(footprint.contains(ra, dec))], chosen, preset, mean)


def _selections(source: Any, footprint: Footprint, reader: SourceReader) -> list[_Selection]:
    """One for each range of a file's rows; or one in all, if the source cannot be split."""
    if not isinstance(source, str | os.PathLike):
        return [_Selection.of(source, footprint, reader)]
    path = Path(source).expanduser()
    with open_large(path, reader.expected, reader.table) as file:
        if file:
            names, ranges = reader.used_columns(file), row_ranges(file.blocks, _SCAN_ROWS)

            def select(rows: slice) -> _Selection:
                return _Selection.of(file.read(rows, names), footprint, reader)

            with ThreadPoolExecutor(file.readers) as pool:
                parts = pool.map(select, ranges)
                return list(progress_bar(f"Reading {path.name}", parts, len(ranges)))
    return [_Selection.of(source, footprint, reader)]


def _within(
    footprint: Footprint, source: Any, reader: SourceReader
) -> tuple[Table, dict[str, str], Preset, MeanShape]:
    """What `SourceReader.named` gives, for part of the sky, and the mean shape of the whole."""
    first, *rest = _selections(source, footprint, reader)
    for part in rest:
        first.mean.merge(part.mean)
    kept = [part.table for part in (first, *rest)]
    if not any(map(len, kept)):
        raise InputError(
            f"No source lies in the sky that is needed, {footprint.summary}. "
            "Check that the shapes and the lenses cover the same fields."
        )
    meta = kept[0].meta
    for table in kept:
        table.meta = {}
    whole = vstack(kept)
    whole.meta = meta
    return whole, first.chosen, first.preset, first.mean


def _apply_preset(table: Table, preset: Preset) -> dict[str, np.ndarray]:
    """Add the survey's bins and calibration, and return the rows that it does not use."""
    unselected = {}
    if preset.optional.get("selected") and "selected" in table.colnames:
        unselected["not selected"] = floats(table, "selected") != 1
    if preset.bins:
        if not (preset.z_edges and "z" in table.colnames):
            require(table, ["z_bin"], "sources")
        index = preset.bin_index(table)
        unselected["in no bin"] = index == len(preset.bins)
        if preset.z_edges:
            table["z_bin"] = np.take([*preset.bins, -1], index)
        if preset.m and "m" not in table.colnames:
            table["m"] = np.take([*preset.m, 0], index)
    if preset.c_is_shear:
        e_rms = floats(table, "e_rms", default=table.meta["shape_noise"])
        for name in {"c1", "c2"} & set(table.colnames):
            table[name] = table[name] * 2 * (1 - e_rms**2)
    terms = [
        bias.factor * ((floats(table, bias.column) - bias.edge) / bias.width < 1) / abs(bias.width)
        for bias in preset.selection
        if bias.column in table.colnames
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
        (label,) = table.meta["nz"]
        table["z_bin"] = np.full(len(table), float(label))
    require(table, ["z_bin"], "sources")
    return "z_bin"


def _require_distributions(table: Table) -> None:
    if "nz" in table.meta:
        known = list(map(int, table.meta["nz"]))
        if not (covered := np.isin(np.asarray(table["z_bin"]), known)).all():
            raise InputError(
                f"Some sources are in z_bin {table['z_bin'][~covered][0]:g}, but `nz` has only "
                f"bins {known}. Add that bin's n(z), or remove its sources."
            )
