"""Posterior sampling with emcee, for as long as the autocorrelation time asks.

A short warm-up learns the posterior's shape. Most steps then jump to a fresh draw from that shape,
and the rest move by the difference of two earlier points, which still works where the shape is
wrong. Metropolis's rule keeps both exact, and jumps forget the past in a few steps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from astropy.table import Table

from halolib.arrays import Array
from halolib.progress import progress_bar
from halolib.seeds import random_stream

_WARM_UP_ROUNDS, _WARM_UP_STEPS = 3, 25
_JUMP_SHARE = 0.85
_DEGREES_OF_FREEDOM = 6


@dataclass(frozen=True)
class Posterior:
    """Samples of a posterior, with the burn-in dropped and the rest thinned.

    Attributes
    ----------
    names : tuple of str
        The parameters.
    samples : array
        A row for each sample, and a column for each parameter.
    steps : int
        The length of each walker's chain.
    autocorrelation_time : float
        The steps between independent samples, for the slowest parameter.
    converged : bool
        Whether the chain is long enough to trust: see `verdict`.
    """

    names: tuple[str, ...]
    samples: Array = field(repr=False)
    steps: int
    autocorrelation_time: float
    converged: bool

    @property
    def values(self) -> dict[str, float]:
        """The median of each parameter."""
        return dict(zip(self.names, np.median(self.samples, axis=0).tolist(), strict=True))

    @property
    def errors(self) -> dict[str, float]:
        """Half the width of each parameter's central 68% interval."""
        low, high = np.percentile(self.samples, [15.87, 84.13], axis=0)
        return dict(zip(self.names, ((high - low) / 2).tolist(), strict=True))

    @property
    def verdict(self) -> str:
        """A sentence that says whether the chain can be trusted."""
        length = (
            f"{self.steps:,} steps, or {self.steps / self.autocorrelation_time:.0f} "
            "autocorrelation times"
        )
        if self.converged:
            return f"The chain converged after {length}."
        return f"The chain has NOT converged after {length}: allow more steps before using it."

    def table(self) -> Table:
        """The median and the central 68% interval of each parameter."""
        low, median, high = np.percentile(self.samples, [15.87, 50, 84.13], axis=0)
        return Table({"parameter": self.names, "median": median, "16%": low, "84%": high})

    def _repr_html_(self) -> str:
        return f"{self.table()._repr_html_()}<p>{self.verdict}</p>"


class _Proposals:
    """Metropolis proposals, from a mixture of Student's t that is fitted to earlier `points`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def learn(self, chain: Array) -> None:
        """Fit the mixture to a chain, indexed [step, walker, parameter], by a few rounds of EM."""
        points = chain.reshape(-1, chain.shape[2])
        self.points = points = self.rng.permutation(points)[:2000]
        count, size = points.shape
        overall = np.atleast_2d(np.cov(points.T))
        overall += np.diag(1e-9 * np.diag(overall) + 1e-24)
        parts = int(np.clip(count // (30 + 6 * size**2), 1, 8))
        self._set(np.ones(parts), points[:parts], np.tile(overall, (parts, 1, 1)))
        for _ in range(12 if parts > 1 else 1):
            density = self._densities(points) + 1e-300
            belonging = density / density.sum(axis=0)
            members = belonging.sum(axis=1) + 1e-9
            means = belonging @ points / members[:, None]
            apart = points - means[:, None]
            scatter = (apart * belonging[..., None]).transpose(0, 2, 1) @ apart
            self._set(members, means, (scatter + overall) / (members + 1)[:, None, None])

    def _set(self, members: Array, means: Array, covariances: Array) -> None:
        self.shares = members / members.sum()
        self.means = means
        self.roots = np.linalg.cholesky(covariances)
        self.whiteners = np.linalg.inv(self.roots).transpose(0, 2, 1)
        log_volumes = np.linalg.slogdet(self.roots)[1]
        self.heights = self.shares * np.exp(log_volumes.mean() - log_volumes)

    def _densities(self, points: Array) -> Array:
        """The density, to a constant factor, indexed [part, point]."""
        square = np.sum(((points - self.means[:, None]) @ self.whiteners) ** 2, axis=2)
        power = -(_DEGREES_OF_FREEDOM + points.shape[1]) / 2
        return self.heights[:, None] * (1 + square / _DEGREES_OF_FREEDOM) ** power

    def jump(self, walkers: Array, _: object) -> tuple[Array, Array]:
        """Fresh draws from the mixture, and ln of the ratio that makes up for its shape."""
        count = len(walkers)
        part = np.searchsorted(np.cumsum(self.shares[:-1]), self.rng.random(count))
        normal = self.rng.standard_normal(walkers.shape)
        narrowing = np.sqrt(self.rng.chisquare(_DEGREES_OF_FREEDOM, count) / _DEGREES_OF_FREEDOM)
        away = np.einsum("wij,wj->wi", self.roots[part], normal) / narrowing[:, None]
        drawn = self.means[part] + away
        log_density = np.log(self._densities(np.vstack([walkers, drawn])).sum(axis=0) + 1e-300)
        return drawn, log_density[:count] - log_density[count:]

    def walk(self, walkers: Array, _: object) -> tuple[Array, Array]:
        """Steps along the difference of two earlier points (ter Braak and Vrugt 2008)."""
        count, size = walkers.shape
        first, second = self.points[self.rng.integers(len(self.points), size=(2, count))]
        length = self.rng.uniform(0.2, 1.2, (count, 1)) * 2.38 / np.sqrt(2 * size)
        return walkers + length * (first - second), np.zeros(count)


def sample_posterior(
    log_probability: Callable[[Array], Array],
    start: Array,
    names: Sequence[str],
    seed: int,
    *,
    max_steps: int = 20_000,
    lengths: float = 50,
) -> Posterior:
    """Sample until the chain is `lengths` autocorrelation times long, or has taken `max_steps`.

    `start` has a row for each walker. `log_probability` takes such rows and returns a value for
    each, −inf outside the prior. After the warm-up, burn-in is three autocorrelation times, and
    thinning is half of one.
    """
    import emcee

    rng = random_stream(seed, "emcee")
    state = emcee.State(start, random_state=np.random.RandomState(rng.integers(2**32)).get_state())
    first = emcee.EnsembleSampler(
        *start.shape, log_probability, moves=emcee.moves.DEMove(), vectorize=True
    )
    state = first.run_mcmc(state, _WARM_UP_STEPS)

    proposals = _Proposals(rng)
    proposals.learn(first.get_chain(discard=_WARM_UP_STEPS // 2))
    moves = [
        (emcee.moves.MHMove(proposals.jump), _JUMP_SHARE),
        (emcee.moves.MHMove(proposals.walk), 1 - _JUMP_SHARE),
    ]
    sampler = emcee.EnsembleSampler(*start.shape, log_probability, moves=moves, vectorize=True)
    for _ in range(_WARM_UP_ROUNDS - 1):
        state = sampler.run_mcmc(state, _WARM_UP_STEPS)
        proposals.learn(sampler.get_chain())
        sampler.reset()

    goal = int(2 * lengths)
    with progress_bar("Steps of the chain") as bar:
        while True:
            for reached in sampler.sample(
                state, iterations=min(goal, max_steps) - sampler.iteration
            ):
                state = reached
                bar.update()
            steps = sampler.iteration
            with np.errstate(invalid="ignore"):  # a walker that never moved has no autocorrelation
                tau = float(np.max(sampler.get_autocorr_time(tol=0)))
            tau = max(tau, 1) if np.isfinite(tau) else steps
            converged = steps >= lengths * tau
            if converged or steps >= max_steps:
                break
            goal = int(np.clip(1.05 * lengths * tau, 1.1 * steps, 2 * steps))
            proposals.learn(sampler.get_chain(discard=steps // 4))
    burn_in = int(min(3 * tau, steps / 2))
    thin = int(np.clip(tau / 2, 1, max(steps / 20, 1)))
    samples = sampler.get_chain(discard=burn_in, thin=thin, flat=True)
    return Posterior(tuple(names), samples, steps, tau, converged)
