"""Posterior sampling with emcee, for as long as the autocorrelation time asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from astropy.table import Table

from halolib.arrays import Array


@dataclass(frozen=True)
class Posterior:
    """Samples of a posterior, with the burn-in dropped and the rest thinned."""

    names: tuple[str, ...]
    samples: Array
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
    each, −inf outside the prior. Burn-in is three autocorrelation times; thinning is half of one.
    """
    import emcee

    # Differential evolution mixes several times faster than the stretch move on these posteriors.
    moves = [(emcee.moves.DEMove(), 0.9), (emcee.moves.StretchMove(), 0.1)]
    sampler = emcee.EnsembleSampler(*start.shape, log_probability, moves=moves, vectorize=True)
    state = emcee.State(start, random_state=np.random.RandomState(seed).get_state())
    goal = 200
    while True:
        state = sampler.run_mcmc(state, min(goal, max_steps) - sampler.iteration)
        steps = sampler.iteration
        with np.errstate(invalid="ignore"):  # a walker that never moved has no autocorrelation
            tau = float(np.max(sampler.get_autocorr_time(tol=0)))
        tau = max(tau, 1) if np.isfinite(tau) else steps
        converged = steps >= lengths * tau
        if converged or steps >= max_steps:
            break
        goal = int(np.clip(1.05 * lengths * tau, 1.1 * steps, 3 * steps))
    burn_in, thin = int(min(3 * tau, steps / 2)), int(np.clip(tau / 2, 1, max(steps / 20, 1)))
    samples = sampler.get_chain(discard=burn_in, thin=thin, flat=True)
    return Posterior(tuple(names), samples, steps, tau, converged)
