"""Fits to KiDS-1000's profiles of GAMA's groups, against those of an independent plain script."""

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import join

import halolib as hl
from halolib.published import from_paper, published_table, to_paper

COSMO = FlatLambdaCDM(67.36, 0.3152)
BINNINGS = ("luminosity", "dynamical_mass")


@pytest.mark.parametrize("by", BINNINGS)
def test_each_bin_has_the_authors_count_and_weighted_redshift(by):
    lenses, bins = hl.samples.gama_kids_lenses(by), published_table("kids1000_gama_bins")
    bins = bins[np.isin(bins["bin"], hl.samples.gama_kids_profiles(by)["bin"])]
    assert set(bins["bin"]) == set(lenses["bin"])
    for row in bins:
        mine = lenses[lenses["bin"] == row["bin"]]
        assert len(mine) == pytest.approx(row["n_lenses"], abs=3)
        assert np.average(mine["z"], weights=mine["weight"]) == pytest.approx(row["z"], abs=0.006)


@pytest.mark.parametrize(
    ("two_halo", "scatter", "log_mass", "slope", "chi2", "dof"),
    [
        (False, 0, 13.424, 1.002, 55, 52),
        (True, 0, 13.468, 1.043, 80, 70),
        (True, 0.5, 13.303, 1.054, 66, 70),
    ],
)
def test_the_luminosity_relation(two_halo, scatter, log_mass, slope, chi2, dof):
    lenses, profiles = hl.samples.gama_kids_lenses(cosmology=COSMO), hl.samples.gama_kids_profiles()
    profiles = profiles if two_halo else profiles[profiles["r"] < 1]
    model = hl.PowerLaw(luminosity=from_paper(2e11, "luminosity", COSMO))
    likelihood = hl.ProfileLikelihood(lenses, profiles, two_halo=two_halo, sigma8=0.811)
    fit = likelihood.fit(model, mass_scatter=scatter)
    assert to_paper(fit.values["log_mass"], "log_mass", COSMO) == pytest.approx(log_mass, abs=0.012)
    assert fit.values["luminosity"] == pytest.approx(slope, abs=0.012)
    assert (fit.chi2, fit.dof) == (pytest.approx(chi2, abs=1.5), dof)


@pytest.fixture(scope="module")
def masses():
    groups = hl.samples.galaxy_sample("gama", cosmology=COSMO).groups(min_members=5)
    used = hl.samples.gama_kids_lenses()["group_id"]
    table = hl.estimate_masses(groups[np.isin(groups["group_id"], used)])
    return table["group_id", "log_m200c_calibrated", "log_m200m_luminosity"]


@pytest.mark.parametrize(
    ("name", "definition", "offset", "slope"),
    [
        ("log_m200c_calibrated", "200c", -0.01, 0.78),
        ("log_m200m_luminosity", "200m", 0.09, 1.09),
        ("log_mass_dynamical", "200m", -0.48, 0.72),
    ],
)
def test_lensing_mass_over_each_estimate(masses, name, definition, offset, slope):
    def fit(by, model):
        lenses = join(hl.samples.gama_kids_lenses(by, COSMO), masses, "group_id")
        lenses = lenses[np.isfinite(np.ma.filled(lenses[name], np.nan))]
        profiles = hl.samples.gama_kids_profiles(by)
        return hl.ProfileLikelihood(lenses, profiles, hl.NFW(definition), COSMO, True).fit(model)

    model = hl.PowerLaw(**{name: 14})
    found = fit("luminosity", model.fixing(**{name: 1})).values["log_mass"] - 14
    assert found == pytest.approx(offset, abs=0.03)
    assert fit("dynamical_mass", model).values[name] == pytest.approx(slope, abs=0.03)
