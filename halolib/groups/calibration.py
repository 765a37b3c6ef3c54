"""Calibrate Van Kempen et al.'s estimators on groups whose true halo masses are known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.errors import InputError
from halolib.groups.accuracy import Intervals, measure_intervals
from halolib.groups.estimators import (
    FORMULA_INPUTS,
    Calibration,
    Estimator,
    Inputs,
    formula,
    property_ranges,
    shared_fields,
)
from halolib.groups.formulae import FORMS
from halolib.groups.parabolas import Parabolas
from halolib.groups.recommended import NetworkEstimator
from halolib.groups.training import TrainingSet, training_set
from halolib.sampling import Posterior, sample_posterior
from halolib.seeds import random_stream

WALKERS = 40


def prior_bounds(form: str = "power law") -> dict[str, tuple[float, float]]:
    """The uniform priors of a form of the virial correction, or of the "double power law".

    The paper gives no bounds. A form that levels off at small values needs a larger amplitude.

    Parameters
    ----------
    form : str
        A key of `FORMS`, or "double power law".

    Returns
    -------
    dict
        The least and greatest value of each parameter.
    """
    if form == "double power law":
        return {"amplitude": (1, 1000), "log_m_a": (8, 12.5), "beta": (0, 3), "gamma": (-3, 0)}
    if form not in FORMS:
        raise InputError(f"The forms of the correction are {[*FORMS]}, not {form!r}.")
    amplitude = (0, 10 if form in ("power law", "inverse square") else 10_000)
    index = (-4 if form == "power law" else -30, 0)
    bounds = {"alpha": amplitude, "sigma_lim": (10, 1000), "n1": index}
    bounds |= {"beta": amplitude, "r_lim": (0.01, 3), "n2": index}  # type: ignore[dict-item]
    unused = ("n1", "n2") if form in ("inverse square", "linear") else ()
    return {name: limits for name, limits in bounds.items() if name not in unused}


def log_likelihood(residuals: Array) -> Array:
    """Eq. 13 and 16 along the last axis. With σ the residuals' rms, it is −N/2 (1 + ln 2πσ²)."""
    variance = np.mean(residuals**2, axis=-1).astype(float)
    return -residuals.shape[-1] / 2 * (1 + np.log(2 * np.pi * np.maximum(variance, 1e-30)))


@dataclass(frozen=True)
class _Problem:
    """The fit of one formula to one set of groups."""

    name: str
    form: str
    x: Inputs
    truth: Array

    def residuals(self, point: Any) -> Array:
        parameters = dict(zip(prior_bounds(self.form), point, strict=True))
        return formula(self.name, self.form, self.x, parameters) - self.truth

    def maximise(self, starts: list[list[float]]) -> Any:
        """The best of the least-squares solutions from each of `starts`."""
        from scipy.optimize import least_squares

        bounds = np.transpose([*prior_bounds(self.form).values()])
        options = {"bounds": bounds, "x_scale": "jac", "ftol": 1e-7, "max_nfev": 100}
        fits = [least_squares(self.residuals, start, **options) for start in starts]
        return min(fits, key=lambda fit: fit.cost)

    def sample(self, best: Any, seed: int, max_steps: int) -> Posterior:
        """Run emcee from a ball about the least-squares solution `best`."""
        bounds = prior_bounds(self.form)
        low, high = np.transpose([*bounds.values()])
        # Single precision is three times as fast, and good to 0.01 in ln L for 100,000 groups.
        x: Any = {name: self.x[name].astype(np.float32) for name in FORMULA_INPUTS[self.name]}
        quick = _Problem(self.name, self.form, x, self.truth.astype(np.float32))
        batch = max(1, 50_000 // len(self.truth))  # walkers whose arrays fit in the cache together

        def log_probability(points: Array) -> Array:
            result = np.full(len(points), -np.inf)
            allowed = np.flatnonzero(np.all((points > low) & (points < high), axis=1))
            for first in range(0, len(allowed), batch):
                rows = allowed[first : first + batch]
                columns = points[rows].T[:, :, None].astype(np.float32)
                result[rows] = log_likelihood(quick.residuals(columns))
            return result

        precision = best.jac.T @ best.jac / max(np.mean(best.fun**2), 1e-10)
        covariance = np.linalg.inv(precision + np.diag((20 / (high - low)) ** 2))
        rng = random_stream(seed, "walkers")
        start = rng.multivariate_normal(best.x, covariance / 100, WALKERS, check_valid="ignore")
        start = np.clip(high - np.abs(high - low - np.abs(start - low)), low, high)
        return sample_posterior(log_probability, start, [*bounds], seed, max_steps=max_steps)


def _starts(form: str) -> list[list[float]]:
    """Points from which to seek the maximum, since the limits give the likelihood several."""
    if form == "double power law":
        return [[50, log_m_a, 0.3, -0.6] for log_m_a in (10, 11)]
    amplitude, index = (1, -2) if form in ("power law", "inverse square") else (20, -4)
    points = [
        {"alpha": amplitude, "sigma_lim": sigma, "beta": amplitude / 4, "r_lim": radius}
        for sigma, radius in ((100, 0.1), (250, 0.4), (600, 1.5))
    ]
    return [[point.get(name, index) for name in prior_bounds(form)] for point in points]


def _calibrate(
    name: str, form: str, training: TrainingSet, mcmc: bool, seed: int, max_steps: int
) -> Calibration:
    x, truth = training.x, training.truth
    problem = _Problem(name, form, x, truth)
    best = problem.maximise(_starts(form))
    posterior = problem.sample(best, seed, max_steps) if mcmc else None
    zero_point = -float(np.median(best.fun))
    return Calibration(
        name=name,
        h=training.h,
        definition=training.definition,
        ranges=property_ranges(x, ("n_members", "z", *FORMULA_INPUTS[name])),
        form=form,
        values=dict(zip(prior_bounds(form), best.x.tolist(), strict=True)),
        errors=posterior.errors if posterior else {},
        intervals=measure_intervals([(x["n_members"], best.fun + zero_point)]),
        zero_point=zero_point,
        n_groups=len(truth),
        log_likelihood=float(log_likelihood(best.fun)),
        posterior=posterior,
    )


def calibrate_virial(
    groups: Table,
    true_log_mass: ArrayLike | str,
    *,
    form: str = "power law",
    definition: str | None = None,
    mcmc: bool = True,
    seed: int = 0,
    max_steps: int = 20_000,
) -> Calibration:
    """Fit the virial coefficient of Eq. 6–9 by the likelihood of Eq. 13.

    Parameters
    ----------
    groups : astropy.table.Table
        At least 30, with `sigma_v` (km/s) and `r_max` (Mpc).
    true_log_mass : array_like or str
        Log Msun for each group, in the groups' cosmology, or the name of such a column.
    form : str
        The form of the correction: a key of `groups.FORMS`.
    definition : str, optional
        That of the true masses. By default it is what the column's name says, or else "200c".
    mcmc : bool
        Whether to run 40 walkers until the chain is 50 autocorrelation times long. Without them
        there is only the maximum of the likelihood.
    seed, max_steps : int
        Of the chain.

    Returns
    -------
    Calibration
    """
    training = training_set(groups, true_log_mass, FORMULA_INPUTS["calibrated"], definition)
    return _calibrate("calibrated", form, training, mcmc, seed, max_steps)


def calibrate_top3(
    groups: Table,
    true_log_mass: ArrayLike | str,
    *,
    definition: str | None = None,
    mcmc: bool = True,
    seed: int = 0,
    max_steps: int = 20_000,
) -> Calibration:
    """Fit the double power law of Eq. 11 by the likelihood of Eq. 16.

    Parameters
    ----------
    groups : astropy.table.Table
        At least 30, with `log_top3_stellar_mass` (log Msun).
    true_log_mass, definition, mcmc, seed, max_steps
        As for `calibrate_virial`.

    Returns
    -------
    Calibration
    """
    training = training_set(groups, true_log_mass, FORMULA_INPUTS["top3"], definition)
    return _calibrate("top3", "double power law", training, mcmc, seed, max_steps)


def rank_forms(calibrations: list[Calibration]) -> Table:
    """Calibrations on the same groups, best first, with their AIC and BIC above the lowest.

    AIC = 2k − 2 ln L and BIC = k ln N − 2 ln L, for k parameters and N groups.

    Parameters
    ----------
    calibrations : list of Calibration
        From `calibrate_virial`, each with another `form`.

    Returns
    -------
    astropy.table.Table
        `form`, `parameters`, `ln L`, `ΔAIC` and `ΔBIC`.
    """
    rows = [(c.form, len(c.values), c.log_likelihood) for c in calibrations]
    table = Table(rows=rows, names=("form", "parameters", "ln L"))
    for name, penalty in (("ΔAIC", 2), ("ΔBIC", np.log(calibrations[0].n_groups))):
        criterion = penalty * table["parameters"] - 2 * table["ln L"]
        table[name] = criterion - criterion.min()
    return table[table.argsort("ΔAIC")]


def load_calibration(path: str | Path) -> Estimator:
    """Read a calibration that was written by its `save` method.

    Parameters
    ----------
    path : str or Path
        A file of format version 1 or 2.

    Returns
    -------
    Estimator
        With the methods `predict` and `save`. `estimate_masses` takes it, or the path itself.
    """
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no calibration file {path}.")
    try:
        return _from_table(Table.read(path, format="ascii.ecsv"))
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"{path} is not a calibration that this halolib can read ({error!r}). "
            "Write one with the save method of what calibrate_virial, calibrate_top3 or "
            "calibrate_combined returns."
        ) from error


def _from_table(table: Table) -> Estimator:
    meta = table.meta
    version, shared = meta["halolib_calibration"], shared_fields(meta)
    if version == NetworkEstimator.version:
        return NetworkEstimator.from_table(table)
    if version != Estimator.version:
        raise ValueError(f"its format is {version}, not 1 or 2")
    if meta["estimator"] == "combined":
        return Parabolas.from_table(table, **shared)
    if (meta["estimator"], meta["form"] in FORMS) not in (("calibrated", True), ("top3", False)):
        raise ValueError(f"there is no estimator {meta['estimator']} of the form {meta['form']}")
    rows = {row["parameter"]: row for row in table}
    values = {name: float(rows[name]["value"]) for name in prior_bounds(meta["form"])}
    zero_point = float(rows["zero_point"]["value"])
    if not np.isfinite([*values.values(), zero_point]).all():
        raise ValueError("a parameter has no value")
    return Calibration(
        **shared,
        form=meta["form"],
        values=values,
        errors={name: float(rows[name]["error"]) for name in values if rows[name]["error"] >= 0},
        intervals=Intervals(**meta["intervals"]),
        zero_point=zero_point,
        n_groups=meta["n_groups"],
    )
