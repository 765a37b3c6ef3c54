"""What can be asked of any lensing likelihood: a fit, and its posterior."""

import functools
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.profiles import bin_labels
from halolib.cosmology import stated_cosmology
from halolib.errors import HalolibWarning, InputError
from halolib.lensing.compression import Compressed
from halolib.lensing.cuts import Cuts
from halolib.lensing.engine.newton import covariance_from
from halolib.lensing.field import masses_for
from halolib.lensing.fitting import DETECTION, Fit, significance
from halolib.lensing.models import MassModel, Relation, chosen_lenses
from halolib.lensing.nfw import NFW
from halolib.lensing.problem import Problem
from halolib.lensing.surface import Surface
from halolib.sampling import Posterior


class Likelihood:
    """A likelihood of the form ln(L/L₀) = bᵀv − vᵀF v/2, where v is the lenses' profiles."""

    lenses: Table
    cosmology: FLRW
    halo: NFW
    cuts: Cuts | None = None
    boost: Table | None = None
    compressed: Any
    _profiles: Any

    def ts(self, log_masses: ArrayLike) -> float:
        """The test statistic 2 ln(L/L₀) of some masses, against no lensing.

        Parameters
        ----------
        log_masses : array_like
            log10(M/Msun), one for each lens or one for all. NaN or masked means no halo.

        Returns
        -------
        float
        """
        v, data = self._node_values(log_masses), self.compressed
        return 2 * float(np.einsum("lk,lk", v, data.b)) - data.matrix.square(v)

    def fit(
        self,
        model: MassModel,
        *,
        where: ArrayLike | None = None,
        others: ArrayLike = np.nan,
        free: Iterable[str] = (),
        fixed: Mapping[str, Any] | None = None,
        priors: Mapping[str, Any] | None = None,
        as_limits: bool = False,
    ) -> Fit:
        """Find the `model`'s most likely parameters.

        Parameters
        ----------
        model : PowerLaw, Binned or BrokenPowerLaw
        where : array of bool, optional
            The lenses to fit.
        others : array_like
            The log masses of the lenses that `where` or the model leaves out. NaN is no halo.
        free : list of str
            Terms to fit, with one value for all lenses: "concentration", "concentration_factor"
            (on the halo's own), "central_mass" (a point mass in Msun), "offset_share" (of centres
            that are offset) and "offset_width" (a Gaussian's, in physical Mpc on each axis). All
            but the share are fitted as logarithms, such as ``log_concentration``.
        fixed : dict, optional
            Terms to hold at given values, such as ``{"central_mass": 2e11}``.
        priors : dict, optional
            A frozen SciPy distribution for any parameter, such as
            ``{"log_concentration": scipy.stats.norm(0.6, 0.15)}``.
        as_limits : bool
            Say that you will read any mass that is not detected from the fit's `upper_limits`,
            as its table does. It then draws no warning.

        Returns
        -------
        Fit
        """
        data, relation = self.compressed, self._relation(model, where, others)
        problem = Problem.of(relation, free, self._profiles, data.matrix, _seen(data), fixed or {})
        fit = self._solved(model, problem.believing(priors or {}, data.noise_ratio), data.b)
        self._warn_about(fit, as_limits)
        return fit

    def sample(self, fit: Fit, seed: int = 0, max_steps: int = 20_000) -> Posterior:
        """Sample the posterior of a fit's parameters with emcee.

        Where the fit has no prior of its own, a mass is uniform in M^(2/3), as the shear roughly
        is, from log M = 9 to 16.5. A slope is uniform out to where it spreads the masses by 3 dex.
        Other terms are uniform in their ranges, such as 0 to 1.5 for ``log_concentration``.

        Parameters
        ----------
        fit : Fit
            From this likelihood.
        seed : int
        max_steps : int
            The chain stops sooner once it has converged.

        Returns
        -------
        Posterior
        """
        self._own(fit)
        return fit.surface.sample(seed, max_steps)

    def _solved(self, model: MassModel, problem: Problem, b: Array) -> Fit:
        """The peak of a `problem`, with errors that allow for structure along the line of sight."""
        values, height, hessian = problem.solve(b)
        noise, slopes = problem.noise_ratio, problem.slopes(values)
        log_masses, derivatives = problem.relation.predict(values[: len(problem.relation.names)])
        prior_height, _, prior_hessian = problem.prior(values)

        # The signal of the lenses that are held is not this fit's detection.
        v = problem.node_values(values)[:, 0]
        held = v * ~derivatives.any(axis=1, keepdims=True)
        ts = max(2 * (height - prior_height - np.sum(held * b)) + problem.matrix.square(held), 0)
        structure = self._structure_covariance(np.concatenate([[v - held], slopes]))
        variance = noise + structure[0, 0] / max(problem.matrix.square(v - held), 1e-300)
        sigmas, structure = significance(ts / variance, len(values)), structure[1:, 1:]

        if np.any(values == problem.bounds):  # not a peak, so its curvature may be anything
            ranges = np.diag(12 * noise / np.ptp(problem.bounds, axis=0) ** 2)
            hessian = problem.matrix.products(slopes) + prior_hessian + ranges
        covariance = covariance_from(hessian / noise, problem.axes)
        finite = np.where(np.isfinite(covariance), covariance, 0)
        covariance = covariance + finite @ structure @ finite / noise**2
        if ts < variance:  # no mass at all is within one sigma
            covariance = np.diag(np.full(len(values), np.inf))

        reference = values
        if sigmas < DETECTION or np.isinf(covariance).any():  # the best fit is no fair template
            reference = problem.start
            structure = self._structure_covariance(problem.slopes(reference))
        return Fit(
            model=model,
            definition=self.halo.definition,
            values=dict(zip(problem.names, values.tolist(), strict=True)),
            covariance=covariance,
            ts=float(ts),
            significance=sigmas,
            log_masses=log_masses,
            halo=self.halo,
            cuts=self.cuts,
            cosmology=self.cosmology,
            lenses=self._summary,
            fixed=problem.fixed,
            priors=problem.priors,
            boost=1.0 if self.boost is None else float(np.max(self.boost["boost"])),
            _surface=Surface(problem, b, values, covariance, reference, structure),
        )

    @functools.cached_property
    def _summary(self) -> Table:
        """What a mean profile needs of each lens. Its weight is Σ w/Σ_crit² for each Mpc²."""
        layout = self._profiles.layout
        apertures, blocks = layout.apertures, self.compressed.matrix.diagonal_blocks()
        area = (apertures.outer**2 - apertures.inner**2) * apertures.distance**2
        total = np.einsum("lj,ljk,lk->l", layout.radii, blocks, layout.radii)
        summary = Table({"z": apertures.z, "efficiency": self._profiles.efficiency})
        summary["weight"] = np.maximum(total, 0) / np.where(area > 0, area, np.inf)
        if "bin" in self.lenses.colnames:
            summary["bin"] = bin_labels(self.lenses)
        return summary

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

    def _relation(
        self, model: MassModel, where: ArrayLike | None = None, others: ArrayLike = np.nan
    ) -> Relation:
        chosen = chosen_lenses(self.lenses, where)
        lenses = self.lenses
        if stated_cosmology(lenses) is not self.cosmology:  # a pivot in Mpc/h takes the fit's h
            lenses = Table(lenses.columns, copy=False, meta={"cosmology": self.cosmology})
        return model.bind(lenses).restricted(chosen, masses_for(self.lenses, others))

    def _problem(self, model: MassModel, data: Compressed, profiles: Any) -> Problem:
        return Problem.of(self._relation(model), (), profiles, data.matrix, _seen(data), {})

    def _own(self, fit: Fit) -> Problem:
        if fit.problem.matrix is not self.compressed.matrix:
            raise InputError("That fit was made with another likelihood: use the one that made it.")
        return fit.problem

    def _warn_about(self, fit: Fit, as_limits: bool) -> None:
        if fit.significance < DETECTION:
            message = (
                f"There is no significant signal (TS = {fit.ts:.1f}), so no mass is measured. "
                "The fit's upper_limits and limits() say what the data allow."
            )
            if not as_limits:
                warnings.warn(message, HalolibWarning, stacklevel=3)
            return
        levels = zip(fit.values, fit.problem.relation.level, strict=False)
        excused = [name for name, level in levels if level and as_limits]
        warn_if_unconstrained({k: error for k, error in fit.errors.items() if k not in excused})
        low, high = fit.problem.bounds
        for name, lowest, highest in zip(fit.values, low, high, strict=True):
            if not lowest < fit.values[name] < highest and np.isfinite(fit.errors[name]):
                message = (
                    f"The best {name} is at the end of its range, {lowest:g} to {highest:g}, so "
                    "its error means little. Use the fit's limits(), or give it a prior."
                )
                warnings.warn(message, HalolibWarning, stacklevel=3)
        self._check_fit(fit)


def warn_if_unconstrained(errors: dict[str, float]) -> None:
    """Name the parameters whose errors are infinite."""
    if free := [name for name, error in errors.items() if np.isinf(error)]:
        message = f"The data do not constrain {', '.join(free)}: the error is infinite."
        warnings.warn(message, HalolibWarning, stacklevel=4)


def _seen(data: Compressed) -> np.ndarray:
    return data.n_pairs > 0
