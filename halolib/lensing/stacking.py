"""Stacked excess surface density profiles (Han's Appendix D)."""

import functools
from dataclasses import replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table

from halolib.catalogues.columns import floats
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.sources import SourceArrays
from halolib.cosmology import Array, Indices, Mask, cosmology_of
from halolib.errors import InputError
from halolib.lensing.cuts import Apertures, Cuts
from halolib.lensing.nfw import SURFACE_DENSITY
from halolib.lensing.pairs import Chunk, Sky, Sources, noise_sums, prepared, source_chunks, split
from halolib.lensing.parallel import kernel, ordered_map
from halolib.lensing.shapes import warn_if_misoriented

MAX_BINS = 500

_SOURCE_BINS_IN_MEMORY = 2**21
# What is summed for each lens and bin. The tangential sum is the first plus the second.
_FROM_E1, _FROM_E2, _CROSS, _NORM, _RADIUS, _COUNT = range(6)


@kernel
def _add_pairs(
    start: Indices,
    source: Indices,
    angle: Array,
    cos: Array,
    sin: Array,
    efficiency: Array,
    distance: Array,
    stretch: Array,
    edges: Array,
    shapes: Array,
    sums: Array,
    per_source: Array,
) -> None:
    """Add pairs to their lens's `sums`, and their weights on χ₁ and χ₂ to their source's row."""
    bins = np.zeros(len(source), np.uint32)
    for lens in range(len(start) - 1):
        for edge in edges[1:-1]:
            for p in range(start[lens], start[lens + 1]):
                bins[p] += angle[p] >= edge / distance[lens]
        for p in range(start[lens], start[lens + 1]):
            i, k, s = source[p], bins[p], efficiency[p] * stretch[lens]
            e1, e2, norm = s * shapes[i, 0], s * shapes[i, 1], s * s * shapes[i, 2]
            sums[lens, k, _FROM_E1] -= e1 * cos[p]
            sums[lens, k, _FROM_E2] -= e2 * sin[p]
            sums[lens, k, _CROSS] += e1 * sin[p] - e2 * cos[p]
            sums[lens, k, _NORM] += norm
            sums[lens, k, _RADIUS] += norm * angle[p] * distance[lens]
            sums[lens, k, _COUNT] += s > 0
            per_source[i, 0, k] += s * shapes[i, 3] * cos[p]
            per_source[i, 1, k] += s * shapes[i, 3] * sin[p]


def _stack_part(
    apertures: Apertures, stretch: Array, edges: Array, sources: SourceArrays, sums: Array
) -> Array:
    """Add to `sums`, and return these sources' share of the numerator of Eq. 44."""
    behind, distance = Sky(sources, apertures), apertures.distance * stretch
    w, sources = behind.sources.weight, behind.sources
    shapes = np.column_stack([w * sources.e1, w * sources.e2, w * sources.response, np.sqrt(w)])
    per_source, area = np.zeros((len(w), 2, len(edges) - 1)), stretch**2
    for pairs in behind.pairs():
        each = pairs.start, pairs.source, *pairs.geometry(), pairs.efficiency()[0]
        run = pairs.lenses
        _add_pairs(*each, distance[run], area[run], edges, shapes, sums[run], per_source)
    # The product of two pairs' weights is cos 2φᵢⱼ of Eq. 45, and only a shared source gives one.
    rows = per_source.reshape(-1, len(edges) - 1)
    return rows.T @ rows


def _stack_chunk(
    apertures: Apertures, stretch: Array, edges: Array, chunk: Chunk
) -> tuple[Array, Array, Array]:
    sources, bins = chunk(), len(edges) - 1
    sums, shared = np.zeros((len(stretch), bins, 6)), np.zeros((bins, bins))
    if len(sources.ra):
        for part in split(sources, 1 + len(sources.ra) * bins // _SOURCE_BINS_IN_MEMORY):
            shared += _stack_part(apertures, stretch, edges, part, sums)
    return sums, shared, noise_sums(sources)


def _bootstrap_error(vectors: Array, signal: Array, norm: Array, patches: int, seed: int) -> Array:
    """The scatter of the profile when compact patches of lenses are drawn with replacement."""
    if not 2 <= patches <= len(vectors):
        raise InputError(
            f"A bootstrap takes 2 to {len(vectors)} patches, one for each lens at most."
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

    totals: list[Any] = [0, 0, 0]
    task = functools.partial(_stack_chunk, apertures, stretch, radii)
    for parts in ordered_map(task, source_chunks(prepared(sources)), client):
        totals = [total + part for total, part in zip(totals, parts, strict=True)]
    by_lens, shared, (measured, implied) = totals
    sums = by_lens.sum(axis=0).T
    empty = sums[_COUNT] == 0
    norm, centres = np.where(empty, 1, sums[_NORM]), (radii[1:] + radii[:-1]) / 2
    matrix = shared * measured / implied / np.outer(norm, norm)

    def density(values: Array, mask: Mask = empty) -> MaskedColumn:
        return MaskedColumn(values, mask=mask, unit=SURFACE_DENSITY)

    profile = Table(meta={"comoving": comoving, "min_dz": min_dz, "cosmology": cosmology})
    profile["r"] = np.where(empty, centres, sums[_RADIUS] / norm) * u.Mpc
    profile["delta_sigma"] = density((sums[_FROM_E1] + sums[_FROM_E2]) / norm)
    profile["delta_sigma_cross"] = density(sums[_CROSS] / norm)
    profile["error"] = density(np.sqrt(np.diag(matrix)))
    profile["n_pairs"] = sums[_COUNT].astype(int)
    profile["r_min"], profile["r_max"] = radii[:-1] * u.Mpc, radii[1:] * u.Mpc
    if covariance:
        profile["covariance"] = MaskedColumn(
            matrix, mask=empty | empty[:, None], unit=SURFACE_DENSITY**2
        )
    if bootstrap:
        signal = by_lens[..., _FROM_E1] + by_lens[..., _FROM_E2]
        spread = _bootstrap_error(apertures.vectors, signal, by_lens[..., _NORM], bootstrap, seed)
        profile["error_bootstrap"] = density(spread)

    template = 1 / centres  # an isothermal profile weighs the bins well enough for this
    if noise := np.sqrt(template @ shared @ template * measured / implied):
        first, second = sums[[_FROM_E1, _FROM_E2]] @ template / noise
        warn_if_misoriented(first + second, first - second)
    return profile
