"""Stacked excess surface density profiles (Han's Appendix D)."""

from dataclasses import replace
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import MaskedColumn, Table

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.cosmology import cosmology_of
from halolib.errors import InputError
from halolib.lensing.boost import Excess, is_prediction, random_apertures, wants_boost
from halolib.lensing.cuts import Apertures, Cuts
from halolib.lensing.engine.grid import MAX_PIXELS
from halolib.lensing.engine.pairs import Sources, prepared, source_chunks, source_count
from halolib.lensing.engine.rings import ANGLE, COUNT, CROSS, FROM_E1, FROM_E2, NORM
from halolib.lensing.line_of_sight import LineOfSight, lens_amplitudes, warn_of_small_field
from halolib.lensing.nfw import SURFACE_DENSITY
from halolib.lensing.noise import bootstrap_error
from halolib.lensing.ring_totals import Rings, RingTotals, sum_rings
from halolib.lensing.shapes import warn_if_misoriented
from halolib.lensing.source_map import SourceMap

MAX_BINS = 500
_MOST_MAPPED = 2**24  # rings × pixels


def stack(
    lenses: Table,
    sources: Sources,
    edges: u.Quantity,
    comoving: bool = True,
    min_dz: float | None = None,
    cosmology: FLRW | None = None,
    *,
    cuts: Cuts | None = None,
    randoms: Table | None = None,
    footprint: Footprint | None = None,
    boost: bool | None = None,
    structure: bool = True,
    covariance: bool = False,
    bootstrap: int = 0,
    seed: int = 0,
    client: Any = None,
) -> Table:
    """The mean excess surface density ΔΣ in rings about the lenses (Han's Eq. 41–45).

    Parameters
    ----------
    lenses : astropy.table.Table
        With ``ra``, ``dec`` and ``z``.
    sources : astropy.table.Table or SourceStream
        From `read_sources` or `stream_sources`. To stack a model exactly as the data, pass
        ``lens_sources(sources, ..., noise=False)``.
    edges : astropy.units.Quantity
        The rings' radii. Bare numbers are Mpc.
    comoving : bool
        Whether radii and densities are both comoving, or both physical.
    min_dz : float, optional
        The redshift cut of `Cuts`: 0.3, unless this or `cuts` says otherwise.
    cosmology : astropy.cosmology.FLRW, optional
        By default the one in which the lenses were measured, or else halolib's.
    cuts : Cuts, optional
        Keep only the pairs that a likelihood would.
    randoms : astropy.table.Table, optional
        ``ra`` and ``dec`` of random places where a lens could have been, best a few for each lens.
        Each borrows a lens's redshift and cuts. Their signal is subtracted, and they say how many
        sources to expect.
    footprint : Footprint, optional
        The sky that the sources cover, which also says how many to expect. By default the cuts'.
    boost : bool, optional
        Whether to correct for a significant excess of sources near the lenses. By default that is
        done for sources with an n(z), and for any if there are `randoms`.
    structure : bool
        Whether errors include structure along the line of sight, measured from the shapes.
    covariance : bool
        Add the columns ``covariance`` and ``covariance_cross``, with the rows of those matrices.
    bootstrap : int
        Add ``error_bootstrap``, from this many patches of sky.
    seed : int
        For the bootstrap.
    client : dask.distributed.Client, optional
        A cluster on which to do the work.

    Returns
    -------
    astropy.table.Table
        A row for each ring, masked if it is empty. Radii are in Mpc and densities in Msun/pc²:

        - ``r``, the weighted mean radius, ``r_min`` and ``r_max``;
        - ``delta_sigma`` and its ``error``, of which ``error_shape`` is from shape noise;
        - ``delta_sigma_cross`` and ``error_cross``. With x east, y north and φ the position angle
          from x towards y, e_t = −e₁ cos 2φ − e₂ sin 2φ and e_× = e₁ sin 2φ − e₂ cos 2φ;
        - ``n_pairs``, and the ``boost`` by which the signal and errors have been multiplied;
        - ``excess`` of sources and ``excess_error``, if one was looked for;
        - ``delta_sigma_random``, which has been subtracted, if there are `randoms`.

        Its ``meta`` has the ``covariance`` and all else that `ProfileLikelihood` needs.

    Examples
    --------
    >>> import halolib as hl
    >>> cluster = Table({"ra": [150.0], "dec": [2.0], "z": [0.3]})
    >>> sources = hl.simulate_sources(cluster, 14.8, imaging="lsst")
    >>> profile = hl.stack(cluster, sources, [0.3, 1, 3] * u.Mpc)
    >>> bool(all(profile["delta_sigma"] > 3 * profile["error"]))
    True
    """
    lenses, radii = read_lenses(lenses), np.array(u.Quantity(edges, u.Mpc).value, float, ndmin=1)
    if not (2 <= len(radii) <= MAX_BINS + 1 and radii[0] >= 0 and np.all(np.diff(radii) > 0)):
        raise InputError(f"edges must be rising radii that make 1 to {MAX_BINS} bins.")
    cosmology = cosmology or cosmology_of(lenses)
    stretch = 1 + floats(lenses, "z") * comoving
    min_dz = (cuts or Cuts()).min_dz if min_dz is None else min_dz
    apertures = _apertures(lenses, radii[[0, -1], None] / stretch, cosmology, min_dz, cuts)
    distance = np.maximum(apertures.distance * stretch, 1e-9)[:, None]
    angles = np.clip(radii / distance, apertures.inner[:, None], apertures.outer[:, None])

    rings = Rings(apertures, angles, stretch**2, np.ones(len(lenses)))
    twin: Indices = np.empty(0, int)
    if randoms is not None:
        elsewhere, twin = random_apertures(apertures, randoms)
        both = np.append(np.arange(len(lenses)), twin)
        sign = np.append(rings.sign, np.full(len(twin), -len(lenses) / len(twin)))
        rings = Rings(apertures.followed_by(elsewhere), angles[both], rings.scale[both], sign)

    structure = structure and not is_prediction(sources)
    catalogue = prepared(sources)
    chunks, most = source_chunks(catalogue, client), min(_MOST_MAPPED // len(radii), MAX_PIXELS)
    source_map = SourceMap(apertures, source_count(catalogue), most)
    totals = sum_rings(rings, chunks, client, source_map, structure)
    if finer := source_map.finer(totals.sums[: len(lenses), :, COUNT].sum(axis=1) > 0):
        source_map, totals = finer, sum_rings(rings, chunks, client, finer, structure)
    by_lens, by_random = np.split(totals.sums, [len(lenses)])
    tangential = by_lens[..., FROM_E1] + by_lens[..., FROM_E2]
    sums = by_lens.sum(axis=0).T
    empty = sums[COUNT] == 0
    norm, centres = np.where(empty, 1, sums[NORM]), (radii[1:] + radii[:-1]) / 2
    r = np.where(empty, centres, np.sum(by_lens[..., ANGLE] * distance, axis=0) / norm)

    factor, excess = np.ones(len(r)), None
    if wants_boost(boost, sources, source_map.nz, randoms) and not empty.all():
        footprint = footprint or apertures.footprint
        excess = _excess(source_map, totals, angles, stretch, twin, footprint)
        factor = excess.factor(can_correct=footprint is not None or randoms is not None)

    shape_noise = totals.shared * totals.noise.ratio(source_map.lensed_share)
    along, across = shape_noise, shape_noise
    measurable = np.zeros(len(r), bool)
    if structure and not empty.all():
        response = source_map.depth.response
        information = by_lens[..., NORM] @ r**-2 * response
        amplitudes = lens_amplitudes(lenses, tangential @ (1 / r) * response, information)
        line_of_sight = LineOfSight(source_map, amplitudes)
        measurable = line_of_sight.can_measure(np.median(angles[information > 0, 1:], axis=0))
        if too_wide := np.count_nonzero(~measurable & ~empty):
            warn_of_small_field(f"the outer {too_wide} of {len(r)} rings")
        added_along, added_across = _structure(line_of_sight, totals, measurable)
        along, across = along + added_along, across + added_across
    scale = np.outer(factor / norm, factor / norm)

    def density(values: Array) -> MaskedColumn:
        return MaskedColumn(values, mask=empty, unit=SURFACE_DENSITY)

    random_sums = by_random.sum(axis=0).T
    random_sums /= np.where(random_sums[NORM] > 0, random_sums[NORM], 1)
    random_signal = random_sums[FROM_E1] + random_sums[FROM_E2]
    profile = Table({"r": r * u.Mpc})
    profile["delta_sigma"] = density(factor * tangential.sum(axis=0) / norm - random_signal)
    profile["delta_sigma_cross"] = density(factor * sums[CROSS] / norm - random_sums[CROSS])
    profile["error"] = density(np.sqrt(np.diag(along * scale)))
    profile["n_pairs"] = sums[COUNT].astype(int)
    profile["r_min"], profile["r_max"] = radii[:-1] * u.Mpc, radii[1:] * u.Mpc
    profile["error_shape"] = density(np.sqrt(np.diag(shape_noise * scale)))
    profile["error_cross"] = density(np.sqrt(np.diag(across * scale)))
    profile["boost"] = factor
    if excess:
        profile["excess"] = np.ma.masked_invalid(excess.value)
        profile["excess_error"] = np.ma.masked_invalid(excess.error)
    if len(twin):
        profile["delta_sigma_random"] = density(random_signal)
    if covariance:
        for name, matrix in {"covariance": along, "covariance_cross": across}.items():
            mask = empty | empty[:, None]
            profile[name] = MaskedColumn(matrix * scale, mask=mask, unit=SURFACE_DENSITY**2)
    if bootstrap:
        spread = bootstrap_error(apertures.vectors, tangential, by_lens[..., NORM], bootstrap, seed)
        profile["error_bootstrap"] = density(factor * spread)
    profile.meta = {
        "comoving": comoving,
        "min_dz": min_dz,
        "cosmology": cosmology,
        "structure": bool(measurable.any() and measurable[~empty].all()),
        "covariance": along * scale,
        "lenses": {
            "z": apertures.z,
            "weight": by_lens[..., NORM].sum(axis=1),
            "r_min": angles[:, 0] * distance[:, 0],
            "r_max": angles[:, -1] * distance[:, 0],
            "efficiency": source_map.depth.efficiency,
        },
    }

    template = 1 / centres  # an isothermal profile weighs the bins well enough for this
    if noise := np.sqrt(template @ along @ template):
        first, second = sums[[FROM_E1, FROM_E2]] @ template / noise
        warn_if_misoriented(first + second, first - second)
    return profile


def _apertures(
    lenses: Table, radii: Array, cosmology: FLRW, min_dz: float, cuts: Cuts | None
) -> Apertures:
    """What the `cuts` leave of the annuli between each lens's two physical `radii`."""
    apertures = Apertures.between(lenses, radii[0], radii[1], cosmology, min_dz)
    if cuts is None:
        return apertures
    cut = cuts.apertures(lenses, cosmology)
    inner, outer = np.maximum(apertures.inner, cut.inner), np.minimum(apertures.outer, cut.outer)
    return replace(apertures, inner=inner, outer=outer, footprint=cut.footprint)


def _excess(
    source_map: SourceMap,
    totals: RingTotals,
    angles: Array,
    stretch: Array,
    twin: Indices,
    footprint: Footprint | None,
) -> Excess:
    """The excess of sources in each ring. `twin` is the lens that each random point stands for."""
    by_lens, by_random = np.split(totals.sums[..., NORM], [len(angles)])
    importance = stretch[:, None] ** 4  # comoving weights over physical ones
    to_physical = source_map.depth.response[:, None] / importance
    physical = by_lens * to_physical
    excess = Excess.of(source_map, physical, angles, footprint, importance)
    if not len(twin):
        return excess
    about_randoms = by_random * to_physical[twin]
    return excess.by_randoms(source_map, physical, about_randoms, angles, twin, importance)


def _structure(line_of_sight: LineOfSight, totals: RingTotals, measurable: Mask) -> list[Array]:
    """What structure adds to the covariance of the rings' tangential and cross sums."""
    if not measurable.any():
        return [np.zeros_like(totals.shared)] * 2
    added = line_of_sight.covariance(
        len(measurable), lambda patch: patch.image(totals.mapped) * patch.turn
    )
    return [matrix * np.outer(measurable, measurable) for matrix in added]
