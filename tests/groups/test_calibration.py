from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import MaskedColumn, vstack
from scipy.stats import norm

import halolib as hl
from halolib.catalogues.columns import floats
from halolib.errors import HalolibWarning, InputError
from halolib.groups.accuracy import accuracy, coverage, measure_intervals
from halolib.groups.calibration import log_likelihood, prior_bounds, rank_forms
from halolib.groups.estimators import van_kempen
from halolib.groups.formulae import FORMS
from halolib.groups.training import held_out

CALIBRATORS = {"calibrated": hl.calibrate_virial, "top3": hl.calibrate_top3}


def scattered(estimator, groups, scatter=0.2):
    noise = np.random.default_rng(1).normal(0, scatter, len(groups))
    return floats(estimator.predict(groups), "log_mass", default=np.nan) + noise


def quick(name, *args, **kwargs):
    if name == "combined":
        return hl.calibrate_combined(*args, **kwargs)
    return CALIBRATORS[name](*args, mcmc=False, **kwargs)


def test_likelihood_is_gaussian_with_the_residuals_rms():
    residuals = np.random.default_rng(0).normal(0.1, 0.3, 50)
    expected = norm.logpdf(residuals, scale=np.sqrt(np.mean(residuals**2))).sum()
    assert log_likelihood(residuals) == pytest.approx(expected)


@pytest.mark.parametrize("name", CALIBRATORS)
def test_injected_parameters_are_recovered(name, synthetic_groups):
    groups, injected = synthetic_groups(3000), van_kempen(name)
    calibration = CALIBRATORS[name](groups, scattered(injected, groups))
    assert calibration.posterior.converged
    low, high = np.percentile(calibration.posterior.samples, [0.135, 99.865], axis=0)
    truth = np.array([injected.values[key] for key in calibration.posterior.names])
    assert np.all((low < truth) & (truth < high))
    assert calibration.errors["beta"] < 0.1


def test_a_short_chain_says_so_and_a_seed_repeats(synthetic_groups):
    groups = synthetic_groups(200)
    truth = scattered(van_kempen("top3"), groups)
    a, b = (hl.calibrate_top3(groups, truth, max_steps=50, seed=4) for _ in range(2))
    assert "NOT converged" in a._repr_html_()
    assert np.array_equal(a.posterior.samples, b.posterior.samples)


@pytest.mark.parametrize(
    ("form", "change"),
    [("power law", {"n1": -1.2}), ("linear", {"alpha": 20, "beta": 5})],
)
def test_information_criteria_find_the_injected_form(form, change, synthetic_groups):
    groups, published = synthetic_groups(2000), van_kempen("calibrated")
    values = {key: (published.values | change)[key] for key in prior_bounds(form)}
    truth = scattered(replace(published, form=form, values=values), groups, 0.1)
    ranking = rank_forms([quick("calibrated", groups, truth, form=f) for f in FORMS])
    assert len(ranking) == 6
    assert ranking["form"][ranking["ΔBIC"].argmin()] == form


@pytest.mark.parametrize("name", CALIBRATORS)
def test_recalibration_on_eco_beats_the_published_estimator(name, eco):
    estimate = np.empty(len(eco))
    for box in np.unique(eco["box"]):
        out = eco["box"] == box
        estimate[out] = quick(name, eco[~out], "log_m200c_true").predict(eco[out])["log_mass"]
    ours = accuracy(estimate, eco["log_m200c_true"])
    published = accuracy(van_kempen(name).predict(eco)["log_mass"], eco["log_m200c_true"])
    print(f"{name}: recalibrated {ours}, published {published}")
    assert abs(ours["bias"]) < 0.05
    assert ours["rms"] <= published["rms"]


@pytest.mark.parametrize(("membership", "goal"), [("found", 0.40), ("true", 0.225)])
def test_combined_estimator_on_eco_boxes_left_out(membership, goal, eco, eco_groups):
    """It starts from the shipped network, so only boxes that this has not seen are used.

    The others would be on both sides of the split that sets the intervals, and make them narrow.
    """
    groups, parts = eco if membership == "true" else eco_groups(), []
    groups = groups[groups["box"] >= 5004]
    for box in (5004, 5005, 5006):
        out = groups["box"] == box
        parts.append(hl.calibrate_combined(groups[~out], "log_m200c_true").predict(groups[out]))
    mass, low, high = (vstack(parts)["log_mass" + end] for end in ("", "_lo", "_hi"))
    truth, n = groups["log_m200c_true"], groups["n_members"]
    poor, rich = n <= 4, n >= 10
    covered = [coverage(low[part], high[part], truth[part]) for part in (poor, rich)]
    print(f"combined: {accuracy(mass, truth)}, coverage for N = 3-4 and N >= 10 {covered}")
    assert accuracy(mass, truth)["rms"] < goal
    assert 0.63 <= covered[0] <= 0.73
    assert 0.61 <= covered[1] <= 0.75
    assert np.mean((high - low)[poor]) > 1.3 * np.mean((high - low)[rich])


def test_combined_estimator_uses_what_each_group_has(synthetic_groups):
    groups = synthetic_groups(2000)
    truth = scattered(van_kempen("top3"), groups)
    combined = hl.calibrate_combined(groups, truth)
    whole = combined.predict(groups)
    lacking = np.arange(2000) < 1000
    groups["log_top3_stellar_mass"] = MaskedColumn(groups["log_top3_stellar_mass"], mask=lacking)
    part = combined.predict(groups)
    assert np.array_equal(part["log_mass"][1000:], whole["log_mass"][1000:])
    low, high = part["log_mass_lo"][:1000], part["log_mass_hi"][:1000]
    assert np.median(high - low) > 2 * np.median(whole["log_mass_hi"] - whole["log_mass_lo"])
    assert coverage(low, high, truth[:1000]) == pytest.approx(0.68, abs=0.05)


def test_groups_outside_the_training_set_are_flagged(synthetic_groups):
    groups = synthetic_groups(500)
    combined = hl.calibrate_combined(groups, scattered(van_kempen("top3"), groups))
    groups = groups[:3]
    groups["z"][0], groups["sigma_v"][1] = 0.5, 9000
    flags = hl.estimate_masses(groups, combined)["flags"]
    assert ["combined_extrapolated" in text for text in flags] == [True, True, False]


@pytest.mark.parametrize("name", [*CALIBRATORS, "combined"])
def test_a_saved_calibration_gives_the_same_masses(name, synthetic_groups, tmp_path):
    groups = synthetic_groups(400)
    groups.meta["cosmology"] = FlatLambdaCDM(67, 0.3)
    calibration = quick(name, groups, scattered(van_kempen("calibrated"), groups) + 0.3)
    calibration.save(tmp_path / "mine.txt")
    assert len((tmp_path / "mine.txt").read_text().splitlines()) < (
        250 if name == "combined" else 80
    )
    other = synthetic_groups(50, seed=2)
    masses = hl.estimate_masses(other, [tmp_path / "mine.txt"])
    for suffix in ("", "_lo", "_hi"):
        expected = calibration.predict(other)["log_mass" + suffix]
        assert np.allclose(masses[f"log_m200c_{name}{suffix}"], expected, rtol=0, atol=1e-12)


def test_a_calibration_in_m200m_is_converted_for_the_m200c_column(eco):
    combined = hl.calibrate_combined(eco, eco["log_m200m_true"])
    assert combined.predict(eco).meta["mass_definition"] == "200m"
    assert abs(np.mean(combined.predict(eco)["log_mass"] - eco["log_m200m_true"])) < 0.005
    converted = hl.estimate_masses(eco, combined)["log_m200c_combined"]
    assert abs(np.mean(converted - eco["log_m200c_true"])) < 0.005


@pytest.mark.parametrize(
    ("old", "new"),
    [("calibration: 1", "calibration: 2"), ("gamma", "delta"), ("-0.601", "nan"), ("%ECSV", "")],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, old, new):
    path = tmp_path / "top3.ecsv"
    van_kempen("top3").save(path)
    assert hl.load_calibration(path).values == van_kempen("top3").values
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match="not a calibration"):
        hl.load_calibration(path)


@pytest.mark.parametrize(
    ("name", "definition"), [("M_Mean200", "200m"), ("M_Crit200", "200c"), ("logMvir", "vir")]
)
def test_the_truths_name_gives_its_definition(name, definition, synthetic_groups):
    groups = synthetic_groups(100)
    groups[name] = scattered(van_kempen("top3"), groups)
    assert quick("top3", groups, name).definition == definition


@pytest.mark.parametrize("damage", [lambda lines: lines[:-1], lambda lines: lines[:-30]])
def test_a_network_file_that_is_cut_short_is_refused(tmp_path, damage):
    path = tmp_path / "network.ecsv"
    hl.groups.recommended_estimator().save(path)
    path.write_text("".join(damage(path.read_text().splitlines(keepends=True))))
    with pytest.raises(InputError, match="not a calibration"):
        hl.load_calibration(path)


def test_a_combined_calibration_is_the_mass_to_quote(synthetic_groups):
    groups = synthetic_groups(60)
    truth = hl.estimate_masses(groups)["log_m200c"] + 0.5
    masses = hl.estimate_masses(groups, hl.calibrate_combined(groups, truth))
    assert np.array_equal(masses["log_m200c"], masses["log_m200c_combined"])
    assert np.mean(masses["log_m200c"] - truth) == pytest.approx(0, abs=1e-6)
    assert "log_m200c_combined" not in hl.estimate_masses(masses).colnames


def test_lopsided_intervals_follow_a_bias_and_still_reach_the_estimate():
    residuals = norm.ppf(np.linspace(0, 1, 2002)[1:-1])
    for bias, expected in ((-0.5, (0.5, 1.5)), (-2, (0.01, 2.54))):
        intervals = measure_intervals([(np.full(2000, 3.0), residuals + bias)], lopsided=True)
        assert np.ravel(intervals.reach(np.array([3]))) == pytest.approx(expected, abs=0.02)


def test_bad_training_sets(synthetic_groups):
    groups = synthetic_groups(100)
    truth = scattered(van_kempen("top3"), groups)
    for bad, message in ((10**truth, "logarithm"), (truth[1:], "99 true"), ("mass", "no column")):
        with pytest.raises(InputError, match=message):
            hl.calibrate_combined(groups, bad)
    with pytest.raises(InputError, match="Only 10 groups"):
        hl.calibrate_virial(groups[:10], truth[:10])
    expected = quick("top3", groups[20:], truth[20:]).values
    truth[:20] = -99
    with pytest.warns(HalolibWarning, match="80 of 100"):
        assert quick("top3", groups, truth).values == expected


def test_intervals_count_each_model_equally():
    large, small = np.zeros(20_000), norm.ppf(np.linspace(0, 1, 2002)[1:-1])
    intervals = measure_intervals([(np.full(len(r), 3.0), r) for r in (large, small)])
    assert intervals.half_width == pytest.approx([norm.ppf(0.5 + (2 * 0.6827 - 1) / 2)], rel=0.01)


def test_a_halo_seen_twice_is_never_both_fitted_and_tested(synthetic_groups):
    groups = synthetic_groups(600)
    groups["halo_id"] = np.tile(np.arange(200), 3)
    out = held_out(groups, 0.25, seed=3)
    assert out.mean() == 0.25
    assert not set(groups["halo_id"][out]) & set(groups["halo_id"][~out])


@pytest.mark.parametrize("model", hl.mocks.MODELS)
def test_recalibration_on_the_mocks(model):
    groups, fresh = (hl.samples.galaxy_sample(model, seed=seed).groups() for seed in (0, 1))
    truth, published = fresh["log_m200c_true"], hl.estimate_masses(fresh)
    for name in CALIBRATORS:
        predicted = quick(name, groups, "log_m200c_true").predict(fresh)
        ours = accuracy(predicted["log_mass"], truth)
        theirs = accuracy(published[f"log_m200c_{name}"], truth)
        print(f"{model} {name}: recalibrated {ours}, published {theirs}")
        assert abs(ours["bias"]) < 0.05
        assert ours["rms"] <= theirs["rms"]
        covered = coverage(predicted["log_mass_lo"], predicted["log_mass_hi"], truth)
        assert covered == pytest.approx(0.68, abs=0.04)


def test_published_estimators_on_the_mocks_and_sage(public_data):
    samples = [hl.samples.galaxy_sample(name) for name in [*hl.mocks.MODELS, "sage"]]
    tables = [hl.estimate_masses(sample.groups(), membership="true") for sample in samples]
    for mass in ("log_m200c_virial", "log_m200c_calibrated", "log_m200c_top3"):
        covered = [coverage(t[f"{mass}_lo"], t[f"{mass}_hi"], t["log_m200c_true"]) for t in tables]
        print(f"{mass}: coverage in the mocks and SAGE {covered}")
        assert np.mean(covered) == pytest.approx(0.68, abs=0.03)
    sage = tables[-1]
    for name, bias, scatter in (("calibrated", 0.2, 0.30), ("top3", 0.26, 0.48)):
        found = accuracy(sage[f"log_m200c_{name}"], sage["log_m200c_true"])
        assert (found["bias"], found["scatter"]) == pytest.approx((bias, scatter), abs=0.04)


def test_the_zero_point_removes_a_bias_that_the_formula_cannot(synthetic_groups):
    groups = synthetic_groups(2000)
    truth = scattered(van_kempen("calibrated"), groups) - 0.5
    calibration = quick("calibrated", groups, truth)
    assert calibration.zero_point < -0.1
    assert abs(accuracy(calibration.predict(groups)["log_mass"], truth)["bias"]) < 1e-9


def test_accuracy_of_gaussian_residuals():
    rng = np.random.default_rng(0)
    estimate = rng.uniform(12, 14, 40_000)
    found = accuracy(estimate, estimate - rng.normal(0.3, 0.4, len(estimate)))
    expected = {"bias": 0.3, "scatter": 0.4, "rms": 0.5, "binned bias": 0.3, "binned scatter": 0.4}
    assert found == pytest.approx({"groups": 40_000, **expected}, abs=0.01)
