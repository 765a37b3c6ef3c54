"""Mass estimators with their parameters: the published ones, and those that users calibrate."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from astropy.table import Column, Table

from halolib.arrays import Array, Mask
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
from halolib.groups.group_tables import read_groups
from halolib.groups.schema import masked, property_at_h
from halolib.halos import check_definition, convert_mass
from halolib.paths import written_whole
from halolib.published.tables import published_table
from halolib.published.units import from_paper
from halolib.sampling import Posterior

#: The columns from which each of Van Kempen's estimators makes a mass.
FORMULA_INPUTS = {"calibrated": ("sigma_v", "r_max"), "top3": ("log_top3_stellar_mass",)}
INPUTS: tuple[str, ...] = ("n_members", "z", "sigma_v", "r_max", "log_top3_stellar_mass")
MEMBERSHIPS = ("found", "true")

Inputs = dict[str, Array]


def estimator_inputs(groups: Table, h: float, names: Iterable[str] = INPUTS) -> Inputs:
    """Columns of a table from `read_groups`, converted to `h`, with NaN for what is of no use."""
    x = {name: property_at_h(groups, name, h, cosmology_of(groups)) for name in names}
    x["sigma_v"] = np.maximum(x["sigma_v"], SIGMA_FLOOR)
    for name in ("n_members", "r_max"):
        x[name] = np.where(x[name] > 0, x[name], np.nan)
    return x


def check_membership(membership: str) -> str:
    """`membership` itself, if it is one of `MEMBERSHIPS`."""
    if membership not in MEMBERSHIPS:
        raise InputError(
            "membership is 'found', for groups from a finder or a list of redshifts, or 'true', "
            f"for the members of a simulation's haloes; not {membership!r}."
        )
    return membership


@dataclass(frozen=True)
class Estimate:
    """Log masses, and the dex by which their 68% intervals reach `below` and `above` them."""

    log_mass: Array
    below: Array
    above: Array
    p_fragment: Array | None = None
    extrapolated: Mask | None = None

    def converted(self, z: Array, cosmology: Any, source: str, target: str) -> "Estimate":
        """The same in the mass definition `target`. The intervals keep their widths."""
        return replace(self, log_mass=convert_mass(self.log_mass, z, cosmology, source, target))

    def columns(self, name: str, definition: str, note: str = "") -> dict[str, Column]:
        """The column `name`, and its bounds ``name_lo`` and ``name_hi``."""
        what = f"log M{definition} in Msun"
        return {
            name: masked(self.log_mass, description=what + note),
            f"{name}_lo": masked(self.log_mass - self.below, None, f"{what}, lower 68% bound"),
            f"{name}_hi": masked(self.log_mass + self.above, None, f"{what}, upper 68% bound"),
        }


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

    #: The version of its file, and the columns that `evaluate` is given.
    version: ClassVar[int] = 1
    inputs: ClassVar[tuple[str, ...]] = INPUTS

    name: str
    h: float
    definition: str
    ranges: dict[str, Sequence[float]]

    @abstractmethod
    def evaluate(self, x: Inputs) -> Estimate:
        """The masses for properties at the estimator's own h, and at that h."""

    @abstractmethod
    def table(self) -> Table:
        """The parameters."""

    @abstractmethod
    def _details(self) -> dict[str, Any]:
        """What a saved file needs beside the table and the fields above."""

    def estimate(self, groups: Table) -> Estimate:
        """The masses for a table from `read_groups`, at the table's h."""
        x = estimator_inputs(groups, self.h, self.inputs)
        estimate = self.evaluate(x)
        beyond = [(x[name] < low) | (x[name] > high) for name, (low, high) in self.ranges.items()]
        return replace(
            estimate,
            log_mass=from_paper(estimate.log_mass, "log_mass", cosmology_of(groups), self.h),
            extrapolated=np.any(beyond, axis=0) & np.isfinite(estimate.log_mass),
        )

    def predict(self, groups: Table) -> Table:
        """Weigh groups, in the estimator's own mass definition.

        Parameters
        ----------
        groups : astropy.table.Table
            From `measure_groups`, or anything that `read_groups` takes.

        Returns
        -------
        astropy.table.Table
            `log_mass` in log Msun at the groups' h, masked where its inputs are missing; its 68%
            bounds `log_mass_lo` and `log_mass_hi`; and `extrapolated`, for groups outside `ranges`.
        """
        estimate = self.estimate(read_groups(groups))
        table = Table(estimate.columns("log_mass", self.definition))
        table["extrapolated"] = estimate.extrapolated
        if estimate.p_fragment is not None:
            table["p_fragment"] = masked(estimate.p_fragment)
        table.meta["mass_definition"] = self.definition
        return table

    def save(self, path: str | Path) -> None:
        """Write a small text file, which `load_calibration` and `estimate_masses` read.

        Parameters
        ----------
        path : str or Path
            The file is ECSV, whatever it is called.
        """
        table = self.table()
        table.meta = {
            "halolib_calibration": self.version,
            "estimator": self.name,
            "h": self.h,
            "mass_definition": self.definition,
            "ranges": {name: list(limits) for name, limits in self.ranges.items()},
            **self._details(),
        }
        with written_whole(Path(path).expanduser()) as partial:
            table.write(partial, format="ascii.ecsv")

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

    def evaluate(self, x: Inputs) -> Estimate:
        log_mass = formula(self.name, self.form, x, self.values) + self.zero_point
        below, above = self.intervals.reach(x["n_members"])
        return Estimate(log_mass, below, above)

    def table(self) -> Table:
        rows = [(name, value, self.errors.get(name, np.nan)) for name, value in self.values.items()]
        rows.append(("zero_point", self.zero_point, np.nan))
        return Table(rows=rows, names=("parameter", "value", "error"))

    def _details(self) -> dict[str, Any]:
        return {"form": self.form, "n_groups": self.n_groups, "intervals": self.intervals.header()}

    def _repr_html_(self) -> str:
        verdict = f"<p>{self.posterior.verdict}</p>" if self.posterior else ""
        return super()._repr_html_() + verdict


def shared_fields(meta: dict[str, Any]) -> dict[str, Any]:
    """The fields that every `Estimator` has, from the header of its file."""
    return {
        "name": meta["estimator"],
        "h": float(meta["h"]),
        "definition": check_definition(meta["mass_definition"]),
        "ranges": {name: (float(low), float(high)) for name, (low, high) in meta["ranges"].items()},
    }


def property_ranges(x: Inputs, names: Iterable[str]) -> dict[str, Sequence[float]]:
    """The least and greatest value of each of the properties `names` that is present."""
    present = (name for name in names if np.isfinite(x[name]).any())
    return {name: (float(np.nanmin(x[name])), float(np.nanmax(x[name]))) for name in present}


@functools.cache
def published_intervals(name: str, membership: str = "found") -> Intervals:
    """The 68% intervals of a published estimator, as measured on several simulations together.

    Parameters
    ----------
    name : str
        "virial", "calibrated", "top3" or "luminosity".
    membership : str
        "found" or "true".

    Returns
    -------
    Intervals
        Called with multiplicities, it gives half-widths in dex. Its ``reach`` gives each side.
    """
    table = published_table("estimator_intervals")
    rows = table[table["membership"] == check_membership(membership)]
    rows = rows[rows["estimator"] == name]
    return Intervals(*(tuple(rows[key].tolist()) for key in ("n_members", "half_width", "offset")))


@functools.cache
def van_kempen(name: str, membership: str = "found") -> Calibration:
    """A calibration of Van Kempen et al. (2025), which gives M200c.

    Parameters
    ----------
    name : str
        "calibrated" (Table 1), "top3" (Table 2), or "top3_appendix" (γ of Appendix B).
    membership : str
        Whether its intervals are those of "found" groups or of "true" ones.

    Returns
    -------
    Calibration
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
        intervals=published_intervals(kind, membership),
    )
