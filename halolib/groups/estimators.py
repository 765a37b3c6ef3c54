"""Mass estimators with their parameters: the published ones, and those that users calibrate."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.catalogues.cleaning import clean
from halolib.catalogues.columns import FIELDS, Field
from halolib.catalogues.writers import write_table
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.groups.accuracy import Intervals
from halolib.groups.formulae import (
    SIGMA_FLOOR,
    Parameters,
    log_top3_mass,
    log_virial_mass,
    virial_coefficient,
)
from halolib.groups.schema import masked, property_at_h
from halolib.published.tables import published_table
from halolib.published.units import from_paper
from halolib.sampling import Posterior

FORMAT_VERSION = 1
#: The columns from which each of Van Kempen's estimators makes a mass.
FORMULA_INPUTS = {"calibrated": ("sigma_v", "r_max"), "top3": ("log_top3_stellar_mass",)}
INPUTS: tuple[str, ...] = ("n_members", "z", "sigma_v", "r_max", "log_top3_stellar_mass")
_LIMITS = {
    "z": FIELDS["z"],
    "sigma_v": Field(0, 1e5, hint="It must be in km/s."),
    "r_max": Field(0, 100, hint="It must be in Mpc: is it in kpc or arcseconds?"),
    "log_top3_stellar_mass": Field(3, 14, hint=FIELDS["log_stellar_mass"].hint),
}

Inputs = dict[str, Array]


def estimator_inputs(groups: Table, h: float) -> Inputs:
    """The properties that estimators use, converted to `h`, with NaN for what cannot be used."""
    if not isinstance(groups, Table) or not set(INPUTS[2:]) & set(groups.colnames):
        raise InputError(
            "Expected a table of groups, with sigma_v and r_max or with log_top3_stellar_mass. "
            "measure_groups makes one from a table of galaxies."
        )
    groups = Table(groups, copy=False)
    for name in _LIMITS.keys() & set(groups.colnames):
        clean(groups, name, _LIMITS[name])
    x = {name: property_at_h(groups, name, h, cosmology_of(groups)) for name in INPUTS}
    x["sigma_v"] = np.maximum(x["sigma_v"], SIGMA_FLOOR)
    for name in ("n_members", "r_max"):
        x[name] = np.where(x[name] > 0, x[name], np.nan)
    return x


def formula(name: str, form: str, x: Inputs, parameters: Parameters) -> Array:
    """log M by Van Kempen's Eq. 11 if `name` is "top3", and otherwise by Eq. 6."""
    if name == "top3":
        return log_top3_mass(x["log_top3_stellar_mass"], parameters)
    coefficient = virial_coefficient(x["sigma_v"], x["r_max"], parameters, form)
    return log_virial_mass(x["sigma_v"], x["r_max"], coefficient)


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """A rule from a group's properties to its halo mass.

    Its parameters hold at `h`, and give masses in the `definition` "200c" or "200m". `ranges` has
    the least and greatest value of each property among the groups that it was calibrated on.
    """

    name: str
    h: float
    definition: str
    ranges: dict[str, Sequence[float]]

    @abstractmethod
    def evaluate(self, x: Inputs) -> tuple[Array, Array]:
        """log M and the half-width of its 68% interval, all at the estimator's own h."""

    @abstractmethod
    def table(self) -> Table:
        """The parameters."""

    @abstractmethod
    def _details(self) -> dict[str, Any]:
        """What a saved file needs beside the table and the fields above."""

    def predict(self, groups: Table) -> Table:
        """`log_mass`, with 68% bounds `log_mass_lo` and `log_mass_hi`, at the groups' own h.

        A mass whose inputs are missing is masked. `extrapolated` marks groups outside `ranges`.
        """
        x = estimator_inputs(groups, self.h)
        log_mass, half_width = self.evaluate(x)
        log_mass = from_paper(log_mass, "log_mass", cosmology_of(groups), self.h)
        table = with_bounds("log_mass", log_mass, half_width, self.definition)
        table["extrapolated"] = self._outside(x) & np.isfinite(log_mass)
        table.meta["mass_definition"] = self.definition
        return table

    def _outside(self, x: Inputs) -> NDArray[np.bool_]:
        beyond = [(x[name] < low) | (x[name] > high) for name, (low, high) in self.ranges.items()]
        return np.any(beyond, axis=0)

    def save(self, path: str | Path) -> None:
        """Write a small ECSV text file, which `load_calibration` and `estimate_masses` read."""
        table = self.table()
        table.meta = {
            "halolib_calibration": FORMAT_VERSION,
            "estimator": self.name,
            "h": self.h,
            "mass_definition": self.definition,
            "ranges": {name: list(limits) for name, limits in self.ranges.items()},
            **self._details(),
        }
        # write_table goes by the suffix, and this file is ECSV whatever it is called.
        target = Path(path).expanduser()
        write_table(table, target.with_name(f".{target.name}.{os.getpid()}.ecsv")).replace(target)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


@dataclass(frozen=True, kw_only=True)
class Calibration(Estimator):
    """The calibrated virial theorem (`name` "calibrated") or the top-three relation ("top3").

    `values` are the parameters of greatest likelihood, and `errors` are half of each one's 68%
    interval. `zero_point` is added to log M to leave no median bias, which the formula alone cannot
    always do: Eq. 7 never lets A fall below 5/3. It is 0 for the published calibrations. The
    `posterior` and `log_likelihood` are those of the formula alone, and are not saved.
    """

    form: str
    values: dict[str, float]
    errors: dict[str, float]
    intervals: Intervals
    zero_point: float = 0.0
    n_groups: int = 0
    log_likelihood: float = np.nan
    posterior: Posterior | None = field(default=None, repr=False, compare=False)

    def evaluate(self, x: Inputs) -> tuple[Array, Array]:
        log_mass = formula(self.name, self.form, x, self.values) + self.zero_point
        return log_mass, self.intervals(x["n_members"])

    def table(self) -> Table:
        rows = [(name, value, self.errors.get(name, np.nan)) for name, value in self.values.items()]
        rows.append(("zero_point", self.zero_point, np.nan))
        return Table(rows=rows, names=("parameter", "value", "error"))

    def _details(self) -> dict[str, Any]:
        return {"form": self.form, "n_groups": self.n_groups, "intervals": vars(self.intervals)}

    def _repr_html_(self) -> str:
        verdict = f"<p>{self.posterior.verdict}</p>" if self.posterior else ""
        return super()._repr_html_() + verdict


def with_bounds(name: str, log_mass: Array, half_width: Array, definition: str) -> Table:
    """A table of the column `name`, and of its bounds ``name_lo`` and ``name_hi``."""
    table = Table()
    for suffix, sign, what in (("", 0, ""), ("_lo", -1, ", lower"), ("_hi", 1, ", upper")):
        description = f"log M{definition} in Msun" + (what and what + " 68% bound")
        table[name + suffix] = masked(log_mass + sign * half_width, description=description)
    return table


def property_ranges(x: Inputs, names: Iterable[str]) -> dict[str, Sequence[float]]:
    """The least and greatest value of each of the properties `names` that is present."""
    present = (name for name in names if np.isfinite(x[name]).any())
    return {name: (float(np.nanmin(x[name])), float(np.nanmax(x[name]))) for name in present}


def published_intervals(name: str) -> Intervals:
    """The 68% intervals of a published estimator, as measured on several simulations together."""
    table = published_table("estimator_intervals")
    rows = table[table["estimator"] == name]
    return Intervals(rows["n_members"].tolist(), rows["half_width"].tolist())


def van_kempen(name: str) -> Calibration:
    """A calibration of Van Kempen et al. (2025), which gives M200c.

    `name` is "calibrated" (Table 1), "top3" (Table 2), or "top3_appendix" (γ of Appendix B).
    """
    table = published_table("vankempen2025_parameters")
    rows = table[table["estimator"] == name]
    if not rows:
        raise InputError(f"The published calibrations are {[*table.meta['z_max']]}, not {name!r}.")
    kind, parameters = name.removesuffix("_appendix"), rows["parameter"].tolist()
    return Calibration(
        name=kind,
        h=table.meta["h"],
        definition=table.meta["mass_definition"],
        ranges={"n_members": (3, np.inf), "z": (0, table.meta["z_max"][name])},
        form="double power law" if kind == "top3" else "power law",
        values=dict(zip(parameters, rows["value"].tolist(), strict=True)),
        errors=dict(zip(parameters, ((rows["minus"] + rows["plus"]) / 2).tolist(), strict=True)),
        intervals=published_intervals(kind),
    )
