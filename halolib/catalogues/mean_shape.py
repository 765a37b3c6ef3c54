"""Additive bias as KiDS removes it: the weighted mean shape of each redshift bin."""

import numpy as np
from astropy.table import Table

from halolib.catalogues.columns import floats
from halolib.catalogues.presets import Preset

#: In square degrees. The mean shape of a smaller field is mostly lensing, and not bias.
LEAST_AREA = 100


class MeanShape:
    """The sums of a whole catalogue, gathered part by part."""

    def __init__(self, preset: Preset) -> None:
        self._preset = preset
        self._sums = np.zeros((3, len(preset.bins) + 1))  # w, w e1, w e2; the last is for no bin
        self._sky = np.zeros((360, 116), bool)  # cells of one square degree

    def add(self, table: Table) -> None:
        """Count the usable rows of a part whose columns have our names."""
        if not self._preset.subtract_mean:
            return
        e1, e2 = floats(table, "e1", copy=False), floats(table, "e2", copy=False)
        weight = floats(table, "weight", default=1.0, copy=False)
        usable = (np.abs(e1) <= 1) & (np.abs(e2) <= 1) & (weight > 0) & (weight < 99)
        usable &= (e1 != 0) | (e2 != 0)
        index = self._preset.bin_index(table)
        index[~usable] = len(self._preset.bins)
        for total, values in zip(self._sums, (weight, weight * e1, weight * e2), strict=True):
            total += np.bincount(index, values, len(total))

        some = table[:: 1 + len(table) // 20_000]
        ra, dec = floats(some, "ra"), floats(some, "dec")
        placed = np.isfinite(ra) & (np.abs(dec) <= 90)
        height = np.degrees(1 + np.sin(np.radians(dec[placed])))
        self._sky[np.floor(ra[placed]).astype(int) % 360, height.astype(int)] = True

    def merge(self, other: "MeanShape") -> None:
        """Count the parts that the `other` has."""
        self._sums += other._sums
        self._sky |= other._sky

    def apply(self, table: Table) -> None:
        """Give rows that were read the columns ``c1`` and ``c2``, unless they have their own."""
        if self._sky.sum() < LEAST_AREA or {"c1", "c2"} & set(table.colnames):
            return
        index = self._preset.bin_index(table)
        weight, e1, e2 = self._sums
        weight = np.where(weight > 0, weight, 1)
        table.add_columns(
            [(e1 / weight)[index], (e2 / weight)[index]], names=["c1", "c2"], copy=False
        )
