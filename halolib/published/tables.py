"""Numbers from the literature, kept with their citation, h and mass definition."""

from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.paths import resource
from halolib.published.units import from_paper


def published_table(name: str) -> Table:
    """The packaged table ``data/<name>.ecsv``. Its ``meta`` holds the file's header."""
    return Table.read(resource("data", f"{name}.ecsv"), format="ascii.ecsv", encoding="utf-8")


def published_curve(name: str, cosmology: FLRW) -> Table:
    """A published mass function, or its parameters, moved to the cosmology's h.

    `name` is "baldry2012_smf", "driver2022_smf", "driver2022_hmf" or "driver2022_hmf_fits".
    """
    table = published_table(name).copy()
    mass = "log_stellar_mass" if name.endswith("smf") else "log_mass"
    for column in table.colnames:
        if column in ("log_mass", "log_m_star"):
            table[column] = from_paper(table[column], mass, cosmology, table.meta["h"])
        elif column in ("log_phi", "log_phi_raw", "log_phi_star"):
            table[column] = from_paper(table[column], "log_phi", cosmology, table.meta["h"])
    table.meta["h"] = float(cosmology.h)
    return table
