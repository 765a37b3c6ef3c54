"""The galaxies of a halo: how many, how massive, how bright, and on what orbits."""

import functools

import numpy as np
from numpy.typing import ArrayLike, NDArray

from halolib import halos
from halolib.arrays import Array
from halolib.cosmology import G
from halolib.groups.mass_function import baldry_mass_function
from halolib.mocks.structure import LARGEST_HALO, MASS_STEP, SMALLEST_HALO, mass_bins
from halolib.mocks.universes import BANDS, Model
from halolib.paths import cached

Columns = dict[str, NDArray]

_RICHNESS_SCATTER = 0.18  # in ln N at fixed halo mass, beyond Poisson
_SUN_I = 4.58
_KNOTS = np.array([SMALLEST_HALO, 10.5, 11.0, 11.4, 11.8, 12.2, 12.6, 13.0, LARGEST_HALO])
_LOG_RATIOS = np.linspace(-7, 0, 701)


def _heavier_satellites(log_ratio: ArrayLike) -> Array:
    """The number of satellites that fell in with more than μ of the host's mass, 1 at μ = 0.01."""
    ratio = np.minimum(10 ** np.asarray(log_ratio), 1)
    return (ratio / 0.01) ** -0.8 * ((1 - ratio) / 0.99) ** 3


def _richness(model: Model, log_host: Array) -> Array:
    return model.satellites * 10 ** (0.1 * (log_host - 13))


@functools.cache
@cached
def _stellar_masses_at_knots(model: Model) -> Array:
    """Match abundances, with scatter: fit the relation that gives Baldry's mass function."""
    from scipy.optimize import least_squares

    masses = mass_bins(SMALLEST_HALO)
    centrals = model.mass_function(masses, 0.1) * MASS_STEP
    edges = np.append(masses, masses[-1] + MASS_STEP) - MASS_STEP / 2
    per_host = -np.diff(_heavier_satellites(edges[:, None] - masses), axis=0)
    satellites = per_host @ (centrals * _richness(model, masses))
    stellar = np.arange(7.5, 11.35, 0.1)
    observed = baldry_mass_function(stellar, model.cosmology)

    def at_knots(free: Array) -> Array:
        return np.append(free, free[-1] + model.cluster_slope * (_KNOTS[-1] - _KNOTS[-2]))

    def residuals(free: Array) -> Array:
        offset = stellar[:, None] - np.interp(masses, _KNOTS, at_knots(free))
        phi = sum(
            np.exp(-0.5 * ((offset - shift) / model.stellar_scatter) ** 2) @ number
            for shift, number in [(0, centrals), (model.satellite_growth, satellites)]
        ) / (np.sqrt(2 * np.pi) * model.stellar_scatter)
        bends = np.diff(np.diff(at_knots(free)) / np.diff(_KNOTS))
        return np.append(np.log10(phi / observed + 1e-9), 0.1 * bends)

    guess = np.interp(_KNOTS[:-1], [9.5, 12, 13], [6, 10.3, 11])
    return at_knots(least_squares(residuals, guess).x)


def central_stellar_mass(model: Model, log_m200m: ArrayLike) -> Array:
    """The median stellar mass of the central galaxy of a halo.

    Parameters
    ----------
    model : Model
    log_m200m : array_like
        Halo masses, in log Msun.

    Returns
    -------
    ndarray
        In log Msun.
    """
    return np.interp(np.asarray(log_m200m, float), _KNOTS, _stellar_masses_at_knots(model))


def populate(model: Model, log_m200m: Array, lightest: float, rng: np.random.Generator) -> Columns:
    """A central for each halo, then the satellites that fell in above the log mass `lightest`.

    `host` is the index of each galaxy's halo. `M_r`, `M_i` and `M_Z` are absolute magnitudes.
    """
    n = len(log_m200m)
    above = _heavier_satellites(lightest - log_m200m)
    luck = rng.lognormal(-(_RICHNESS_SCATTER**2) / 2, _RICHNESS_SCATTER, n)
    parent = np.repeat(np.arange(n), rng.poisson(_richness(model, log_m200m) * above * luck))
    rank = above[parent] * rng.random(len(parent))
    log_ratio = np.interp(-rank, -_heavier_satellites(_LOG_RATIOS), _LOG_RATIOS)

    host = np.append(np.arange(n), parent)
    is_central = np.arange(len(host)) < n
    noise = rng.standard_normal((4, len(host)), np.float32)
    log_mass = central_stellar_mass(model, np.append(log_m200m, log_m200m[parent] + log_ratio))
    log_mass += model.stellar_scatter * noise[0] + model.satellite_growth * ~is_central

    # Two independent causes of quenching, whose chances of being escaped multiply.
    by_halo = 1 / (1 + 10 ** (0.8 * (model.quenching_halo_mass - log_m200m)))
    exposed = ~is_central | model.halo_quenches_central
    escapes = np.exp(-(10 ** (log_mass - model.quenching_stellar_mass)))
    quenched = rng.random(len(host)) > escapes * (1 - by_halo[host] * exposed)

    above_knee = log_mass - 10
    log_ssfr = np.where(quenched, -11.9, -9.95 - 0.25 * above_knee) + 0.3 * noise[1]
    colour = np.where(
        quenched,
        1.03 + 0.08 * above_knee + 0.05 * noise[2],
        np.maximum(0.78 + 0.17 * above_knee, 0.4) + 0.1 * noise[2] - 0.05 * noise[1],
    )
    # The slope of M/L with g − i is that of Taylor et al. (2011). Its rise with mass is fitted to
    # GAMA's counts, and stands for the outer light of large galaxies that their magnitudes miss.
    log_light = log_mass - (model.log_mass_to_light + 0.7 * colour + 0.06 * noise[3])
    log_light -= 0.17 * np.maximum(above_knee, 0)
    return {
        "host": host,
        "is_central": is_central,
        "log_stellar_mass": log_mass,
        "sfr": 10 ** (log_mass + log_ssfr),
        **{
            f"M_{band}": _SUN_I - 2.5 * log_light + constant + slope * colour
            for band, (constant, slope) in BANDS.items()
        },
    }


@functools.cache
@cached
def _brightest(model: Model, band: str) -> tuple[Array, Array]:
    """Log halo masses, and the magnitude that one in a thousand of their centrals outshines."""
    masses = np.arange(SMALLEST_HALO, 13.1, 0.25)
    trial = populate(model, np.repeat(masses, 5000), np.inf, np.random.default_rng(0))
    bright = np.quantile(trial[f"M_{band}"].reshape(len(masses), -1), 0.001, axis=1)
    return masses, bright - 2.5 * max(model.satellite_growth, 0)


def lightest_visible(model: Model, band: str, absolute_limit: float) -> float:
    """The log halo mass below which galaxies hardly ever reach the magnitude `absolute_limit`."""
    masses, bright = _brightest(model, band)
    return float(np.interp(-absolute_limit, -bright, masses))


def orbits(
    model: Model, log_m200m: Array, z: Array, is_central: NDArray, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each galaxy's two physical offsets across the sky (Mpc), and its line-of-sight velocity.

    Satellites have an NFW number density ν out to R200m, and Gaussian velocities from the isotropic
    Jeans equation, σ²(r) = ∫ ν G M(<r′) / r′² dr′ / ν(r) from r outwards. A central stays at the
    centre and moves at a tenth of the halo's circular velocity.
    """
    radius = halos.halo_radius(log_m200m, z, model.cosmology, "200m")
    c = halos.duffy_concentration(log_m200m, z, model.cosmology, "200m")
    ln_x, step = np.linspace(-8, 8, 1601, retstep=True)
    grid = np.exp(ln_x)  # radius over the dark matter's scale radius
    own = model.satellite_concentration * grid
    density = 1 / (own * (1 + own) ** 2)
    pressure = np.cumsum((density * halos.nfw_enclosed(grid) / grid)[::-1])[::-1] * step

    enclosed = halos.nfw_enclosed(model.satellite_concentration * c) * rng.random(len(c))
    x = np.interp(enclosed, halos.nfw_enclosed(own), grid)
    direction = rng.normal(size=(3, len(c)))
    across = direction[:2] / np.linalg.norm(direction, axis=0) * x * radius / c
    jeans = np.sqrt(np.interp(x, grid, pressure / density) * c / halos.nfw_enclosed(c))
    sigma = np.sqrt(G * 10**log_m200m / radius)
    sigma *= np.where(is_central, 0.1, model.velocity_bias * jeans)
    return across * ~is_central, sigma * rng.normal(size=len(c))
