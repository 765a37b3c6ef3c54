"""What a fit may vary besides the masses, and what is believed of its parameters beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import astropy.units as u
import numpy as np

from halolib.arrays import Array
from halolib.errors import InputError


@dataclass(frozen=True)
class Term:
    """A property of the haloes, with one value for all lenses, that a fit can free or fix.

    It is fitted as `parameter`, which begins at `start` and stays between `low` and `high`.
    """

    parameter: str
    start: float
    low: float
    high: float
    unit: u.UnitBase = u.one

    def value(self, parameter: Array) -> Array:
        """The property itself."""
        return 10**parameter if self.parameter.startswith("log_") else parameter


TERMS = {
    "concentration": Term("log_concentration", 0.7, 0, 1.5),
    "concentration_factor": Term("log_concentration_factor", 0, -0.7, 0.7),
    "central_mass": Term("log_central_mass", 11.5, 8, 14, u.Msun),
    "offset_share": Term("offset_share", 0.3, 0, 1),
    "offset_width": Term("log_offset_width", -0.8, -2, 0.3, u.Mpc),
}


def checked_terms(free: tuple[str, ...], fixed: Mapping[str, Any]) -> dict[str, float]:
    """The `fixed` terms in Msun and Mpc, if together with the `free` ones they make a halo."""
    named = [*free, *fixed]
    if not set(named) <= TERMS.keys() or len(set(named)) < len(named):
        raise InputError(f"A fit can free or fix each of {list(TERMS)} once, not {named}.")
    if ("offset_share" in named) != ("offset_width" in named):
        raise InputError("Offset centres need both offset_share and offset_width, free or fixed.")
    if {"concentration", "concentration_factor"} <= set(named):
        raise InputError("Give the concentration or a factor on Duffy's, not both.")
    values = {}
    for name, given in fixed.items():
        term, quantity = TERMS[name], u.Quantity(given)
        if quantity.unit != u.one and not quantity.unit.is_equivalent(term.unit):
            raise InputError(f"{name} cannot be in {quantity.unit}.")
        value = u.Quantity(given, term.unit).value
        low, high = term.value(np.array([term.low, term.high]))
        low = low / 100 if name == "offset_width" else low
        if np.ndim(value) or not low <= value <= high:
            raise InputError(
                f"{name} must be one number from {low:.3g} to {high:.3g} {term.unit}".strip()
                + f", not {given}."
            )
        values[name] = float(value)
    return values


def checked_priors(priors: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """The `priors`, if each is a frozen SciPy distribution on one of the parameters `names`."""
    for name, prior in priors.items():
        if name not in names:
            raise InputError(f"There is a prior on {name!r}, but the parameters are {list(names)}.")
        if not (hasattr(prior, "dist") and hasattr(prior, "logpdf")):
            raise InputError(
                f"The prior on {name!r} must be a continuous SciPy distribution, such as "
                "scipy.stats.norm(0.6, 0.15) or scipy.stats.uniform(0, 1)."
            )
    return dict(priors)


def expand_prior(prior: Any, value: float) -> tuple[float, float, float]:
    """ln p, its slope, and minus its second derivative, at or just inside `value`."""
    step = 1e-3 * float(np.ptp(prior.ppf([0.25, 0.75])))
    low, high = prior.support()
    middle = np.clip(value, low + 2 * step, high - 2 * step)
    below, at, above = prior.logpdf(middle + step * np.array([-1, 0, 1]))
    return at, (above - below) / (2 * step), (2 * at - above - below) / step**2
