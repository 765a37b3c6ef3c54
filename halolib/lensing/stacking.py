"""Stacked excess surface density profiles (Han's Appendix D)."""

import functools
from dataclasses import replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.columns import floats
from halolib.catalogues.readers import read_lenses
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.lensing.cuts import Apertures, Cuts
from halolib.lensing.engine.pairs import (
    Chunk,
    Sources,
    noise_ratio,
    noise_sums,
    prepared,
    source_chunks,
)
from halolib.lensing.engine.parallel import ordered_map
from halolib.lensing.engine.rings import ANGLE, COUNT, CROSS, FROM_E1, FROM_E2, NORM, ring_sums
from halolib.lensing.nfw import SURFACE_DENSITY
from halolib.lensing.shapes import warn_if_misoriented

MAX_BINS = 500


def _stack_chunk(
    apertures: Apertures, angles: Array, scale: Array, chunk: Chunk
) -> tuple[Indices, Array, Array, Array] | None:
    sources = chunk()
    if len(sources.ra) == 0:
        return None
    return *ring_sums(apertures, angles, scale, sources), noise_sums(sources)


def _bootstrap_error(vectors: Array, signal: Array, norm: Array, patches: int, seed: int) -> Array:
    """The scatter of the profile when compact patches of lenses are drawn with replacement."""
    if not 2 <= patches <= len(vectors):
        raise InputError(
            f"A bootstrap needs at least 2 patches, and no more than the {len(vectors)} lenses."
        )
    parts = [np.arange(len(vectors))]
    while len(parts) < patches:  # halve the largest patch across its longest side
        part = parts.pop(0)
        along = vectors[part, np.ptp(vectors[part], axis=0).argmax()]
        parts = sorted([*parts, *np.array_split(part[along.argsort()], 2)], key=len, reverse=True)
    signal, norm = (
        np.array([values[part].sum(axis=0) for part in parts]) for values in (signal, norm)
    )
    draws = np.random.default_rng(seed).multinomial(patches, np.full(patches, 1 / patches), 2000)
    return np.ma.divide(draws @ signal, draws @ norm).std(axis=0) * np.sqrt(patches / (patches - 1))


def stack(
    lenses: Table,
    sources: Sources,
    edges: u.Quantity,
    comoving: bool = True,
    min_dz: float | None = None,
    cosmology: FLRW | None = None,
    *,
    cuts: Cuts | None = None,
    covariance: bool = False,
    bootstrap: int = 0,
    seed: int = 0,
    client: Any = None,
) -> Table:
    """The mean ΔΣ about the lenses in the radial bins `edges` (Han's Eq. 41–45).

    Radii and densities are both comoving, or both physical. Sources with their own redshifts must
    be `min_dz` behind a lens: 0.3, unless this or `cuts` says otherwise. `cuts` also keeps only the
    pairs that a likelihood would.

    The columns are the weighted mean radius ``r``, ``delta_sigma``, ``delta_sigma_cross``,
    ``error``, ``n_pairs``, ``r_min`` and ``r_max``. An empty bin is masked. The error is shape
    noise, with shared sources allowed for. `covariance` adds a column with the rows of its matrix,
    and `bootstrap` adds ``error_bootstrap`` from that many patches of sky.

    To stack a model exactly as the data, pass ``lens_sources(sources, ..., noise=False)``.
    """
    lenses, radii = read_lenses(lenses), np.array(u.Quantity(edges, u.Mpc).value, float, ndmin=1)
    if not (2 <= len(radii) <= MAX_BINS + 1 and radii[0] >= 0 and np.all(np.diff(radii) > 0)):
        raise InputError(f"edges must be rising radii that make 1 to {MAX_BINS} bins.")
    cosmology = cosmology or cosmology_of(lenses)
    stretch = 1 + floats(lenses, "z") * comoving
    min_dz = (cuts or Cuts()).min_dz if min_dz is None else min_dz
    apertures = Apertures.between(
        lenses, radii[0] / stretch, radii[-1] / stretch, cosmology, min_dz
    )
    if cuts:
        cut = cuts.apertures(lenses, cosmology)
        inner, outer = (
            np.maximum(apertures.inner, cut.inner),
            np.minimum(apertures.outer, cut.outer),
        )
        apertures = replace(apertures, inner=inner, outer=outer, footprint=cut.footprint)

    bins, distance = len(radii) - 1, np.maximum(apertures.distance * stretch, 1e-9)[:, None]
    by_lens, shared, noises = np.zeros((len(lenses), bins, 6)), np.zeros((bins, bins)), np.zeros(4)
    task = functools.partial(_stack_chunk, apertures, radii / distance, stretch**2)
    for part in filter(None, ordered_map(task, source_chunks(prepared(sources), client), client)):
        reached, ring, overlap, chunk_noises = part
        by_lens[reached] += ring
        shared, noises = shared + overlap, noises + chunk_noises
    by_lens[..., ANGLE] *= distance
    shared *= noise_ratio(noises)
    sums = by_lens.sum(axis=0).T
    empty = sums[COUNT] == 0
    norm, centres = np.where(empty, 1, sums[NORM]), (radii[1:] + radii[:-1]) / 2
    matrix = shared / np.outer(norm, norm)

    def density(values: Array, mask: Mask = empty) -> MaskedColumn:
        return MaskedColumn(values, mask=mask, unit=SURFACE_DENSITY)

    profile = Table(meta={"comoving": comoving, "min_dz": min_dz, "cosmology": cosmology})
    profile["r"] = np.where(empty, centres, sums[ANGLE] / norm) * u.Mpc
    profile["delta_sigma"] = density((sums[FROM_E1] + sums[FROM_E2]) / norm)
    profile["delta_sigma_cross"] = density(sums[CROSS] / norm)
    profile["error"] = density(np.sqrt(np.diag(matrix)))
    profile["n_pairs"] = sums[COUNT].astype(int)
    profile["r_min"], profile["r_max"] = radii[:-1] * u.Mpc, radii[1:] * u.Mpc
    if covariance:
        profile["covariance"] = MaskedColumn(
            matrix, mask=empty | empty[:, None], unit=SURFACE_DENSITY**2
        )
    if bootstrap:
        signal = by_lens[..., FROM_E1] + by_lens[..., FROM_E2]
        spread = _bootstrap_error(apertures.vectors, signal, by_lens[..., NORM], bootstrap, seed)
        profile["error_bootstrap"] = density(spread)

    template = 1 / centres  # an isothermal profile weighs the bins well enough for this
    if noise := np.sqrt(template @ shared @ template):
        first, second = sums[[FROM_E1, FROM_E2]] @ template / noise
        warn_if_misoriented(first + second, first - second)
    return profile
