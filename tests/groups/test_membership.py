import numpy as np
import pytest
from astropy.table import Table, vstack
from hypothesis import given, settings
from hypothesis import strategies as st

import halolib as hl
from halolib import mocks
from halolib.catalogues.sky import offset, separation, unit_vectors
from halolib.cosmology import DEFAULT_COSMOLOGY, angular_diameter_distance

pytestmark = pytest.mark.filterwarnings("ignore:Dropped .* of the 4,215")

A3558 = {"ra": [201.987], "dec": [-31.495], "z": [0.048]}


@pytest.fixture(scope="module")
def cone():
    return mocks.light_cone("alder", "gama-like", footprint=hl.Footprint([(352, 8, -8, 8)]))


@pytest.fixture
def shapley(public_data):
    table = hl.read_galaxies(public_data / "clusters" / "shapley.csv", need_groups=False)
    angle = separation(unit_vectors(table["ra"], table["dec"]), unit_vectors(201.987, -31.495))
    table["radius"] = angle * angular_diameter_distance(0.048, DEFAULT_COSMOLOGY)
    return table


def ids(table):
    return np.ma.filled(table["group_id"], -1)


def toy_cluster(ra=150.0, dec=2.0, n=80, seed=0):
    rng = np.random.default_rng(seed)
    east, north = np.radians(rng.normal(0, 0.08, (2, n)))
    return Table([*offset(ra, dec, east, north), rng.normal(0.05, 0.0025, n)], names=A3558)


def test_members_of_mock_clusters_are_pure_and_complete(cone):
    haloes = cone.haloes[(cone.haloes["n_members"] >= 10) & (cone.haloes["z"] < 0.09)]
    found = hl.find_members(cone.galaxies, haloes, centre_columns={"group_id": "halo_id"})
    right = np.sum(ids(found) == found["halo_id"])
    assert right > 0.75 * np.sum(ids(found) > 0)  # no cut in velocity removes the near field
    assert right > 0.65 * haloes["n_members"].sum()  # satellites reach R200m, and members R200c


def test_blank_sky_gives_no_clusters(cone):
    rng = np.random.default_rng(0)
    ra, dec = cone.survey.footprint.sample(200, rng)
    with pytest.warns(hl.HalolibWarning, match="fewer than 3"):
        found = hl.find_members(
            cone.galaxies, {"ra": ra, "dec": dec, "z": rng.uniform(0.04, 0.09, 200)}
        )
    assert np.sum(np.bincount(found["group_id"].compressed()) >= 10) <= 4


@pytest.mark.parametrize("field", [1, 3, 10])
@pytest.mark.parametrize("centres", [None, A3558])
def test_a3558_has_one_dispersion_in_any_field(shapley, field, centres):
    (cluster,) = hl.measure_groups(hl.find_members(shapley[shapley["radius"] < field], centres))
    assert cluster["sigma_v"] == pytest.approx(1000, abs=50)
    assert cluster["r_max"] < 2.5


@pytest.mark.parametrize(("field", "area"), [(1, 0.27), (3, 2.5)])
def test_the_finder_keeps_a_clusters_field_whole(shapley, field, area):
    galaxies = shapley[shapley["radius"] < field]
    with pytest.warns(hl.HalolibWarning, match="One cluster holds"):
        found = hl.find_groups(galaxies, area)
    assert np.bincount(found["group_id"].compressed()).max() > 0.5 * len(galaxies)


def test_a_survey_with_no_centres_draws_a_warning(cone):
    with pytest.warns(hl.HalolibWarning, match="If this is a survey"):
        hl.find_members(cone.galaxies)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0, 360), st.floats(-90, 90), st.integers(0, 100))
def test_members_do_not_depend_on_the_place_or_the_order(ra, dec, seed):
    here = ids(hl.find_members(toy_cluster(seed=seed), {"ra": [150], "dec": [2], "z": [0.05]}))
    there = toy_cluster(ra, dec, seed=seed)[::-1]
    there = hl.find_members(there, {"ra": [ra], "dec": [dec], "z": [0.05]})
    assert np.array_equal(here, ids(there)[::-1])


def test_neighbours_share_out_their_galaxies_and_keep_their_names():
    pair = vstack([toy_cluster(), toy_cluster(ra=150.4, seed=1)])
    centres = {"name": ["west", "east"], "ra": [150, 150.4], "dec": [2, 2], "z": [0.05, 0.05]}
    found = hl.find_members(pair, centres, centre_columns={"group_id": "name"})
    assert np.mean(found["group_id"].filled("") == np.repeat(["west", "east"], 80)) > 0.9
    assert "group_id" not in pair.colnames


@pytest.mark.parametrize(
    ("centres", "message"),
    [
        ({"ra": [10.0], "dec": [2.0], "z": [0.05]}, "No centre"),
        ({"ra": [150.0], "dec": [2.0], "z": [0.3]}, "No centre"),
        ({"ra": [150.0], "dec": [2.0], "z": [-0.001]}, "above 0"),
        ({"ra": [150.0, 151], "dec": [2.0, 2], "z": [0.05, 0.05], "group_id": [4, 4]}, "its own"),
    ],
)
def test_centres_that_cannot_be_used_are_refused(centres, message):
    with pytest.raises(hl.InputError, match=message):
        hl.find_members(toy_cluster(), centres)


def test_a_file_of_centres_keeps_its_names_and_its_rows(tmp_path):
    path = tmp_path / "centres.csv"
    path.write_text("group_id,ra,dec,z\n007,150,2,0.05\n")
    assert set(hl.find_members(toy_cluster(), path)["group_id"].compressed()) == {"007"}
    path.write_text("ra,dec,z\n10,2,\n150,2,0.05\n151,2,0.05\n")
    with pytest.warns(hl.HalolibWarning), pytest.raises(hl.InputError, match="cannot number"):
        hl.find_members(toy_cluster(), path)
