"""The boost factor and the structure along the line of sight, for a compressed likelihood."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.polynomial import legendre

from halolib.arrays import Array
from halolib.catalogues.footprint import Footprint
from halolib.lensing.boost import Excess, random_apertures
from halolib.lensing.compression import RINGS, Compressed, Layout
from halolib.lensing.engine.grid import Patch
from halolib.lensing.engine.pairs import Chunk
from halolib.lensing.engine.rings import NORM
from halolib.lensing.line_of_sight import LineOfSight, lens_amplitudes
from halolib.lensing.ring_totals import Rings, sum_rings
from halolib.lensing.source_map import WEIGHT, SourceMap

_MIDDLES = (2 * np.arange(RINGS) + 1) / RINGS - 1  # of the rings, in the layout's coordinate t


def measure_boost(
    layout: Layout,
    data: Compressed,
    template: Array,
    sources: SourceMap,
    footprint: Footprint | None,
    randoms: Table | None,
    chunks: list[Chunk],
    client: Any,
) -> Table:
    """The excess of sources in rings that scale with each lens's annulus, and the boost for it.

    In each ring a lens counts as it does in a fit: by the square of its ΔΣ, from the `template` v.
    """
    apertures, edges = layout.apertures, layout.ring_edges
    radii = np.sqrt(edges[:, 1:] * edges[:, :-1]) * apertures.distance[:, None]
    at_rings = template @ (legendre.legvander(_MIDDLES, layout.nodes - 1) @ layout.to_legendre).T
    importance = (at_rings / np.where(radii > 0, radii, np.inf)) ** 2
    importance /= importance.mean(axis=0)
    excess = Excess.of(sources, data.sum_ws2, edges, footprint, importance)
    if randoms is not None:
        elsewhere, twin = random_apertures(apertures, randoms)
        if excess.significant:
            rings = Rings(elsewhere, edges[twin], np.ones(len(twin)), np.ones(len(twin)))
            about_randoms = sum_rings(rings, chunks, client).sums[..., NORM]
            about_randoms *= sources.depth.response[twin, None]
            excess = excess.by_randoms(
                sources, data.sum_ws2, about_randoms, edges, twin, importance
            )
    columns = {
        "r": np.median(radii[data.n_pairs > 0], axis=0),
        "excess": np.ma.masked_invalid(excess.value),
        "excess_error": np.ma.masked_invalid(excess.error),
        "boost": excess.factor(can_correct=footprint is not None or randoms is not None),
    }
    return Table(columns, units={"r": "Mpc"})


def boosted(data: Compressed, layout: Layout, boost: Array, template: Array) -> Compressed:
    """`data` with the shapes in each ring multiplied by its `boost`.

    Their noise grows too, by the mean square boost where the `template` v has its signal.
    """
    if np.all(boost == 1):
        return data
    at_nodes = np.interp(legendre.leggauss(layout.nodes)[0], _MIDDLES, boost)
    growth = data.matrix.square(template * at_nodes) / data.matrix.square(template)
    return replace(data, b=data.b * at_nodes, noise_ratio=data.noise_ratio * growth)


@dataclass(frozen=True)
class ScoreStructure:
    """Carries the structure in a map of `sources` through to sums of the form template·b."""

    lenses: Table
    layout: Layout
    data: Compressed
    sources: SourceMap
    boost: Array

    @functools.cached_property
    def _line_of_sight(self) -> LineOfSight:
        # With the same v at every node, the lens is isothermal.
        information = self.data.matrix.diagonal_blocks().sum(axis=(1, 2))
        amplitudes = lens_amplitudes(self.lenses, self.data.b.sum(axis=1), information)
        return LineOfSight(self.sources, amplitudes)

    @property
    def measurable(self) -> bool:
        """Whether the field is large enough, for a typical lens."""
        radius = float(np.median(self.layout.apertures.outer[self.data.n_pairs > 0]))
        return bool(self._line_of_sight.can_measure(radius))

    @functools.cached_property
    def _gain(self) -> Array:
        """What turns the map's weight into each lens's own Σws, over the lens's distance."""
        edges, weight = self.layout.ring_edges[:, [0, -1]], self.sources[WEIGHT]
        patches = self.sources.grid.patches
        mapped = sum(patch.integrate(patch.image(weight), edges)[:, 0] for patch in patches)
        return self.data.sum_ws / np.where(
            mapped > 0, mapped * self.layout.apertures.distance, np.inf
        )

    def covariance(self, templates: Array) -> Array:
        """What structure adds to the covariance of templates·b; they are [template, lens, node]."""
        layout = self.layout
        at_nodes = np.interp(legendre.leggauss(layout.nodes)[0], _MIDDLES, self.boost)

        def weights(patch: Patch) -> Array:
            series = (templates * at_nodes) @ layout.to_legendre.T * self._gain[:, None]
            painted = patch.paint(layout.ring_edges[:, [0, -1]], series)
            return painted * patch.image(self.sources[WEIGHT]).astype(np.float32)

        return self._line_of_sight.covariance(len(templates), weights)[0]
