import os
import shutil

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table

import halolib as hl
from benchmarks import kids_file
from halolib.catalogues import Footprint
from halolib.cosmology import DEFAULT_COSMOLOGY
from halolib.errors import InputError
from halolib.paths import resource
from tests.lensing.conftest import lensed_field

KIDS = {"survey": "kids-1000"}


def test_the_default_sample_has_the_papers_size_and_gives_back_its_relation():
    sample = hl.samples.lens_sample("mock")
    assert len(sample.sources) == pytest.approx(560_000, rel=1e-3)
    assert 4000 < len(sample.lenses) < 7000
    assert sample.provenance == ("simulated", "simulated")
    fit = sample.likelihood().fit(sample.model)
    for name, value in sample.truth.items():
        assert fit.values[name] == pytest.approx(value, abs=3 * fit.errors[name])


def test_a_users_lens_table_and_shapes(tmp_path):
    field = lensed_field()
    field.lenses.write(tmp_path / "lenses.csv")
    field.lenses["ra", "dec", "z"].write(tmp_path / "bare.csv")
    field.table.write(tmp_path / "shapes.fits")
    options = {"kind": "distortion", "x_axis": "east", "shape_noise": 0.05}
    sample = hl.samples.lens_sample(
        tmp_path / "lenses.csv", shapes=tmp_path / "shapes.fits", shape_options=options
    )
    assert (sample.parent, sample.truth) == (None, None)
    assert sample.likelihood(reduced_shear=False).ts(field.truth) == pytest.approx(
        field.plain.ts(field.truth), abs=0.05
    )
    bare = hl.samples.lens_sample(tmp_path / "bare.csv")
    assert bare.cuts.radii == (0.1, 2)
    assert np.all(bare.likelihood().n_pairs > 0)


def test_members_with_an_unmapped_id_are_not_taken_for_lenses(tmp_path):
    members = Table.read(resource("data", "examples", "simulated_members.csv"), comment="#")
    members.rename_column("group_id", "grp")
    members.write(path := tmp_path / "members.csv")
    with pytest.raises(InputError, match="as members of groups do"):
        hl.samples.lens_sample(path)
    grouped, single = (
        hl.samples.lens_sample(path, columns={"group_id": name}, n=100) for name in ("grp", "")
    )
    assert 3 * len(grouped.lenses) < len(single.lenses)


@pytest.fixture(scope="module")
def kids_like(tmp_path_factory):
    """Clusters, with shapes that colossus lensed, in KiDS-1000's layout among other sky."""
    folder, rng = tmp_path_factory.mktemp("kids"), np.random.default_rng(0)
    ra, dec = Footprint([(130, 133, -1, 2)]).sample(60, rng)
    lenses = Table({"id": np.arange(60), "ra": ra, "dec": dec, "z": rng.uniform(0.15, 0.3, 60)})
    lenses.write(folder / "lenses.csv")
    fields = {Footprint([(129.5, 133.5, -1.5, 2.5)]): 150_000, kids_file.SOUTH: 50_000}
    galaxies = kids_file.unlensed(fields)
    galaxies["shape"] *= 0.4
    kids_file.lens(galaxies, lenses, np.full(60, 14.2), DEFAULT_COSMOLOGY)
    kids_file.write(folder / "kids.fits", galaxies, row_bytes=100)
    return folder


def test_a_file_in_kids_layout_is_read_once_and_gives_back_its_mass(kids_like, monkeypatch):
    files = {"shapes": kids_like / "kids.fits", "shape_options": KIDS}
    sample = hl.samples.lens_sample(kids_like / "lenses.csv", **files)
    assert sample.measured and len(sample.sources) == pytest.approx(150_000, rel=0.05)
    assert len(repr(sample)) < 100 and "kids.fits" in repr(sample)
    assert sample.footprint.area == pytest.approx(16, rel=0.05)
    fit = sample.likelihood().fit(sample.model)
    assert fit.significance > 15
    assert fit.values["log_mass"] == pytest.approx(14.2, abs=3 * fit.errors["log_mass"])

    monkeypatch.setattr("halolib.samples.user_files.read_sources", None)
    assert len(hl.samples.shapes_behind(sample.lenses, **files)) == len(sample.sources)
    os.utime(files["shapes"])
    with pytest.raises(TypeError, match="not callable"):
        hl.samples.shapes_behind(sample.lenses, **files)


def test_a_readers_shapes_are_never_fitted_around_our_groups(kids_like):
    example = shutil.copy(resource("data", "examples", "simulated_members.csv"), kids_like)
    for catalogue in ("mock", example):
        with pytest.raises(InputError, match="are simulated"):
            hl.samples.lens_sample(catalogue, shapes=kids_like / "kids.fits", shape_options=KIDS)
    with pytest.raises(InputError, match="not 'surveys'"):
        hl.samples.lens_sample(
            kids_like / "lenses.csv", shapes=kids_like / "kids.fits", shape_options={"surveys": 1}
        )


def test_stellar_masses_are_joined_by_id(kids_like, tmp_path):
    ids, path = np.array([59, 3, 1000, 7]), tmp_path / "masses.fits"
    Table({"ID": ids.astype(str), "logmstar": [11.5, 10.5, 9, -99]}).write(path)
    sample = hl.samples.lens_sample(kids_like / "lenses.csv", stellar_masses=path, n=100)
    joined = sample.lenses["log_central_stellar_mass"]
    assert (joined[3], joined[59], np.ma.count(joined)) == (10.5, 11.5, 2)
    assert "stellar_masses" in hl.samples.with_proxies(sample.lenses)[1]["log_central_stellar_mass"]
    for rows, cause in [
        ({"id": [1, 1], "logmstar": [10, 11]}, "two stellar masses"),
        ({"id": [99], "logmstar": [10]}, "is in the catalogue"),
        ({"name": [1], "logmstar": [10]}, "must share"),
    ]:
        Table(rows).write(path, overwrite=True)
        with pytest.raises(InputError, match=cause):
            hl.samples.lens_sample(kids_like / "lenses.csv", stellar_masses=path, n=100)


def test_a_mocks_shapes_are_lensed_by_its_true_haloes():
    sample = hl.samples.mock_lens_sample("alder", 0)
    assert sample.provenance == ("simulated", "simulated") and not sample.measured
    assert sample.footprint.contains(sample.sources["ra"], sample.sources["dec"]).all()
    rich = sample.lenses[sample.lenses["n_members"] >= 10]
    scaled = hl.PowerLaw(log_m200m_true=14).fixing(log_m200m_true=1)
    fit = sample.likelihood(lenses=rich).fit(scaled)
    assert fit.significance > 5
    assert fit.values["log_mass"] == pytest.approx(14, abs=3 * fit.errors["log_mass"])


def test_a_mocks_prediction_is_in_the_surveys_h():
    small, large = (hl.samples.mock_groups("alder", 0, FlatLambdaCDM(H0, 0.3)) for H0 in (50, 100))
    np.testing.assert_allclose(small["log_m200m_true"] - large["log_m200m_true"], np.log10(2))
    np.testing.assert_allclose(small["luminosity"], 4 * large["luminosity"])
    np.testing.assert_allclose(small["sigma_v_corrected"], large["sigma_v_corrected"])
