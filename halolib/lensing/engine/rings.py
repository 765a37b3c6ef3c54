"""The sums behind a stack, for each lens and ring.

A stack reaches far, so it has many more pairs than a likelihood. They are never listed. Sources are
sorted into cells, and a cell meets all its lenses in turn: it stays in the processor's cache, its
loops vectorise, and it touches only a few of each lens's rings. Its furthest sources come first, so
the loops stop where the redshift cut would drop the rest.
"""

from dataclasses import dataclass

import numpy as np
from numba import uint64

from halolib.arrays import Array, Indices, Mask
from halolib.lensing.engine.grid import Image
from halolib.lensing.engine.pairs import Sky, arc_over_chord, direction
from halolib.lensing.engine.parallel import kernel
from halolib.lensing.engine.sky_index import squared_chord

#: What is summed for each lens and ring. The tangential sum is the first plus the second.
FROM_E1, FROM_E2, CROSS, NORM, ANGLE, COUNT = range(6)

SOURCES_IN_A_CELL = 144
# A cell is copied into rows of this length. Fixed rows of one array cannot overlap, which is what
# the compiler must know to vectorise. The first nine are the sources', and the rest one lens's.
_ROW, _LANES = 256, 8
_X, _Y, _Z, _REDSHIFT, _REACH, _W_E1, _W_E2, _RESPONSE, _PLACE = range(0, 9 * _ROW, _ROW)
_CHORD, _ARC, _S, _S_COS, _S_SIN, _END = range(9 * _ROW, 15 * _ROW, _ROW)
_BALL = 12  # cell radii
# The rows of the array of lenses.
_LENS_X, _LENS_Y, _LENS_Z, _LENS_REACH, _LEAST_REDSHIFT, _STRENGTH, _NEARNESS, _SIGN = range(8)


@kernel
def _enclosing_ball(cell: Array, count: int) -> tuple[float, float, float, float]:
    """The mean of the unit vectors, and the distance from it to the furthest."""
    x, y, z = cell[_X:][:count].mean(), cell[_Y:][:count].mean(), cell[_Z:][:count].mean()
    most = 0.0
    for i in range(count):
        most = max(
            most, (cell[_X + i] - x) ** 2 + (cell[_Y + i] - y) ** 2 + (cell[_Z + i] - z) ** 2
        )
    return x, y, z, np.sqrt(most) + 1e-12


@kernel
def _list_lenses(lenses: Array, x: float, y: float, z: float, radius: float, out: Indices) -> int:
    """List the lenses that reach within `radius` of (x, y, z), and return their number."""
    count = 0
    for lens in range(lenses.shape[1]):
        apart = (lenses[_LENS_X, lens] - x) ** 2 + (lenses[_LENS_Y, lens] - y) ** 2
        apart += (lenses[_LENS_Z, lens] - z) ** 2
        out[count] = lens
        count += apart <= (lenses[_LENS_REACH, lens] + radius) ** 2
    return count


@kernel
def _measure(cell: Array, count: int, x: float, y: float, z: float, least_redshift: float) -> None:
    """Fill in the geometry for a lens at (x, y, z), and set s to 0 for the pairs that are cut."""
    for i in range(count):
        chord, cos, sin = direction(x, y, z, cell[_X + i], cell[_Y + i], cell[_Z + i])
        s = cell[_S + i] * ((cell[_REDSHIFT + i] > least_redshift) & (chord < cell[_REACH + i]))
        cell[_CHORD + i], cell[_ARC + i] = chord, np.sqrt(chord) * arc_over_chord(chord)
        cell[_S + i], cell[_S_COS + i], cell[_S_SIN + i] = s, s * cos, s * sin


@kernel
def _ring_sums(
    cell: Array, count: int, inner: float, outer: float, each: Array, ring: int, sign: float
) -> tuple[float, float, float, float, float, float]:
    from_e1 = from_e2 = cross = norm = angle = number = 0.0
    for i in range(count):
        inside = (cell[_CHORD + i] > inner) & (cell[_CHORD + i] <= outer)
        s, cos, sin = inside * cell[_S + i], inside * cell[_S_COS + i], inside * cell[_S_SIN + i]
        from_e1 -= cos * cell[_W_E1 + i]
        from_e2 -= sin * cell[_W_E2 + i]
        cross += sin * cell[_W_E1 + i] - cos * cell[_W_E2 + i]
        norm += s * s * cell[_RESPONSE + i]
        angle += s * s * cell[_RESPONSE + i] * cell[_ARC + i]
        number += s > 0
        each[ring, i] += sign * cos
        each[ring, _ROW + i] += sign * sin
    return from_e1, from_e2, cross, norm, angle, number


@kernel
def _map_weights(each: Array, touched: Mask, gain: Array, slot: Indices, mapped: Array) -> None:
    """Add each source's weights on the shear to those of its pixel."""
    for ring in range(len(touched)):
        for i in range(len(gain) if touched[ring] else 0):
            mapped[ring, slot[i], 0] += gain[i] * each[ring, i]
            mapped[ring, slot[i], 1] += gain[i] * each[ring, _ROW + i]


@kernel
def _add_products(each: Array, touched: Mask, weight: Array, shared: Array) -> None:
    """Add Eq. 44's numerator, and clear `each`, which has every source's weights on χ₁ and χ₂.

    The product of two pairs' weights is cos 2φᵢⱼ of Eq. 45, and only a shared source gives one.
    """
    rings = np.flatnonzero(touched)
    for n, j in enumerate(rings):
        for k in rings[n:]:
            total = 0.0
            for i in range(len(weight)):
                total += weight[i] * (
                    each[j, i] * each[k, i] + each[j, _ROW + i] * each[k, _ROW + i]
                )
            shared[j, k] = shared[k, j] = shared[j, k] + total
        each[j], touched[j] = 0.0, False


@kernel
def _add_cells(
    starts: Indices,
    points: Array,
    shapes: tuple[Array, Array, Array],
    place: Array,
    weight: Array,
    lenses: Array,
    edges: Array,
    by_bin: Array,
    slot: Indices,
    sums: Array,
    shared: Array,
    mapped: Array,
) -> None:
    cell, furthest_left = np.zeros(_END), np.empty(_ROW + 1)
    e1, e2, response = shapes
    # Neighbouring cells share a list of the lenses that reach a larger ball, which holds them all.
    listed, n_listed = np.empty(lenses.shape[1], np.uint32), 0
    ball_x = ball_y = ball_z = ball_radius = 0.0
    each, touched = np.zeros((len(shared), 2 * _ROW)), np.zeros(len(shared), np.bool_)
    for first, last in zip(starts[:-1], starts[1:]):  # noqa: B905, RUF007
        for row in range(len(points)):
            for i in range(last - first):  # assigning a slice would take seconds to compile
                cell[row * _ROW + i] = points[row, uint64(first + i)]
        for i in range(last - first):
            s = uint64(first + i)
            cell[_W_E1 + i], cell[_W_E2 + i] = weight[s] * e1[s], weight[s] * e2[s]
            cell[_RESPONSE + i], cell[_PLACE + i] = weight[s] * response[s], place[s]
        x, y, z, radius = _enclosing_ball(cell, last - first)
        whole = -(-(last - first) // _LANES) * _LANES  # whole vectors, filled with sources to cut
        cell[_REACH + last - first : _REACH + whole] = 0
        furthest_left[last - first :] = -np.inf
        for i in range(last - first - 1, -1, -1):
            furthest_left[i] = max(furthest_left[i + 1], cell[_REDSHIFT + i])
        off_centre = np.sqrt((x - ball_x) ** 2 + (y - ball_y) ** 2 + (z - ball_z) ** 2)
        if off_centre + radius > ball_radius:
            ball_x, ball_y, ball_z, ball_radius = x, y, z, _BALL * radius
            n_listed = _list_lenses(lenses, x, y, z, ball_radius, listed)

        most = 0
        for n in range(n_listed):
            lens = listed[n]
            lx, ly, lz = lenses[_LENS_X, lens], lenses[_LENS_Y, lens], lenses[_LENS_Z, lens]
            apart = (lx - x) ** 2 + (ly - y) ** 2 + (lz - z) ** 2
            if apart > (lenses[_LENS_REACH, lens] + radius) ** 2:
                continue
            count = 0
            while furthest_left[count] > lenses[_LEAST_REDSHIFT, lens]:
                count += _LANES
            if count == 0:
                continue
            most = min(max(most, count), last - first)
            if by_bin.shape[1]:
                for i in range(count):
                    cell[_S + i] = by_bin[lens, uint64(cell[_PLACE + i])]
            else:
                strength, q = lenses[_STRENGTH, lens], lenses[_NEARNESS, lens]
                for i in range(count):
                    cell[_S + i] = strength * max(q - cell[_PLACE + i], 0.0)
            _measure(cell, count, lx, ly, lz, lenses[_LEAST_REDSHIFT, lens])
            middle = np.sqrt(apart)
            nearest, furthest = max(middle - radius, 0.0) ** 2, (middle + radius) ** 2
            for ring in range(len(shared) - 1, -1, -1):
                inner, outer = edges[lens, ring], edges[lens, ring + 1]
                if outer < nearest:
                    break
                if inner <= furthest and inner < outer:
                    totals = _ring_sums(cell, count, inner, outer, each, ring, lenses[_SIGN, lens])
                    touched[ring] = True
                    for k in range(6):
                        sums[lens, ring, k] += totals[k]
        if mapped.shape[1] > 1:
            _map_weights(each, touched, cell[_RESPONSE:][:most], slot[first:last], mapped)
        _add_products(each, touched, weight[first : first + most], shared)


@dataclass(frozen=True)
class RingSums:
    """The `sums` of the `lenses` that may reach a chunk, indexed [lens, ring, quantity].

    `shared` is the numerator of Han's Eq. 44. `mapped` has each ring's complex weight on the shear
    in each of the chunk's pixels.
    """

    lenses: Indices
    sums: Array
    shared: Array
    mapped: Image


def ring_sums(
    sky: Sky, angles: Array, scale: Array, sign: Array, slot: Indices | None = None
) -> RingSums:
    """Sum a chunk in the rings whose edges, for each lens, are the `angles` in radians.

    `scale` multiplies a lens's efficiency. `sign` is its factor in the sum whose noise is wanted.
    Weights are mapped if each source's `slot` is given, from `SkyGrid.locate`.
    """
    a, points, sources = sky.apertures, sky.index.points, sky.sources
    reach = np.sqrt(squared_chord(a.outer))
    low, high = points[:3].min(axis=1), points[:3].max(axis=1)
    gap = np.linalg.norm(a.vectors - a.vectors.clip(low, high), axis=1)
    near = np.flatnonzero((a.outer > a.inner) & (gap <= reach))

    if sources.z_bin is None:
        place, by_bin = sky.q, np.empty((len(near), 0))
    else:
        place, by_bin = sources.z_bin.astype(float), (sky.mean * scale[:, None]).take(near, axis=0)
    w, cells = sources.weight, sky.index.cells()
    shapes = sources.e1, sources.e2, sources.response
    lenses = np.vstack([a.vectors.T, reach, a.z + a.min_dz, sky.strength * scale, sky.q_lens, sign])
    edges = squared_chord(np.clip(angles[near], a.inner[near, None], a.outer[near, None]))
    crowded = [
        np.arange(cells[i], cells[i + 1], _ROW) for i in np.flatnonzero(np.diff(cells) > _ROW)
    ]
    starts = np.unique(np.concatenate([cells, *crowded]))

    rings = angles.shape[1] - 1
    slot = np.zeros(len(w), np.uint32) if slot is None else slot
    sums, shared = np.zeros((len(near), rings, 6)), np.zeros((rings, rings))
    mapped = np.zeros((rings, slot.max() + 1, 2), np.float32)
    lenses = lenses.take(near, axis=1)
    _add_cells(starts, points, shapes, place, w, lenses, edges, by_bin, slot, sums, shared, mapped)
    return RingSums(near, sums, shared, mapped.view(np.complex64)[:, 1:, 0])
