"""Van Kempen et al.'s mass formulae, and the rival forms of the virial correction.

The parameters may be columns with a row for each walker, which gives a row of masses for each.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from halolib.arrays import Array
from halolib.cosmology import G

Parameters = Mapping[str, Any]

#: Dispersions below this, in km/s, are raised to it: the formulae have no useful limit at 0.
SIGMA_FLOOR = 1.0

#: Each form of the correction as a function of t = ln(limit / value) and of its index n < 0.
#: With x = value / limit, the first four are xⁿ − 1, exp[n (x − 1)] − 1, x⁻² − 1 and 1 − x below
#: the limit and 0 above it. The last two are 1 / (1 + exp[−n (x − 1)]) and 1 / (1 + x⁻ⁿ).
FORMS: dict[str, Callable[[Array, Any], Array]] = {
    "power law": lambda t, n: np.exp(-n * np.maximum(t, 0)) - 1,
    "exponential": lambda t, n: np.exp(n * (np.exp(-np.maximum(t, 0)) - 1)) - 1,
    "inverse square": lambda t, n: np.exp(2 * np.maximum(t, 0)) - 1,
    "linear": lambda t, n: 1 - np.exp(-np.maximum(t, 0)),
    "logistic": lambda t, n: (1 + np.tanh(n * (np.exp(-t) - 1) / 2)) / 2,
    "sigmoid": lambda t, n: (1 - np.tanh(n * t / 2)) / 2,
}


def virial_coefficient(
    sigma_v: Array, r_max: Array, parameters: Parameters, form: str = "power law"
) -> Array:
    """Eq. 7–9: A = 5/3 + α f(σ/σ_lim; n₁) + β f(R/R_lim; n₂), for σ in km/s and R in Mpc.

    Parameters
    ----------
    sigma_v, r_max : numpy.ndarray
        σ and R.
    parameters : dict
        alpha, sigma_lim, beta and r_lim, and n1 and n2 if the form f has an index.
    form : str
        A key of `FORMS`.

    Returns
    -------
    numpy.ndarray
        A.
    """
    p, f = parameters, FORMS[form]
    slow = p["alpha"] * f(np.log(p["sigma_lim"]) - np.log(sigma_v), p.get("n1"))
    compact = p["beta"] * f(np.log(p["r_lim"]) - np.log(r_max), p.get("n2"))
    return 5 / 3 + slow + compact


def log_virial_mass(sigma_v: Array, r_max: Array, coefficient: Array | float = 5 / 3) -> Array:
    """Eq. 3 and 6: log(A σ² R / G) in Msun, for σ in km/s and R in physical Mpc."""
    return np.log10(coefficient) + np.log10(sigma_v**2 * r_max / G)


def log_top3_mass(log_stellar_mass: Array, parameters: Parameters) -> Array:
    """Eq. 11: M = A S [(S/M_A)^β + (S/M_A)^γ], where S is the summed stellar mass in Msun.

    Parameters
    ----------
    log_stellar_mass : numpy.ndarray
        log S.
    parameters : dict
        amplitude (A), log_m_a, beta (which rules at high mass) and gamma.

    Returns
    -------
    numpy.ndarray
        log M, in log Msun.
    """
    p = parameters
    x = (log_stellar_mass - p["log_m_a"]) * 2.302585092994046  # ln 10, keeping the precision of x
    bracket = np.exp(p["beta"] * x) + np.exp(p["gamma"] * x)
    return log_stellar_mass + np.log10(p["amplitude"] * bracket)
