"""The compiled loops that fill b and F, and the block-sparse matrix that holds F.

Sums run over Legendre polynomials of each pair's coordinate t, a short run of pairs at a time, so
that the inner loops are long, contiguous and stay in the processor's cache. Indices are unsigned
because numba cannot vectorise a loop that must allow for negative ones.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64

from halolib.arrays import Array, Indices, Mask
from halolib.lensing.engine.parallel import kernel, over_rows

_RUN = 256


@kernel
def _fill_legendre(rows: Array, t: Array, count: int) -> None:
    """Given rows[0] = c, set rows[k] = c Pₖ(t) for the first `count` columns."""
    for i in range(count):
        rows[1, i] = rows[0, i] * t[i]
    for k in range(2, len(rows)):
        rise, fall = (2 * k - 1) / k, (k - 1) / k
        for i in range(count):
            rows[k, i] = rise * t[i] * rows[k - 1, i] - fall * rows[k - 2, i]


@kernel
def project(
    start: Indices, source: Indices, t: Array, a1: Array, a2: Array, e: Array, out: Array
) -> None:
    """Add Σ (a₁e₁ + a₂e₂) Pₖ(t) over each lens's pairs to out[lens, k]."""
    nodes = out.shape[1]
    rows, run_t = np.empty((nodes, _RUN)), np.empty(_RUN)
    for lens in range(len(out)):
        for first in range(start[lens], start[lens + 1], _RUN):
            count = min(_RUN, start[lens + 1] - first)
            for i in range(count):
                p = uint64(first + i)
                rows[0, i], run_t[i] = a1[p] * e[source[p], 0] + a2[p] * e[source[p], 1], t[p]
            _fill_legendre(rows, run_t, count)
            for k in range(nodes):
                total = 0.0
                for i in range(count):
                    total += rows[k, i]
                out[lens, k] += total


@kernel
def add_blocks(
    larger: Indices,
    smaller: Indices,
    start: Indices,
    source: Indices,
    t: Array,
    a1: Array,
    a2: Array,
    n_sources: int,
    blocks: Array,
    touched: Mask,
) -> None:
    """Add Σ (a₁a₁′ + a₂a₂′) Pⱼ(t) Pₖ(t′) over the sources that each block's two lenses share."""
    nodes = blocks.shape[1]
    left, right = np.empty((nodes, _RUN)), np.ones((nodes, _RUN))
    left_t, right_t, shared = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN, np.uint32)
    pair_of = np.full(n_sources, len(source), np.uint32)  # a source's pair with the larger lens
    for block in range(len(larger)):
        low, high = start[larger[block]], start[larger[block] + 1]
        if block == 0 or larger[block] != larger[block - 1]:
            for p in range(low, high):
                pair_of[source[p]] = p
        q, end = uint64(start[smaller[block]]), uint64(start[smaller[block] + 1])
        while q < end and low < high:
            count = 0
            while q < end and count < _RUN:
                shared[count] = q
                count += (pair_of[source[q]] >= low) & (pair_of[source[q]] < high)
                q += uint64(1)
            if count == 0:
                break
            for i in range(count):
                mine, theirs = pair_of[source[shared[i]]], shared[i]
                left[0, i] = a1[mine] * a1[theirs] + a2[mine] * a2[theirs]
                left_t[i], right_t[i] = t[mine], t[theirs]
            _fill_legendre(left, left_t, count)
            _fill_legendre(right, right_t, count)
            for j in range(nodes):
                for k in range(nodes):
                    total = 0.0
                    for i in range(count):
                        total += left[j, i] * right[k, i]
                    blocks[block, j, k] += total
            touched[block] = True


@kernel
def _multiply(
    first: int, last: int, start: Indices, columns: Indices, values: Array, v: Array, out: Array
) -> None:
    gathered, nodes = np.empty(v.shape[1]), len(values)
    for lens in range(first, last):
        low, count = start[lens], start[lens + 1] - start[lens]
        for case in range(len(v)):
            for i in range(count):
                gathered[i] = v[case, columns[low + i]]
            for k in range(0, nodes, 4):  # four rows at once share the loop and its loads
                k1, k2, k3 = min(k + 1, nodes - 1), min(k + 2, nodes - 1), min(k + 3, nodes - 1)
                t0 = t1 = t2 = t3 = 0.0
                for i in range(count):
                    t0 += values[k, low + i] * gathered[i]
                    t1 += values[k1, low + i] * gathered[i]
                    t2 += values[k2, low + i] * gathered[i]
                    t3 += values[k3, low + i] * gathered[i]
                row = out[case, lens]
                row[k], row[k1], row[k2], row[k3] = t0, t1, t2, t3


@kernel
def _square(start: Indices, columns: Indices, values: Array, v: Array, nodes: tuple) -> float:
    """A tuple's length is known to the compiler, which then unrolls the innermost loop."""
    flat, total = v.reshape(-1), 0.0
    for lens in range(len(v)):
        for j in range(start[lens], start[lens + 1]):
            product = 0.0
            for k in range(len(nodes)):
                product += v[lens, k] * values[k, j]
            total += product * flat[columns[j]]
    return total


@kernel
def _chained(
    start: Indices, columns: Indices, values: Array, v: Array, chain: Array, nodes: tuple
) -> Array:
    """Σ vₗᵀFₗₘvₘ chain[m] over the blocks of each lens l, indexed as `chain` is: [lens, p]."""
    flat, terms, out = v.reshape(-1), np.empty(v.size), np.zeros_like(chain)
    size = uint64(len(nodes))
    for lens in range(len(v)):
        low, count = start[lens], start[lens + 1] - start[lens]
        for i in range(count):
            product = 0.0
            for k in range(len(nodes)):
                product += v[lens, k] * values[k, low + i]
            terms[i] = product
        for block in range(count // size):
            first, total = columns[low + block * size], 0.0
            for k in range(len(nodes)):
                total += terms[block * size + uint64(k)] * flat[first + uint64(k)]
            for p in range(chain.shape[1]):
                out[lens, p] += total * chain[first // size, p]
    return out


@kernel
def _fill_rows(blocks: Array, order: Indices, mirrored: Indices, values: Array) -> None:
    """Lay blocks side by side in this `order`, where those past the last are the `mirrored`."""
    nodes = len(values)
    for place, block in enumerate(order):
        for j in range(nodes):
            for k in range(nodes):
                if block < len(blocks):
                    values[j, place * nodes + k] = blocks[block, j, k]
                else:
                    values[j, place * nodes + k] = blocks[mirrored[block - len(blocks)], k, j]


@dataclass(frozen=True)
class BlockMatrix:
    """A symmetric matrix of K×K blocks, one row of blocks for each lens.

    A lens's K rows are values[:, start[lens]:start[lens + 1]], its own block first, and `columns`
    says which entry of the flattened [lens, node] each of those columns multiplies. Products are
    limited by the speed of memory, so values are stored in single precision and summed in double.
    """

    start: Indices
    columns: Indices
    values: Array

    @classmethod
    def of(cls, blocks: Array, row: Indices, column: Indices, n_lenses: int) -> "BlockMatrix":
        """The matrix that has blocks[i] at (row[i], column[i]), and its transpose opposite."""
        k, mirror = blocks.shape[1], row != column
        row, column = np.append(row, column[mirror]), np.append(column, row[mirror])
        order = np.argsort(row * (n_lenses + 1) + np.where(row == column, 0, column + 1))
        start = k * np.searchsorted(row[order], np.arange(n_lenses + 1))
        columns = (k * column[order, None] + np.arange(k)).ravel()
        values: Any = np.empty((k, len(columns)), np.float32)
        _fill_rows(blocks, order, np.flatnonzero(mirror), values)
        return cls(start.astype(np.uint64), columns.astype(np.uint32), values)

    def diagonal_blocks(self) -> Array:
        """Each lens's own block, indexed [lens, node, node]. It is zero for one with no sources."""
        k, first = len(self.values), self.start[:-1].astype(int)
        blocks = self.values.take(first[:, None] + np.arange(k), axis=1, mode="clip")
        return blocks.transpose(1, 0, 2) * (np.diff(self.start) > 0)[:, None, None].astype(float)

    @functools.cached_property
    def _triangle(self) -> "BlockMatrix":
        """The blocks on the diagonal, and twice those below it. It has the same vᵀF v."""
        k = len(self.values)
        first, column = (self.start // k).astype(int), self.columns[::k] // k
        row = np.repeat(np.arange(len(first) - 1), np.diff(first))
        kept = np.flatnonzero(column <= row)
        values = self.values.reshape(k, -1, k).take(kept, axis=1).reshape(k, -1)
        values *= np.repeat(np.where(column < row, 2, 1)[kept].astype(np.float32), k)
        columns = self.columns.reshape(-1, k).take(kept, axis=0).ravel()
        return BlockMatrix((k * kept.searchsorted(first)).astype(np.uint64), columns, values)

    def square(self, v: Array) -> float:
        """vᵀF v, for v indexed [lens, node]."""
        t = self._triangle
        return _square(t.start, t.columns, t.values, np.ascontiguousarray(v), (0,) * v.shape[1])

    def products(self, v: Array) -> Array:
        """The matrix of vₚᵀF v_q, for v indexed [p, lens, node]."""
        lopsided = np.einsum("plk,qlk->pq", v, self._triangle @ v)
        return (lopsided + lopsided.T) / 2

    def chained(self, v: Array, chain: Array) -> Array:
        """The `products` of v[lens, node] times each row of chain[p, lens], in one pass."""
        t, v = self._triangle, np.ascontiguousarray(v)
        by_lens = np.ascontiguousarray(chain.T)
        lopsided = chain @ _chained(t.start, t.columns, t.values, v, by_lens, (0,) * v.shape[1])
        return (lopsided + lopsided.T) / 2

    @functools.cached_property
    def islands(self) -> Indices:
        """The lenses at which the matrix can be cut without parting two that share a block."""
        k, lenses = len(self.values), len(self.start) - 1
        furthest = np.maximum.accumulate(np.append(0, self.columns[::k] // k + 1))
        return np.flatnonzero(furthest[self.start // k] <= np.arange(lenses + 1))

    def __matmul__(self, v: Array) -> Array:
        """F v, for v indexed [..., lens, node]."""
        cases = np.ascontiguousarray(v).reshape(-1, v.shape[-2] * v.shape[-1])
        out = np.empty((len(cases), *v.shape[-2:]))
        work = len(cases) * self.values.size // 4
        over_rows(_multiply, v.shape[-2], work, self.start, self.columns, self.values, cases, out)
        return out.reshape(v.shape)
