import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

import halolib as hl
from halolib.errors import HalolibWarning, InputError
from halolib.groups.han import han_relations
from halolib.lensing.fitting import significance
from halolib.lensing.models import predict_masses
from tests.lensing.reference import COSMO, PairSum, patch

MODEL = hl.PowerLaw(luminosity=2e11)


def test_significances_of_hans_table_1():
    relations = han_relations().values()
    assert len(relations) == 11
    for row in relations:
        dof = len(row.values)
        assert significance(row.ts, dof) == pytest.approx(row.significance, abs=0.1)
        assert significance(row.ts / row.dilution, dof) == pytest.approx(
            row.diluted_significance, abs=0.1
        )


@pytest.mark.parametrize("ts", [0, 1, 50, 1100, 1e7])
def test_significance_never_underflows(ts):
    assert significance(ts, 1) == pytest.approx(np.sqrt(ts), abs=1e-5)
    if ts < 1400:
        assert significance(ts, 4) == pytest.approx(
            stats.norm.isf(stats.chi2.sf(ts, 4) / 2), abs=1e-5
        )


def test_power_law_in_several_proxies_is_recovered_without_noise(field):
    lenses = field.lenses
    truth = (
        13.5 + 0.7 * np.log10(lenses["luminosity"] / 2e11) - 2 * np.log10((1 + lenses["z"]) / 1.2)
    )
    truth += 0.3 * np.log10(lenses["r50"] / 0.2)
    exact, model = (
        field.likelihood.noise_free(truth),
        hl.PowerLaw(luminosity=2e11, z=0.2, r50=200 * u.kpc),
    )
    expected = {"log_mass": 13.5, "luminosity": 0.7, "z": -2, "r50": 0.3}
    fit = exact.fit(model)
    assert fit.values == pytest.approx(expected, abs=2e-3)
    assert fit.log_masses == pytest.approx(truth, abs=1e-3)
    assert fit.ts == pytest.approx(
        np.sum(np.abs(field.plain.predict(truth)) ** 2 / field.plain.variance), abs=0.05
    )
    del expected["z"]
    assert exact.fit(model.fixing(z=-2)).values == pytest.approx(expected, abs=2e-3)


def test_a_log_column_and_a_far_pivot_give_the_same_masses(field):
    fit = field.likelihood.fit(MODEL)
    for model in hl.PowerLaw(log_mass_guess=14), hl.PowerLaw(luminosity=1):
        assert field.likelihood.fit(model).log_masses == pytest.approx(fit.log_masses, abs=1e-4)


def test_binned_masses_and_ratios(field):
    luminosity = field.lenses["luminosity"].data
    edges, steps = [1e9, 2e9, 2e11, 1e14], np.where(luminosity < 2e11, 13.2, 14.0)
    fit = field.likelihood.noise_free(steps).fit(hl.Binned("luminosity", edges))
    assert fit.values == pytest.approx({"bin_1": 13.2, "bin_2": 14.0}, abs=1e-3)
    exact = field.likelihood.noise_free(steps - 11 + np.log10(luminosity))
    fit = exact.fit(hl.Binned("luminosity", edges, per="luminosity"))
    assert fit.values == pytest.approx({"bin_1": 2.2, "bin_2": 3.0}, abs=1e-3)


def test_broken_power_law(field):
    x = np.log10(field.lenses["luminosity"].data / 2e11)
    exact = field.likelihood.noise_free(13.8 + x + 0.6 * np.minimum(x - 0.1, 0))
    fit = exact.fit(hl.BrokenPowerLaw("luminosity", 2e11))
    assert fit.values == pytest.approx({"log_mass": 13.8, "log_break": 0.1, "slope": 0.6}, abs=0.01)


def test_a_subsample_is_fitted_with_the_others_held(field):
    near = field.lenses["z"] < 0.25
    exact = field.likelihood.noise_free(field.truth)
    fit = exact.fit(MODEL, where=near, others=field.truth)
    assert fit.values == pytest.approx({"log_mass": 13.6, "luminosity": 1}, abs=1e-3)
    own = np.where(near, field.truth, np.nan)
    assert fit.ts == pytest.approx(field.likelihood.noise_free(own).ts(own), rel=1e-5)


def test_concentration_and_central_mass_are_recovered():
    """The shapes come from colossus's NFW profile plus a point mass."""
    from colossus.cosmology import cosmology
    from colossus.halo.profile_nfw import NFWProfile

    cosmology.setCosmology(
        "peer",
        flat=True,
        H0=70,
        Om0=0.3,
        Ob0=0.05,
        sigma8=0.8,
        ns=0.96,
        relspecies=False,
        persistence="",
    )
    lens = Table({"ra": [5.0], "dec": [5.0], "z": [0.2], "r50": [0.0], "log_mass_guess": [13.0]})
    table = Table(patch(4000, (5, 5), 0.1, np.random.default_rng(0)))
    table["z"], table["sigma_e"] = 1.0, 0.01
    plain = PairSum(lens, table)
    excess = NFWProfile(M=2e13 * 0.7, c=7, z=0.2, mdef="200m").deltaSigma(plain.r * 700) * 0.7e6
    shear = np.zeros(len(table), complex)
    shear[plain.source] = (
        -(excess + 3e11 / (np.pi * plain.r**2)) * plain.efficiency * np.exp(2j * plain.phi)
    )
    table["e1"], table["e2"] = shear.real, shear.imag
    sources = hl.read_sources(table, kind="shear", x_axis="east", shape_noise=0)
    likelihood = hl.LensingLikelihood(lens, sources, cosmology=COSMO, reduced_shear=False)
    fit = likelihood.fit(hl.PowerLaw(), free=["concentration", "central_mass"])
    assert list(fit.values.values()) == pytest.approx(np.log10([2e13, 7, 3e11]), abs=2e-3)

    best, b, problem = np.array(list(fit.values.values())), likelihood.compressed.b, fit.problem
    step = np.array([0.002, -0.001, 0.003])
    fall = fit.ts - sum(problem.log_likelihood(b, best + sign * step) for sign in (-1, 1))
    assert step @ np.linalg.inv(fit.covariance) @ step == pytest.approx(fall, rel=0.01)


def test_emcee_agrees_with_the_curvature(field):
    fit = field.likelihood.fit(MODEL)
    posterior = field.likelihood.sample(fit, seed=0)
    assert posterior.converged
    assert posterior.errors == pytest.approx(fit.errors, rel=0.15)
    assert posterior.values == pytest.approx(fit.values, abs=0.3 * min(fit.errors.values()))


@pytest.mark.parametrize("model", [hl.PowerLaw(), MODEL])
def test_no_signal_gives_no_error_bar(field, model):
    with pytest.warns(HalolibWarning, match="no significant signal"):
        fit = field.likelihood.noise_free(np.nan).fit(model)
    assert fit.ts == pytest.approx(0, abs=1e-3)
    assert np.isinf(list(fit.errors.values())).all()
    assert np.isfinite([*fit.values.values(), *fit.correlation.ravel()]).all()


def test_a_bin_without_signal_does_not_spoil_the_others(field):
    bright = field.lenses["luminosity"] > 2e11
    exact = field.likelihood.noise_free(np.where(bright, 14, np.nan))
    with pytest.warns(HalolibWarning, match="do not constrain bin_0"):
        fit = exact.fit(hl.Binned("luminosity", [1e9, 2e11, 1e14]))
    assert fit.values["bin_1"] == pytest.approx(14, abs=1e-3)
    assert 0 < fit.errors["bin_1"] < 0.1


def test_degenerate_and_unknown_proxies_are_refused(field):
    with pytest.raises(InputError, match="cannot be told apart"):
        field.likelihood.fit(hl.PowerLaw(luminosity=2e11, log_mass_guess=14))
    with pytest.raises(InputError, match="no column 'richness'"):
        field.likelihood.fit(hl.PowerLaw(richness=10))
    with pytest.raises(InputError, match="pivot"):
        field.likelihood.fit(hl.PowerLaw(log_mass_guess=1e14))


def test_a_lens_with_a_zero_proxy_is_left_out_aloud(field):
    lenses = field.lenses.copy()
    lenses["luminosity"][0] = 0
    with pytest.warns(HalolibWarning, match="1 lenses are left out"):
        fit = hl.LensingLikelihood(lenses, field.sources).fit(MODEL)
    assert np.isnan(fit.log_masses).tolist() == [True] + 24 * [False]


def test_a_fit_and_its_correction_predict_the_masses_of_other_lenses(field):
    fit = field.likelihood.fit(hl.PowerLaw(luminosity=2e11))
    calibration = field.likelihood.calibrate(fit, n=4, progress=False)
    others = Table({"luminosity": [2e11, 2e12]})
    expected, bias = (
        np.cumsum(list(fit.values.values())),
        np.cumsum(list(calibration.bias.values())),
    )
    assert fit.predict(others) == pytest.approx(expected)
    assert calibration.predict(others) == pytest.approx(expected + bias)


@pytest.mark.parametrize("name", ["LOG_L", "logL", "Log10 L"])
def test_a_proxy_is_found_and_known_for_a_logarithm_in_any_letter_case(field, name):
    lenses = field.lenses.copy()
    lenses[name] = np.log10(lenses["luminosity"])
    likelihood = hl.LensingLikelihood(lenses, field.sources, reduced_shear=False)
    expected = field.likelihood.fit(hl.PowerLaw(LUMINOSITY=2e11)).values.values()
    found = likelihood.fit(hl.PowerLaw(**{name.lower(): np.log10(2e11)})).values.values()
    assert list(found) == pytest.approx(list(expected))


@pytest.mark.parametrize(
    ("unit", "other"),
    [(u.kpc, u.Mpc), (u.arcmin, u.deg), (u.Unit(1e14 * u.Msun), u.Msun), (u.erg / u.s, u.W)],
)
def test_a_proxy_and_its_pivot_or_edges_are_compared_in_one_unit(unit, other):
    lenses = Table({"size": [1, 10, 100] * unit})
    values = {"log_mass": 14, "size": 1}
    for convert in (lambda x: x, lambda x: x * unit, lambda x: (x * unit).to(other)):
        masses = predict_masses(hl.PowerLaw(size=convert(10)), values, lenses)
        assert masses == pytest.approx([13, 14, 15])
        members = hl.Binned("size", convert(np.array([0.5, 5, 500]))).members(lenses)
        assert members.sum(axis=0).tolist() == [1, 2]


def test_a_pivot_may_have_an_h_or_be_the_mass_of_a_log_column():
    lenses = Table({"size": [1000, 10_000] * u.kpc, "log_m": [11, 12]})
    model = hl.PowerLaw(size=0.7 * u.Unit("Mpc/h"), log_m=1e11 * u.Msun)
    with pytest.raises(InputError, match="factor of h"):
        model.bind(lenses)
    lenses.meta["cosmology"] = COSMO
    masses = predict_masses(model, {"log_mass": 14, "size": 1, "log_m": 2}, lenses)
    assert masses == pytest.approx([14, 17])
    with pytest.raises(InputError, match="outside its range"):
        hl.PowerLaw(size=1).bind(lenses)
    with pytest.raises(InputError, match="not in a unit"):
        hl.PowerLaw(size=1 * u.deg).bind(lenses)
