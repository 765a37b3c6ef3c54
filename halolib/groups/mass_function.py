"""Stellar and halo mass functions: Van Kempen's Eq. 1 and 2, and what mass errors do to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from halolib.arrays import Array
from halolib.catalogues.columns import as_floats, floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.sky import unit_vectors
from halolib.cosmology import comoving_distance, comoving_volume
from halolib.errors import InputError
from halolib.groups.properties import member_rows
from halolib.groups.survey import Survey
from halolib.halos import mass_function, matter_correlation
from halolib.published.tables import published_curve
from halolib.sampling import Posterior, sample_posterior
from halolib.seeds import random_stream

#: The bounds of the uniform priors of `fit_mass_function`; log φ* is unbounded.
PRIORS = {"log_m_star": (12.0, 15.5), "alpha": (-2.5, -0.5), "beta": (0.2, 1.5)}

_TRUE_STEP = 0.1  # dex, between the true masses of a response
_VOLUME_POINTS = 3000
_UNCORRELATED = 400.0  # Mpc: further apart than this, densities are independent


def schechter(
    log_mass: ArrayLike,
    log_m_star: ArrayLike,
    log_phi_star: ArrayLike,
    alpha: ArrayLike,
    beta: ArrayLike = 1.0,
) -> Array:
    """Van Kempen's Eq. 2: φ = ln 10 φ* β x^(α + 1) exp(−x^β), with x = M/M*.

    Parameters
    ----------
    log_mass, log_m_star : array_like
        M and M*, in log Msun. All the arguments broadcast.
    log_phi_star : array_like
        The logarithm of φ* in Mpc⁻³.
    alpha, beta : array_like
        The slope at low mass, and the sharpness of the fall at high mass.

    Returns
    -------
    numpy.ndarray
        Objects per comoving Mpc³ per dex.
    """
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
    return survey.sky_fraction * volume


def group_volumes(
    groups: Table,
    galaxies: Table,
    survey: Survey,
    cosmology: FLRW,
    z_range: tuple[float, float],
    n: int = 3,
) -> Array:
    """Each group's V_max: that of its `n`-th brightest member, at the group's redshift.

    Parameters
    ----------
    groups : astropy.table.Table
        Any rows of ``measure_groups(galaxies)``.
    galaxies : astropy.table.Table
        Their galaxies, with ``mag``.
    survey : Survey
        The fields and the flux limit.
    cosmology : astropy.cosmology.FLRW
        That of the volumes.
    z_range : tuple of float
        The least and greatest redshift of the sample.
    n : int
        The fewest members that a group must show.

    Returns
    -------
    numpy.ndarray
        Comoving Mpc³. It is NaN for a group with fewer members, or outside `z_range`.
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

    Parameters
    ----------
    log_mass : array_like
        Each object's mass in log Msun. Those that lack a mass or a volume are left out.
    volume : array_like
        Each object's V_max in Mpc³, or one volume for all.
    edges : array_like
        The edges of the bins, in log Msun.

    Returns
    -------
    astropy.table.Table
        Each bin's ``log_mass``, ``width`` and ``count``, and ``phi`` and its ``error`` per Mpc³
        per dex.

    Examples
    --------
    >>> binned = binned_mass_function([12.1, 12.2, 12.7], 1000, [12, 12.5, 13])
    >>> binned["phi"].tolist()
    [0.004, 0.002]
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
    """Measure on a mock's groups how haloes of each true mass are counted.

    Parameters
    ----------
    true_log_mass, estimate : array_like
        Each group's true and estimated mass, in log Msun.
    volume : array_like
        As for `binned_mass_function`.
    edges : array_like
        The bins of estimated mass.
    true_phi : callable
        Takes log masses to the mock's own haloes per Mpc³ per dex.

    Returns
    -------
    MassResponse
        Its ``fold`` takes a true mass function to the one that would be measured.
    """
    true, estimate, weight = _known(volume, true_log_mass, estimate)
    if not len(true):
        raise InputError("No mock group has a true mass, an estimate and a volume.")
    step, edges = _TRUE_STEP, np.asarray(edges, float)
    true_edges = np.arange(np.floor(true.min() / step), true.max() / step + 1) * step
    centres = true_edges[:-1] + step / 2
    density = np.histogram2d(estimate, true, [edges, true_edges], weights=weight)[0]
    haloes = true_phi(centres) * step
    per_halo = np.divide(density, haloes, out=np.zeros_like(density), where=haloes > 1e-15)
    return MassResponse(edges, centres, step, per_halo)


def halo_density(
    haloes: Table | None, footprint: Footprint, z_range: tuple[float, float], cosmology: FLRW
) -> Callable[[Array], Array]:
    """A simulation's own mass function, so that its cosmic variance cancels from a response.

    Parameters
    ----------
    haloes : astropy.table.Table or None
        ``z`` and ``log_m200c`` of every halo above 10¹² Msun in the `footprint`. Below that mass,
        or with no table, the function is that of Tinker et al. (2008).
    footprint : Footprint
        The simulation's fields.
    z_range : tuple of float
        The least and greatest redshift of the sample.
    cosmology : astropy.cosmology.FLRW
        The simulation's.

    Returns
    -------
    callable
        Takes log M200c to haloes per comoving Mpc³ per dex, as `measure_response` needs.
    """

    def analytic(log_mass: Array) -> Array:
        return mass_function(log_mass, float(np.mean(z_range)), cosmology, "200c")

    if haloes is None:
        return analytic
    inside = (haloes["z"] > z_range[0]) & (haloes["z"] <= z_range[1])
    volume = footprint.sky_fraction * np.diff(comoving_volume(z_range, cosmology))
    edges = np.arange(12, 16.05, _TRUE_STEP)
    counted = binned_mass_function(haloes["log_m200c"][inside], volume, edges)

    def density(log_mass: Array) -> Array:
        own = np.interp(log_mass, counted["log_mass"], counted["phi"])
        return np.where(log_mass > edges[0], own, analytic(log_mass))

    return density


def cosmic_variance(footprint: Footprint, z_range: tuple[float, float], cosmology: FLRW) -> float:
    """How far the mean density of matter in a survey's volume strays from the universe's.

    The variance is the mean of the linear correlation function over all pairs of points in the
    volume. Haloes stray by their bias times as much.

    Parameters
    ----------
    footprint : Footprint
        The survey's fields.
    z_range : tuple of float
        Its least and greatest redshift.
    cosmology : astropy.cosmology.FLRW
        A flat ΛCDM cosmology.

    Returns
    -------
    float
        The standard deviation of δρ/ρ, to about 5%.
    """
    rng = random_stream(0, "volume points")  # the points only stand for an integral
    near, far = comoving_distance(z_range, cosmology)
    distance = np.cbrt(rng.uniform(near**3, far**3, _VOLUME_POINTS))
    points = unit_vectors(*footprint.sample(_VOLUME_POINTS, rng)) * distance[:, None]
    pairs, edges = np.histogram(pdist(points), 1000, (0, _UNCORRELATED))
    separations = (edges[1:] + edges[:-1]) / 2
    correlation = matter_correlation(separations, float(np.mean(z_range)), cosmology)
    every_pair = _VOLUME_POINTS * (_VOLUME_POINTS - 1) / 2
    return float(np.sqrt(max(pairs @ correlation / every_pair, 0)))


def fit_mass_function(
    binned: Table, lightest: float, response: MassResponse | None = None, seed: int = 0
) -> Posterior:
    """Sample the four parameters of `schechter`.

    Each bin is a Poisson count of (φ/error)² objects of one weight. The priors are uniform: log M*
    from 12 to 15.5, α from −2.5 to −0.5, and β from 0.2 to 1.5.

    Parameters
    ----------
    binned : astropy.table.Table
        From `binned_mass_function`.
    lightest : float
        Only the bins above this log mass are fitted.
    response : MassResponse, optional
        From `measure_response`, on the same bins. The curve is folded through it before it meets
        the data, so that it describes true masses.
    seed : int
        For the Markov chain.

    Returns
    -------
    Posterior
        Of ``log_m_star``, ``log_phi_star``, ``alpha`` and ``beta``.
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
    start = random_stream(seed, "mass function walkers").normal(centre, 0.03, (64, 4))
    names = ("log_m_star", "log_phi_star", "alpha", "beta")
    posterior = sample_posterior(log_probability, start, names, seed)
    return replace(posterior, samples=parameters(posterior.samples).T)
