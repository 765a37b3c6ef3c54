"""The result of a fit: its values and limits, its own model profile, and its file."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table
from numpy.typing import ArrayLike
from scipy import special

from halolib.arrays import Array
from halolib.catalogues.files import load_table
from halolib.catalogues.profiles import bin_labels, read_profiles
from halolib.catalogues.writers import write_table
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.lensing.cuts import Cuts
from halolib.lensing.fit_files import FORMAT, VERSION, described, rebuilt
from halolib.lensing.models import MassModel, chosen_lenses, predict_masses
from halolib.lensing.nfw import NFW, SURFACE_DENSITY
from halolib.lensing.priors import TERMS
from halolib.lensing.problem import Problem, evaluate
from halolib.lensing.ring_model import RingModel, with_stack_weights
from halolib.lensing.surface import Surface

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A signal of fewer standard deviations than this is not a detection.
DETECTION = 2.0

_SAVED_LEVEL = 0.9
_SAVED = (
    "model", "definition", "values", "covariance", "ts", "significance", "halo", "cuts", "fixed",
    "priors", "two_halo", "mass_scatter", "boost", "chi2", "dof",
)  # fmt: skip


def significance(ts: float, dof: int) -> float:
    """The Gaussian significance Φ⁻¹(1 − p/2) of TS, where p = P(χ² > TS) (Han 3.4).

    Parameters
    ----------
    ts : float
        2 ln(L/L₀).
    dof : int
        The number of fitted parameters.

    Returns
    -------
    float
        In standard deviations.
    """
    a, x = dof / 2, max(ts, 0) / 2
    if x < 500 + a:
        log_p = np.log(special.gammaincc(a, x))
    else:  # p itself would underflow
        log_p = (a - 1) * np.log(x) - x - special.gammaln(a) + np.log1p((a - 1) / x)
    return abs(float(special.ndtri_exp(log_p - np.log(2))))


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
        """The log mass that the relation gives each of any `lenses`, NaN where it gives none.

        Parameters
        ----------
        lenses : astropy.table.Table
            With the model's proxies.

        Returns
        -------
        numpy.ndarray
            log10(M/Msun).
        """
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
    """The most likely parameters of a model, from either likelihood. It can be pickled.

    Attributes
    ----------
    values, errors : dict
        By parameter. `covariance` and `correlation` are in the same order.
    ts : float
        2 ln(L/L₀) against no lensing (Han's Eq. 23). `significance` is its Gaussian equivalent,
        allowing for the measured noise and for structure along the line of sight.
    log_masses : numpy.ndarray
        Each lens's fitted log10(M/Msun), NaN for one that was left out.
    model, halo, cuts, cosmology, fixed, priors, two_halo, mass_scatter
        What the fit assumed.
    lenses : astropy.table.Table
        Each lens's ``z``, and its ``weight`` in a mean profile.
    boost : float
        The largest factor by which the signal was raised, for members among the sources.
    chi2, dof : float, int
        For binned profiles only.
    """

    ts: float
    significance: float
    log_masses: Array = field(repr=False)
    halo: NFW = field(repr=False)
    cuts: Cuts | None = field(repr=False)
    cosmology: FLRW = field(repr=False)
    lenses: Table = field(repr=False)
    fixed: dict[str, float] = field(repr=False)
    priors: dict[str, Any] = field(repr=False)
    two_halo: dict[str, float] | None = field(default=None, repr=False)
    mass_scatter: float = field(default=0.0, repr=False)
    boost: float = field(default=1.0, repr=False)
    chi2: float | None = field(default=None, repr=False)
    dof: int | None = field(default=None, repr=False)
    _surface: Surface | None = field(default=None, repr=False)
    _limits: dict[float, dict[str, tuple[float, float]]] = field(default_factory=dict, repr=False)

    @property
    def surface(self) -> Surface:
        """The likelihood that was fitted, which a file does not hold."""
        if self._surface is None:
            raise InputError(
                f"A loaded fit has its limits at {_SAVED_LEVEL}, but not the data. Fit again, or "
                "keep the fit with pickle."
            )
        return self._surface

    @property
    def problem(self) -> Problem:
        """The relation and haloes that were fitted, without the data."""
        return self.surface.problem

    def limits(
        self, level: float = 0.9, names: Iterable[str] | None = None
    ) -> dict[str, tuple[float, float]]:
        """Each parameter's confidence interval, from the profile likelihood.

        Parameters
        ----------
        level : float
            The share of intervals that should hold the truth. Each end of a 0.9 interval is a
            one-sided 95% limit.
        names : list of str, optional
            The parameters wanted, if not all.

        Returns
        -------
        dict
            (low, high) by parameter. An end that the data leave open is infinite.
        """
        if not 0 < level < 1:
            raise InputError(f"The level is between 0 and 1, such as 0.9, not {level}.")
        every, known = list(self.values), self._limits.setdefault(level, {})
        wanted = every if names is None else list(names)
        if not set(wanted) <= set(every):
            raise InputError(f"The fit's parameters are {every}, not {wanted}.")
        for name in set(wanted) - known.keys():
            index = every.index(name)
            known[name] = self.surface.limit(index, -1, level), self.surface.limit(index, 1, level)
        return {name: known[name] for name in wanted}

    @functools.cached_property
    def upper_limits(self) -> dict[str, float]:
        """The 95% upper limit of each mass parameter that is not detected at 2σ."""
        limit, level = self.surface.limit, special.erf(DETECTION / np.sqrt(2))
        masses = np.flatnonzero(self.problem.relation.level).tolist()
        names, errors = list(self.values), list(self.errors.values())
        return {
            names[i]: limit(i, 1, 0.9)
            for i in masses
            if self.significance < DETECTION or (errors[i] > 0.15 and np.isinf(limit(i, -1, level)))
        }

    def table(self) -> Table:
        """A row for each parameter, with TS and the significance in its `meta`.

        If a mass is not detected, ``upper_limit`` has its 95% limit. The best fit stays beside
        it, because an average that leaves such values out is biased.
        """
        table = super().table()
        if self.upper_limits:
            limits = np.array([self.upper_limits.get(name, np.nan) for name in self.values])
            table["upper_limit"] = MaskedColumn(limits, mask=np.isnan(limits))
        table.meta.update(ts=self.ts, significance=self.significance)
        if self.boost != 1:
            table.meta["boost"] = self.boost
        if self.chi2 is not None:
            table.meta.update(chi2=self.chi2, dof=self.dof)
        return table

    def profile(
        self, r: ArrayLike, *, comoving: bool = False, where: ArrayLike | None = None
    ) -> u.Quantity:
        """The fitted model's mean ΔΣ over the lenses, with every term that the fit had.

        Parameters
        ----------
        r : array_like or Quantity
            Radii, in Mpc if they have no unit.
        comoving : bool
            Whether they, and the result, are comoving.
        where : array of bool, optional
            The lenses to average, each with its weight in a stack.

        Returns
        -------
        astropy.units.Quantity
            In Msun/pc².
        """
        radii = u.Quantity(r, u.Mpc).value
        if not np.size(radii) or not np.all(radii > 0):
            raise InputError("The radii must be positive.")
        rows = Table({"r": np.ravel(radii)}, meta={"comoving": comoving})
        return self._model(rows, where).reshape(np.shape(radii)) << SURFACE_DENSITY

    def compare(self, profiles: Any, *, where: ArrayLike | None = None) -> Table:
        """Measured profiles with the fit's ``model`` beside them, averaged just as they were.

        Parameters
        ----------
        profiles : Table, path, or dict of Tables
            From `stack` or `read_profiles`, about the lenses that were fitted.
        where : array of bool, optional
            Which of those were stacked, if not all.

        Returns
        -------
        astropy.table.Table
            That of `read_profiles`. ``model`` is NaN in a bin that has no fitted lens.
        """
        table = read_profiles(profiles)
        table["model"] = self._model(table, where) * SURFACE_DENSITY
        return table

    def plot(
        self, profiles: Any, ax: "Axes | None" = None, *, where: ArrayLike | None = None
    ) -> "Axes":
        """Draw measured profiles as points, and the fit's model of each as a line.

        Parameters
        ----------
        profiles, where
            As for `compare`.
        ax : matplotlib.axes.Axes, optional
            By default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
        """
        import matplotlib.pyplot as plt

        table, ax = self.compare(profiles, where=where), ax or plt.subplots()[1]
        labels = bin_labels(table)
        for label in dict.fromkeys(labels):
            rows = table[labels == label]
            rows.sort("r")
            r, signal, error = (np.asarray(rows[name]) for name in ("r", "delta_sigma", "error"))
            points = ax.errorbar(r, signal, error, fmt="o", ms=4, lw=1, label=label or "measured")
            ax.plot(r, rows["model"], color=points[0].get_color(), label=None if label else "fit")
        kind = "comoving" if table.meta["comoving"] else "physical"
        ax.set(
            xscale="log", xlabel=f"{kind} $r$ [Mpc]", ylabel=r"$\Delta\Sigma$ [M$_\odot$/pc$^2$]"
        )
        ax.set_yscale(
            "symlog", linthresh=10 ** np.floor(np.log10(table["error"].min())), linscale=0.3
        )
        ax.legend()
        return ax

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the fit for `load_fit`, with its model, halo, cuts, cosmology and 0.9 limits.

        Parameters
        ----------
        path : path
            It ends in .ecsv or .fits. The rows are the lenses, and the rest is in the header.

        Returns
        -------
        pathlib.Path
        """
        if Path(path).suffix.lower() not in (".ecsv", ".fits"):
            raise InputError(f"A fit is saved as .ecsv or .fits, not as {Path(path).name!r}.")
        table = self.lenses.copy()
        table["log_mass"] = self.log_masses
        table.meta = {"format": FORMAT, "format_version": VERSION}
        table.meta["mass_definition"] = self.definition
        table.meta["fit"] = {name: described(getattr(self, name)) for name in _SAVED}
        table.meta["limits"] = described(self.limits(_SAVED_LEVEL))
        table.meta["upper_limits"] = described(self.upper_limits)
        return write_table(table, path, cosmology=self.cosmology)

    def _model(self, rows: Table, where: ArrayLike | None) -> Array:
        chosen = chosen_lenses(self.lenses, where)
        lenses, log_mass = self.lenses[chosen], self.log_masses[chosen]
        if not np.isfinite(log_mass).any():
            raise InputError("None of those lenses has a fitted mass.")
        if "lenses" in rows.meta:
            lenses = with_stack_weights(lenses, rows)
        terms = {name: np.array([value]) for name, value in self.fixed.items()}
        for name, term in TERMS.items():
            if term.parameter in self.values:
                terms[name] = term.value(np.array([self.values[term.parameter]]))
        halo = replace(self.halo, concentration=1.0) if "concentration" in terms else self.halo
        model = RingModel.of(lenses, rows, halo, self.cosmology, self.two_halo)
        profiles = replace(model.profiles, mass_scatter=self.mass_scatter)
        averages = model.averages(np.isfinite(log_mass))
        means = averages @ evaluate(profiles, log_mass[:, None], terms).ravel()
        return np.where(np.diff(averages.indptr) > 0, means, np.nan)

    def _repr_html_(self) -> str:
        summary = f"TS = {self.ts:.1f} ({self.significance:.1f}σ)"
        if self.chi2 is not None:
            summary += f"; χ² = {self.chi2:.1f} for {self.dof} degrees of freedom"
        return f"{super()._repr_html_()}<p>{summary}</p>"


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read what `Fit.save` wrote.

    Parameters
    ----------
    path : path
        An ECSV or FITS file.

    Returns
    -------
    Fit
        It can do all that the original could, except what needs the data: `sample`, `calibrate`,
        and `limits` at a level other than 0.9.
    """
    table, name = load_table(path), Path(path).name
    meta = table.meta
    if meta.get("format") != FORMAT:
        raise InputError(f"{name} is not a fit that Fit.save wrote.")
    if meta.get("format_version") != VERSION:
        raise InputError(f"{name} was saved by a later halolib. Upgrade to read it.")
    try:
        parts = {key: rebuilt(meta["fit"][key]) for key in _SAVED}
        parts["covariance"] = np.array(parts["covariance"], float)
        fit = Fit(
            log_masses=np.ma.filled(table.columns.pop("log_mass").data, np.nan),
            cosmology=cosmology_of(table),
            lenses=Table(table.columns).filled(""),
            _limits={_SAVED_LEVEL: rebuilt(meta["limits"])},
            **parts,
        )
        vars(fit)["upper_limits"] = rebuilt(meta["upper_limits"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} is damaged: {error!r}.") from error
    return fit
