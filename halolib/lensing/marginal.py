"""Han's Eq. 25: the likelihood of a relation, integrated over every lens's own mass.

Given its neighbours' profiles, a lens's likelihood is a function of one number, and is summed on a
grid of its own. Letting the neighbours enter through their posterior-mean profiles (mean field)
gives a smooth function to climb, and its curvature. Drawing the neighbours' masses from their
posteriors instead (Gibbs sampling) gives the exact gradient, which sets the final values.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table

from halolib.arrays import Array, Indices
from halolib.errors import InputError
from halolib.lensing.engine.newton import covariance_from, maximise
from halolib.lensing.engine.parallel import ordered_map, thread_count
from halolib.lensing.engine.sweeps import sweep
from halolib.lensing.fitting import Estimate
from halolib.lensing.problem import Problem
from halolib.progress import progress_bar
from halolib.seeds import random_stream

#: A narrower scatter than this, in dex, is no scatter.
MIN_SCATTER = 0.02

_POINTS = 48
_WORTH_A_THREAD = 1000  # lenses
#: To measure a scatter, this many more lenses than parameters must share the signal.
_SPARE_LENSES = 4


@dataclass(frozen=True)
class MarginalFit(Estimate):
    """The median relation at the peak of the marginal likelihood, with errors from its curvature.

    It has the `values`, `errors`, `covariance`, `predict` and `table` of any fit.

    Attributes
    ----------
    lenses : Table
        Each lens's mass posterior at those values: the median ``log_mass`` and the 68% bounds
        ``log_mass_lo`` and ``log_mass_hi``, as log10 of Msun. They are masked for a lens that the
        model leaves out.
    """

    lenses: Table = field(repr=False)


class MassGrids:
    """Each lens's mass posterior, on a grid that follows it as the relation changes.

    The parameters are the relation's, followed by the scatter unless `scatter` fixes it. `advance`
    is called after each sweep over the lenses.
    """

    def __init__(
        self,
        problem: Problem,
        b: Array,
        start: Array,
        scatter: float | None,
        advance: Callable[[], object] = lambda: None,
    ) -> None:
        self.problem, self.b, self.scatter, self._advance = problem, b, scatter, advance
        self.blocks = problem.matrix.diagonal_blocks()
        mean, width, _ = self._prior(start)
        self.present = np.isfinite(problem.relation.predict(start[: len(problem.names)])[0])
        self.grid, self.square, self.probability = np.empty((3, len(b), _POINTS))
        # Sweeps wait on memory, so single precision is quicker.
        self.profiles: Any = np.empty((*b.shape, _POINTS), np.float32)
        self._regrid(np.arange(len(b)), mean - 7 * width, mean + 7 * width)
        self.v, self.log_z = np.zeros_like(b), np.zeros(len(b))
        # Separate fields do not feel each other, so threads can sweep them side by side.
        islands = problem.matrix.islands
        threads = min(thread_count(), 1 + len(b) // _WORTH_A_THREAD)
        even = np.linspace(0, len(b), threads + 1)
        cuts = np.unique(islands[np.abs(islands - even[:, None]).argmin(axis=1)])
        self._shares = list(itertools.pairwise(cuts.tolist()))

    def _prior(self, values: Array) -> tuple[Array, float, Array]:
        """The mean and width of each lens's prior in log mass, and the mean's derivatives."""
        mean, derivatives = self.problem.relation.predict(values[: len(self.problem.names)])
        width = self.scatter or np.hypot(values[-1], MIN_SCATTER)
        return np.nan_to_num(mean), width, derivatives

    def _regrid(self, lenses: Indices, low: Array, high: Array) -> None:
        self.grid[lenses] = np.linspace(low, high, _POINTS, axis=1)
        masses = np.where(self.present[lenses, None], self.grid[lenses], np.nan)
        v = self.problem.profiles(masses, lenses=lenses)
        self.square[lenses] = np.sum(v @ self.blocks[lenses] * v, axis=2)
        self.profiles[lenses] = v.transpose(0, 2, 1)

    def _follow(self) -> bool:
        """Move the grids whose posteriors touch an end or cover too few points; say if any did."""
        alive = self.probability > 1e-6 * self.probability.max(axis=1, keepdims=True)
        first, last = alive.argmax(axis=1), _POINTS - 1 - alive[:, ::-1].argmax(axis=1)
        lenses = np.flatnonzero((first == 0) | (last == _POINTS - 1) | (last - first < 15))
        first, last, grid = first[lenses], last[lenses], self.grid[lenses]
        pad, step = 1 + 0.3 * (last - first), grid[:, 1] - grid[:, 0]
        low = np.where(first == 0, -_POINTS, first - pad)
        high = np.where(last == _POINTS - 1, 2 * _POINTS, last + pad)
        if len(lenses):
            self._regrid(lenses, grid[:, 0] + low * step, grid[:, 0] + high * step)
        return len(lenses) > 0

    def _own(self, values: Array) -> Array:
        mean, width, _ = self._prior(values)
        cell = (self.grid[:, 1:2] - self.grid[:, :1]) / (width * np.sqrt(2 * np.pi))
        return np.log(cell) - (((self.grid - mean[:, None]) / width) ** 2 + self.square) / 2

    def _sweep(self, own: Array, uniform: Array) -> float:
        """Update every lens once, and return the χ² of the change in their mean profiles."""
        matrix, moved = self.problem.matrix, np.zeros(len(own))

        def update(lenses: tuple[int, int]) -> None:
            sweep(
                *lenses,
                matrix.start,
                matrix.columns,
                matrix.values,
                self.b,
                self.profiles,
                own,
                uniform,
                self.v,
                self.log_z,
                self.probability,
                moved,
            )

        list(ordered_map(update, self._shares))
        self._advance()
        return moved.sum()

    def _gradient(self, values: Array) -> Array:
        """∇ ln L, which is the posterior mean of ∇ ln prior."""
        mean, width, derivatives = self._prior(values)
        deviation = (self.grid - mean[:, None]) / width * self.present[:, None]
        gradient = np.sum(self.probability * deviation, axis=1) @ derivatives / width
        if self.scatter:
            return gradient
        excess = np.sum(self.probability * deviation**2) - self.present.sum()
        return np.append(gradient, excess * values[-1] / width**2)

    def mean_field(self, values: Array) -> tuple[float, Array]:
        """ln(L/L₀) and its gradient, with neighbours at their posterior-mean profiles."""
        for attempt in range(40):
            own = self._own(values)
            for _ in range(max(30, 10_000 // len(own))):
                if self._sweep(own, np.full(len(own), -1.0)) < 1e-9:
                    break
            if attempt == 39 or not self._follow():
                break
        others = self.problem.matrix @ self.v - np.einsum("ljk,lk->lj", self.blocks, self.v)
        return self.log_z.sum() + np.sum(self.v * (self.b - others / 2)), self._gradient(values)

    def expand(self, values: Array, axes: Array) -> tuple[float, Array, Array]:
        """The mean-field ln(L/L₀), its gradient and H, with the neighbours' response included.

        It leaves `slopes`, the derivatives of the posterior-mean v. As v = ∂ ln L/∂b, they say how
        the gradient answers any change of b.
        """
        height, gradient = self.mean_field(values)
        v, step = self.v.copy(), 0.02 * self._prior(values)[1]
        falls, rises = [], []
        for axis in axes.T:
            falls.append((gradient - self.mean_field(values + step * axis)[1]) / step)
            rises.append((self.v - v) / step)
        to_parameters = np.linalg.inv(axes.T)
        self.slopes = np.tensordot(to_parameters, rises, 1)
        hessian = to_parameters @ falls
        return height, gradient, (hessian + hessian.T) / 2

    def gibbs(self, values: Array, rng: np.random.Generator) -> Array:
        """The exact gradient of ln L, to Monte Carlo error. It leaves the exact mass posteriors."""
        self.mean_field(values)
        sweeps = int(np.clip(20_000 // len(self.b), 24, 10_000))
        for attempt in range(4):
            own = self._own(values)
            for number in range(-sweeps // 10, sweeps):  # the negative ones are burn-in
                if number == 0:
                    self.probability[:] = 0
                self._sweep(own, rng.random(len(own)))
            self.probability /= sweeps
            # Overlapping lenses can trade mass, and so stray beyond their mean-field grids.
            if attempt == 3 or self.probability[:, [0, -1]].max() < 1e-3 or not self._follow():
                break
        return self._gradient(values)

    def mean_masses(self) -> Array:
        """Each lens's posterior mean of log mass, NaN for one that is left out."""
        return np.where(self.present, np.sum(self.probability * self.grid, axis=1), np.nan)

    def percentiles(self) -> Array:
        """The median and the 68% bounds of each lens's log mass, NaN for one that is left out."""
        below = np.cumsum(self.probability, axis=1) - self.probability / 2
        rows = [
            np.interp([0.5, 0.1587, 0.8413], shares, grid)
            for shares, grid in zip(below, self.grid, strict=True)
        ]
        return np.where(self.present[:, None], rows, np.nan)


def fit_marginal(
    problem: Problem,
    b: Array,
    structure: Callable[[Array], Array],
    stray: Callable[[Array], Array],
    scatter: float,
    fit_scatter: bool,
    seed: int,
) -> tuple[Array, Array, Array]:
    """The best parameters, their covariance, and the percentiles of each lens's mass.

    `structure` takes slopes to the covariance that the line of sight adds to their product with b.
    `stray` takes log masses to the b that they give from beyond their own cuts.
    """
    values, height, hessian = problem.solve(b)
    axes = problem.axes
    if height < 0.5:
        raise InputError("The shapes show no lensing signal, so there is no relation to fit.")
    if scatter < MIN_SCATTER and not fit_scatter:
        log_mass = problem.relation.predict(values)[0]
        covariance = _covariance(hessian, axes, structure(problem.slopes(values)))
        return values, covariance, np.tile(log_mass[:, None], 3)
    values = values - 0.7 * scatter**2 * problem.relation.level  # about the plain fit's bias
    if fit_scatter:
        scatter = max(scatter, 0.2)
        _require_enough_lenses(problem, values, scatter)
        values, axes = np.append(values, scatter), np.pad(axes, (0, 1))
        axes[-1, -1] = 0.25
    with progress_bar("Sweeps over the lenses") as bar:
        grids = MassGrids(problem, b, values, None if fit_scatter else scatter, bar.update)
        values, _, hessian = maximise(lambda x: grids.expand(x, axes), values, axes, 1e-3)
        if fit_scatter:
            values, hessian = _without_stray_shear(grids, stray, values, axes)

        curvature, directions = np.linalg.eigh(axes.T @ hessian @ axes)
        turned, rng = axes @ directions, random_stream(seed, "Gibbs sampler")
        for gain in (1, 1, 1 / 2):  # the last step averages two estimates of the peak
            step = grids.gibbs(values, rng) @ turned / np.maximum(curvature, 0.25)
            values = values + gain * turned @ np.clip(step, -0.5, 0.5)
        percentiles = grids.percentiles()
        if fit_scatter:
            values[-1] = abs(values[-1])  # ln L is even in the scatter
        hessian = grids.expand(values, axes)[2]
    return values, _covariance(hessian, axes, structure(grids.slopes)), percentiles


def _without_stray_shear(
    grids: MassGrids, stray: Callable[[Array], Array], values: Array, axes: Array
) -> tuple[Array, Array]:
    """Take the stray shear of the posterior masses out of `grids.b`, and return the new peak and H.

    One pass does it, unless lenses are so crowded that their masses then change by over a fifth.
    """
    observed, log_mass = grids.b, grids.mean_masses()
    for gain in (1, *[0.3] * 8):  # more whole steps would overshoot
        grids.b = grids.b + gain * (observed - stray(log_mass) - grids.b)
        values, _, hessian = maximise(lambda x: grids.expand(x, axes), values, axes, 0.1)
        before, log_mass = 10**log_mass, grids.mean_masses()
        if np.nansum(np.abs(10**log_mass - before)) < 0.2 * gain * np.nansum(before):
            break
    return values, hessian


def _covariance(hessian: Array, axes: Array, structure: Array) -> Array:
    """H⁻¹ + H⁻¹ S H⁻¹, for a gradient that has the extra covariance S."""
    covariance = covariance_from(hessian, axes)
    finite = np.where(np.isfinite(covariance), covariance, 0)
    return covariance + finite @ structure @ finite


def _require_enough_lenses(problem: Problem, values: Array, scatter: float) -> None:
    """A relation can pass through as many lenses as it has parameters, whatever their scatter."""
    log_mass = problem.relation.predict(values)[0]
    v = problem.profiles(log_mass[:, None] + [-0.01, 0.01])
    slope = (v[:, 1] - v[:, 0]) / 0.02
    information = np.einsum("lj,ljk,lk->l", slope, problem.matrix.diagonal_blocks(), slope)
    weight = information / (1 + information * scatter**2)
    count = weight.sum() ** 2 / np.sum(weight**2)
    if round(count) < (needed := len(values) + _SPARE_LENSES):
        raise InputError(
            f"A scatter cannot be measured from fewer than {needed} lenses, and the signal here "
            f"comes from about {count:.0f}. Leave out fit_scatter, and give the scatter as "
            "Systematics(mass_scatter=...)."
        )
