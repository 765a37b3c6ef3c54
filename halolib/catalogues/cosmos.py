"""Hubble shapes (Schrabback et al. 2010) behind the X-ray groups of COSMOS (George et al. 2011)."""

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from astropy.io import fits
from astropy.table import Table

from halolib.catalogues.download import fetch
from halolib.catalogues.files import load_table
from halolib.catalogues.footprint import Footprint
from halolib.catalogues.readers import read_lenses
from halolib.catalogues.sources import read_sources
from halolib.errors import InputError

#: The cosmology of the group catalogue's luminosities and masses.
COSMOS_COSMOLOGY = FlatLambdaCDM(H0=72, Om0=0.258)
#: A box inside the ragged edge of the Hubble mosaic, in which to draw random centres.
COSMOS_FOOTPRINT = Footprint([(149.52, 150.72, 1.65, 2.81)])

_BRIGHT_SOURCES = 165_159
_CENTRES = {"galaxy": ("RA_MMGGS", "DEC_MMGGS"), "xray": ("ra", "dec")}


def cosmos_sources() -> Table:
    """417,117 calibrated reduced shears, with relative weights, as `read_sources` gives them.

    Returns
    -------
    astropy.table.Table
        No source has its own redshift. ``z_bin`` is 0 for the bright ones, which follow a
        histogram of photometric redshifts (Ilbert et al. 2009), and 1 for the faint ones.
    """
    files = {"ra": "ra", "dec": "dec", "e1": "e1", "e2": "e2", "weight": "nhweight_int"}
    table = Table({name: fits.getdata(fetch("cosmos", f"{files[name]}.fits")) for name in files})
    table["z_bin"] = np.arange(len(table)) >= _BRIGHT_SOURCES
    # Each histogram gives lower edges of bins 0.1 wide, and a last row that only closes its range.
    parts = [np.loadtxt(fetch("cosmos", f"nofz_I_lrg0_{part}"))[:-1] for part in range(1, 6)]
    bright = np.concatenate(parts) + np.array([0.05, 0])
    faint = np.loadtxt(fetch("cosmos", "cosmos_zdist_faint_w1.asc"))
    nz = [Table(rows, names=("z", "n")) for rows in (bright, faint)]
    return read_sources(table, kind="shear", x_axis="west", nz=nz)


def cosmos_lenses(centre: str = "galaxy") -> Table:
    """The 129 clean X-ray groups of COSMOS.

    Parameters
    ----------
    centre : {"galaxy", "xray"}
        Whether ``ra`` and ``dec`` are those of the central galaxy or of the X-ray emission.

    Returns
    -------
    astropy.table.Table
        The proxies are ``log_lx`` (erg/s at 0.1–2.4 keV), ``log_lx_scaled`` (L_X/E(z)),
        ``n_members`` and ``log_central_stellar_mass`` (Msun). ``log_m200c_xray`` is the catalogue's
        own mass, from L_X. There are no velocities and no ``r50``, so use `Cuts.annulus`.
        ``ra_xray`` and ``dec_xray`` are there with either centre.
    """
    if centre not in _CENTRES:
        raise InputError(f"`centre` must be 'galaxy' or 'xray', not {centre!r}.")
    groups = load_table(fetch("cosmos", "xgroups.tbl"))
    groups = groups[groups["FLAG_INCLUDE"] == 1]
    names = {
        "group_id": "GROUP_ID",
        **dict(zip(("ra", "dec"), _CENTRES[centre], strict=True)),
        "ra_xray": "ra",
        "dec_xray": "dec",
        "z": "REDSHIFT",
        "n_members": "NMEM",
        "log_lx": "LX",
        "log_lx_scaled": "LX_SCALE",
        "log_central_stellar_mass": "SM_MMGGS",
        "log_m200c_xray": "M200C",
    }
    table = Table({ours: groups[theirs].data for ours, theirs in names.items()})
    table.meta["cosmology"] = COSMOS_COSMOLOGY
    return read_lenses(table)
