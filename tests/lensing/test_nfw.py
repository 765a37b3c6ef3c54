import json

import astropy.units as u
import mpmath
import numpy as np
import pytest
from astropy.constants import G, c
from astropy.cosmology import FlatLambdaCDM, LambdaCDM
from hypothesis import given
from hypothesis import strategies as st

import halolib as hl
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import InputError
from halolib.lensing.efficiency import critical_surface_density, mean_efficiency


def exact_shapes(x):
    with mpmath.workdps(80):
        x = mpmath.mpf(x) + mpmath.mpf(10) ** -30
        big_f = abs(mpmath.acos(1 / x) / mpmath.sqrt(x**2 - 1))
        f = (1 - big_f) / (x**2 - 1)
        return float(f), float(2 * (big_f + mpmath.log(x / 2)) / x**2 - f)


def test_profile_matches_mpmath_at_all_radii_and_around_the_scale_radius():
    near = np.geomspace(1e-15, 0.1, 43)
    x = np.concatenate([np.geomspace(1e-6, 1e3, 700), [1], 1 + near, 1 - near])
    f, g = np.transpose([exact_shapes(value) for value in x])
    halo = hl.NFW(concentration=5)
    log_scale, amplitude = halo.scales(14, 0.2, DEFAULT_COSMOLOGY)
    r = x * np.exp(log_scale)
    assert halo.surface_density(r, 14, 0.2).value == pytest.approx(amplitude * f, rel=1e-8, abs=0)
    excess = halo.excess_surface_density(r, 14, 0.2).value
    assert excess == pytest.approx(amplitude * g, rel=1e-8, abs=0)


def test_profile_and_critical_density_match_clmm(public_data):
    config = json.loads((public_data / "nfw_reference/config.json").read_text())
    r, _, sigma, excess, shear, *_ = np.loadtxt(public_data / "nfw_reference/radial_profiles.txt").T
    cosmo = FlatLambdaCDM(config["cosmo_H0"], config["cosmo_Om0"])
    halo, lens = hl.NFW(concentration=4), (r * u.Mpc, 15, config["z_cluster"], cosmo)
    assert halo.surface_density(*lens).to_value("Msun/Mpc2") == pytest.approx(sigma, rel=1e-6)
    ours = halo.excess_surface_density(*lens)
    assert ours.to_value("Msun/Mpc2") == pytest.approx(excess, rel=1e-6)
    # The table's distances come from a cosmology with radiation and neutrinos.
    assert (ours / critical_surface_density(1, 2, cosmo)).value == pytest.approx(shear, rel=2e-3)


def test_surface_density_matches_ccl(public_data):
    r, sigma = np.loadtxt(public_data / "nfw_reference/haloprofile_projected_nfw_colossus.txt").T
    ours = hl.NFW(concentration=5).surface_density(
        r, np.log10(6e13), 0, FlatLambdaCDM(67.74, 0.3089)
    )
    assert ours.to_value("Msun/Mpc2") == pytest.approx(sigma, rel=2e-4)


@pytest.mark.parametrize(
    "cosmo", [DEFAULT_COSMOLOGY, LambdaCDM(70, 0.3, 0.4), LambdaCDM(60, 0.5, 0.8)]
)
def test_critical_density_matches_astropy(cosmo):
    z = np.array([0.31, 0.6, 3.0])
    d_l, d_s = cosmo.angular_diameter_distance(0.3), cosmo.angular_diameter_distance(z)
    d_ls = cosmo.angular_diameter_distance(0.3, z)
    expected = (c**2 * d_s / (4 * np.pi * G * d_l * d_ls)).to_value("Msun/pc2")
    assert critical_surface_density(0.3, z, cosmo).value == pytest.approx(expected, rel=1e-6)
    assert np.isinf(critical_surface_density(0.3, [0, 0.1, 0.3], cosmo)).all()


def test_efficiency_over_a_distribution_is_the_mean_of_its_parts():
    z, p, z_lens = (
        np.array([0.9, 0, 0.2, 0.5]),
        np.array([0.4, 0.1, 0.2, 0.3]),
        np.array([0.1, 0.4, 2]),
    )
    s = 1 / critical_surface_density(z_lens[:, None], z).value
    mean, square = mean_efficiency(z_lens, z, p, DEFAULT_COSMOLOGY)
    assert mean == pytest.approx(s @ p)
    assert square == pytest.approx(s**2 @ p, abs=1e-20)


@given(
    st.floats(11, 15.5),
    st.floats(0.02, 1),
    st.floats(1e-5, 1e-2),
    st.sampled_from(["200m", "200c"]),
)
def test_the_same_halo_gives_the_same_shear_at_any_h(log_mass_h, z, angle, definition):
    shears = []
    for cosmo in FlatLambdaCDM(70, 0.3), FlatLambdaCDM(100, 0.3):
        r = angle * cosmo.angular_diameter_distance(z)
        excess = hl.NFW(definition).excess_surface_density(
            r, log_mass_h - np.log10(cosmo.h), z, cosmo
        )
        shears.append((excess / critical_surface_density(z, 1.5, cosmo)).value)
    assert shears[0] == pytest.approx(shears[1], rel=1e-7)


def test_bad_haloes_are_refused():
    with pytest.raises(InputError, match="200m"):
        hl.NFW("2500c")
    with pytest.raises(InputError, match="log10"):
        hl.NFW().surface_density(1, 1e14, 0.2)
