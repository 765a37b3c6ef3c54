"""Made-up shapes in the layout of KiDS-1000's catalogue, lensed by colossus and not by halolib."""

from pathlib import Path

import astropy.constants as constants
import astropy.units as u
import numpy as np
from astropy.cosmology import FLRW
from astropy.io import fits
from astropy.table import Table
from colossus.cosmology import cosmology as colossus_cosmology
from colossus.halo.concentration import concentration
from colossus.halo.profile_nfw import NFWProfile
from scipy.integrate import cumulative_trapezoid
from scipy.spatial import KDTree

from halolib.arrays import Array
from halolib.catalogues import Footprint
from halolib.published import published_table

#: GAMA's three equatorial fields with half a degree to spare, and a southern field.
NORTH = Footprint([(128.5, 141.5, -2.5, 3.5), (173.5, 186.5, -3.5, 2.5), (211, 224, -2.5, 3.5)])
SOUTH = Footprint([(330, 52, -35.5, -27)])
#: The survey's multiplicative bias in each bin, and an additive bias larger than its own.
M, C = np.array([-0.009, -0.011, -0.015, 0.002, 0.007]), 0.002 - 0.001j
#: As in the survey's file, which has 17.7 GB in 21 million rows.
ROW_BYTES = 832
_REACH = 4.0  # Mpc


def unlensed(fields: dict[Footprint, int], seed: int = 0) -> Table:
    """So many galaxies in each field, with KiDS's bins and n(z), and a complex ``shape``."""
    rng, survey = np.random.default_rng(seed), published_table("kids1000_nz")
    ra, dec = np.hstack([footprint.sample(rows, rng) for footprint, rows in fields.items()])
    n_eff, edges = np.array(survey.meta["n_eff"]), np.round(100 * np.array(survey.meta["z_edges"]))
    bins = rng.choice(5, len(ra), p=n_eff / n_eff.sum())
    z = np.empty(len(ra))
    for i in range(5):
        density = np.asarray(survey[f"bin{i + 1}"])
        z[bins == i] = rng.choice(survey["z"], np.sum(bins == i), p=density / density.sum())
    size = 0.27 * np.sqrt(-2 * np.log(rng.uniform(0.005, 1, len(ra))))  # always below 0.9
    return Table(
        {
            "ra": ra,
            "dec": dec,
            "bin": bins,
            "z": z + rng.uniform(-0.024, 0.024, len(ra)),
            "Z_B": rng.integers(edges[bins] + 1, edges[bins + 1] + 1) / 100,
            "weight": rng.uniform(10, 15.5, len(ra)),
            "shape": size * np.exp(2j * np.pi * rng.random(len(ra))),
        },
        copy=False,
    )


def lens(galaxies: Table, haloes: Table, log_mass: Array, cosmology: FLRW) -> None:
    """Shear the galaxies by NFW haloes of these log M200m, on a flat sky with x to the west."""
    h, ra, dec = cosmology.h, np.asarray(galaxies["ra"]), np.asarray(galaxies["dec"])
    parameters = {"H0": 100 * h, "Om0": cosmology.Om0, "Ob0": 0.045, "sigma8": 0.8, "ns": 0.96}
    colossus_cosmology.setCosmology("ours", flat=True, persistence="", **parameters)
    grid = np.linspace(0, 6.1, 2000)
    comoving = cosmology.comoving_distance(grid).to_value(u.Mpc)
    far = np.interp(galaxies["z"], grid, comoving)
    strength = (4 * np.pi * constants.G / constants.c**2).to_value(u.Mpc / u.Msun)
    # One profile serves all, in units of rₛ and ρₛrₛ. Its mean inside x is a sum over rings.
    x = np.geomspace(1e-6, 1e4, 4000)
    sigma = NFWProfile(rhos=1.0, rs=1.0).surfaceDensity(x)
    delta_sigma = 2 * cumulative_trapezoid(sigma * x, x, initial=0) / x**2 - sigma
    tree = KDTree(np.column_stack([ra, dec]), balanced_tree=False)
    shear, convergence = np.zeros(len(ra), complex), np.zeros(len(ra))
    for halo, mass in zip(haloes["ra", "dec", "z"], 10**log_mass * h, strict=True):
        near = np.interp(halo["z"], grid, comoving)
        distance = near / (1 + halo["z"])
        reach = min(np.degrees(_REACH / distance), 1.5)
        rows = np.array(tree.query_ball_point([halo["ra"], halo["dec"]], reach), int)
        rows = rows[far[rows] > near]
        west = (halo["ra"] - ra[rows]) * np.cos(np.radians(halo["dec"]))
        place = np.radians(west) + 1j * np.radians(dec[rows] - halo["dec"])
        c = concentration(mass, "200m", halo["z"], model="duffy08", range_warning=False)
        rho_s, r_s = NFWProfile.nativeParameters(mass, c, halo["z"], "200m")
        radius = np.abs(place) * distance * 1000 * h / r_s  # colossus's lengths are in kpc/h
        efficiency = strength * distance * (1 - near / far[rows]) * h * 1e6  # kpc²/(h Msun)
        scale = efficiency * rho_s * r_s
        shear[rows] -= scale * np.interp(radius, x, delta_sigma) * place / place.conj()
        convergence[rows] += scale * np.interp(radius, x, sigma)
    g = shear / (1 - np.minimum(convergence, 0.5))
    g /= np.maximum(np.abs(g) / 0.9, 1)
    galaxies["shape"] = (galaxies["shape"] + g) / (1 + g.conj() * galaxies["shape"])


def write(path: Path, galaxies: Table, row_bytes: int = ROW_BYTES) -> None:
    """Write what the survey would measure, among as many empty columns as fill its rows."""
    shape = np.asarray(galaxies["shape"]) * (1 + M[galaxies["bin"]]) + C
    values = {"ALPHA_J2000": galaxies["ra"], "DELTA_J2000": galaxies["dec"]}
    values |= {"Z_B": galaxies["Z_B"], "e1": shape.real, "e2": shape.imag}
    values |= {"weight": galaxies["weight"]}
    spare = [f"FLUX_{number}" for number in range((row_bytes - 32) // 4)]
    columns = []
    for name, others in zip(values, np.array_split(spare, len(values)), strict=True):
        columns.append(fits.Column(name, "D" if name.endswith("J2000") else "E"))
        columns += [fits.Column(str(other), "E") for other in others]
    table = fits.BinTableHDU.from_columns(columns, name="OBJECTS")
    table.header["NAXIS2"] = len(galaxies)
    buffer = np.zeros(20_000, table.columns.dtype.newbyteorder(">"))
    with path.open("wb") as file:
        file.write((fits.PrimaryHDU().header.tostring() + table.header.tostring()).encode())
        for start in range(0, len(galaxies), len(buffer)):
            rows = buffer[: len(galaxies) - start]
            for name, column in values.items():
                rows[name] = np.asarray(column)[start : start + len(rows)]
            file.write(rows.view(np.uint8).data)
        file.write(bytes(-file.tell() % 2880))
