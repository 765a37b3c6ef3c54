import pickle

import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table, vstack
from scipy import stats

import halolib as hl
from benchmarks import validation_fits as surveys
from halolib.catalogues.profiles import covariance_of
from halolib.errors import HalolibWarning, InputError
from tests.lensing.reference import delta_sigma

R = np.geomspace(0.08, 1.5, 8)
ONE, MODEL = hl.PowerLaw(), hl.PowerLaw(luminosity=2e11)
LENS = {"z": [0.3]}


def rows_of(signal, r=R, noise=0.1):
    return Table({"r": r, "delta_sigma": signal, "error": noise * signal})


def cluster(log_mass=14.2, noise=0.1):
    return hl.read_profiles(rows_of(delta_sigma(R, log_mass, 0.3) / 1e12, R, noise), comoving=False)


@pytest.fixture(scope="module")
def lenses():
    rng = np.random.default_rng(0)
    table = Table({"z": rng.uniform(0.05, 0.5, 60), "weight": rng.uniform(0.2, 3, 60)})
    table["luminosity"] = 2e11 * 10 ** rng.normal(0, 0.4, 60)
    table["bin"] = np.where(table["luminosity"] > 2e11, "bright", "faint")
    return table


def plain_profiles(lenses, scatter=0.0):
    """Each bin's mean profile, by a sum over lenses and over a fine grid of true masses."""
    deviates = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None, None]
    parts = []
    for label in ("faint", "bright"):
        mine = lenses[lenses["bin"] == label]
        log_mass = 13.6 + 0.9 * np.log10(np.array(mine["luminosity"]) / 2e11)
        true = log_mass + scatter * deviates[:: 1 if scatter else 2000]
        each = delta_sigma(R[:, None], true, np.array(mine["z"])).mean(axis=0) / 1e12
        parts.append(rows_of(np.average(each, axis=1, weights=mine["weight"])))
        parts[-1]["bin"] = label
    return hl.read_profiles(vstack(parts), comoving=False)


@pytest.mark.parametrize("scatter", [0, 0.5])
def test_a_bin_is_the_weighted_mean_of_its_lenses(lenses, scatter):
    profiles = plain_profiles(lenses, scatter)
    fit = hl.ProfileLikelihood(lenses, profiles, two_halo=False).fit(MODEL, mass_scatter=scatter)
    assert fit.values == pytest.approx({"log_mass": 13.6, "luminosity": 0.9}, abs=2e-3)
    assert (fit.chi2, fit.dof) == (pytest.approx(0, abs=0.01), 14)
    assert np.array(fit.compare(profiles)["model"]) == pytest.approx(profiles["delta_sigma"], 2e-3)
    faint = fit.profile(R, where=lenses["bin"] == "faint").value
    assert faint == pytest.approx(profiles["delta_sigma"][:8], rel=2e-3)


def test_comoving_radii_and_a_papers_h_give_the_same_mass():
    signal, cosmology = delta_sigma(R, 14.2, 0.3) / 1e12, FlatLambdaCDM(70, 0.3)
    in_h = rows_of(signal / 0.7, R * 0.7)
    with_units = in_h.copy()
    with_units["r"].unit, with_units["delta_sigma"].unit = "Mpc/h", "h solMass / pc2"
    for profiles in (
        hl.read_profiles(rows_of(signal / 1.3**2, R * 1.3), comoving=True),
        hl.read_profiles(in_h, comoving=False, h=1),
        hl.read_profiles(in_h, comoving=False, cosmology=FlatLambdaCDM(100, 0.3)),
        hl.read_profiles(with_units, comoving=False, h=1),
        hl.read_profiles(with_units, comoving=False, cosmology=cosmology),
        hl.read_profiles(
            rows_of(signal * 1e12 * u.Msun / u.Mpc**2, R * 1e3 * u.kpc), comoving=False
        ),
    ):
        fit = hl.ProfileLikelihood(LENS, profiles, cosmology=cosmology).fit(ONE)
        assert fit.values["log_mass"] == pytest.approx(14.2, abs=1e-3)


def test_a_wide_ring_is_averaged_by_area():
    edges = np.array([0.05, 0.3, 2.0])
    r = np.linspace(edges[:-1], edges[1:], 4000)
    signal = np.average(delta_sigma(r, 14.2, 0.3), axis=0, weights=r) / 1e12
    rows = {"r_min": edges[:-1], "r_max": edges[1:], "delta_sigma": signal, "error": signal / 9}
    fit = hl.ProfileLikelihood(LENS, hl.read_profiles(rows, comoving=False)).fit(ONE)
    assert fit.values["log_mass"] == pytest.approx(14.2, abs=2e-3)


def test_a_covariance_is_used_and_survives_slicing_and_a_file(tmp_path):
    signal = delta_sigma(R, 14.2, 0.3) / 1e12
    covariance = np.outer(signal, signal) * (0.01 * np.eye(8) + 0.02)
    np.savetxt(tmp_path / "covariance.txt", covariance)
    table = rows_of(signal)["r", "delta_sigma"]
    profiles = hl.read_profiles(table, comoving=False, covariance=tmp_path / "covariance.txt")
    fit = hl.ProfileLikelihood(LENS, profiles).fit(ONE)
    assert fit.ts == pytest.approx(signal @ np.linalg.solve(covariance, signal), rel=1e-4)
    again = hl.read_profiles(hl.write_table(profiles[2:], tmp_path / "outer.fits"))
    assert covariance_of(again) == pytest.approx(covariance[2:, 2:])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"comoving": None}, "comoving or physical"),
        ({"error": np.zeros(8)}, {}, "must be positive"),
        ({"r": R * 1000}, {}, "kpc"),
        ({"r": np.ones(8)}, {}, "twice"),
        ({"r": R * u.arcmin}, {}, "cannot be converted"),
        ({}, {"covariance": np.ones((8, 8))}, "positive definite"),
        ({}, {"covariance": np.eye(3)}, "8 rows"),
        ({}, {"h": 70}, "H0/100"),
    ],
)
def test_profiles_that_make_no_sense_are_refused(changes, options, message):
    with pytest.raises(InputError, match=message):
        hl.read_profiles({**rows_of(1 / R).columns, **changes}, **{"comoving": False, **options})


def test_equal_weights_draw_a_warning_and_bins_must_match(lenses):
    profiles, bare = plain_profiles(lenses), lenses["z", "bin", "luminosity"]
    with pytest.warns(HalolibWarning, match="no 'weight'"):
        hl.ProfileLikelihood(bare, profiles)
    fit = hl.ProfileLikelihood(bare, profiles, two_halo=False, z_source=0.9).fit(MODEL)
    assert np.all(np.diff(fit.lenses["weight"][np.argsort(bare["z"])]) < 0)
    with pytest.raises(InputError, match="column 'bin'"):
        hl.ProfileLikelihood(lenses["z", "weight"], profiles)
    with pytest.warns(HalolibWarning, match="bright"):
        hl.ProfileLikelihood(lenses[lenses["bin"] == "faint"], profiles)


def test_a_lens_with_no_proxy_does_not_dilute_its_bin():
    lenses = Table({"z": [0.3, 0.3], "weight": [1, 1], "luminosity": [2e11, np.nan]})
    with pytest.warns(HalolibWarning, match="1 lenses are left out"):
        fit = hl.ProfileLikelihood(lenses, cluster()).fit(MODEL.fixing(luminosity=1))
    assert fit.values["log_mass"] == pytest.approx(14.2, abs=1e-3)


def test_large_radii_without_a_word_on_the_two_halo_term_draw_a_warning():
    r = np.geomspace(0.2, 20, 10)
    profiles = hl.read_profiles(rows_of(delta_sigma(r, 13.5, 0.3) / 1e12, r), comoving=False)
    with pytest.warns(HalolibWarning, match="two_halo=True"):
        hl.ProfileLikelihood(LENS, profiles).fit(ONE)


def test_every_term_is_recovered_without_noise():
    halo, r = hl.NFW("500c", 3), np.geomspace(0.02, 10, 25)
    signal = 0.7 * halo.excess_surface_density(r, 14, 0.3).value + 3e11 / (1e12 * np.pi * r**2)
    signal += 0.3 * halo.excess_surface_density(r, 14, 0.3, offset_width=0.4).value
    bias = hl.halos.halo_bias(14, 0.3, hl.cosmology.DEFAULT_COSMOLOGY, "500c")
    signal += bias * hl.lensing.two_halo_excess_surface_density(r, 0.3).value
    profiles = hl.read_profiles(rows_of(signal, r, 0.002), comoving=False)
    likelihood = hl.ProfileLikelihood(LENS, profiles, hl.NFW("500c"), two_halo=True)
    fit = likelihood.fit(
        ONE, free=["concentration", "central_mass", "offset_share", "offset_width"]
    )
    expected = [14, np.log10(3), np.log10(3e11), 0.3, np.log10(0.4)]
    assert list(fit.values.values()) == pytest.approx(expected, abs=0.01)
    assert fit.profile(r).value == pytest.approx(signal, rel=2e-3)


def test_a_gaussian_prior_combines_with_the_data_as_a_second_measurement():
    likelihood = hl.ProfileLikelihood(LENS, cluster(noise=0.02))
    plain = likelihood.fit(ONE)
    error = plain.errors["log_mass"]
    fit = likelihood.fit(ONE, priors={"log_mass": stats.norm(14.2 + error, error)})
    assert fit.values["log_mass"] == pytest.approx(14.2 + error / 2, abs=0.03 * error)
    assert fit.errors["log_mass"] == pytest.approx(error / np.sqrt(2), rel=0.02)
    assert fit.ts == pytest.approx(plain.ts - 0.25, abs=0.02)
    assert likelihood.sample(fit).errors == pytest.approx(fit.errors, rel=0.15)
    with pytest.warns(HalolibWarning, match="end of its range"):
        bounded = likelihood.fit(ONE, priors={"log_mass": stats.uniform(13, 1)})
    assert bounded.values["log_mass"] == 14


@pytest.mark.parametrize(
    "options",
    [
        {"free": ["offset_share"]},
        {"free": ["colour"]},
        {"fixed": {"central_mass": 11.3}},
        {"fixed": {"offset_share": 0.3, "offset_width": 3 * u.arcsec}},
        {"priors": {"log_mass": (14, 0.1)}},
        {"priors": {"log_concentration": stats.norm(0.6, 0.1)}},
        {"mass_scatter": -1},
    ],
)
def test_terms_and_priors_that_make_no_sense_are_refused(options):
    with pytest.raises(InputError):
        hl.ProfileLikelihood(LENS, cluster()).fit(ONE, **options)


def test_limits_are_where_the_profile_likelihood_has_fallen_far_enough():
    likelihood = hl.ProfileLikelihood(LENS, cluster(noise=0.5))
    fit = likelihood.fit(ONE, free="concentration")
    for log_c in fit.limits(0.68)["log_concentration"]:
        held = likelihood.fit(ONE, fixed={"concentration": 10**log_c})
        assert held.chi2 - fit.chi2 == pytest.approx(stats.chi2(1).ppf(0.68), abs=0.02)
    assert not fit.upper_limits


def test_a_weak_clusters_concentration_stays_in_its_stated_range():
    likelihood = hl.ProfileLikelihood(LENS, cluster(noise=0.7)[3:])
    fit = likelihood.fit(ONE, free="concentration")
    log_c = likelihood.sample(fit).samples[:, 1]
    assert 0 <= log_c.min() < log_c.max() <= 1.5


def test_a_non_detection_is_a_limit_with_the_best_fit_beside_it():
    profiles = cluster(13.7, noise=2.5)
    profiles["delta_sigma"] *= -0.3
    likelihood = hl.ProfileLikelihood(LENS, profiles)
    with pytest.warns(HalolibWarning, match="upper_limits"):
        fit = likelihood.fit(ONE)
    (low, high), table = fit.limits()["log_mass"], fit.table()
    assert low == -np.inf
    assert likelihood.ts(high) == pytest.approx(fit.ts - 2.706, abs=0.03)
    assert (table["value"][0], table["upper_limit"][0]) == (fit.values["log_mass"], high)
    assert high < np.percentile(likelihood.sample(fit).samples, 95) < high + 0.5


def test_upper_limits_seldom_miss_a_halo_that_is_not_detected():
    limits, sigmas = np.transpose(list(surveys.upper_limits(13.7, 40, n=10_800)))
    assert np.median(sigmas) < 2
    assert np.sum(limits < 13.7) <= 5
    assert np.median(limits) < 14.6


def test_structure_widens_errors_limits_and_posterior_alike(field, monkeypatch):
    """Structure that adds three times the shape noise's variance doubles every interval."""
    exact = field.likelihood.noise_free(field.truth)
    results = []
    for factor in (0, 3):
        monkeypatch.setattr(
            exact,
            "_structure_covariance",
            lambda slopes, factor=factor: factor * exact.compressed.matrix.products(slopes),
        )
        fit = exact.fit(MODEL)
        widths = [np.ptp(ends) / 2 for ends in fit.limits(0.6827).values()]
        assert widths == pytest.approx(list(fit.errors.values()), rel=0.03)
        results.append(fit)
    plain, wide = results
    assert (wide.values, wide.ts) == (plain.values, plain.ts)
    assert wide.covariance == pytest.approx(4 * plain.covariance, rel=0.01)
    assert wide.significance == pytest.approx(plain.significance / 2, rel=0.03)
    assert exact.sample(wide).errors == pytest.approx(wide.errors, rel=0.15)


def test_stacks_agree_with_the_per_source_fit_and_with_the_input():
    lenses = surveys.binned_lenses()
    sources = surveys.survey(lenses, 0, n=100_000)
    binned = surveys.fit_stacks(lenses, sources)
    each = hl.LensingLikelihood(lenses, sources, hl.Cuts.annulus(0.15, 1.5, min_dz=0.1)).fit(MODEL)
    for name, truth in surveys.TRUTH.items():
        assert binned.values[name] == pytest.approx(truth, abs=2.5 * binned.errors[name])
        assert binned.values[name] == pytest.approx(each.values[name], abs=binned.errors[name])


@pytest.mark.parametrize("comoving", [False, True])
def test_a_stack_without_noise_gives_back_its_haloes(comoving):
    """Each lens has its own cuts, and the stack's weights must follow them."""
    lenses = surveys.binned_lenses()[:24]
    lenses["ra"], lenses["dec"] = np.divmod(np.arange(24.0), 5) * u.deg
    truth = 14.3 + np.log10(lenses["luminosity"] / 2e11)
    lenses["r50"], lenses["log_mass_guess"] = np.linspace(0.2, 0.8, 24), truth - 0.5
    halo = hl.NFW("200c", 3)
    sources = hl.simulate_sources(lenses, truth, imaging="kids", n=150_000, noise=False, halo=halo)
    edges = np.geomspace(0.05, 3, 7) * u.Mpc
    stacked = hl.stack(lenses, sources, edges, comoving, cuts=hl.Cuts())
    fit = hl.ProfileLikelihood(lenses, stacked[1:], halo, two_halo=False).fit(
        MODEL.fixing(luminosity=1)
    )
    assert fit.values["log_mass"] == pytest.approx(14.3, abs=0.01)

    each = hl.LensingLikelihood(lenses, sources, halo=hl.NFW("200c")).fit(
        MODEL, free="concentration"
    )
    drawn = each.compare(stacked[stacked["n_pairs"] > 100])  # fewer do not sample all the lenses
    assert np.array(drawn["model"]) == pytest.approx(drawn["delta_sigma"], rel=0.05)
    assert len(each.plot(stacked).lines) == 2
    with pytest.raises(InputError, match="stacked on 24 lenses"):
        hl.ProfileLikelihood(lenses[:20], stacked)


def assert_same(loaded, fit):
    for name in ("values", "errors", "ts", "halo", "cuts", "fixed", "chi2", "upper_limits"):
        assert getattr(loaded, name) == getattr(fit, name), name
    assert list(loaded.values) == list(fit.values)
    assert loaded.cosmology.is_equivalent(fit.cosmology)
    assert loaded.limits() == fit.limits()
    assert loaded.profile(R).value == pytest.approx(fit.profile(R).value)
    assert str(loaded.table()) == str(fit.table())


@pytest.mark.parametrize("suffix", [".ecsv", ".fits"])
def test_a_fit_saves_and_pickles_whole(field, lenses, tmp_path, suffix):
    cuts = hl.Cuts.annulus(0.1 * u.Mpc, 2 * u.Mpc, footprint=hl.Footprint([(149, 151, 1, 3)]))
    per_source = hl.LensingLikelihood(
        field.lenses, field.sources, cuts, hl.NFW("vir", 5), FlatLambdaCDM(67, 0.32)
    )
    halo = hl.CustomHalo.from_density(lambda x: 1 / (x * (1 + x) ** 2.2))
    binned = hl.ProfileLikelihood(lenses, plain_profiles(lenses), halo, two_halo=True)
    fits = [
        per_source.fit(hl.PowerLaw(z=0.2, r50=200 * u.kpc, luminosity=2e11).fixing(z=0)),
        per_source.fit(
            hl.Binned("luminosity", np.array([1e9, 2e11, 1e14])), where=field.truth > 13
        ),
        binned.fit(
            MODEL,
            free="concentration",
            fixed={"offset_share": 0.2, "offset_width": 100 * u.kpc},
            priors={"log_concentration": stats.norm(0.7, scale=0.1)},
            mass_scatter=0.2,
        ),
        hl.ProfileLikelihood(LENS, cluster(noise=9)).fit(ONE, as_limits=True),
    ]
    for fit in fits:
        loaded = hl.load_fit(fit.save(tmp_path / f"fit{suffix}"))
        assert_same(loaded, fit)
        assert_same(pickle.loads(pickle.dumps(fit)), fit)
        assert loaded.predict(field.lenses) == pytest.approx(fit.predict(field.lenses))
    with pytest.raises(InputError, match="not the data"):
        loaded.limits(0.68)
    with pytest.raises(InputError, match="not a fit"):
        hl.load_fit(hl.write_table(lenses, tmp_path / "lenses.ecsv"))


def test_a_column_and_a_pivot_in_h_units_take_the_h_of_the_fit():
    lens, cosmology = {"z": [0.3], "size": [1.0] * u.Unit("Mpc/h")}, FlatLambdaCDM(100, 0.3)
    likelihood = hl.ProfileLikelihood(lens, cluster(), cosmology=cosmology)
    fit = likelihood.fit(hl.PowerLaw(size=1 * u.Unit("Mpc/h")).fixing(size=1))
    assert fit.values == pytest.approx(likelihood.fit(ONE).values)
