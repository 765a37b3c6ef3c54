"""The critical surface density (Han's Eq. 17) and its inverse, the lensing efficiency s.

With d the transverse comoving distance and q = √(1 + Ω_k (H₀d/c)²)/d, the ratio D_ls/D_s is
d_l (q_l − q_s). So s = 1/Σ_crit = A_l max(q_l − q_s, 0): one number for each source and two for
each lens, in any cosmology, and zero for a source in front.
"""

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from numpy.typing import ArrayLike

from halolib import cosmology as distances
from halolib.arrays import Array
from halolib.cosmology import C_LIGHT, DEFAULT_COSMOLOGY, G
from halolib.lensing.nfw import SURFACE_DENSITY

#: Each redshift bin's (z, probability).
Distributions = list[tuple[Array, Array]]


def nearness(z: ArrayLike, cosmology: FLRW) -> Array:
    """q in Mpc⁻¹, which in a flat universe is one over the comoving distance."""
    d = distances.transverse_distance(np.maximum(z, 1e-9), cosmology)
    k = distances.curvature(cosmology)
    return np.sqrt(1 + k * d**2) / d if k else 1 / d


def lens_strength(z: ArrayLike, cosmology: FLRW) -> Array:
    """A_l = 4πG D_l d_l/c², scaled so that s comes out in pc²/Msun."""
    d = distances.transverse_distance(z, cosmology)
    return 4e12 * np.pi * G / C_LIGHT**2 * d**2 / (1 + np.asarray(z, float))


def efficiency_at(z_lens: ArrayLike, z_source: ArrayLike, cosmology: FLRW) -> Array:
    """s in pc²/Msun. The redshifts broadcast."""
    gap = np.maximum(nearness(z_lens, cosmology) - nearness(z_source, cosmology), 0)
    return lens_strength(z_lens, cosmology) * gap


def critical_surface_density(
    z_lens: ArrayLike, z_source: ArrayLike, cosmology: FLRW = DEFAULT_COSMOLOGY
) -> u.Quantity:
    """The critical surface density, Σ_crit = c² D_s/(4πG D_l D_ls) (Han's Eq. 17).

    Parameters
    ----------
    z_lens, z_source : array_like
        The two redshifts, which broadcast.
    cosmology : astropy.cosmology.FLRW, optional
        The cosmology of the distances.

    Returns
    -------
    astropy.units.Quantity
        The physical Σ_crit in Msun/pc². It is infinite unless the source is behind the lens.
    """
    with np.errstate(divide="ignore"):
        return 1 / efficiency_at(z_lens, z_source, cosmology) << SURFACE_DENSITY


def bin_redshifts(nz: Distributions, min_dz: float) -> Array:
    """The redshift by which the cut judges each bin: its mean, or infinity if it is never dropped.

    The furthest bin is always kept, and with a `min_dz` of 0 all are.
    """
    means = np.array([z @ probability for z, probability in nz])
    return np.where((means == means.max()) | (min_dz == 0), np.inf, means)


def mean_efficiency(
    z_lens: Array, z: Array, probability: Array, cosmology: FLRW
) -> tuple[Array, Array]:
    """⟨s⟩ and ⟨s²⟩ for each lens, over sources that are at each `z` with its `probability`."""
    q_lens, q = nearness(z_lens, cosmology), nearness(z, cosmology)
    order = np.argsort(q)
    behind = np.searchsorted(q[order], q_lens)
    p0, p1, p2 = (np.append(0, np.cumsum((probability * q**n)[order]))[behind] for n in range(3))
    strength = lens_strength(z_lens, cosmology)
    return strength * (q_lens * p0 - p1), strength**2 * (q_lens**2 * p0 - 2 * q_lens * p1 + p2)
