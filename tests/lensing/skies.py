"""Skies with what a clean simulation lacks: structure, members, masks. None uses halolib's maps."""

import astropy.units as u
import numpy as np
from astropy.table import Table, vstack
from scipy.spatial import KDTree

import halolib as hl
from tests.lensing.reference import COSMO

NOISE = 0.25
Z = np.arange(0.025, 3, 0.05)
NZ = Table({"z": Z, "n": Z**2 * np.exp(-((Z / 0.7) ** 1.5))})


def square(width):
    return hl.Footprint([(150, 150 + width, -width / 2, width / 2)])


def groups(width, n, rng, z=(0.2, 0.4), log_mass=13.8, scatter=0.3):
    """Lenses all over a square, or one in its middle."""
    ra, dec = square(width).sample(n, rng) if n > 1 else ([150 + width / 2], [0.0])
    lenses = Table({"ra": ra, "dec": dec, "z": rng.uniform(*z, n)}, meta={"cosmology": COSMO})
    lenses["true"] = log_mass + scatter * rng.standard_normal(n) * (n > 1)
    return lenses


def read(table):
    return hl.read_sources(table, kind="shear", x_axis="east", shape_noise=NOISE, nz=NZ)


def lensed(lenses, width, density, rng, log_mass="true"):
    """Sources with an n(z), `density` to the arcmin², with the lenses' shear and no noise."""
    ra, dec = square(width).sample(int(density * 3600 * width**2), rng)
    blank = read(Table({"ra": ra, "dec": dec, "e1": 0 * ra, "e2": 0 * ra}))
    shapes = hl.lensing.lens_sources(blank, lenses, lenses[log_mass], noise=False)
    return Table({name: np.array(shapes[name]) for name in ("ra", "dec", "e1", "e2")})


def noisy(table, rng, shear=(0, 0)):
    table = table.copy()
    for name, extra in zip(("e1", "e2"), shear, strict=True):
        table[name] += extra + NOISE * rng.standard_normal(len(table))
    return read(table)


def cosmic_shear(table, width, seed, strength=1.0, cells=256):
    """GalSim's Gaussian field, twice as wide as the square, with about the power of z = 1."""
    import galsim

    def power(ell):
        return strength * 2e-8 / (1 + ell / 60) ** 1.35

    field = galsim.PowerSpectrum(power, units=galsim.radians)
    spacing = 2 * width / cells
    g1, g2 = field.buildGrid(spacing, cells, rng=galsim.BaseDeviate(seed + 1), units=galsim.degrees)
    column = ((table["ra"] - 150) / spacing).astype(int)
    row = ((table["dec"] + width / 2) / spacing).astype(int)
    return g1[row, column], g2[row, column]


def radius_in_degrees(lenses, mpc):
    return np.degrees(mpc / COSMO.angular_diameter_distance(lenses["z"]).to_value(u.Mpc))


def separations(table, lenses, mpc=1.0):
    """Each source's distance from the nearest lens, in units of `mpc` at that lens."""
    apart, lens = KDTree(np.c_[lenses["ra"], lenses["dec"]]).query(np.c_[table["ra"], table["dec"]])
    return apart / radius_in_degrees(lenses, mpc)[lens]


def with_members(table, lenses, share, rng, slope=1.0):
    """Unlensed members with a density r^−`slope`, who are a `share` of the sources within 1 Mpc."""
    size = radius_in_degrees(lenses, 1.0)
    area = np.ptp(table["ra"]) * np.ptp(table["dec"])
    each = rng.poisson(share / (1 - share) * len(table) / area * np.pi * size**2)
    lens = np.repeat(np.arange(len(lenses)), each)
    r = size[lens] * rng.random(len(lens)) ** (1 / (2 - slope))
    angle = rng.uniform(0, 2 * np.pi, len(lens))
    ra, dec = lenses["ra"][lens] + r * np.cos(angle), lenses["dec"][lens] + r * np.sin(angle)
    return vstack([table, Table({"ra": ra, "dec": dec, "e1": 0 * r, "e2": 0 * r})])


def masked(table, lenses, width, arcmin, share, rng):
    """The sources and lenses outside round holes that would cover a `share` of the square."""
    count = int(share * (60 * width) ** 2 / (np.pi * arcmin**2))
    holes = KDTree(np.transpose(square(width).sample(count, rng)))
    return [t[holes.query(np.c_[t["ra"], t["dec"]])[0] > arcmin / 60] for t in (table, lenses)]
