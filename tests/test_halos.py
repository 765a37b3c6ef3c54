import numpy as np
import pytest
from astropy.cosmology import FlatwCDM, LambdaCDM
from colossus.cosmology import cosmology as colossus
from colossus.halo import concentration, mass_defs, mass_so
from hypothesis import given
from hypothesis import strategies as st

from halolib import halos
from halolib.cosmology import DEFAULT_COSMOLOGY as COSMO
from halolib.cosmology import mean_density
from halolib.errors import InputError

LOG_MASS = np.array([11.5, 13.0, 15.0])


@pytest.fixture
def peer():
    parameters = {"H0": 70, "Om0": 0.3, "Ob0": 0.049, "sigma8": 0.81, "ns": 0.96}
    colossus.setCosmology("peer", parameters, flat=True, relspecies=False, persistence="")


@pytest.mark.parametrize("definition", ["200m", "200c", "vir"])
def test_radius_and_concentration_match_colossus(peer, definition):
    mass = 10**LOG_MASS * 0.7
    radius = mass_so.M_to_R(mass, 0.4, definition) / 700
    assert halos.halo_radius(LOG_MASS, 0.4, COSMO, definition) == pytest.approx(radius, rel=1e-4)
    c = concentration.concentration(mass, definition, 0.4, model="duffy08")
    assert halos.duffy_concentration(LOG_MASS, 0.4, COSMO, definition) == pytest.approx(c)


@pytest.mark.parametrize("target", ["200c", "500c", "vir"])
def test_mass_conversion_matches_colossus(peer, target):
    c = halos.duffy_concentration(LOG_MASS, 0.2, COSMO, "200m")
    expected = mass_defs.changeMassDefinition(10**LOG_MASS * 0.7, c, 0.2, "200m", target)[0] / 0.7
    converted = halos.convert_mass(LOG_MASS, 0.2, COSMO, "200m", target)
    assert converted == pytest.approx(np.log10(expected), abs=1e-4)


@given(st.floats(9, 16), st.floats(0, 3))
def test_mass_conversion_round_trips(log_mass, z):
    there = halos.convert_mass(log_mass, z, COSMO, "200m", "200c")
    assert there < log_mass
    assert halos.convert_mass(there, z, COSMO, "200c", "200m") == pytest.approx(log_mass, abs=1e-6)


def test_sheth_tormen_follows_its_formula():
    log_mass, k = np.add([[12], [14]], [-0.01, 0, 0.01]), np.geomspace(1e-4, 300, 8000)
    x = k * np.cbrt(3 * 10**log_mass / (4 * np.pi * mean_density(0, COSMO)))[..., None]
    power = halos.matter_power(k, 0, COSMO) * (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    sigma = np.sqrt(np.trapezoid(k**2 * power, k) / (2 * np.pi**2))
    y = 0.707 * (1.686 / sigma[:, 1]) ** 2
    f = 0.3222 * np.sqrt(2 * y / np.pi) * (1 + y**-0.3) * np.exp(-y / 2)
    slope = np.log(sigma[:, 0] / sigma[:, 2]) / 0.02
    expected = f * slope * mean_density(0, COSMO) / 10 ** log_mass[:, 1]
    found = halos.mass_function(log_mass[:, 1], 0, COSMO, "200m", model="sheth99")
    assert found == pytest.approx(expected, rel=0.03)


def test_about_half_of_all_matter_is_in_haloes_above_1e11():
    log_mass = np.linspace(11, 16, 200)
    density = halos.mass_function(log_mass, 0, COSMO, "200m") * 10**log_mass
    assert 0.45 < np.trapezoid(density, log_mass) / mean_density(0, COSMO) < 0.6


def test_power_spectrum_has_the_given_sigma8():
    k = np.geomspace(1e-4, 30, 4000)
    x = k * 8 / 0.7
    window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    power = halos.matter_power(k, 0, COSMO, sigma8=0.9)
    assert np.trapezoid(k**2 * power * window**2, k) / (2 * np.pi**2) == pytest.approx(
        0.81, rel=2e-3
    )


@given(st.floats(9, 16), st.floats(0, 3), st.permutations(list(halos.DUFFY)))
def test_a_tour_of_all_definitions_returns_the_mass(log_mass, z, tour):
    moved = log_mass
    for source, target in zip(tour, [*tour[1:], tour[0]], strict=True):
        moved = halos.convert_mass(moved, z, COSMO, source, target)
    assert moved == pytest.approx(log_mass, abs=1e-5)


def test_the_500c_concentration_is_that_of_duffys_200c_halo(peer):
    c = halos.duffy_concentration(LOG_MASS[1:], 0.3, COSMO, "200c")
    mass, _, c = mass_defs.changeMassDefinition(10 ** LOG_MASS[1:] * 0.7, c, 0.3, "200c", "500c")
    found = halos.duffy_concentration(np.log10(mass / 0.7), 0.3, COSMO, "500c")
    assert found == pytest.approx(c, rel=0.01)


def test_the_users_colossus_cosmology_is_left_alone(peer):
    halos.mass_function(14, 0, COSMO, "200m")
    halos.halo_bias(14, 0, COSMO, "500c")
    assert colossus.getCurrent().name == "peer"


@pytest.mark.parametrize("cosmology", [LambdaCDM(70, 0.3, 0.5), FlatwCDM(70, 0.3, w0=-0.8)])
def test_only_flat_lambda_cdm_has_a_mass_function(cosmology):
    with pytest.raises(InputError, match="flat ΛCDM"):
        halos.mass_function(14, 0, cosmology, "200m")
