"""A plain sum over pairs, on astropy and textbook formulae. It shares no code with halolib."""

import astropy.constants as const
import astropy.units as u
import numpy as np
from astropy.coordinates import SkyCoord, search_around_sky
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table

COSMO = FlatLambdaCDM(70, 0.3)


def r200m(log_mass, z, cosmo=COSMO):
    density = cosmo.critical_density0.to_value("Msun/Mpc3") * cosmo.Om0 * (1 + z) ** 3
    return (3 * 10**log_mass / (800 * np.pi * density)) ** (1 / 3)


def delta_sigma(r, log_mass, z, cosmo=COSMO):
    """Wright and Brainerd's closed form, in Msun/Mpc², with Han's Eq. 14."""
    c = 10.14 * (10**log_mass * cosmo.h / 2e12) ** -0.081 * (1 + z) ** -1.01
    scale = r200m(log_mass, z, cosmo) / c
    x = r / scale
    f = np.abs(np.arccos(1 / x + 0j) / np.sqrt(x**2 - 1 + 0j))
    shape = 2 * (f + np.log(x / 2)) / x**2 - (1 - f) / (x**2 - 1)
    return 10**log_mass / (2 * np.pi * scale**2 * (np.log(1 + c) - c / (1 + c))) * shape


def patch(n, centre, radius, rng):
    """n positions spread over a disc of `radius` degrees."""
    turn, out = rng.uniform(0, 360, n), radius * np.sqrt(rng.random(n))
    points = SkyCoord(*centre, unit="deg").directional_offset_by(turn * u.deg, out * u.deg)
    return {"ra": points.ra.deg, "dec": points.dec.deg}


def crowded_field(centre, n_lenses=25, n_sources=6000, radius=0.25, seed=0):
    """Lenses that all overlap, and sources whose distortions are still pure noise."""
    rng = np.random.default_rng(seed)
    lenses = Table(patch(n_lenses, centre, radius, rng))
    lenses["z"] = rng.uniform(0.08, 0.4, n_lenses)
    lenses["luminosity"] = 2e11 * 10 ** rng.normal(0, 0.4, n_lenses)
    lenses["log_mass_guess"] = 13.8 + np.log10(lenses["luminosity"] / 2e11)
    lenses["r50"] = rng.uniform(0.02, 0.5, n_lenses)
    sources = Table(patch(n_sources, centre, 1.5 * radius, rng))
    sources["z"], sources["sigma_e"] = rng.uniform([0.1, 0.02], [1.5, 0.1], (n_sources, 2)).T
    sources["e1"], sources["e2"] = rng.normal(size=(2, n_sources)) * np.hypot(
        0.05, sources["sigma_e"]
    )
    return lenses, sources


class PairSum:
    """Han's Eq. 13–20 with the paper's cuts, for distortions with x east and shape noise 0.05."""

    def __init__(self, lenses, sources, cosmo=COSMO):
        at, behind = (SkyCoord(t["ra"], t["dec"], unit="deg") for t in (lenses, sources))
        z, z_source = np.array(lenses["z"]), np.array(sources["z"])
        distance = cosmo.angular_diameter_distance(z).value
        outer = 2 * r200m(np.array(lenses["log_mass_guess"]), z, cosmo)
        inner = np.maximum(
            0.3 * np.array(lenses["r50"]) / (1 + z), np.radians(10 / 3600) * distance
        )
        i, j, angle, _ = search_around_sky(at, behind, np.max(outer / distance) * u.rad)
        r = angle.rad * distance[i]
        keep = (r > inner[i]) & (r < outer[i]) & (z_source[j] > z[i] + 0.3)
        self.lens, self.source, self.r = i, j, _ = i[keep], j[keep], r[keep]
        self.phi = np.pi / 2 - behind[j].position_angle(at[i]).rad
        d_lens, d_source = (cosmo.comoving_distance(x).value for x in (z, z_source))
        factor = (4 * np.pi * const.G / const.c**2).to_value("Mpc/Msun")
        self.efficiency = factor * distance[i] * (1 - d_lens[i] / d_source[j])
        self.z, self.cosmo, self.sources = z[i], cosmo, sources
        self.variance = 0.05**2 + np.array(sources["sigma_e"]) ** 2

    def predict(self, log_mass):
        shear = (
            delta_sigma(self.r, np.asarray(log_mass)[self.lens], self.z, self.cosmo)
            * self.efficiency
        )
        total = np.zeros(len(self.sources), complex)
        np.add.at(total, self.source, -2 * (1 - 0.05**2) * shear * np.exp(2j * self.phi))
        return total

    def lens_the_sources(self, log_mass):
        shapes = self.predict(log_mass)
        self.sources["e1"] += shapes.real
        self.sources["e2"] += shapes.imag

    def ts(self, log_mass):
        model, data = self.predict(log_mass), np.array(self.sources["e1"] + 1j * self.sources["e2"])
        return np.sum(((2 * data - model) * model.conj()).real / self.variance)
