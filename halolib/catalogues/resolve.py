"""RESOLVE (Kannappan and the RESOLVE team): nearby groups with star formation rates."""

from astropy.table import Table

from halolib.catalogues.download import fetch
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_galaxies

#: RESOLVE-A and RESOLVE-B, which crosses RA = 0.
RESOLVE_FOOTPRINT = Footprint([(131.25, 236.25, 0, 5), (330, 45, -1.25, 1.25)])
#: Our names for RESOLVE's columns.
RESOLVE_COLUMNS = {
    "group_id": "grp",
    "ra": "radeg",
    "dec": "dedeg",
    "mag": "rmag",
    "log_stellar_mass": "logmstar",
    "sfr": "sfr_nuv_wise",
}


def resolve_galaxies() -> Table:
    """The 2,286 galaxies of a 2018 working copy of RESOLVE.

    Returns
    -------
    astropy.table.Table
        As from `read_galaxies`, with ``sfr`` in Msun/yr. A lone galaxy is a group of one.
    """
    table = read_galaxies(fetch("resolve", "RESOLVE_liveJune2018.csv"), RESOLVE_COLUMNS)
    table.keep_columns(["name", "cz", "z", *RESOLVE_COLUMNS])
    return table
