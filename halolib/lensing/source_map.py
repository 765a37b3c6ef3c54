"""A coarse map of the sources about the lenses, made in the same pass as the pairs.

Its shapes show the structure along the line of sight, and its counts show what is masked.
"""

import functools
from dataclasses import dataclass

import numpy as np

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.response import SourceArrays
from halolib.lensing.cuts import Apertures
from halolib.lensing.efficiency import Distributions, bin_redshifts, efficiency_at, mean_efficiency
from halolib.lensing.engine.grid import MAX_PIXELS, SkyGrid
from halolib.lensing.engine.parallel import kernel

#: Sources with their own redshifts are counted in these slices, and others in their bins.
_SLICE = 0.01
_SLICES = (np.arange(600) + 0.5) * _SLICE

#: What is summed in a pixel, with u = weight × response × typical efficiency: u e₁, u e₂,
#: u × response, the squares of the first two together, the square of the third, and the sources.
E1, E2, WEIGHT, E_SQUARED, WEIGHT_SQUARED, COUNT = range(6)


@kernel
def _sum_pixels(
    slot: Indices,
    layer: Indices,
    efficiency: Array,
    weight: Array,
    response: Array,
    e1: Array,
    e2: Array,
    sums: Array,
    depth: Array,
) -> None:
    for i in range(len(slot)):
        u = weight[i] * response[i] * efficiency[layer[i]]
        pixel = sums[slot[i]]
        pixel[E1] += u * e1[i]
        pixel[E2] += u * e2[i]
        pixel[WEIGHT] += u * response[i]
        pixel[E_SQUARED] += u**2 * (e1[i] ** 2 + e2[i] ** 2)
        pixel[WEIGHT_SQUARED] += (u * response[i]) ** 2
        pixel[COUNT] += 1
        if slot[i]:
            depth[0, layer[i]] += weight[i] * response[i] ** 2
            depth[1, layer[i]] += (weight[i] * response[i] ** 2) ** 2
            depth[2, layer[i]] += weight[i] * response[i]


def _efficiencies(z: Array, nz: Distributions | None, apertures: Apertures) -> Array:
    """1/Σ_crit of each slice or bin for lenses at `z`, and 0 where the redshift cut drops it."""
    cosmology, least = apertures.cosmology, z[:, None] + apertures.min_dz
    if nz is None:
        return efficiency_at(z[:, None], _SLICES, cosmology) * (least < _SLICES)
    means = np.transpose([mean_efficiency(z, *each, cosmology)[0] for each in nz])
    return means * (bin_redshifts(nz, apertures.min_dz) > least)


@dataclass(frozen=True)
class MapPart:
    """One chunk's `sums` in its `pixels`, and its `depth`: sums of weights by redshift."""

    pixels: Indices
    sums: Array
    depth: Array
    nz: Distributions | None

    @classmethod
    def of(
        cls, sources: SourceArrays, apertures: Apertures, pixels: Indices, slot: Indices
    ) -> "MapPart":
        """Map a chunk that `SkyGrid.locate` has placed.

        Sources count as they do for a typical lens, so the map holds the shear that the lenses'
        own sources share, whatever its dependence on redshift.
        """
        some = np.quantile(apertures.z, [0.1, 0.3, 0.5, 0.7, 0.9])
        typical = _efficiencies(some, sources.nz, apertures).mean(axis=0)
        layer = np.asarray(sources.z_bin)
        if sources.z is not None:
            layer = np.minimum(sources.z / _SLICE, len(_SLICES) - 1).astype(np.intp)
        sums, depth = np.zeros((len(pixels) + 1, 6)), np.zeros((3, len(typical)))
        typical /= typical.max() or 1
        _sum_pixels(
            slot,
            layer,
            typical,
            sources.weight,
            sources.response,
            sources.e1,
            sources.e2,
            sums,
            depth,
        )
        return cls(pixels, sums[1:], depth, sources.nz)


@dataclass(frozen=True)
class Depth:
    """For each lens, means over all sources, in which those that fail its redshift cut count as 0.

    With w the weight × response² and s the efficiency, `weight` is ⟨ws²⟩, `variance` is ⟨w²s⁴⟩ and
    `efficiency` is ⟨ws³⟩/⟨ws²⟩. `response` is the mean under a stack's weights.
    """

    weight: Array
    variance: Array
    efficiency: Array
    response: Array


class SourceMap:
    """The sums in every pixel of a `grid` about some `apertures`, to which chunks are added.

    The grid has about `most` pixels at the most, and covers the lenses that are `wanted`.
    """

    def __init__(
        self,
        apertures: Apertures,
        n_sources: int,
        most: int = MAX_PIXELS,
        wanted: Mask | None = None,
    ) -> None:
        self.apertures, self._n_sources, self._most = apertures, n_sources, most
        wanted = apertures.outer > apertures.inner if wanted is None else wanted
        self.radius = np.where(wanted, apertures.outer, 0)
        self.grid = SkyGrid.about(apertures.vectors, self.radius, n_sources, most)
        self._sums = np.zeros((self.grid.size, 6))
        self._depth = np.zeros((3, 1))
        self.nz: Distributions | None = None

    def add(self, part: MapPart) -> None:
        """Add one chunk."""
        self._sums[part.pixels] += part.sums
        self._depth, self.nz = self._depth + part.depth, part.nz

    def finer(self, reached: Mask) -> "SourceMap | None":
        """An empty map of the lenses that sources have `reached`, if the rest spoilt this one.

        That happens when lenses from a wide survey meet sources from a small field.
        """
        if self.per_pixel < 64 or not 0 < reached.sum() < np.count_nonzero(self.radius) / 3:
            return None
        return SourceMap(self.apertures, self._n_sources, self._most, reached)

    def __getitem__(self, quantity: int) -> Array:
        return self._sums[:, quantity]

    @property
    def per_pixel(self) -> float:
        """The mean number of sources in a pixel, where there are any: gaps do not lower it."""
        count = self[COUNT]
        return float(np.sum(count * (count - 1)) / max(count.sum(), 1))

    @property
    def lensed_share(self) -> float:
        """The share of the shapes' variance that neighbours in a pixel have in common."""
        products = np.sum(self[E1] ** 2 + self[E2] ** 2 - self[E_SQUARED])
        pairs = np.sum(self[WEIGHT] ** 2 - self[WEIGHT_SQUARED])
        if self.per_pixel < 0.1 or not (pairs > 0 and products > 0):
            return 0.0
        return float(products / pairs * self[WEIGHT_SQUARED].sum() / self[E_SQUARED].sum())

    @functools.cached_property
    def depth(self) -> Depth:
        """What one source is worth to each lens, on average."""
        z_lens = self.apertures.z
        z = np.unique(z_lens) if self.nz else np.linspace(z_lens.min(), z_lens.max(), 64)
        s = _efficiencies(z, self.nz, self.apertures)
        weights, squares, stack_weights = self._depth / max(self[COUNT].sum(), 1)
        weight, cube, variance = s**2 @ weights, s**3 @ weights, s**4 @ squares
        stack_weight = s**2 @ stack_weights
        return Depth(
            weight=np.interp(z_lens, z, weight),
            variance=np.interp(z_lens, z, variance),
            efficiency=np.interp(z_lens, z, cube / np.where(weight > 0, weight, 1)),
            response=np.interp(z_lens, z, weight / np.where(weight > 0, stack_weight, 1)),
        )
