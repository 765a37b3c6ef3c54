"""The recommended mass: its network, what it is told of a group, and its scores on real tests."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table, join
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import halolib as hl
from halolib.catalogues import floats, gama_galaxies, gama_groups
from halolib.catalogues.sky import separation, unit_vectors
from halolib.cosmology import C_LIGHT, DEFAULT_COSMOLOGY, angular_diameter_distance, cosmology_of
from halolib.groups import accuracy, coverage, true_hosts
from halolib.groups.network import Examples, Network
from halolib.groups.surroundings import COLUMNS, SkyCover
from halolib.published import published_table

UNSEEN_FROM = 5004  # the shipped network was trained on ECO's earlier boxes
MULTIPLICITIES = ((3, 4), (5, 9), (10, 9999))


def covered(masses, name):
    low, high, truth = (floats(masses, k) for k in (f"{name}_lo", f"{name}_hi", "log_m200c_true"))
    n = masses["n_members"]
    parts = [(n >= least) & (n <= most) for least, most in MULTIPLICITIES]
    return np.array([coverage(low[part], high[part], truth[part]) for part in parts])


def members_only(galaxies):
    return galaxies[np.bincount(galaxies["group_id"])[galaxies["group_id"]] > 1]


def survey(seed=0, ra=150.0, dec=0.0, n=6000):
    """Galaxies spread evenly over 6° × 6°, with a triplet in the middle and one at the edge."""
    rng = np.random.default_rng(seed)
    east, north = rng.uniform(-3, 3, (2, n))
    z = rng.uniform(0.06**3, 0.1**3, n) ** (1 / 3)
    east[:6], north[:6], z[:6] = [0, 0.02, 0, 2.97, 2.99, 2.97], [0, 0, 0.02] * 2, 0.08
    z[:6] += [0, 0.0005, 0.001] * 2
    east /= np.cos(np.radians(dec))
    ids = np.append([1, 1, 1, 2, 2, 2], np.full(n - 6, -1))
    return Table({"group_id": ids, "ra": (ra + east) % 360, "dec": dec + north, "z": z})


def test_the_network_learns_a_known_mean_interval_and_probability():
    rng = np.random.default_rng(0)

    def draw():
        x = rng.uniform(-1, 1, (4000, 1)).astype(np.float32)
        value = x[:, 0] ** 2 + (0.3 + 0.2 * x[:, 0]) * rng.normal(size=4000)
        return Examples(x, value, rng.random(4000) < norm.cdf(x[:, 0]))

    x = np.array([-0.7, 0, 0.7])
    out = Network.untrained(1, (16, 16), rng).trained(draw, 40, 0.02)(x[:, None])
    assert out.mean == pytest.approx(x**2, abs=0.03)
    assert out.below == pytest.approx(0.3 + 0.2 * x, abs=0.03)
    assert out.above == pytest.approx(0.3 + 0.2 * x, abs=0.03)
    assert out.probability == pytest.approx(norm.cdf(x), abs=0.03)


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([0.0, 150.0]), st.sampled_from([0.0, -60.0]))
def test_neighbours_are_those_of_a_plain_count(seed, ra, dec):
    galaxies = survey(seed, ra, dec)
    group = hl.measure_groups(galaxies)[0]
    sky = unit_vectors(galaxies["ra"], galaxies["dec"])
    radius = separation(sky, unit_vectors(group["ra"], group["dec"]))
    radius *= angular_diameter_distance(group["z_core"], DEFAULT_COSMOLOGY)
    velocity = C_LIGHT * np.abs(np.log((1 + galaxies["z"]) / (1 + group["z_core"])))
    assert group["near_2000"] == np.sum((radius < 2) & (velocity < 1500))
    assert group["near_outsiders"] == np.sum((radius < 1) & (velocity < 1000)) - 3
    volume = np.diff(DEFAULT_COSMOLOGY.comoving_volume([0.06, 0.1]).value)[0] * 36 / 41253
    assert group["near_volume"] == pytest.approx(volume / len(galaxies), rel=0.08)


def test_unknown_surroundings_are_missing_and_widen_the_interval():
    galaxies = survey()
    whole = hl.estimate_masses(hl.measure_groups(galaxies))
    assert whole["near_1000"].mask.tolist() == [False, True]
    one_field = galaxies[np.hypot(galaxies["ra"] - 150, galaxies["dec"]) < 0.5]
    for part in (galaxies[:6], one_field):
        groups = hl.measure_groups(part)
        assert all(groups[name].mask.all() for name in COLUMNS)


def test_the_neighbours_do_not_depend_on_h():
    masses = [
        hl.estimate_masses(hl.measure_groups(survey(), FlatLambdaCDM(100 * h, 0.3)))["log_m200c"]
        + np.log10(h)
        for h in (0.7, 1.0)
    ]
    assert np.allclose(*masses, atol=1e-6)


def test_gamas_area_is_found_from_its_galaxies(public_data):
    galaxies = gama_galaxies()
    cover = SkyCover(floats(galaxies, "ra"), floats(galaxies, "dec"))
    assert cover.sky_fraction == pytest.approx(hl.GAMA.footprint.sky_fraction, rel=0.05)


def test_the_host_is_that_of_the_heaviest_member():
    galaxies = survey()[:8]
    galaxies["group_id"] = [1, 1, 1, 2, 2, 2, 2, -1]
    galaxies["halo_id"] = [5, 9, 9, 5, 5, 5, 7, 9]
    galaxies["log_stellar_mass"] = [11.5, 10, 10, 11, 10, 10, 9, 9]
    hosts = true_hosts(galaxies, Table({"group_id": [1, 2]}))
    assert hosts["halo_id"].tolist() == [5, 5]
    assert hosts["is_fragment"].tolist() == [True, False]


def test_ecos_finder_groups_with_no_calibration(eco_groups):
    masses = hl.estimate_masses(eco_groups())
    unseen = masses[masses["box"] >= UNSEEN_FROM]
    score = accuracy(unseen["log_m200c"], unseen["log_m200c_true"])
    print(f"log_m200c, in-family: {score}")
    assert score["rms"] < 0.45
    for name in ("log_m200c", "log_m200c_virial", "log_m200c_calibrated", "log_m200c_top3"):
        print(name, covered(unseen, name))
        assert covered(unseen, name) == pytest.approx(0.68, abs=0.08)
    likely = unseen["p_fragment"] > 0.5
    assert np.mean(unseen["is_fragment"][likely]) > 0.7
    assert np.mean(unseen["p_fragment"]) == pytest.approx(np.mean(unseen["is_fragment"]), abs=0.04)

    alone = hl.estimate_masses(eco_groups(members_only))
    alone = alone[alone["box"] >= UNSEEN_FROM]
    print(f"members only: {accuracy(alone['log_m200c'], alone['log_m200c_true'])}")
    print(covered(alone, "log_m200c"))
    assert covered(alone, "log_m200c") == pytest.approx(0.68, abs=0.08)
    widths = [np.median(t["log_m200c_hi"] - t["log_m200c_lo"]) for t in (unseen, alone)]
    assert widths[1] > widths[0]


def test_ecos_clusters_through_find_members(eco_galaxies):
    residuals = []
    for box, galaxies in eco_galaxies.items():
        if box >= UNSEEN_FROM:
            centres = galaxies[(galaxies["cs_flag"] == 1) & (galaxies["loghalom"] > 13.3)]
            members = hl.find_members(galaxies, centres["ra", "dec", "z"])
            masses = hl.estimate_masses(hl.measure_groups(members))
            assert len(masses) == len(centres)
            residuals += list(masses["log_m200c"] - centres["log_m200c_true"])
    print(f"{len(residuals)} haloes, rms {np.sqrt(np.mean(np.square(residuals))):.3f}")
    assert np.sqrt(np.mean(np.square(residuals))) < 0.20


def test_a_small_field_does_not_make_its_clusters_lighter():
    """The same clusters from redshifts alone, in 1,000 deg² and in the 64 deg² about each."""
    cone = hl.mocks.light_cone("birch", "gama-like", 7, hl.Footprint([(150, 190, -12, 12)]))
    galaxies, haloes = cone.galaxies["ra", "dec", "z"], cone.haloes
    inner = hl.Footprint([(154, 186, -8, 8)]).contains(haloes["ra"], haloes["dec"])
    centres = haloes[inner & (haloes["n_members"] >= 20) & (haloes["z"] < 0.09)]["ra", "dec", "z"]

    def weigh(galaxies, centres):
        groups = hl.measure_groups(hl.find_members(galaxies, centres))
        return hl.estimate_masses(groups)["log_m200c"]

    changes = []
    for row, (ra, dec, _) in enumerate(centres[:12]):
        near = (np.abs(galaxies["ra"] - ra) < 4) & (np.abs(galaxies["dec"] - dec) < 4)
        centre = centres[row : row + 1]
        changes.append(weigh(galaxies[near], centre)[0] - weigh(galaxies, centre)[0])
    print(np.round(changes, 2))
    assert len(changes) == 12
    assert abs(np.median(changes)) < 0.05


def test_a3558_weighs_the_same_in_any_field(public_data):
    galaxies = Table.read(public_data / "clusters" / "shapley.csv")
    angle = separation(
        unit_vectors(galaxies["ra"], galaxies["dec"]), unit_vectors(201.987, -31.495)
    )
    radius = angle * angular_diameter_distance(0.048, DEFAULT_COSMOLOGY)
    galaxies["group_id"] = 1
    rows = [hl.estimate_masses(hl.measure_groups(galaxies[radius < r]))[0] for r in (1, 1.5, 2, 3)]
    masses = [row["log_m200c"] for row in rows]
    print(np.round(masses, 2))
    assert masses == pytest.approx([15.0] * 4, abs=0.2)
    assert np.ptp(masses) < 0.15
    assert all("interlopers" in row["flags"] for row in rows)
    assert ["small_field" in rows[i]["flags"] for i in (0, -1)] == [True, False]


def test_gamas_own_table_gives_the_masses_of_its_galaxies(public_data):
    theirs = hl.estimate_masses(gama_groups())
    ours = hl.estimate_masses(hl.measure_groups(gama_galaxies(), min_members=5, survey="gama"))
    theirs = theirs[theirs["n_members"] >= 5]
    assert np.array_equal(theirs["group_id"], ours["group_id"])
    for name, tolerance in (("log_m200m_luminosity", 0.01), ("log_m200c", 0.1)):
        assert abs(np.ma.median(theirs[name] - ours[name])) < tolerance


def test_the_recorded_lensing_test_is_that_of_these_weights(public_data):
    record = published_table("estimator_lensing")
    row = record[(record["data"] == "kids") & (record["treatment"] == "plain")][0]
    profiles = hl.samples.gama_kids_profiles(row["bins"])
    cosmology = cosmology_of(profiles)
    masses = hl.estimate_masses(hl.measure_groups(gama_galaxies(), cosmology, 5, "gama"))
    masses = Table({"group_id": masses["group_id"], "log_x": masses["log_m200c"]})
    lenses = join(hl.samples.gama_kids_lenses(row["bins"], cosmology), masses, "group_id")
    likelihood = hl.ProfileLikelihood(lenses, profiles, hl.NFW("200c"), two_halo=True)
    fit = likelihood.fit(hl.PowerLaw(log_x=14).fixing(log_x=1))
    assert fit.values["log_mass"] - 14 == pytest.approx(row["offset"], abs=0.005)


def test_the_reference_page_shows_the_recorded_figures():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "describe_estimators.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert script["rewritten"](page) == page, "run scripts/describe_estimators.py"
