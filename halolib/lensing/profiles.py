"""The values v = r ΔΣ(r) that a set of haloes has at the likelihood's nodes."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from halolib.arrays import Array, Indices
from halolib.lensing.compression import Layout
from halolib.lensing.nfw import NFW, profile_sums, scales_from

#: A fit's masses are held inside this range, beyond which the likelihood is flat.
LOG_MASS_RANGE = (6.0, 17.0)


@dataclass(frozen=True)
class NodeProfiles:
    """Gives v for any masses. Each node's value is Σ `weights` × ΔΣ(exp(`log_r`))/(1 − s Σ).

    `efficiency` is each lens's s, and is zero for the linear shear.
    """

    halo: NFW
    layout: Layout
    efficiency: Array
    saturation: float
    log_r: Array
    weights: Array

    @classmethod
    def centred(
        cls, halo: NFW, layout: Layout, efficiency: Array, saturation: float
    ) -> "NodeProfiles":
        """Profiles of haloes that sit exactly at the lenses' positions."""
        radii = layout.radii[..., None]
        return cls(halo, layout, efficiency, saturation, np.log(radii), radii)

    def offset_averaged(self, sigma: Array) -> "NodeProfiles":
        """Profiles averaged over Gaussian offsets of `sigma` physical Mpc an axis (Han's Eq. 27).

        Smoothing a spin-2 field with a Gaussian gives, exactly,
        ΔΣ_off(r) = ∫ ΔΣ(r′) (r′/σ²) exp(−(r² + r′²)/2σ²) I₂(r r′/σ²) dr′.
        """
        from scipy.special import ive

        r = self.layout.radii[..., None]
        sigma = np.maximum(sigma[:, None, None], 1e-4 * r)
        t, weights = np.polynomial.legendre.leggauss(16)
        low, high = np.maximum(r - 4.5 * sigma, 0), np.maximum(r + 4.5 * sigma, 5.5 * sigma)
        at = low + (high - low) * (t + 1) / 2
        kernel = (
            at / sigma**2 * np.exp(-((r - at) ** 2) / (2 * sigma**2)) * ive(2, r * at / sigma**2)
        )
        return replace(self, log_r=np.log(at), weights=r * kernel * weights * (high - low) / 2)

    @functools.cached_property
    def _pivots(self) -> tuple[Array, Array, float]:
        return self.halo.pivots(self.layout.apertures.z[:, None], self.layout.apertures.cosmology)

    def __call__(
        self,
        log_mass: Array,
        boost: ArrayLike = 1.0,
        point_mass: Array | None = None,
        lenses: slice | Indices = slice(None),
    ) -> Array:
        """v, indexed [lens, case, node], for `log_mass` indexed [lens, case]. NaN means no halo.

        `boost` multiplies the concentration, and `point_mass` in Msun sits at the centre.
        """
        (log_r, log_c, slope), present = self._pivots, ~np.isnan(log_mass)
        log_mass = np.fmin(np.fmax(log_mass, LOG_MASS_RANGE[0]), LOG_MASS_RANGE[1])
        log_scale, amplitude = scales_from((log_r[lenses], log_c[lenses], slope), log_mass, boost)
        point_mass = None if point_mass is None else point_mass * present
        nodes, scales = (self.log_r[lenses], self.weights[lenses]), (log_scale, amplitude * present)
        return profile_sums(*nodes, scales, self.efficiency[lenses], self.saturation, point_mass)
