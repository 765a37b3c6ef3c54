"""The loop that makes random catalogues, `LANES` of them side by side.

All catalogues share their pairs, so each pair is read once and its sums run along a row of
catalogues, in single precision. The processor then does many with each instruction, provided that
the loop calls no logarithm and reads no table: the profile is therefore a ratio of polynomials.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy import float32
from scipy import special

from halolib.arrays import Array, Indices
from halolib.lensing.engine.pairs import arc_over_chord
from halolib.lensing.engine.parallel import kernel
from halolib.lensing.engine.projection import reduction
from halolib.lensing.engine.sky_index import polynomial
from halolib.seeds import random_stream

LANES = 64

#: A lens's halo in each catalogue: its offset and 1/rₛ in radians, and 2ρₛrₛ in Msun/pc².
EAST, NORTH, SHARPNESS, AMPLITUDE = range(4)
#: The step in redshift of the table of q.
Z_STEP = 0.001

_POOL_SIZE = 2**16
_DEGREE, _X_MIN, _X_MAX = 7, 3e-3, 1e3
# Fixed rows of one array cannot overlap, which is what the compiler must know to vectorise.
_GAMMA1, _GAMMA2, _KAPPA, _NEARER, _E1, _E2, _ALONG, _END = range(0, 8 * LANES, LANES)


class Rational(NamedTuple):
    """Σ and ΔΣ as polynomials in x = r/rₛ over one denominator, highest power first."""

    sigma: tuple[np.float32, ...]
    excess: tuple[np.float32, ...]
    denominator: tuple[np.float32, ...]


class SourceRows(NamedTuple):
    """A row for each source, whose pairs are those from `start[s]` to `start[s + 1]`.

    `gain` turns shear into a shape over its noise. `z_err` is zero for an exact redshift.
    """

    start: Indices
    gain: Array
    z: Array
    z_err: Array


class PairRows(NamedTuple):
    """A row for each pair, in the order of the sources.

    `east` and `north` lead from the source to the lens, in radians along the source's axes, and
    `turn_cos` and `turn_sin` rotate the lens's axes into those. `efficiency` gains `strength` times
    any fall in the source's q, and is `kappa_ratio` times larger for κ. The rest are `Design`'s.
    """

    lens: Indices
    east: Array
    north: Array
    turn_cos: Array
    turn_sin: Array
    efficiency: Array
    strength: Array
    kappa_ratio: Array
    t: Array
    along1: Array
    along2: Array


@functools.cache
def rational(shapes: Callable[[Array], tuple[Array, Array]]) -> Rational:
    """Fit Σ and ΔΣ = `shapes`(x), which fall as 1/x², by repeated linear least squares."""
    x = np.geomspace(_X_MIN, _X_MAX, 400)
    sigma, excess = shapes(x)
    powers = np.vander(x, _DEGREE + 1)
    above = powers[:, 2:]
    below, nothing = (1 + x) ** _DEGREE, np.zeros_like(above)
    for _ in range(12):
        rows = np.block(
            [
                [above / sigma[:, None], nothing, -powers[:, :-1]],
                [nothing, above / excess[:, None], -powers[:, :-1]],
            ]
        )
        weight = np.concatenate([0.1 / below, 1 / below])  # Σ is only a correction to the shear
        rows *= weight[:, None]
        size = np.linalg.norm(rows, axis=0)
        solution = np.linalg.lstsq(rows / size, weight)[0] / size
        parts = np.split(np.append(solution, 1), [_DEGREE - 1, 2 * _DEGREE - 2])
        below = np.abs(powers @ parts[2])
    return Rational(*(tuple(part.astype(np.float32)) for part in parts))


@functools.cache
def normal_pool() -> Array:
    """The normal quantiles, shuffled. Sixteen random bits pick a run of `LANES` deviates."""
    quantiles = special.ndtri((np.arange(_POOL_SIZE) + 0.5) / _POOL_SIZE)
    shuffled = random_stream(0, "normal pool").permutation(quantiles)
    return np.resize(shuffled, _POOL_SIZE + LANES).astype(np.float32)


@kernel
def by_source(source: Indices, count: int) -> tuple[Indices, Indices]:
    """A counting sort of pairs: where each of the `count` sources starts, and the pairs' order."""
    start, order = np.zeros(count + 2, np.uint32), np.empty(len(source), np.uint32)
    for s in source:
        start[s + 2] += 1
    for s in range(2, len(start)):
        start[s] += start[s - 1]
    for p, s in enumerate(source):
        order[start[s + 1]] = p
        start[s + 1] += 1
    return start[:-1], order


@kernel
def _local(x: float, y: float, z: float, dx: float, dy: float, dz: float) -> tuple[float, float]:
    """The east and north parts of a vector d at the point (x, y, z), both times cos(Dec)."""
    return x * dy - y * dx, dz * (x * x + y * y) - z * (x * dx + y * dy)


@kernel
def ways_to_lenses(start: Indices, lens: Indices, sources: Array, lenses: Array) -> np.ndarray:
    """`PairRows`' east, north, turn_cos and turn_sin, from unit vectors."""
    out = np.empty((4, len(lens)), np.float32)
    for s in range(len(start) - 1):
        x, y, z = sources[0, s], sources[1, s], sources[2, s]
        for p in range(start[s], start[s + 1]):
            lx, ly, lz = lenses[lens[p], 0], lenses[lens[p], 1], lenses[lens[p], 2]
            dx, dy, dz = lx - x, ly - y, lz - z
            square = dx * dx + dy * dy + dz * dz
            east, north = _local(x, y, z, dx, dy, dz)
            size = np.sqrt(square / (east * east + north * north + 1e-300)) * arc_over_chord(square)
            out[0, p], out[1, p] = size * east, size * north
            cos, minus_sin = _local(x, y, z, -ly, lx, 0.0)  # the lens's own east
            size = 1 / np.sqrt(cos * cos + minus_sin * minus_sin + 1e-300)
            out[2, p], out[3, p] = size * cos, -size * minus_sin
    return out


@kernel
def add_catalogues(
    sources: SourceRows,
    pairs: PairRows,
    haloes: Array,
    profile: Rational,
    nearness: Array,
    pool: Array,
    draws: Indices,
    noise: np.float32,
    reduced: bool,
    saturation: float,
    b: Array,
) -> None:
    """Lens each source in every lane, add noise, and add its share to b[lens, Legendre, lane].

    `haloes` is indexed [lens, property, lane], and `nearness` is q in steps of `Z_STEP`. Each
    source's three `draws` say where in the `pool` its two shapes and its redshift start.
    """
    row = np.zeros(_END, np.float32)
    last, zero, tiny = float32(len(nearness) - 1), float32(0), float32(1e-20)
    nodes = b.shape[1]
    rise = ((2 * np.arange(nodes) + 1) / np.arange(1, nodes + 1)).astype(np.float32)
    for s in range(len(sources.gain)):
        if sources.z_err[s] > 0:
            given = nearness[np.uint64(min(sources.z[s] / float32(Z_STEP) + float32(0.5), last))]
            middle, width = sources.z[s] / float32(Z_STEP), sources.z_err[s] / float32(Z_STEP)
            first = uint64(draws[s, 2])
            for i in range(LANES):
                at = middle + width * pool[first + uint64(i)] + float32(0.5)
                row[_NEARER + i] = given - nearness[np.uint32(np.int32(min(max(at, zero), last)))]
        else:
            for i in range(LANES):
                row[_NEARER + i] = 0
        for i in range(_NEARER):
            row[i] = 0

        for p in range(sources.start[s], sources.start[s + 1]):
            lens, east, north = pairs.lens[p], pairs.east[p], pairs.north[p]
            cos, sin, ratio = pairs.turn_cos[p], pairs.turn_sin[p], pairs.kappa_ratio[p]
            efficiency, strength = pairs.efficiency[p], pairs.strength[p]
            for i in range(LANES):
                dx = east + cos * haloes[lens, EAST, i] + sin * haloes[lens, NORTH, i]
                dy = north + cos * haloes[lens, NORTH, i] - sin * haloes[lens, EAST, i]
                square = dx * dx + dy * dy + tiny
                x = np.sqrt(square) * haloes[lens, SHARPNESS, i]
                x = min(max(x, float32(_X_MIN)), float32(_X_MAX))
                height = max(efficiency + strength * row[_NEARER + i], zero)
                height *= haloes[lens, AMPLITUDE, i] / polynomial(profile.denominator, x)
                tangential = height * polynomial(profile.excess, x) / square
                row[_GAMMA1 + i] -= tangential * (dx * dx - dy * dy)
                row[_GAMMA2 + i] -= tangential * (dx + dx) * dy
                row[_KAPPA + i] += ratio * height * polynomial(profile.sigma, x)

        if reduced:
            for i in range(LANES):
                size = row[_GAMMA1 + i] * row[_GAMMA1 + i] + row[_GAMMA2 + i] * row[_GAMMA2 + i]
                factor = float32(reduction(row[_KAPPA + i], saturation * size))
                row[_GAMMA1 + i] *= factor
                row[_GAMMA2 + i] *= factor
        gain, first, second = sources.gain[s], uint64(draws[s, 0]), uint64(draws[s, 1])
        for i in range(LANES):
            row[_E1 + i] = gain * row[_GAMMA1 + i] + noise * pool[first + uint64(i)]
            row[_E2 + i] = gain * row[_GAMMA2 + i] + noise * pool[second + uint64(i)]

        for p in range(sources.start[s], sources.start[s + 1]):
            lens, t, along1, along2 = pairs.lens[p], pairs.t[p], pairs.along1[p], pairs.along2[p]
            for i in range(LANES):
                row[_ALONG + i] = along1 * row[_E1 + i] + along2 * row[_E2 + i]
            legendre, before = float32(1), zero
            for k in range(nodes):
                for i in range(LANES):
                    b[lens, k, i] += legendre * row[_ALONG + i]
                legendre, before = before + rise[k] * (t * legendre - before), legendre
