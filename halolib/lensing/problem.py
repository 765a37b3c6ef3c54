"""A mass–observable relation and its haloes, set against a likelihood bᵀv − vᵀF v/2."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from halolib.arrays import Array, Mask
from halolib.errors import InputError
from halolib.lensing.engine.newton import Expansion, maximise, natural_axes
from halolib.lensing.models import Relation
from halolib.lensing.nfw import NFW
from halolib.lensing.priors import TERMS, checked_priors, checked_terms, expand_prior
from halolib.lensing.profiles import Offsets

_STEP = 0.01  # dex, for the derivatives of the profiles


@dataclass(frozen=True)
class Problem:
    """A relation to fit, with everything but b: random catalogues share one of these.

    `profiles` is a `Profiles`. `matrix` is F, with the products that a `BlockMatrix` has. `free`
    and `fixed` name `TERMS`. `noise_ratio` is the true variance of b over F.
    """

    relation: Relation
    free: tuple[str, ...]
    profiles: Any
    matrix: Any
    axes: Array
    fixed: dict[str, float] = field(default_factory=dict)
    priors: dict[str, Any] = field(default_factory=dict)
    noise_ratio: float = 1.0

    @classmethod
    def of(
        cls,
        relation: Relation,
        free: Iterable[str],
        profiles: Any,
        matrix: Any,
        seen: Mask,
        fixed: Mapping[str, Any],
    ) -> "Problem":
        """Check that the lenses that are `seen` can fit the parameters, and find their scales."""
        free = (free,) if isinstance(free, str) else tuple(free)
        fixed = checked_terms(free, fixed)
        if "concentration" in (*free, *fixed):
            profiles = replace(profiles, halo=replace(profiles.halo, concentration=1.0))
        derivatives = relation.predict(relation.starts[0])[1][seen]
        if not derivatives.any():
            raise InputError("None of the lenses in this fit has a source that passes the cuts.")
        axes = natural_axes(derivatives, relation.names, len(free))
        return cls(relation, free, profiles, matrix, axes, fixed)

    def believing(self, priors: Mapping[str, Any], noise_ratio: float) -> "Problem":
        """The same problem with `priors`, which are weighed against data of this `noise_ratio`."""
        return replace(self, priors=checked_priors(priors, self.names), noise_ratio=noise_ratio)

    @property
    def names(self) -> tuple[str, ...]:
        """The relation's parameters, then the halo's."""
        return (*self.relation.names, *(TERMS[name].parameter for name in self.free))

    @property
    def start(self) -> Array:
        """Parameters that give typical haloes."""
        return self._completed(self.relation.starts[0])

    @functools.cached_property
    def bounds(self) -> Array:
        """The lowest values of the parameters, and the highest. A prior's range comes first."""
        ranges = dict.fromkeys(self.relation.names, (-np.inf, np.inf))
        ranges |= {TERMS[name].parameter: (TERMS[name].low, TERMS[name].high) for name in self.free}
        for name, prior in self.priors.items():
            support = np.array(prior.support())
            if name == "offset_share":
                support = np.clip(support, 0, 1)
            ranges[name] = tuple(np.where(np.isfinite(support), support, ranges[name]))
        return np.array(list(ranges.values()), float).T

    def require_plain(self) -> None:
        """Refuse haloes that random catalogues cannot make."""
        if type(self.profiles.halo) is not NFW or self.priors:
            raise InputError("Random catalogues are of NFW haloes, and are fitted without priors.")
        if others := {*self.free, *self.fixed} - {"concentration", "concentration_factor"}:
            raise InputError(
                f"Random catalogues have no central mass, and take their offsets from Systematics: "
                f"calibrate a fit without {sorted(others)}."
            )

    def terms(self, values: Array, shifts: Array) -> dict[str, Array]:
        """Each free or fixed term, for each row of `shifts` in the free ones."""
        shifted = values[len(self.relation.names) :] + shifts
        terms = {name: np.full(len(shifts), value) for name, value in self.fixed.items()}
        return terms | {name: TERMS[name].value(shifted[:, i]) for i, name in enumerate(self.free)}

    def haloes(self, values: Array) -> tuple[Array, Array | float, Array | None]:
        """The log masses as a column, the factor on the concentration, and the central mass."""
        terms = self.terms(values, np.zeros((1, len(self.free))))
        log_mass = self.relation.predict(values[: len(self.relation.names)])[0]
        return log_mass[:, None], _boost(terms), terms.get("central_mass")

    def node_values(self, values: Array, shifts: Array | None = None) -> Array:
        """v[lens, case, node], for each row of `shifts` in the log masses and the free terms."""
        shifts = np.zeros((1, 1 + len(self.free))) if shifts is None else shifts
        log_mass = self.relation.predict(values[: len(self.relation.names)])[0]
        terms = self.terms(values, shifts[:, 1:])
        return evaluate(self.profiles, log_mass[:, None] + shifts[:, 0], terms)

    def log_likelihood(self, b: Array, values: Array) -> float:
        """ln(L/L₀) = bᵀv − vᵀF v/2."""
        v = self.node_values(values)[:, 0]
        return float(np.einsum("lk,lk", v, b)) - self.matrix.square(v) / 2

    def prior(self, values: Array) -> Expansion:
        """ln p of the `priors`, its gradient and its curvature, on the scale of bᵀv."""
        parts = np.zeros((len(values), 3))
        for name, prior in self.priors.items():
            i = self.names.index(name)
            parts[i] = expand_prior(prior, values[i])
        heights, gradient, curvature = self.noise_ratio * parts.T
        return float(heights.sum()), gradient, np.diag(curvature)

    def slopes(self, values: Array) -> Array:
        """∂v/∂parameter at `values`, indexed [parameter, lens, node]."""
        own, count = np.eye(1 + len(self.free)), len(self.relation.names)
        v = self.node_values(values, _STEP * np.vstack([own, -own]))
        rates = (v[:, : len(own)] - v[:, len(own) :]).transpose(1, 0, 2) / (2 * _STEP)
        chain = self.relation.predict(values[:count])[1].T
        return np.concatenate([chain[..., None] * rates[0], rates[1:]])

    def about(self, values: Array) -> Callable[[Array], Expansion]:
        """A function that takes any b to ln(L/L₀) + `prior`, its gradient and H, at `values`.

        A lens's profile depends on a few numbers of its own (its mass, and any freed halo
        parameters), so finite differences in those and the chain rule give every derivative.
        """
        own, count = np.eye(1 + len(self.free)), len(self.relation.names)
        twos = list(itertools.combinations(range(len(own)), 2))
        steps = np.array([*own, *(own[i] + own[j] for i, j in twos)])
        v = self.node_values(values, _STEP * np.vstack([0 * own[0], steps, -steps]))
        v = np.ascontiguousarray(v.transpose(1, 0, 2))
        centre, up, down = v[0], v[1 : 1 + len(steps)], v[1 + len(steps) :]
        rates = (up[: len(own)] - down[: len(own)]) / (2 * _STEP)
        bends = (up + down - 2 * centre) / _STEP**2

        # The relation's parameters all move a lens's mass, at the rates `chain`. Each of the others
        # is one of its own numbers.
        chain = np.ascontiguousarray(self.relation.predict(values[:count])[1].T)

        def by_parameter(by_lens: Array) -> Array:
            """Sum derivatives by a lens's own numbers, [own, lens], to those by the parameters."""
            return np.append(chain @ by_lens[0], by_lens[1:].sum(axis=1))

        fisher = np.empty((len(values), len(values)))
        fisher[:count, :count] = self.matrix.chained(rates[0], chain)
        for i, rate in enumerate(rates[1:], count):
            fisher[i] = fisher[:, i] = by_parameter(np.sum(rates * (self.matrix @ rate), axis=2))
        expected = self.matrix @ centre
        prior_height, prior_gradient, prior_hessian = self.prior(values)

        def expand(b: Array) -> Expansion:
            residual = b - expected
            along = np.einsum("clk,lk->cl", bends, residual)
            bend = own[..., None] * along[: len(own)]
            for (i, j), both in zip(twos, along[len(own) :], strict=True):
                bend[i, j] = bend[j, i] = (both - along[i] - along[j]) / 2
            curvature = np.empty_like(fisher)
            curvature[:count, :count] = (chain * bend[0, 0]) @ chain.T
            for i, row in enumerate(bend[1:], count):
                curvature[i] = curvature[:, i] = by_parameter(row)
            height = float(np.einsum("lk,lk", centre, b + residual) / 2)
            gradient = by_parameter(np.einsum("clk,lk->cl", rates, residual))
            hessian = fisher - curvature
            return height + prior_height, gradient + prior_gradient, hessian + prior_hessian

        return expand

    def climb(
        self,
        b: Array,
        start: Array,
        tolerance: float = 1e-5,
        first: Expansion | None = None,
        bounds: Array | None = None,
    ) -> tuple[Array, float, Array]:
        """The nearest peak to `start`, where the expansion is `first` if that is known."""
        bounds = self.bounds if bounds is None else bounds
        return maximise(
            lambda values: self.about(values)(b), start, self.axes, tolerance, first, bounds
        )

    def solve(self, b: Array) -> tuple[Array, float, Array]:
        """The best parameters, with the height and H there, from the best overall level of mass."""
        results = []
        for start in self.relation.starts:
            levels = [self._completed(start + dex * self.relation.level) for dex in range(-2, 3)]
            best = max(levels, key=lambda values: self.log_likelihood(b, values))
            results.append(self.climb(b, best))
        return max(results, key=lambda result: result[1])

    def _completed(self, relation: Array) -> Array:
        """A start for every parameter, from one for the relation's."""
        values = np.append(relation, [TERMS[name].start for name in self.free])
        for name, prior in self.priors.items():
            i = self.names.index(name)
            values[i] = np.clip(values[i], *prior.ppf([0.1, 0.9]))
        return np.clip(values, *self.bounds)


def _boost(terms: Mapping[str, Array]) -> Array | float:
    return terms.get("concentration", terms.get("concentration_factor", 1.0))


def evaluate(profiles: Any, log_mass: Array, terms: Mapping[str, Array]) -> Array:
    """The `profiles` of haloes with these masses and `TERMS`, which have a value for each case."""
    offsets = None
    if "offset_share" in terms:
        offsets = Offsets(terms["offset_share"], terms["offset_width"])
    return profiles(log_mass, _boost(terms), terms.get("central_mass"), offsets=offsets)
