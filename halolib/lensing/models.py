"""Mass–observable relations: what gives each lens its mass.

A proxy is any column of the lens table, and enters through its logarithm. A column whose name
begins with "log" is a logarithm already, and so is its pivot. The redshift ``z`` enters as 1 + z.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import astropy.units as u
import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array, Mask
from halolib.catalogues.columns import find_column, floats, is_logarithm
from halolib.errors import HalolibWarning, InputError

_TYPICAL_LOG_MASS = 13.5


@dataclass(frozen=True)
class Relation:
    """A model tied to a table of lenses.

    `predict` takes the parameters to each lens's log mass (NaN if it is left out) and to the
    derivatives of those, indexed [lens, parameter]. A fit tries each of the `starts`. Adding
    `level` to the parameters multiplies every mass by ten.
    """

    names: tuple[str, ...]
    starts: Sequence[Array]
    level: Array
    predict: Callable[[Array], tuple[Array, Array]]

    def restricted(self, where: Mask, others: Array) -> "Relation":
        """The relation for the lenses in `where`, with all the rest held at the masses `others`."""

        def predict(values: Array) -> tuple[Array, Array]:
            log_mass, derivatives = self.predict(values)
            mine = where & np.isfinite(log_mass)
            return np.where(mine, log_mass, others), np.where(mine[:, None], derivatives, 0)

        return replace(self, predict=predict)


class MassModel(Protocol):
    """Anything that can give a table of lenses their masses."""

    def bind(self, lenses: Table) -> Relation:
        """The model's relation for these lenses."""


def predict_masses(model: MassModel, values: Mapping[str, float], lenses: Table) -> Array:
    """The log mass that a `model` with these parameter `values` gives each of any `lenses`."""
    relation = model.bind(lenses)
    return relation.predict(np.array([values[name] for name in relation.names]))[0]


def _logarithm(name: str, values: ArrayLike) -> Array:
    values = np.asarray(values, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        log = values if is_logarithm(name) else np.log10(values + (name.lower() == "z"))
    return np.where(np.isfinite(log), log, np.nan)


def _in_column_unit(lenses: Table, name: str, values: ArrayLike) -> tuple[Array, Array]:
    """A proxy column, and a pivot or bin edges for it, in one unit."""
    if (found := find_column(lenses, [name])) is None:
        raise InputError(f"The lenses have no column {name!r}. They have {lenses.colnames}.")
    if isinstance(values, u.Quantity):
        values = values.to_value(lenses[found].unit or values.unit)
    return floats(lenses, name), np.asarray(values, float)


def _log_ratio(lenses: Table, name: str, pivot: ArrayLike) -> Array:
    """log(x/pivot) for each lens, NaN where x is missing or not positive."""
    column, log_pivot = (_logarithm(name, x) for x in _in_column_unit(lenses, name, pivot))
    if np.isnan(log_pivot) or (is_logarithm(name) and abs(log_pivot) > 100):
        raise InputError(
            f"The pivot of {name!r} must be a typical value of that column, not {pivot!s}."
        )
    if np.isnan(column).all():
        raise InputError(f"No lens has a usable value of {name!r}.")
    if missing := np.isnan(column).sum():
        message = (
            f"{missing} lenses are left out, because their {name!r} is missing or not positive."
        )
        warnings.warn(message, HalolibWarning, stacklevel=5)
    return column - log_pivot


def _linear(names: Sequence[str], design: Array, offset: Array, level: Array) -> Relation:
    """log M = offset + design · parameters."""
    start = (_TYPICAL_LOG_MASS - np.nanmedian(offset)) * level
    return Relation(tuple(names), [start], level, lambda values: (offset + design @ values, design))


@dataclass(frozen=True, init=False)
class PowerLaw:
    """M = M_p Π (x/pivot)^α, with a pivot for each proxy column: ``PowerLaw(luminosity=2e11)``.

    The parameters are ``log_mass``, which is log M_p, and each α under its column's name.
    ``PowerLaw()`` gives all lenses one mass.
    """

    pivots: dict[str, float]
    fixed: dict[str, float]

    def __init__(self, /, **pivots: float) -> None:
        if "log_mass" in pivots:
            raise InputError("'log_mass' names the fitted amplitude: rename that column to use it.")
        object.__setattr__(self, "pivots", pivots)
        object.__setattr__(self, "fixed", {})

    def fixing(self, /, **slopes: float) -> "PowerLaw":
        """The same model with some of its slopes held at the given values."""
        if unknown := slopes.keys() - self.pivots.keys():
            raise InputError(f"Only a proxy's slope can be fixed, and {unknown} has no pivot.")
        model = PowerLaw(**self.pivots)
        model.fixed.update(self.fixed | slopes)
        return model

    def bind(self, lenses: Table) -> Relation:
        """The model's relation for these lenses."""
        logs = {name: _log_ratio(lenses, name, pivot) for name, pivot in self.pivots.items()}
        free = [name for name in logs if name not in self.fixed]
        offset = sum(
            (self.fixed.get(name, 0) * x for name, x in logs.items()), np.zeros(len(lenses))
        )
        design = np.column_stack([np.ones(len(lenses)), *(logs[name] for name in free)])
        return _linear(["log_mass", *free], design, offset, np.eye(1 + len(free))[0])


@dataclass(frozen=True)
class Binned:
    """One mass for each bin of a `proxy`, all fitted together (Han 5.2).

    The parameters are ``bin_0``, ``bin_1`` and so on, for the bins that hold a lens. Each is a log
    mass or, with `per`, the log of the mass over that column: a mass-to-light ratio, say. Bins
    include their lower edge, and lenses outside them are left out.
    """

    proxy: str
    edges: ArrayLike
    per: str | None = None

    def members(self, lenses: Table) -> Mask:
        """Whether each lens is in each bin, indexed [lens, bin]."""
        column, edges = _in_column_unit(lenses, self.proxy, self.edges)
        if edges.ndim != 1 or len(edges) < 2 or not np.all(np.diff(edges) > 0):
            raise InputError(f"Bin edges must be two or more rising numbers, not {edges}.")
        return (column[:, None] >= edges[:-1]) & (column[:, None] < edges[1:])

    def bind(self, lenses: Table) -> Relation:
        """The model's relation for these lenses."""
        members = self.members(lenses)
        filled = np.flatnonzero(members.any(axis=0))
        if not len(filled):
            raise InputError(f"No lens has a {self.proxy!r} between the bin edges {self.edges!s}.")
        offset = np.where(members.any(axis=1), 0, np.nan)
        if self.per:
            offset += _log_ratio(lenses, self.per, 0 if is_logarithm(self.per) else 1)
        design = members[:, filled].astype(float)
        return _linear([f"bin_{i}" for i in filled], design, offset, np.ones(len(filled)))


@dataclass(frozen=True)
class BrokenPowerLaw:
    """M = M_p (x/pivot) min(x/x_b, 1)^b: a ratio M/x that levels off above a break (Han 5.3).

    The parameters are ``log_mass`` (log M_p), ``log_break`` (log x_b/pivot) and ``slope`` (b).
    """

    proxy: str
    pivot: float

    def bind(self, lenses: Table) -> Relation:
        """The model's relation for these lenses."""
        x = _log_ratio(lenses, self.proxy, self.pivot)

        def predict(values: Array) -> tuple[Array, Array]:
            log_mass, log_break, slope = values
            below = np.minimum(x - log_break, 0)
            derivatives = np.column_stack([np.ones_like(x), -slope * (below < 0), below])
            return log_mass + x + slope * below, derivatives

        level = _TYPICAL_LOG_MASS - np.nanmedian(x)
        starts = [np.array([level, at, 0.5]) for at in np.nanpercentile(x, [50, 20, 80, 95])]
        return Relation(("log_mass", "log_break", "slope"), starts, np.eye(3)[0], predict)
