import numpy as np
import pytest
from astropy.table import Table

import halolib as hl
from halolib import mocks
from halolib.cli import main

FIELD = hl.Footprint([(150, 158, 0, 6)])


@pytest.fixture
def cone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cone = mocks.light_cone("alder", "gama-like", footprint=FIELD)
    hl.write_table(cone.galaxies["ra", "dec", "z", "mag"], "survey.fits")
    return cone


def run(options):
    return main(["masses", *options.split(), "-o", "out.ecsv"])


def test_a_survey_becomes_masses_and_its_members_give_them_again(cone):
    survey = "--band i --mag-limit 19.2 --definition 500c"
    assert run(f"survey.fits --find-groups --area 48 {survey} --members members.fits") == 0
    masses, own = Table.read("out.ecsv"), hl.Survey.from_area(48, "i", 19.2)
    groups = hl.measure_groups(hl.find_groups("survey.fits", own), survey=own)
    np.testing.assert_allclose(masses["log_m200c"], hl.estimate_masses(groups)["log_m200c"])
    assert np.all(masses["log_m500c"] < masses["log_m200c"])
    assert masses.meta["parameters"]["area"] == 48
    assert run(f"members.fits {survey}") == 0
    np.testing.assert_allclose(Table.read("out.ecsv")["log_m200c"], masses["log_m200c"])


def test_clusters_at_known_centres_keep_their_names(cone):
    heavy = cone.haloes[np.argsort(cone.haloes["n_members"])[-4:]]
    heavy["name"] = ["A1", "A2", "A3", "A4"]
    hl.write_table(heavy["name", "ra", "dec", "z"], "centres.csv")
    assert run("survey.fits --centres centres.csv --centre-column group_id=name") == 0
    masses = Table.read("out.ecsv")
    assert list(masses["group_id"]) == list(heavy["name"])
    groups = hl.measure_groups(hl.find_members("survey.fits", heavy["ra", "dec", "z"]))
    np.testing.assert_allclose(masses["log_m200c"], hl.estimate_masses(groups)["log_m200c"])


def test_one_clusters_redshifts_give_one_mass(public_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapley = Table.read(public_data / "clusters" / "shapley.csv")
    near = np.hypot((shapley["ra"] - 201.987) * 0.853, shapley["dec"] + 31.495) < 0.6
    shapley[near].write("a3558.csv")
    assert run("a3558.csv --one-cluster") == 0
    (cluster,) = Table.read("out.ecsv")
    assert 14.8 < cluster["log_m200c"] < 15.2


def test_a_dispersion_gives_a_mass_and_the_rest_say_what_they_lack(cone, capsys):
    Table({"name": ["a", "b", "c"], "disp": [300.0, 900, 7777]}).write("groups.csv")
    assert run("groups.csv --properties --column sigma_v=disp --missing 7777") == 0
    assert "log_m200c_virial: none, for lack of r_max" in capsys.readouterr().out
    slow, fast, blank = Table.read("out.ecsv")["log_m200c"].tolist()
    assert fast > slow + 0.8 and blank is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--one-cluster"),
        ("--find-groups", "--area"),
        ("--find-groups --area 48 --band i", "without --mag-limit"),
        ("--find-groups --survey sdss --band i", "own band"),
        ("--find-groups --area 48 --true-members", "no use"),
        ("--one-cluster --b0 0.1", "without --find-groups"),
        ("--properties --survey gama", "no use"),
        ("--find-groups --area 48 --members out.ecsv", "of its own"),
        ("--find-groups --area 48 --members survey.fits", "survey.fits"),
    ],
)
def test_options_that_do_not_fit_are_refused(cone, capsys, tmp_path, options, message):
    assert run(f"survey.fits {options}") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.ecsv").exists()
