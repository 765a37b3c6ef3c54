"""The shear that haloes put on their neighbours' sources, from beyond their own cuts.

The likelihood leaves it out, as Han et al. do. It barely moves a mass, but it differs from lens to
lens, and so would be taken for scatter.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from halolib.arrays import Array
from halolib.halos import halo_radius
from halolib.lensing.compression import Design, Layout
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.pairs import Chunk, whole_pairs
from halolib.lensing.engine.parallel import ordered_map
from halolib.lensing.field import REACH, Haloes, chunk_field
from halolib.lensing.nfw import NFW


def stray_b(layout: Layout, halo: NFW, chunks: list[Chunk], client: Any, log_mass: Array) -> Array:
    """The part of b that haloes of these masses give through pairs that fail the cuts."""
    cut = layout.apertures
    radius = halo_radius(log_mass, cut.z, cut.cosmology, halo.definition)
    angle = np.minimum(REACH * radius / np.maximum(cut.distance, 1e-9), 1) * (cut.z > 0)
    outer = np.fmax(angle, cut.outer)
    uncut = replace(cut, inner=np.zeros_like(outer), outer=outer, min_dz=0.0, footprint=None)
    scales = halo.scales(log_mass, cut.z, cut.cosmology)
    haloes = Haloes.of(cut, scales, cut.vectors, halo.table.spline)
    task = functools.partial(_chunk_b, layout, uncut, haloes)
    return sum(ordered_map(task, chunks, client)) @ layout.to_legendre


def _chunk_b(layout: Layout, uncut: Apertures, haloes: Haloes, chunk: Chunk) -> Array:
    b = np.zeros((len(layout.middle), layout.nodes))
    for pairs in whole_pairs(chunk(), layout.apertures):
        sources, efficiency = pairs.sky.sources, pairs.efficiency()
        counted = np.zeros((len(sources.ra), 3))
        haloes.add_to(counted, pairs, efficiency)
        stray = chunk_field(uncut, haloes, sources) - counted
        design = Design.of(layout, pairs, efficiency[0])
        design.project((design.root_weight * sources.response)[:, None] * stray[:, :2], b)
    return b
