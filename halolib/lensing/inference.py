"""What can be asked of any lensing likelihood: a fit, its limits, and a posterior."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.errors import HalolibWarning, InputError
from halolib.lensing.compression import Compressed
from halolib.lensing.engine.newton import covariance_from
from halolib.lensing.field import masses_for
from halolib.lensing.fitting import Fit, Problem, significance
from halolib.lensing.models import MassModel
from halolib.lensing.nfw import NFW
from halolib.lensing.profiles import NodeProfiles
from halolib.sampling import Posterior, sample_posterior


class Likelihood:
    """A likelihood of the form ln(L/L₀) = bᵀv − vᵀF v/2, where v is the lenses' profiles."""

    lenses: Table
    cosmology: FLRW
    halo: NFW
    compressed: Any
    _profiles: NodeProfiles

    def ts(self, log_masses: ArrayLike) -> float:
        """2 ln(L/L₀) for one log mass a lens, or one for all. NaN or masked means no halo."""
        v, data = self._node_values(log_masses), self.compressed
        return 2 * float(np.einsum("lk,lk", v, data.b)) - data.matrix.square(v)

    def fit(
        self,
        model: MassModel,
        *,
        where: ArrayLike | None = None,
        others: ArrayLike = np.nan,
        free: Iterable[str] = (),
    ) -> Fit:
        """Find the `model`'s most likely parameters.

        `where` picks the lenses to fit. Those that it or the model leaves out have the log masses
        `others`, or no halo. `free` may name "concentration" and "central_mass" (a point mass in
        Msun), to fit one of each for all lenses as ``log_concentration`` and ``log_central_mass``.
        """
        data, free = self.compressed, (free,) if isinstance(free, str) else tuple(free)
        problem = self._problem(model, data, self._profiles, where, others, free)
        values, height, hessian = problem.solve(data.b)
        log_masses, derivatives = problem.relation.predict(values[: len(problem.relation.names)])
        # The signal of the lenses that are held is not this fit's detection.
        ts = max(2 * height - self.ts(np.where(derivatives.any(axis=1), np.nan, log_masses)), 0)
        covariance = covariance_from(hessian / data.noise_ratio, problem.axes)
        structure = self._structure_covariance(problem.slopes(values)) / data.noise_ratio**2
        finite = np.where(np.isfinite(covariance), covariance, 0)
        covariance = covariance + finite @ structure @ finite
        if ts < data.noise_ratio:  # no mass at all is within one sigma
            covariance = np.diag(np.full(len(values), np.inf))
        named = dict(zip(problem.names, values.tolist(), strict=True))
        sigmas = significance(ts / data.noise_ratio, len(values))
        fit = Fit(model, self.halo.definition, named, covariance, ts, sigmas, log_masses, problem)
        self._warn_about(fit)
        return fit

    def sample(self, fit: Fit, seed: int = 0, max_steps: int = 20_000) -> Posterior:
        """Sample the posterior of a fit's parameters with emcee.

        The priors are uniform, within five dex of the best masses in any direction.
        """
        problem, data = self._own(fit), self.compressed
        best, to_dex = np.array(list(fit.values.values())), np.linalg.inv(problem.axes)

        def log_probability(points: Array) -> Array:
            inside = np.abs((points - best) @ to_dex.T).max(axis=1) < 5
            heights = np.array([problem.log_likelihood(data.b, point) for point in points])
            return np.where(inside, heights / data.noise_ratio, -np.inf)

        spread = (
            fit.covariance if np.isfinite(fit.covariance).all() else problem.axes @ problem.axes.T
        )
        start = np.random.default_rng(seed).multivariate_normal(best, spread / 2, 8 + 4 * len(best))
        return sample_posterior(log_probability, start, problem.names, seed, max_steps=max_steps)

    def _structure_covariance(self, slopes: Array) -> Array:
        """The covariance that structure along the line of sight adds to the scores slopes·b.

        `slopes` is any set of templates of v, such as ∂v/∂parameter, indexed [template, lens,
        node]. Shape noise alone gives the scores noise_ratio × slopes F slopesᵀ.
        """
        return np.zeros((len(slopes), len(slopes)))

    def _check_fit(self, fit: Fit) -> None:
        """Warn of whatever only this kind of likelihood can see wrong with a detection."""

    def _node_values(self, log_masses: ArrayLike) -> Array:
        return self._profiles(masses_for(self.lenses, log_masses)[:, None])[:, 0]

    def _problem(
        self,
        model: MassModel,
        data: Compressed,
        profiles: NodeProfiles,
        where: ArrayLike | None = None,
        others: ArrayLike = np.nan,
        free: tuple[str, ...] = (),
    ) -> Problem:
        chosen = np.ones(len(self.lenses), bool) if where is None else np.ma.filled(where, False)
        if chosen.dtype != bool or chosen.shape != (len(self.lenses),):
            raise InputError(
                f"where needs True or False for each of the {len(self.lenses)} lenses."
            )
        relation = model.bind(self.lenses).restricted(chosen, masses_for(self.lenses, others))
        return Problem.of(relation, free, profiles, data.matrix)

    def _own(self, fit: Fit) -> Problem:
        if fit.problem.matrix is not self.compressed.matrix:
            raise InputError("That fit was made with another likelihood: use the one that made it.")
        return fit.problem

    def _warn_about(self, fit: Fit) -> None:
        if fit.significance < 2:
            message = (
                f"There is no significant signal (TS = {fit.ts:.1f}), so no mass is measured. "
                "For an upper limit, use sample()."
            )
            warnings.warn(message, HalolibWarning, stacklevel=3)
            return
        warn_if_unconstrained(fit.errors)
        self._check_fit(fit)


def warn_if_unconstrained(errors: dict[str, float]) -> None:
    """Name the parameters whose errors are infinite."""
    if free := [name for name, error in errors.items() if np.isinf(error)]:
        message = f"The data do not constrain {', '.join(free)}: the error is infinite."
        warnings.warn(message, HalolibWarning, stacklevel=4)
