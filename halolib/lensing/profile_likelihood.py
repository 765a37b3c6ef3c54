"""The likelihood of binned ΔΣ profiles, from a paper or from `stack`.

The model of a row is m = A v, where v is every lens's own profile and A takes their weighted mean.
With data d of covariance C, χ²(0) − χ²(m) = 2 bᵀv − vᵀF v, where b = AᵀC⁻¹d and F = AᵀC⁻¹A. That is
the form of the per-source likelihood, so the two share all that is done with it.
"""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from halolib import halos
from halolib.arrays import Array, Mask
from halolib.catalogues.cleaning import clean_proxy, load_columns, require
from halolib.catalogues.columns import floats
from halolib.catalogues.profiles import bin_labels, covariance_of, read_profiles
from halolib.catalogues.readers import read_lenses
from halolib.cosmology import DEFAULT_COSMOLOGY, angular_diameter_distance, cosmology_of
from halolib.errors import HalolibWarning, InputError
from halolib.lensing.efficiency import critical_surface_density
from halolib.lensing.fitting import Fit
from halolib.lensing.inference import Likelihood
from halolib.lensing.models import MassModel
from halolib.lensing.nfw import NFW
from halolib.lensing.problem import Problem
from halolib.lensing.ring_model import RingModel, lens_labels, with_stack_weights


@dataclass(frozen=True)
class _Matrix:
    """F = AᵀC⁻¹A, where A is `averages` and C⁻¹ = WᵀW for the `whitener` W."""

    averages: sparse.csr_array
    whitener: Array
    shape: tuple[int, ...]

    def whitened(self, v: Array) -> Array:
        """W A v, with a column for each v[..., lens, ring]."""
        return self.whitener @ (self.averages @ v.reshape(-1, self.averages.shape[1]).T)

    def spread(self, whitened: Array) -> Array:
        """AᵀWᵀ of one column, indexed [lens, ring]."""
        return ((whitened @ self.whitener) @ self.averages).reshape(self.shape)

    def square(self, v: Array) -> float:
        return float(np.sum(self.whitened(v) ** 2))

    def products(self, v: Array) -> Array:
        columns = self.whitened(v)
        return columns.T @ columns

    def chained(self, v: Array, chain: Array) -> Array:
        return self.products(chain[..., None] * v)

    def __matmul__(self, v: Array) -> Array:
        return self.spread(self.whitened(v)[:, 0])


@dataclass(frozen=True)
class _Rows:
    """b and F for the rows that have a lens, and their χ² about zero."""

    b: Array
    matrix: _Matrix
    chi2: float
    noise_ratio: float = 1.0


class ProfileLikelihood(Likelihood):
    """The likelihood of binned ΔΣ `profiles`, given a mass for each of the `lenses`.

    A bin's model is the weighted mean of its lenses' own profiles, each at its own redshift and
    mass. It is averaged over a ring that has edges, and otherwise evaluated at ``r``.

    Parameters
    ----------
    lenses : Table or path
        They need ``z``, the ``bin`` that each is in if there are several, and any proxies.
        ``weight`` is each one's share of its bin's signal. A `stack` brings its own weights.
    profiles : Table, path, or dict of Tables
        From `read_profiles` or `stack`, or a `stack` for each bin.
    halo : NFW or CustomHalo
    cosmology : astropy.cosmology.FLRW, optional
        By default that of the lenses, or else of the profiles, or else halolib's.
    two_halo : bool, optional
        Whether to add correlated matter, in linear theory with the bias of Tinker et al. (2010).
        If it is not given there is none, and a fit that leans on large radii draws a warning.
    z_source : float, optional
        The sources' typical redshift, from which weights are worked out if the lenses have none.
    sigma8, ns : float
        The power spectrum of the two-halo term.

    Examples
    --------
    >>> r = np.geomspace(0.1, 1, 6)
    >>> signal = NFW().excess_surface_density(r, 14.2, 0.3)
    >>> rows = read_profiles({"r": r, "delta_sigma": signal, "error": signal / 5}, comoving=False)
    >>> from halolib import PowerLaw
    >>> fit = ProfileLikelihood({"z": [0.3]}, rows).fit(PowerLaw())
    >>> print(f"{fit.values['log_mass']:.2f} ± {fit.errors['log_mass']:.2f}")
    14.20 ± 0.07
    """

    def __init__(
        self,
        lenses: Any,
        profiles: Any,
        halo: NFW = NFW(),  # noqa: B008
        cosmology: FLRW | None = None,
        two_halo: bool | None = None,
        *,
        z_source: float | None = None,
        sigma8: float = 0.81,
        ns: float = 0.96,
    ) -> None:
        table = read_profiles(profiles)
        self.lenses = _read(lenses, cosmology)
        theirs = table.meta.get("cosmology", DEFAULT_COSMOLOGY)
        self.cosmology = cosmology or cosmology_of(self.lenses, theirs)
        self.halo, self._undecided = halo, two_halo is None
        self.two_halo = {"sigma8": sigma8, "ns": ns} if two_halo else None
        self.profiles = _rows_with_lenses(table, lens_labels(self.lenses, table))
        self._summary = self._weighted(z_source)
        self._model = RingModel.of(
            self._summary, self.profiles, halo, self.cosmology, self.two_halo
        )
        self._profiles = self._model.profiles
        self.compressed = self._rows(np.ones(len(self.lenses), bool))

    def __repr__(self) -> str:
        return f"<ProfileLikelihood of {len(self.lenses):,} lenses in {len(self.profiles)} rows>"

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
        mass_scatter: float = 0.0,
    ) -> Fit:
        """Find the `model`'s most likely parameters.

        Parameters
        ----------
        model, where, others, free, fixed, priors, as_limits
            As for `LensingLikelihood.fit`. A lens that is left with no mass is taken to be like
            the rest of its bin, and a bin with only such lenses is left out.
        mass_scatter : float
            The scatter of true log masses about the relation, in dex. The relation is then that
            of the median mass.

        Returns
        -------
        Fit
            With `chi2` and `dof`.
        """
        if not 0 <= mass_scatter <= 1.5:
            raise InputError(f"mass_scatter is 0 to 1.5 dex, not {mass_scatter}.")
        relation = self._relation(model, where, others)
        data = self._rows(np.isfinite(relation.predict(relation.starts[0])[0]))
        profiles = replace(self._model.profiles, mass_scatter=mass_scatter)
        seen = self._model.weight.sum(axis=1) > 0
        problem = Problem.of(relation, free, profiles, data.matrix, seen, fixed or {})
        fit = self._solved(model, problem.believing(priors or {}, 1.0), data.b)
        best = np.array(list(fit.values.values()))
        fit = replace(
            fit,
            two_halo=self.two_halo,
            mass_scatter=mass_scatter,
            chi2=max(data.chi2 - 2 * problem.log_likelihood(data.b, best), 0),
            dof=len(data.matrix.whitener) - len(best),
        )
        self._warn_about(fit, as_limits)
        return fit

    def _own(self, fit: Fit) -> Problem:
        if fit.lenses is not self._summary:
            raise InputError("That fit was made with another likelihood: use the one that made it.")
        return fit.problem

    def _weighted(self, z_source: float | None) -> Table:
        """What the model needs of each lens."""
        z = floats(self.lenses, "z")
        summary = Table({"z": z, "bin": lens_labels(self.lenses, self.profiles)})
        if "lenses" in self.profiles.meta:
            return with_stack_weights(summary, self.profiles)
        if "weight" in self.lenses.colnames:
            weight = floats(self.lenses, "weight")
            if not np.all(weight[np.isin(summary["bin"], bin_labels(self.profiles))] >= 0):
                raise InputError("Each lens in a bin needs a weight of 0 or more.")
        elif z_source is not None:  # Σ_crit⁻², times the sources in a ring
            efficiency = 1 / critical_surface_density(z, z_source, self.cosmology).value
            stretch = 1 + z * self.profiles.meta["comoving"]
            weight = (efficiency * stretch / angular_diameter_distance(z, self.cosmology)) ** 2
        else:
            weight = np.ones(len(z))
            if len(set(zip(summary["bin"], z, strict=True))) > len(set(summary["bin"])):
                message = (
                    "The lenses have no 'weight', so all count equally, though in a real stack the "
                    "nearer count for more. Add the column, or give z_source."
                )
                warnings.warn(message, HalolibWarning, stacklevel=3)
        summary["weight"] = np.nan_to_num(weight)
        return summary

    def _rows(self, present: Mask) -> _Rows:
        averages = self._model.averages(present)
        kept = np.flatnonzero(np.diff(averages.indptr))
        if not len(kept):
            raise InputError("No lens with a mass and a positive weight is in any of the bins.")
        root = np.linalg.cholesky(covariance_of(self.profiles[kept]))
        whitener = linalg.solve_triangular(root, np.eye(len(kept)), lower=True)
        matrix = _Matrix(averages[kept], whitener, self._model.row.shape)
        data = whitener @ np.asarray(self.profiles["delta_sigma"])[kept]
        return _Rows(matrix.spread(data), matrix, float(data @ data))

    def _check_fit(self, fit: Fit) -> None:
        if not self._undecided:
            return
        problem, z = fit.problem, self._profiles.z
        v = problem.node_values(np.array(list(fit.values.values())))[:, 0]
        edge = halos.halo_radius(fit.log_masses, z, self.cosmology, self.halo.definition)
        outside = np.exp(self._profiles.log_r.mean(axis=2)) > 3 * edge[:, None]
        if problem.matrix.square(v * outside) > 0.05 * problem.matrix.square(v):
            message = (
                "Much of this signal lies beyond three halo radii, where correlated matter adds to "
                "it. Give two_halo=True, or two_halo=False if there is none, as in a simulation."
            )
            warnings.warn(message, HalolibWarning, stacklevel=4)


def _read(source: Any, cosmology: FLRW | None) -> Table:
    """The lenses. Those of a published profile may have no positions."""
    table, _ = load_columns(source, ("ra", "dec", "z"), None, cosmology=cosmology)
    if "ra" in table.colnames:
        return read_lenses(table, cosmology=cosmology)
    require(table, ["z"], "lenses")
    if not np.all(floats(table, "z") > 0):
        raise InputError("Every lens needs a positive redshift.")
    for name in set(table.colnames) - {"z", "bin"}:
        clean_proxy(table, name)
    return table


def _rows_with_lenses(table: Table, labels: np.ndarray) -> Table:
    theirs = bin_labels(table)
    kept = np.isin(theirs, labels)
    empty = np.unique(theirs[~kept]).tolist()
    if not kept.any():
        raise InputError(
            f"No lens is in any of the bins {empty}. The lenses' 'bin' has "
            f"{np.unique(labels)[:20].tolist()}."
        )
    if empty:
        message = f"No lens is in the bins {empty}, so their profiles are left out."
        warnings.warn(message, HalolibWarning, stacklevel=3)
    return table[kept]
