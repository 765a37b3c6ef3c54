"""Square pixels on flat patches of sky about a set of lenses, and loops that draw rings on them.

The grid depends only on the lenses and on the number of sources. So it is known before any source
is read, and the maps of separate chunks add up.
"""

import functools
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halolib.arrays import Array, Indices
from halolib.lensing.engine.parallel import kernel

#: Values in pixels: real or complex, in single or double precision.
Image = NDArray[Any]

#: The most pixels in a grid, roughly.
MAX_PIXELS = 2**20

_MAX_PATCHES = 256
_WIDEST_PATCH = np.radians(20)
_WIDEST_MARGIN = np.radians(8)
_STEP = 0.7  # pixels between the points that stand for a ring


def _patches(vectors: Array, gap: float) -> list[Indices]:
    """The points, split at gaps and then halved until each part is small enough to be flat."""
    waiting, done = deque([np.arange(len(vectors))]), list[Indices]()
    while waiting:
        part = waiting.popleft()
        ordered = np.sort(vectors[part], axis=0)
        gaps, extent = np.diff(ordered, axis=0, append=ordered[-1:]), ordered[-1] - ordered[0]
        if gaps.max() > gap and len(waiting) + len(done) < _MAX_PATCHES:
            row, axis = np.unravel_index(gaps.argmax(), gaps.shape)
            cut = ordered[row, axis]
        elif extent.max() > _WIDEST_PATCH:
            axis = extent.argmax()
            cut = ordered[0, axis] + extent[axis] / 2
        else:
            done.append(part)
            continue
        below = vectors[part, axis] <= cut
        waiting.extend([part[below], part[~below]])
    return done


def _local_axes(direction: Array) -> Array:
    """Unit vectors to the east, to the north and along `direction`."""
    ra, dec = (
        np.arctan2(direction[1], direction[0]),
        np.arctan2(direction[2], np.hypot(*direction[:2])),
    )
    east = np.array([-np.sin(ra), np.cos(ra), 0])
    centre = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    return np.array([east, np.cross(centre, east), centre])


@kernel
def _locate(
    points: Array, axes: Array, corner: Array, shape: Indices, first: Indices, side: float
) -> tuple[Indices, Indices]:
    slot_of = np.zeros(first[-1], np.uint32)
    slot, pixels = np.zeros(points.shape[1], np.uint32), np.empty(points.shape[1], np.int64)
    count = 0
    for i in range(len(slot)):
        x, y, z = points[0, i], points[1, i], points[2, i]
        for p in range(len(axes)):
            if x * axes[p, 2, 0] + y * axes[p, 2, 1] + z * axes[p, 2, 2] < 0.8:
                continue
            column = (x * axes[p, 0, 0] + y * axes[p, 0, 1] - corner[p, 0]) / side
            row = (x * axes[p, 1, 0] + y * axes[p, 1, 1] + z * axes[p, 1, 2] - corner[p, 1]) / side
            if 0 <= row < shape[p, 0] and 0 <= column < shape[p, 1]:
                pixel = first[p] + int(row) * shape[p, 1] + int(column)
                if slot_of[pixel] == 0:
                    pixels[count] = pixel
                    count += 1
                    slot_of[pixel] = count
                slot[i] = slot_of[pixel]
                break
    return pixels[:count].copy(), slot


@kernel
def _circle(x: float, y: float, radius: float, rows: int, columns: int, out: Array) -> int:
    """Fill `out` with the pixel (or −1), cos 2φ and sin 2φ of points evenly round a circle."""
    count = min(4 * int(2 + np.pi * radius / (2 * _STEP)), len(out))
    turn_cos, turn_sin = np.cos(2 * np.pi / count), np.sin(2 * np.pi / count)
    cos, sin = 0.8, 0.6  # no point starts on an axis of the grid
    for i in range(count):
        column, row = x + radius * cos, y + radius * sin
        inside = 0 <= row < rows and 0 <= column < columns
        out[i, 0] = int(row) * columns + int(column) if inside else -1
        out[i, 1], out[i, 2] = cos * cos - sin * sin, 2 * cos * sin
        cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
    return count


@kernel
def _integrate(x: Array, y: Array, edges: Array, values: Array, reach: Array) -> Array:
    totals, points = np.zeros((len(x), edges.shape[1] - 1)), np.empty((2048, 3))
    flat, flat_reach = values.reshape(-1), reach.reshape(-1)
    for lens in range(len(x)):
        for ring in range(totals.shape[1]):
            width = edges[lens, ring + 1] - edges[lens, ring]
            steps = min(1 + int(width / _STEP), 6) if width > 0 else 0
            for step in range(steps):
                radius = edges[lens, ring] + width * (step + 0.5) / steps
                count = _circle(x[lens], y[lens], radius, len(values), values.shape[1], points[:48])
                total = 0.0
                for i in range(count):
                    pixel = int(points[i, 0])
                    if pixel >= 0 and radius < flat_reach[pixel]:
                        total += flat[pixel]
                totals[lens, ring] += total * 2 * np.pi * radius * width / (steps * count)
    return totals


@kernel
def _paint(x: Array, y: Array, edges: Array, series: Array, rows: int, columns: int) -> Image:
    out, points = np.zeros((len(series), rows * columns, 2), np.float32), np.empty((2048, 3))
    legendre = np.ones(series.shape[2] + 1)
    for lens in range(len(x)):
        inner, outer = edges[lens, 0], edges[lens, 1]
        steps = min(2 + int((outer - inner) / _STEP), 400) if outer > inner else 0
        for step in range(steps):
            radius = inner + (outer - inner) * (step + 0.5) / steps
            legendre[1] = t = 2 * np.log(radius / inner) / np.log(outer / inner) - 1
            for k in range(2, series.shape[2]):
                legendre[k] = ((2 * k - 1) * t * legendre[k - 1] - (k - 1) * legendre[k - 2]) / k
            count = _circle(x[lens], y[lens], radius, rows, columns, points)
            for case in range(len(series)):
                value = 0.0
                for k in range(series.shape[2]):
                    value += series[case, lens, k] * legendre[k]
                value *= 2 * np.pi * (outer - inner) / (steps * count)
                for i in range(count):
                    pixel = int(points[i, 0])
                    if pixel >= 0:
                        out[case, pixel, 0] += value * points[i, 1]
                        out[case, pixel, 1] += value * points[i, 2]
    return out


@dataclass(frozen=True)
class Patch:
    """A flat piece of sky with `shape` (rows, columns) pixels, whose numbers are `pixels`.

    `axes` point east, north and at its middle, and `corner` is the (x, y) at which the first pixel
    begins. The `lenses` that reach it are at (`x`, `y`), in pixels. Angles are in radians.
    """

    axes: Array
    corner: Array
    shape: tuple[int, int]
    side: float
    pixels: slice
    lenses: Indices
    x: Array
    y: Array

    def image(self, values: Image) -> Image:
        """This patch's part of `values`, whose last axis runs over the pixels of the whole grid."""
        return values[..., self.pixels].reshape(*values.shape[:-1], *self.shape)

    @property
    def vectors(self) -> Array:
        """The unit vectors of the pixels' middles, indexed [axis, row, column]."""
        x = self.corner[0] + self.side * (np.arange(self.shape[1]) + 0.5)
        y = self.corner[1] + self.side * (np.arange(self.shape[0])[:, None] + 0.5)
        east, north, centre = self.axes[:, :, None, None]
        return east * x + north * y + centre * np.sqrt(np.maximum(1 - x**2 - y**2, 0))

    @functools.cached_property
    def turn(self) -> Image:
        """The factor that takes χ₁ + iχ₂ from each pixel's own east to the patch's x axis."""
        x, y, z = self.vectors
        along_east = x * self.axes[0, 1] - y * self.axes[0, 0]
        along_north = -z * (x * self.axes[0, 0] + y * self.axes[0, 1])
        square = (along_east - 1j * along_north) ** 2
        return (square / (along_east**2 + along_north**2 + 1e-300)).astype(np.complex64)

    def integrate(self, image: Image, edges: Array, reach: Array | None = None) -> Array:
        """The sum of an `image` over the rings between `edges`, both indexed [lens, ring].

        A pixel counts only for lenses that are nearer than its `reach`.
        """
        reach = np.full(self.shape, np.inf) if reach is None else reach / self.side
        totals = np.zeros((len(edges), edges.shape[1] - 1))
        radii, image = edges[self.lenses] / self.side, np.ascontiguousarray(image)
        totals[self.lenses] = _integrate(self.x, self.y, radii, image, reach)
        return totals

    def paint(self, edges: Array, series: Array) -> Image:
        """Images of the sum over lenses of f(θ) e^{2iφ}/θ, averaged in each pixel.

        f is zero outside a lens's two `edges`. Between them it is the Legendre `series` in ln θ,
        which is indexed [image, lens, order].
        """
        radii, series = edges[self.lenses] / self.side, series.take(self.lenses, axis=1) / self.side
        painted = _paint(self.x, self.y, radii, series, *self.shape)
        return painted.view(np.complex64).reshape(-1, *self.shape)


@dataclass(frozen=True)
class SkyGrid:
    """Pixels of `side` radians, numbered through all the `patches`."""

    side: float
    patches: list[Patch]

    @classmethod
    def about(
        cls, vectors: Array, radius: Array, n_sources: int, most: int = MAX_PIXELS
    ) -> "SkyGrid":
        """A grid for lenses at the unit `vectors`, which reach out to `radius` in radians.

        A patch is at least ten typical radii wide, so that even a lone lens has sky about it. A
        pixel is meant to hold 2 to 16 sources, which resolves all that rises above their noise.
        """
        used = np.flatnonzero(radius > 0) if radius.any() else np.arange(1)
        typical = float(np.clip(np.median(radius[used]), 1e-6, _WIDEST_MARGIN / 5))
        boxes, area = [], 0.0
        for part in _patches(vectors[used], 10 * typical):
            axes = _local_axes(vectors[used[part]].mean(axis=0))
            plane = vectors[used[part]] @ axes[:2].T
            low, high = plane.min(axis=0), plane.max(axis=0)
            margin = np.maximum(5 * typical - (high - low) / 2, 3 * typical)
            boxes.append((axes, low - margin, high + margin))
            area += np.prod(np.maximum(high - low + typical, 4 * typical))
        count = min(max(n_sources / 16, min(n_sources / 2, 2**15), 1), most)
        with_margins = sum(np.prod(high - low) for _, low, high in boxes)
        pixel_area = max(area / count, with_margins / min(count + 2**17, most))
        side = max(float(np.sqrt(pixel_area)), typical / 40)

        patches, first = [], 0
        for axes, low, high in boxes:
            columns, rows = np.ceil((high - low) / side).astype(int).tolist()
            x, y, height = axes @ vectors.T
            outside = np.hypot(x - x.clip(low[0], high[0]), y - y.clip(low[1], high[1]))
            near = np.flatnonzero((outside <= radius) & (height > 0))
            x, y = (x[near] - low[0]) / side, (y[near] - low[1]) / side
            pixels = slice(first, first + rows * columns)
            patches.append(Patch(axes, low, (rows, columns), side, pixels, near, x, y))
            first = pixels.stop
        return cls(side, patches)

    @property
    def size(self) -> int:
        """The number of pixels."""
        return self.patches[-1].pixels.stop

    def locate(self, points: Array) -> tuple[Indices, Indices]:
        """The pixels that hold any of the unit vectors `points`, and each point's slot among them.

        Slots count from 1, and 0 is off the grid. Where patches overlap, the first has the point.
        """
        axes = np.array([patch.axes for patch in self.patches])
        corner = np.array([patch.corner for patch in self.patches])
        shape = np.array([patch.shape for patch in self.patches])
        first = np.array([0, *(patch.pixels.stop for patch in self.patches)])
        return _locate(points, axes, corner, shape, first, self.side)
