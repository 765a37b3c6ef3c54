"""The combined estimator of a version 1 calibration file: a parabola in each property."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from halolib.arrays import Array
from halolib.catalogues.columns import as_floats
from halolib.groups.accuracy import Intervals
from halolib.groups.estimators import INPUTS, Estimate, Estimator, Inputs
from halolib.groups.schema import masked

#: Each property's symbol, and the logarithm of its pivot: 5, 0.1, 200 km/s, 0.3 Mpc, 10¹¹ Msun.
SYMBOLS = dict(zip(INPUTS, ("N", "z", "sigma", "R", "S"), strict=True))
LOG_PIVOTS = dict(zip(INPUTS, np.log10([5, 0.1, 200, 0.3, 1e11]), strict=True))
TERMS = {name: (f"b_{symbol}", f"c_{symbol}") for name, symbol in SYMBOLS.items()}


@dataclass(frozen=True)
class Regression:
    """The fit for groups that have each of `properties`: a, then b and c for each property."""

    properties: tuple[str, ...]
    coefficients: tuple[float, ...]
    intervals: Intervals

    @property
    def terms(self) -> dict[str, float]:
        """The coefficients by name."""
        names = ["a", *(term for name in self.properties for term in TERMS[name])]
        return dict(zip(names, self.coefficients, strict=True))


def _design(x: Inputs, properties: tuple[str, ...], ranges: dict) -> Array:
    """A row (1, u₁, u₁², u₂, u₂², ...) for each group, with u = log(property / pivot).

    Beyond `ranges` a parabola would turn over, so it goes on along its tangent. Redshift stands
    for the survey's depth, not for the halo, so it is held at the end of its range.
    """
    columns = [np.ones(len(x["z"]))]
    for name in properties:
        values = np.array([x[name], np.clip(x[name], *ranges[name])])
        logs = values if name.startswith("log_") else np.log10(np.maximum(values, 1e-4))
        u, inside = logs - LOG_PIVOTS[name]
        u = inside if name == "z" else u
        columns += [u, inside * (2 * u - inside)]
    return np.column_stack(columns)


@dataclass(frozen=True, kw_only=True)
class Parabolas(Estimator):
    """log M = a + Σ (b u + c u²), with u = log(property / pivot).

    The properties are the multiplicity N, redshift z, dispersion σ, radius R and top-three stellar
    mass S. `regressions` has a fit for each set of them that a group may have, tightest last.
    """

    regressions: tuple[Regression, ...]

    def evaluate(self, x: Inputs) -> Estimate:
        log_mass, half_width = np.full((2, len(x["z"])), np.nan)
        for fit in self.regressions:
            estimate = _design(x, fit.properties, self.ranges) @ fit.coefficients
            has = np.isfinite(estimate)
            log_mass[has], half_width[has] = estimate[has], fit.intervals(x["n_members"][has])
        return Estimate(log_mass, half_width, half_width)

    def table(self) -> Table:
        """A row of coefficients for each regression."""
        uses = [" ".join(SYMBOLS[name] for name in fit.properties) for fit in self.regressions]
        table = Table({"uses": uses})
        for term in ("a", *(term for name in self.ranges for term in TERMS[name])):
            table[term] = masked(np.array([f.terms.get(term, np.nan) for f in self.regressions]))
        return table

    def _details(self) -> dict[str, Any]:
        return {"intervals": [fit.intervals.header() for fit in self.regressions]}

    @classmethod
    def from_table(cls, table: Table, **shared: Any) -> "Parabolas":
        """The estimator that a saved table describes."""
        names = {symbol: name for name, symbol in SYMBOLS.items() if name in shared["ranges"]}
        regressions = []
        for row, intervals in zip(table, table.meta["intervals"], strict=True):
            properties = tuple(names[symbol] for symbol in row["uses"].split())
            terms = ["a", *(term for name in properties for term in TERMS[name])]
            coefficients = tuple(float(as_floats(row[term])) for term in terms)
            if not np.isfinite(coefficients).all():
                raise ValueError("a coefficient has no value")
            regressions.append(Regression(properties, coefficients, Intervals(**intervals)))
        return cls(regressions=tuple(regressions), **shared)
