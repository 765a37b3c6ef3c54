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
    "n_core": "Members left by clipping at 2.8 sigma inside an iterated R200c: the core",
    "n_interlopers": "Members whose velocities are beyond the core's 2.8 sigma",
    "z_core": "Mean redshift of the core",
    "sigma_core": "Gapper dispersion of the core, errors removed down to half of it",
    "r_core": "Mean physical separation of the core from the iterative centre",
    "r_field": "Largest physical separation of any member from it, at the core's distance",
    "log_total_stellar_mass": "Summed over the core, log Msun",
    "log_heaviest_stellar_mass": "Largest in the core, log Msun",
    "log_lightest_stellar_mass": "Least in the core, log Msun",
    "luminosity_core": "Total luminosity of the core, corrected for the flux limit",
    "luminosity_brightest": "Luminosity of the core's brightest galaxy",
    "near_250": "Galaxies, members included, within 250 kpc (at H0 = 70) and 500 km/s",
    "near_500": "The same within 500 kpc and 1,000 km/s",
    "near_1000": "The same within 1 Mpc and 1,000 km/s",
    "near_2000": "The same within 2 Mpc and 1,500 km/s",
    "near_outsiders": "Those of near_1000 that are not members",
    "near_sigma": "Rms velocity of all galaxies within 1 Mpc and 2,000 km/s, about their mean",
    "near_velocity": "How far their mean velocity is from the core's",
    "near_offset": "How far the mean position of near_2000 is from the iterative centre",
    "near_weight_500": "Stellar mass, or else light, of near_500 over that of the heaviest member",
    "near_weight_1000": "The same for near_1000",
    "near_rival": "The same for the heaviest of near_outsiders",
    "near_volume": "Comoving volume for each galaxy of the catalogue, at the group's distance",
    "near_coverage": "Share of the rim and of the depth of near_2000 that the catalogue covers",
}
#: The quantity, as `published.to_paper` names it, that each of these columns scales as.
_SCALES_AS = {
    **dict.fromkeys(("r_core", "r_field", "near_offset"), "length"),
    **dict.fromkeys(("luminosity_core", "luminosity_brightest"), "luminosity"),
    "near_volume": "multiplicity_volume",
}
UNITS = {
    **dict.fromkeys(("sigma_core", "near_sigma", "near_velocity"), u.km / u.s),
    **dict.fromkeys(("r_core", "r_field", "near_offset"), u.Mpc),
    **dict.fromkeys(("luminosity_core", "luminosity_brightest"), u.Lsun),
    "sigma_v": u.km / u.s,
    "sigma_v_corrected": u.km / u.s,
    "r50": u.Mpc,
    "r_max": u.Mpc,
    "luminosity": u.Lsun,
    "multiplicity_volume": u.Mpc**3,
    "near_volume": u.Mpc**3,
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
    quantity = _SCALES_AS.get(name, name)
    if name.endswith("stellar_mass"):
        origin = metadata(groups).get("stellar_masses", "observed")
        if origin not in ("observed", "simulated"):
            raise InputError(f"Stellar masses are 'observed' or 'simulated', not {origin!r}.")
        quantity = "log_mass" if origin == "simulated" else "log_stellar_mass"
    values = floats(groups, name, default=np.nan)
    return to_paper(values, quantity, cosmology, h) if quantity in H_POWERS else values
