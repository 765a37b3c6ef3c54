"""A table of groups' properties as an input: from `measure_groups`, a paper, or GAMA."""

from typing import Any

import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.table import Table

from halolib.catalogues.cleaning import ColumnMap, clean, load_columns
from halolib.catalogues.columns import FIELDS, Field, floats, named
from halolib.cosmology import C_LIGHT, DEFAULT_COSMOLOGY, cosmology_of
from halolib.errors import InputError, advice
from halolib.groups.formulae import SIGMA_FLOOR
from halolib.groups.schema import UNITS, cosmology_metadata, masked
from halolib.published.units import from_paper

_DISPERSION = Field(0, 1e5, u.km / u.s, hint="It must be in km/s.", suspects=(9999,))
_LIMITS = {
    **{name: FIELDS[name] for name in ("n_members", "z", "r50", "luminosity")},
    "sigma_v": _DISPERSION,
    "sigma_v_corrected": _DISPERSION,
    "r_max": Field(0, 100, u.Mpc, hint="It must be in Mpc: is it in kpc or arcseconds?"),
    "log_top3_stellar_mass": Field(3, 14, hint=FIELDS["log_stellar_mass"].hint),
}
#: Any one of these gives a mass.
WEIGHABLE = ("sigma_v", "sigma_v_corrected", "log_top3_stellar_mass", "luminosity")
#: Our names for the columns of GAMA's own table of groups, which is for h = 1.
GAMA_COLUMNS = {
    "group_id": "GroupID",
    "n_members": "Nfof",
    "ra": "IterCenRA",
    "dec": "IterCenDec",
    "z": "Zfof",
    "sigma_v": "VelDispRaw",
    "sigma_v_corrected": "VelDisp",
    "r50": "Rad50",
    "luminosity": "TotFluxProxy",
}


def read_groups(
    source: Any,
    columns: ColumnMap | None = None,
    *,
    table: str | int | None = None,
    missing: Any = (),
    cosmology: FLRW | None = None,
) -> Table:
    """Read a table that has a row for each group, and check its properties.

    Parameters
    ----------
    source : path, Table or DataFrame
        It needs one of `sigma_v` (km/s), `log_top3_stellar_mass` (log Msun) and `luminosity`
        (Lsun), and may have any other column of `measure_groups`. GAMA's own table of groups is
        known by its columns, and converted from h = 1.
    columns : dict, optional
        Our names to those in the table, such as ``{"sigma_v": "sigma_los"}``.
    table, missing : optional
        As for `read_galaxies`.
    cosmology : astropy.cosmology.FLRW, optional
        That of its radii, luminosities and stellar masses, if the table does not say and it is not
        the default.

    Returns
    -------
    astropy.table.Table
        With our names, impossible values masked, and the cosmology in `meta`.

    Examples
    --------
    >>> read_groups(Table({"disp": [450.0, -999]}), {"sigma_v": "disp"})["sigma_v"].tolist()
    [450.0, None]
    """
    groups, _ = load_columns(
        source, (*_LIMITS, "cz"), columns, table=table, missing=missing, cosmology=cosmology
    )
    given, cosmology = cosmology, cosmology_of(groups, cosmology or DEFAULT_COSMOLOGY)
    if given is not None and not np.isclose(given.h, cosmology.h):
        raise InputError(
            f"These groups were measured at h = {cosmology.h:g}, not {given.h:g}. Leave the "
            "cosmology out, or measure the groups again from their galaxies in the one you want."
        )
    if {"Zfof", "Rad50", "VelDisp"} <= set(groups.colnames):
        _add_gama_columns(groups, cosmology)
    if not set(WEIGHABLE) & set(groups.colnames):
        raise InputError(
            f"A table of groups needs one of the columns {', '.join(WEIGHABLE)}, and this has "
            f"{', '.join(groups.colnames)}. Name yours, as in "
            f"{advice('columns', {'sigma_v': 'NAME'})}. If these are galaxies, they need "
            "measure_groups first."
        )
    if "cz" in groups.colnames and "z" not in groups.colnames:
        clean(groups, "cz")
        groups["z"] = masked(floats(groups, "cz") / C_LIGHT)
    # From measure_groups, a huge dispersion or radius is no slip of units: it marks a bad group.
    measured = "n_core" in groups.colnames
    trusted = ("sigma_v", "sigma_v_corrected", "r_max", "r50") if measured else ()
    for name, limits in _LIMITS.items():
        if name in groups.colnames and name not in trusted:
            clean(groups, name, limits)
    dispersions = floats(groups, "sigma_v", default=np.nan)
    if np.any(dispersions > SIGMA_FLOOR) and np.nanmax(dispersions) < 4:
        raise InputError(
            f"Column {named(groups, 'sigma_v')} never reaches 4. It must be a dispersion in km/s, "
            "not its logarithm."
        )
    groups.meta.update(cosmology_metadata(cosmology))
    return groups


def _add_gama_columns(groups: Table, cosmology: FLRW) -> None:
    for ours, theirs in GAMA_COLUMNS.items():
        if ours in groups.colnames or theirs not in groups.colnames:
            continue
        if ours in ("r50", "luminosity"):
            values = floats(groups, theirs)
            values = from_paper(np.where(values >= 0, values, np.nan), ours, cosmology)
            groups[ours] = masked(values, UNITS[ours])
        else:
            groups[ours] = groups[theirs]
