"""Whole paths through the library, as a reader of the reference pages takes them."""

import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table

import halolib as hl
from halolib.cli import main

EDGES = [0.2, 0.5, 1, 2] * u.Mpc


@pytest.fixture(scope="module")
def sky():
    rng, field = np.random.default_rng(0), hl.Footprint([(30, 31, 0, 1)])
    ra, dec = field.sample(12, rng)
    lenses = hl.read_lenses({"ra": ra, "dec": dec, "z": np.linspace(0.2, 0.35, 12)})
    lenses["bin"] = ["a", "b"] * 6
    return lenses, hl.simulate_sources(lenses, np.full(12, 14.7), field, imaging="kids")


@pytest.fixture(scope="module")
def stacks(sky):
    lenses, sources = sky
    options = {"structure": False, "boost": False}
    return {b: hl.stack(lenses[lenses["bin"] == b], sources, EDGES, **options) for b in "ab"}


def fitted(lenses, profiles):
    fit = hl.ProfileLikelihood(lenses, profiles, two_halo=False).fit(hl.PowerLaw())
    return fit.values["log_mass"], fit.errors["log_mass"]


def members(ra, cz):
    rng, group = np.random.default_rng(1), np.repeat(np.arange(1, 11), 6)
    return Table(
        {
            "group_id": group,
            "ra": ra + group + rng.normal(0, 0.1, 60),
            "dec": rng.normal(0, 0.1, 60),
            "cz": rng.normal(cz, 250, 60).round(),
        }
    )


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "parquet"])
def test_saved_stacks_give_the_same_fit(sky, stacks, tmp_path, suffix):
    paths = {b: hl.write_table(stacks[b], tmp_path / f"{b}.{suffix}") for b in stacks}
    expected = pytest.approx(fitted(sky[0], stacks), rel=1e-6)
    assert fitted(sky[0], paths) == expected
    assert fitted(sky[0], {b: Table.read(path) for b, path in paths.items()}) == expected


def test_a_stack_refuses_its_lenses_in_another_order(sky, stacks):
    with pytest.raises(hl.InputError, match="same order"):
        fitted(sky[0][::-1], stacks)


def test_a_stream_keeps_its_furthest_bin_that_holds_sources(sky, tmp_path):
    lenses, sources = sky
    near = sources[sources["z_bin"] <= 2]["ra", "dec", "e1", "e2", "z_bin"]
    near.meta = {}
    near.sort("z_bin")  # so that the first chunk lacks the second bin too
    near.write(tmp_path / "near.fits")
    z = np.linspace(0.01, 2, 200)
    means = {1: 0.3, 2: 0.45, 3: 1.0}
    nz = {b: Table({"z": z, "n": np.exp(-50 * (z - mean) ** 2)}) for b, mean in means.items()}
    options = {"kind": "shear", "x_axis": "east", "nz": nz}
    stream = hl.stream_sources(tmp_path / "near.fits", chunk_size=1000, **options)
    whole, streamed = (
        hl.stack(lenses, each, EDGES, structure=False, boost=False)
        for each in (hl.read_sources(near, **options), stream)
    )
    assert whole["n_pairs"].min() > 0
    np.testing.assert_allclose(streamed["delta_sigma"], whole["delta_sigma"])


def test_a_pivot_with_a_unit_meets_its_column_or_is_refused():
    lenses = Table({"m": [1.0, 10] * u.Unit(1e14 * u.Msun), "size": [500.0, 900]})
    relation = hl.PowerLaw(m=1e14 * u.Msun).bind(lenses)
    assert relation.predict(np.array([14, 1]))[0] == pytest.approx([14, 15])
    with pytest.raises(hl.InputError, match="has no unit"):
        hl.PowerLaw(size=1 * u.Mpc).bind(lenses)


def test_the_advised_missing_option_works_for_masses():
    groups = Table({"sigma_v": ["640", "n.d."]})
    with pytest.raises(hl.InputError, match=r"missing='n\.d\.'"):
        hl.estimate_masses(groups)
    assert hl.estimate_masses(groups, missing="n.d.")["log_m200c"].mask.tolist() == [False, True]


def test_ids_that_near_fields_share_are_blamed_and_not_the_radius():
    galaxies = members(100, 9000)
    galaxies["ra"][:3] += 120
    galaxies["ra"][6:9] += 125
    galaxies["ra"][12:15] += 130
    galaxies["cz"][:18] -= 2500
    with pytest.warns(hl.HalolibWarning, match="an id that unrelated galaxies share"):
        groups = hl.measure_groups(galaxies)
        masses = hl.estimate_masses(groups)
    assert np.all(groups["r50"][:3] > 50)
    assert masses["log_m200c"].mask.tolist() == [True] * 3 + [False] * 7


def test_a_narrow_band_photo_z_is_not_taken_for_the_spectrum():
    galaxies = members(100, 9000)
    z = galaxies["cz"] / 299792.458
    galaxies["z"] = z + np.random.default_rng(2).normal(0, 0.002, 60)
    with pytest.raises(hl.InputError, match="could each be"):
        hl.read_galaxies(galaxies)
    galaxies["z"] = z + np.linspace(-0.00123, 0.00123, 60)  # another frame, over the whole sky
    assert len(hl.read_galaxies(galaxies)) == 60


def test_the_command_takes_a_group_table_at_its_own_h(tmp_path):
    groups = hl.measure_groups(members(100, 9000), FlatLambdaCDM(100, 0.3))
    path, out = hl.write_table(groups, tmp_path / "groups.csv"), tmp_path / "out.ecsv"
    assert main(["masses", str(path), "--properties", "-o", str(out)]) == 0
    expected = hl.estimate_masses(groups)["log_m200c"]
    np.testing.assert_allclose(Table.read(out)["log_m200c"], expected, rtol=1e-6)
    assert main(["masses", str(path), "--properties", "--H0", "70", "-o", str(out)]) == 1


def test_part_of_a_survey_with_the_whole_area_draws_a_warning():
    ra, dec, z = np.random.default_rng(3).uniform([150, 0, 0.02], [170, 20, 0.1], (1500, 3)).T
    with pytest.warns(hl.HalolibWarning, match="cover at most"):
        hl.find_groups({"ra": ra, "dec": dec, "z": z}, "sdss")
