import numpy as np
import pytest
from astropy.table import Table

import halolib as hl
from halolib import samples
from halolib.catalogues import fallback
from halolib.catalogues.download import DownloadError
from halolib.errors import HalolibWarning, InputError

SMALL = hl.Survey("small", hl.Footprint([(350, 10, -5, 5)]), 19.8, z_max=0.1)


def test_a_found_group_has_the_halo_of_its_heaviest_member():
    sample = samples.mock_sample("alder", SMALL, found=True)
    groups = sample.groups()
    haloes = sample.haloes[groups["halo_id"] - 1]
    assert np.all(groups["log_m200m_true"] == haloes["log_m200m"])
    assert 0.5 < np.mean(np.isclose(groups["dec"], haloes["dec"], atol=1e-9)) < 0.95
    assert np.any(groups["n_members"] > haloes["n_members"])  # interlopers
    assert np.ma.median(groups["log_mass_guess"] - groups["log_m200m_true"]) == pytest.approx(
        0, abs=0.5
    )
    for group in groups[::10]:
        own = sample.galaxies[np.ma.filled(sample.galaxies["group_id"] == group["group_id"], False)]
        assert group["halo_id"] == own["halo_id"][own["log_stellar_mass"].argmax()]
    assert len(repr(sample)) < 100
    true = samples.mock_sample("alder", SMALL).groups()
    assert np.all(true["n_members"] == sample.haloes["n_members"][true["halo_id"] - 1])


def test_auto_falls_back_to_a_mock_but_gama_by_name_does_not(monkeypatch):
    def offline(dataset, name):
        raise DownloadError("No network.")

    monkeypatch.setattr(fallback, "fetch", offline)
    with pytest.warns(HalolibWarning, match="mock stands in"):
        assert samples.galaxy_sample("auto", selection=SMALL).provenance == "simulated"
    with pytest.raises(DownloadError):
        samples.galaxy_sample("gama")


def test_a_light_cone_goes_in_by_path_and_mapping(tmp_path):
    mock = samples.mock_sample("birch", SMALL)
    ours, path = mock.galaxies, tmp_path / "cone.parquet"
    theirs = {
        "ra": ours["ra"],
        "dec": ours["dec"],
        "zobs": ours["z"],
        "id_halo_sky": ours["halo_id"],
        "mvir": 10 ** ours["log_m200c_true"],
        "mstars": 10 ** ours["log_stellar_mass"],
    }
    Table(theirs).write(path)
    columns = {
        "z": "zobs",
        "halo_id": "id_halo_sky",
        "m200c_true": "mvir",
        "mstar": "mstars",
    }
    sample = samples.galaxy_sample(str(path), columns=columns, cosmology=mock.cosmology)
    assert sample.provenance == "simulated"
    read, expected = sample.groups(), mock.groups()
    for name in ("sigma_v", "log_top3_stellar_mass", "log_m200c_true"):
        np.testing.assert_allclose(read[name], expected[name])
    order = np.lexsort((-sample.galaxies["log_stellar_mass"], sample.galaxies["halo_id"]))
    heaviest = order[np.searchsorted(sample.galaxies["halo_id"][order], read["halo_id"])]
    z = sample.galaxies["z"][heaviest]
    back = hl.halos.convert_mass(read["log_m200m_true"], z, mock.cosmology, "200m", "200c")
    np.testing.assert_allclose(back, expected["log_m200c_true"])

    theirs["mvir"] /= 1e10
    Table(theirs).write(path, overwrite=True)
    with pytest.raises(InputError, match="in Msun"):
        samples.galaxy_sample(path, columns=columns)


def test_groups_are_found_in_a_file_that_has_a_survey_and_no_ids(tmp_path):
    mock, path = samples.mock_sample("alder", SMALL, found=True), tmp_path / "plain.fits"
    hl.write_table(mock.galaxies["ra", "dec", "z", "mag"], path)
    sample = samples.galaxy_sample(path, selection=SMALL, cosmology=mock.cosmology)
    assert sample.provenance == "observed"
    np.testing.assert_allclose(sample.groups()["luminosity"], mock.groups()["luminosity"])
    by_fields = samples.galaxy_sample(path, footprint=SMALL.footprint, cosmology=mock.cosmology)
    assert by_fields.footprint == SMALL.footprint
    assert np.array_equal(by_fields.groups()["n_members"], mock.groups()["n_members"])
    with pytest.raises(InputError, match="group_id"):
        samples.galaxy_sample(path)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="gama, mock, alder"):
        samples.galaxy_sample("gamma")


def test_public_catalogues(public_data, monkeypatch):
    monkeypatch.setenv("HALOLIB_DATA", str(public_data))
    assert len(samples.galaxy_sample("resolve").groups()) == 119
    sage = samples.galaxy_sample("sage").groups()
    assert np.all(sage["log_m200m_true"] > sage["log_m200c_true"])
    sgp = samples.galaxy_sample("sgp")
    ids, ra = np.ma.filled(sgp.galaxies["group_id"], -1), sgp.galaxies["ra"]
    assert set(ids[ra < 180]) & set(ids[ra > 180]) > {-1}
    assert sgp.groups()["r_max"].max() < 5
