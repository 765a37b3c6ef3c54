"""The part of the sky that a survey covers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from halolib.arrays import Array
from halolib.errors import InputError

SQUARE_DEGREES_IN_SKY = 4 * np.pi * np.degrees(1) ** 2


def _runs(values: Array, order: NDArray[np.intp], gap: float) -> list[NDArray[np.intp]]:
    """Split `order`, which sorts `values`, wherever they jump by more than `gap`."""
    return np.split(order, np.flatnonzero(np.diff(values[order]) > gap) + 1)


@dataclass(frozen=True, init=False)
class Footprint:
    """The part of the sky that a survey covers, as separate fields.

    Parameters
    ----------
    boxes : sequence
        Each field's (RA from, RA to, Dec from, Dec to) in degrees. A box runs eastwards from its
        first RA, so (340, 26, −35, −26) crosses RA = 0.

    Examples
    --------
    >>> round(Footprint([(129, 141, -2, 3)]).area)
    60
    """

    boxes: tuple[tuple[float, ...], ...]

    def __init__(self, boxes: Iterable[Sequence[float]]) -> None:
        boxes = tuple(tuple(map(float, box)) for box in boxes)
        if not boxes or not all(
            len(box) == 4 and box[0] != box[1] and -90 <= box[2] < box[3] <= 90 for box in boxes
        ):
            raise InputError(
                f"A footprint is a list of (RA from, RA to, Dec from, Dec to), not {boxes}."
            )
        object.__setattr__(self, "boxes", boxes)

    @classmethod
    def around(cls, ra: Array, dec: Array, margin: float) -> "Footprint":
        """Boxes that hold some points, split at wide gaps.

        Parameters
        ----------
        ra, dec : numpy.ndarray
            In degrees.
        margin : float
            The room to spare on each side, in degrees.

        Returns
        -------
        Footprint
        """
        boxes = []
        for band in _runs(dec, np.argsort(dec), 2 * margin + 2):
            south, north = max(dec[band].min() - margin, -90), min(dec[band].max() + margin, 90)
            pad = margin / np.cos(np.radians(max(-south, north)))
            order = band[np.argsort(ra[band])]
            gaps = np.diff(ra[order], append=ra[order[0]] + 360)
            if gaps.max() <= 2 * pad:
                boxes.append((0, 360, south, north))
                continue
            start = ra[order[(gaps.argmax() + 1) % len(order)]]
            along = ra - start
            along -= 360 * np.floor(along / 360)
            for run in _runs(along, band[np.argsort(along[band])], 2 * pad + 2):
                limits = (ra[run[0]] - pad) % 360, (ra[run[-1]] + pad) % 360
                boxes.append((*limits, south, north))
        return cls(boxes)

    def _spans(self) -> Array:
        """For each box: first RA, width in RA, lowest Dec, highest Dec."""
        start, stop, south, north = np.transpose(self.boxes)
        return np.column_stack([start, 360 - (start - stop) % 360, south, north])

    def _areas(self) -> Array:
        _, width, south, north = self._spans().T
        return width * np.degrees(np.sin(np.radians(north)) - np.sin(np.radians(south)))

    @property
    def area(self) -> float:
        """The area in square degrees."""
        return float(self._areas().sum())

    @property
    def sky_fraction(self) -> float:
        """The area as a fraction of the whole sky."""
        return self.area / SQUARE_DEGREES_IN_SKY

    @property
    def summary(self) -> str:
        """The first few fields, in words."""
        fields = [
            "RA {:.4g}° to {:.4g}°, Dec {:.4g}° to {:.4g}°".format(*box) for box in self.boxes
        ]
        return "; ".join(fields[:3]) + (f" and {len(fields) - 3} more" if fields[3:] else "")

    def contains(self, ra: ArrayLike, dec: ArrayLike) -> NDArray[np.bool_]:
        """Whether each position lies in one of the fields.

        Parameters
        ----------
        ra, dec : array_like
            In degrees.

        Returns
        -------
        numpy.ndarray of bool
        """
        ra, dec = _positions(ra, dec)
        inside = np.zeros(ra.shape, bool)
        for start, width, south, north in self._spans():
            first = start % 360
            along = ((ra >= first) & (ra <= first + width)) | (ra <= first + width - 360)
            inside |= along & (dec >= south) & (dec <= north)
        return inside[()]

    def distance_to_edge(self, ra: ArrayLike, dec: ArrayLike) -> Array:
        """The radius of the largest circle about each position that stays in its field.

        Parameters
        ----------
        ra, dec : array_like
            In degrees.

        Returns
        -------
        numpy.ndarray
            In radians. It is 0 outside the footprint.
        """
        ra, dec = _positions(ra, dec)
        result = np.zeros(ra.shape)
        for start, width, south, north in self._spans():
            along = ra - start % 360
            along += 360 * (along < 0)  # far quicker than a remainder
            inside = np.flatnonzero((along <= width) & (dec >= south) & (dec <= north))
            along, height = along.take(inside), dec.take(inside)
            room = np.full(along.shape, np.pi)
            if south > -90:
                room = np.minimum(room, np.radians(height - south))
            if north < 90:
                room = np.minimum(room, np.radians(north - height))
            if width < 360:
                side = np.radians(np.minimum(np.minimum(along, width - along), 90))
                # Most points are plainly nearer to the top or the bottom, as sin x > x − x³/6.
                narrowest = np.cos(np.radians(max(-south, north)))
                near = np.flatnonzero(narrowest * side * (1 - side * side / 6) < room)
                across = np.arcsin(np.sin(side[near]) * np.cos(np.radians(height[near])))
                room[near] = np.minimum(room[near], across)
            result.put(inside, np.maximum(result.take(inside), room))
        return result

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points spread uniformly over the fields.

        Parameters
        ----------
        n : int
            How many.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ra, dec : numpy.ndarray
            In degrees.
        """
        areas = self._areas()
        field = rng.choice(len(areas), n, p=areas / areas.sum())
        start, width, south, north = self._spans().T
        ra = (start[field] + width[field] * rng.random(n)) % 360
        low, high = np.sin(np.radians([south, north]))[:, field]
        return ra, np.degrees(np.arcsin(low + (high - low) * rng.random(n)))


def _positions(ra: ArrayLike, dec: ArrayLike) -> tuple[Array, Array]:
    """Two arrays of one shape, with RA from 0 to 360."""
    ra, dec = np.broadcast_arrays(np.asarray(ra, float), np.asarray(dec, float))
    return ra if 0 <= ra.min(initial=0) <= ra.max(initial=0) < 360 else ra % 360, dec
