"""The loaders, against what the makers of each data set say about it."""

import numpy as np
import pytest
from astropy.table import vstack

import halolib as hl
from halolib.catalogues import cosmos, gama, resolve, sage, sgp
from halolib.catalogues.download import DownloadError, fetch
from halolib.catalogues.sources import source_arrays
from halolib.errors import InputError
from halolib.groups.members import Members, gapper_dispersion


@pytest.fixture
def local(public_data, monkeypatch):
    monkeypatch.setenv("HALOLIB_DATA", str(public_data))


def test_gama_galaxies_agree_with_its_group_table():
    try:
        galaxies, groups = gama.gama_galaxies(), gama.gama_groups()
    except DownloadError as error:
        pytest.skip(str(error))
    assert (len(galaxies), len(groups)) == (204_110, 26_194)
    grouped = galaxies[~galaxies["group_id"].mask]
    ids, first, counts = np.unique(grouped["group_id"].filled(), True, return_counts=True)
    groups.sort("GroupID")
    assert np.array_equal(ids, groups["GroupID"]) and np.array_equal(counts, groups["Nfof"])
    assert np.array_equal(grouped["field"][first], groups["field"])
    assert 20 < np.ma.median(galaxies["velocity_error"]) < 60
    g12 = galaxies["ra"][galaxies["field"] == "G12"]
    assert (g12.min(), g12.max()) == pytest.approx((174, 186), abs=0.01)


def test_cosmos(local):
    sources = source_arrays(cosmos.cosmos_sources())
    assert np.bincount(sources.z_bin).tolist() == [165_159, 417_117 - 165_159]
    bright, faint = (z @ probability for z, probability in sources.nz)
    assert 1 < bright < faint < 2 and sources.relative_weights
    on_galaxies, on_xrays = cosmos.cosmos_lenses(), cosmos.cosmos_lenses("xray")
    assert len(on_galaxies) == 129 and not on_galaxies.has_masked_values
    assert 0 < np.abs(on_galaxies["dec"] - on_xrays["dec"]).max() < 0.03
    scale = np.log10(cosmos.COSMOS_COSMOLOGY.efunc(on_xrays["z"].data))
    np.testing.assert_allclose(on_xrays["log_lx"] - on_xrays["log_lx_scaled"], scale, atol=0.005)
    (box,) = cosmos.COSMOS_FOOTPRINT.boxes
    counts = np.histogram2d(sources.ra, sources.dec, 70, (box[:2], box[2:]))[0]
    assert np.mean(counts == 0) < 0.005


def test_sage_reader(local, tmp_path):
    box = vstack([sage.read_sage(fetch("sage", f"model_z0.000_{part}")) for part in range(8)])
    assert len(box) == 36_531
    assert box["StellarMass"].sum() == pytest.approx(13_086.5, abs=0.1)
    (tmp_path / "short").write_bytes(fetch("sage", "model_z0.000_0").read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        sage.read_sage(tmp_path / "short")


def test_sage_groups_keep_their_size_and_dispersion_in_projection(local):
    box = vstack([sage.read_sage(fetch("sage", f"model_z0.000_{part}")) for part in range(8)])
    box = box[box["StellarMass"] / 0.73 > 0.1]
    galaxies = sage.sage_galaxies("z")
    groups = hl.measure_groups(galaxies, sage.SAGE_COSMOLOGY, min_members=8)
    assert len(groups) > 50
    for group in groups:
        members = box[box["CentralGalaxyIndex"] == galaxies["halo_id"][group["central_row"]]]
        xy = (members["Pos"] - members["Pos"][0] + 31.25) % 62.5 / 0.73
        radius = np.hypot(*(xy - np.median(xy, axis=0))[:, :2].T).max()
        velocity = members["Vel"][:, 2] + 73 * xy[:, 2]
        (sigma,) = gapper_dispersion(np.array(velocity, float), Members(np.array([len(members)])))
        assert group["r_max"] == pytest.approx(radius, rel=0.03)
        assert group["sigma_v"] == pytest.approx(sigma, rel=0.01)


def test_sgp(local):
    galaxies = sgp.sgp_galaxies()
    assert len(np.unique(galaxies["galaxy_id"])) == len(galaxies) == 24_732
    assert sgp.SGP_FOOTPRINT.contains(galaxies["ra"], galaxies["dec"]).all()
    mag = dict(zip(galaxies["galaxy_id"], galaxies["mag"].tolist(), strict=True))
    assert mag[96778] is None  # Its error is 99.
    assert mag[132267] == pytest.approx(11.994)  # It is listed twice.
    # Stellar mass over W1 luminosity is about a third, in solar units, at 10¹⁰ Lsun.
    assert 10 ** (sgp.w1_log_stellar_mass(3.24 - 25) - 10) == pytest.approx(0.29, abs=0.01)


def test_resolve(local):
    galaxies = resolve.resolve_galaxies()
    assert (len(galaxies), len(hl.measure_groups(galaxies))) == (2286, 119)
    assert not galaxies.has_masked_values
    assert resolve.RESOLVE_FOOTPRINT.contains(galaxies["ra"], galaxies["dec"]).all()
