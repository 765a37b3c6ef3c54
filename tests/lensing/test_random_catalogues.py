import functools

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

import halolib as hl
from halolib.catalogues.sky import offset, unit_vectors
from halolib.catalogues.sources import source_arrays
from halolib.errors import InputError
from halolib.lensing.engine.lanes import LANES
from halolib.lensing.engine.pairs import whole_pairs
from halolib.lensing.engine.projection import reduce_field
from halolib.lensing.field import Haloes
from halolib.lensing.random_catalogues import RandomCatalogues
from halolib.lensing.simulate import unlensed_sources
from halolib.seeds import random_stream
from tests.lensing.reference import COSMO

MODEL, BOX = hl.PowerLaw(luminosity=2e11), hl.Footprint([(358, 2, -2, 2)])


def only(**one):
    return hl.Systematics(**{"photo_z": False, "centre_offset": 0, "mass_scatter": 0} | one)


def test_no_systematics_no_bias(field):
    fit = field.likelihood.fit(MODEL)
    calibration = field.likelihood.calibrate(fit, only(), n=1000)
    for name, error in fit.errors.items():
        assert abs(calibration.bias[name]) < 0.15 * error
        assert calibration.spread[name] == pytest.approx(error, rel=0.1)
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
    error = calibration.spread["log_mass"] * np.sqrt(1 / 12 + 1 / 60)
    assert 13.5 - np.mean(fits) == pytest.approx(calibration.bias["log_mass"], abs=3 * error)


@pytest.mark.parametrize("dec", [2, 89.9])
def test_a_catalogue_is_the_shear_of_its_haloes(make_field, dec):
    """The same offset and scattered haloes, by the simulator's exact road, give the same fit."""
    field = make_field((150, dec))
    likelihood = hl.LensingLikelihood(field.lenses, field.sources)
    fit, systematics = likelihood.fit(MODEL), only(centre_offset=0.4, mass_scatter=0.5)
    maker = RandomCatalogues(
        problem=fit.problem,
        inputs=np.array(list(fit.values.values())),
        chunks=[lambda: source_arrays(field.sources)],
        systematics=systematics,
        offset_scale=systematics.offset_scale(field.lenses),
        reduced_shear=True,
        noise_ratio=0.0,
        structure=np.zeros((2, 2)),
        seed=0,
    )
    apertures = likelihood.layout.apertures
    width = np.repeat((maker.offset_scale / apertures.distance)[:, None], LANES, axis=1)
    east, north, scatter = systematics.halo_errors(width, random_stream(0, "random catalogues"))
    for lane, row in enumerate(maker.run(3)):
        centres = unit_vectors(*offset(apertures.ra, apertures.dec, east[:, lane], north[:, lane]))
        scales = hl.NFW().scales(fit.log_masses + scatter[:, lane], apertures.z, COSMO)
        (pairs,) = whole_pairs(source_arrays(field.sources), apertures)
        shear = np.zeros((len(field.sources), 3))
        Haloes.of(apertures, scales, centres).add_to(shear, pairs, pairs.efficiency())
        reduce_field(shear, likelihood.compressed.saturation)
        sources = field.sources[pairs.sky.index.order]
        sources["e1"], sources["e2"] = pairs.sky.sources.response * shear[:, :2].T
        exact = hl.LensingLikelihood(field.lenses, sources).fit(MODEL)
        assert row[:2] == pytest.approx(list(exact.values.values()), abs=0.003)


def test_structure_widens_both_kinds_of_error(field, monkeypatch):
    """Structure with three times the covariance of the shape noise doubles every error."""
    likelihood, fit = field.likelihood, field.likelihood.fit(MODEL)
    nearly_none, products = only(mass_scatter=0.021), likelihood.compressed.matrix.products
    errors = []
    for factor in 0, 3:
        structure = functools.partial(lambda factor, slopes: factor * products(slopes), factor)
        monkeypatch.setattr(likelihood, "_structure_covariance", structure)
        results = likelihood.calibrate(fit, only(), 1000), likelihood.marginalise(MODEL, only())
        errors.append([list(result.errors.values()) for result in results])
    assert np.divide(errors[1], errors[0]) == pytest.approx(2, rel=0.08)
    widened = likelihood.marginalise(MODEL, nearly_none).errors
    assert list(widened.values()) == pytest.approx(errors[1][1], rel=0.05)


def test_a_catalogue_depends_on_its_seed_and_number_alone(field):
    fit = field.likelihood.fit(MODEL)
    few, more, other = (
        field.likelihood.calibrate(fit, n=n, seed=s) for n, s in [(3, 1), (70, 1), (3, 2)]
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


def test_errors_are_no_smaller_than_the_fits_own(field):
    """A wide scatter about a weak fit gives the catalogues more signal than the data have."""
    weak = field.likelihood.noise_free(field.likelihood.fit(MODEL).log_masses - 0.8)
    fit = weak.fit(MODEL)
    correction = weak.calibrate(fit, only(mass_scatter=0.7), n=128)
    assert all(correction.errors[name] >= error for name, error in fit.errors.items())
    assert all(correction.errors[name] >= spread for name, spread in correction.spread.items())
