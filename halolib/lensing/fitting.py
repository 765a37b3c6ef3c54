"""Fit a mass–observable relation to the compressed likelihood."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from astropy.table import Table
from scipy import special

from halolib.arrays import Array
from halolib.errors import InputError
from halolib.lensing.engine.blocks import BlockMatrix
from halolib.lensing.engine.newton import Expansion, maximise, natural_axes
from halolib.lensing.models import MassModel, Relation, predict_masses
from halolib.lensing.nfw import NFW
from halolib.lensing.profiles import NodeProfiles

#: What else a fit may free, one value for all lenses, with where its logarithm starts.
HALO_PARAMETERS = {"concentration": 0.7, "central_mass": 11.5}

_STEP = 0.01  # dex, for the derivatives of the profiles


def significance(ts: float, dof: int) -> float:
    """The Gaussian significance Φ⁻¹(1 − p/2) of TS, where p = P(χ² > TS) (Han 3.4)."""
    a, x = dof / 2, max(ts, 0) / 2
    if x < 500 + a:
        log_p = np.log(special.gammaincc(a, x))
    else:  # p itself would underflow
        log_p = (a - 1) * np.log(x) - x - special.gammaln(a) + np.log1p((a - 1) / x)
    return abs(float(special.ndtri_exp(log_p - np.log(2))))


@dataclass(frozen=True)
class Problem:
    """A relation to fit, with everything but b: random catalogues share one of these."""

    relation: Relation
    free: tuple[str, ...]
    profiles: NodeProfiles
    matrix: BlockMatrix
    axes: Array

    @classmethod
    def of(
        cls, relation: Relation, free: tuple[str, ...], profiles: NodeProfiles, matrix: BlockMatrix
    ) -> "Problem":
        """Check that the parameters can be fitted, and find their natural scales."""
        if not set(free) <= HALO_PARAMETERS.keys():
            raise InputError(f"A fit can free {list(HALO_PARAMETERS)}, not {list(free)}.")
        if "concentration" in free:
            profiles = replace(profiles, halo=NFW(profiles.halo.definition, 1.0))
        derivatives = relation.predict(relation.starts[0])[1][np.diff(matrix.start) > 0]
        if not derivatives.any():
            raise InputError("None of the lenses in this fit has a source that passes the cuts.")
        axes = natural_axes(derivatives, relation.names, len(free))
        return cls(relation, free, profiles, matrix, axes)

    @property
    def names(self) -> tuple[str, ...]:
        """The relation's parameters, then the halo's."""
        return (*self.relation.names, *(f"log_{name}" for name in self.free))

    def haloes(
        self, values: Array, shifts: Array | None = None
    ) -> tuple[Array, Array | float, Array | None]:
        """Log masses, concentration and central mass, for each row of `shifts` in dex."""
        count = len(self.relation.names)
        shifts = np.zeros((1, 1 + len(self.free))) if shifts is None else shifts
        log_mass = self.relation.predict(values[:count])[0][:, None] + shifts[:, 0]
        halo = dict(
            zip(self.free, 10 ** np.clip(values[count:] + shifts[:, 1:], -1, 15).T, strict=True)
        )
        return log_mass, halo.get("concentration", 1.0), halo.get("central_mass")

    def log_likelihood(self, b: Array, values: Array) -> float:
        """ln(L/L₀) = bᵀv − vᵀF v/2."""
        v = self.profiles(*self.haloes(values))[:, 0]
        return float(np.einsum("lk,lk", v, b)) - self.matrix.square(v) / 2

    def slopes(self, values: Array) -> Array:
        """∂v/∂parameter at `values`, indexed [parameter, lens, node]."""
        own, count = np.eye(1 + len(self.free)), len(self.relation.names)
        v = self.profiles(*self.haloes(values, _STEP * np.vstack([own, -own])))
        rates = (v[:, : len(own)] - v[:, len(own) :]).transpose(1, 0, 2) / (2 * _STEP)
        chain = self.relation.predict(values[:count])[1].T
        return np.concatenate([chain[..., None] * rates[0], rates[1:]])

    def about(self, values: Array) -> Callable[[Array], Expansion]:
        """A function that takes any b to ln(L/L₀), its gradient and H = −∇∇ ln L, at `values`.

        A lens's profile depends on a few numbers of its own (its mass, and any freed halo
        parameters), so finite differences in those and the chain rule give every derivative.
        """
        own, count = np.eye(1 + len(self.free)), len(self.relation.names)
        twos = list(itertools.combinations(range(len(own)), 2))
        steps = np.array([*own, *(own[i] + own[j] for i, j in twos)])
        v = self.profiles(*self.haloes(values, _STEP * np.vstack([0 * own[0], steps, -steps])))
        v = np.ascontiguousarray(v.transpose(1, 0, 2))
        centre, up, down = v[0], v[1 : 1 + len(steps)], v[1 + len(steps) :]
        bends = (up + down - 2 * centre) / _STEP**2

        # Each parameter moves one of a lens's own numbers, at the rate `chain`.
        moves = np.append(np.zeros(count, int), np.arange(1, len(own)))
        chain = np.ones((len(values), len(centre)))
        chain[:count] = self.relation.predict(values[:count])[1].T
        slopes = (up - down)[moves] * (chain[..., None] / (2 * _STEP))
        expected, fisher = self.matrix @ centre, self.matrix.products(slopes)

        def expand(b: Array) -> Expansion:
            residual = b - expected
            along = np.einsum("clk,lk->cl", bends, residual)
            bend = own[..., None] * along[: len(own)]
            for (i, j), both in zip(twos, along[len(own) :], strict=True):
                bend[i, j] = bend[j, i] = (both - along[i] - along[j]) / 2
            hessian = fisher - np.einsum("pl,ql,pql->pq", chain, chain, bend[np.ix_(moves, moves)])
            height = float(np.einsum("lk,lk", centre, b + residual) / 2)
            return height, np.einsum("plk,lk->p", slopes, residual), hessian

        return expand

    def climb(
        self, b: Array, start: Array, tolerance: float = 1e-5, first: Expansion | None = None
    ) -> tuple[Array, float, Array]:
        """The nearest peak to `start`, where the expansion is `first` if that is known."""
        return maximise(lambda values: self.about(values)(b), start, self.axes, tolerance, first)

    def solve(self, b: Array) -> tuple[Array, float, Array]:
        """The best parameters, with ln(L/L₀) and H there, from the best overall level of mass."""
        halo, results = [HALO_PARAMETERS[name] for name in self.free], []
        for start in self.relation.starts:
            levels = [np.append(start + dex * self.relation.level, halo) for dex in range(-2, 3)]
            best = max(levels, key=lambda values: self.log_likelihood(b, values))
            results.append(self.climb(b, best))
        return max(results, key=lambda result: result[1])


@dataclass(frozen=True)
class Estimate:
    """Parameter `values`, and their `covariance` in the same order.

    Masses are in the `definition` of the likelihood's halo. A parameter that the data do not
    constrain has an infinite error, and its value means nothing.
    """

    model: MassModel
    definition: str
    values: dict[str, float]
    covariance: Array

    @property
    def errors(self) -> dict[str, float]:
        """The standard error of each parameter."""
        return dict(zip(self.values, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))

    @property
    def correlation(self) -> Array:
        """The matrix of correlation coefficients."""
        errors = np.sqrt(np.diag(self.covariance))
        apart = ~np.eye(len(errors), dtype=bool)
        return np.divide(self.covariance, np.outer(errors, errors), 1.0 - apart, where=apart)

    def predict(self, lenses: Table) -> Array:
        """The log mass that the relation gives each of any `lenses`, NaN where it gives none."""
        return predict_masses(self.model, self.values, lenses)

    def table(self) -> Table:
        """A row for each parameter."""
        columns = [list(self.values), list(self.values.values()), list(self.errors.values())]
        meta = {"model": repr(self.model), "mass_definition": self.definition}
        return Table(columns, names=["parameter", "value", "error"], meta=meta)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


@dataclass(frozen=True)
class Fit(Estimate):
    """A maximum-likelihood fit.

    `ts` is 2 ln(L/L₀) against no lensing (Han's Eq. 23), and `significance` is its Gaussian
    equivalent. `log_masses` has the fitted mass of each lens, NaN for one that was left out.
    """

    ts: float
    significance: float
    log_masses: Array = field(repr=False)
    problem: Problem = field(repr=False)

    def table(self) -> Table:
        """A row for each parameter, with TS and the significance in its `meta`."""
        table = super().table()
        table.meta.update(ts=self.ts, significance=self.significance)
        return table

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}<p>TS = {self.ts:.1f} ({self.significance:.1f}σ)</p>"
