"""Mass–observable relations: what gives each lens its mass.

A proxy is any column of the lens table, and enters through its logarithm. A column whose name
begins with "log" is a logarithm already, and so is its pivot. The redshift ``z`` enters as 1 + z.
A pivot or a bin's edge is a Quantity, or a number in the column's own unit.
"""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import astropy.units as u
import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array, Mask
from halolib.catalogues.columns import find_column, floats, is_logarithm, project_unit
from halolib.catalogues.units import without_h
from halolib.cosmology import stated_cosmology
from halolib.errors import HalolibWarning, InputError
from halolib.published.power_law import log_ratio, power_law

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
        return replace(self, predict=functools.partial(self._predict_for, where, others))

    def _predict_for(self, where: Mask, others: Array, values: Array) -> tuple[Array, Array]:
        log_mass, derivatives = self.predict(values)
        mine = where & np.isfinite(log_mass)
        return np.where(mine, log_mass, others), np.where(mine[:, None], derivatives, 0)


class MassModel(Protocol):
    """Anything that can give a table of lenses their masses."""

    def bind(self, lenses: Table) -> Relation:
        """The model's relation for these lenses."""


def predict_masses(model: MassModel, values: Mapping[str, float], lenses: Table) -> Array:
    """The log mass that a `model` with these parameter `values` gives each of any `lenses`."""
    relation = model.bind(lenses)
    return relation.predict(np.array([values[name] for name in relation.names]))[0]


def chosen_lenses(lenses: Table, where: ArrayLike | None) -> Mask:
    """A user's choice of lenses, checked. None is all of them."""
    chosen = np.ones(len(lenses), bool) if where is None else np.ma.filled(where, False)
    if chosen.dtype != bool or chosen.shape != (len(lenses),):
        raise InputError(f"where needs True or False for each of the {len(lenses)} lenses.")
    return chosen


def _in_one_unit(lenses: Table, name: str, values: ArrayLike) -> tuple[Array, Array]:
    """A proxy column, and a pivot or bin edges for it, both in the project's unit."""
    if (found := find_column(lenses, [name])) is None:
        raise InputError(f"The lenses have no column {name!r}. They have {lenses.colnames}.")
    column, unit = floats(lenses, found), project_unit(lenses, found)
    own = lenses[found].unit
    if isinstance(values, u.Quantity):
        try:
            values = without_h(values, stated_cosmology(lenses), f"The pivot of {name!r}")
            if is_logarithm(name):  # the only logarithms whose unit is known are those of masses
                return column, np.asarray(values.to_value(u.dex(u.Msun)))
            numbers = np.asarray(values.to_value(unit or own or values.unit))
        except u.UnitsError as error:
            raise InputError(
                f"{values} is not in a unit of the column {name!r}. Give plain numbers in that "
                "column's unit."
            ) from error
        if own is None and _far_apart(column, numbers):
            raise InputError(
                f"The column {name!r} has no unit, and its values are nowhere near {values}. Give "
                "the column its unit, or give plain numbers."
            )
        return column, numbers
    numbers = np.asarray(values, float)
    if unit is None or own is None or own == unit or not own.is_equivalent(unit):
        return column, numbers
    numbers = np.asarray(own.to(unit, numbers))
    if numbers.max() < np.nanmin(column) or numbers.min() > np.nanmax(column):
        raise InputError(
            f"The column {name!r} is in {own}, and {values} {own} is outside its range. Give the "
            "pivot or edges with their unit."
        )
    return column, numbers


def _far_apart(column: Array, numbers: Array) -> bool:
    """Whether all the `numbers` are a hundredfold above, or below, the positive values."""
    values = column[column > 0]
    if not values.size:
        return False
    return bool(numbers.min() > 100 * values.max() or numbers.max() < values.min() / 100)


def _log_ratio(lenses: Table, name: str, pivot: ArrayLike) -> Array:
    """log(x/pivot) for each lens, NaN where x is missing or not positive."""
    column, typical = _in_one_unit(lenses, name, pivot)
    ratios = log_ratio(name, column, typical)
    if np.isnan(log_ratio(name, typical, typical)) or (is_logarithm(name) and abs(typical) > 100):
        raise InputError(
            f"The pivot of {name!r} must be a typical value of that column, not {pivot!s}."
        )
    if np.isnan(ratios).all():
        raise InputError(f"No lens has a usable value of {name!r}.")
    if missing := np.isnan(ratios).sum():
        message = (
            f"{missing} lenses are left out, because their {name!r} is missing or not positive."
        )
        warnings.warn(message, HalolibWarning, stacklevel=5)
    return ratios


def _linear(names: Sequence[str], design: Array, offset: Array, level: Array) -> Relation:
    """log M = offset + design · parameters."""
    start = (_TYPICAL_LOG_MASS - np.nanmedian(offset)) * level
    return Relation(tuple(names), [start], level, functools.partial(_line, design, offset))


def _line(design: Array, offset: Array, values: Array) -> tuple[Array, Array]:
    return offset + design @ values, design


def _broken_line(x: Array, values: Array) -> tuple[Array, Array]:
    log_mass, log_break, slope = values
    below = np.minimum(x - log_break, 0)
    derivatives = np.column_stack([np.ones_like(x), -slope * (below < 0), below])
    return log_mass + x + slope * below, derivatives


@dataclass(frozen=True, init=False)
class PowerLaw:
    """M = M_p Π (x/pivot)^α, with a pivot for each proxy column: ``PowerLaw(luminosity=2e11)``.

    The parameters are ``log_mass``, which is log M_p, and each α under its column's name.
    ``PowerLaw()`` gives all lenses one mass.

    Parameters
    ----------
    **pivots : float or Quantity
        A typical value of each proxy. A bare number is in that column's unit.

    Examples
    --------
    >>> PowerLaw(luminosity=2e11, z=0.2).fixing(z=0)
    PowerLaw(pivots={'luminosity': 200000000000.0, 'z': 0.2}, fixed={'z': 0})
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
        offset = power_law(np.zeros(len(lenses)), dict.fromkeys(free, 0.0) | self.fixed, logs)
        design = np.column_stack([np.ones(len(lenses)), *(logs[name] for name in free)])
        return _linear(["log_mass", *free], design, offset, np.eye(1 + len(free))[0])


@dataclass(frozen=True)
class Binned:
    """One mass for each bin of a `proxy`, all fitted together (Han 5.2).

    The parameters are ``bin_0``, ``bin_1`` and so on, for the bins that hold a lens. Each is a log
    mass or, with `per`, the log of the mass over that column: a mass-to-light ratio, say. Bins
    include their lower edge, and lenses outside them are left out.

    Parameters
    ----------
    proxy : str
        The column to bin by.
    edges : array_like or Quantity
        Bare numbers are in that column's unit.
    per : str, optional
        A column to divide the mass by, taken in Msun, Lsun, Mpc or km/s.
    """

    proxy: str
    edges: ArrayLike
    per: str | None = None

    def members(self, lenses: Table) -> Mask:
        """Whether each lens is in each bin, indexed [lens, bin]."""
        column, edges = _in_one_unit(lenses, self.proxy, self.edges)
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
            per = Table({self.per: floats(lenses, self.per)})  # in the project's unit
            offset += _log_ratio(per, self.per, 0 if is_logarithm(self.per) else 1)
        design = members[:, filled].astype(float)
        return _linear([f"bin_{i}" for i in filled], design, offset, np.ones(len(filled)))


@dataclass(frozen=True)
class BrokenPowerLaw:
    """M = M_p (x/pivot) min(x/x_b, 1)^b: a ratio M/x that levels off above a break (Han 5.3).

    The parameters are ``log_mass`` (log M_p), ``log_break`` (log x_b/pivot) and ``slope`` (b).

    Parameters
    ----------
    proxy : str
        The column x.
    pivot : float or Quantity
        A typical value of it. A bare number is in the column's unit.
    """

    proxy: str
    pivot: float

    def bind(self, lenses: Table) -> Relation:
        """The model's relation for these lenses."""
        x = _log_ratio(lenses, self.proxy, self.pivot)
        predict = functools.partial(_broken_line, x)
        level = _TYPICAL_LOG_MASS - np.nanmedian(x)
        starts = [np.array([level, at, 0.5]) for at in np.nanpercentile(x, [50, 20, 80, 95])]
        return Relation(("log_mass", "log_break", "slope"), starts, np.eye(3)[0], predict)
