"""Numbers such as −99 that stand for "no value", where they could also be a value.

A usual placeholder is missing if it repeats exactly, or if it stands far from its fellows.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from halolib.arrays import Array, Mask

NINES = (99, -99, 999, -999, 9999, -9999, 99999, -99999, 99.9, -99.9, 99.99, -99.99)
USUAL = (0, -1, 9.99, 9.999, -9.99, *NINES)


def matches(values: Array, numbers: Iterable[float]) -> Mask:
    """Where `values` is one of `numbers`, even if it was once stored in single precision."""
    numbers = np.array([*numbers], float)
    return np.isin(values, np.union1d(numbers, numbers.astype(np.float32)))


def repeating(values: Array, suspects: Iterable[float]) -> Mask:
    """The `suspects` that come at least three times as often as any of the nearest other values."""
    found = matches(values, suspects)
    candidates, counts = np.unique(values[found], return_counts=True)
    if counts.max(initial=0) < 3:
        return np.zeros(len(values), bool)
    others, their_counts = np.unique(values[~found & np.isfinite(values)], return_counts=True)
    for value, count in zip(candidates, counts, strict=True):
        place = np.searchsorted(others, value)
        nearest = their_counts[max(place - 10, 0) : place + 10]
        if not nearest.size or count < 3 * nearest.max():
            found &= values != value
    return found


def far_from_column(values: Array, suspects: Iterable[float], factor: float = 2) -> Mask:
    """The `suspects` that have no ordinary value within a `factor` of them."""
    found = matches(values, suspects)
    if not found.any():
        return found
    others = values[~found & np.isfinite(values)]
    for value in np.unique(values[found]):
        ratio = others / value
        if np.any((ratio > 1 / factor) & (ratio < factor)) or (value > 0 and not others.any()):
            found &= values != value
    return found


def far_from_group(velocity: Array, suspect: Mask, group: NDArray[np.intp]) -> Mask:
    """The `suspect` velocities whose nearest fellow member is over twice the members' rms away.

    That distance is kept between 400 and 3,000 km/s, and is 900 where there is just one fellow.
    """
    sound = ~suspect & np.isfinite(velocity)
    values = np.where(sound, velocity, 0)
    count = np.bincount(group, sound)
    mean = np.bincount(group, values) / np.maximum(count, 1)
    variance = np.bincount(group, sound * (values - mean[group]) ** 2) / np.maximum(count, 1)
    reach = np.where(count > 1, np.clip(2 * np.sqrt(variance), 400, 3000), 900)
    far = suspect & (count[group] > 0)
    for value in np.unique(velocity[suspect]):
        vouched = np.bincount(group, sound & (np.abs(values - value) < reach[group])) > 0
        far &= ~((velocity == value) & vouched[group])
    return far


def among_proxies(values: Array, logarithm: bool) -> Mask:
    """The placeholders in a column of unknown meaning.

    A count is often 99, and a logarithm 0 or −1, so those must be a thousandfold from the rest.
    """
    if logarithm:
        found = matches(values, NINES)
        small = matches(values, (0, -1, -9.99))
        ordinary = values[~found & ~small & np.isfinite(values)]
        for value in np.unique(values[small]):
            if ordinary.size and np.abs(ordinary - value).min() > 3:
                found |= values == value
        return found
    found = repeating(values, NINES) | far_from_column(values, (99, 99.9, 99.99), 1000)
    return found | far_from_column(values, [nine for nine in NINES if not 0 < nine < 100])
