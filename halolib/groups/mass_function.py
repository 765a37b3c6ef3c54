"""Stellar and halo mass functions: Van Kempen's Eq. 1 and 2, and what mass errors do to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.columns import as_floats, floats
from halolib.cosmology import comoving_volume
from halolib.errors import InputError
from halolib.groups.properties import member_rows
from halolib.groups.survey import Survey
from halolib.published.tables import published_curve
from halolib.sampling import Posterior, sample_posterior

#: The bounds of the uniform priors of `fit_mass_function`; log φ* is unbounded.
PRIORS = {"log_m_star": (12.0, 15.5), "alpha": (-2.5, -0.5), "beta": (0.2, 1.5)}


def schechter(
    log_mass: ArrayLike,
    log_m_star: ArrayLike,
    log_phi_star: ArrayLike,
    alpha: ArrayLike,
    beta: ArrayLike = 1.0,
) -> Array:
    """Van Kempen's Eq. 2, per dex: φ = ln 10 φ* β x^(α + 1) exp(−x^β), with x = M/M*."""
    x = 10 ** np.subtract(log_mass, log_m_star, dtype=float)
    return np.log(10) * np.power(10.0, log_phi_star) * beta * x * x**alpha * np.exp(-(x**beta))


def baldry_mass_function(log_stellar_mass: ArrayLike, cosmology: FLRW) -> Array:
    """The stellar mass function of Baldry et al. (2012) per Mpc³ per dex, at the cosmology's h."""
    terms = published_curve("baldry2012_smf", cosmology)
    return np.sum([schechter(log_stellar_mass, *term) for term in terms], axis=0)


def maximum_volume(
    mag: ArrayLike, z: ArrayLike, survey: Survey, cosmology: FLRW, z_range: tuple[float, float]
) -> Array:
    """V_max in Mpc³: the part of `z_range` in which a galaxy would stay above the flux limit.

    It is NaN for a galaxy that is outside `z_range` or below the limit, and so not in the sample.
    """
    z_min, z_max = z_range[0], min(z_range[1], survey.z_max)
    if not 0 <= z_min < z_max:
        raise InputError(f"z_range must rise from 0 or more, below {survey.z_max}, not {z_range}.")
    mag, z = np.asarray(mag, float), np.asarray(z, float)
    z = np.where((z > z_min) & (z <= z_max) & (mag <= survey.mag_limit), z, np.nan)
    grid = np.geomspace(max(z_min, 1e-6), z_max, 2000)
    reach = -survey.absolute_magnitude(survey.mag_limit, grid, cosmology)
    furthest = np.interp(-survey.absolute_magnitude(mag, z, cosmology), reach, grid)
    volume = comoving_volume(np.maximum(furthest, z), cosmology) - comoving_volume(z_min, cosmology)
    return survey.footprint.sky_fraction * volume


def group_volumes(
    groups: Table,
    galaxies: Table,
    survey: Survey,
    cosmology: FLRW,
    z_range: tuple[float, float],
    n: int = 3,
) -> Array:
    """Each group's V_max: that of its `n`-th brightest member, at the group's redshift.

    `groups` holds any rows of `measure_groups(galaxies)`. Those with fewer members get NaN.
    """
    rows, members = member_rows(galaxies, n)
    mag = floats(galaxies, "mag")[rows]
    nth = mag[members.order(mag)][members.starts + n - 1]
    ids, wanted = np.asarray(galaxies["group_id"])[rows[members.starts]], groups["group_id"]
    index = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    nth = np.where(ids[index] == np.asarray(wanted), nth[index], np.nan)
    return maximum_volume(nth, floats(groups, "z"), survey, cosmology, z_range)


def binned_mass_function(log_mass: ArrayLike, volume: ArrayLike, edges: ArrayLike) -> Table:
    """Van Kempen's Eq. 1: φ = Σ 1 / (V Δlog M), with the Poisson error √(Σ 1/V²) / Δlog M.

    `volume` is each object's V_max, or one volume for all. Objects that lack a mass or a volume
    are left out.
    """
    edges, (log_mass, weight) = np.asarray(edges, float), _known(volume, log_mass)
    count, first, second = (np.histogram(log_mass, edges, weights=weight**p)[0] for p in range(3))
    return Table(
        {
            "log_mass": (edges[1:] + edges[:-1]) / 2,
            "width": np.diff(edges),
            "count": count.astype(int),
            "phi": first / np.diff(edges),
            "error": np.sqrt(second) / np.diff(edges),
        },
        units={"phi": "Mpc-3", "error": "Mpc-3"},
    )


def _known(volume: ArrayLike, *masses: ArrayLike) -> Array:
    """The `masses` and then 1/`volume`, for the objects that have them all."""
    values = np.array(np.broadcast_arrays(*map(as_floats, (*masses, volume))))
    values = values[:, np.isfinite(values).all(axis=0) & (values[-1] > 0)]
    values[-1] = 1 / values[-1]
    return values


@dataclass(frozen=True)
class MassResponse:
    """What a survey, a group finder and a mass estimator make of the haloes of each mass.

    `matrix[j, k]` is the number of groups, after 1/V_max, estimated to be in bin j of `edges` for
    each halo of mass `true_log_mass[k]`: P(estimate | true mass) times the completeness.
    """

    edges: Array
    true_log_mass: Array
    true_width: float
    matrix: Array

    def fold(self, phi: Array) -> Array:
        """The mass function that would be measured, given the true one at `true_log_mass`."""
        return phi @ self.matrix.T * self.true_width / np.diff(self.edges)


def measure_response(
    true_log_mass: ArrayLike,
    estimate: ArrayLike,
    volume: ArrayLike,
    edges: ArrayLike,
    true_phi: Callable[[Array], Array],
) -> MassResponse:
    """Measure the response on a mock's groups, whose haloes were drawn from `true_phi`(log M)."""
    true, estimate, weight = _known(volume, true_log_mass, estimate)
    if not len(true):
        raise InputError("No mock group has a true mass, an estimate and a volume.")
    step, edges = 0.1, np.asarray(edges, float)
    true_edges = np.arange(np.floor(true.min() / step), true.max() / step + 1) * step
    centres = true_edges[:-1] + step / 2
    density = np.histogram2d(estimate, true, [edges, true_edges], weights=weight)[0]
    return MassResponse(edges, centres, step, density / (true_phi(centres) * step))


def fit_mass_function(
    binned: Table, lightest: float, response: MassResponse | None = None, seed: int = 0
) -> Posterior:
    """The posterior of the four parameters of `schechter`, from the bins above log M = `lightest`.

    With a `response` on the same bins, the curve is folded through it before it meets the data, so
    that it describes true masses. Each bin is a Poisson count of (φ/error)² objects of one weight.
    """
    log_mass, phi, error = (np.asarray(binned[name]) for name in ("log_mass", "phi", "error"))
    used = log_mass > lightest
    if response is not None:
        if len(response.edges) != len(phi) + 1 or not np.allclose(
            response.edges[:-1], log_mass - np.asarray(binned["width"]) / 2
        ):
            raise InputError("The response and the mass function must have the same bin edges.")
        used &= response.matrix.any(axis=1)  # the mock says nothing of a bin it never filled
    filled = used & (phi > 0)
    if filled.sum() < 4:
        raise InputError(
            f"Four parameters need four filled bins above log M = {lightest}, not {filled.sum()}. "
            "Lower that mass or use more groups."
        )
    unit = np.interp(log_mass[used], log_mass[filled], error[filled] ** 2 / phi[filled])
    counts = phi[used] / unit
    pivot = np.average(log_mass[used], weights=counts)
    low, high = np.transpose(list(PRIORS.values()))

    def parameters(walkers: Array) -> Array:
        """Walkers hold log φ at the pivot, which the data fix, in place of log φ*."""
        m_star, alpha, beta, at_pivot = walkers.T
        log_phi = at_pivot - np.log10(schechter(pivot, m_star, 0, alpha, beta) + 1e-200)
        return np.array([m_star, log_phi, alpha, beta])

    def log_probability(walkers: Array) -> Array:
        inside = np.all((walkers[:, :3] > low) & (walkers[:, :3] < high), axis=1)
        values = parameters(walkers[inside])[..., None]
        if response is None:
            model = schechter(log_mass, *values)
        else:
            model = response.fold(schechter(response.true_log_mass, *values))
        expected = model[:, used] / unit + 1e-200
        result = np.full(len(walkers), -np.inf)
        result[inside] = np.log(expected) @ counts - expected.sum(axis=1)
        return result

    centre = [14, -1.7, 0.6, np.interp(pivot, log_mass[filled], np.log10(phi[filled]))]
    start = np.random.default_rng(seed).normal(centre, 0.03, (64, 4))
    names = ("log_m_star", "log_phi_star", "alpha", "beta")
    posterior = sample_posterior(log_probability, start, names, seed)
    return replace(posterior, samples=parameters(posterior.samples).T)
