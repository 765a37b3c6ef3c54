"""The binned lensing masses of Han et al. (2015), Figs 3, 4, 7 and 10."""

import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.errors import InputError
from halolib.published.tables import published_table
from halolib.published.units import from_paper

#: What the published table calls each column of the groups.
PUBLISHED_BINS = {
    "luminosity": "L",
    "multiplicity_volume": "V",
    "log_central_stellar_mass": "Mstar_Ngt2",
    "sigma_v_corrected": "sigma",
    "r50": "R50",
    "log_mass_luminosity": "LumMass",
}


def han_binned_masses(proxy: str, cosmology: FLRW) -> Table:
    """The paper's ``log_m200m`` and its ``error`` in bins of a column of the groups.

    ``mean``, ``low`` and ``high`` place each bin, in that column's units for this `cosmology`.
    """
    if proxy not in PUBLISHED_BINS:
        raise InputError(f"The paper's bins are in {list(PUBLISHED_BINS)}, not {proxy!r}.")
    rows = published_table("han2015_binned_masses")
    rows, bins = rows[rows["proxy"] == PUBLISHED_BINS[proxy]], Table()
    for ours, theirs in {"mean": "x_mean", "low": "x_lo", "high": "x_hi"}.items():
        values = np.log10(rows[theirs]) if proxy.startswith("log_") else rows[theirs]
        bins[ours] = from_paper(values, proxy, cosmology)
    bins["log_m200m"] = from_paper(rows["logMh"], "log_mass", cosmology)
    bins["error"] = rows["logMh_err"].value
    return bins
