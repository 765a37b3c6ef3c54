"""A halo with a density profile of the user's own."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.errors import InputError
from halolib.lensing.engine.projection import ProfileTable
from halolib.lensing.nfw import NFW

#: The values of ln(r/rₛ) at which a density is kept.
_LOG_X = np.linspace(-24, 24, 1537)
_TINY = 1e-200


@dataclass(frozen=True)
class CustomHalo(NFW):
    """A halo of any one shape, which goes wherever `NFW` does. Make it with `from_density`."""

    log_density: tuple[float, ...] = field(default=(), repr=False)

    @classmethod
    def from_density(
        cls,
        density: Callable[[Array], ArrayLike],
        definition: str = "200m",
        concentration: float | None = None,
    ) -> "CustomHalo":
        """A halo whose density is proportional to `density`.

        Parameters
        ----------
        density : callable
            Takes an array of x = r/rₛ to the density in three dimensions, in any unit. Each
            halo's mass sets its amplitude, and rₛ is its radius over its concentration.
        definition, concentration
            As for `NFW`.

        Returns
        -------
        CustomHalo

        Examples
        --------
        >>> hernquist = CustomHalo.from_density(lambda x: 1 / (x * (1 + x) ** 3), "200c", 4)
        >>> print(f"{hernquist.excess_surface_density(0.5, 14, 0.2):.1f}")
        83.7 solMass / pc2
        """
        with np.errstate(over="ignore", under="ignore"):
            values = np.asarray(density(np.exp(_LOG_X)), float)
        if values.shape != _LOG_X.shape or not np.all((values >= 0) & np.isfinite(values)):
            raise InputError("The density must give a finite number, 0 or more, for each x > 0.")
        at_scale = values[len(values) // 2]
        log = np.log(np.maximum(values / max(at_scale, _TINY), _TINY))
        if not at_scale or log[0] + 3 * _LOG_X[0] > -7 or log[-1] + _LOG_X[-1] > -7:
            raise InputError(
                "The density must be positive at x = 1, rise more slowly than 1/x³ towards the "
                "centre, and fall faster than 1/x far from it."
            )
        return cls(definition, concentration, tuple(log.tolist()))

    @functools.cached_property
    def table(self) -> ProfileTable:
        """The projected profile in units of 2ρₛrₛ, against r/rₛ."""
        from scipy.interpolate import CubicSpline

        # Along the line of sight r = x cosh t, so f = x ∫ ρ(x cosh t) cosh t dt.
        log_x, step = _LOG_X[::2], 0.04
        log_cosh = np.log(np.cosh(np.arange(step / 2, 48, step)))
        log_r = log_x[:, None] + log_cosh
        log_density = np.interp(log_r, _LOG_X, self.log_density, right=np.log(_TINY))
        f = CubicSpline(log_x, np.exp(log_density + log_r).sum(axis=1) * step)
        inside = CubicSpline(log_x, 2 * f(log_x) * np.exp(2 * log_x)).antiderivative()
        return ProfileTable.of(lambda x: (f(np.log(x)), inside(np.log(x)) / x**2 - f(np.log(x))))

    @functools.cached_property
    def _mass_within(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(_LOG_X, np.exp(self.log_density + 3 * _LOG_X)).antiderivative()

    def _enclosed(self, log_x: Array) -> Array:
        return self._mass_within(log_x)
