"""The semi-analytic model SAGE (Croton et al. 2016), run on mini-Millennium, at z = 0."""

import os
from pathlib import Path

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table, vstack

from halolib.catalogues.download import fetch
from halolib.catalogues.readers import read_galaxies
from halolib.catalogues.sky import offset
from halolib.cosmology import (
    C_LIGHT,
    angular_diameter_distance,
    comoving_distance,
    from_h_units,
    redshift_at_distance,
)
from halolib.errors import InputError

SAGE_COSMOLOGY = FlatLambdaCDM(H0=73, Om0=0.25)
#: The side of the periodic box in Mpc.
SAGE_BOX = 62.5 / 0.73

_RECORD = np.dtype(
    {
        "names": [
            *("Type", "GalaxyIndex", "CentralGalaxyIndex", "Pos", "Vel"),
            *("Mvir", "CentralMvir", "StellarMass", "SfrDisk", "SfrBulge"),
        ],
        "formats": ["<i4", "<i8", "<i8", "<3f4", "<3f4", *["<f4"] * 5],
        "offsets": [4, 8, 16, 56, 68, 96, 100, 124, 172, 176],
        "itemsize": 232,
    }
)


def read_sage(path: str | os.PathLike[str]) -> Table:
    """One binary output file, with SAGE's names and units: Mpc/h, km/s, 10¹⁰ Msun/h, Msun/yr."""
    size = Path(path).stat().st_size
    trees, galaxies = np.fromfile(path, "<i4", 2).tolist() if size >= 8 else (0, 0)
    start = 4 * (2 + trees)
    if min(trees, galaxies) < 0 or size != start + galaxies * _RECORD.itemsize:
        raise InputError(f"{path} is cut short, or is not SAGE's output with 232-byte records.")
    return Table(np.fromfile(path, _RECORD, offset=start))


def sage_galaxies(
    axes: str = "xyz", min_log_stellar_mass: float = 9.0, redshift: float = 0.07
) -> Table:
    """SAGE's box as an observer would catalogue it, in `SAGE_COSMOLOGY`, with true groups.

    A halo that crosses a face of the box is kept whole, with its physical size and velocities.

    Parameters
    ----------
    axes : str
        The box is seen along each of these. Each view has its own patch of sky and its own group
        ids, so the default lists each halo (``halo_id``) three times.
    min_log_stellar_mass : float
        Only galaxies above this log mass, in Msun, are kept.
    redshift : float
        Where the box's centre is put.

    Returns
    -------
    astropy.table.Table
        As from `read_galaxies`, with the host's ``log_m200c_true`` in Msun, and no magnitudes.
    """
    if not axes or len(set(axes) & set("xyz")) != len(axes):
        raise InputError(f"`axes` must be one or more of x, y and z, such as 'xz', not {axes!r}.")
    cosmology = SAGE_COSMOLOGY
    distance = comoving_distance(redshift, cosmology)
    if not distance > SAGE_BOX:
        raise InputError(f"At `redshift` {redshift} the box is too near. Use 0.025 or more.")
    box = vstack([read_sage(fetch("sage", f"model_z0.000_{part}")) for part in range(8)])
    order = np.argsort(box["GalaxyIndex"])
    host = order[np.searchsorted(box["GalaxyIndex"], box["CentralGalaxyIndex"], sorter=order)]
    position = from_h_units(box["Pos"], -1, cosmology)
    stellar = from_h_units(box["StellarMass"], -1, cosmology) * 1e10
    halo = from_h_units(box["CentralMvir"], -1, cosmology) * 1e10
    rows = np.flatnonzero((stellar > 10**min_log_stellar_mass) & (halo > 0))
    centre = position[host[rows]] - SAGE_BOX / 2
    apart = (position[rows] - position[host[rows]] + SAGE_BOX / 2) % SAGE_BOX - SAGE_BOX / 2
    velocity = np.asarray(box["Vel"], float)[rows] + 100 * cosmology.h * apart

    views = []
    for axis in map("xyz".index, axes):
        east, north = (axis + 1) % 3, (axis + 2) % 3
        z_halo = redshift_at_distance(distance + centre[:, axis], cosmology)
        z_host = (1 + z_halo) * (1 + np.asarray(box["Vel"])[host[rows], axis] / C_LIGHT) - 1
        ra, dec = np.degrees(centre[:, [east, north]] / distance).T
        angle = apart / angular_diameter_distance(z_host, cosmology)[:, None]
        ra, dec = offset(60 + 120 * axis + ra, dec, angle[:, east], angle[:, north])
        view = {
            "group_id": 1 + host[rows] + axis * len(box),
            "ra": ra,
            "dec": dec,
            "z": (1 + z_halo) * (1 + velocity[:, axis] / C_LIGHT) - 1,
            "log_stellar_mass": np.log10(stellar[rows]),
            "sfr": np.asarray(box["SfrDisk"] + box["SfrBulge"])[rows],
            "halo_id": np.asarray(box["CentralGalaxyIndex"])[rows],
            "is_central": host[rows] == rows,
            "log_m200c_true": np.log10(halo[rows]),
        }
        views.append(Table(view))
    table = vstack(views)
    table.meta["stellar_masses"] = "simulated"
    return read_galaxies(table)
