"""Han's Eq. 25: the likelihood of a relation, integrated over every lens's own mass.

Given its neighbours' profiles, a lens's likelihood is a function of one number, and is summed on a
grid of its own. Letting the neighbours enter through their posterior-mean profiles (mean field)
gives a smooth function to climb, and its curvature. Drawing the neighbours' masses from their
posteriors instead (Gibbs sampling) gives the exact gradient, which sets the final values.
"""

from dataclasses import dataclass, field

import numpy as np
from astropy.table import Table
from numba import uint64

from halolib.arrays import Array, Indices
from halolib.errors import InputError
from halolib.lensing.engine.newton import covariance_from, maximise
from halolib.lensing.engine.parallel import kernel
from halolib.lensing.fitting import Estimate, Problem
from halolib.seeds import random_stream

#: A narrower scatter than this, in dex, is no scatter.
MIN_SCATTER = 0.02

_POINTS = 48


@dataclass(frozen=True)
class MarginalFit(Estimate):
    """The median relation at the peak of the marginal likelihood, with errors from its curvature.

    `lenses` has each lens's mass posterior at those values: the median ``log_mass`` and the 68%
    bounds ``log_mass_lo`` and ``log_mass_hi``, masked for a lens that the model leaves out.
    """

    lenses: Table = field(repr=False)


@kernel
def _sweep(
    start: Indices,
    columns: Indices,
    values: Array,
    b: Array,
    profiles: Array,
    own: Array,
    uniform: Array,
    v: Array,
    log_z: Array,
    probability: Array,
) -> None:
    """Update each lens in turn from the others' profiles v, and add its posterior to `probability`.

    Its own v becomes its posterior mean or, where `uniform` is not negative, a posterior draw.
    `own` is ln prior − vᵀFv/2 on its grid. `log_z` gets its share of the mean-field ln L.
    """
    lenses, nodes, points = profiles.shape
    flat, pull, p = v.reshape(-1), np.empty(nodes), np.empty(points)
    gathered = np.empty(v.size)
    for lens in range(lenses):
        low = min(start[lens] + uint64(nodes), start[lens + 1])  # past its own block
        count = start[lens + 1] - low
        for i in range(count):
            gathered[i] = flat[columns[low + i]]
        for g in range(points):
            p[g] = own[lens, g]
        for k in range(nodes):
            total = b[lens, k]
            for i in range(count):
                total -= values[k, low + i] * gathered[i]
            pull[k] = total
            for g in range(points):
                p[g] += total * profiles[lens, k, g]
        top, total = p.max(), 0.0
        for g in range(points):
            p[g] = np.exp(max(p[g] - top, -200.0))
            total += p[g]
        drawn, below = 0, 0.0
        for g in range(points):
            p[g] /= total
            probability[lens, g] += p[g]
            below += p[g]
            drawn += below < uniform[lens]
        log_z[lens] = top + np.log(total)
        for k in range(nodes):
            mean = 0.0
            for g in range(points):
                mean += p[g] * profiles[lens, k, g]
            log_z[lens] -= pull[k] * mean
            v[lens, k] = mean if uniform[lens] < 0 else profiles[lens, k, min(drawn, points - 1)]


class MassGrids:
    """Each lens's mass posterior, on a grid that follows it as the relation changes.

    The parameters are the relation's, followed by the scatter unless `scatter` fixes it.
    """

    def __init__(self, problem: Problem, b: Array, start: Array, scatter: float | None) -> None:
        self.problem, self.b, self.scatter = problem, b, scatter
        self.blocks = problem.matrix.diagonal_blocks()
        mean, width, _ = self._prior(start)
        self.present = np.isfinite(problem.relation.predict(start[: len(problem.names)])[0])
        self.grid, self.square = np.empty((2, len(b), _POINTS))
        self.profiles = np.empty((*b.shape, _POINTS))
        self._regrid(np.arange(len(b)), mean - 7 * width, mean + 7 * width)
        self.v, self.log_z = np.zeros_like(b), np.zeros(len(b))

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

    def _sweep(self, own: Array, uniform: Array) -> None:
        f = self.problem.matrix
        state = self.v, self.log_z, self.probability
        _sweep(f.start, f.columns, f.values, self.b, self.profiles, own, uniform, *state)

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
                before, self.probability = self.v.copy(), np.zeros_like(own)
                self._sweep(own, np.full(len(own), -1.0))
                change = self.v - before
                if np.einsum("lj,ljk,lk", change, self.blocks, change) < 1e-9:
                    break
            if attempt == 39 or not self._follow():
                break
        others = self.problem.matrix @ self.v - np.einsum("ljk,lk->lj", self.blocks, self.v)
        return self.log_z.sum() + np.sum(self.v * (self.b - others / 2)), self._gradient(values)

    def expand(self, values: Array, axes: Array) -> tuple[float, Array, Array]:
        """The mean-field ln(L/L₀), its gradient and H, with the neighbours' response included."""
        height, gradient = self.mean_field(values)
        step = 0.02 * self._prior(values)[1]
        falls = [(gradient - self.mean_field(values + step * axis)[1]) / step for axis in axes.T]
        hessian = np.linalg.solve(axes.T, falls)
        return height, gradient, (hessian + hessian.T) / 2

    def gibbs(self, values: Array, rng: np.random.Generator) -> Array:
        """The exact gradient of ln L, to Monte Carlo error. It leaves the exact mass posteriors."""
        self.mean_field(values)
        sweeps = int(np.clip(200_000 // len(self.b), 60, 10_000))
        for attempt in range(4):
            own = self._own(values)
            for sweep in range(-sweeps // 10, sweeps):  # the negative ones are burn-in
                if sweep == 0:
                    self.probability[:] = 0
                self._sweep(own, rng.random(len(own)))
            self.probability /= sweeps
            # Overlapping lenses can trade mass, and so stray beyond their mean-field grids.
            if attempt == 3 or self.probability[:, [0, -1]].max() < 1e-3 or not self._follow():
                break
        return self._gradient(values)

    def percentiles(self) -> Array:
        """The median and the 68% bounds of each lens's log mass, NaN for one that is left out."""
        below = np.cumsum(self.probability, axis=1) - self.probability / 2
        rows = [
            np.interp([0.5, 0.1587, 0.8413], *row) for row in zip(below, self.grid, strict=True)
        ]
        return np.where(self.present[:, None], rows, np.nan)


def fit_marginal(
    problem: Problem, b: Array, scatter: float, fit_scatter: bool, seed: int
) -> tuple[Array, Array, Array]:
    """The best parameters, their covariance, and the percentiles of each lens's mass."""
    (values, height, hessian), axes = problem.solve(b), problem.axes
    if height < 0.5:
        raise InputError("The shapes show no lensing signal, so there is no relation to fit.")
    if scatter < MIN_SCATTER and not fit_scatter:
        log_mass = problem.relation.predict(values)[0]
        return values, covariance_from(hessian, axes), np.tile(log_mass[:, None], 3)
    values = values - 0.7 * scatter**2 * problem.relation.level  # about the plain fit's bias
    if fit_scatter:
        values, axes = np.append(values, max(scatter, 0.2)), np.pad(axes, (0, 1))
        axes[-1, -1] = 0.25
    grids = MassGrids(problem, b, values, None if fit_scatter else scatter)
    values, _, hessian = maximise(lambda x: grids.expand(x, axes), values, axes, 1e-3)

    curvature, directions = np.linalg.eigh(axes.T @ hessian @ axes)
    turned, rng = axes @ directions, random_stream(seed, "Gibbs sampler")
    for gain in (1, 1, 1 / 2):  # the last step averages two estimates of the peak
        step = grids.gibbs(values, rng) @ turned / np.maximum(curvature, 0.25)
        values = values + gain * turned @ np.clip(step, -0.5, 0.5)
    percentiles, hessian = grids.percentiles(), grids.expand(values, axes)[2]
    if fit_scatter and values[-1] < 0:  # ln L is even in the scatter
        signs = np.append(np.ones(len(values) - 1), -1)
        values, hessian = signs * values, np.outer(signs, signs) * hessian
    return values, covariance_from(hessian, axes), percentiles
