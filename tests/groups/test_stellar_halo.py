import functools
from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from halolib.errors import InputError
from halolib.groups.mass_function import baldry_mass_function
from halolib.groups.stellar_halo import LOG_HALO_MASSES, StellarHaloRelation, stellar_halo_relations
from halolib.halos import mass_function
from halolib.mocks import MODELS, halo_census
from halolib.mocks.galaxies import central_stellar_mass

RELATIONS = stellar_halo_relations()
TABLE_2 = ["WangL13", "WangLY13", "Moster13", "Guo10"]


def test_table_2_gives_back_guo_et_al_in_their_own_units():
    """Their h is 0.73 and their masses are M200c, which Han et al. take to be 0.733 M200m."""
    m200c = np.logspace(11, 15, 9)
    x = m200c / 10**11.4
    expected = np.log10(0.129 * m200c * (x**-0.926 + x**0.261) ** -2.44)
    guo = stellar_halo_relations(FlatLambdaCDM(73, 0.25))["Guo10"]
    assert guo.log_stellar_mass(np.log10(m200c / 0.733)) == pytest.approx(expected, abs=0.005)


def test_the_lensing_relations_pass_through_their_own_pivots():
    leauthaud = stellar_halo_relations(FlatLambdaCDM(72, 0.258))["Leauthaud12"]
    assert leauthaud.log_stellar_mass(12.520) == pytest.approx(10.916, abs=1e-3)
    hudson = RELATIONS["Hudson13"].log_stellar_mass(12.35 - np.log10(0.733))
    assert hudson == pytest.approx(12.35 + np.log10(0.0324), abs=1e-3)


@pytest.mark.parametrize("name", TABLE_2)
def test_each_model_holds_about_the_observed_number_of_massive_galaxies(name):
    relation, stellar = RELATIONS[name], np.arange(10.6, 12.5, 0.01) + 0.005
    haloes = mass_function(LOG_HALO_MASSES, 0, relation.cosmology, "200m", model="sheth99")
    median = relation.log_stellar_mass(LOG_HALO_MASSES)
    above = stats.norm.sf(10.6, median, relation.scatter + 1e-9)
    centrals = integrate.trapezoid(haloes * above, LOG_HALO_MASSES)
    assert 0.4 < centrals / (baldry_mass_function(stellar, relation.cosmology).sum() * 0.01) < 1


@pytest.mark.parametrize("name", ["Moster13", "Leauthaud12"])
def test_conversion_matches_adaptive_quadrature(name):
    relation = RELATIONS[name]

    def joint(x):
        haloes = mass_function(x, 0, relation.cosmology, "200m", model="sheth99")
        return haloes * stats.norm.pdf(11.2, relation.log_stellar_mass(x), relation.scatter)

    total, moment = integrate.quad_vec(lambda x: joint(x) * x ** np.arange(2), 11, 16, epsrel=1e-5)[
        0
    ]
    assert relation.log_halo_mass(11.2) == pytest.approx(moment / total, abs=1e-4)


def test_conversion_matches_a_count_of_mock_haloes():
    model = MODELS["alder"]
    haloes = halo_census(model, volume=3e7, absolute_limit=-20)
    median = functools.partial(central_stellar_mass, model)
    relation = StellarHaloRelation(median, model.stellar_scatter, model.cosmology, model="tinker08")
    for stellar in (10.5, 11.0, 11.3):
        near = haloes[np.abs(haloes["log_central_stellar_mass"] - stellar) < 0.02]["log_m200m"]
        error = near.std() / np.sqrt(len(near))
        assert relation.log_halo_mass(stellar) == pytest.approx(near.mean(), abs=3 * error)


@given(st.floats(10, 15.5))
def test_without_scatter_the_conversion_inverts_eq_40(log_mass):
    guo = RELATIONS["Guo10"]
    stellar = guo.log_stellar_mass(log_mass)
    assert guo.log_halo_mass(stellar) == pytest.approx(log_mass, abs=1e-5)
    assert replace(guo, scatter=0.006).log_halo_mass(stellar) == pytest.approx(log_mass, abs=0.01)


def test_a_common_scatter_brings_the_four_models_together():
    own = [RELATIONS[name].log_halo_mass(11.6) for name in TABLE_2]
    common = [replace(RELATIONS[name], scatter=0.2).log_halo_mass(11.6) for name in TABLE_2]
    assert np.ptp(common) < np.ptp(own) / 2


def test_scatter_reaches_stellar_masses_above_every_median():
    relation = RELATIONS["WangLY13"]
    top = relation.log_stellar_mass(LOG_HALO_MASSES[-1])
    assert relation.log_halo_mass(top - 0.1) < relation.log_halo_mass(top + 0.1) < 15.5


def test_impossible_input_gives_no_mass():
    for name in ("Guo10", "Moster13"):
        assert np.isnan(RELATIONS[name].log_halo_mass([np.nan, 1e11, -99])).all()
    with pytest.raises(InputError, match="scatter"):
        replace(RELATIONS["Guo10"], scatter=-0.1)
