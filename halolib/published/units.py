"""The one place where a paper's h becomes ours, and ours the paper's."""

import numpy as np
from astropy.cosmology import FLRW
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.cosmology import from_h_units
from halolib.errors import InputError

#: The power of h in each quantity. One whose name begins with ``log_`` is a logarithm.
H_POWERS = {
    "length": -1,
    "log_mass": -1,
    "log_stellar_mass": -2,
    "luminosity": -2,
    "mass_to_light": 1,
    "delta_sigma": 1,
    "log_phi": 3,
    # The columns of a table of groups.
    "z": 0,
    "sigma_v_corrected": 0,
    "r50": -1,
    "r_max": -1,
    "multiplicity_volume": -3,
    "log_mass_dynamical": -1,
    "log_mass_luminosity": -1,
    "log_central_stellar_mass": -2,
    "log_top3_stellar_mass": -2,
}


def from_paper(values: ArrayLike, quantity: str, cosmology: FLRW, h: float = 1.0) -> Array:
    """Convert values that were published at `h` to the cosmology's own h.

    Parameters
    ----------
    values : array_like
        In the paper's units, such as log(Msun/h) or Mpc/h.
    quantity : str
        What they are: "log_mass", "log_stellar_mass", "length", "luminosity", "mass_to_light",
        "delta_sigma", "log_phi", or the name of a column of `measure_groups`.
    cosmology : astropy.cosmology.FLRW
        Ours.
    h : float
        The paper's. It is 1 where the units carry an h.

    Returns
    -------
    numpy.ndarray
        The values in Msun, Mpc and Lsun, with no factor of h.

    Examples
    --------
    >>> from halolib.cosmology import DEFAULT_COSMOLOGY
    >>> print(f"{from_paper(13.48, 'log_mass', DEFAULT_COSMOLOGY):.2f}")
    13.63
    """
    return _scaled(values, quantity, from_h_units(1, _power(quantity), cosmology, h))


def to_paper(values: ArrayLike, quantity: str, cosmology: FLRW, h: float = 1.0) -> Array:
    """Convert our values to those that a paper would print: the inverse of `from_paper`.

    Parameters
    ----------
    values : array_like
        In Msun, Mpc and Lsun, with no factor of h.
    quantity : str
        What they are, as for `from_paper`.
    cosmology : astropy.cosmology.FLRW
        The one in which they were measured.
    h : float
        The paper's. It is 1 where the units carry an h.

    Returns
    -------
    numpy.ndarray
        The values in the paper's units.
    """
    return _scaled(values, quantity, from_h_units(1, -_power(quantity), cosmology, h))


def _power(quantity: str) -> int:
    if quantity not in H_POWERS:
        raise InputError(f"The quantities are {', '.join(H_POWERS)}, not {quantity!r}.")
    return H_POWERS[quantity]


def _scaled(values: ArrayLike, quantity: str, factor: Array) -> Array:
    values = np.asarray(values, float)
    return values + np.log10(factor) if quantity.startswith("log_") else values * factor
