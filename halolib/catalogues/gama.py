"""The GAMA galaxy group catalogue, G3C v10 (Robotham et al. 2011; GAMA DR4)."""

import numpy as np
from astropy.table import MaskedColumn, Table

from halolib.catalogues.columns import floats
from halolib.catalogues.download import fetch
from halolib.catalogues.files import load_table
from halolib.catalogues.readers import read_galaxies

#: Each field lies within a few degrees of the hour of RA in its name.
_FIELDS = np.array(["G02", "G09", "G12", "G15"])


def gama_galaxies() -> Table:
    """GAMA's 204,110 galaxies with r < 19.8, as `read_galaxies` gives them.

    Returns
    -------
    astropy.table.Table
        ``group_id`` is masked for galaxies in no group, ``velocity_error`` is GAMA's ``SigErr``
        in km/s, ``mag`` its Petrosian r, and ``field`` is G02, G09, G12 or G15. Of GAMA's other
        columns, ``CATAID`` and the ranks from its centres are kept.
    """
    table = read_galaxies(fetch("gama", "gama_group_galaxies.csv"))
    ranks = ["RankIterCen", "RankBCG", "RankCen"]
    table.keep_columns(["CATAID", "group_id", "ra", "dec", "z", "mag", "velocity_error", *ranks])
    table["field"] = _field(table, "ra")
    return read_galaxies(_mask_nulls(table))


def gama_groups() -> Table:
    """GAMA's own table of 26,194 groups.

    Returns
    -------
    astropy.table.Table
        With GAMA's own names and units (h = 1, Ωm = 0.25), a ``field``, and −999 masked.
    """
    table = load_table(fetch("gama", "GAMA_GROUPS_V10.csv"))
    del table["URL_IMG"]
    table["field"] = _field(table, "IterCenRA")
    return _mask_nulls(table)


def _field(table: Table, ra: str) -> np.ndarray:
    return _FIELDS[np.digitize(floats(table, ra), [90, 160, 200])]


def _mask_nulls(table: Table) -> Table:
    for name in table.colnames:
        if table[name].dtype.kind in "if" and (null := np.asarray(table[name]) == -999).any():
            table[name] = MaskedColumn(table[name], mask=null)
    return table
