from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, z_at_value
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import gamma

import halolib as hl
from halolib import mocks, samples
from halolib.cosmology import DEFAULT_COSMOLOGY, comoving_volume
from halolib.errors import InputError
from halolib.groups import mass_function as mf

TRUTH = {"log_m_star": 14.1, "log_phi_star": -4.0, "alpha": -1.7, "beta": 0.7}
EDGES = np.arange(12, 15.7, 0.2)


@given(st.floats(-0.5, 1), st.floats(0.5, 1.5))
def test_equation_2_integrates_to_a_gamma_function(alpha, beta):
    total = quad(lambda m: mf.schechter(m, 14, -4, alpha, beta), -6, 19, points=[12, 14, 15])[0]
    assert total == pytest.approx(1e-4 * gamma((alpha + 1) / beta), rel=1e-4)


def test_baldry_agrees_with_the_later_gama_measurement_at_any_h():
    for cosmology in (DEFAULT_COSMOLOGY, FlatLambdaCDM(100, 0.3)):
        points = mf.published_curve("driver2022_smf", cosmology)[2:13]
        curve = np.log10(mf.baldry_mass_function(points["log_mass"], cosmology))
        assert np.abs(curve - points["log_phi"]).max() < 0.17
    assert points["log_mass"][0] == pytest.approx(11.125 + 2 * np.log10(0.7))
    haloes = mf.published_curve("driver2022_hmf", cosmology)
    assert haloes["log_mass"][0] == pytest.approx(12.8 + np.log10(0.6737))
    assert haloes["log_phi"][0] == pytest.approx(-3.222 - 3 * np.log10(0.6737))


def test_maximum_volume_matches_astropy():
    survey, cosmology = replace(hl.GAMA, k_coefficients=(0.0,), evolution=0), DEFAULT_COSMOLOGY
    furthest = z_at_value(cosmology.distmod, cosmology.distmod(0.05) + 1.8 * u.mag)
    inner, *outer = cosmology.comoving_volume([0.01, float(furthest), 0.2]).value
    mag, z = [18, 12, 19.9, 18, np.nan], [0.05, 0.05, 0.05, 0.25, 0.05]
    expected = survey.footprint.sky_fraction * (np.array([*outer, *[np.nan] * 3]) - inner)
    volume = mf.maximum_volume(mag, z, survey, cosmology, (0.01, 0.2))
    np.testing.assert_allclose(volume, expected, rtol=1e-4)


def test_equation_1_by_hand():
    log_mass = np.ma.masked_array([12.1, 12.2, 12.7, 12.3, 12.4], [0, 0, 0, 1, 0])
    result = mf.binned_mass_function(log_mass, [2, 4, 5, 1, np.nan], [12, 12.5, 13, 13.5])
    np.testing.assert_allclose(result["phi"], [1.5, 0.4, 0])
    np.testing.assert_allclose(result["error"], [2 * np.hypot(0.5, 0.25), 0.4, 0])
    assert list(result["count"]) == [2, 1, 0]


@pytest.mark.parametrize("name", mocks.MODELS)
def test_one_over_vmax_counts_all_haloes(name):
    z_range = (0.015, 0.1)
    wide = mocks.SELECTIONS["gama-like"].footprint
    sample = samples.mock_sample(name, replace(hl.GAMA, z_max=0.1), footprint=wide)
    survey, cosmology, groups = sample.survey, sample.cosmology, sample.groups()
    volumes = mf.group_volumes(groups, sample.galaxies, survey, cosmology, z_range)
    measured = mf.binned_mass_function(groups["log_m200c_true"], volumes, EDGES)

    haloes = sample.haloes[(sample.haloes["z"] > z_range[0]) & (sample.haloes["z"] < z_range[1])]
    whole = wide.sky_fraction * np.diff(comoving_volume(z_range, cosmology))
    counted = mf.binned_mass_function(haloes["log_m200c"], whole, EDGES)
    limit = survey.absolute_magnitude(survey.mag_limit, z_range[0], cosmology)
    census = mocks.halo_census(name, absolute_limit=limit - 5 * np.log10(cosmology.h))
    rich = np.histogram(census["log_m200c"][census["n_absolute"] >= 3], EDGES)[0]
    fair = (counted["count"] >= 50) & (rich > 0.95 * np.histogram(census["log_m200c"], EDGES)[0])

    assert fair.sum() >= 6
    measured, counted = measured[fair], counted[fair]
    close = np.abs(np.log10(measured["phi"] / counted["phi"])) < 0.1
    assert np.all(close | (np.abs(measured["phi"] - counted["phi"]) < 2 * measured["error"]))
    np.testing.assert_array_equal(
        mf.group_volumes(groups[::-7], sample.galaxies, survey, cosmology, z_range), volumes[::-7]
    )


def draw_haloes(parameters, volume, rng):
    grid = np.arange(11.5, 16, 0.002)
    true = np.repeat(grid, rng.poisson(mf.schechter(grid, **parameters) * 0.002 * volume))
    return true, 13 + 0.8 * (true - 13) + rng.normal(0, 0.3, len(true))


def test_fit_recovers_the_curve_and_folding_removes_the_mass_errors():
    rng = np.random.default_rng(0)
    true, estimate = draw_haloes(TRUTH, 5e7, rng)
    other = TRUTH | {"log_m_star": 14.4, "alpha": -1.5}
    response = mf.measure_response(
        *draw_haloes(other, 4e8, rng), 4e8, EDGES, lambda m: mf.schechter(m, **other)
    )
    exact, blurred = (mf.binned_mass_function(m, 5e7, EDGES) for m in (true, estimate))
    for fit in mf.fit_mass_function(exact, 12.6), mf.fit_mass_function(blurred, 12.6, response):
        assert fit.converged
        for name, value in TRUTH.items():
            assert abs(fit.values[name] - value) < 3 * fit.errors[name] < 1
    naive = mf.fit_mass_function(blurred, 12.6)
    curves = np.log10(mf.schechter(12.8, *naive.samples.T) / mf.schechter(12.8, **TRUTH))
    assert curves.mean() > 5 * curves.std()


def test_impossible_fits_are_refused():
    binned = mf.binned_mass_function([13.1, 13.3, 13.5], 1e6, EDGES)
    with pytest.raises(InputError, match="four filled bins"):
        mf.fit_mass_function(binned, 12)
    with pytest.raises(InputError, match="same bin edges"):
        mf.fit_mass_function(binned, 12, mf.measure_response([13], [13], 1, EDGES + 0.1, np.exp))
    with pytest.raises(InputError, match="z_range"):
        mf.maximum_volume(18, 0.1, hl.GAMA, DEFAULT_COSMOLOGY, (0.2, 0.1))


def test_the_nth_brightest_member_sets_the_volume():
    mag = [19.5, 17, 19, 18, 16, 19.2, 15]
    ra, z = 180 + 0.01 * np.arange(7), 0.05 + 1e-4 * np.arange(7)
    table = {"group_id": list("bbbbaaa"), "ra": ra, "dec": np.zeros(7), "z": z, "mag": mag}
    galaxies = hl.read_galaxies(table)
    groups, setting = hl.measure_groups(galaxies), (hl.GAMA, DEFAULT_COSMOLOGY, (0.01, 0.2))
    for n, faintest in [(3, [19.2, 19]), (4, [np.nan, 19.5])]:
        np.testing.assert_allclose(
            mf.group_volumes(groups, galaxies, *setting, n),
            mf.maximum_volume(faintest, groups["z"], *setting),
        )
