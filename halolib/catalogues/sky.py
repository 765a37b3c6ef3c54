"""Exact geometry on the celestial sphere. Positions are in degrees, angles in radians."""

import numpy as np
from numpy.typing import ArrayLike

from halolib.arrays import Array


def unit_vectors(ra: ArrayLike, dec: ArrayLike) -> Array:
    """Cartesian unit vectors towards positions on the sky.

    Parameters
    ----------
    ra, dec : array_like
        In degrees.

    Returns
    -------
    numpy.ndarray
        With x, y and z along the last axis.
    """
    ra, dec = np.broadcast_arrays(np.radians(ra), np.radians(dec))
    cos_dec = np.cos(dec)
    return np.stack([cos_dec * np.cos(ra), cos_dec * np.sin(ra), np.sin(dec)], axis=-1)


def coordinates(vectors: Array) -> tuple[Array, Array]:
    """RA in [0, 360) and Dec of `vectors`, which need not have unit length."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def separation(a: Array, b: Array) -> Array:
    """The angle between unit vectors, from their chord, which stays accurate when it is tiny.

    Parameters
    ----------
    a, b : numpy.ndarray
        From `unit_vectors`.

    Returns
    -------
    numpy.ndarray
        In radians.
    """
    return 2 * np.arcsin(np.minimum(np.linalg.norm(a - b, axis=-1) / 2, 1))


def offset(ra: ArrayLike, dec: ArrayLike, east: ArrayLike, north: ArrayLike) -> tuple[Array, Array]:
    """The position reached along a great circle by a step of (`east`, `north`) radians."""
    ra, dec, east, north = np.broadcast_arrays(ra, dec, east, north)
    angle = np.hypot(east, north)
    ahead, sideways = np.cos(angle), np.sinc(angle / np.pi)
    cos_dec, sin_dec = np.cos(np.radians(dec)), np.sin(np.radians(dec))
    # In axes that are turned so that the start has an RA of zero.
    x = ahead * cos_dec - sideways * north * sin_dec
    y = sideways * east
    z = ahead * sin_dec + sideways * north * cos_dec
    return (ra + np.degrees(np.arctan2(y, x))) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))
