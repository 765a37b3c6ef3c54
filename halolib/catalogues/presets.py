"""The conventions of shear surveys, from the table data/shear_surveys.ecsv."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from halolib.catalogues.columns import floats
from halolib.catalogues.text import simplified
from halolib.errors import InputError
from halolib.paths import resource


class SelectionBias(NamedTuple):
    """A cut at `edge` adds to m `factor` times the density of sources within `width` of it."""

    column: str
    edge: float
    width: float
    factor: float


@dataclass(frozen=True)
class Preset:
    """One row of the table, whose header explains each field. The default is no survey at all."""

    kind: str | None = None
    x_axis: str | None = None
    shape_noise: float | None = None
    columns: dict[str, str] = field(default_factory=dict)
    optional: dict[str, str] = field(default_factory=dict)
    bins: tuple[float, ...] = ()
    z_edges: tuple[float, ...] = ()
    m: tuple[float, ...] = ()
    selection: tuple[SelectionBias, ...] = ()
    subtract_mean: bool = False
    c_is_shear: bool = False
    nz: str | None = None

    def bin_index(self, table: Table) -> NDArray[np.intp]:
        """Each source's place among the `bins`. It is their number for a source in none."""
        if self.z_edges and "z" in table.colnames:
            # Z_B comes in steps of 0.01 as float32, in which 0.3 lies just above the edge at 0.3.
            z, passed = floats(table, "z", copy=False), np.zeros(len(table), np.int8)
            for edge in self.z_edges:
                passed += z > edge + 5e-6
            return np.take([len(self.bins), *range(len(self.bins) + 1)], passed)
        labels = floats(table, "z_bin", copy=False)
        return np.where(
            np.isin(labels, self.bins), np.searchsorted(self.bins, labels), len(self.bins)
        )


@functools.cache
def survey_preset(survey: str) -> Preset:
    """The conventions of a survey, by a name such as "kids-1000" or "DES Y3"."""
    table = Table.read(resource("data", "shear_surveys.ecsv"), encoding="utf-8")
    rows = [row for row in table if simplified(row["survey"]) == simplified(survey)]
    if not rows:
        raise InputError(
            f"There is no survey {survey!r}. Choose from {', '.join(table['survey'])}."
        )
    cells = {
        name: "" if cell is np.ma.masked else str(cell) for name, cell in dict(rows[0]).items()
    }
    selection = [word.split(":") for word in cells["selection"].split()]
    return Preset(
        kind=cells["kind"],
        x_axis=None if cells["x_axis"] == "varies" else cells["x_axis"],
        shape_noise=float(cells["shape_noise"]) if cells["shape_noise"] else None,
        columns=dict(word.split("=") for word in cells["columns"].split()),
        optional=dict(word.split("=") for word in cells["optional"].split()),
        bins=tuple(map(float, cells["bins"].split())),
        z_edges=tuple(map(float, cells["z_edges"].split())),
        m=tuple(map(float, cells["m"].split())),
        selection=tuple(SelectionBias(name, *map(float, numbers)) for name, *numbers in selection),
        subtract_mean=cells["additive"] == "mean",
        c_is_shear=cells["additive"] == "shear",
        nz=cells["nz"] or None,
    )
