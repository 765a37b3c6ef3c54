"""What the likelihood leaves out: members among the sources, and correlated matter (Han App. B)."""

from dataclasses import replace

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy import special

from halolib import halos
from halolib.arrays import Array
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.sources import SourceArrays, read_sources, source_arrays
from halolib.cosmology import DEFAULT_COSMOLOGY, cosmology_of, mean_density
from halolib.errors import InputError
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.pairs import Sky, take
from halolib.lensing.nfw import SURFACE_DENSITY
from halolib.lensing.noise import bootstrap_error
from halolib.seeds import random_stream


def _pair_counts(sources: SourceArrays, apertures: Apertures, radii: Array) -> Array:
    """The number of sources, indexed [lens, radial bin]."""
    counts = np.zeros((len(apertures.z), len(radii) - 1))
    for pairs in Sky(sources, apertures).pairs():
        bins = np.digitize(pairs.geometry()[0] * pairs.repeat(apertures.distance), radii[1:-1])
        np.add.at(counts, (pairs.repeat(np.arange(len(counts))), bins), 1)
    return counts


def source_excess(
    lenses: Table,
    sources: Table,
    footprint: Footprint,
    edges: u.Quantity,
    min_dz: float = 0.3,
    *,
    oversample: int = 4,
    patches: int = 40,
    seed: int = 0,
) -> Table:
    """ξ = n/n_random − 1 for the sources that seem to lie `min_dz` behind the lenses (Han B.1).

    Each source is copied to `oversample` random places in the `footprint`, with its redshift. The
    columns are the middle ``r`` of each bin between the physical radii `edges`, ``excess``, its
    ``error`` from a bootstrap over `patches` of sky, and ``n_pairs``. A bin with no random source
    is masked.
    """
    lenses, radii = read_lenses(lenses), np.array(u.Quantity(edges, u.Mpc).value, float, ndmin=1)
    if len(radii) < 2 or radii[0] <= 0 or not np.all(np.diff(radii) > 0):
        raise InputError("edges must be two or more rising, positive radii.")
    apertures = Apertures.between(lenses, radii[0], radii[-1], cosmology_of(lenses), min_dz)
    real = source_arrays(read_sources(sources))
    rows = np.flatnonzero(footprint.contains(real.ra, real.dec))
    if not len(rows) or oversample < 1:
        raise InputError("The footprint must hold some sources, and oversample be at least 1.")
    if real.z is not None:  # the rest are behind no lens
        rows = rows[real.z[rows] >= min(apertures.z.min() + min_dz, real.z[rows].max())]
    ra, dec = footprint.sample(oversample * len(rows), random_stream(seed, "scattered sources"))
    scattered = replace(take(real, np.tile(rows, oversample)), ra=ra, dec=dec)
    counts = _pair_counts(take(real, rows), apertures, radii)
    expected = _pair_counts(scattered, apertures, radii) / oversample
    return Table(
        {
            "r": np.sqrt(radii[1:] * radii[:-1]) * u.Mpc,
            "excess": np.ma.divide(counts.sum(axis=0), expected.sum(axis=0)) - 1,
            "error": bootstrap_error(apertures.vectors, counts, expected, patches, seed),
            "n_pairs": counts.sum(axis=0).astype(int),
        },
        meta={"min_dz": min_dz},
    )


def two_halo_excess_surface_density(
    r: ArrayLike, z: ArrayLike, cosmology: FLRW = DEFAULT_COSMOLOGY
) -> u.Quantity:
    """The physical ΔΣ of the matter that is correlated with a halo of unit bias, in linear theory.

    It is (1 + z)² ρ̄ ∫ k P(k, z) J₂(kR) dk/2π, where ρ̄ is today's mean density and R = (1 + z) `r`
    is the comoving radius, up to 50 Mpc. Multiply by `halos.halo_bias`. Arguments broadcast.
    """
    z = np.asarray(z, float)
    comoving = u.Quantity(r, u.Mpc, copy=None).value * (1 + z)
    if np.any((comoving <= 0) | (comoving > 50)):
        raise InputError("The two-halo term is tabulated from 0 to 50 comoving Mpc.")
    grid = np.geomspace(1e-2, 50, 60)
    ln_x, step = np.linspace(-9, 7, 8000, retstep=True)  # x = kR
    x = np.exp(ln_x)
    ln_k = np.linspace(-13, 12, 1500)
    ln_power = np.log(halos.matter_power(np.exp(ln_k), 0, cosmology))
    power = np.exp(np.interp(ln_x - np.log(grid)[:, None], ln_k, ln_power))
    # The taper stops the last oscillations of J₂ from leaving a remainder.
    today = power @ (x**2 * special.jv(2, x) * np.exp(-((x / 400) ** 2))) * step / grid**2
    today *= mean_density(0, cosmology) / (2e12 * np.pi)
    profile = np.exp(np.interp(np.log(comoving), np.log(grid), np.log(today)))
    return profile * (halos.growth_factor(z, cosmology) * (1 + z)) ** 2 << SURFACE_DENSITY
