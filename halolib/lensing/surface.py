"""A fit's likelihood as a function of its parameters: limits, and the posterior.

Structure along the line of sight adds a covariance S to the scores g = T(b − F v), where the rows
of T are the slopes ∂v/∂parameter. That is Gaussian noise along T, and integrating over it gives a
likelihood of the same form, with the same peak and the sandwich's width:

    F′ = F − UᵀK U,    b′ = b − UᵀK T b,    U = T F,    K = I⁻¹ − (I + S)⁻¹,    I = T F Tᵀ.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from halolib.arrays import Array, Mask
from halolib.lensing.engine.parallel import ordered_map, thread_count
from halolib.lensing.problem import Problem
from halolib.sampling import Posterior, sample_posterior
from halolib.seeds import random_stream

#: By default a posterior is uniform in M to this power, as the shear roughly is, and not in log M:
#: a prior that is uniform in log M puts its weight on masses too small to see.
PRIOR_POWER = 2 / 3
#: The range of the lenses' mean log mass under that prior.
PRIOR_MASSES = (9.0, 16.5)
#: A slope's default prior is uniform, out to where it spreads the masses by this many dex (rms).
PRIOR_SPREAD = 3.0

_OPEN = 10.0  # a limit further than this many dex of mass from the best fit is no limit
_WORTH_THREADS = 10_000  # values of v


@dataclass(frozen=True)
class _Deflated:
    """The matrix F − UᵀK U."""

    matrix: Any
    pulls: Array
    core: Array

    def square(self, v: Array) -> float:
        along = np.tensordot(self.pulls, v)
        return self.matrix.square(v) - along @ self.core @ along

    def products(self, v: Array) -> Array:
        along = np.einsum("plk,qlk->pq", v, self.pulls)
        return self.matrix.products(v) - along @ self.core @ along.T

    def chained(self, v: Array, chain: Array) -> Array:
        along = chain @ np.einsum("lk,qlk->lq", v, self.pulls)
        return self.matrix.chained(v, chain) - along @ self.core @ along.T

    def __matmul__(self, v: Array) -> Array:
        return self.matrix @ v - np.tensordot(
            self.core @ np.tensordot(self.pulls, v), self.pulls, 1
        )


@dataclass(frozen=True)
class Surface:
    """A `problem` with its data `b`, its `best` parameters and their `covariance`.

    `structure` is S for the slopes at the parameters `reference`.
    """

    problem: Problem
    b: Array
    best: Array
    covariance: Array
    reference: Array
    structure: Array

    @functools.cached_property
    def _widened(self) -> tuple[Problem, Array]:
        """The problem and b that allow for structure."""
        problem = self.problem
        if not self.structure.any():
            return problem, self.b
        slopes = problem.slopes(self.reference)
        fisher = problem.matrix.products(slopes)
        total = fisher + self.structure / problem.noise_ratio
        size = np.sqrt(np.maximum(np.diag(fisher), 1e-30))
        scale = np.outer(size, size)
        core = (np.linalg.pinv(fisher / scale, 1e-9) - np.linalg.pinv(total / scale, 1e-9)) / scale
        pulls = np.array([problem.matrix @ row for row in slopes])
        b = self.b - np.tensordot(core @ np.tensordot(slopes, self.b), pulls, 1)
        return replace(problem, matrix=_Deflated(problem.matrix, pulls, core)), b

    @functools.cached_property
    def _peak(self) -> tuple[Array, float]:
        problem, b = self._widened
        values, height, _ = problem.climb(b, self.best)
        return values, height

    @property
    def _reach(self) -> Array:
        """How far each parameter goes in moving the masses by about one dex."""
        return np.linalg.norm(self.problem.axes, axis=1)

    @functools.cached_property
    def _independent(self) -> Mask:
        """Which parameters are bins whose error would change by under 2% if the rest were held."""
        problem = self._widened[0]
        if problem.free or not problem.relation.level.all():
            return np.zeros(len(self.best), bool)
        fisher = problem.matrix.products(problem.slopes(problem.start))
        size = np.sqrt(np.maximum(np.diag(fisher), 1e-30))
        return np.diag(np.linalg.pinv(fisher / np.outer(size, size))) < 1.02**2

    def limit(self, index: int, side: int, level: float) -> float:
        """The end, on `side` −1 or +1, of a parameter's interval at this confidence `level`."""
        from scipy.optimize import brentq

        (problem, b), (peak, top) = self._widened, self._peak
        sigmas, reach = float(special.ndtri((1 + level) / 2)), self._reach[index]
        error = np.sqrt(self.covariance[index, index])
        follow = self.covariance[index] / error**2 if error < reach else np.zeros(len(peak))

        @functools.cache
        def excess(distance: float) -> float:
            """√(2 Δ ln L) beyond `sigmas`, with the other parameters at their best."""
            if distance == 0:
                return -sigmas
            if self._independent[index]:
                moved = peak + side * distance * (np.arange(len(peak)) == index)
                height = problem.log_likelihood(b, moved) + problem.prior(moved)[0]
            else:
                start = peak + follow * side * min(distance, sigmas * error)
                # Masses that are too small to see leave the other parameters with nothing to climb.
                starts = [start] if np.isfinite(self.covariance).all() else [start, problem.start]
                bounds = problem.bounds.copy()
                bounds[:, index] = peak[index] + side * distance
                height = max(
                    problem.climb(b, np.clip(start, *bounds), 1e-3, bounds=bounds)[1]
                    for start in starts
                )
            return np.sqrt(max(2 * (top - height) / problem.noise_ratio, 0)) - sigmas

        furthest = min(abs(problem.bounds[max(side, 0), index] - peak[index]), _OPEN * reach)
        near, far = 0.0, min(sigmas * error, reach, furthest)
        while excess(far) < 0:
            if far == furthest:
                return side * np.inf
            near, far = far, min(2 * far, furthest)
        return float(peak[index] + side * brentq(excess, near, far, xtol=2e-3 * min(far, reach)))

    @functools.cached_property
    def _default_prior(self) -> tuple[Array, Array, Array]:
        """Rows that take the parameters to quantities with fixed ranges; the ranges; and a tilt.

        A mass parameter is judged by the mean log mass of the lenses that it sets, so that the
        prior does not depend on the pivot.
        """
        problem, relation = self.problem, self.problem.relation
        start = relation.starts[0]
        log_mass, derivatives = relation.predict(start)
        rows, ranges = np.eye(len(problem.names)), problem.bounds.copy()
        tilt = np.zeros(len(rows))
        fitted = derivatives.any(axis=1)
        for i, name in enumerate(relation.names):
            if name in problem.priors:
                continue
            if relation.level[i]:
                mine = derivatives[:, i] != 0
                rows[i, : len(start)] = derivatives[mine].mean(axis=0)
                shift = rows[i, : len(start)] @ start - log_mass[mine].mean()
                ranges[:, i] = np.add(PRIOR_MASSES, shift)
                tilt += PRIOR_POWER * np.log(10) * rows[i]
            else:
                ranges[:, i] = np.array([-1, 1]) * PRIOR_SPREAD / derivatives[fitted, i].std()
        return rows, ranges, tilt

    def _log_prior(self, points: Array) -> Array:
        rows, (low, high), tilt = self._default_prior
        judged = points @ rows.T
        log_prior = np.where(
            ((judged >= low) & (judged <= high)).all(axis=1), points @ tilt, -np.inf
        )
        for name, prior in self.problem.priors.items():
            log_prior += prior.logpdf(points[:, self.problem.names.index(name)])
        return log_prior

    def sample(self, seed: int, max_steps: int) -> Posterior:
        """Draw from the posterior."""
        problem, b = self._widened

        def log_likelihoods(points: Array) -> list[float]:
            return [problem.log_likelihood(b, point) / problem.noise_ratio for point in points]

        # A small problem spends its time in Python, which threads cannot share.
        threads = thread_count() if b.size > _WORTH_THREADS else 1

        def log_probability(points: Array) -> Array:
            total = self._log_prior(points)
            allowed = np.isfinite(total)
            shares = np.array_split(points[allowed], threads)
            total[allowed] += np.concatenate(list(ordered_map(log_likelihoods, shares)))
            return total

        walkers = 8 + 4 * len(self.best)
        start = self._candidates(200 * walkers, random_stream(seed, "walkers of a lensing fit"))
        start = start[np.argsort(np.isinf(self._log_prior(start)), kind="stable")[:walkers]]
        return sample_posterior(log_probability, start, problem.names, seed, max_steps=max_steps)

    def _candidates(self, count: int, rng: np.random.Generator) -> Array:
        """Points near the best fit, or near typical haloes in whatever that leaves loose."""
        problem = self.problem
        tight = np.sqrt(np.diag(self.covariance)) < self._reach
        loose = np.outer(~tight, ~tight) * (problem.axes @ problem.axes.T) / 4
        spread = np.where(np.outer(tight, tight), self.covariance, loose) / 2
        centre = np.where(tight, self.best, problem.start)
        return rng.multivariate_normal(centre, spread, count, check_valid="ignore")
