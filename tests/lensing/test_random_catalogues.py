import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

import halolib as hl
from halolib.errors import InputError
from halolib.lensing.simulate import unlensed_sources

MODEL, BOX = hl.PowerLaw(luminosity=2e11), hl.Footprint([(358, 2, -2, 2)])


def only(**one):
    return hl.Systematics(**{"photo_z": False, "centre_offset": 0, "mass_scatter": 0} | one)


def test_no_systematics_no_bias(field):
    fit = field.likelihood.fit(MODEL)
    calibration = field.likelihood.calibrate(fit, only(), n=1000)
    for name, error in fit.errors.items():
        assert abs(calibration.bias[name]) < 0.15 * error
        assert calibration.errors[name] == pytest.approx(error, rel=0.1)
    assert stats.kstest(calibration.delta_ts, stats.chi2(2).cdf).pvalue > 0.01
    assert calibration.dilution == pytest.approx(1, abs=0.1)
    assert calibration.table()["result"][0].startswith(f"{fit.values['log_mass']:.2f} ")


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    lenses = Table(BOX.sample(400, rng), names=["ra", "dec"])
    lenses["z"], lenses["r50"], lenses["log_mass_guess"] = rng.uniform(0.1, 0.35, 400), 0.25, 13.7
    sources = unlensed_sources(BOX, n=5_000_000, thin=100)
    likelihood = hl.LensingLikelihood(lenses, sources).noise_free(13.5)
    return lenses, sources, likelihood, likelihood.fit(hl.PowerLaw())


def test_each_systematic_biases_the_way_the_paper_finds(survey):
    lenses, sources, likelihood, fit = survey

    def bias(systematics, likelihood=likelihood, fit=fit):
        return likelihood.calibrate(fit, systematics, n=30).bias["log_mass"]

    none = bias(only())  # the same seed gives the same noise, which cancels in the differences
    assert bias(only(centre_offset=0.4)) > bias(only(centre_offset=0.2)) + 0.05 > none + 0.07
    assert bias(only(mass_scatter=0.5)) - none == pytest.approx(-0.17, abs=0.04)
    worse = sources.copy()
    worse["z_err"] *= 2
    blurred = hl.LensingLikelihood(lenses, worse).noise_free(13.5)
    doubled = bias(only(photo_z=True), blurred, blurred.fit(hl.PowerLaw()))
    assert doubled > bias(only(photo_z=True)) + 0.02 > none + 0.025


def test_random_catalogues_agree_with_whole_simulations(survey):
    """Simulated tables, compressed afresh, take another road from the systematics to a fit."""
    lenses, _, likelihood, fit = survey
    systematics = hl.Systematics(centre_offset=60 * u.kpc, mass_scatter=0.3)
    fits = []
    for seed in range(12):
        sources = hl.simulate_sources(
            lenses, 13.5, BOX, systematics, n=5_000_000, thin=100, seed=seed
        )
        fits.append(hl.LensingLikelihood(lenses, sources).fit(hl.PowerLaw()).values["log_mass"])
    calibration = likelihood.calibrate(fit, systematics, n=60)
    error = calibration.errors["log_mass"] * np.sqrt(1 / 12 + 1 / 60)
    assert 13.5 - np.mean(fits) == pytest.approx(calibration.bias["log_mass"], abs=3 * error)


def test_a_catalogue_depends_on_its_seed_and_number_alone(field):
    fit = field.likelihood.fit(MODEL)
    few, more, other = (
        field.likelihood.calibrate(fit, n=n, seed=s) for n, s in [(3, 1), (9, 1), (3, 2)]
    )
    assert np.array_equal(few.samples, more.samples[:3])
    assert not np.allclose(few.samples, other.samples)


def test_inputs_can_replace_the_fitted_values(field):
    calibration = field.likelihood.calibrate(
        field.likelihood.fit(MODEL), only(), 20, values={"log_mass": 14.2}
    )
    assert calibration.samples[:, 0].mean() == pytest.approx(14.2, abs=0.02)


def test_misuse_is_refused(field, survey):
    with pytest.raises(InputError, match="another likelihood"):
        field.likelihood.calibrate(survey[-1])
    with pytest.raises(InputError, match="2 to"):
        field.likelihood.calibrate(field.likelihood.fit(MODEL), n=0)
    with pytest.raises(InputError, match="as a length"):
        hl.Systematics().offset_scale(field.lenses["ra", "dec", "z"])
