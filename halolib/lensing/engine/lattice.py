"""Expansions of a likelihood on a lattice of parameters, which many sets of data can share.

Expanding ln L about some parameters is slow, but most of the work does not depend on the data. So
each climb uses the quadratic from the nearest point of a lattice, and points are kept once made.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from halolib.arrays import Array
from halolib.lensing.engine.newton import Expansion, maximise

# A Newton step of h dex misses by about 2h². Points 0.3√σ apart make that about 0.02σ.
_SPACING = 0.3
_WIDEST_ERROR = 0.3
# A peak that is this many times sharper than the lattice was made for is climbed exactly.
_SHARPER = 8
# A climb takes its last step once ln L is this near the peak.
_TOLERANCE = 0.05


class Lattice:
    """Points about `origin`, as close as the Fisher matrix there asks. At most `size` are kept.

    `about` takes parameters to a function that takes data to their `Expansion`.
    """

    def __init__(
        self,
        about: Callable[[Array], Callable[[Array], Expansion]],
        origin: Array,
        axes: Array,
        fisher: Array,
        size: int,
    ) -> None:
        self._arguments = about, origin, axes, fisher, size
        self._about, self.origin, self.axes = about, origin, axes
        curvature, directions = np.linalg.eigh(axes.T @ fisher @ axes)
        errors = np.maximum(curvature, _WIDEST_ERROR**-2) ** -0.5
        self._steps = axes @ directions * (_SPACING * np.sqrt(errors))
        self._sharpest = _SHARPER * np.max(curvature * _SPACING**2 * errors)
        self._to_steps = np.linalg.inv(self._steps)
        steps = self._steps  # A cache that held `self` would outlive its calibration.
        self._at = functools.lru_cache(size)(lambda point: about(origin + steps @ point))

    def __reduce__(self) -> tuple[Any, ...]:
        return Lattice, self._arguments  # another process makes its own points

    def climb(self, data: Array) -> tuple[Array, float, Array]:
        """The peak nearest the origin, with its height above the origin and H there."""
        expansion_at = functools.cache(lambda point: self._at(point)(data))

        def objective(values: Array) -> Expansion:
            place = self._to_steps @ (values - self.origin)
            height, gradient, hessian = expansion_at(tuple(place.round()))
            away = self._steps @ (place - place.round())
            fall = hessian @ away
            return height + (gradient - fall / 2) @ away, gradient - fall, hessian

        best, height, hessian = maximise(objective, self.origin, self.axes, _TOLERANCE)
        _, gradient, curvature = objective(best)
        if not self._is_peak(gradient, curvature):  # ln L bends too sharply here for the lattice
            best, height, hessian = maximise(
                lambda values: self._about(values)(data), best, self.axes, _TOLERANCE
            )
        return best, height - objective(self.origin)[0], hessian

    def _is_peak(self, gradient: Array, hessian: Array) -> bool:
        curvature, directions = np.linalg.eigh(self._steps.T @ hessian @ self._steps)
        slope = gradient @ self._steps @ directions
        at_top = curvature[0] > 0 and np.sum(slope**2 / curvature) < 2 * _TOLERANCE
        return bool(at_top and curvature[-1] < self._sharpest)
