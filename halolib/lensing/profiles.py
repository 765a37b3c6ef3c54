"""The profiles that a set of haloes has at a likelihood's nodes."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np
from astropy.cosmology import FLRW
from numpy.typing import ArrayLike

from halolib.arrays import Array, Indices
from halolib.lensing.compression import Layout
from halolib.lensing.engine.parallel import over_rows
from halolib.lensing.engine.projection import profile_sums, smoothing_nodes
from halolib.lensing.nfw import NFW, Pivots

#: A fit's masses are held inside this range, beyond which the likelihood is flat.
LOG_MASS_RANGE = (6.0, 17.0)

_UNUSED = np.zeros(0)


@dataclass(frozen=True)
class Offsets:
    """The `share` of centres that are offset, by a Gaussian `width` physical Mpc wide an axis.

    Both have a value for each case.
    """

    share: Array
    width: Array


@dataclass(frozen=True)
class Profiles:
    """Gives v for any masses. Each node's value is Σ `weights` × ΔΣ(exp(`log_r`))/(1 − s Σ).

    `log_r` and `weights` are indexed [lens, node, point]. `efficiency` is each lens's s, and is
    zero for the linear shear. `saturation` is that of `shapes.saturation`.
    """

    halo: NFW
    z: Array
    cosmology: FLRW
    efficiency: Array
    saturation: float
    log_r: Array
    weights: Array

    @functools.cached_property
    def _pivots(self) -> Pivots:
        return self.halo.pivots(self.z[:, None], self.cosmology)

    def __call__(
        self,
        log_mass: Array,
        boost: ArrayLike = 1.0,
        point_mass: Array | None = None,
        lenses: slice | Indices = slice(None),
        offsets: Offsets | None = None,
    ) -> Array:
        """v, indexed [lens, case, node], for `log_mass` indexed [lens, case]. NaN means no halo.

        `boost` multiplies the concentration. `point_mass`, in Msun, sits at the lens's position
        even where its halo does not. Both have a value for each case.
        """
        present, every = ~np.isnan(log_mass), self._pivots
        log_mass = np.fmin(np.fmax(log_mass, LOG_MASS_RANGE[0]), LOG_MASS_RANGE[1])
        pivots = Pivots(every.log_radius[lenses], every.log_concentration[lenses], every.slope)
        log_scale, amplitude = self.halo.scales_from(pivots, log_mass, boost)
        point_mass = None if point_mass is None else np.ascontiguousarray(point_mass * present)
        log_r, table = self.log_r[lenses], self.halo.table

        def sums(surface: Array | None, log_width: Array) -> Array:
            out = np.empty((*amplitude.shape, log_r.shape[1]))
            over_rows(
                profile_sums,
                len(out),
                4 * out.size * log_r.shape[2],
                table.spline,
                log_r.reshape(len(out), -1),
                self.weights[lenses].reshape(len(out), -1),
                np.ascontiguousarray(log_scale),
                np.ascontiguousarray(amplitude * present),
                point_mass,
                surface,
                log_width,
                self.efficiency[lenses],
                self.saturation,
                out,
            )
            return out

        v = sums(None, _UNUSED)
        if offsets is not None:
            v += offsets.share[:, None] * (sums(table.surface, np.log(offsets.width)) - v)
        return v


@dataclass(frozen=True)
class NodeProfiles(Profiles):
    """The values v = r ΔΣ(r) at the nodes of the per-source likelihood's `layout`."""

    layout: Layout = field(repr=False)

    @classmethod
    def centred(
        cls, halo: NFW, layout: Layout, efficiency: Array, saturation: float
    ) -> "NodeProfiles":
        """Profiles of haloes that sit exactly at the lenses' positions."""
        radii = layout.radii[..., None]
        z, cosmology = layout.apertures.z, layout.apertures.cosmology
        return cls(halo, z, cosmology, efficiency, saturation, np.log(radii), radii, layout)

    def offset_averaged(self, sigma: Array) -> "NodeProfiles":
        """Profiles averaged over each lens's offsets of `sigma` physical Mpc an axis (Eq. 27)."""
        r = self.layout.radii
        sigma = np.maximum(sigma[:, None], 1e-4 * r)
        at, weights = smoothing_nodes(r / sigma, spin=2, points=16)
        return replace(self, log_r=np.log(at * sigma[..., None]), weights=r[..., None] * weights)
