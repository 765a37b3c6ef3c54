"""The core of a group: the members that are left when interlopers and outskirts are clipped.

A dispersion σ implies a mass, and so a radius R200c. Galaxies beyond that radius, or more than
2.8σ from the mean velocity, are dropped; σ is measured again on the rest, and so on until nothing
changes. The result depends little on how wide a field was observed.
"""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from halolib.arrays import Array
from halolib.cosmology import C_LIGHT, G
from halolib.groups.members import Index, Members

CLIP = 2.8
#: h(z) M200c = 10¹⁵ Msun (σ / SIGMA_15)^(1 / SIGMA_SLOPE), for galaxies (Munari et al. 2013).
SIGMA_15, SIGMA_SLOPE = 1177.0, 0.364
#: Clipping starts from the members within this many km/s, and Mpc at H = 70, of the centre.
FIRST_VELOCITY, FIRST_RADIUS = 1500.0, 1.0
#: A group's velocity peak is sought among this many of its innermost members.
INNERMOST = 30
_ROUNDS = 15


@dataclass(frozen=True)
class Core:
    """What `find_core` keeps.

    `kept` and `comoving_with` (within 2.8σ, at any radius) have an entry for each member. `sigma`
    (km/s, the gapper), `velocity` (their mean, km/s) and `r200` (Mpc) have one for each group.
    """

    kept: NDArray[np.bool_]
    comoving_with: NDArray[np.bool_]
    sigma: Array
    velocity: Array
    r200: Array


@numba.njit(cache=True)
def radius_from_dispersion(sigma: Array, hubble: Array) -> Array:
    """R200c in physical Mpc, for σ in km/s and H(z) in km/s/Mpc: M = 100 H² R³ / G."""
    mass = 1e15 * (sigma / SIGMA_15) ** (1 / SIGMA_SLOPE) / (hubble / 100)
    return (G * mass / (100 * hubble**2)) ** (1 / 3)


def peak_redshift(angle: Array, z: Array, members: Members) -> Array:
    """The median redshift of the fullest 3,000 km/s among each group's innermost members."""
    velocity = C_LIGHT * np.log1p(z[members.order(angle)][members.rank < INNERMOST])
    inner = Members(np.minimum(members.counts, INNERMOST))
    return np.expm1(_peaks(velocity[inner.order(velocity)], inner.counts) / C_LIGHT)


def find_core(
    radius: Array, velocity: Array, members: Members, hubble: Array, least: int = 10
) -> Core:
    """Clip every group at 2.8σ inside an iterated R200c.

    `radius` (physical Mpc) and `velocity` (km/s in the group's frame) are each member's, from the
    group's centre and its `peak_redshift`. `hubble` is each group's H(z) in km/s/Mpc. The `least`
    innermost members that pass in velocity are kept at any radius: fewer give no useful R200c.
    """
    kept, comoving_with, sigma, mean = _clip(
        radius,
        velocity,
        members.order(radius),
        members.order(velocity),
        members.counts,
        hubble,
        least,
    )
    return Core(kept, comoving_with, sigma, mean, radius_from_dispersion(sigma, hubble))


@numba.njit(cache=True)
def _peaks(velocity: Array, counts: Index) -> Array:
    """The same for velocities that are sorted within each group."""
    peaks = np.empty(len(counts))
    stop = 0
    for group in range(len(counts)):
        start, stop = stop, stop + counts[group]
        v = velocity[start:stop]
        first = size = last = 0
        for low in range(len(v)):
            while last < len(v) and v[last] - v[low] <= 2 * FIRST_VELOCITY:
                last += 1
            if last - low > size:
                first, size = low, last - low
        peaks[group] = (v[first + (size - 1) // 2] + v[first + size // 2]) / 2
    return peaks


@numba.njit(cache=True)
def _clip(
    radius: Array,
    velocity: Array,
    outwards: Index,
    by_velocity: Index,
    counts: Index,
    hubble: Array,
    least: int,
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], Array, Array]:
    kept, comoving_with = np.zeros(len(radius), np.bool_), np.zeros(len(radius), np.bool_)
    sigma, mean = np.full(len(counts), np.nan), np.zeros(len(counts))
    stop = 0
    for group in range(len(counts)):
        start, stop = stop, stop + counts[group]
        window, edge = FIRST_VELOCITY, FIRST_RADIUS * 70 / hubble[group]
        for _ in range(_ROUNDS):
            n, total, changed = 0, 0.0, False
            for i in outwards[start:stop]:
                comoving_with[i] = abs(velocity[i] - mean[group]) <= window
                keep = comoving_with[i] and (n < least or radius[i] <= edge)
                changed |= keep != kept[i]
                kept[i] = keep
                n += keep
                total += keep * velocity[i]
            if n < 2 or not changed:
                break
            mean[group] = total / n
            sigma[group] = _gapper(velocity, by_velocity[start:stop], kept, n)
            # A cold clump at the centre must not shut out the galaxies that orbit it.
            window = max(CLIP * sigma[group], FIRST_VELOCITY / 3)
            edge = radius_from_dispersion(sigma[group], hubble[group])
    return kept, comoving_with, sigma, mean


@numba.njit(cache=True)
def _gapper(velocity: Array, order: Index, kept: NDArray[np.bool_], n: int) -> float:
    """`gapper_dispersion` of the `n` kept members of one group, which `order` sorts."""
    rank, total = 0, 0.0
    for i in order:
        if kept[i]:
            total += (2 * rank + 1 - n) * velocity[i]
            rank += 1
    return np.sqrt(np.pi * n / (n - 1)) * max(total, 0.0) / (n * (n - 1))
