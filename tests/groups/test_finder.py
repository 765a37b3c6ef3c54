import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from nessie.helper_funcs import calculate_s_total

import halolib as hl
from halolib import mocks, samples
from halolib.errors import InputError
from halolib.groups import finder

FIELD = hl.Footprint([(352, 8, -8, 8)])


@pytest.fixture(scope="module")
def galaxies():
    return mocks.light_cone("alder", "gama-like", footprint=FIELD).galaxies


def ids(table):
    return np.ma.filled(table["group_id"], -1)


def test_stripes_give_the_groups_of_one_call_to_nessie(galaxies, monkeypatch):
    monkeypatch.setattr(finder, "_STRIPE", 500)
    striped = hl.find_groups(galaxies, FIELD.area)
    monkeypatch.setattr(finder, "_STRIPE", 10**9)
    assert np.array_equal(ids(striped), ids(hl.find_groups(galaxies, FIELD.area)))


def test_groups_depend_on_neither_ra_zero_nor_h(galaxies):
    before = ids(galaxies).copy()
    found = hl.find_groups(galaxies, FIELD.area)
    turned = Table({"alpha": galaxies["ra"] + 100, "dec": galaxies["dec"], "z": galaxies["z"]})
    again = hl.find_groups(
        turned, FIELD.area, cosmology=FlatLambdaCDM(100, 0.3), columns={"ra": "alpha"}
    )
    assert np.array_equal(ids(found), ids(again))
    assert set(ids(found)[found["ra"] < 180]) & set(ids(found)[found["ra"] > 180]) > {-1}
    assert np.array_equal(ids(galaxies), before)


def test_finder_recovers_the_groups_of_gama():
    real = samples.galaxy_sample("gama")
    found = hl.find_groups(real.galaxies, "gama")
    assert len(hl.measure_groups(found)) == pytest.approx(9718, rel=0.1)
    assert np.mean((ids(found) > 0) == (ids(real.galaxies) > 0)) > 0.85
    assert calculate_s_total(ids(found), ids(real.galaxies), 3) > 0.65


def test_galaxies_without_friends_stay_alone():
    table = Table({"ra": [10.0, 50, 50], "dec": [0.0, 0, 0.001], "z": [0.1, 0.2, -0.001]})
    assert hl.find_groups(table, 1.0)["group_id"].mask.all()
    with pytest.raises(InputError, match="area"):
        hl.find_groups(table, 0)
    with pytest.raises(InputError, match="two galaxies"):
        hl.find_groups(table[:1], 1.0)


def test_linking_length_follows_completeness(galaxies):
    """Thinning half the field should make its groups as a uniformly thin survey would."""
    thin = galaxies["dec"] > 0
    kept = np.random.default_rng(0).random(len(galaxies)) < 0.3
    uniform = hl.find_groups(galaxies[kept], FIELD.area)
    patchy = galaxies[kept | ~thin]
    naive = hl.find_groups(patchy, FIELD.area)
    patchy["completeness"] = np.where(patchy["dec"] > 0, 0.3, 1)
    expected, told, untold = (
        np.mean(ids(table)[table["dec"] > 0] > 0)
        for table in (uniform, hl.find_groups(patchy, FIELD.area), naive)
    )
    assert told == pytest.approx(expected, abs=0.01)
    assert untold < expected - 0.03


def test_the_links_are_those_of_nessies_own_catalogue(galaxies):
    from nessie import FlatCosmology, RedshiftCatalog

    ra, dec, z = (np.array(galaxies[name]) for name in ("ra", "dec", "z"))
    universe = FlatCosmology(1.0, 0.3)
    distance = universe.comoving_distance(z)
    density = finder._mean_density(distance, np.ones(len(z)), FIELD.sky_fraction)
    theirs = RedshiftCatalog(ra, dec, z, lambda _: density, universe)
    theirs.set_completeness()
    for b0, r0 in [(0.075, 24), (0.5, 60)]:  # the second reaches both of nessie's ceilings
        theirs.run_fof(b0, r0)
        ours = ids(hl.find_groups(galaxies, FIELD.area, b0=b0, r0=r0))
        assert np.array_equal(ours < 0, theirs.group_ids < 0)
        assert len(set(zip(ours, theirs.group_ids, strict=True))) == len(set(ours))
        assert len(set(ours)) == len(set(theirs.group_ids))
