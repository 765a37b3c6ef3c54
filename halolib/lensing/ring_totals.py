"""One pass over the sources, which sums them in rings about lenses and about random points."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from halolib.arrays import Array
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.grid import Image, SkyGrid
from halolib.lensing.engine.pairs import Chunk, Sky
from halolib.lensing.engine.parallel import ordered_map
from halolib.lensing.engine.rings import SOURCES_IN_A_CELL, RingSums, ring_sums
from halolib.lensing.noise import NoiseSums
from halolib.lensing.source_map import MapPart, SourceMap
from halolib.progress import progress_bar


@dataclass(frozen=True)
class Rings:
    """Rings about the centres of some `apertures`, between the `angles` [centre, edge] in radians.

    `scale` multiplies a centre's efficiency, and `sign` is its factor in the final sum.
    """

    apertures: Apertures
    angles: Array
    scale: Array
    sign: Array


@dataclass(frozen=True)
class RingTotals:
    """The `sums` [centre, ring, quantity] of all chunks, with the rest of `RingSums` added up."""

    sums: Array
    shared: Array
    mapped: Image
    noise: NoiseSums


def _sum_chunk(
    rings: Rings, grid: SkyGrid | None, map_weights: bool, chunk: Chunk
) -> tuple[RingSums, NoiseSums, MapPart | None] | None:
    sources = chunk()
    if len(sources.ra) == 0:
        return None
    sky, part, slot = Sky(sources, rings.apertures, SOURCES_IN_A_CELL), None, None
    if grid:
        pixels, slot = grid.locate(sky.index.vectors)
        part = MapPart.of(sky.sources, rings.apertures, pixels, slot)
    sums = ring_sums(sky, rings.angles, rings.scale, rings.sign, slot if map_weights else None)
    return sums, NoiseSums.of(sources), part


def sum_rings(
    rings: Rings,
    chunks: list[Chunk],
    client: Any = None,
    source_map: SourceMap | None = None,
    map_weights: bool = False,
) -> RingTotals:
    """Sum the chunks, filling the `source_map` and, with `map_weights`, mapping each ring on it."""
    centres, count = len(rings.angles), rings.angles.shape[1] - 1
    grid = source_map.grid if source_map else None
    sums, shared, noise = np.zeros((centres, count, 6)), np.zeros((count, count)), NoiseSums()
    mapped = np.zeros((count, grid.size if grid and map_weights else 0), np.complex64)
    task = functools.partial(_sum_chunk, rings, grid, map_weights)
    parts = progress_bar("Stacking", ordered_map(task, chunks, client), len(chunks))
    for chunk_sums, chunk_noise, part in filter(None, iter(parts)):
        sums[chunk_sums.lenses] += chunk_sums.sums
        shared += chunk_sums.shared
        noise += chunk_noise
        if source_map and part:
            source_map.add(part)
            for total, weights in zip(
                mapped, chunk_sums.mapped if map_weights else (), strict=False
            ):
                total[part.pixels] += weights
    return RingTotals(sums, shared, mapped, noise)
