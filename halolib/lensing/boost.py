"""The boost factor, which makes up for a lens's own galaxies among its sources.

Such members are not lensed, so they dilute the mean shear by B = n/n_expected, where n is the
weighted number of sources in a ring. Multiplying the shear by B undoes that.

An excess must not be mistaken for what masks and cut-outs do, which also leave more sources near a
lens than in the footprint at large. So the expected number comes from a map of the sources. Near
any hole or edge it is what was observed, and only in the open is it the mean just beyond the lens's
reach. Taking that nearby also keeps a survey's changes of depth out.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table

from halolib.arrays import Array, Indices, Mask
from halolib.catalogues.cleaning import load_columns, require
from halolib.catalogues.columns import floats
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.sky import unit_vectors
from halolib.errors import HalolibWarning, InputError
from halolib.lensing.cuts import Apertures
from halolib.lensing.engine.pairs import Sources
from halolib.lensing.source_map import COUNT, WEIGHT, WEIGHT_SQUARED, SourceMap
from halolib.seeds import random_stream

#: An excess is significant at this many times its Poisson error, on top of `LEAST_EXCESS`.
SIGMAS, LEAST_EXCESS = 4, 0.015

_MEMBERS_REACH = 1.0, 2.0  # Mpc: members end at the outer cut, if that is within this range
_SOURCES_IN_A_HOLE = 10  # an empty square that should hold so many is masked


def is_prediction(sources: Sources) -> bool:
    """Whether every shape is a model's, from `lens_sources`. No member has diluted those."""
    return isinstance(sources, Table) and sources.meta.get("predicted_rows") == len(sources)


def wants_boost(boost: bool | None, sources: Sources, nz: object, randoms: Table | None) -> bool:
    """Whether to look for members: by default, among sources with an `nz`, or given `randoms`."""
    if boost is None:
        return (nz is not None or randoms is not None) and not is_prediction(sources)
    return boost


def random_apertures(apertures: Apertures, randoms: Table) -> tuple[Apertures, Indices]:
    """Apertures about the `randoms`, and the lens whose redshift and cuts each has borrowed."""
    table = load_columns(randoms, ("ra", "dec"), None)[0]
    require(table, ("ra", "dec"), "randoms")
    ra, dec = floats(table, "ra"), floats(table, "dec")
    if not (len(ra) and np.isfinite(ra).all() and np.all(np.abs(dec) <= 90)):
        raise InputError("`randoms` needs at least one row, and an ra and a dec in every row.")
    twin = np.resize(random_stream(0, "twins of randoms").permutation(len(apertures.z)), len(ra))
    moved = replace(apertures.take(twin), ra=ra % 360, dec=dec, vectors=unit_vectors(ra, dec))
    return moved, twin


class _Census:
    """Sums over the map about each lens, which say how many sources its rings should hold."""

    def __init__(self, sources: SourceMap, edges: Array, footprint: Footprint | None) -> None:
        apertures, side = sources.apertures, sources.grid.side
        distance = np.maximum(apertures.distance, 1e-9)
        reach = np.maximum(
            np.clip(sources.radius * distance, *_MEMBERS_REACH) / distance, 1.5 * side
        )
        beyond = np.outer(reach * (sources.radius > 0), [0.6, 1, 2])
        self.open_area, self.by_holes = np.zeros((2, len(edges), edges.shape[1] - 1))
        area, count = np.zeros((2, len(edges), 2))
        in_the_open = []
        # Sources count by their weight, so galaxies about the lenses, which have little, do not
        # raise the density. It is scaled to read as a number of sources.
        total_weight = max(sources[WEIGHT].sum(), 1e-300)
        weighted = sources[WEIGHT] * (sources[COUNT].sum() / total_weight)
        effective = total_weight**2 / max(
            sources[WEIGHT_SQUARED].sum() * sources[COUNT].sum(), 1e-300
        )
        for patch in sources.grid.patches:
            x, y, z = patch.vectors
            ra, dec = np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arcsin(z.clip(-1, 1)))
            counts = patch.image(sources[COUNT])
            clear = _far_from_holes(counts, sources.per_pixel)
            if footprint:
                clear &= footprint.contains(ra, dec)
            room = apertures.footprint.distance_to_edge(ra, dec) if apertures.footprint else None
            self.open_area += patch.integrate(clear * 1.0, edges, room)
            self.by_holes += patch.integrate(patch.image(weighted) * ~clear, edges, room)
            area += patch.integrate(clear * 1.0, beyond)
            count += patch.integrate(patch.image(weighted) * clear, beyond)
            in_the_open.append(counts[clear])
        self.from_small_holes = _excess_from_small_holes(in_the_open)
        cut_out = area[:, 1] < area[:, 0]  # then the rim of the annulus has to serve
        reference = count[:, 1] + cut_out * count[:, 0]
        #: The sources in a pixel about each lens, and the effective number that this rests on.
        self.density = reference / np.maximum(area[:, 1] + cut_out * area[:, 0], 1e-9)
        self.reference = reference * effective


def _excess_from_small_holes(patches: list[Array]) -> float:
    """The excess about lenses that holes inside the pixels could give, from the pixels' counts.

    Sources avoid holes as lenses do, so it is their excess about each other. But galaxies also
    cluster. Holes give the counts a tail to low values and clustering one to high values, so if the
    tail is plainly high, the excess is not put down to holes.
    """
    filled = [n for n in patches if n.any()]
    pixels = sum(map(len, filled))
    if not pixels:
        return 0.0
    pairs = sum(n @ (n - 1) / n.mean() ** 2 for n in filled) / pixels
    triples = sum(n @ ((n - 1) * (n - 2)) / n.mean() ** 3 for n in filled) / pixels
    variance, skew = pairs - 1, triples - 3 * pairs + 2
    chance = np.sqrt(6 * sum(len(n) * (1 / n.mean() + abs(variance)) ** 3 for n in filled)) / pixels
    return 0.0 if skew > variance**2 + 3 * chance else max(variance, 0.0)


def _far_from_holes(counts: Array, per_pixel: float) -> Mask:
    from scipy.ndimage import maximum_filter

    width = int(np.ceil(np.sqrt(_SOURCES_IN_A_HOLE / max(per_pixel, 0.01))))
    holes = maximum_filter(counts, width, mode="constant") == 0
    return ~maximum_filter(holes, 2 * width + 1, mode="constant", cval=True)


@dataclass(frozen=True)
class Excess:
    """n/n_expected − 1 in each ring, its Poisson `error`, and whether it is `significant`."""

    value: Array
    error: Array
    significant: bool

    @classmethod
    def of(
        cls,
        sources: SourceMap,
        observed: Array,
        edges: Array,
        footprint: Footprint | None,
        importance: Array,
    ) -> "Excess":
        """Compare Σws², `observed` for each lens between the angles `edges`, with the map's.

        `importance` weighs each [lens, ring]. The excess inside some ring must be larger than
        chance, and larger than holes that are too small for the map could make it.
        """
        census, depth = _Census(sources, edges, footprint), sources.depth
        in_the_open = census.density[:, None] * census.open_area
        counts = in_the_open + census.by_holes
        # Pixels blur an edge, so a ring that runs along one says nothing.
        importance = importance * (in_the_open > 0.7 * counts)
        worth = importance * depth.weight[:, None]
        found, expected = np.sum(importance * observed, axis=0), np.sum(worth * counts, axis=0)
        variance = depth.variance @ (importance**2 * counts)

        inside, inside_variance = np.cumsum(expected), np.cumsum(variance)
        from_density = 1 / np.maximum(census.reference, 1) @ np.cumsum(worth * in_the_open, 1) ** 2
        least = inside * (1 + LEAST_EXCESS + census.from_small_holes)
        least += SIGMAS * np.sqrt(inside_variance + from_density)
        significant = np.any((np.cumsum(found) > least) & (inside**2 > 20 * inside_variance))
        known = np.where(expected > 0, expected, np.nan)
        return cls(found / known - 1, np.sqrt(variance) / known, bool(significant))

    def by_randoms(
        self,
        sources: SourceMap,
        observed: Array,
        about_randoms: Array,
        edges: Array,
        twin: Indices,
        importance: Array,
    ) -> "Excess":
        """The same excess, with its size from the sums about random points."""
        worth = np.diff(edges**2) * sources.depth.weight[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            total = np.sum(importance * worth, axis=0)
            share = total / np.sum((importance * worth)[twin], axis=0)
            expected = np.sum(importance[twin] * about_randoms, axis=0) * share
            found = np.sum(importance * observed, axis=0)
            value = found / np.where(expected > 0, expected, np.nan) - 1
            variance = sources.depth.variance @ (importance**2 * np.pi * np.diff(edges**2))
            variance *= sources.grid.side**2 * (1 + len(worth) / len(twin))
            variance /= sources.per_pixel
            error = np.sqrt(variance) / (np.pi * total)
        return replace(self, value=value, error=np.where(np.isfinite(error), error, np.nan))

    def factor(self, can_correct: bool) -> Array:
        """B in each ring: the best fit that never rises outwards, or 1 if nothing is corrected."""
        known = np.isfinite(self.value) & (self.error > 0)
        if not (self.significant and known.any()):
            return np.ones(len(known))
        from scipy.optimize import isotonic_regression

        trust = self.error[known] ** -2
        falling = isotonic_regression(self.value[known], weights=trust, increasing=False).x
        factor = 1 + np.interp(
            np.arange(len(known)), np.flatnonzero(known), falling.clip(0), right=0
        )
        if can_correct:
            return factor
        message = (
            f"There are up to {factor.max() - 1:.0%} more sources near the lenses than further "
            "out. If they are members, the masses are too low. To correct for them, give "
            "footprint= (the sky that the sources cover) or randoms=; to leave them, boost=False."
        )
        warnings.warn(message, HalolibWarning, stacklevel=4)
        return np.ones(len(known))
