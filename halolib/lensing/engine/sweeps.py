"""The compiled loop of the marginal likelihood: one pass over lenses that each have a grid."""

import numpy as np
from numba import uint64

from halolib.arrays import Array, Indices
from halolib.lensing.engine.parallel import kernel


@kernel
def _falling_exp(x: float) -> float:
    """exp(x) for x ≤ 0, good to 10⁻¹¹ of its peak. Unlike the library's, it vectorises."""
    y = max(x, -200.0) / 256
    value = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y / 720)))))
    for _ in range(8):
        value *= value
    return value


@kernel
def sweep(
    first: int,
    last: int,
    start: Indices,
    columns: Indices,
    values: Array,
    b: Array,
    profiles: Array,
    own: Array,
    uniform: Array,
    v: Array,
    log_z: Array,
    probability: Array,
    moved: Array,
) -> None:
    """Update the lenses from `first` to `last` in turn, each from the others' profiles v.

    Where `uniform` is negative, a lens's v becomes its posterior mean, `probability` its posterior,
    and `moved` the χ² of that change. Elsewhere v is a draw, and the posterior is added.
    `own` is ln prior − vᵀFv/2 on its grid. `log_z` gets its share of the mean-field ln L.
    """
    _, nodes, points = profiles.shape
    flat, pull, p = v.reshape(-1), np.empty(nodes), np.empty(points)
    gathered, change = np.empty(v.size), np.empty(nodes)
    for lens in range(first, last):
        low = min(start[lens] + uint64(nodes), start[lens + 1])  # past its own block
        count = start[lens + 1] - low
        for i in range(count):
            gathered[i] = flat[columns[low + i]]
        for g in range(points):
            p[g] = own[lens, g]
        for k in range(nodes):
            total = b[lens, k]
            for i in range(count):
                total -= values[k, low + i] * gathered[i]
            pull[k] = total
            for g in range(points):
                p[g] += total * profiles[lens, k, g]
        top, total = p[0], 0.0
        for g in range(points):
            top = p[g] if p[g] > top else top
        for g in range(points):
            p[g] = _falling_exp(p[g] - top)
            total += p[g]
        for g in range(points):
            p[g] /= total

        if uniform[lens] >= 0:
            for g in range(points):
                probability[lens, g] += p[g]
            drawn, below = 0, p[0]
            while below < uniform[lens] and drawn < points - 1:
                drawn += 1
                below += p[drawn]
            for k in range(nodes):
                v[lens, k] = profiles[lens, k, drawn]
            continue
        for g in range(points):
            probability[lens, g] = p[g]
        log_z[lens] = top + np.log(total)
        for k in range(nodes):
            mean = 0.0
            for g in range(points):
                mean += p[g] * profiles[lens, k, g]
            log_z[lens] -= pull[k] * mean
            change[k], v[lens, k] = mean - v[lens, k], mean
        total = 0.0
        for k in range(nodes):
            for i in range(low - start[lens]):
                total += change[k] * values[k, start[lens] + i] * change[i]
        moved[lens] = total
