"""Noise measured from the data: the scatter of the shapes, and a bootstrap over the sky."""

import warnings
from dataclasses import dataclass

import numpy as np

from halolib.arrays import Array
from halolib.catalogues.response import SourceArrays
from halolib.errors import HalolibWarning, InputError
from halolib.seeds import random_stream


@dataclass(frozen=True)
class NoiseSums:
    """Σw²|e|²/2, Σw and Σw² over some sources, and whether their weights are only relative."""

    measured: float = 0.0
    implied: float = 0.0
    squares: float = 0.0
    relative: bool = False

    @classmethod
    def of(cls, sources: SourceArrays) -> "NoiseSums":
        """The sums for one chunk."""
        square = sources.weight**2
        measured = np.sum(square * (sources.e1**2 + sources.e2**2)) / 2
        return cls(measured, sources.weight.sum(), square.sum(), sources.relative_weights)

    def __add__(self, other: "NoiseSums") -> "NoiseSums":
        return NoiseSums(
            self.measured + other.measured,
            self.implied + other.implied,
            self.squares + other.squares,
            self.relative or other.relative,
        )

    def ratio(self, lensed_share: float = 0.0) -> float:
        """The variance of the shapes over the variance that their weights imply.

        Relative weights imply nothing, so it is measured. A stated noise is believed, unless the
        shapes scatter more than chance and the `lensed_share` of their variance explain. Less
        scatter is let pass, so that a model's shapes, which have none, keep the survey's errors.
        """
        ratio = float(self.measured / self.implied)
        chance = np.sqrt(self.squares) / self.implied
        if self.relative:
            return ratio
        ratio *= 1 - lensed_share
        if ratio < 1.05 + 4 * chance:
            return 1.0
        if ratio > 1.2:
            message = (
                f"The shapes scatter {ratio**0.5:.2g} times as much as shape_noise and sigma_e "
                "say. Errors and significances use the measured scatter. Check those two values."
            )
            warnings.warn(message, HalolibWarning, stacklevel=4)
        return ratio


def bootstrap_error(vectors: Array, signal: Array, norm: Array, patches: int, seed: int) -> Array:
    """The scatter of Σ`signal`/Σ`norm` when patches of lenses are drawn with replacement."""
    if not 2 <= patches <= len(vectors):
        raise InputError(
            f"A bootstrap needs at least 2 patches, and no more than the {len(vectors)} lenses."
        )
    parts = [np.arange(len(vectors))]
    while len(parts) < patches:  # halve the largest patch across its longest side
        part = parts.pop(0)
        along = vectors[part, np.ptp(vectors[part], axis=0).argmax()]
        parts = sorted([*parts, *np.array_split(part[along.argsort()], 2)], key=len, reverse=True)
    signal = np.array([signal[part].sum(axis=0) for part in parts])
    norm = np.array([norm[part].sum(axis=0) for part in parts])
    draws = random_stream(seed, "bootstrap").multinomial(
        patches, np.full(patches, 1 / patches), 2000
    )
    return np.ma.divide(draws @ signal, draws @ norm).std(axis=0) * np.sqrt(patches / (patches - 1))
