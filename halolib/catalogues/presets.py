"""The conventions of shear surveys, from the table data/shear_surveys.ecsv."""

from dataclasses import dataclass, field

import numpy as np
from astropy.table import Table

from halolib.catalogues.text import simplified
from halolib.errors import InputError
from halolib.paths import resource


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
    selection: tuple[tuple[str, float, float, float], ...] = ()


def survey_preset(survey: str) -> Preset:
    """The conventions of a survey, by a name such as "kids-1000" or "DES Y3"."""
    table = Table.read(resource("data", "shear_surveys.ecsv"), encoding="utf-8")
    rows = [row for row in table if simplified(row["survey"]) == simplified(survey)]
    if not rows:
        raise InputError(
            f"There is no survey {survey!r}. Choose from {', '.join(table['survey'])}."
        )
    words: dict[str, list[str]] = {
        name: [] if cell is np.ma.masked else cell.split() for name, cell in dict(rows[0]).items()
    }
    numbers = {name: tuple(map(float, words[name])) for name in ("bins", "z_edges", "m")}
    selection = [word.split(":") for word in words["selection"]]
    return Preset(
        kind=words["kind"][0],
        x_axis=words["x_axis"][0],
        shape_noise=float(words["shape_noise"][0]) if words["shape_noise"] else None,
        columns=dict(word.split("=") for word in words["columns"]),
        optional=dict(word.split("=") for word in words["optional"]),
        selection=tuple((name, float(a), float(b), float(m)) for name, a, b, m in selection),
        **numbers,
    )
