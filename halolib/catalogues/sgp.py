"""2dFGRS and GAMA redshifts around the Southern Galactic Pole, with WISE W1 magnitudes."""

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from halolib.arrays import Array
from halolib.catalogues.columns import floats
from halolib.catalogues.download import fetch
from halolib.catalogues.files import load_table
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_galaxies
from halolib.catalogues.sky import separation, unit_vectors
from halolib.cosmology import DEFAULT_COSMOLOGY, distance_modulus

SGP_FOOTPRINT = Footprint([(340, 26, -35.3, -25.8)])
#: The Sun's absolute Vega magnitude in W1.
SUN_W1 = 3.24


def w1_log_stellar_mass(absolute_magnitude: ArrayLike) -> Array:
    """log M* in Msun from an absolute Vega W1 magnitude: a cubic in x = −0.4 (M − 3.24)."""
    x = -0.4 * (np.asarray(absolute_magnitude, float) - SUN_W1)
    return np.polyval([0.01593, -0.43857, 5.00155, -12.62185], x)


def sgp_galaxies() -> Table:
    """24,732 galaxies at z < 0.1 around the Southern Galactic Pole, in a field across RA = 0.

    Returns
    -------
    astropy.table.Table
        As from `read_galaxies`, with no groups. ``mag`` is W1 (Vega) from the nearest match, and
        ``log_stellar_mass`` follows from it at H0 = 70, with no k-correction. Both are masked
        where WISE has no match or an error above 1 mag.
    """
    parent = load_table(fetch("sgp", "Kids_S_hemispec_no_dupes_updated.fits"))
    wise = load_table(fetch("sgp", "WISE-SGP_redshifts_w1mags.fits"))
    ids, names = np.asarray(parent["index"]).astype(str), np.strings.strip(wise["idname"].data)
    usable = np.isin(names, ids) & (wise["eW1"] < 1)
    wise, order = wise[usable], np.argsort(ids)
    row = order[np.searchsorted(ids, names[usable], sorter=order)]

    ra, dec, z = (floats(parent, name) for name in ("RA", "Dec", "z_helio"))
    matches = unit_vectors(floats(wise, "ra"), floats(wise, "dec"))
    by_distance = np.argsort(separation(unit_vectors(ra, dec)[row], matches))
    nearest = by_distance[np.unique(row[by_distance], return_index=True)[1]]
    mag = np.full(len(parent), np.nan)
    mag[row[nearest]] = floats(wise, "W1")[nearest]
    mass = w1_log_stellar_mass(mag - distance_modulus(z, DEFAULT_COSMOLOGY))
    galaxies = Table({"galaxy_id": parent["index"].astype(int), "ra": ra, "dec": dec, "z": z})
    galaxies["mag"], galaxies["log_stellar_mass"] = mag, mass
    return read_galaxies(galaxies, need_groups=False)
