"""The columns of a table of groups: what each means, and how it scales with h."""

import json
from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Column, MaskedColumn, Table
from numpy.typing import ArrayLike, NDArray

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.files import META_KEYWORD
from halolib.errors import InputError
from halolib.published.units import H_POWERS, to_paper

DESCRIPTIONS = {
    "n_members": "Multiplicity",
    "ra": "Iterative centre",
    "dec": "Iterative centre",
    "z": "Median redshift",
    "sigma_v": "Gapper dispersion with sqrt(N/(N-1)), errors not removed",
    "sigma_v_corrected": "The same with the rms velocity error removed; 0 if that is larger",
    "r50": "Median comoving separation from the iterative centre",
    "r_max": "Largest physical separation from the median centre",
    "luminosity": "Total luminosity, corrected for the flux limit",
    "multiplicity_volume": "Multiplicity over the survey's mean comoving density",
    "log_mass_dynamical": "G3C dynamical mass, log Msun, close to M200m",
    "log_mass_luminosity": "G3C luminosity mass, log Msun, close to M200m",
    "log_mass_guess": "The luminosity mass, as the M200m that sets the lensing cuts",
    "log_central_stellar_mass": "Stellar mass of the iterative central galaxy, log Msun",
    "log_top3_stellar_mass": "Sum of the three largest stellar masses, log Msun",
    "n_stellar_masses": "Members that have a stellar mass",
    "central_row": "Row of the iterative central galaxy in the table that read_galaxies gives",
}
UNITS = {
    "sigma_v": u.km / u.s,
    "sigma_v_corrected": u.km / u.s,
    "r50": u.Mpc,
    "r_max": u.Mpc,
    "luminosity": u.Lsun,
    "multiplicity_volume": u.Mpc**3,
} | {
    axis + centre: u.deg
    for axis in ("ra", "dec")
    for centre in ("", "_brightest", "_light", "_median")
}


def log10(values: ArrayLike) -> Array:
    """The logarithm, or NaN where there is none."""
    values = np.asarray(values, float)
    return np.log10(np.where(values > 0, values, np.nan))


def masked(values: NDArray, unit: u.Unit | None = None, description: str | None = None) -> Column:
    """A column that is masked wherever `values` is NaN."""
    missing = np.isnan(values)
    if not missing.any():
        return Column(values, unit=unit, description=description)
    return MaskedColumn(values, mask=missing, unit=unit, description=description, fill_value=np.nan)


def metadata(groups: Table) -> dict[str, Any]:
    """A table's `meta` with lower-case keys, even if astropy has read it from our FITS file."""
    meta = {**json.loads(groups.meta.get(META_KEYWORD, "{}")), **groups.meta}
    return {str(key).lower(): value for key, value in meta.items()}


def cosmology_metadata(cosmology: FLRW) -> dict[str, Any]:
    """The entries of `meta` that `cosmology_of` reads."""
    return {"cosmology": cosmology, "H0": float(cosmology.H0.value), "Om0": float(cosmology.Om0)}


def property_at_h(groups: Table, name: str, h: float, cosmology: FLRW) -> Array:
    """The column `name`, measured in `cosmology`, as it would be at another `h`.

    Observed stellar masses scale as h⁻². Those of a simulation scale as h⁻¹ (Van Kempen's
    Eq. 12); say so with ``meta["stellar_masses"] = "simulated"``.
    """
    quantity = name
    if name.endswith("stellar_mass"):
        origin = metadata(groups).get("stellar_masses", "observed")
        if origin not in ("observed", "simulated"):
            raise InputError(f"Stellar masses are 'observed' or 'simulated', not {origin!r}.")
        quantity = "log_mass" if origin == "simulated" else name
    values = floats(groups, name, default=np.nan)
    return to_paper(values, quantity, cosmology, h) if quantity in H_POWERS else values
