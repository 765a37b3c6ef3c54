import numpy as np
import pytest
from astropy.table import Table
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import halolib as hl
from halolib.errors import InputError
from halolib.lensing.profiles import NodeProfiles
from halolib.lensing.simulate import true_lenses
from tests.lensing.reference import COSMO, PairSum, crowded_field, delta_sigma

BOX = hl.Footprint([(100, 105, -2, 2)])
MODEL = hl.PowerLaw(log_mass_guess=13.7)


@pytest.mark.parametrize(("radius", "n_sources"), [(0.03, 300), (0.03, 4000), (0.006, 1000)])
def test_three_overlapping_lenses_match_brute_force(radius, n_sources):
    lenses, _ = crowded_field((30, 10), 3, radius=radius, seed=2)
    _, table = crowded_field((30, 10), 3, n_sources, radius=0.1, seed=3)
    plain = PairSum(lenses, table)
    plain.lens_the_sources(np.array([13.2, 14.1, 13.6]))

    # ln L on a cube of masses, from the plain pair sum's shapes for each lens alone.
    grid, root = np.linspace(10.5, 15.3, 161), np.sqrt(plain.variance)
    alone = [
        np.array([plain.predict(np.where(np.arange(3) == i, m, 0)) / root for m in grid])
        for i in range(3)
    ]
    data = np.array(table["e1"] + 1j * table["e2"]) / root
    own = [(x @ data.conj()).real - np.sum(np.abs(x) ** 2, axis=1) / 2 for x in alone]
    ab, ac, bc = ((alone[i] @ alone[j].conj().T).real for i, j in [(0, 1), (0, 2), (1, 2)])
    cube = sum(np.ix_(*own)) - ab[:, :, None] - ac[:, None] - bc

    def joint(log_mass):
        return cube + sum(np.ix_(*3 * [-0.5 * ((grid - log_mass) / 0.5) ** 2]))

    best = minimize_scalar(lambda m: -logsumexp(joint(m)), bounds=(12, 15), options={"xatol": 1e-3})
    fall = -2 * best.fun - logsumexp(joint(best.x - 0.1)) - logsumexp(joint(best.x + 0.1))

    sources = hl.read_sources(table, kind="distortion", x_axis="east", shape_noise=0.05)
    likelihood = hl.LensingLikelihood(lenses, sources, reduced_shear=False)
    result = likelihood.marginalise(hl.PowerLaw(), hl.Systematics(False, 0, 0.5))
    assert result.values["log_mass"] == pytest.approx(best.x, abs=0.02)
    assert result.errors["log_mass"] == pytest.approx(0.1 / np.sqrt(fall), rel=0.1)
    first = np.exp(joint(best.x) + best.fun).sum(axis=(1, 2))
    expected = np.interp([0.5, 0.1587, 0.8413], np.cumsum(first) - first / 2, grid)
    assert list(result.lenses[0]) == pytest.approx(expected, abs=0.05)


def test_offset_averaged_profile_matches_an_average_over_offsets(field):
    layout, sigma = field.likelihood.layout, 0.04
    profiles = NodeProfiles.centred(hl.NFW(), layout, np.zeros(25), 0).offset_averaged(
        np.full(25, sigma)
    )
    steps = np.linspace(-5, 5, 500) * sigma
    offsets = (steps[:, None] + 1j * steps).ravel()
    weights = np.exp(-0.5 * np.abs(offsets / sigma) ** 2)
    for r, v in list(zip(layout.radii[0], profiles(np.full((25, 1), 14.0))[0, 0], strict=True))[
        ::3
    ]:
        away = r - offsets
        tangential = delta_sigma(np.abs(away), 14, field.lenses["z"][0], COSMO) * np.cos(
            2 * np.angle(away)
        )
        assert v / r == pytest.approx(np.average(tangential, weights=weights) / 1e12, rel=3e-3)


def survey(seed, systematics, n_lenses=400, **depth):
    rng = np.random.default_rng(0)
    lenses = Table(BOX.sample(n_lenses, rng), names=["ra", "dec"])
    lenses["z"], lenses["log_mass_guess"] = (
        rng.uniform(0.1, 0.35, n_lenses),
        rng.normal(13.7, 0.3, n_lenses),
    )
    lenses["r50"] = 0.25
    truth = lenses["log_mass_guess"].data - 0.2
    sources = hl.simulate_sources(lenses, truth, BOX, systematics, seed=seed, **depth)
    return hl.LensingLikelihood(lenses, sources), true_lenses(lenses, truth, systematics, seed)[
        "log_mass"
    ]


def test_the_marginal_fit_has_no_bias_where_the_plain_fit_has():
    marginal, plain, model = [], [], MODEL.fixing(log_mass_guess=1)
    for seed in range(24):
        likelihood, _ = survey(seed, hl.Systematics(), n=3_200_000, thin=160)
        result = likelihood.marginalise(model, seed=seed)
        marginal.append((result.values["log_mass"] - 13.5, result.errors["log_mass"]))
        plain.append(likelihood.fit(model).values["log_mass"] - 13.5)
    offsets, errors = np.transpose(marginal)
    assert abs(offsets.mean()) < 0.03
    assert np.mean(plain) > 0.07
    assert np.std(offsets / errors) == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("scatter", [0.3, 0.7])
def test_a_free_scatter_is_recovered_from_deep_sources(scatter):
    truth = hl.Systematics(mass_scatter=scatter)
    likelihood, masses = survey(0, truth, imaging="lsst", thin=20)
    result = likelihood.marginalise(MODEL, fit_scatter=True)
    expected = {"log_mass": 13.5, "log_mass_guess": 1, "mass_scatter": scatter}
    for name, value in expected.items():
        assert result.values[name] == pytest.approx(value, abs=2.5 * result.errors[name])
    assert result.errors["mass_scatter"] < 0.05
    covered = (result.lenses["log_mass_lo"] < masses) & (masses < result.lenses["log_mass_hi"])
    assert covered.mean() == pytest.approx(0.68, abs=0.07)


def test_without_systematics_it_is_the_plain_fit(field):
    model = hl.PowerLaw(luminosity=2e11)
    plain = field.likelihood.fit(model)
    for scatter, tolerance in (0, 1e-9), (0.021, 0.003):
        result = field.likelihood.marginalise(model, hl.Systematics(False, 0, scatter))
        assert result.values == pytest.approx(plain.values, abs=tolerance)


def test_no_signal_is_an_error(field):
    with pytest.raises(InputError, match="no lensing signal"):
        field.likelihood.noise_free(np.nan).marginalise(
            hl.PowerLaw(), hl.Systematics(photo_z=False)
        )


def test_one_lens_has_no_measured_scatter():
    cluster = Table({"ra": [10.0], "dec": [0.0], "z": [0.3]})
    sources = hl.simulate_sources(cluster, 14.8, imaging="kids")
    likelihood = hl.LensingLikelihood(cluster, sources, hl.Cuts.annulus(0.3, 3))
    with pytest.raises(InputError, match="comes from about 1"):
        likelihood.marginalise(hl.PowerLaw(), hl.Systematics(centre_offset=0), fit_scatter=True)


def test_a_forecast_ignores_the_shapes_even_with_redshift_errors():
    likelihood, _ = survey(0, hl.Systematics(), n=800_000, thin=40)
    result = likelihood.noise_free(14.2).marginalise(hl.PowerLaw(), hl.Systematics(True, 0, 0))
    assert result.values["log_mass"] == pytest.approx(14.2, abs=0.002)


def test_a_custom_halo_is_marginalised_like_any_other_and_not_calibrated(field):
    custom = hl.CustomHalo.from_density(lambda x: 1 / (x * (1 + x) ** 2))
    likelihood = hl.LensingLikelihood(field.lenses, field.sources, halo=custom, reduced_shear=False)
    expected = field.likelihood.marginalise(MODEL).values
    assert likelihood.marginalise(MODEL).values == pytest.approx(expected, abs=0.003)
    with pytest.raises(InputError, match="NFW"):
        likelihood.calibrate(likelihood.fit(MODEL))


def test_shear_from_beyond_the_cuts_is_not_taken_for_scatter():
    """Crowded haloes of one mass. Left in, their shear passes for 0.17 dex of scatter."""
    rng = np.random.default_rng(1)
    lenses = Table({"ra": rng.normal(102, 0.2, 40), "dec": rng.normal(0, 0.2, 40), "z": [0.3] * 40})
    sources = hl.simulate_sources(lenses, 14.3, imaging="lsst", n=10**7, thin=100)
    likelihood = hl.LensingLikelihood(lenses, sources, hl.Cuts.annulus(0.5, 1.5), structure=False)
    result = likelihood.marginalise(hl.PowerLaw(), hl.Systematics(False, 0), fit_scatter=True)
    assert result.values["mass_scatter"] < 0.06
