import numpy as np
import pytest
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import halolib as hl
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import InputError
from halolib.groups.quenching import group_members, is_quenched, quenched_fraction

GRID = np.linspace(8, 12, 81), np.linspace(10, 16, 61)
SIGMA = np.array([0.15, 0.3]) / 2.35482


def population(n, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(10, 0.4, n), rng.normal(13, 0.6, n)
    return x, y, rng.random(n) < chance(x, y)


def chance(x, y):
    return norm.cdf(x - 10 + 0.4 * (y - 13))


def test_fixed_kernel_has_the_stated_fwhm():
    result = quenched_fraction([10], [13], [1], ([10, 10.075], [13, 13.15]), min_count=0)
    np.testing.assert_allclose(result.density / result.density[0, 0], [[1, 0.5], [0.5, 0.25]])


def test_adaptive_density_matches_a_direct_sum():
    x, y, q = population(1500)

    def kernels(at_x, at_y, stretch):
        return norm.pdf(at_x, x, stretch * SIGMA[0]) * norm.pdf(at_y, y, stretch * SIGMA[1])

    pilot = kernels(x[:, None], y[:, None], 1).sum(axis=1)
    stretch = np.clip((pilot / np.exp(np.log(pilot).mean())) ** -0.5, 1, 3)
    result = quenched_fraction(x, y, q, GRID)
    for i, j in [(40, 30), (52, 30), (30, 38)]:
        weights = kernels(GRID[0][i], GRID[1][j], stretch)
        assert result.density[j, i] == pytest.approx(weights.sum(), rel=0.02)
        assert result.fraction[j, i] == pytest.approx(np.average(q, weights=weights), abs=0.01)
    assert result.density.sum() * 0.05 * 0.1 == pytest.approx(1500, rel=0.005)


def test_known_fraction_is_recovered_and_empty_regions_are_blank():
    result = quenched_fraction(*population(60_000), GRID)
    error = (result.fraction - chance(*np.meshgrid(*GRID)))[result.count > 300]
    assert len(error) > 200 and np.sqrt(np.mean(error**2)) < 0.02
    assert np.isnan(result.fraction[0, 0])


@given(st.integers(0, 100), st.floats(0, 1))
def test_a_constant_stays_constant_and_gaps_are_ignored(seed, value):
    x, y, _ = population(100, seed)
    y[0], q = np.nan, np.ma.masked_array(np.append(np.full(99, value), 5), np.arange(100) == 99)
    fraction = quenched_fraction(x, y, q, GRID).fraction
    np.testing.assert_allclose(fraction[np.isfinite(fraction)], value, atol=1e-12)


def test_upper_limits():
    sfr = MaskedColumn([0, 0.05, 0.05, 1, 1, 1], mask=[0, 0, 0, 0, 0, 1])
    table, limit = Table({"log_stellar_mass": [10.0] * 6, "sfr": sfr}), [0, 0, 1, 0, 1, 1]
    np.testing.assert_array_equal(is_quenched(table, upper_limit=limit), [1, 1, 1, 0, 0, np.nan])
    np.testing.assert_array_equal(is_quenched(table, -11, limit, 1), [1, 1, 1, 0, 1, np.nan])


def test_stellar_offset_enters_equation_11():
    galaxies = hl.read_galaxies(
        Table(
            {
                "group_id": [2, 1, 2, 2],
                "ra": [10, 50, 10.01, 10.02],
                "dec": [0, 0, 0.01, 0],
                "z": [0.05, 0.03, 0.0505, 0.0495],
                "log_stellar_mass": np.full(4, 11 - np.log10(3) - 0.13),
            }
        )
    )
    before = galaxies["log_stellar_mass"].copy()
    members = group_members(galaxies, DEFAULT_COSMOLOGY, stellar_offset=0.13)
    np.testing.assert_allclose(members["log_m200c_top3"], [12.935] * 3, atol=1e-3)
    assert np.array_equal(galaxies["log_stellar_mass"], before)


def test_no_usable_galaxy_is_refused():
    with pytest.raises(InputError, match="star formation rate"):
        quenched_fraction([10], [13], [np.nan], GRID)
